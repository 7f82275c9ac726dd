"""Rows of usage: read from Hermes' two tables so that each token is in one, and as the cells of our own tables."""

from __future__ import annotations

import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Table, Text, cast, func, null, select

from ..models import Base
from ..models.sql import blob, constant, number
from ..models.times import valid
from ..rules.lineage import Key
from ..rules.spend import COUNTERS, Spend, remainder, stored_cost
from .filling import as_sql

UsageBySession = dict[Key | None, list[Spend]]

_sessions, _split = Base.metadata.tables["sessions"], Base.metadata.tables["session_model_usage"]


class _Spent(NamedTuple):
    """The spend in a row of either table, with the cells that say what a cost of 0 means."""

    key: Key | None
    spend: Spend
    status: object
    mode: object


def read_usage(connection: sqlite3.Connection) -> UsageBySession:
    """Hermes' own split of each session's spend, and then what only the session's counters hold."""
    usage: UsageBySession = defaultdict(list)
    for row in _read_spend(connection, _split):
        usage[row.key].append(row.spend)
    for row in _read_spend(connection, _sessions):
        split = usage[row.key] if row.key is not None else ()
        if rest := remainder(row.spend, split, row.status, row.mode):
            usage[row.key].append(rest)
    return usage


def _read_spend(connection: sqlite3.Connection, table: Table) -> Iterator[_Spent]:
    c, is_split = table.c, table is _split
    counted = (c["api_call_count" if name == "api_calls" else name] for name in COUNTERS)
    stored = select(
        blob(c.session_id if is_split else c.id),
        cast(c.model, Text),
        cast(c.billing_provider, Text),
        cast(c.task, Text) if is_split else null(),
        *(valid(c[name]) if is_split else null() for name in ("first_seen", "last_seen")),
        number(c.actual_cost_usd),
        number(c.estimated_cost_usd),
        c.cost_status,
        c.billing_mode,
        *(func.coalesce(number(column), constant(0)) for column in counted),
    )
    rows = connection.execute(as_sql(stored)).fetchall()
    for key, model, provider, task, first, last, actual, estimated, status, mode, *counters in rows:
        cost, basis = stored_cost(actual, estimated, status, mode)
        spend = Spend(
            model or "unknown", provider or "", task or "", counters, cost, basis, first_seen=first, last_seen=last
        )
        yield _Spent(key, spend, status, mode)


def spend_cells(spend: Spend) -> dict[str, Any]:
    """The cells that every table of usage or of its shares has, in a snapshot and in a warehouse."""
    return {
        "model": spend.model,
        "provider": spend.provider,
        "task": spend.task,
        **dict(zip(COUNTERS, spend.counters, strict=True)),
        "total_tokens": sum(spend.tokens),
        "cost_usd": spend.cost,
        "cost_basis": spend.basis,
        "from_counters": spend.from_counters,
        "lacks_rate": spend.lacks_rate,
    }


def usage_cells(spend: Spend, started: float | None) -> dict[str, Any]:
    """A whole row of usage, of a session that began at ``started``."""
    spent_at = started or spend.first_seen or spend.last_seen or None
    return spend_cells(spend) | {"spent_at": spent_at, "first_seen": spend.first_seen, "last_seen": spend.last_seen}


def spend_of(row: Mapping[str, Any], *, stored_cost: bool = False) -> Spend:
    """A row of usage, with the cost that counts or, from a warehouse, with Hermes' own. NULLs may be left out."""
    cost, basis = ("stored_cost_usd", "stored_cost_basis") if stored_cost else ("cost_usd", "cost_basis")
    return Spend(
        model=row["model"],
        provider=row["provider"],
        task=row["task"],
        counters=[row[name] for name in COUNTERS],
        cost=row.get(cost),
        basis=row.get(basis) or "unknown",
        from_counters=bool(row["from_counters"]),
        first_seen=row.get("first_seen"),
        last_seen=row.get("last_seen"),
    )


def totals(usage: Sequence[Spend]) -> dict[str, Any]:
    """A session's figures, from its rows of usage."""
    costs = [spend.cost for spend in usage if spend.cost is not None]
    return {
        "total_tokens": sum(sum(spend.tokens) for spend in usage),
        "unpriced_tokens": sum(sum(spend.tokens) for spend in usage if spend.cost is None),
        "cost_usd": sum(costs) if costs else None,
    }
