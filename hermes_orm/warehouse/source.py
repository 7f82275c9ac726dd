"""Where the builders find a warehouse's facts."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import (
    ColumnElement,
    Connection,
    FromClause,
    Integer,
    Select,
    and_,
    exists,
    func,
    or_,
    select,
    tuple_,
    union_all,
)
from sqlalchemy.orm import aliased, undefer

from ..interop.values import without_nul
from ..models.sql import Portable, constant
from ..queries.period import Period
from ..queries.portable import Bytewise, StandIn, ascending
from ..queries.source import Condition, Dated, Source, parents_first
from ..rules.marks import AUTHORS, unknown_kind
from . import tables
from .models import WarehouseMessage, WarehouseSession, WarehouseToolCall, WarehouseTurn, WarehouseUsage


class _Position(Portable):
    type = Integer()
    sqlite = "instr({0}, {1})"
    postgresql = "strpos({0}, {1})"


class WarehouseSource(Source):
    session, usage, message, call, turn = (
        WarehouseSession,
        WarehouseUsage,
        WarehouseMessage,
        WarehouseToolCall,
        WarehouseTurn,
    )
    calls = unjudged_calls = Dated(WarehouseToolCall, WarehouseToolCall.called)
    turns = unjudged_turns = Dated(WarehouseTurn, WarehouseTurn.started)

    def origin(self, row: Any) -> list[Any]:
        return [row.origin]

    def origin_of(self, row: Any) -> Any:
        return row.origin

    def counted(self, row: Any, session_id: Any) -> list[Condition]:
        clone = tables.clones.alias()
        return [~exists().where(clone.c.origin == row.origin, clone.c.session_id == session_id).correlate_except(clone)]

    def fact(self, session: Any, name: str) -> Any:
        if name == "is_shared":  # No model maps it, so it can be had only of ``WarehouseSession`` itself.
            return tables.sessions.c.is_shared
        return getattr(session, "message_count" if name == "messages" else name)

    def unknown_kinds(self, connection: Connection) -> dict[str, int]:
        found: Counter[str] = Counter()
        for c in (tables.messages.c, tables.asides.c):
            may_be = or_(c.display_kind.is_not(None), c.role.is_(None), c.role.not_in(list(AUTHORS)))
            counts = select(c.role, c.display_kind, func.count()).where(may_be, *self.counted(c, c.session_id))
            for role, display_kind, rows in connection.execute(counts.group_by(c.role, c.display_kind)):
                if kind := unknown_kind(role, display_kind):
                    found[kind] += rows
        return found

    def shares(self, period: Period) -> FromClause:
        return tables.shares

    def in_history(self) -> list[Condition]:
        return []  # No other messages are kept.

    def key_of(self, session_id: ColumnElement[str]) -> Select[*tuple[Any, ...]]:
        named = aliased(WarehouseSession)
        return select(named.origin, named.id).where(named.id == session_id)

    def own_history(self, sessions: Any) -> Select[Any]:
        keys = select(sessions.subquery())
        both = (
            select(t).where(tuple_(t.c.origin, t.c.session_id).in_(keys)) for t in (tables.messages, tables.openings)
        )
        session = tables.sessions.alias()
        its_session = and_(session.c.origin == WarehouseMessage.origin, session.c.id == WarehouseMessage.session_id)
        rows = StandIn(union_all(*both), tables.messages, session, its_session)
        row, holder = tables.messages.alias().c, tables.sessions.alias().c
        starts = (
            select(holder.depth, func.min(row.id).label("id"))
            .where(holder.origin == row.origin, holder.id == row.session_id, tuple_(holder.origin, holder.id).in_(keys))
            .group_by(holder.origin, holder.id, holder.depth)
        )
        order = *ascending(WarehouseMessage.origin), parents_first(session.c.depth, starts)
        found = select(WarehouseMessage).select_from(rows).order_by(*order)
        return found.options(undefer("*"))  # An opening could not load the rest later, from the model's own table.

    def holds(self, terms: Sequence[str]) -> list[Condition]:
        text = func.coalesce(WarehouseMessage.folded, func.lower(Bytewise(WarehouseMessage.text)))
        return [_Position(text, without_nul(term)) > constant(0) for term in terms]


WAREHOUSE = WarehouseSource()
