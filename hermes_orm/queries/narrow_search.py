"""Speeds up a search of one Hermes file, by computing facts only for the sessions that may have a hit.

A search needs facts about messages: which rows are copies, and where the user's words begin in a request. Computing
them for a whole file is slow. So we first list the *candidates*: the rows that could match, whatever their facts turn
out to be. Then we compute facts only for the newest candidates' sessions, and for the rest of those sessions' families.
"""

from __future__ import annotations

from collections.abc import Sequence
from itertools import product
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, Row, Select, and_, literal_column, or_, select
from sqlalchemy.sql.visitors import replacement_traverse

from ..models import Message
from ..models.loading import QUESTION, Question
from ..models.sql import Fact, constant
from .message_lists import NEWEST_FIRST

Search = Select[*tuple[Any, ...]]

_ROWID = literal_column("messages.rowid", Integer)
_FACTS_OF_REQUESTS = ("has_sender", "follows_delivery")  # Each is 0 or 1, and changes the text of a user's row only.
_CANDIDATES_FOR_A_HIT = 10  # Some candidates will turn out to be copies.
_MOST_CANDIDATES = 2000


def newest_hits(connection: Connection, search: Search, limit: int) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return the rows of ``search.limit(limit)``. The search must select columns, and not the model."""
    wanted = limit * _CANDIDATES_FOR_A_HIT
    if wanted <= _MOST_CANDIDATES:
        candidates = connection.execute(_candidates(search).limit(wanted)).all()
        question = Question(tuple({session for _, session in candidates if session is not None}))
        among_them = search.where(_ROWID.in_([rowid for rowid, _ in candidates])).limit(limit)
        hits = connection.execute(among_them, execution_options={QUESTION: question}).all()
        if len(hits) == limit or len(candidates) < wanted:  # Otherwise there may be more hits among older rows.
            return hits
    return connection.execute(search.limit(limit)).all()


def _candidates(search: Search) -> Search:
    """Select the rowid and session of each candidate, in the order of the search."""
    # Try each combination of the facts. In the first, all are 0, as they are for every row that is not a user's.
    usual, *unusual = (
        _assuming(search.whereclause, dict(zip(_FACTS_OF_REQUESTS, values, strict=True), in_history=1))
        for values in product((0, 1), repeat=len(_FACTS_OF_REQUESTS))
    )
    may_be_found = or_(usual, and_(Message.role == constant("user"), or_(*unusual)))
    return select(_ROWID, Message.session_id).where(may_be_found).order_by(*NEWEST_FIRST)


def _assuming(condition: Any, facts: dict[str, int]) -> ColumnElement[bool]:
    """Return a copy of the condition in which each fact named in ``facts`` is replaced with the given value."""

    def replace(element: Any, **_options: Any) -> Any:
        return constant(facts[element.fact_name]) if isinstance(element, Fact) and element.fact_name in facts else None

    assumed: ColumnElement[bool] = replacement_traverse(condition, {}, replace)
    return assumed
