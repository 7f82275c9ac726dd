"""Figures for each tool."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Select, func, select

from ..models import ToolCall
from .period import Period
from .portable import ascending

CALLED_AT = ToolCall.__table__.c.called_at


def call_counts(name: Any, called_at: Any, period: Period) -> Select[*tuple[Any, ...]]:
    """Count the calls of each tool in a period. ``name`` and ``called_at`` are columns of one table of calls."""
    count = func.count().label("calls")
    return select(name, count).where(*period.holds(called_at)).group_by(name).order_by(count.desc(), *ascending(name))


def tool_stats(period: Period) -> Select[*tuple[Any, ...]]:
    return call_counts(ToolCall.name, CALLED_AT, period).add_columns(
        func.count().filter(ToolCall.failed).label("failures"),
        (func.count() - func.count(ToolCall.result_message_id)).label("unanswered"),
        func.count(ToolCall.session_id.distinct()).label("sessions"),
    )
