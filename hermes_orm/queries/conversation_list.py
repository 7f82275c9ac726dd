"""The list of conversations."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, Select, func, select, union_all
from sqlalchemy.orm import aliased

from ..models import HermesSession
from ..models.sql import Incidental, constant
from ..models.times import from_seconds
from .portable import ascending, total
from .session_facts import session_fact


def title_of(conversation_id: Any) -> ColumnElement[str | None]:
    """A conversation's title is that of its newest segment that has one."""
    segment = aliased(HermesSession)
    titles = select(segment.title).where(
        session_fact("conversation_id", segment.id) == conversation_id, func.length(segment.title) > constant(0)
    )
    newest = session_fact("depth", segment.id).desc(), session_fact("started_at", segment.id).desc().nulls_last()
    return Incidental(titles.order_by(*newest).limit(1).correlate_except(segment).scalar_subquery())


def conversations() -> Select[*tuple[Any, ...]]:
    first, segment = HermesSession, aliased(HermesSession)
    key = session_fact("conversation_id", segment.id)
    # A fact is always text, and damage can have made the id itself a BLOB.
    as_stored = func.max(segment.id).filter(session_fact("lineage_kind", segment.id) != constant("compression"))
    counts = "messages", "total_tokens", "unpriced_tokens"
    sums = (
        select(
            func.coalesce(as_stored, key).label("id"),
            func.max(from_seconds(session_fact("last_active_at", segment.id))).label("last_active"),
            *(total(session_fact(name, segment.id)).label(name) for name in counts),
            func.sum(session_fact("cost_usd", segment.id)).label("cost_usd"),
        )
        .group_by(key)
        .subquery("segments")
    )
    return (
        select(
            first.id,
            title_of(first.id).label("title"),
            *(session_fact(name, first.id).label(name) for name in ("source", "lineage_kind")),
            from_seconds(session_fact("started_at", first.id)).label("started"),
            *(sums.c[name] for name in ("last_active", *counts, "cost_usd")),
            session_fact("task_cost_usd", first.id).label("task_cost_usd"),
        )
        .join_from(first, sums, first.id == sums.c.id)
        .where(session_fact("lineage_kind", first.id) != constant("compression"))
        .order_by(sums.c.last_active.desc().nulls_last(), *ascending(first.id))
    )


def segments_of(session_id: ColumnElement[str]) -> Any:
    """Select the id of each session in the same conversation as this one, even if only its messages are left."""
    named, segment = aliased(HermesSession), aliased(HermesSession)
    keys = select(session_fact("conversation_id", named.id).label("id")).where(named.id == session_id).subquery()
    is_in_it = session_fact("conversation_id", segment.id) == keys.c.id
    return union_all(select(segment.id).join_from(keys, segment, is_in_it), select(session_id))
