"""Takes deleted text out of PostgreSQL's statistics, whose samples of each column any reader finds in ``pg_stats``."""

from __future__ import annotations

from collections.abc import Collection

from sqlalchemy import Connection

from .catalog import NAMED, ask, is_postgresql, quoted, run
from .roles import require_all_rows, require_right_to_analyze

_SAMPLED = f"""
    SELECT c.relname FROM {NAMED} JOIN pg_namespace n ON n.oid = c.relnamespace
    WHERE EXISTS (SELECT FROM pg_stats s WHERE s.schemaname = n.nspname AND s.tablename = c.relname)
"""
_REQUIRED_COLUMNS = f"""
    SELECT a.attname AS name, t.typcategory = 'D' AS is_time
    FROM {NAMED} JOIN pg_attribute a ON a.attrelid = c.oid JOIN pg_type t ON t.oid = a.atttypid
    WHERE a.attnum > 0 AND a.attnotnull AND NOT a.attisdropped
"""


def clear_statistics(connection: Connection, tables: Collection[str], doing: str) -> None:
    """Sample the tables again.

    Call this last in the transaction that removed the text. If the role lacks the rights, the error then rolls back the
    removal too.
    """
    if not is_postgresql(connection):
        return
    # pg_stats hides a table's samples from a role that cannot see all its rows.
    require_all_rows(connection, tables, doing)
    sampled = sorted(name for (name,) in ask(connection, _SAMPLED, tables))
    require_right_to_analyze(connection, sampled, doing)  # ANALYZE itself would only warn, and skip the table.
    for table in sampled:
        if connection.exec_driver_sql(f"SELECT EXISTS (SELECT FROM {quoted(table)})").scalar():
            run(connection, f"ANALYZE {quoted(table)}")
        else:
            _analyze_empty(connection, table)


def _analyze_empty(connection: Connection, table: str) -> None:
    """ANALYZE leaves an empty table's old samples in place, so give it a blank row that no one else ever sees."""
    columns = ask(connection, _REQUIRED_COLUMNS, [table])
    names = ", ".join(quoted(column.name) for column in columns)
    blanks = ", ".join("'epoch'" if column.is_time else "'0'" for column in columns)
    row = f"({names}) OVERRIDING SYSTEM VALUE VALUES ({blanks})" if columns else "DEFAULT VALUES"
    place = connection.exec_driver_sql(f"INSERT INTO {quoted(table)} {row} RETURNING CAST(ctid AS text)").scalar()
    run(connection, f"ANALYZE {quoted(table)}")
    run(connection, f"DELETE FROM {quoted(table)} WHERE ctid = '{place}'")
