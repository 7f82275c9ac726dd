"""Spend, grouped by anything, days included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Double, Select, case, cast, func, select

from ..errors import BadInput
from ..models import HermesSession, Usage, fact_tables
from ..models.sql import constant
from ..rules.spend import COUNTERS
from .calendar import UNITS, calendar
from .period import Period
from .portable import StandIn, ascending, total
from .repeats import WatchedSessionId
from .session_facts import origin_of, session_fact

_OF_USAGE = ("model", "provider", "task")
DIMENSIONS = (*UNITS, *_OF_USAGE, "source", "cron_job", "owner_id", "project", "chat", "kanban_task", "origin")


def usage_by(dimensions: Sequence[Any], period: Period, *, spread: bool = True) -> Select[*tuple[Any, ...]]:
    its_session = WatchedSessionId(Usage.session_id) == HermesSession.id
    is_dated = period.bounded or any(isinstance(name, str) and name in UNITS for name in dimensions)
    if is_dated and spread:
        shares = fact_tables.shares if period.has_whole_quarters else fact_tables.exact_shares
        statement = select().select_from(StandIn(shares, Usage.__table__, HermesSession.__table__, its_session))
    else:
        statement = select().outerjoin_from(Usage, HermesSession, its_session)

    sums = {name: total(getattr(Usage, name)) for name in COUNTERS}
    prompt = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    groups = [_dimension(dimension, period) for dimension in dimensions]
    statement = statement.add_columns(
        *groups,
        *(figure.label(name) for name, figure in sums.items()),
        (prompt + sums["output_tokens"]).label("total_tokens"),
        func.sum(Usage.cost_usd).label("cost_usd"),
        total(case((Usage.cost_usd.is_(None), Usage.total_tokens))).label("unpriced_tokens"),
        cast(sums["cache_read_tokens"], Double).op("/")(func.nullif(prompt, constant(0))).label("cache_hit_rate"),
    )
    conditions = period.holds(Usage.__table__.c.spent_at)
    return statement.where(*conditions).group_by(*groups).order_by(*ascending(*groups))


def _dimension(dimension: Any, period: Period) -> Any:
    if not isinstance(dimension, str):
        return dimension
    if dimension in UNITS:
        return calendar(dimension, Usage.__table__.c.spent_at, period.zone).label(dimension)
    if dimension in _OF_USAGE:
        return getattr(Usage, dimension)
    if dimension == "origin":  # Usage has one also where its session is gone.
        return origin_of(Usage.session_id)
    if dimension in DIMENSIONS:
        return session_fact(dimension, HermesSession.id).label(dimension)
    raise BadInput(f"Usage cannot be grouped by {dimension!r}. Give a column, or one of {', '.join(DIMENSIONS)}.")
