"""Reads rows of usage from Hermes' file, and converts them to and from the cells of our own tables.

Hermes counts tokens twice: in the counters of ``sessions``, and split by model in ``session_model_usage``. The rows
that are read here count each token once.
"""

from __future__ import annotations

import hashlib
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import Any, NamedTuple

from sqlalchemy import Table, Text, cast, func, null, select

from ..models import Base
from ..models.sql import blob, constant, number
from ..models.times import valid_time
from ..rules.lineage import Key
from ..rules.spend.codex import AssistantRow, without_cached_input
from ..rules.spend.counters import COUNTERS, Spend, counters_cover, remainder, stored_cost, without_implausible_cost
from ..rules.unix_times import valid_seconds
from .filling import as_sql
from .further_tables import columns_of

UsageBySession = dict[Key | None, list[Spend]]

_sessions, _split = Base.metadata.tables["sessions"], Base.metadata.tables["session_model_usage"]
_STRANDED = "session_model_usage_v21"  # Left behind where the upgrade to schema 22 stopped halfway.
_ASSISTANT_ROWS = """
    SELECT timestamp, finish_reason, tool_calls, CAST(message_uid AS TEXT) FROM messages
    WHERE session_id = CAST(? AS TEXT) AND role = 'assistant'
"""


class _StoredSpend(NamedTuple):
    """The spend in a row of ``sessions`` or ``session_model_usage``. ``status`` and ``mode`` explain a cost of 0."""

    key: Key | None
    spend: Spend
    status: object
    mode: object


def read_usage(connection: sqlite3.Connection) -> UsageBySession:
    """Return each session's rows of ``session_model_usage``, plus a row for whatever its counters have beyond them."""
    split, stranded = _by_session(_read_spend(connection, _split)), _by_session(_read_stranded(connection))
    usage: UsageBySession = defaultdict(
        list, {key: list(map(without_implausible_cost, rows)) for key, rows in split.items()}
    )
    for own in _read_spend(connection, _sessions):
        rows = split.get(own.key, []) if own.key is not None else []
        # Use the old table's rows only if the session's counters leave room for them. If not, they are duplicates.
        if own.key in stranded and counters_cover(own.spend, [*stranded[own.key], *rows]):
            rows = [*stranded[own.key], *rows]
            usage[own.key] = list(map(without_implausible_cost, rows))
        # Subtract the rows' costs as they were stored, even implausibly high ones, because the session's cost includes
        # them.
        if rest := remainder(own.spend, rows, own.status, own.mode):
            usage[own.key].append(
                rest if without_implausible_cost(own.spend) is own.spend else without_implausible_cost(rest)
            )
    for key, spends in usage.items():
        spends[:] = [without_cached_input(spend, _assistant_rows(connection, key)) for spend in spends]
    return usage


def _by_session(rows: Iterable[_StoredSpend]) -> UsageBySession:
    found: UsageBySession = {}
    for row in rows:
        found.setdefault(row.key, []).append(row.spend)
    return found


def _read_stranded(connection: sqlite3.Connection) -> Iterable[_StoredSpend]:
    """The rows that a broken upgrade left in the old table, which can lack some of the new one's columns."""
    present = columns_of(connection, _STRANDED)
    if not present >= {"session_id", "model"}:
        return ()
    cells = ", ".join(name if name in present else f"NULL AS {name}" for name in _split.c.keys())  # noqa: SIM118
    return _read_spend(connection, _split, f"WITH {_split.name} AS (SELECT {cells} FROM {_STRANDED}) ")


def _assistant_rows(connection: sqlite3.Connection, key: Key | None) -> Iterator[AssistantRow]:
    """Yield a session's replies lazily, because the caller needs none or only the first for most sessions."""
    with closing(connection.execute(_ASSISTANT_ROWS, (key,))) as rows:
        for time, finish_reason, tool_calls, uid in rows:
            yield AssistantRow(valid_seconds(time), finish_reason, tool_calls, uid)


def _read_spend(connection: sqlite3.Connection, table: Table, with_clause: str = "") -> Iterator[_StoredSpend]:
    c, is_split = table.c, table is _split
    counted = (c["api_call_count" if name == "api_calls" else name] for name in COUNTERS)
    stored = select(
        blob(c.session_id if is_split else c.id),
        cast(c.model, Text),
        cast(c.billing_provider, Text),
        cast(c.task, Text) if is_split else null(),
        *(valid_time(c[name]) if is_split else null() for name in ("first_seen", "last_seen")),
        number(c.actual_cost_usd),
        number(c.estimated_cost_usd),
        c.cost_status,
        c.billing_mode,
        *(func.coalesce(number(column), constant(0)) for column in counted),
    )
    rows = connection.execute(with_clause + as_sql(stored)).fetchall()
    for key, model, provider, task, first, last, actual, estimated, status, mode, *counters in rows:
        cost, basis = stored_cost(actual, estimated, status, mode)
        spend = Spend(
            model or "unknown",
            provider or "",
            task or "",
            counters,
            cost,
            basis,
            first_seen=first,
            last_seen=last,
            has_unpriced_call=bool(cost) and status == "unknown",
        )
        yield _StoredSpend(key, spend, status, mode)


def usage_id(key: Key | None, spend: Spend, taken: set[int]) -> int:
    """Return an id for a row of usage that stays the same in later snapshots.

    Rows that differ only in their endpoint have the same digest, so the later one takes the next free number.
    """
    identity = repr((key, spend.model, spend.provider, spend.task, spend.from_counters)).encode()
    # Six bytes leave room in a 64-bit integer for a profile's number, which ``profile="*"`` adds.
    found = int.from_bytes(hashlib.blake2b(identity, digest_size=6).digest())
    while found in taken:
        found += 1
    taken.add(found)
    return found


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
    """Read a row of one of our usage tables, in which cells that are NULL may be missing.

    A warehouse keeps Hermes' own cost beside the one from a price list. ``stored_cost`` chooses Hermes' own.
    """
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
        has_unpriced_call=bool(row.get("has_unpriced_call")),
    )


def totals(usage: Sequence[Spend]) -> dict[str, Any]:
    """A session's figures, from its rows of usage."""
    costs = [spend.cost for spend in usage if spend.cost is not None]
    return {
        "total_tokens": sum(sum(spend.tokens) for spend in usage),
        "unpriced_tokens": sum(sum(spend.tokens) for spend in usage if spend.cost is None),
        "cost_usd": sum(costs) if costs else None,
    }
