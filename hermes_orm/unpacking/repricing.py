"""Puts a price list's costs on a warehouse's usage as it is unpacked. Each share stays on its day."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import merge
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Table

from ..facts.filling import Filling
from ..facts.pricing import Pricing
from ..facts.sqlite_files import records
from ..facts.usage import spend_of, totals
from ..rules.shares import Share
from ..rules.spend import COUNTERS, Spend
from .renumbering import OriginRows
from .selects import Part, of_spend

Record = dict[str, Any]
_SESSION = itemgetter("origin", "session_id")
_ADD_UP = """
    UPDATE main.hermes_orm_sessions SET cost_usd = :cost_usd, unpriced_tokens = :unpriced_tokens WHERE id = :id
"""


def repriced(
    filling: Filling, pricing: Pricing, usage_table: str, shares_table: str
) -> Iterator[tuple[Table, OriginRows]]:
    """The staged rows of ``of_spend``. Those that the list does not price stay as the warehouse has them."""
    usage, shares = of_spend()
    whole = _records(filling, usage_table, [*usage.names, "stored_cost_usd", "stored_cost_basis"])
    both = merge(whole, _records(filling, shares_table, shares.names), key=_SESSION)
    for _, its_own in groupby(both, _SESSION):
        rows, parts = [], []
        by_row: defaultdict[int, list[Record]] = defaultdict(list)
        for record in sorted(its_own, key=lambda record: record["spent_at"] or 0):
            if "stored_cost_basis" in record:
                rows.append(record)
            else:
                parts.append(record)
                by_row[record["id"]].append(record)
        _price_session(pricing, rows, [by_row[row["id"]] for row in rows])
        yield _as_rows(usage, rows)
        yield _as_rows(shares, parts)


def add_up(filling: Filling) -> None:
    """Give the sessions the costs of their usage."""
    rows = records(filling.read("SELECT * FROM main.hermes_orm_usage ORDER BY session_id"))
    spent = ({"id": key, **totals(list(map(spend_of, own)))} for key, own in groupby(rows, itemgetter("session_id")))
    filling.connection.executemany(_ADD_UP, spent)


def _records(filling: Filling, staged: str, names: Sequence[str]) -> Iterator[Record]:
    """In the order of their sessions."""
    rows = filling.read(f"SELECT * FROM {staged} ORDER BY cell_0, cell_1")
    return (dict(zip(("origin", "session_id", *names), row, strict=True)) for row in rows)


def _as_rows(part: Part, found: Sequence[Record]) -> tuple[Table, OriginRows]:
    return part.target, OriginRows(part.names, map(itemgetter("origin", "session_id", *part.names), found))


def _price_session(pricing: Pricing, rows: Sequence[Record], parts: Sequence[Sequence[Record]]) -> None:
    shared = [
        [Share(part["spent_at"], [part[name] for name in COUNTERS], None) for part in its_parts] for its_parts in parts
    ]
    priced = pricing.apply_to_shares([spend_of(row, stored_cost=True) for row in rows], shared)
    for row, its_parts, its_shares, spend in zip(rows, parts, shared, priced, strict=True):
        if spend.basis == "listed":
            row.update(cost_usd=spend.cost, cost_basis="listed", lacks_rate=False)
            for part, cost in zip(its_parts, _share_costs(pricing, spend, its_shares), strict=True):
                part.update(cost_usd=cost, cost_basis="listed", lacks_rate=False)
        elif row["cost_basis"] != "listed":
            for record in (row, *its_parts):
                record["lacks_rate"] = spend.lacks_rate


def _share_costs(pricing: Pricing, spend: Spend, shares: Sequence[Share]) -> list[float | None]:
    """Each share is priced by its own tokens, since what a session gained between two syncs can be of another mix."""
    if len(shares) == 1:
        return [spend.cost]
    unpriced = [spend._replace(counters=share.counters, cost=None, basis="unknown") for share in shares]
    return [part.cost for part in pricing.apply_to_shares(unpriced, [[share] for share in shares])]
