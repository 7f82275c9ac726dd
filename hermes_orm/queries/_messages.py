"""Builders that select messages."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Select, and_, case, func, literal, or_, select, union_all
from sqlalchemy.orm import aliased

from ..decoding.content import BOOKKEEPING_ROLES
from ..derived.functions import folded
from ..errors import BadInput
from ..models import HermesSession, Message
from ..models.sql import blob, constant, lineage
from ..models.times import valid


def in_history(message: Any = Message, *, openings: bool = False) -> ColumnElement[bool]:
    """Whether a row is a real message, and the one that counts. The dear tests come last."""
    counts = ~message.is_copy
    if openings:
        counts = or_(counts, func.hermes_is_opening(message.id, type_=Boolean))
    model_only = func.hermes_is_model_only(blob(message.display_metadata))
    return and_(
        message.role.not_in([constant(role) for role in BOOKKEEPING_ROLES]),
        ~message.is_undone,
        message.display_kind.is_not(constant("hidden")),
        case((message.display_metadata.is_(None), constant(0)), else_=model_only) == constant(0),
        ~message.is_summary,
        counts,
    )


def is_original(rowid: ColumnElement[int]) -> ColumnElement[bool]:
    """Whether a row is no copy. Unlike ``is_copy`` this calls Python once, and leaves other threads free to run.

    In an aggregate's FILTER it is not asked until the rows are read and sorted, so copies can be found meanwhile.
    """
    return rowid.not_in(select(func.json_each(func.hermes_copy_rows()).table_valued("value")))


def history(session_id: str | None = None) -> Select[Message]:
    """Select the messages of a session's whole conversation, or of all: each once, in order.

    Summaries, bookkeeping and undone rows are left out. A branch's history keeps the opening that it took from
    its parent; the history of all has those messages only in the parent.
    """
    if session_id is None:
        return select(Message).where(in_history()).order_by(Message.id)
    return conversation_history(literal(session_id))


def conversation_history(session_id: ColumnElement[str]) -> Select[Message]:
    segment = aliased(HermesSession)
    segments = select(segment.id).where(segment.conversation_id == lineage("conversation_id", session_id))
    return (
        select(Message)
        .where(Message.session_id.in_(union_all(segments, select(session_id))), in_history(openings=True))
        .order_by(func.hermes_depth(blob(Message.session_id)), Message.id)
    )


def context(session_id: str) -> Select[Message]:
    """Select the rows of one session that the model would see now: the live ones, with summaries and copies."""
    live = Message.active.is_not(constant(0)), Message.role != "session_meta"
    return select(Message).where(Message.session_id == session_id, *live).order_by(Message.id)


def message_count(session_id: Any) -> ColumnElement[int]:
    row = aliased(Message)
    count = select(func.count()).select_from(row).where(row.session_id == session_id, in_history(row))
    return count.correlate_except(row).scalar_subquery()


def message_counts() -> Select[str, int]:
    """Select ``session_id`` and ``messages`` for every session. The counts add up to the rows of ``history()``."""
    return select(HermesSession.id.label("session_id"), message_count(HermesSession.id).label("messages"))


def search(text: str) -> Select[Message]:
    """Select the history messages whose text holds every word of ``text``, in any letter case, newest first.

    No character has a special meaning, and no index is needed.
    """
    terms = folded(text).split()
    if not terms:
        raise BadInput("The search text is empty. Give at least one word.")
    found = func.hermes_holds(blob(Message.content), json.dumps(terms), type_=Boolean)
    return select(Message).where(found, in_history()).order_by(valid(Message.timestamp).desc(), Message.id.desc())
