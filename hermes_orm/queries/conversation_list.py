"""The statement of ``conversations()``, and the lookup of a conversation's segments."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, Select, and_, select, union_all

from ..models import Conversation, HermesSession, Message, fact_tables
from ..models.message import in_history
from ..models.sql import Incidental
from .conversation_checks import FirstSegmentCheck
from .join_check import builder_condition
from .period import Period
from .portable import ascending


def conversations(period: Period) -> Select[*tuple[Any, ...]]:
    c, first_segment = Conversation, HermesSession.__table__
    # A warehouse without text has no titles. ``Incidental`` makes them NULL there, instead of raising an error.
    title = Incidental(c.title).label("title")
    details = c.id, title, c.source, c.lineage_kind, c.started, c.last_active
    totals = c.message_count.label("messages"), c.total_tokens, c.unpriced_tokens, c.cost_usd, c.task_cost_usd
    return (
        select(*details, *totals)
        # No selected column needs this join. It lets users add conditions such as ``HermesSession.source == "cli"``.
        .join_from(c, first_segment, FirstSegmentCheck(first_segment.c.id) == c.id)
        .where(builder_condition(c.id), *([c.id.in_(_active_in(period))] if period.is_bounded else ()))
        .order_by(c.last_active.desc().nulls_last(), *ascending(c.id))
    )


def _active_in(period: Period) -> Select[Any]:
    """Select the ids of the conversations in which a segment began, or a message was sent, during a period."""
    segment = fact_tables.sessions.alias().c
    with_message = select(Message.session_id).where(*period.conditions_on(Message.sent), in_history()).correlate(None)
    return select(segment.conversation_id).where(
        segment.id.in_(with_message) | and_(*period.conditions_on(segment.started_at))
    )


def segments_of(session_id: ColumnElement[str]) -> Any:
    """Select the ids of all segments of the conversation that ``session_id`` belongs to.

    The result always includes ``session_id`` itself, because messages can outlive their session's row.
    """
    given, segment = fact_tables.sessions.alias(), fact_tables.sessions.alias().c
    # With a join in place of this subquery, PostgreSQL would expect thousands of segments, and read all messages.
    conversation = select(given.c.conversation_id).where(given.c.id == session_id).correlate_except(given)
    segments = select(segment.id).where(segment.conversation_id == conversation.scalar_subquery())
    return union_all(segments, select(session_id))
