"""A closed day stays closed: shares that the warehouse has keep their times, and only what is new gets new ones.

Say that a session has 1,000 tokens on Monday, and 1,600 at the next sync. Monday keeps its 1,000, and the 600 are
shared among the replies since then. All costs here are Hermes' own; a price list is applied afterwards.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from .counters import Spend, tokens_of
from .gains import route_of
from .shares import Share, Timeline, shares

_ROUNDING_SECONDS = 1e-6  # The times of replies that only the warehouse has are whole microseconds.


class Gained(NamedTuple):
    """When a session spent what it has gained."""

    after: float
    otherwise_at: float  # For spend that nothing dates. It must lie in a day that is still open.


def continued_shares(
    usage: Sequence[Spend], timeline: Timeline, earlier: Mapping[object, Sequence[Share]], gained: Gained | None
) -> Iterator[list[Share]]:
    """For each row of usage, the shares that it had, and after them those of what it has gained.

    ``earlier`` are the stored shares, by their route. Without ``gained``, only a rule can have changed the usage.
    Say that the stored shares are 100 tokens on Monday and 300 on Tuesday.

    Case                                Usage now   Monday   Tuesday   Replies since
    it has gained                             600      100       300             200
    a corrected rule has raised it            600      150       450               0
    a corrected rule has lowered it           200       50       150               0
    """
    pools = defaultdict(list, {route: list(parts) for route, parts in earlier.items()})
    kept = [_take(pools[route_of(spend)], spend.counters) for spend in usage]
    # Usage can change its row: an old Hermes renames a session's model, and an upgrade splits its counters.
    unclaimed = [share for pool in pools.values() for share in pool]
    for spend, old in zip(usage, kept, strict=True):
        old += _take(unclaimed, _gain(spend, old))
        gain = _gain(spend, old)
        keeps_proportions = old and (gained is None or not any(gain))
        if keeps_proportions:
            yield _merged(_costing(_with_more(old, gain), spend.cost))
            continue
        old_cost = None if spend.cost is None else min(sum(share.cost or 0.0 for share in old), spend.cost)
        new_cost = None if spend.cost is None else spend.cost - (old_cost or 0)
        new = _new_shares(spend._replace(counters=gain, cost=new_cost), timeline, gained)
        yield _merged([*_costing(old, old_cost), *new]) if old else new


def _new_shares(spend: Spend, timeline: Timeline, gained: Gained | None) -> list[Share]:
    if gained is None:
        return shares(spend, timeline)
    parts = shares(spend, timeline, after=gained.after + _ROUNDING_SECONDS)
    return parts if parts[0].time is not None else [parts[0]._replace(time=gained.otherwise_at)]


def _gain(spend: Spend, old: Sequence[Share]) -> list[int]:
    return [whole - sum(share.counters[place] for share in old) for place, whole in enumerate(spend.counters)]


def _apportioned(amount: int, weights: Sequence[int]) -> list[int]:
    """Rounding the running total, and not each part, makes the parts add up exactly."""
    whole = sum(weights) or 1
    return [
        amount * upto // whole - amount * before // whole for before, upto in pairwise(accumulate(weights, initial=0))
    ]


def _take(pool: list[Share], wanted: Sequence[int]) -> list[Share]:
    """Take up to ``wanted`` of each counter out of ``pool``, from all of its shares in proportion."""
    held = list(zip(*(share.counters for share in pool), strict=True))
    if not pool or all(want >= sum(have) for want, have in zip(wanted, held, strict=True)):
        taken, pool[:] = pool[:], []
        return taken
    amounts = zip(
        *(_apportioned(min(want, sum(have)), have) for want, have in zip(wanted, held, strict=True)), strict=True
    )
    taken = []
    for place, (share, amount) in enumerate(zip(pool, amounts, strict=True)):
        if any(amount):
            cost = share.cost and share.cost * sum(tokens_of(amount)) / (share.total_tokens or 1)
            rest = [have - gone for have, gone in zip(share.counters, amount, strict=True)]
            pool[place] = Share(share.time, rest, share.cost and share.cost - (cost or 0))
            taken.append(Share(share.time, amount, cost))
    return taken


def _weights(old: Sequence[Share]) -> list[int]:
    tokens = [share.total_tokens for share in old]
    return tokens if any(tokens) else [1] * len(old)


def _with_more(old: Sequence[Share], gain: Sequence[int]) -> list[Share]:
    if not any(gain):
        return list(old)
    extra = zip(*(_apportioned(amount, _weights(old)) for amount in gain), strict=True)
    return [
        s._replace(counters=list(map(sum, zip(s.counters, more, strict=True))))
        for s, more in zip(old, extra, strict=True)
    ]


def _costing(old: Sequence[Share], cost: float | None) -> list[Share]:
    """The shares with ``cost`` among them: in the proportions of their costs so far or, lacking those, of tokens."""
    if cost is None:
        return [share._replace(cost=None) for share in old]
    costs = [share.cost or 0.0 for share in old]
    if math.isclose(sum(costs), cost, rel_tol=1e-9):  # Then not even a last digit may move.
        return [share._replace(cost=own) for share, own in zip(old, costs, strict=True)]
    weights: Sequence[float] = costs if all(costs) else _weights(old)
    whole = sum(weights)
    return [share._replace(cost=cost * weight / whole) for share, weight in zip(old, weights, strict=True)]


def _merged(parts: Sequence[Share]) -> list[Share]:
    """One share for each moment, in order of time."""
    found: dict[float | None, Share] = {}
    for share in sorted(parts, key=lambda share: share.time or 0):
        if first := found.get(share.time):
            counters = list(map(sum, zip(first.counters, share.counters, strict=True)))
            share = Share(first.time, counters, None if first.cost is None else first.cost + (share.cost or 0))
        found[share.time] = share
    return list(found.values())
