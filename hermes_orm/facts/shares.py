"""Fills the tables of usage spread over time."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from typing import Any

from ..decoding.shares import moments, shares
from ..decoding.spend import COUNTERS, TOKENS, Spend
from ..models import fact_tables
from .filling import Filling

_USAGE = f"""
    SELECT u.id, CAST(u.session_id AS BLOB), model, provider, task, u.cost_usd, cost_basis, from_counters,
           first_seen, last_seen, s.started_at, reply_times, lacks_rate, {", ".join(COUNTERS)}
    FROM hermes_orm_usage AS u
    LEFT JOIN hermes_orm_sessions AS s ON s.id = CAST(u.session_id AS TEXT)
    LEFT JOIN hermes_orm_activity AS a ON a.id = s.id
"""


def fill(filling: Filling, *, exact: bool = False) -> None:
    filling.write(fact_tables.exact_shares if exact else fact_tables.shares, _rows(filling, exact))


def _rows(filling: Filling, exact: bool) -> Iterator[Sequence[Any]]:
    for row in filling.read(_USAGE):
        spend = Spend(*row[2:5], row[13:], *row[5:10])  # type: ignore[call-arg]
        times = moments(spend, array("d", row[11] or b""), row[10])
        for time, counters, cost in shares(spend.counters, spend.cost, times, exact=exact):
            yield *row[:5], *counters, sum(counters[1 : 1 + len(TOKENS)]), cost, *row[6:8], time, row[12]
