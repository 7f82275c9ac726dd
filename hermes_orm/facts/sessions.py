"""Fills the facts about sessions: their lineage, and their usage with its totals."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Table, Text, case, cast, func, select

from ..decoding.cells import json_object
from ..decoding.content import BOOKKEEPING_ROLES, plain_text
from ..decoding.lineage import Key, Lineage, Link, markers_of, source_of, task_costs, trace
from ..decoding.rows import comparable
from ..decoding.spend import COUNTERS, Spend, remainder, stored_cost
from ..models import Base, fact_tables
from ..models.session import start_of
from ..models.sql import blob, constant, number
from ..models.times import valid
from .filling import Filling

_sessions, _split = Base.metadata.tables["sessions"], Base.metadata.tables["session_model_usage"]
_OPENING = f"""
    SELECT role, content FROM messages
    WHERE session_id IN (CAST(? AS TEXT), ?) AND role NOT IN {BOOKKEEPING_ROLES} ORDER BY +rowid LIMIT 2
"""
_NAMED_BY_MESSAGES = "SELECT CAST(session_id AS BLOB) FROM messages WHERE session_id IS NOT NULL GROUP BY session_id"


class _Session(NamedTuple):
    owner: bytes | None
    link: Link
    heartbeat: float | None


def _spend_cells(table: Table) -> list[ColumnElement[Any]]:
    stored = (table.c["api_call_count" if name == "api_calls" else name] for name in COUNTERS)
    return [
        cast(table.c.model, Text),
        cast(table.c.billing_provider, Text),
        *(number(table.c[name]) for name in ("actual_cost_usd", "estimated_cost_usd")),
        table.c.cost_status,
        table.c.billing_mode,
        *(func.coalesce(number(column), constant(0)) for column in stored),
    ]


def _spend(
    cells: Sequence[Any], task: str = "", first_seen: float | None = None, last_seen: float | None = None
) -> Spend:
    cost, basis = stored_cost(*cells[2:6])
    return Spend(cells[0] or "unknown", cells[1] or "", task, cells[6:], cost, basis, False, first_seen, last_seen)


def fill(filling: Filling) -> None:
    usage: defaultdict[Key | None, list[Spend]] = defaultdict(list)
    seen = valid(_split.c.first_seen), valid(_split.c.last_seen)
    stored = select(blob(_split.c.session_id), cast(_split.c.task, Text), *seen, *_spend_cells(_split))
    for row in filling.read(stored):
        usage[row[0]].append(_spend(row[4:], row[1] or "", row[2], row[3]))
    sessions = _read_sessions(filling, usage)
    starts = {key: session.link.started_at for key, session in sessions.items() if key is not None}
    _write_usage(filling, usage, starts)
    named = {key for (key,) in filling.read(_NAMED_BY_MESSAGES)} | usage.keys()
    _write_sessions(filling, sessions, usage, [key for key in named if key is not None and key not in sessions])


def _read_sessions(filling: Filling, usage: defaultdict[Key | None, list[Spend]]) -> dict[Key, _Session]:
    """Read every session, and add to ``usage`` what only its counters hold."""
    c = _sessions.c
    keys = blob(c.id), blob(c.user_id), blob(c.parent_session_id)
    markers = case((func.instr(c.model_config, constant("_from")), c.model_config))
    about = (
        c.source,
        c.created_source,
        c.session_key,
        start_of(c),
        valid(c.ended_at),
        c.end_reason,
        markers,
        valid(c.last_activity_at),
    )
    found = {}
    for row in filling.read(select(*keys, *about, *_spend_cells(_sessions))):
        key, owner, parent, source, created_source, session_key, started, ended, reason, config, heartbeat = row[:11]
        split = usage[key] if key is not None else ()
        if rest := remainder(_spend(row[11:]), split, *row[15:17]):
            usage[key].append(rest)
        if key is not None:
            source, markers_found = source_of(source, created_source), markers_of(config and json_object(config))
            found[key] = _Session(
                owner, Link(parent, source, session_key, started, ended, reason, markers_found), heartbeat
            )
    return found


def _write_usage(filling: Filling, usage: dict[Key | None, list[Spend]], starts: dict[Key, float | None]) -> None:
    rows = []
    for key, spends in usage.items():
        started = None if key is None else starts.get(key)
        if filling.pricing:
            spends[:] = filling.pricing.apply(spends, started)
        for spend in spends:
            figures = (*spend.counters, sum(spend.tokens), spend.cost, spend.basis, spend.from_counters)
            times = started or spend.first_seen or spend.last_seen or None, spend.first_seen, spend.last_seen
            rows.append((None, key, *spend[:3], *figures, *times, spend.lacks_rate))
    filling.write(fact_tables.usage, rows)


def _write_sessions(
    filling: Filling, sessions: dict[Key, _Session], usage: dict[Key | None, list[Spend]], gone: list[Key]
) -> None:
    def same_opening(child: Key, parent: Key) -> bool:
        first, second = (
            [(role, comparable(plain_text(content))) for role, content in filling.read(_OPENING, key, key)]
            for key in (child, parent)
        )
        return len(first) == 2 and first == second

    links = {key: session.link for key, session in sessions.items()}
    lineages = trace({key: session.owner for key, session in sessions.items()}, links, same_opening)
    lineages |= {key: Lineage("root", None, key, key, None, None, 0) for key in sorted(gone)}
    known = {key: [spend.cost for spend in usage.get(key, ()) if spend.cost is not None] for key in lineages}
    costs = {key: sum(found) for key, found in known.items() if found}
    with_subagents = task_costs(costs, lineages)
    rows = []
    for key, lineage in lineages.items():
        source, started = (links[key].source, links[key].started_at) if key in links else (None, None)
        heartbeat = sessions[key].heartbeat if key in sessions else None
        tokens = unpriced = 0
        for spend in usage.get(key, ()):
            tokens += sum(spend.tokens)
            unpriced += sum(spend.tokens) if spend.cost is None else 0
        rows.append(
            (key, source, *lineage, tokens, unpriced, started, costs.get(key), with_subagents.get(key), heartbeat)
        )
    filling.write(fact_tables.sessions, rows)
