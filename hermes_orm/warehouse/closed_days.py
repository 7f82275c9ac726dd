"""A closed day stays closed: shares that the warehouse has keep their times, and only what is new gets new ones."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from ..facts.pricing import Pricing
from ..rules.replies import Reply
from ..rules.shares import QUARTER_HOUR, Share, Timeline, shares
from ..rules.spend import COUNTERS, Spend, tokens_of
from .rows import Cells

_ROUNDING_SECONDS = 1e-6  # The times of replies that only the warehouse has are whole microseconds.

CostOf = Callable[[Spend], float | None]  # What some usage costs by the price list.


class Spending(NamedTuple):
    """What it takes to share out one session's usage."""

    usage: list[Spend]
    replies: Sequence[float]
    started: float | None
    last_active: float | None


def settled_at(spending: Spending) -> float | None:
    """The latest time that a sync has seen of the session. Whatever it gains after that sync is put on later ones."""
    times = [spending.last_active, spending.started, *(spend.last_seen for spend in spending.usage)]
    return max((time for time in times if time is not None), default=None)


def share_out(
    spending: Spending, earlier: Sequence[Cells], since: float | None, now: float, pricing: Pricing | None
) -> tuple[list[Spend], list[list[Share]]]:
    """Return a session's usage with the price list's costs, and the shares of each row.

    ``earlier`` are its rows of ``hermes_shares``. If it has spent more, that is from after ``since``.
    Otherwise ``since`` is None: only rules or prices can have changed, and the shares keep their proportions.
    """

    def listed_cost(spend: Spend) -> float | None:
        return pricing.listed_cost(spend, spending.started) if pricing else None

    def parts_of(usage: list[Spend]) -> list[list[Share]]:
        if earlier or since is not None:
            return list(_continued(spending._replace(usage=usage), earlier, since, now, listed_cost))
        return [_shares(s, spending, None, now) for s in usage]

    parts = parts_of(spending.usage)
    if pricing is None:
        return spending.usage, parts
    priced = pricing.apply_to_shares(spending.usage, parts)  # Some rates go by the time, so the shares come first.
    return priced, [list(pricing.priced_shares(*both)) for both in zip(priced, parts_of(priced), strict=True)]


def _continued(
    spending: Spending, earlier: Sequence[Cells], since: float | None, now: float, listed_cost: CostOf
) -> Iterator[list[Share]]:
    """For each row of usage, the shares that it had, and after them those of what it has gained."""
    pools: defaultdict[object, list[Share]] = defaultdict(list)
    for row in earlier:
        share = Share(row.get("spent_at"), [row[name] for name in COUNTERS], row.get("cost_usd"))
        pools[row["model"], row["provider"], row["task"], row["from_counters"]].append(share)
    kept = [_take(pools[s.model, s.provider, s.task, s.from_counters], s.counters) for s in spending.usage]
    # Usage can change its row: an old Hermes renames a session's model, and an upgrade splits its counters.
    unclaimed = [share for pool in pools.values() for share in pool]
    was_listed = {(row["model"], row["provider"], row["task"]) for row in earlier if row["cost_basis"] == "listed"}
    for spend, old in zip(spending.usage, kept, strict=True):
        old += _take(unclaimed, _gain(spend, old))
        gain = _gain(spend, old)
        if old and (since is None or not any(gain)):
            parts = _costing(_with_more(old, gain), spend.cost)
        else:
            old_cost = _old_cost(spend, old, gain, (spend.model, spend.provider, spend.task) in was_listed, listed_cost)
            new_cost = None if spend.cost is None or old_cost is None else spend.cost - old_cost
            parts = [
                *_costing(old, old_cost),
                *_shares(spend._replace(counters=gain, cost=new_cost), spending, since, now),
            ]
        yield _merged(parts)


def _shares(spend: Spend, spending: Spending, since: float | None, now: float) -> list[Share]:
    timeline = Timeline([Reply(time, 0, 0) for time in spending.replies], (), spending.started)
    after = None if since is None else since + _ROUNDING_SECONDS
    parts = shares(spend, timeline, exact=False, after=after)
    if after is None or parts[0].time is not None:
        return parts
    # Nothing says when it was spent, and only today is sure to be open.
    return [parts[0]._replace(time=spending.last_active if (spending.last_active or 0) > after else now)]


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
    extra = zip(*(_apportioned(amount, _weights(old)) for amount in gain), strict=True)
    return [
        s._replace(counters=list(map(sum, zip(s.counters, more, strict=True))))
        for s, more in zip(old, extra, strict=True)
    ]


def _old_cost(
    spend: Spend, old: Sequence[Share], gain: Sequence[int], was_listed: bool, listed_cost: CostOf
) -> float | None:
    """How much of a row's cost is for what it had before it gained."""
    if spend.cost is None or not old:
        return spend.cost and 0.0
    if spend.basis == "listed":
        return max(spend.cost - (listed_cost(spend._replace(counters=gain)) or 0), 0.0)
    if was_listed:
        return spend.cost * (1 - sum(tokens_of(gain)) / (sum(spend.tokens) or 1))
    return min(sum(share.cost or 0.0 for share in old), spend.cost)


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
    """One share for each quarter of an hour, however often a session is synced."""
    found: dict[float | None, Share] = {}
    for share in sorted(parts, key=lambda share: share.time or 0):
        quarter = None if share.time is None else share.time // QUARTER_HOUR
        if first := found.get(quarter):
            counters = list(map(sum, zip(first.counters, share.counters, strict=True)))
            share = Share(first.time, counters, None if first.cost is None else first.cost + (share.cost or 0))
        found[quarter] = share
    return list(found.values())
