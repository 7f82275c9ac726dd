"""What a session has spent in all, although its counters can begin again or fall, and several origins can send it.

Each sync notes the counters that it saw as a *checkpoint*. The next sync finds the checkpoint from which its file has
gone on, and adds to the total only what the counters have gained since then.

An example, in tokens. A laptop syncs a chat at 1,000. Its profile is then copied to a server, and both go on.

    Sync     Counters   Gone on from           Gain    Total
    laptop      1,700   its own 1,000           700    1,700
    server      1,300   the laptop's 1,000      300    2,000    It lacks the last message of the laptop's 1,700.
    laptop      2,400   its own 1,700           700    2,700
    laptop      1,000   (a restored backup)       0    2,700    It has no new message.
    laptop      1,500   its own 1,000           500    3,200
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from .counters import COUNTERS, Spend

_CHECKPOINTS_KEPT = 6
_ROUNDING_USD = 1e-12


class Checkpoint(NamedTuple):
    """A session's usage as one sync saw it."""

    started: float | None  # Another start shows that Hermes has made the session anew.
    until: float  # The time of the latest message that the file had, or 0.
    usage: list[Spend]
    is_older: bool = False  # The file was behind what its origin had sent before, and had not gone on.
    until_id: int | None = None  # Hermes' id of that latest message.
    beyond: int = 0  # The tokens that the total then held beyond these, from lost rows or from other clones.

    @property
    def main(self) -> list[int]:
        """The counters of the main loop. These move between rows, but only a restore or a new start lowers them."""
        return _summed(spend for spend in self.usage if spend.is_main_loop)

    @property
    def calls(self) -> int:
        return self.main[COUNTERS.index("api_calls")]

    def reaches(self, other: Checkpoint) -> bool:
        """Whether none of its counters is lower than the other's."""
        return all(ours >= theirs for ours, theirs in zip(self.main, other.main, strict=True))


class Evidence(NamedTuple):
    """What a session's messages tell of how the file stands to what is stored."""

    went_on: bool  # The file has new messages, after those that were seen.
    new_replies: int  # The replies among them.
    reuses_ids: bool  # They have ids that this origin had given out before, as after a restore.
    shared: Collection[float]  # The times of its other messages.
    replies: Sequence[float]  # The times of all replies that were stored, those that the file lacks included.
    was_deleted: Callable[[int], bool]  # Whether the file has given out a message id, and no longer has that row.

    @property
    def fork(self) -> float:
        """The time of the last message that the file and the stored session have in common."""
        return max(self.shared, default=0)


_NOTHING = Checkpoint(None, 0, [])


def from_json(cell: str | None) -> list[Checkpoint]:
    points = json.loads(cell) if cell else ()
    return [Checkpoint(**point | {"usage": [Spend(*spend) for spend in point["usage"]]}) for point in points]


def to_json(points: Iterable[Checkpoint]) -> str:
    return json.dumps([point._asdict() for point in points], separators=(",", ":"))


def tokens_in(usage: Iterable[Spend]) -> int:
    return sum(sum(spend.tokens) for spend in usage)


def with_checkpoint(earlier: Sequence[Checkpoint], now: Checkpoint) -> list[Checkpoint]:
    """An origin's checkpoints after a sync. The highest stays for good, in case the file that had it comes back."""
    if not earlier:
        return [now]
    is_counted = not now.is_older or any(point.started == now.started and point.reaches(now) for point in earlier)
    place = now.started, now.until, now.is_older
    others = [point for point in earlier if (point.started, point.until, point.is_older) != place]
    points = [*others, now] if is_counted else earlier
    lasting = max(points, key=lambda point: sum(point.main)), last_counted(points), *points[-_CHECKPOINTS_KEPT:]
    return [point for point in points if point in lasting]


def last_counted(points: Sequence[Checkpoint]) -> Checkpoint:
    return next(point for point in reversed(points) if not point.is_older)


def counted_already(
    own: Sequence[Checkpoint], others: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence
) -> list[Spend]:
    """The part of the file's usage that the total holds already. ``others`` are other origins' checkpoints."""
    candidates = [_since_own_sync(own, now, evidence)] if own else []
    if any(point.started == now.started for point in others):
        candidates.append(_in_common(own, others, now, evidence))
    elif others and not own:
        candidates.append(_after_new_start(max(others, key=lambda point: point.until), now, evidence))
    return max(candidates, key=lambda usage: sum(_summed(usage)), default=[])


def add_up(total: list[Spend], counted: Sequence[Spend], now: list[Spend], *, is_whole: bool) -> list[Spend]:
    """The session's usage, which was ``total``. ``is_whole`` says that the file lacks no row, and no counter fell.

    Where the file accounts for everything, its usage replaces the total, so corrected rules and late bills take effect.
    """
    if _figures(counted) == _figures(total) and (is_whole or _has_only_grown(counted, now)):
        return now
    return plus(total, gain(counted, now))


def _since_own_sync(own: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence) -> list[Spend]:
    """What is counted by this origin's own checkpoints. Say that it was synced at 1,000 tokens, and then at 1,700.

    Case                        The file now                                          Counters   Counted
    a new start                 was deleted, and made anew by the next message             200         0
    an earlier file             is a backup, with no new message                         1,000     1,000
    goes on from a seen backup  was synced as that backup, and then had a turn           1,200     1,000
    goes on from the last       has had one more turn: the usual case                    2,000     1,700
    has begun again             has only new replies, which explain all its calls          200         0
    fell unseen                 was restored to between the two, and had a turn          1,500   estimated
    """
    last, fork = last_counted(own), evidence.fork
    points = [point for point in own if point.started == now.started]
    if not points:
        return _after_new_start(last, now, evidence)

    is_an_earlier_file = (
        not evidence.went_on
        and now.until != last.until
        and any(_has_seen(point, now) for point in points if point is not last)
    )
    if is_an_earlier_file:
        return now.usage

    backup = own[-1]
    goes_on_from_seen_backup = backup.is_older and backup in points and fork <= backup.until and now.reaches(backup)
    if goes_on_from_seen_backup:
        return backup.usage

    passed = _passed(points, now, evidence)
    before = _latest(passed)
    # Rows were lost and their ids given out again, and the calls gained are too few for the new replies.
    has_fallen = evidence.reuses_ids and fork < last.until and 0 < now.calls < last.calls + evidence.new_replies
    seems_to_go_on_from_last = last in points and now.reaches(last) and not has_fallen
    if seems_to_go_on_from_last:
        # It can have been restored, and have passed its old counters since. Without proof, nothing more is added.
        is_proved = evidence.reuses_ids and before.until == fork and now.calls - before.calls <= evidence.new_replies
        return before.usage if is_proved else max([last, *passed], key=lambda point: sum(point.main)).usage

    after = _first_from(fork, points)
    # Its new replies explain all its calls.
    has_begun_again = after and not now.reaches(after) and evidence.new_replies >= max(now.calls, 1)
    return [] if has_begun_again and before.until != fork else _at_fork(before, after, evidence)


def _after_new_start(last: Checkpoint, now: Checkpoint, evidence: Evidence) -> list[Spend]:
    """A session that was made anew begins at 0. One whose start only changed, as in a recovery, goes on."""
    has_begun_again = last.started and not evidence.shared and (last.until or evidence.went_on)
    return [] if has_begun_again or not now.reaches(last) else last.usage


def _in_common(
    own: Sequence[Checkpoint], others: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence
) -> list[Spend]:
    """What the file spent before its messages part from those that other origins have sent.

    Another origin was synced at 1,000 tokens and, two replies later, at 1,600. A clone that has the first of those
    replies, and then one of its own, is taken to have parted at 1,300.
    """

    def goes_on_from(point: Checkpoint) -> bool:
        """The file lacks the point's last message because it deleted it, as /retry does, and kept its spend.

        A clone that never had that message has given its id to another, or has yet to give it out.
        """
        is_same_line = not own or last_counted(own).beyond == point.beyond
        has_its_calls = not now.calls or now.calls - evidence.new_replies >= point.calls
        is_deleted = point.until_id is not None and evidence.was_deleted(point.until_id)
        return is_same_line and has_its_calls and is_deleted and now.reaches(point)

    points = [point for point in (*own, *others) if point.started == now.started]
    has_no_messages = not evidence.went_on and not evidence.shared
    if has_no_messages and not own:  # Nothing shows that it parted from the others, so only an excess can be new.
        highest = max(points, key=lambda point: sum(point.main))
        return now.usage if highest.reaches(now) else highest.usage
    before = _latest([*_passed(points, now, evidence), *(p for p in others if p in points and goes_on_from(p))])
    if before.until >= evidence.fork:
        return before.usage
    return _at_fork(before, _first_from(evidence.fork, points), evidence) if evidence.went_on else now.usage


def _first_from(time: float, points: Iterable[Checkpoint]) -> Checkpoint | None:
    return min((point for point in points if point.until >= time), key=lambda point: point.until, default=None)


def _at_fork(before: Checkpoint, after: Checkpoint | None, evidence: Evidence) -> list[Spend]:
    """What the counters held where the file's messages part from the stored ones, between two checkpoints."""
    fork = evidence.fork
    if before.until == fork or after is None:
        return before.usage
    # No sync saw that moment, so it is estimated: by the part of the replies between the two that the file has.
    between = [time for time in evidence.replies if before.until < time <= after.until]
    part = sum(time <= fork for time in between) / len(between) if between else 1
    return plus(before.usage, [_scaled(spend, part) for spend in gain(before.usage, after.usage)])


def _passed(points: Iterable[Checkpoint], now: Checkpoint, evidence: Evidence) -> list[Checkpoint]:
    """The checkpoints whose last message the file has, and whose counters it has reached."""
    return [point for point in points if now.reaches(point) and (point.until in evidence.shared or not point.until)]


def _latest(points: Iterable[Checkpoint]) -> Checkpoint:
    return max(points, key=lambda point: (point.until, sum(point.main), tokens_in(point.usage)), default=_NOTHING)


def _has_seen(point: Checkpoint, now: Checkpoint) -> bool:
    """Whether the file is the one that the checkpoint saw, or a backup of it."""
    return point.main == now.main or (0 < now.until <= point.until and point.reaches(now))


def route_of(spend: Spend) -> tuple[object, ...]:
    """What tells a session's rows of usage apart."""
    return spend.model, spend.provider, spend.task, spend.from_counters


def _summed(usage: Iterable[Spend]) -> list[int]:
    return [sum(column) for column in zip([0] * len(COUNTERS), *(spend.counters for spend in usage), strict=True)]


def _figures(usage: Sequence[Spend]) -> list[object]:
    return [(route_of(spend), list(spend.counters)) for spend in usage]


def _by_route(usage: Iterable[Spend]) -> dict[object, Spend]:
    return {route_of(spend): spend for spend in plus([], usage)}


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


def gain(base: Sequence[Spend], now: Sequence[Spend]) -> list[Spend]:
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


def _scaled(spend: Spend, share: float) -> Spend:
    return spend._replace(counters=[round(n * share) for n in spend.counters], cost=spend.cost and spend.cost * share)


def plus(total: Sequence[Spend], gains: Iterable[Spend]) -> list[Spend]:
    rows = list(total)
    places = {route_of(spend): place for place, spend in enumerate(rows)}
    for more in gains:
        place = places.setdefault(route_of(more), len(rows))
        if place == len(rows):
            rows.append(more)
            continue
        old = rows[place]
        rows[place] = old._replace(
            counters=_summed([old, more]),
            cost=old.cost if more.cost is None else (old.cost or 0) + more.cost,
            basis=old.basis if more.cost is None else more.basis,
            first_seen=old.first_seen and min(old.first_seen, more.first_seen or old.first_seen),
            last_seen=old.last_seen and max(old.last_seen, more.last_seen or 0),
        )
    return rows
