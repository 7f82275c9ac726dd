"""Builders that select messages."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Connection, Select, Text, and_, case, func, literal, select
from sqlalchemy.sql.compiler import SQLCompiler

from ..errors import BadInput
from ..models import HermesSession, Message, fact_tables
from ..models.message import in_history as in_history
from ..models.sql import Kept, OwnSql, Portable, blob, constant
from ..models.stores import reads_warehouse
from ..rules.cells import without_nul, without_surrogates
from ..rules.content import folded
from .conversation_list import segments_of
from .joined import in_scope
from .period import ALL_TIME, Period
from .portable import Bytewise
from .session_extras import session_fact

NEWEST_FIRST = Message.sent.desc().nulls_last(), Message.id.desc()


class _ByDialect(Portable):
    type = Boolean()
    sqlite = "{0}"
    postgresql = "{1}"


class _NeedsCopies(OwnSql):
    type = Text()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        if reads_warehouse(compiler, options):
            raise BadInput(
                "context() needs the copies that a compaction carries over, and a warehouse keeps each message once. "
                'Use queries.history(), or open Hermes\' own file or every profile (profile="*").'
            )
        return super().spell(compiler, **options)


def history(session_id: str | None, period: Period = ALL_TIME) -> Select[Any]:
    if session_id is None:
        found = select(Message).where(in_history()).order_by(Message.id)
    else:
        found = conversation_history(literal(session_id))
    return found.where(*period.holds(Message.sent), in_scope(Message.session_id))


def context(session_id: str) -> Select[Any]:
    live = Message.active.is_distinct_from(constant(0)), Message.role != "session_meta"
    found = select(Message).where(_NeedsCopies(Message.session_id) == session_id, *live, in_scope(Message.session_id))
    return found.order_by(Message.id)


def conversation_history(session_id: ColumnElement[str]) -> Select[Any]:
    """Select the history of one conversation, with the opening that a branch took from its parent."""
    sessions = segments_of(session_id)
    found = select(Message).where(Message.session_id.in_(sessions), in_history(with_openings=True))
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


def message_counts() -> Select[*tuple[Any, ...]]:
    key = HermesSession.id
    count = func.coalesce(session_fact("messages", key), constant(0)).label("messages")
    return select(key.label("session_id"), count).where(session_fact("lineage_kind", key).is_not(None))


def search(text: str) -> Select[Any]:
    terms = folded(without_surrogates(text)).split()
    if not terms:
        raise BadInput("The search text is empty. Give at least one word.")
    in_python = func.hermes_holds(blob(Message.text), json.dumps(terms), type_=Boolean)
    # PostgreSQL folds only ASCII as we do, so there a message with other letters is stored folded too.
    stored = func.coalesce(Kept("messages", "folded", Message.id), func.lower(Bytewise(Message.text)))
    in_sql = and_(*(func.strpos(stored, without_nul(term)) > constant(0) for term in terms))
    holds_all = _ByDialect(in_python, and_(Message.text != constant(""), in_sql))
    found = select(Message).where(in_history(), holds_all, in_scope(Message.session_id))
    return found.order_by(*NEWEST_FIRST)


def unknown_kinds(connection: Connection) -> dict[str, int]:
    """Each role and ``display_kind`` that the rules do not know, with the number of its rows."""
    kind = fact_tables.messages.c.unknown_kind
    counts = select(kind, func.count()).where(kind.is_not(None)).group_by(kind).order_by(kind)
    return dict(connection.execute(counts).all())
