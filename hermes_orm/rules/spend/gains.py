"""Arithmetic on a session's rows of usage: how much they have risen between two syncs, and adding that to a total."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .counters import COUNTERS, Spend

_ROUNDING_USD = 1e-12


def tokens_in(usage: Iterable[Spend]) -> int:
    return sum(sum(spend.tokens) for spend in usage)


def route_of(spend: Spend) -> tuple[object, ...]:
    """A row's *route*: the key that identifies it among a session's rows of usage."""
    return spend.model, spend.provider, spend.task, spend.from_counters


def summed_counters(usage: Iterable[Spend]) -> list[int]:
    return [sum(column) for column in zip([0] * len(COUNTERS), *(spend.counters for spend in usage), strict=True)]


def main_counters(usage: Iterable[Spend]) -> list[int]:
    return summed_counters(spend for spend in usage if spend.is_main_loop)


def usage_reaches(usage: Iterable[Spend], other: Iterable[Spend]) -> bool:
    return all(ours >= theirs for ours, theirs in zip(main_counters(usage), main_counters(other), strict=True))


def figures_of(usage: Sequence[Spend]) -> list[object]:
    return [(route_of(spend), list(spend.counters)) for spend in usage]


def _by_route(usage: Iterable[Spend]) -> dict[object, Spend]:
    return {route_of(spend): spend for spend in plus([], usage)}


def _is_made_anew(before: Spend, now: Spend) -> bool:
    """Whether Hermes has deleted a row of usage and begun it again: its first call is after the old row's last."""
    return bool(before.last_seen and now.first_seen and now.first_seen > before.last_seen)


def has_only_grown(base: Sequence[Spend], now: Sequence[Spend]) -> bool:
    """Whether every row of usage is still there, and no counter is lower. An import, for one, drops the rows."""
    routes = _by_route(now)
    return all(
        route in routes and not _is_made_anew(before, routes[route]) and min(_rise(before, routes[route]).counters) >= 0
        for route, before in _by_route(base).items()
        if not before.from_counters
    ) and usage_reaches(now, base)


def _rise(before: Spend, now: Spend) -> Spend:
    counters = [ours - theirs for ours, theirs in zip(now.counters, before.counters, strict=True)]
    return now._replace(counters=counters, cost=now.cost and max(now.cost - (before.cost or 0), 0.0))


def gain(base: Sequence[Spend], now: Sequence[Spend]) -> list[Spend]:
    """Return how much each row of usage has risen from ``base`` to ``now``.

    Case                              Base   Now   Gain
    the row has grown                  100   150     50
    the row is new, or was made anew   100    30     30
    the row has fallen                 100    80      0

    Spend can move between the main loop's rows, so together they gain no more than their sum has risen. If an import
    moves 100 tokens from a model's row into the session's counters, and 20 more are spent, the gain is 20 and not 120.
    """
    before = _by_route(base)
    main = [[spend for spend in usage if spend.is_main_loop] for usage in (base, now)]
    left = [max(ours - theirs, 0) for theirs, ours in zip(*map(summed_counters, main), strict=True)]
    then, cost_left = (sum(spend.cost or 0 for spend in usage) for usage in main)
    cost_left = max(cost_left - then, 0.0)
    gains = []
    for route, spend in sorted(_by_route(now).items(), key=lambda item: item[1].from_counters):
        old = before.get(route)
        rise = spend if old is None or _is_made_anew(old, spend) else _rise(old, spend)
        counters, cost = [max(amount, 0) for amount in rise.counters], rise.cost
        if spend.is_main_loop:
            counters, cost = list(map(min, counters, left)), cost and min(cost, cost_left)
            left, cost_left = [rest - used for rest, used in zip(left, counters, strict=True)], cost_left - (cost or 0)
        if any(counters) or (cost or 0) > _ROUNDING_USD:
            gains.append(spend._replace(counters=counters, cost=cost))
    return gains


def scaled(spend: Spend, share: float) -> Spend:
    return spend._replace(counters=[round(n * share) for n in spend.counters], cost=spend.cost and spend.cost * share)


def plus(total: Sequence[Spend], gains: Iterable[Spend]) -> list[Spend]:
    """Add each gain to the row of ``total`` that has its route, or as a new row if there is none."""
    rows = list(total)
    places = {route_of(spend): place for place, spend in enumerate(rows)}
    for more in gains:
        place = places.setdefault(route_of(more), len(rows))
        if place == len(rows):
            rows.append(more)
            continue
        old = rows[place]
        rows[place] = old._replace(
            counters=summed_counters([old, more]),
            cost=old.cost if more.cost is None else (old.cost or 0) + more.cost,
            basis=old.basis if more.cost is None else more.basis,
            first_seen=old.first_seen and min(old.first_seen, more.first_seen or old.first_seen),
            last_seen=old.last_seen and max(old.last_seen, more.last_seen or 0),
        )
    return rows
