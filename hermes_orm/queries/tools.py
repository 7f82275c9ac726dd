"""The statements of ``tool_stats()`` and ``skill_stats()``."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from sqlalchemy import Select, false, func, select, union_all

from ..models import HermesSession, ToolCall, fact_tables
from ..models.sql import constant
from .join_check import builder_condition
from .period import Period
from .portable import ascending

CALLED_AT = ToolCall.__table__.c.called_at


def call_counts(name: Any, called_at: Any, period: Period) -> Select[*tuple[Any, ...]]:
    """Count each tool's calls in a period. ``name`` and ``called_at`` are columns of ``ToolCall`` or a fact table."""
    count = func.count().label("calls")
    return (
        select(name, count)
        .where(*period.conditions_on(called_at))
        .group_by(name)
        .order_by(count.desc(), *ascending(name))
    )


def tool_stats(period: Period) -> Select[*tuple[Any, ...]]:
    return (
        call_counts(ToolCall.name, CALLED_AT, period)
        .where(builder_condition(ToolCall.session_id))
        .add_columns(
            func.count().filter(ToolCall.failed.is_(True)).label("failures"),
            (func.count() - func.count(ToolCall.result_message_id)).label("unanswered"),
            func.count(ToolCall.session_id.distinct()).label("sessions"),
        )
    )


def skill_stats(period: Period, sessions: Collection[str] | None = None) -> Select[*tuple[Any, ...]]:
    # The "unjudged" tables do not say which calls failed. They are faster to fill, because no tool result is read.
    turn, call = fact_tables.unjudged_turns.c, fact_tables.unjudged_calls.c
    invoked = select(turn.skill, turn.session_id, (turn.author == constant("person")).label("is_typed"))
    loaded = select(call.skill, call.session_id, false())
    uses_of_skills = union_all(
        invoked.where(turn.skill.is_not(None), *period.conditions_on(turn.started_at)),
        loaded.where(call.skill.is_not(None), *period.conditions_on(call.called_at)),
    ).subquery("skill_uses")
    use = uses_of_skills.c
    uses = func.count().label("uses")
    typed, session_count = func.count().filter(use.is_typed), func.count(use.session_id.distinct())
    statement = select(use.skill.label("name"), uses, typed.label("typed"), session_count.label("sessions"))
    if sessions is not None:
        statement = statement.where(use.session_id.in_(sessions))
    # This join only lets users add conditions on ``HermesSession``.
    statement = statement.outerjoin_from(uses_of_skills, HermesSession, HermesSession.id == use.session_id)
    return (
        statement.where(builder_condition(use.session_id))
        .group_by(use.skill)
        .order_by(uses.desc(), *ascending(use.skill))
    )
