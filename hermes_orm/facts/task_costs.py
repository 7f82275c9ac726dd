"""The cost of a conversation plus that of all its subagents. It is SQL, so that a server can apply a price list."""

from __future__ import annotations

from typing import Any

from sqlalchemy import FromClause, Select, func, select

from ..models import fact_tables
from .filling import Filling, as_sql

TASK_COST_INPUTS = ("id", "parent_id", "conversation_id", "lineage_kind", "cost_usd")


def task_costs(sessions: FromClause) -> Select[*tuple[Any, ...]]:
    """Select ``id`` and ``cost`` for each conversation that has a cost, or whose subagents have one.

    ``sessions`` has the columns in ``TASK_COST_INPUTS``, and whole families of sessions.
    """
    child, parent = sessions.alias("child"), sessions.alias("parent")
    delegations = (
        select(child.c.id.label("subagent"), parent.c.conversation_id.label("delegator"))
        .join_from(child, parent, parent.c.id == child.c.parent_id)
        .where(child.c.lineage_kind == "delegate")
        .cte("delegations")
    )
    # A conversation's cost counts for itself, then for its delegator, and so on upwards.
    conversation = sessions.c.conversation_id
    own = select(conversation.label("spender"), conversation.label("id"), func.sum(sessions.c.cost_usd).label("cost"))
    counted = own.where(sessions.c.cost_usd.is_not(None)).group_by(conversation).cte("counted", recursive=True)
    upwards = select(counted.c.spender, delegations.c.delegator, counted.c.cost)
    counted = counted.union(upwards.where(delegations.c.subagent == counted.c.id))
    return select(counted.c.id, func.sum(counted.c.cost).label("cost")).group_by(counted.c.id)


def write_task_costs(filling: Filling) -> None:
    """Set the task cost of each conversation's first segment, once all sessions have their lineage and own cost."""
    table = fact_tables.sessions.name
    filling.read(f"UPDATE {table} SET task_cost_usd = NULL WHERE task_cost_usd IS NOT NULL")
    costs = as_sql(task_costs(fact_tables.sessions))
    filling.read(f"UPDATE {table} SET task_cost_usd = task.cost FROM ({costs}) AS task WHERE task.id = {table}.id")
