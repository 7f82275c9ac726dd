"""Adds the facts that no single profile can give: those of merged sessions, and of families that span profiles.

Each ``finish_`` function completes one group of fact tables, after ``copying`` has added the profiles' own rows.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Table

from ..facts.filling import Filling
from ..facts.pricing import Pricing
from ..facts.task_costs import write_task_costs
from ..facts.usage_rows import spend_cells, totals, usage_cells, usage_id
from ..models import fact_tables
from ..rules.lineage import LINEAGE_COLUMNS, Key, Lineage, inherit_lineage
from ..rules.spend.counters import COUNTERS, Spend
from ..rules.spend.shares import Share, TurnSpan, spend_by_turn
from .clones import MergedSession
from .copying import USAGE_ID_STEP

# Rows whose ``session_id`` is NULL belong to a made-up session with an empty key. Its row here gives them an origin.
_ADD_NAMELESS_SESSION = """
    INSERT OR IGNORE INTO main.hermes_orm_sessions (id, origin, lineage_kind, conversation_id, task_root_id, depth)
    SELECT new_id, origin, 'root', new_id, new_id, 0 FROM hermes_orm_session_ids WHERE key = x''
"""
_CONVERSATION = "(SELECT conversation_id FROM hermes_orm_sessions WHERE id = session_id)"


def finish_sessions(filling: Filling, merged: Sequence[MergedSession]) -> None:
    filling.read(_ADD_NAMELESS_SESSION)
    for session in merged:
        usage = list(_usage_rows(session, filling.pricing))
        cells = {"id": session.unique.id, "profile": session.unique.versions[0].ran_for}
        cells |= totals([spend for _, spend, _ in usage])
        if session.with_parent is not session.chosen:
            parent = filling.read("SELECT parent_session_id FROM sessions WHERE id = ?", cells["id"]).fetchone()
            cells |= {"parent_id": parent and parent[0], "lineage_kind": session.with_parent.lineage_kind}
        _update(filling, fact_tables.sessions, cells)
        for own_cells, spend, _ in usage:
            _insert(filling, fact_tables.usage, usage_cells(spend, session.chosen.started) | own_cells)


def finish_messages(filling: Filling, merged: Sequence[MergedSession]) -> None:
    for session in merged:
        cells = {
            "id": session.unique.id,
            "messages": sum(message.chosen.in_history for message in session.messages),
            "last_active_at": session.last_active,
            "compaction_count": session.compaction_count,
        }
        _update(filling, fact_tables.activity, cells)
    _deduplicate_calls_and_turns(filling, fact_tables.unjudged_calls, fact_tables.unjudged_turns, merged)


def finish_results(filling: Filling, merged: Sequence[MergedSession]) -> None:
    _deduplicate_calls_and_turns(filling, fact_tables.calls, fact_tables.turns, merged)


def finish_shares(table: Table, filling: Filling, merged: Sequence[MergedSession]) -> None:
    for session in merged:
        for own_cells, spend, parts in _usage_rows(session, filling.pricing):
            for share in parts:
                cells = spend_cells(spend._replace(counters=share.counters, cost=share.cost))
                _insert(filling, table, cells | own_cells | {"spent_at": share.time})


def fill_turn_spend(filling: Filling) -> None:
    turns: defaultdict[str, list[TurnSpan]] = defaultdict(list)
    spans = f"SELECT {_CONVERSATION}, message_id, started_at, ended_at FROM hermes_orm_unjudged_turns"
    for conversation, *span in filling.read(spans):
        turns[conversation].append(TurnSpan(*span))
    spent: defaultdict[str, list[Share]] = defaultdict(list)
    parts = f"SELECT {_CONVERSATION}, spent_at, cost_usd, {', '.join(COUNTERS)} FROM hermes_orm_exact_shares"
    for conversation, time, cost, *counters in filling.read(parts):
        spent[conversation].append(Share(time, counters, cost))
    for conversation, own in turns.items():
        filling.write(fact_tables.turn_spend, spend_by_turn(own, spent[conversation]))


def _update(filling: Filling, table: Table, cells: dict[str, Any]) -> None:
    assignments = ", ".join(f"{name} = :{name}" for name in cells if name != "id")
    filling.connection.execute(f"UPDATE main.{table.name} SET {assignments} WHERE id = :id", cells)


def _insert(filling: Filling, table: Table, cells: dict[str, object]) -> None:
    filling.write(table, [tuple(cells.values())], tuple(cells))


def _usage_rows(
    session: MergedSession, pricing: Pricing | None
) -> Iterator[tuple[dict[str, object], Spend, Iterable[Share]]]:
    """Yield for each row of usage: its ids and its ``has_unpriced_call``, its priced spend, and its priced shares.

    A row has the id that it would have if only the first profile held the session.
    """
    first, taken = session.unique.versions[0], set[int]()
    usage = pricing.apply_to_shares(session.usage, session.shares) if pricing else session.usage
    for spend, parts in zip(usage, session.shares, strict=True):
        key = usage_id(first.key or None, spend, taken) * USAGE_ID_STEP + first.profile.number
        cells: dict[str, object] = {"id": key, "session_id": session.unique.id}
        cells["has_unpriced_call"] = spend.has_unpriced_call
        yield cells, spend, pricing.priced_shares(spend, parts) if pricing else parts


def _deduplicate_calls_and_turns(filling: Filling, calls: Table, turns: Table, merged: Sequence[MergedSession]) -> None:
    """Keep one row for each call and turn that several profiles have added, and then count each turn's calls again.

    A row that is marked as undone wins. Otherwise the call that has a result wins, or the turn that ended last. If any
    profile shows that the message is a copy, all its rows are deleted.
    """
    if not merged:
        return
    copies = [(message.id,) for session in merged for message in session.messages if message.chosen.is_copy]
    filling.read("CREATE TEMP TABLE copies (id INTEGER PRIMARY KEY)")
    filling.connection.executemany("INSERT INTO copies VALUES (?)", copies)
    for table, key, completeness in (
        (calls, "message_id, position", "result_message_id IS NOT NULL"),
        (turns, "message_id", "ended_at"),
    ):
        rank = f"row_number() OVER (PARTITION BY {key} ORDER BY is_undone DESC, {completeness} DESC, rowid)"
        duplicates = f"SELECT row FROM (SELECT rowid AS row, {rank} AS rank FROM main.{table.name}) WHERE rank > 1"
        filling.read(f"DELETE FROM main.{table.name} WHERE message_id IN copies OR rowid IN ({duplicates})")
    counts = {"call_count": "count(*)"} | (
        {"failure_count": "count(*) FILTER (WHERE failed)"} if "failed" in calls.c else {}
    )
    filling.read(f"""
        UPDATE main.{turns.name} SET {", ".join(f"{name} = counted.{name}" for name in counts)}
        FROM (SELECT turn_id, {", ".join(f"{count} AS {name}" for name, count in counts.items())}
              FROM main.{calls.name} GROUP BY turn_id) AS counted
        WHERE counted.turn_id = message_id
    """)


def join_families(filling: Filling) -> None:
    """Work out each session's lineage and task cost again, since clones can each have a part of one family."""
    stored: dict[Key, Lineage] = {}
    children: defaultdict[Key | None, list[Key]] = defaultdict(list)
    for key, *cells in filling.read(f"SELECT id, {', '.join(LINEAGE_COLUMNS)} FROM main.hermes_orm_sessions"):
        stored[key] = Lineage(*cells)
        children[stored[key].parent].append(key)
    lineages = {key: own for key, own in stored.items() if own.parent not in stored}
    queue = list(lineages)
    for parent in queue:
        for key in children.pop(parent, ()):
            lineages[key] = inherit_lineage(stored[key]._replace(conversation=key, task_root=key), lineages[parent])
            queue.append(key)
    for key, lineage in lineages.items():
        if lineage != stored[key]:
            _update(filling, fact_tables.sessions, {"id": key, **lineage.cells()})
    write_task_costs(filling)
