"""Pruning changes no lineage: what the warehouse knew of a session's place in its family stays."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from sqlalchemy import Connection, bindparam, select

from ..rules.lineage import LINEAGE, PLACE, Lineage, descend, task_costs
from . import tables
from .listing import ListedSession
from .rows import Cells, is_left_over, without, without_nulls

_ONLY_FROM_RELATIVES = (*PLACE, "parent_session_id", "cron_job", "depth")
_LOST_BY_DELETING = ("parent_id", "owner_id", "chat", "project")
_WITH_COPIES = ("compression", "branch")


def _lineage(row: Mapping[Any, Any]) -> Lineage:
    return Lineage._make(map(row.get, LINEAGE))


def _parents_first(rows: Mapping[str, Any]) -> list[Any]:
    return sorted((row for row in rows.values() if row.get("lineage_kind")), key=lambda row: row.get("depth") or 0)


def _tops(rows: Mapping[str, Cells], kinds: tuple[str, ...] | None = None) -> dict[str, str]:
    """Each session's first ancestor, by links of any kind or of some."""
    tops = {key: key for key in rows}
    for row in _parents_first(rows):
        if kinds is None or row["lineage_kind"] in kinds:
            tops[row["id"]] = tops.get(row.get("parent_id"), row["id"])
    return tops


def families(rows: Mapping[str, Cells]) -> dict[str, list[str]]:
    """For each session, all those among which its rows can repeat, whether Hermes still has them or not."""
    members: defaultdict[str, list[str]] = defaultdict(list)
    for key, top in (tops := _tops(rows, _WITH_COPIES)).items():
        members[top].append(key)
    return {key: members[top] for key, top in tops.items()}


def keep_lineage(found: Mapping[str, ListedSession], stored: Mapping[str, Cells]) -> None:
    """Give back to the file's sessions the lineage that deleted ones took with them, and pass it on to new children."""
    present = {key: session.outline for key, session in found.items() if not session.is_left_over}
    tops = _tops(stored)
    # Deleting a session unlinks its children, and if it comes back, it can lack its owner and its chat.
    bereft = {
        top
        for key, top in tops.items()
        if key not in present or any(name in stored[key] and name not in present[key] for name in _LOST_BY_DELETING)
    }
    changed = set()
    for row in _parents_first(present):
        key, parent = row["id"], row.get("parent_id")
        is_adopted = parent is not None and parent != stored.get(key, {}).get("parent_id")
        if tops.get(key) in bereft and not is_left_over(stored[key]) and not is_adopted:
            before = {name: stored[key][name] for name in ("parent_session_id", *LINEAGE) if name in stored[key]}
            kept = before | without(row, _ONLY_FROM_RELATIVES)
            if before.get("is_shared") and before["lineage_kind"] in _WITH_COPIES:
                kept["is_shared"] = True
        elif key not in stored and not is_left_over(source := stored.get(found[key].branched_from or key, {})):
            branch = _lineage(row)._replace(kind="branch", parent=source["id"])
            kept = without_nulls(row | descend(branch, _lineage(source)).cells() | {"parent_session_id": source["id"]})
        elif parent in changed:
            inherited = descend(_lineage(row), _lineage(present[parent]))
            kept = without_nulls(row | inherited.cells())
        else:
            continue
        row.clear()
        row.update(kept)
        changed.add(key)


def add_up_task_costs(connection: Connection, origin: str) -> None:
    """A task's cost spans sessions, of which a sync may have sent only some, and Hermes may have lost some."""
    c = tables.sessions.c
    found = select(c.id, c.cost_usd, c.task_cost_usd, *(c[name] for name in LINEAGE)).where(c.origin == origin)
    rows = _parents_first({row["id"]: dict(row) for row in connection.execute(found).mappings()})
    costs = task_costs({row["id"]: row["cost_usd"] for row in rows}, {row["id"]: _lineage(row) for row in rows})
    wrong = [
        {"key": r["id"], "cost": costs.get(r["id"])} for r in rows if _differ(r["task_cost_usd"], costs.get(r["id"]))
    ]
    if wrong:
        update = tables.sessions.update().where(c.origin == origin, c.id == bindparam("key"))
        connection.execute(update.values(task_cost_usd=bindparam("cost")), wrong)


def _differ(one: float | None, other: float | None) -> bool:
    return one is not other if one is None or other is None else not math.isclose(one, other, rel_tol=1e-12)
