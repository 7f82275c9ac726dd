"""Spend, grouped by anything, days included."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

from sqlalchemy import ColumnElement, Double, Select, SQLColumnExpression, case, cast, func, select
from sqlalchemy.orm import RelationshipProperty

from ..errors import BadInput
from ..models import HermesSession, Usage, fact_tables
from ..models.recorded import if_recorded
from ..models.sql import constant, total
from ..rules.spend.counters import COUNTERS
from .calendar import UNITS, calendar
from .joined import in_scope
from .period import Period
from .portable import StandIn, ascending
from .repeats import UsageSessionId, refuse_tests_of_shares
from .session_extras import origin_of, session_fact

_OF_USAGE = ("model", "provider", "task")
DimensionName = Literal[
    "hour", "day", "week", "month", "model", "provider", "task", "source", "cron_job", "owner_id", "project", "chat",
    "kanban_task", "origin", "conversation_id", "lineage_kind", "profile",
]  # fmt: skip
Dimension = DimensionName | SQLColumnExpression[Any]
DIMENSIONS: tuple[str, ...] = get_args(DimensionName)


def usage_by(dimensions: Sequence[Any], period: Period, *, spread: bool = True) -> Select[*tuple[Any, ...]]:
    its_session = UsageSessionId(Usage.session_id) == HermesSession.id
    is_dated = period.bounded or any(isinstance(name, str) and name in UNITS for name in dimensions)
    groups = [_dimension(dimension, period) for dimension in dimensions]
    if is_dated and spread:
        refuse_tests_of_shares([group.expression for group in groups])
        shares = fact_tables.shares if period.has_whole_quarters else fact_tables.exact_shares
        statement = select().select_from(StandIn(shares, Usage.__table__, HermesSession.__table__, its_session))
    else:
        statement = select().outerjoin_from(Usage, HermesSession, its_session)

    sums = {name: total(getattr(Usage, name)) for name in COUNTERS}
    prompt = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    hit_rate = cast(sums["cache_read_tokens"], Double).op("/")(func.nullif(prompt, constant(0)))
    statement = statement.add_columns(
        *groups,
        *(if_recorded(name, figure).label(name) for name, figure in sums.items()),
        (prompt + sums["output_tokens"]).label("total_tokens"),
        func.sum(Usage.cost_usd).label("cost_usd"),
        total(case((Usage.cost_usd.is_(None), Usage.total_tokens))).label("unpriced_tokens"),
        if_recorded("cache_read_tokens", hit_rate).label("cache_hit_rate"),
    )
    conditions = *period.holds(Usage.__table__.c.spent_at), in_scope(Usage.session_id)
    return statement.where(*conditions).group_by(*groups).order_by(*ascending(*groups))


def _column(dimension: Any) -> Any:
    is_relationship = isinstance(getattr(dimension, "property", None), RelationshipProperty)
    if isinstance(getattr(dimension, "expression", None), ColumnElement) and not is_relationship:
        return dimension
    what = getattr(dimension, "__name__", None) or (
        str(dimension) if is_relationship else f"A {type(dimension).__name__}"
    )
    raise BadInput(
        f"{what} is not a column, so usage cannot be grouped by it. "
        "Give each dimension by itself: a column such as HermesSession.id, or a name such as 'model'."
    )


def _dimension(dimension: Any, period: Period) -> Any:
    if not isinstance(dimension, str):
        return _column(dimension)
    if dimension in UNITS:
        return calendar(dimension, Usage.__table__.c.spent_at, period.zone).label(dimension)
    if dimension in _OF_USAGE:
        return getattr(Usage, dimension)
    if dimension == "origin":  # Usage has one also where its session is gone.
        return origin_of(Usage.session_id)
    if dimension in DIMENSIONS:
        return session_fact(dimension, HermesSession.id).label(dimension)
    raise BadInput(f"Usage cannot be grouped by {dimension!r}. Give a column, or one of {', '.join(DIMENSIONS)}.")
