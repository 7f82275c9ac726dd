"""Shares each session's usage among its replies, since Hermes stores none for a day."""

from __future__ import annotations

from typing import Any

from sqlalchemy import CTE, ColumnElement, Integer, MetaData, Subquery, func, literal_column, null, select
from sqlalchemy.orm import aliased

from ..derived.functions import zone_key
from ..models import Message
from ..models.sql import constant
from ..models.times import valid
from ..models.usage import COUNTERS, TOKENS, usage_table
from ._messages import is_original
from ._period import Period

_whole = usage_table.to_metadata(MetaData(), schema="main").alias("whole")


def shared_usage(period: Period) -> CTE:
    """The rows of ``Usage`` cut into shares, each with its ``share_day`` and ``share_inside`` the period.

    It takes the table's name, so that every sum over ``Usage`` in the statement is right, a user's own too.
    Without replies, a row stays whole and those two are NULL.
    """
    shares = _shares(period)
    size, upto, replies = shares.c.size, shares.c.upto, shares.c.replies
    figures: dict[str, ColumnElement[Any]] = {column.name: column for column in _whole.c}
    for name in COUNTERS:  # Rounding the running total, not each share, makes the shares add up exactly.
        whole = _whole.c[name]
        figures[name] = func.coalesce(_fraction(whole, upto, replies) - _fraction(whole, upto - size, replies), whole)
    figures["total_tokens"] = sum((figures[name] for name in TOKENS[1:]), figures[TOKENS[0]])
    figures["cost_usd"] = _whole.c.cost_usd * func.coalesce(size / replies, constant(1))
    figures |= {"share_day": shares.c.day, "share_inside": shares.c.inside}
    return (
        select(*(figure.label(name) for name, figure in figures.items()))
        # An inner join lets SQLite begin with the shares, which have no index.
        .join_from(shares, _whole, _whole.c.session_id.is_not_distinct_from(shares.c.session_id))
        .where((size > constant(0)) | ((replies == constant(0)) & shares.c.day.is_(None)))
        .cte(usage_table.name, nesting=True)
    )


def _fraction(whole: ColumnElement[int], part: ColumnElement[int], of: ColumnElement[int]) -> ColumnElement[int]:
    """``whole * part // of``, in an order that cannot overflow."""
    return whole // of * part + whole % of * part // of


def _shares(period: Period) -> Subquery:
    """For each session and day: how many replies fell on it, how many up to its end, and how many in all.

    Every session that has usage also gets one row of no replies.
    """
    reply = aliased(Message, name="reply")
    originals = func.count().filter(is_original(literal_column("reply.rowid")))
    sent = valid(reply.timestamp)
    # Days begin on a quarter of an hour in every zone, so Python need not see each reply.
    quarter = sent.cast(Integer).op("/")(constant(900))
    unindexed: ColumnElement[str] = literal_column("+reply.session_id")  # Visiting every row by index is slower.
    replied = (
        select(reply.session_id, func.min(sent).label("first"), originals.label("size"))
        .where(reply.role == constant("assistant"), sent.is_not(None), ~reply.is_summary)
        .group_by(unindexed, quarter, *([period.holds(sent)] * period.bounded))
    )
    quarters = replied.union_all(select(_whole.c.session_id, null(), constant(0)).distinct()).subquery()
    size, session = quarters.c.size, quarters.c.session_id
    return select(
        session,
        func.hermes_day(quarters.c.first, zone_key(period.zone)).label("day"),
        period.holds(quarters.c.first).label("inside"),
        size,
        func.sum(size).over(partition_by=session, order_by=quarters.c.first).label("upto"),
        func.sum(size).over(partition_by=session).label("replies"),
    ).subquery("shares")
