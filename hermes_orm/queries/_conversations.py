"""The list of conversations."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import REAL, ColumnElement, Select, func, select
from sqlalchemy.orm import aliased

from ..models import HermesSession, Usage
from ..models.sql import blob, constant
from ..models.times import valid
from ._messages import message_count


def is_first_segment() -> ColumnElement[bool]:
    return HermesSession.lineage_kind != constant("compression")


def title_of(conversation_id: Any) -> ColumnElement[str | None]:
    """A conversation's title is that of its newest segment that has one."""
    segment = aliased(HermesSession)
    titles = select(segment.title).where(segment.conversation_id == conversation_id, func.length(segment.title) > 0)
    newest = titles.order_by(func.hermes_depth(blob(segment.id)).desc(), valid(segment.started_at).desc())
    return newest.limit(1).correlate_except(segment).scalar_subquery()


def conversations() -> Select[
    str, str | None, str, str, datetime | None, datetime | None, int, int, int, float | None, float | None
]:
    """Select one row for each conversation, newest activity first.

    The columns are ``id``, ``title``, ``source``, ``lineage_kind``, ``started``, ``last_active``, ``messages``,
    ``total_tokens``, ``unpriced_tokens`` and ``cost_usd`` over all its segments, and ``task_cost_usd``, which adds
    its subagents. A subagent has a row too. Conditions on ``HermesSession`` apply to the first segment.
    """
    segment, usage = aliased(HermesSession), aliased(Usage)

    def over_segments(figure: Any) -> ColumnElement[Any]:
        query = select(figure).select_from(segment).where(segment.conversation_id == HermesSession.id)
        return query.correlate_except(segment).scalar_subquery()

    def spent(figure: Any) -> ColumnElement[Any]:
        query = select(figure).join_from(segment, usage, usage.session_id == segment.id)
        return (
            query.where(segment.conversation_id == HermesSession.id).correlate_except(segment, usage).scalar_subquery()
        )

    tokens = func.sum(usage.total_tokens)
    last_active = over_segments(func.max(segment.last_active)).label("last_active")
    return (
        select(
            HermesSession.id,
            title_of(HermesSession.id).label("title"),
            HermesSession.source,
            HermesSession.lineage_kind,
            HermesSession.started,
            last_active,
            over_segments(func.sum(message_count(segment.id))).label("messages"),
            spent(func.coalesce(tokens, constant(0))).label("total_tokens"),
            spent(func.coalesce(tokens.filter(usage.cost_usd.is_(None)), constant(0))).label("unpriced_tokens"),
            spent(func.sum(usage.cost_usd)).label("cost_usd"),
            func.hermes_task_cost(blob(HermesSession.id), type_=REAL).label("task_cost_usd"),
        )
        .where(is_first_segment())
        .order_by(last_active.desc(), HermesSession.id)
    )
