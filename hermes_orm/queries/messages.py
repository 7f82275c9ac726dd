"""Builders that select messages."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, Select, func, literal, select

from ..errors import BadInput
from ..models.sql import constant
from ..rules.cells import without_surrogates
from ..rules.content import folded
from .conversation_list import segments_of
from .portable import ascending
from .source import Source


def _counted_history(source: Source) -> Select[Any]:
    message = source.message
    return select(message).where(*source.in_history(), *source.counted(message, message.session_id))


def history(source: Source, session_id: str | None) -> Select[Any]:
    if session_id is not None:
        return conversation_history(source, literal(session_id))
    return _counted_history(source).order_by(*ascending(*source.origin(source.message)), source.message.id)


def conversation_history(source: Source, session_id: ColumnElement[str]) -> Select[Any]:
    message = source.message
    found = source.own_history(segments_of(source, session_id))
    return found.where(*source.counted(message, message.session_id)).order_by(message.id)


def message_counts(source: Source) -> Select[*tuple[Any, ...]]:
    session = source.session
    count = func.coalesce(source.fact(session, "messages"), constant(0)).label("messages")
    found = select(session.id.label("session_id"), count, *source.origin(session))
    return found.where(source.fact(session, "lineage_kind").is_not(None), *source.counted(session, session.id))


def search(source: Source, text: str) -> Select[Any]:
    terms, message = folded(without_surrogates(text)).split(), source.message
    if not terms:
        raise BadInput("The search text is empty. Give at least one word.")
    newest = message.sent.desc().nulls_last(), message.id.desc(), *ascending(*source.origin(message))
    return _counted_history(source).where(*source.holds(terms)).order_by(*newest)
