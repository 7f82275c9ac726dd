"""What a session has spent in all, although Hermes' counters can begin again or fall.

Each sync notes the counters that it saw as a checkpoint. The next one finds the checkpoint from which the file has
gone on, and adds what the counters have gained since.
"""

from __future__ import annotations

import json
from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ..rules.spend import COUNTERS, Spend

_CHECKPOINTS_KEPT = 6
_ROUNDING_USD = 1e-12


class Checkpoint(NamedTuple):
    """A session's usage as one sync saw it. Another start shows that its row was made anew."""

    started: float | None
    until: float  # The time of the latest message that the file had, or 0.
    usage: list[Spend]
    is_older: bool = False  # The file was behind the warehouse, and had not gone on.

    @property
    def main(self) -> list[int]:
        """The counters of the main loop. These move between rows, but only a restore or a new start lowers them."""
        return _summed(spend for spend in self.usage if spend.is_main_loop)

    @property
    def calls(self) -> int:
        return self.main[COUNTERS.index("api_calls")]

    def reaches(self, other: Checkpoint) -> bool:
        return all(ours >= theirs for ours, theirs in zip(self.main, other.main, strict=True))


class Story(NamedTuple):
    """What a session's messages tell of how the file stands to the warehouse. Times are Unix seconds."""

    went_on: bool  # It has messages after all that the warehouse has seen.
    new_replies: int  # The replies among those.
    reuses_ids: bool  # They have ids that the file had given out before.
    shared: Collection[float]  # The times of its other messages.
    replies: Sequence[float]  # The times of all replies before it went on, those that it has lost included.


def read_checkpoints(cell: str) -> list[Checkpoint]:
    return [Checkpoint(**point | {"usage": [Spend(*spend) for spend in point["usage"]]}) for point in json.loads(cell)]


def with_checkpoint(earlier: Sequence[Checkpoint], now: Checkpoint) -> str:
    """The cell for ``checkpoints``. The highest stays for good, in case the file that had it comes back."""
    is_behind = any(point.started == now.started and point.reaches(now) for point in earlier)
    if now.is_older and not is_behind:  # Its counters hold spend that is not counted yet.
        points = list(earlier)
    else:
        place = now.started, now.until, now.is_older
        points = [*(point for point in earlier if (point.started, point.until, point.is_older) != place), now]
    lasting = max(points, key=lambda point: sum(point.main)), _last_taken(points), *points[-_CHECKPOINTS_KEPT:]
    return json.dumps([point._asdict() for point in points if point in lasting], separators=(",", ":"))


def add_up(
    total: list[Spend], earlier: Sequence[Checkpoint], now: Checkpoint, story: Story, *, is_plain: bool
) -> list[Spend]:
    """Return the session's usage, which was ``total``. ``is_plain`` says that no row was lost and no counter fell."""
    base = _point_of_departure(earlier, now, story)
    if _figures(base) == _figures(total) and (is_plain or _has_only_grown(base, now.usage)):
        return now.usage  # So corrected rules and late bills take effect.
    return _plus(total, _gain(base, now.usage))


def _last_taken(points: Sequence[Checkpoint]) -> Checkpoint:
    return next(point for point in reversed(points) if not point.is_older)


def _point_of_departure(earlier: Sequence[Checkpoint], now: Checkpoint, story: Story) -> list[Spend]:
    """The part of the file's usage that is counted already."""
    last, fork = _last_taken(earlier), max(story.shared, default=0)
    same_row = [point for point in earlier if point.started == now.started]
    if not same_row:
        has_begun_again = last.started and not story.shared and (last.until or story.went_on)
        return [] if has_begun_again or not now.reaches(last) else last.usage
    if not story.went_on and now.until != last.until and any(_has_passed(p, now) for p in same_row if p is not last):
        return now.usage
    passed = [point for point in same_row if now.reaches(point) and (point.until in story.shared or not point.until)]
    if earlier[-1].is_older and earlier[-1] in same_row and fork <= earlier[-1].until and now.reaches(earlier[-1]):
        return earlier[-1].usage  # The last sync saw how far the counters fell.
    before = max(passed, key=lambda point: (point.until, sum(point.main)), default=Checkpoint(None, 0, []))
    # Rows were lost and their ids given out again, and the calls gained are too few for the new replies.
    has_fallen_unseen = story.reuses_ids and fork < last.until and 0 < now.calls < last.calls + story.new_replies
    if last in same_row and now.reaches(last) and not has_fallen_unseen:
        # It can have been restored, and have passed its old counters since. Without proof, nothing more is added.
        is_proved = story.reuses_ids and before.until == fork and now.calls - before.calls <= story.new_replies
        return before.usage if is_proved else max([last, *passed], key=lambda point: sum(point.main)).usage
    after = min((p for p in same_row if p.until >= fork), key=lambda point: point.until, default=None)
    if before.until == fork or after is None:
        return before.usage
    if not now.reaches(after) and story.new_replies >= max(now.calls, 1):
        return []  # Its new replies explain all its calls, so the counters began again.
    # No sync saw how far the counters fell. They are taken to hold the share of the replies that the file has kept.
    between = [time for time in story.replies if before.until < time <= after.until]
    share = sum(time <= fork for time in between) / len(between) if between else 1
    return _plus(before.usage, [_part(spend, share) for spend in _gain(before.usage, after.usage)])


def _has_passed(point: Checkpoint, now: Checkpoint) -> bool:
    """Whether the file is one that an earlier sync saw, or a backup of it."""
    return point.main == now.main or (0 < now.until <= point.until and point.reaches(now))


def _route(spend: Spend) -> tuple[object, ...]:
    return spend.model, spend.provider, spend.task, spend.from_counters


def _summed(usage: Iterable[Spend]) -> list[int]:
    return [sum(column) for column in zip([0] * len(COUNTERS), *(spend.counters for spend in usage), strict=True)]


def _figures(usage: Sequence[Spend]) -> list[object]:
    return [(_route(spend), list(spend.counters)) for spend in usage]


def _by_route(usage: Iterable[Spend]) -> dict[object, Spend]:
    return {_route(spend): spend for spend in _plus([], usage)}


def _is_made_anew(before: Spend, now: Spend) -> bool:
    return bool(before.last_seen and now.first_seen and now.first_seen > before.last_seen)


def _has_only_grown(base: Sequence[Spend], now: Sequence[Spend]) -> bool:
    """Whether Hermes still has every row. An import drops them, and keeps only the session's counters."""
    routes = _by_route(now)
    return all(
        route in routes and not _is_made_anew(before, routes[route]) and min(_rise(before, routes[route]).counters) >= 0
        for route, before in _by_route(base).items()
        if not before.from_counters
    ) and Checkpoint(None, 0, list(now)).reaches(Checkpoint(None, 0, list(base)))


def _rise(before: Spend, now: Spend) -> Spend:
    counters = [ours - theirs for ours, theirs in zip(now.counters, before.counters, strict=True)]
    return now._replace(counters=counters, cost=now.cost and max(now.cost - (before.cost or 0), 0.0))


def _gain(base: Sequence[Spend], now: Sequence[Spend]) -> list[Spend]:
    """What each row has gained. Those of the main loop gain no more than all of them together."""
    before = _by_route(base)
    main = [[spend for spend in usage if spend.is_main_loop] for usage in (base, now)]
    left = [max(ours - theirs, 0) for theirs, ours in zip(*map(_summed, main), strict=True)]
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


def _part(spend: Spend, share: float) -> Spend:
    return spend._replace(counters=[round(n * share) for n in spend.counters], cost=spend.cost and spend.cost * share)


def _plus(total: Sequence[Spend], gains: Iterable[Spend]) -> list[Spend]:
    rows = list(total)
    places = {_route(spend): place for place, spend in enumerate(rows)}
    for gain in gains:
        place = places.setdefault(_route(gain), len(rows))
        if place == len(rows):
            rows.append(gain)
            continue
        old = rows[place]
        rows[place] = old._replace(
            counters=_summed([old, gain]),
            cost=old.cost if gain.cost is None else (old.cost or 0) + gain.cost,
            basis=old.basis if gain.cost is None else gain.basis,
            first_seen=old.first_seen and min(old.first_seen, gain.first_seen or old.first_seen),
            last_seen=old.last_seen and max(old.last_seen, gain.last_seen or 0),
        )
    return rows
