"""Creates the tables of the newest revision, and the views and functions through which they are read."""

from __future__ import annotations

from collections.abc import Iterable

from sqlalchemy import Connection, Table

from ...facts.views import stored_views
from ...models import stored_tables as tables
from ..database.catalog import is_postgresql, quoted, run
from ..database.secure_views import create_view
from ..privacy.columns import TEXT, columns_with_words

# Derived attributes such as ``config`` parse text that may not be valid JSON. A cast would fail the whole query, and
# before PostgreSQL 16 only a function can catch that error.
_JSON_OBJECT = """
    CREATE OR REPLACE FUNCTION hermes_object(cell text) RETURNS jsonb LANGUAGE plpgsql IMMUTABLE STRICT AS $$
    BEGIN
        RETURN CASE WHEN jsonb_typeof(CAST(cell AS jsonb)) = 'object' THEN CAST(cell AS jsonb) END;
    EXCEPTION WHEN data_exception OR program_limit_exceeded THEN
        RETURN NULL;
    END $$
"""
# If a warehouse has no text, a search must fail rather than find nothing. The server itself raises the error, because
# on an engine of the user's own, none of our Python code runs before the query.
_REQUIRE_TEXT = """
    CREATE OR REPLACE FUNCTION hermes_require_text(has_text boolean) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
    BEGIN
        IF NOT has_text THEN
            RAISE 'The warehouse has not kept this text for any session. Run `hermes-orm sync --content` to send it.';
        END IF;
        RETURN true;
    END $$
"""
FUNCTIONS = {"hermes_object(text)": _JSON_OBJECT, "hermes_require_text(boolean)": _REQUIRE_TEXT}


def create_tables(connection: Connection, only: Iterable[Table] | None = None) -> None:
    for table in tables.metadata.tables.values() if only is None else only:
        table.create(connection)
        if is_postgresql(connection):
            _set_statistics(connection, table)


def _set_statistics(connection: Connection, table: Table) -> None:
    if table in TEXT:
        # The server must take no samples of text, or pg_stats would show them even after the text is redacted.
        unsampled = (f"ALTER {quoted(name)} SET STATISTICS 0" for name in columns_with_words(table) if name != "hash")
        run(connection, f"ALTER TABLE {table.name} {', '.join(unsampled)}")
    if table is tables.shares:
        # Queries group these times by day or month. The planner would expect one group for each distinct time, and so
        # sort all the rows. Told to expect about a year of days, it uses a small hash table, which is much faster.
        run(connection, f"ALTER TABLE {table.name} ALTER spent_at SET (n_distinct = 400)")


def create_views(connection: Connection) -> None:
    if is_postgresql(connection):
        for name, definition in FUNCTIONS.items():
            run(connection, definition)
            run(connection, f"GRANT EXECUTE ON FUNCTION {name} TO PUBLIC")  # This is safe: they read no table.
    for name, query in stored_views(connection.dialect.name).items():
        create_view(connection, name, query)
