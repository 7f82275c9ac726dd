"""Brings the facts that span sessions up to date, once clones are left out or a price list has changed costs."""

from __future__ import annotations

from collections import defaultdict

from ..facts.filling import Filling
from ..rules.lineage import Key, Lineage, descend, task_costs

_SESSIONS = """
    SELECT CAST(id AS BLOB), lineage_kind, CAST(parent_id AS BLOB), CAST(conversation_id AS BLOB),
           CAST(task_root_id AS BLOB), coalesce(depth, 0), cost_usd
    FROM main.hermes_orm_sessions
"""
_UPDATE = """
    UPDATE main.hermes_orm_sessions
    SET conversation_id = CAST(? AS TEXT), task_root_id = CAST(? AS TEXT), depth = ?, task_cost_usd = ?
    WHERE id = CAST(? AS TEXT)
"""


def join_families(filling: Filling) -> None:
    """A session's parent can be one that another origin counts for, which knows more ancestors or other children."""
    stored: dict[Key, Lineage] = {}
    costs: dict[Key, float | None] = {}
    for key, kind, parent, conversation, task_root, depth, cost in filling.read(_SESSIONS):
        stored[key] = Lineage(kind, parent, conversation, task_root, owner=None, cron_job=None, depth=depth)
        costs[key] = cost
    lineages = {key: own._replace(parent=None) for key, own in stored.items() if own.parent not in stored}
    children: defaultdict[Key | None, list[Key]] = defaultdict(list)
    for key, own in stored.items():
        children[own.parent].append(key)
    queue = list(lineages)
    for parent in queue:
        for key in children.pop(parent, ()):
            lineages[key] = descend(stored[key]._replace(conversation=key, task_root=key), lineages[parent])
            queue.append(key)
    with_subagents = task_costs(costs, lineages)
    rows = ((it.conversation, it.task_root, it.depth, with_subagents.get(key), key) for key, it in lineages.items())
    filling.connection.executemany(_UPDATE, rows)
