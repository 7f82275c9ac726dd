"""Spend, grouped by anything, days included."""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    REAL,
    ColumnElement,
    Date,
    Integer,
    Select,
    SQLColumnExpression,
    Subquery,
    Text,
    case,
    func,
    literal_column,
    null,
    select,
)
from sqlalchemy.orm import aliased

from ..derived.functions import zone_key
from ..errors import BadInput
from ..models import HermesSession, Message, Usage
from ..models.sql import constant
from ..models.times import valid
from ..models.usage import TOKENS
from ._period import Bound, Period, Zone

_NAMED = {
    "model": Usage.model,
    "provider": Usage.provider,
    "source": HermesSession.source,
    "task": Usage.task,
    "cron_job": HermesSession.cron_job,
    "owner_id": HermesSession.owner_id,
}
DIMENSIONS = ("day", "month", *_NAMED)


def usage_by(
    *dimensions: str | SQLColumnExpression[Any],
    since: Bound = None,
    until: Bound = None,
    tz: Zone = None,
    spread: bool = True,
) -> Select[*tuple[Any, ...]]:
    """Select ``Usage`` totals for each combination of ``dimensions``; with none, the grand total.

    A dimension is ``"day"``, ``"month"``, ``"model"``, ``"provider"``, ``"source"``, ``"task"``, ``"cron_job"``,
    ``"owner_id"``, or any column. After them come ``api_calls``, the five kinds of token, ``total_tokens``,
    ``cost_usd``, ``unpriced_tokens`` and ``cache_hit_rate``.

    Hermes stores no usage for each day. With ``spread``, a session's usage is shared among its replies, which is
    an estimate; without, it all falls on the session's start. ``since`` is inclusive and ``until`` exclusive.
    Days and naive bounds are in ``tz``, by default local time.
    """
    period = Period.of(since, until, tz)
    timed = period.bounded or any(isinstance(name, str) and name in ("day", "month") for name in dimensions)
    shares = _shares(period) if timed and spread else None

    start = valid(HermesSession.started_at)
    day: ColumnElement[Any] = func.hermes_day(start, zone_key(period.zone))
    inside = period.holds(start)
    if shares is not None:  # Without replies, every figure of the share is NULL: the whole falls on the start.
        day, inside = func.coalesce(shares.c.day, day), func.coalesce(shares.c.inside, inside)

    def counter(name: str) -> ColumnElement[int]:
        whole: ColumnElement[int] = getattr(Usage, name)
        if shares is None:
            return whole
        # Rounding the running total, not each share, makes the shares add up exactly.
        upto, replies = shares.c.upto, shares.c.replies
        return func.coalesce(_fraction(whole, upto, replies) - _fraction(whole, upto - shares.c.size, replies), whole)

    def total(figure: Any) -> ColumnElement[int]:
        return func.coalesce(func.sum(figure), constant(0))

    sums = {name: total(counter(name)) for name in ("api_calls", *TOKENS, "reasoning_tokens")}
    prompt = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    tokens = sum(map(counter, TOKENS[1:]), counter(TOKENS[0]))
    cost = Usage.cost_usd if shares is None else Usage.cost_usd * func.coalesce(shares.c.size / shares.c.replies, 1)
    groups = [_dimension(dimension, day) for dimension in dimensions]

    statement = select(
        *groups,
        *(figure.label(name) for name, figure in sums.items()),
        (prompt + sums["output_tokens"]).label("total_tokens"),
        func.sum(cost, type_=REAL).label("cost_usd"),
        total(case((Usage.cost_usd.is_(None), tokens))).label("unpriced_tokens"),
        (sums["cache_read_tokens"] / func.nullif(prompt, constant(0))).cast(REAL).label("cache_hit_rate"),
    ).select_from(Usage)
    if shares is not None:  # An inner join lets SQLite begin with the shares, which have no index.
        counts = (shares.c.size > constant(0)) | (shares.c.replies == constant(0))
        statement = statement.join(shares, Usage.session_id.is_not_distinct_from(shares.c.session_id) & counts)
    statement = statement.outerjoin(HermesSession, Usage.session_id == HermesSession.id)
    return (statement.where(inside) if period.bounded else statement).group_by(*groups).order_by(*groups)


def _fraction(whole: ColumnElement[int], part: ColumnElement[int], of: ColumnElement[int]) -> ColumnElement[int]:
    """``whole * part // of``, in an order that cannot overflow."""
    return whole // of * part + whole % of * part // of


def _shares(period: Period) -> Subquery:
    """For each session and day: how many replies fell on it, how many up to its end, and how many in all.

    Every session that has usage also gets one row of no replies.
    """
    reply, usage = aliased(Message, name="reply"), aliased(Usage)
    # Unlike is_copy, this calls Python once, not for each reply, and so leaves other threads free to run.
    copies = select(func.json_each(func.hermes_copy_rows()).table_valued("value"))
    original = literal_column("reply.rowid").not_in(copies)
    sent = valid(reply.timestamp)
    # Days begin on a quarter of an hour in every zone, so Python need not see each reply.
    quarter = sent.cast(Integer).op("/")(constant(900))
    replied = (
        select(reply.session_id, func.min(sent).label("first"), func.count().label("size"))
        .where(reply.role == constant("assistant"), sent.is_not(None), ~reply.is_summary, original)
        .group_by(reply.session_id, quarter, *([period.holds(sent)] * period.bounded))
    )
    quarters = replied.union_all(select(usage.session_id, null(), constant(0)).distinct()).subquery()
    size, session = quarters.c.size, quarters.c.session_id
    return select(
        session,
        func.hermes_day(quarters.c.first, zone_key(period.zone)).label("day"),
        period.holds(quarters.c.first).label("inside"),
        size,
        func.sum(size).over(partition_by=session, order_by=quarters.c.first).label("upto"),
        func.sum(size).over(partition_by=session).label("replies"),
    ).subquery("shares")


def _dimension(dimension: str | SQLColumnExpression[Any], day: ColumnElement[Any]) -> Any:
    if not isinstance(dimension, str):
        return dimension
    if dimension == "day":
        return func.date(day, type_=Date).label("day")
    if dimension == "month":
        return func.substr(day, constant(1), constant(7), type_=Text).label("month")
    if dimension not in _NAMED:
        raise BadInput(f"Usage cannot be grouped by {dimension!r}. Give a column, or one of {', '.join(DIMENSIONS)}.")
    return _NAMED[dimension]
