"""Checks that the upgrade to revision 4 has not changed any day's tokens or cost."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Container, Iterable
from datetime import date, timedelta

from sqlalchemy import Connection, Table, select

from ...errors import HermesError

SessionKey = tuple[str, str]  # An origin, and a session's id.

_SECONDS_A_DAY = 86400


class DayTotals:
    """Tokens and cost for each UTC day, counted from 1970. Spend without a time has the key None."""

    def __init__(self, shares: Iterable[tuple[float | None, int, float | None]]) -> None:
        self.tokens: Counter[int | None] = Counter()
        self.cost: defaultdict[int | None, float] = defaultdict(float)
        for time, tokens, cost in shares:
            day = None if time is None else int(time // _SECONDS_A_DAY)
            self.tokens[day] += tokens
            self.cost[day] += cost or 0


def day_totals(connection: Connection, shares: Table, *, leaving_out: Container[SessionKey]) -> DayTotals:
    """Add up ``shares``, which is the old table of shares or the new one. Both have the columns that this reads."""
    columns = shares.c["origin", "session_id", "spent_at", "total_tokens", "cost_usd"]
    found = connection.execute(select(*columns), execution_options={"yield_per": 10_000})
    return DayTotals(
        (row.spent_at, row.total_tokens, row.cost_usd)
        for row in found
        if (row.origin, row.session_id) not in leaving_out
    )


def require_same_days(before: DayTotals, after: DayTotals) -> None:
    for day in before.tokens.keys() | after.tokens.keys():
        has_same_cost = math.isclose(before.cost[day], after.cost[day], rel_tol=1e-9, abs_tol=1e-9)
        if before.tokens[day] != after.tokens[day] or not has_same_cost:
            name = "the spend that has no time" if day is None else date(1970, 1, 1) + timedelta(day)
            raise HermesError(
                f"The upgrade would change the totals of {name}, so nothing was changed. This is a fault of ours: "
                "please report it, and use the last release meanwhile."
            )
