"""Builders that select messages."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Connection, Join, Select, case, func, literal, select, table, true
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ..errors import BadInput
from ..models import HermesSession, Message, fact_tables
from ..models.sql import Fact, blob, constant, is_unpacked
from ..rules.cells import without_surrogates
from ..rules.content import folded
from .conversation_list import segments_of
from .session_facts import session_fact

WITH_OPENINGS = "hermes_orm_with_openings"


def in_history() -> ColumnElement[bool]:
    return _marked("in_history")


def _marked(name: str) -> ColumnElement[bool]:
    """Only rows that are out of the ordinary have facts, and an ordinary one is in the history."""
    return func.coalesce(Fact(fact_tables.messages.c[name], Message.id), true(), type_=Boolean)


def history(session_id: str | None) -> Select[Any]:
    if session_id is not None:
        return conversation_history(literal(session_id))
    return select(Message).where(in_history()).order_by(Message.id)


def conversation_history(session_id: ColumnElement[str]) -> Select[Any]:
    """Select the history of one conversation, with the opening that a branch took from its parent."""
    sessions = segments_of(session_id)
    found = select(Message).select_from(_WithOpenings())
    found = found.where(Message.session_id.in_(sessions), _marked("in_own_history"))
    return found.order_by(_parents_first(sessions), Message.id)


def _parents_first(sessions: Any) -> ColumnElement[Any]:
    """What orders a conversation's rows before their ids do.

    Ids alone give the order, since a client can go on in a parent. Only a parent that was rewritten must be put first.
    """
    row = Message.__table__.alias().c
    starts = select(session_fact("depth", row.session_id).label("depth"), func.min(row.id).label("id"))
    starts = starts.where(row.session_id.in_(sessions)).group_by(row.session_id)
    above, below = starts.subquery().c, starts.subquery().c
    is_rewritten = select(above.id).where(above.depth < below.depth, above.id > below.id).exists()
    return case((is_rewritten, session_fact("depth", Message.session_id)))


class _WithOpenings(Join):
    """Just the table ``messages``; or, where that has no copies, a view of it with those that begin a branch.

    Only a join can stand in a FROM clause for a table that a statement goes on naming. Its right side is never spelt.
    """

    inherit_cache = True

    def __init__(self) -> None:
        super().__init__(Message.__table__, table(WITH_OPENINGS), true())


@compiles(_WithOpenings)
def _with_openings(_join: _WithOpenings, compiler: SQLCompiler, **options: Any) -> str:
    return f"{WITH_OPENINGS} AS messages" if is_unpacked(compiler, options) else "messages"


def message_counts() -> Select[*tuple[Any, ...]]:
    key = HermesSession.id
    count = func.coalesce(session_fact("messages", key), constant(0)).label("messages")
    return select(key.label("session_id"), count).where(session_fact("lineage_kind", key).is_not(None))


def search(text: str) -> Select[Any]:
    terms = folded(without_surrogates(text)).split()
    if not terms:
        raise BadInput("The search text is empty. Give at least one word.")
    holds_all = func.hermes_holds(blob(Message.text), json.dumps(terms), type_=Boolean)
    return select(Message).where(in_history(), holds_all).order_by(Message.sent.desc().nulls_last(), Message.id.desc())


def unknown_kinds(connection: Connection) -> dict[str, int]:
    """Each role and ``display_kind`` that the rules do not know, with the number of its rows."""
    kind = fact_tables.messages.c.unknown_kind
    counts = select(kind, func.count()).where(kind.is_not(None)).group_by(kind).order_by(kind)
    return dict(connection.execute(counts).all())
