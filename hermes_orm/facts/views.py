"""The views that give SQL text the same figures as the models."""

from __future__ import annotations

from functools import cache
from typing import Any

from sqlalchemy import Connection, Date, Integer, Select, Table, Text, case, cast, func, inspect, select

from ..models import ToolCall, Turn, Usage, fact_tables
from ..models.sql import Fact, constant
from ..models.times import Instant
from ..rules.spend import COUNTERS
from .filling import as_sql


def view_of(model: Any) -> Select[*tuple[Any, ...]]:
    table = model.__table__
    hidden = inspect(model).exclude_properties
    return select(*(column for column in getattr(table, "element", table).exported_columns if column.key not in hidden))


def _turns() -> Select[*tuple[Any, ...]]:
    turns = view_of(Turn)
    spent = fact_tables.turn_spend.c.total_tokens, fact_tables.turn_spend.c.cost_usd
    return turns.add_columns(*(Fact(column, turns.selected_columns.message_id).label(column.name) for column in spent))


def _spend() -> Select[*tuple[Any, ...]]:
    """Dated usage in one flat relation. Its columns are those of a warehouse's view, so one SQL text serves both."""
    share, session = fact_tables.shares.c, fact_tables.sessions.c
    seconds = cast(share.spent_at, Integer), constant("unixepoch")
    return select(
        func.datetime(*seconds, type_=Instant).label("spent"),
        func.date(*seconds, type_=Date).label("day"),
        session.origin,
        share.session_id,
        *session["conversation_id", "owner_id", "source", "cron_job"],
        *share["model", "provider", "task", *COUNTERS, "total_tokens", "cost_usd", "cost_basis"],
        case((share.cost_usd.is_(None), share.total_tokens), else_=constant(0)).label("unpriced_tokens"),
        *session["project", "chat", "kanban_task"],
    ).outerjoin_from(fact_tables.shares, fact_tables.sessions, session.id == cast(share.session_id, Text))


VIEWS = {
    "hermes_spend": _spend(),
    "hermes_tool_calls": view_of(ToolCall),
    "hermes_turns": _turns(),
    "hermes_usage": view_of(Usage),
}
TABLES_BEHIND: dict[str, tuple[Table, ...]] = {
    "hermes_spend": (fact_tables.shares, fact_tables.sessions),
    "hermes_tool_calls": (fact_tables.calls,),
    "hermes_turns": (fact_tables.turns, fact_tables.turn_spend),
    "hermes_usage": (fact_tables.usage,),
}


@cache
def temporary_views(*, is_unpacked: bool = False) -> list[str]:
    """The statements that create the views on a connection. Only a temporary view may read from other files."""
    return [f"CREATE TEMP VIEW {name} AS {as_sql(query, is_unpacked=is_unpacked)}" for name, query in VIEWS.items()]


def list_in_schema(connection: Connection) -> None:
    """Put empty views of the same names in the snapshot's own schema, where tools look for them.

    Statements are sent to the temporary views instead. One that got here all the same would fail on the overflow.
    """
    run = connection.exec_driver_sql
    for kind, name in run("SELECT type, lower(name) FROM sqlite_master WHERE type IN ('table', 'view')").all():
        if name in VIEWS or name in fact_tables.metadata.tables:
            run(f"DROP {kind} {name}")
    for name, query in VIEWS.items():
        columns = ", ".join(f"NULL AS {column.key}" for column in query.selected_columns)
        run(f"CREATE VIEW {name} AS SELECT {columns} WHERE abs({-(2**63)})")
