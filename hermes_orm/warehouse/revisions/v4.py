"""One record for each session, in the shape that the models read. The old tables are copied, merged and dropped."""

from __future__ import annotations

import math
from importlib import import_module

from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import Connection

from ...errors import HermesError
from ...facts.views import VIEWS
from ...models import stored_tables as tables
from ..choices import LIST_NOT_KEPT
from ..database.catalog import is_postgresql, run
from ..database.dependents import drop_relations, refuse_dependents
from ..database.privileges import apply_access, record_access
from ..privacy.redacting import redact_stored
from . import creating
from .v3_tables import OLD_TABLES, DayTotals, OldTables
from .v4_copying import Copier

_OLD_VIEW = "hermes_spend"
# The old table whose owner, grants and policies each new one takes. If an early revision lacked it, the messages'.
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
    access = record_access(connection, [version_table, *OLD_TABLES, _OLD_VIEW, tables.forgotten.name])
    refuse_dependents(connection, [*OLD_TABLES, _OLD_VIEW])
    operations = Operations(MigrationContext.configure(connection))
    for later in range(revision + 1, 4):
        import_module(f"{__package__}.v{later}").upgrade(operations)

    # The requests to forget stay where they are. The origins' table is made anew, once its name is free.
    creating.create_tables(connection, (it for it in _TAKES_AFTER if it not in (tables.origins, tables.forgotten)))
    old = OldTables(connection)
    origins = [_origin_row(connection, old, row) for row in old.origins()]
    copier = Copier(connection, old)
    copier.copy_all()
    _require_same_days(old.day_totals(), copier.counted_twice, DayTotals.of(connection, tables.shares))
    drop_relations(connection, views=[_OLD_VIEW], tables=OLD_TABLES)
    creating.create_tables(connection, [tables.origins])
    for row in origins:
        connection.execute(tables.origins.insert(), row)
    for origin in (
        str(row["origin"]) for row in origins if row["redact"]
    ):  # Its sessions can have gained others' text.
        redact_stored(connection, origin)
    creating.create_views(connection)

    takes_after = {table.name: (name, "hermes_messages") for table, name in _TAKES_AFTER.items()}
    apply_access(connection, access, takes_after | {name: (name, "hermes_messages") for name in VIEWS})
    for function in creating.FUNCTIONS if is_postgresql(connection) else ():
        run(connection, f"ALTER FUNCTION {function} OWNER TO {access['hermes_messages'].owner}")
    if is_postgresql(connection):
        run(connection, f"ANALYZE {', '.join(table.name for table in _TAKES_AFTER)}")


def _origin_row(connection: Connection, old: OldTables, row: dict[str, object]) -> dict[str, object]:
    kept = {name: cell for name, cell in row.items() if name in tables.origins.c} | {"stamp": None, "reprice": False}
    # A sync with a price list left no stamp. The list itself was not stored, so the next sync must be told.
    if row["stamp"] is None and old.has_listed_costs(str(row["origin"])):
        kept["price_list"] = LIST_NOT_KEPT
    # An origin that sent no text never chose to send secrets, so on a server it starts as a new origin does.
    if is_postgresql(connection) and not row["content"] and not old.has_text(str(row["origin"])):
        kept["redact"] = True
    return kept


def _require_same_days(before: DayTotals, counted_twice: DayTotals, after: DayTotals) -> None:
    for day in sorted(before.tokens.keys() | after.tokens.keys()):
        tokens, cost = before.tokens[day] - counted_twice.tokens[day], before.cost[day] - counted_twice.cost[day]
        if tokens != after.tokens[day] or not math.isclose(cost, after.cost[day], rel_tol=1e-9, abs_tol=1e-9):
            raise HermesError(
                f"The upgrade would change the totals of {DayTotals.name_of(day)}, so nothing was changed. This is a "
                "fault of ours: please report it, and use the last release meanwhile."
            )
