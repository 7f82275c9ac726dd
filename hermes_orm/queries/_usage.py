"""Spend, grouped by anything, days included."""

from __future__ import annotations

from typing import Any

from sqlalchemy import REAL, ColumnElement, Date, Select, SQLColumnExpression, Text, case, func, literal_column, select

from ..derived.functions import zone_key
from ..errors import BadInput
from ..models import HermesSession, Usage
from ..models.sql import constant
from ..models.times import valid
from ..models.usage import COUNTERS, usage_table
from ._period import Bound, Period, Zone
from ._shares import shared_usage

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
    start = valid(HermesSession.started_at)
    day: ColumnElement[Any] = func.hermes_day(start, zone_key(period.zone))
    inside = period.holds(start)
    statement = select().outerjoin_from(Usage, HermesSession, Usage.session_id == HermesSession.id)
    if timed and spread:
        statement = statement.add_cte(shared_usage(period))
        day = func.coalesce(literal_column(f"{usage_table.name}.share_day"), day)
        inside = func.coalesce(literal_column(f"{usage_table.name}.share_inside"), inside)

    def total(figure: Any) -> ColumnElement[int]:
        return func.coalesce(func.sum(figure), constant(0))

    sums = {name: total(getattr(Usage, name)) for name in COUNTERS}
    prompt = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    groups = [_dimension(dimension, day) for dimension in dimensions]
    statement = statement.add_columns(
        *groups,
        *(figure.label(name) for name, figure in sums.items()),
        (prompt + sums["output_tokens"]).label("total_tokens"),
        func.sum(Usage.cost_usd).label("cost_usd"),
        total(case((Usage.cost_usd.is_(None), Usage.total_tokens))).label("unpriced_tokens"),
        (sums["cache_read_tokens"] / func.nullif(prompt, constant(0))).cast(REAL).label("cache_hit_rate"),
    )
    return (statement.where(inside) if period.bounded else statement).group_by(*groups).order_by(*groups)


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
