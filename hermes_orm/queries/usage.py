"""Spend, grouped by anything, days included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, Select, and_, case, cast, func, select

from ..errors import BadInput
from ..models.sql import constant
from ..rules.spend import COUNTERS
from .calendar import UNITS, calendar
from .period import Period
from .portable import StandIn, ascending, total
from .repeats import WatchedSessionId
from .source import Source

_OF_USAGE = ("model", "provider", "task")
DIMENSIONS = (*UNITS, *_OF_USAGE, "source", "cron_job", "owner_id", "project", "chat", "kanban_task", "origin")


def usage_by(
    source: Source, dimensions: Sequence[Any], period: Period, *, spread: bool = True
) -> Select[*tuple[Any, ...]]:
    usage, session = source.usage, source.session
    its_session = and_(*source.same_origin(usage, session), WatchedSessionId(source) == session.id)
    is_dated = period.bounded or any(isinstance(name, str) and name in UNITS for name in dimensions)
    if is_dated and spread:
        statement = select().select_from(
            StandIn(source.shares(period), usage.__table__, session.__table__, its_session)
        )
    else:
        statement = select().outerjoin_from(usage, session, its_session)

    sums = {name: total(getattr(usage, name)) for name in COUNTERS}
    prompt = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    groups = [_dimension(source, dimension, period) for dimension in dimensions]
    statement = statement.add_columns(
        *groups,
        *(figure.label(name) for name, figure in sums.items()),
        (prompt + sums["output_tokens"]).label("total_tokens"),
        func.sum(usage.cost_usd).label("cost_usd"),
        total(case((usage.cost_usd.is_(None), usage.total_tokens))).label("unpriced_tokens"),
        cast(sums["cache_read_tokens"], Double).op("/")(func.nullif(prompt, constant(0))).label("cache_hit_rate"),
    )
    conditions = *period.holds(usage.__table__.c.spent_at), *source.counted(usage, usage.session_id)
    return statement.where(*conditions).group_by(*groups).order_by(*ascending(*groups))


def _dimension(source: Source, dimension: Any, period: Period) -> Any:
    if not isinstance(dimension, str):
        return dimension
    if dimension in UNITS:
        return calendar(dimension, source.usage.__table__.c.spent_at, period.zone).label(dimension)
    if dimension in _OF_USAGE:
        return getattr(source.usage, dimension)
    if dimension == "origin":  # Usage has one also where its session is gone.
        return source.origin_of(source.usage)
    if dimension in DIMENSIONS:
        return source.fact(source.session, dimension).label(dimension)
    raise BadInput(f"Usage cannot be grouped by {dimension!r}. Give a column, or one of {', '.join(DIMENSIONS)}.")
