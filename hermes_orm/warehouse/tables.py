"""Every table of the warehouse, those without a model too, and the plain rows that a sync holds for one session."""

from __future__ import annotations

from collections import namedtuple
from typing import Any

from sqlalchemy import BigInteger, Column, Index, Table, Text

from .models import WarehouseBase

_metadata = WarehouseBase.metadata
sessions, usage, calls, messages, turns, origins = (
    _metadata.tables[f"hermes_{name}"] for name in ("sessions", "usage", "tool_calls", "messages", "turns", "origins")
)


def _like(table: Table, name: str, *more: Any) -> Table:
    columns = (Column(c.name, c.type, primary_key=c.primary_key, nullable=c.nullable) for c in table.c)
    return Table(name, _metadata, *columns, *more)


# Rows of usage cut into parts by the quarter of an hour. ``ordinal`` is the whole row's, and ``spent_at`` the part's.
shares = _like(
    usage, "hermes_shares", Column("part", BigInteger, primary_key=True), Index("hermes_shares_by_time", "spent_at")
)
# The messages that a branch took from its parent: in its own history, and counted in the parent. Ordinals are negative.
openings = _like(messages, "hermes_openings")
# The sessions that do not count, because another origin has the same or more of them.
clones = Table(
    "hermes_clones",
    _metadata,
    Column("origin", Text, primary_key=True),
    Column("session_id", Text, primary_key=True),
    Column("counted_origin", Text, nullable=False),
)

DETAILS = (usage, shares, calls, messages, openings, turns)
CONTENT = ("title", "text", "tool_calls", "folded", "arguments", "result")

# A row of one of the ``DETAILS`` without its origin, session and ordinal. Times are text in UTC, as SQLite has them.
Row = tuple[Any, ...]
Details = dict[Table, list[Row]]
NAMED: dict[Table, Any] = {table: namedtuple("Row", table.c.keys()[3:]) for table in DETAILS}


def session_key(table: Table) -> Column[str]:
    return table.c.id if table is sessions else table.c.session_id
