"""The statements that select or count messages."""

from __future__ import annotations

import json
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Connection, Select, Text, and_, case, func, literal, select
from sqlalchemy.sql.compiler import SQLCompiler

from ..errors import BadInput
from ..models import HermesSession, Message, fact_tables
from ..models.message import in_history
from ..models.sql import OwnSql, Portable, WarehouseColumn, blob, constant
from ..models.stores import reads_warehouse
from ..rules.cells import without_nul, without_surrogates
from ..rules.content import fold_for_search
from .conversation_list import segments_of
from .fact_lookups import session_fact
from .join_check import builder_condition
from .period import ALL_TIME, Period
from .portable import BinaryCollated

NEWEST_FIRST = Message.sent.desc().nulls_last(), Message.id.desc()


class _DialectSwitch(Portable):
    """Takes two conditions. SQLite gets the first, and PostgreSQL the second."""

    type = Boolean()
    sqlite = "{0}"
    postgresql = "{1}"


class _RefusedOnWarehouse(OwnSql):
    """Wraps a column of ``context()``, and raises an error if the statement is compiled for a warehouse."""

    type = Text()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        if reads_warehouse(compiler, options):
            raise BadInput(
                "context() needs the copies of messages that Hermes writes when it compacts a session, "
                "but a warehouse keeps each message only once. "
                'Use queries.history(), or open Hermes\' own file or every profile (profile="*").'
            )
        return super().spell(compiler, **options)


def history(session_id: str | None, period: Period = ALL_TIME) -> Select[Any]:
    if session_id is None:
        statement = select(Message).where(in_history()).order_by(Message.id)
    else:
        statement = conversation_history(literal(session_id))
    return statement.where(*period.conditions_on(Message.sent), builder_condition(Message.session_id))


def context(session_id: str) -> Select[Any]:
    is_in_context = Message.active.is_distinct_from(constant(0)), Message.role != "session_meta"
    statement = select(Message).where(_RefusedOnWarehouse(Message.session_id) == session_id, *is_in_context)
    return statement.where(builder_condition(Message.session_id)).order_by(Message.id)


def conversation_history(session_id: ColumnElement[str]) -> Select[Any]:
    """Select the history of one conversation, including the messages that a branch copied from its parent."""
    sessions = segments_of(session_id)
    statement = select(Message).where(Message.session_id.in_(sessions), in_history(with_openings=True))
    return statement.order_by(_segment_order(sessions), Message.id)


def _segment_order(sessions: Any) -> ColumnElement[Any]:
    """Return the sort key that comes before ``Message.id`` in a conversation's history. It is normally NULL.

    Normally the ids give the right order. Sorting by segment would not, because a client can keep writing to a parent
    segment after its child has begun. But when Hermes rewrites a parent, all of the parent's messages get new ids,
    which are higher than the child's. Only in that case is the key the segment's depth in the chain.
    """
    row = Message.__table__.alias().c
    # For each segment: its depth, and the id of its first message.
    starts = select(session_fact("depth", row.session_id).label("depth"), func.min(row.id).label("id"))
    starts = starts.where(row.session_id.in_(sessions)).group_by(row.session_id)
    parent, child = starts.subquery().c, starts.subquery().c
    is_rewritten = select(parent.id).where(parent.depth < child.depth, parent.id > child.id).exists()
    return case((is_rewritten, session_fact("depth", Message.session_id)))


def message_counts() -> Select[*tuple[Any, ...]]:
    session_id = HermesSession.id
    count = func.coalesce(session_fact("messages", session_id), constant(0)).label("messages")
    has_facts = session_fact("lineage_kind", session_id).is_not(None)  # False for a damaged row whose id is NULL.
    return select(session_id.label("session_id"), count).where(has_facts)


def search(text: str) -> Select[Any]:
    terms = fold_for_search(without_surrogates(text)).split()
    if not terms:
        raise BadInput("The search text is empty. Give at least one word.")
    # On SQLite, a Python function folds the case of each message, and looks for the terms.
    on_sqlite = func.hermes_holds(blob(Message.text), json.dumps(terms), type_=Boolean)
    # PostgreSQL's lower() agrees with Python only for ASCII. So for a message with other characters, the warehouse
    # also stores the text as Python folded it, in the column ``fold_for_search``.
    folded_text = func.coalesce(
        WarehouseColumn("messages", "folded", Message.id), func.lower(BinaryCollated(Message.text))
    )
    on_postgresql = and_(*(func.strpos(folded_text, without_nul(term)) > constant(0) for term in terms))
    has_all_terms = _DialectSwitch(on_sqlite, and_(Message.text != constant(""), on_postgresql))
    statement = select(Message).where(in_history(), has_all_terms, builder_condition(Message.session_id))
    return statement.order_by(*NEWEST_FIRST)


def unknown_kinds(connection: Connection) -> dict[str, int]:
    """Count the messages of each role and each ``display_kind`` that this library does not recognise."""
    kind = fact_tables.messages.c.unknown_kind
    counts = select(kind, func.count()).where(kind.is_not(None)).group_by(kind).order_by(kind)
    return dict(connection.execute(counts).all())
