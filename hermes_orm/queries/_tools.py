"""Figures for each tool."""

from __future__ import annotations

from sqlalchemy import Integer, Select, func, select

from ..models import ToolCall
from ._period import Bound, Period, Zone


def tool_stats(since: Bound = None, until: Bound = None, tz: Zone = None) -> Select[str | None, int, int, int, int]:
    """Select ``name``, ``calls``, ``failures``, ``unanswered`` and ``sessions`` for each tool, most used first.

    ``since`` is inclusive and ``until`` exclusive. Naive bounds are in ``tz``, by default local time.
    """
    period, calls = Period.of(since, until, tz), func.count().label("calls")
    statement = select(
        ToolCall.name,
        calls,
        func.coalesce(func.sum(ToolCall.failed, type_=Integer), 0).label("failures"),
        (func.count() - func.count(ToolCall.result_message_id)).label("unanswered"),
        func.count(ToolCall.session_id.distinct()).label("sessions"),
    )
    if period.since:
        statement = statement.where(ToolCall.called >= period.since)
    if period.until:
        statement = statement.where(ToolCall.called < period.until)
    return statement.group_by(ToolCall.name).order_by(calls.desc(), ToolCall.name)
