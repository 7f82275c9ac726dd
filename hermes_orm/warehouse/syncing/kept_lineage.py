"""Keeps a session's parent, owner and conversation in the warehouse after Hermes has pruned its relatives."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

from sqlalchemy import Connection, select, union_all

from ...facts.task_costs import TASK_COST_INPUTS, task_costs
from ...models import stored_tables as tables
from ...rules.lineage import LINEAGE_COLUMNS, TREE_COLUMNS, Lineage, inherit_lineage
from ..database.batches import Writer, chunks
from ..stored_rows import Cells, is_left_over, only, without, without_nulls
from ..stored_sessions import relatives, table_of
from .listing import ListedSession

OUTLINE = ("id", "parent_session_id", *LINEAGE_COLUMNS)

_ONLY_FROM_RELATIVES = (*TREE_COLUMNS, "parent_session_id", "cron_job", "depth")
_LOST_BY_DELETING = ("parent_id", "owner_id", "chat", "project")
_WITH_COPIES = ("compression", "branch")


def _lineage(row: Cells) -> Lineage:
    return Lineage._make(map(row.get, LINEAGE_COLUMNS))


def _parents_first(rows: Mapping[str, Cells]) -> list[Cells]:
    """Sort parents before children. ``depth`` cannot do that, because each origin may know only part of a family."""
    children: defaultdict[object, list[Cells]] = defaultdict(list)
    for row in rows.values():
        children[row["parent_id"] if row.get("parent_id") in rows else None].append(row)
    ordered = children.pop(None, [])
    for row in ordered:
        ordered += children.pop(row["id"], ())
    return [*ordered, *(row for cycle in children.values() for row in cycle)]


def first_ancestors(rows: Mapping[str, Cells], kinds: Sequence[str] | None = None) -> dict[str, str]:
    """Find each session's first ancestor, following only links of the given ``kinds``, or else all links."""
    tops = {key: key for key in rows}
    for row in _parents_first(rows):
        if kinds is None or row["lineage_kind"] in kinds:
            tops[row["id"]] = tops[row["parent_id"]] if row.get("parent_id") in tops else row["id"]
    return tops


def families(rows: Mapping[str, Cells]) -> dict[str, list[str]]:
    """For each session, list the sessions of its family, including those that Hermes has deleted."""
    members: defaultdict[str, list[str]] = defaultdict(list)
    for key, top in (tops := first_ancestors(rows, _WITH_COPIES)).items():
        members[top].append(key)
    return {key: members[top] for key, top in tops.items()}


def keep_lineage(found: Mapping[str, ListedSession], stored: Mapping[str, Cells]) -> None:
    """Restore in ``found`` the lineage that was lost when relatives were deleted, and pass it on to new children."""
    present = {key: session.outline for key, session in found.items() if not is_left_over(session.outline)}
    tops = first_ancestors(stored)
    # Deleting a session unlinks its children. If Hermes then makes the session anew, it can lack its owner and chat.
    with_losses = {
        top
        for key, top in tops.items()
        if key not in present or any(name in stored[key] and name not in present[key] for name in _LOST_BY_DELETING)
    }
    changed = set()
    for row in _parents_first(present):
        key, parent = row["id"], row.get("parent_id")
        has_new_parent = parent is not None and parent != stored.get(key, {}).get("parent_id")
        source = stored.get(found[key].branched_from or key)
        if tops.get(key) in with_losses and not is_left_over(stored[key]) and not has_new_parent:
            # A relative was deleted, so the stored lineage is better than the file's.
            before = only(stored[key], OUTLINE)
            kept = before | without(row, _ONLY_FROM_RELATIVES)
            if before.get("is_shared") and before["lineage_kind"] in _WITH_COPIES:
                kept["is_shared"] = True
        elif key not in stored and source and not is_left_over(source):
            # A new branch of a deleted session, which only the warehouse still has.
            branch = _lineage(row)._replace(kind="branch", parent=source["id"])
            kept = without_nulls(
                row | inherit_lineage(branch, _lineage(source)).cells() | {"parent_session_id": source["id"]}
            )
        elif parent in changed:
            # It inherits what its parent has just got back.
            kept = without_nulls(row | inherit_lineage(_lineage(row), _lineage(present[row["parent_id"]])).cells())
        else:
            continue
        row.clear()
        row.update(kept)
        changed.add(key)


def settle_families(connection: Connection, origin: str) -> None:
    """Recompute each session's lineage, root and task cost. They depend on relatives that a sync may not have sent."""
    rows = relatives(connection, origin, (*OUTLINE, "root_id", "task_cost_usd"))
    lineages: dict[str, Lineage] = {}
    for row in _parents_first(rows):
        own = _lineage(row)
        if row.get("parent_id") in lineages:
            own = inherit_lineage(own._replace(conversation=row["id"], task_root=row["id"]), lineages[row["parent_id"]])
        lineages[row["id"]] = own
    tops = first_ancestors(rows)
    _correct(connection, rows, {key: lineage.cells() | {"root_id": tops[key]} for key, lineage in lineages.items()})
    costs = _task_costs(connection, sorted(set(tops.values())))  # This reads the lineages just corrected.
    _correct(connection, rows, {key: {"task_cost_usd": costs.get(key)} for key in rows})


def _task_costs(connection: Connection, roots: Sequence[str]) -> dict[str, float]:
    costs: dict[str, float] = {}
    for some in chunks(roots):
        parts = (select(*table.c[TASK_COST_INPUTS]).where(table.c.root_id.in_(some)) for table in tables.SESSIONS)
        costs |= {row.id: row.cost for row in connection.execute(task_costs(union_all(*parts).cte("relatives")))}
    return costs


def _correct(connection: Connection, rows: Mapping[str, Cells], right: Mapping[str, Cells]) -> None:
    """Write those cells of ``right`` that differ from the stored ``rows``."""
    writer = Writer(connection)
    for key, cells in right.items():
        if changes := {name: cell for name, cell in cells.items() if _differ(rows[key].get(name), cell)}:
            writer.update(table_of(rows[key]), rows[key], changes)
    writer.flush()


def _differ(one: object, other: object) -> bool:
    if isinstance(one, float) and isinstance(other, float):
        return not math.isclose(one, other, rel_tol=1e-12)
    return one != other
