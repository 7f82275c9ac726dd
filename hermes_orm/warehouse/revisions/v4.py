"""One record for each session, in the shape that the models read. The old tables are copied, merged and dropped."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from importlib import import_module
from typing import Any

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import ColumnElement, Connection, Table

from ...facts.views import VIEWS
from ...models import stored_tables as tables
from ..choices import LIST_NOT_KEPT
from ..database.catalog import is_postgresql, run
from ..database.dependents import drop_relations
from ..database.privileges import Access, apply_access, record_access
from ..privacy.redacting import redact_stored
from ..stored_sessions import read_sessions, sent_by
from . import newest
from .v3_tables import OLD_TABLES, OldTables
from .v4_copying import Copier
from .v4_totals import day_totals, require_same_days

_OLD_VIEW = "hermes_spend"
REPLACED = (*OLD_TABLES, _OLD_VIEW)
_IN_EVERY_REVISION = "hermes_messages"  # It stands in below for a table that an early revision lacked.
# The old table whose owner, grants and policies each new one takes.
_TAKES_AFTER = {
    tables.sessions: "hermes_sessions",
    tables.left_over_sessions: "hermes_sessions",
    tables.last_seen: "hermes_sessions",
    tables.messages: "hermes_messages",
    tables.calls: "hermes_tool_calls",
    tables.turns: "hermes_turns",
    tables.usage: "hermes_usage",
    tables.shares: "hermes_shares",
    tables.model_usage: "hermes_model_usage",
    tables.delegations: "hermes_delegations",
    tables.prompts: "hermes_prompts",
    tables.origins: "hermes_origins",
    tables.forgotten: "hermes_forgotten",
}


def upgrade(connection: Connection, revision: int, version_table: str) -> None:
    """Bring a warehouse of any earlier revision to this one, in the caller's transaction."""
    access = record_access(connection, [version_table, *REPLACED, tables.forgotten.name])
    operations = Operations(MigrationContext.configure(connection))
    for later in range(revision + 1, 4):
        import_module(f"{__package__}.v{later}").upgrade(operations)

    # The requests to forget stay where they are. The origins' table is made anew, once its name is free.
    newest.create_tables(connection, (it for it in _TAKES_AFTER if it not in (tables.origins, tables.forgotten)))
    old = OldTables(connection)
    origins = [_origin_row(old, row) for row in old.origins()]
    copier = Copier(connection, old)
    copier.copy_all()
    require_same_days(
        day_totals(connection, old.shares, leaving_out=old.clones.keys() | copier.diverged_before),
        day_totals(connection, tables.shares, leaving_out=copier.diverged_after),
    )
    drop_relations(connection, views=[_OLD_VIEW], tables=OLD_TABLES)
    _store_origins(connection, origins)
    newest.create_views(connection)
    if is_postgresql(connection):
        _pass_on_access(connection, access)
        run(connection, f"ANALYZE {', '.join(table.name for table in _TAKES_AFTER)}")


def _origin_row(old: OldTables, row: dict[str, Any]) -> dict[str, Any]:
    kept = {name: cell for name, cell in row.items() if name in tables.origins.c} | {"stamp": None, "reprice": False}
    # A sync with a price list left no stamp. The list itself was not stored, so the next sync must be told.
    if row["stamp"] is None and old.has_listed_costs(row["origin"]):
        kept["price_list"] = LIST_NOT_KEPT
    return kept


def _store_origins(connection: Connection, origins: Sequence[dict[str, Any]]) -> None:
    newest.create_tables(connection, [tables.origins])
    for row in origins:
        if row["redact"]:  # Its sessions can have gained text from a clone that did not redact.
            redact_stored(connection, row["origin"])
    for row in origins:
        # An origin without text never chose to send secrets, so on a server it starts to redact, as a new origin does.
        # One that shares a session with unredacted text does not, since its next sync would change that text for good.
        if is_postgresql(connection) and not row["content"] and not _has_unredacted_text(connection, row["origin"]):
            row["redact"] = True
        connection.execute(tables.origins.insert(), row)


def _has_unredacted_text(connection: Connection, origin: str) -> bool:
    def is_unredacted(table: Table) -> ColumnElement[bool]:
        return table.c.id.in_(sent_by(origin)) & table.c.has_text & ~table.c.is_redacted

    return bool(list(read_sessions(connection, ["id"], is_unredacted)))


def _pass_on_access(connection: Connection, access: Mapping[str, Access]) -> None:
    old_names = {table.name: name for table, name in _TAKES_AFTER.items()} | {name: name for name in VIEWS}
    apply_access(connection, access, {new: (old, _IN_EVERY_REVISION) for new, old in old_names.items()})
    for function in newest.FUNCTIONS:
        run(connection, f"ALTER FUNCTION {function} OWNER TO {access[_IN_EVERY_REVISION].owner}")
