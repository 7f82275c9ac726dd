"""The views that give SQL text the same figures as the models."""

from __future__ import annotations

from functools import cache
from typing import Any

from sqlalchemy import URL, ColumnElement, Connection, Date, Select, Table, Text, case, cast, func, inspect, select

from ..models import HermesSession, Message, ToolCall, Turn, Usage, fact_tables
from ..models.message import in_history
from ..models.sql import Fact, Portable, constant
from ..models.times import Instant
from ..rules.spend.counters import COUNTERS
from .filling import as_sql

_DERIVED_OF_SESSIONS = (
    *("started", "ended", "last_active", "duration", "lineage_kind", "conversation_id", "task_root_id", "owner_id"),
    *("cron_job", "project", "chat", "kanban_task", "is_shared", "total_tokens", "cost_usd", "compaction_count"),
    "profile",
)
_OF_MESSAGES = (
    "session_id",
    "id",
    "role",
    "author",
    "sender",
    "sent",
    "text",
    "tool_name",
    "tool_call_id",
    "finish_reason",
)


class _WholeSecond(Portable):
    type = Instant()
    sqlite = "datetime(CAST({0} AS INTEGER), 'unixepoch')"
    postgresql = "to_timestamp(floor({0}))"


class _UtcDay(Portable):
    type = Date()
    sqlite = "date(CAST({0} AS INTEGER), 'unixepoch')"
    postgresql = "CAST(to_timestamp(floor({0})) AT TIME ZONE 'UTC' AS DATE)"


def view_of(model: Any) -> Select[*tuple[Any, ...]]:
    """Select the columns of a model's table or subquery, except those that the model does not map."""
    table = model.__table__
    hidden = inspect(model).exclude_properties
    return select(*(column for column in getattr(table, "element", table).exported_columns if column.key not in hidden))


def _origin(session_id: Any) -> ColumnElement[str]:
    return Fact(fact_tables.sessions.c.origin, session_id).label("origin")


def _with_origin(view: Select[*tuple[Any, ...]]) -> Select[*tuple[Any, ...]]:
    return view.add_columns(_origin(view.selected_columns.session_id))


def _sessions() -> Select[*tuple[Any, ...]]:
    stored, facts = HermesSession.__table__.c, fact_tables.sessions.c
    return select(
        _origin(stored.id),
        *stored["id", "title", "model"],
        Fact(facts.source, stored.id).label("source"),
        func.coalesce(Fact(fact_tables.activity.c.messages, stored.id), constant(0)).label("message_count"),
        Fact(facts.unpriced_tokens, stored.id).label("unpriced_tokens"),
        *stored["parent_session_id", "end_reason"],
        *(getattr(HermesSession, name).label(name) for name in _DERIVED_OF_SESSIONS),
    ).where(stored.id.is_not(None))


def _messages() -> Select[*tuple[Any, ...]]:
    columns = (getattr(Message, name).label(name) for name in _OF_MESSAGES)
    return select(_origin(Message.session_id), *columns).where(in_history())


def _turns() -> Select[*tuple[Any, ...]]:
    turns = view_of(Turn).selected_columns
    spent = fact_tables.turn_spend.c.total_tokens, fact_tables.turn_spend.c.cost_usd
    released = (column for column in turns if column.key != "skill")  # A view gains columns only at its end.
    return select(*released, *(Fact(column, turns.message_id).label(column.name) for column in spent), turns.skill)


def _spend() -> Select[*tuple[Any, ...]]:
    """Each reply's share of usage, with its time and the labels of its session, so that a total needs no join."""
    share, session = fact_tables.exact_shares.c, fact_tables.sessions.c
    return select(
        _WholeSecond(share.spent_at).label("spent"),
        _UtcDay(share.spent_at).label("day"),
        session.origin,
        share.session_id,
        *session["conversation_id", "owner_id", "source", "cron_job"],
        *share["model", "provider", "task", *COUNTERS, "total_tokens", "cost_usd", "cost_basis"],
        case((share.cost_usd.is_(None), share.total_tokens), else_=constant(0)).label("unpriced_tokens"),
        *session["project", "chat", "kanban_task"],
    ).outerjoin_from(fact_tables.exact_shares, fact_tables.sessions, session.id == cast(share.session_id, Text))


VIEWS = {
    "hermes_messages": _messages(),
    "hermes_sessions": _sessions(),
    "hermes_spend": _spend(),
    "hermes_tool_calls": _with_origin(view_of(ToolCall)),
    "hermes_turns": _with_origin(_turns()),
    "hermes_usage": _with_origin(view_of(Usage)),
}
# The fact tables that each view reads. They must be filled before a statement can use the view.
TABLES_BEHIND: dict[str, tuple[Table, ...]] = {
    "hermes_messages": (fact_tables.messages, fact_tables.sessions),
    "hermes_sessions": (fact_tables.activity, fact_tables.sessions),
    "hermes_spend": (fact_tables.exact_shares, fact_tables.sessions),
    "hermes_tool_calls": (fact_tables.calls, fact_tables.sessions),
    "hermes_turns": (fact_tables.turns, fact_tables.turn_spend, fact_tables.sessions),
    "hermes_usage": (fact_tables.usage, fact_tables.sessions),
}


@cache
def temporary_views(*, is_every_profile: bool = False) -> list[str]:
    """The statements that create the views on a connection. Only a temporary view may read from other files."""
    return [
        f"CREATE TEMP VIEW {name} AS {as_sql(query, is_every_profile=is_every_profile)}"
        for name, query in VIEWS.items()
    ]


def list_in_schema(connection: Connection) -> None:
    """Put placeholders for our views in the snapshot's own schema, where tools look for a list of views.

    The real views are temporary, and statements are redirected to those. A statement that reached a placeholder all the
    same must fail, not return no rows. So each placeholder has a condition that raises an integer overflow.
    """
    run = connection.exec_driver_sql
    for kind, name in run("SELECT type, lower(name) FROM sqlite_master WHERE type IN ('table', 'view')").all():
        if name in VIEWS or name in fact_tables.metadata.tables:
            run(f"DROP {kind} {name}")
    for name, query in VIEWS.items():
        columns = ", ".join(f"NULL AS {column.key}" for column in query.selected_columns)
        run(f"CREATE VIEW {name} AS SELECT {columns} WHERE abs({-(2**63)})")


@cache
def stored_views(dialect_name: str) -> dict[str, str]:
    """Return each view's SQL over a warehouse's tables. It calls none of our functions, so any client can run it."""
    dialect_class: Any = URL.create(dialect_name).get_dialect()
    dialect = dialect_class(paramstyle="named")
    dialect.is_warehouse = dialect.needs_no_guard = True
    options = {"literal_binds": True}
    return {name: str(query.compile(dialect=dialect, compile_kwargs=options)) for name, query in VIEWS.items()}
