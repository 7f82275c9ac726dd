"""The list of conversations."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, Select, and_, select, union_all

from ..models import Conversation, HermesSession, Message, fact_tables
from ..models.conversation import title_of as title_of
from ..models.message import in_history
from ..models.sql import Incidental
from .joined import in_scope
from .period import Period
from .portable import ascending
from .segments import FirstSegmentId


def conversations(period: Period) -> Select[*tuple[Any, ...]]:
    c, first = Conversation, HermesSession.__table__
    title = Incidental(c.title).label("title")  # The list is of use also where a warehouse has kept no titles.
    about = c.id, title, c.source, c.lineage_kind, c.started, c.last_active
    figures = c.message_count.label("messages"), c.total_tokens, c.unpriced_tokens, c.cost_usd, c.task_cost_usd
    return (
        select(*about, *figures)
        .join_from(c, first, FirstSegmentId(first.c.id) == c.id)  # For conditions on HermesSession.
        .where(in_scope(c.id), *([c.id.in_(_active_in(period))] if period.bounded else ()))
        .order_by(c.last_active.desc().nulls_last(), *ascending(c.id))
    )


def _active_in(period: Period) -> Select[Any]:
    """Select the ids of the conversations of which a segment began, or a message was written, in a period."""
    segment = fact_tables.sessions.alias().c
    written = select(Message.session_id).where(*period.holds(Message.sent), in_history()).correlate(None)
    return select(segment.conversation_id).where(segment.id.in_(written) | and_(*period.holds(segment.started_at)))


def segments_of(session_id: ColumnElement[str]) -> Any:
    """Select the id of each session in the same conversation as this one, even if only its messages are left."""
    named, segment = fact_tables.sessions.alias().c, fact_tables.sessions.alias().c
    found = select(segment.id).where(named.id == session_id, segment.conversation_id == named.conversation_id)
    return union_all(found, select(session_id))
