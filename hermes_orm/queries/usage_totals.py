"""The statement of ``usage_by()``: totals of tokens and cost, grouped by any dimensions."""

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
from .calendar import UNITS, truncate_time
from .fact_lookups import origin_of, session_fact
from .join_check import builder_condition
from .period import Period
from .portable import SubstitutingJoin, ascending
from .usage_checks import UsageCheck, refuse_comparing_shares

_USAGE_DIMENSIONS = ("model", "provider", "task")
DimensionName = Literal[
    "hour", "day", "week", "month", "model", "provider", "task", "source", "cron_job", "owner_id", "project", "chat",
    "kanban_task", "origin", "conversation_id", "lineage_kind", "profile",
]  # fmt: skip
Dimension = DimensionName | SQLColumnExpression[Any]
DIMENSIONS: tuple[str, ...] = get_args(DimensionName)


def usage_by(dimensions: Sequence[Any], period: Period, *, spread: bool = True) -> Select[*tuple[Any, ...]]:
    """Build the statement that ``queries.usage_by`` describes.

    If it has a period or a unit of time, and ``spread`` is set, it sums shares. Otherwise it sums whole rows of usage.
    """
    on_session = UsageCheck(Usage.session_id) == HermesSession.id
    is_dated = period.is_bounded or any(isinstance(name, str) and name in UNITS for name in dimensions)
    groups = [_group_column(dimension, period) for dimension in dimensions]
    if is_dated and spread:
        refuse_comparing_shares([group.expression for group in groups])
        # ``shares`` is the smaller table, because it merges the shares within each quarter of an hour. A bound such
        # as 14:07 needs ``exact_shares``, which has one share for each reply.
        shares = fact_tables.shares if period.is_on_quarter_hours else fact_tables.exact_shares
        statement = select().select_from(SubstitutingJoin(shares, Usage.__table__, HermesSession.__table__, on_session))
    else:
        statement = select().outerjoin_from(Usage, HermesSession, on_session)

    sums = {name: total(getattr(Usage, name)) for name in COUNTERS}
    prompt_tokens = sums["input_tokens"] + sums["cache_read_tokens"] + sums["cache_write_tokens"]
    hit_rate = cast(sums["cache_read_tokens"], Double).op("/")(func.nullif(prompt_tokens, constant(0)))
    statement = statement.add_columns(
        *groups,
        *(if_recorded(name, figure).label(name) for name, figure in sums.items()),
        (prompt_tokens + sums["output_tokens"]).label("total_tokens"),
        func.sum(Usage.cost_usd).label("cost_usd"),
        total(case((Usage.cost_usd.is_(None), Usage.total_tokens))).label("unpriced_tokens"),
        if_recorded("cache_read_tokens", hit_rate).label("cache_hit_rate"),
    )
    conditions = *period.conditions_on(Usage.__table__.c.spent_at), builder_condition(Usage.session_id)
    return statement.where(*conditions).group_by(*groups).order_by(*ascending(*groups))


def _require_column(dimension: Any) -> Any:
    """Return the dimension if it is a column. Raise an error for anything else, such as a model or a list."""
    is_relationship = isinstance(getattr(dimension, "property", None), RelationshipProperty)
    if isinstance(getattr(dimension, "expression", None), ColumnElement) and not is_relationship:
        return dimension
    description = getattr(dimension, "__name__", None) or (
        str(dimension) if is_relationship else f"A {type(dimension).__name__}"
    )
    raise BadInput(
        f"{description} is not a column, so usage cannot be grouped by it. "
        "Pass each dimension as its own argument: a column such as HermesSession.id, or a name such as 'model'."
    )


def _group_column(dimension: Any, period: Period) -> Any:
    """Return the column to group by for a dimension, which is a name or already a column."""
    if not isinstance(dimension, str):
        return _require_column(dimension)
    if dimension in UNITS:
        return truncate_time(dimension, Usage.__table__.c.spent_at, period.zone).label(dimension)
    if dimension in _USAGE_DIMENSIONS:
        return getattr(Usage, dimension)
    if dimension == "origin":  # Use ``Usage.session_id``, so that the usage of a deleted session keeps its origin.
        return origin_of(Usage.session_id)
    if dimension in DIMENSIONS:
        return session_fact(dimension, HermesSession.id).label(dimension)
    raise BadInput(f"Usage cannot be grouped by {dimension!r}. Give a column, or one of {', '.join(DIMENSIONS)}.")
