"""Keeps a session's total spend right, although its counters can restart or fall, and several origins can send it.

Each sync records the counters that it saw as a *checkpoint*. The next sync makes two decisions:

1. ``counted_already`` finds the part of the file's usage that the total already includes. That is usually the usage at
   the checkpoint from which the file has *gone on*, which means that it has written new messages since.
2. ``add_up`` adds the rest, the *gain*, to the total.

A file's *fork* is the last message that it has in common with the stored session. A session is *made anew* when a chat
continues after its session was deleted: Hermes gives it the same id, a later start, and counters that begin at 0.

An example, in tokens. A laptop syncs a chat at 1,000. Its profile is then copied to a server, and both go on.

    Sync     Counters   Gone on from           Gain    Total
    laptop      1,700   its own 1,000           700    1,700
    server      1,300   the laptop's 1,000      300    2,000    The server lacks the turn that led to 1,700.
    laptop      2,400   its own 1,700           700    2,700
    laptop      1,000   (a restored backup)       0    2,700    The backup has no new message.
    laptop      1,500   its own 1,000           500    3,200
"""

from __future__ import annotations

import json
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from .counters import COUNTERS, Spend
from .gains import (
    figures_of,
    gain,
    has_only_grown,
    main_counters,
    plus,
    scaled,
    summed_counters,
    tokens_in,
    usage_reaches,
)

# For each origin. If a clone or a backup is older than all of them, the spend that it shares has to be estimated.
_CHECKPOINTS_KEPT = 64
_TICK_SECONDS = 1e-5


class Checkpoint(NamedTuple):
    """A session's usage as one sync saw it. The warehouse stores it as JSON, under the names of these fields."""

    started: float | None  # When the session began. It changes when Hermes makes the session anew.
    until: float  # The time of the file's last message, undone or not; 0 if it had none.
    usage: list[Spend]
    is_older: bool = False  # The file was a restored backup: behind its origin's last sync, with no new message.
    until_id: int | None = None  # Hermes' id of that last message.
    # The stored total after that sync, minus ``usage``, in tokens: what other clones spent, or the file has lost.
    beyond: int = 0

    @property
    def main(self) -> list[int]:
        """The main loop's counters, summed over its rows of usage. Only a restore or a new start lowers these sums."""
        return main_counters(self.usage)

    @property
    def calls(self) -> int:
        return self.main[COUNTERS.index("api_calls")]

    def reaches(self, other: Checkpoint) -> bool:
        """Whether each of this checkpoint's main counters is at least as high as that of ``other``."""
        return usage_reaches(self.usage, other.usage)


class Evidence(NamedTuple):
    """The result of comparing a session's messages in the file with its stored messages."""

    went_on: bool  # The file has new messages, after those that were seen.
    new_replies: int  # How many of the new messages are replies. Each took at least one model call.
    reuses_ids: bool  # New messages have ids that this origin had given out before, as after a restore.
    shared: Collection[float]  # The times of the file's messages that are not new.
    replies: Sequence[float]  # The times of all replies that were stored, those that the file lacks included.
    was_deleted: Callable[[int], bool]  # Whether the file has given out a message id, and no longer has that row.
    order: Sequence[float] = ()  # The times of all stored messages, in the order of their ids.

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


def with_checkpoint(earlier: Sequence[Checkpoint], now: Checkpoint) -> list[Checkpoint]:
    """Add ``now`` to an origin's checkpoints, in place of any that has the same start and last message.

    A backup's checkpoint is added only if the total includes its usage. The oldest checkpoints are dropped, except the
    one with the highest counters, because the file that had those may come back.
    """
    if not earlier:
        return [now]
    is_counted = not now.is_older or any(point.started == now.started and point.reaches(now) for point in earlier)
    place = now.started, now.until, now.is_older
    others = [point for point in earlier if (point.started, point.until, point.is_older) != place]
    points = [*others, now] if is_counted else earlier
    lasting = max(points, key=lambda point: sum(point.main)), last_counted(points), *points[-_CHECKPOINTS_KEPT:]
    return [point for point in points if point in lasting]


def last_counted(points: Sequence[Checkpoint]) -> Checkpoint:
    """The latest checkpoint that is not of a restored backup."""
    return next(point for point in reversed(points) if not point.is_older)


def counted_already(
    own: Sequence[Checkpoint], others: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence
) -> list[Spend]:
    """Return the part of the file's usage, ``now``, that the stored total already includes.

    ``own`` are the checkpoints of the origin that is syncing, and ``others`` are those of all other origins.

    Case                      Example                                                  Whose checkpoints decide
    only this origin sent it  one laptop, whatever happens to its file                 this origin's
    only others sent it       a renamed host, or a clone, at its first sync            the others'
    ``own`` are outdated      the session was made anew, and another origin sent that  the others'
    the file was replaced     a clone's file is copied over this origin's, and used    all, as at a first sync
    both sent it              two clones that are synced in turn                       those that count more
    """
    clock = _SteadyClock(evidence.order)
    own, others, now = [*map(clock.point, own)], [*map(clock.point, others)], clock.point(now)
    evidence = _without_former_replies(clock.evidence(evidence), [*own, *others], now)

    if not _with_start(others, now):
        if own:
            return _since_own_sync(own, now, evidence)
        return _after_new_start(max(others, key=lambda point: point.until), now, evidence) if others else []

    # Hermes has made the session anew since this origin's last sync, so its checkpoints are of the former session.
    is_outdated = own and not _with_start(own, now) and last_counted(own).until not in evidence.shared
    was_replaced = own and evidence.went_on and _was_replaced(own, others, now, evidence)
    if not own or is_outdated or was_replaced:
        return _in_common([], [*own, *others], now, evidence)

    both = _since_own_sync(own, now, evidence), _in_common(own, others, now, evidence)
    return max(both, key=lambda usage: sum(summed_counters(usage)))


def is_another_file(own: Sequence[Checkpoint], times: Collection[float], was_deleted: Callable[[int], bool]) -> bool:
    """Whether the origin's file was replaced: it neither has nor has deleted the last message of the previous sync.

    ``times`` are those of the messages that the file has now.
    """
    last = own[-1]
    return last.until_id is not None and last.until not in times and not was_deleted(last.until_id)


def _was_replaced(own: Sequence[Checkpoint], others: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence) -> bool:
    """Whether the file has not gone on from this origin's last counted checkpoint, but from another origin's.

    ``is_another_file`` misses that if the file is a backup that a sync has seen, or has deleted a message with the same
    id. Say that this origin last counted 1,700 tokens at message 20. The file lacks that message, but has message 30,
    at which another origin saw 1,200 tokens. Counters only rise, so the file never had the 1,700.
    """
    if is_another_file(own, evidence.shared, evidence.was_deleted):
        return True
    last = last_counted(own)
    if last.until in evidence.shared:
        return False
    passed = [point for point in _with_start(others, now) if point.until in evidence.shared and now.reaches(point)]
    if own[-1].is_older:
        return any(point.until > own[-1].until for point in passed)
    later = (point for point in passed if point.until > last.until > 0 or not last.reaches(point))
    return any(not point.reaches(last) for point in later)


def _without_former_replies(evidence: Evidence, points: Sequence[Checkpoint], now: Checkpoint) -> Evidence:
    """Leave out the replies from before the session was made anew, because the file's counters do not include them."""
    fork = evidence.fork
    former_end = max((it.until for it in points if it.started != now.started and it.until < fork), default=0)
    return evidence._replace(replies=[time for time in evidence.replies if time > former_end])


def add_up(total: list[Spend], counted: Sequence[Spend], now: list[Spend], *, is_whole: bool) -> list[Spend]:
    """Return the session's new total, from the stored ``total``, the file's usage ``now``, and its ``counted`` part.

    ``is_whole`` says that the file still has every stored message, and that none of Hermes' counters has fallen.

    Case                               Total   Counted     Now   Result
    the file accounts for everything   1,000     1,000   1,700    1,700   the file's usage replaces the total
    the total holds more               1,700     1,000   1,300    2,000   only the gain is added

    Replacing lets a corrected rule or a late bill take effect, even one that lowers a figure.
    """
    accounts_for_everything = figures_of(counted) == figures_of(total) and (is_whole or has_only_grown(counted, now))
    return now if accounts_for_everything else plus(total, gain(counted, now))


class _SteadyClock:
    """Adjusts messages' times so that they rise in the order of their ids, even if a host's clock was set back.

    The rules compare times to tell which message came first. For example, 30, 10, 40 becomes 30, 30.00001, 40.
    """

    def __init__(self, order: Sequence[float]) -> None:
        self._moved: dict[float, float] = {}
        latest = 0.0
        for time in dict.fromkeys(order):
            latest = time if time > latest else self._moved.setdefault(time, latest + _TICK_SECONDS)

    def _time(self, time: float) -> float:
        return self._moved.get(time, time)

    def point(self, point: Checkpoint) -> Checkpoint:
        return point._replace(until=self._time(point.until))

    def evidence(self, evidence: Evidence) -> Evidence:
        if not self._moved:
            return evidence
        shared, replies = map(self._time, evidence.shared), map(self._time, evidence.replies)
        return evidence._replace(shared=set(shared), replies=list(replies))


def _since_own_sync(own: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence) -> list[Spend]:
    """Find the counted usage from this origin's own checkpoints. Say that it synced at 1,000 tokens, then at 1,700.

    Case                        The file now                                          Counters   Counted
    a new start                 was deleted, and made anew by the next message             200         0
    an earlier file             is a backup, with no new message                         1,000     1,000
    goes on from a seen backup  was synced as that backup, and then had a turn           1,200     1,000
    goes on from the last       has had one more turn: the usual case                    2,000     1,700
    has begun again             has only new replies, which explain all its calls          200         0
    fell unseen                 was restored to between the two, and had a turn          1,500   estimated
    """
    last, fork = last_counted(own), evidence.fork
    if not (points := _with_start(own, now)):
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
        # The file may still be a backup that has since passed the last counters. We count from the backup's checkpoint
        # only if the new replies explain every call since then, because a wrong guess would count spend twice.
        is_proved = evidence.reuses_ids and before.until == fork and now.calls - before.calls <= evidence.new_replies
        return before.usage if is_proved else max([last, *passed], key=lambda point: sum(point.main)).usage

    after, at_fork = _first_from(fork, points), _at_fork(before, own, now, evidence)
    # Where calls are not counted, the only sign is that the counters are too low for the messages that the file has.
    holds_only_new_replies = evidence.new_replies >= now.calls if now.calls else not usage_reaches(now.usage, at_fork)
    has_begun_again = after and not now.reaches(after) and evidence.new_replies and holds_only_new_replies
    return [] if has_begun_again and before.until != fork else at_fork


def _after_new_start(last: Checkpoint, now: Checkpoint, evidence: Evidence) -> list[Spend]:
    """Find the counted usage of a session whose start has changed. Say that it was last synced at 1,000 tokens.

    Case                    The file now                                              Counters   Counted
    made anew               has none of the stored messages                              1,200         0
    made anew, and lower    has counters below the checkpoint's                            200         0
    only the start changed  was recovered from damage, and still has stored messages     1,200     1,000
    """
    has_begun_again = last.started and not evidence.shared and (last.until or evidence.went_on)
    return [] if has_begun_again or not now.reaches(last) else last.usage


def _in_common(
    own: Sequence[Checkpoint], others: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence
) -> list[Spend]:
    """Find the counted usage of a file that shares its past with other origins: what it had spent at its fork.

    Say that another origin was synced at 1,000 tokens and, two replies later, at 1,600.

    Case                      The file now                                             Counters   Counted
    has no messages           was emptied, so only an excess can be new                   1,800     1,600
    forks at a checkpoint     has the messages of the 1,000, and a turn of its own        1,200     1,000
    deleted the last message  had all of them, and then a /retry                          1,900     1,600
    is only behind            has one of the two replies, and nothing of its own          1,250     1,250
    forks between two         has one of the two replies, and a turn of its own           1,450     1,300
    is below that estimate    the same, so its own two replies share its 200              1,200     1,100
    """
    points = _with_start([*own, *others], now)
    highest_seen_id = max((point.until_id or 0 for point in points if point.until in evidence.shared), default=0)

    def goes_on_from(point: Checkpoint) -> bool:
        """Whether the file was once in the state of another origin's checkpoint.

        It was if it has the checkpoint's last message, or has deleted that message, which leaves a gap in its ids.
        A clone that never had the message has no gap: it has used the id for another message, or not used it yet.
        """
        if point.until in evidence.shared:
            return True
        last_id = point.until_id or 0
        has_gap = not point.until or (last_id > highest_seen_id and evidence.was_deleted(last_id))
        # Two origins that have sent the same file differ from the total by the same amount.
        # That test needs this origin's last checkpoint to be of the same counters, so of the same start.
        may_be_same_file = not own or own[-1].started != now.started or own[-1].beyond == point.beyond
        return has_gap and may_be_same_file and _has_calls_of(point, now, evidence)

    has_no_messages = not evidence.went_on and not evidence.shared
    if has_no_messages and not own:
        highest = max(points, key=lambda point: sum(point.main))
        return now.usage if highest.reaches(now) else highest.usage

    of_others = (point for point in _with_start(others, now) if now.reaches(point) and goes_on_from(point))
    before = _latest([*_passed(_with_start(own, now), now, evidence), *of_others])
    forks_at_a_checkpoint = before.until >= evidence.fork
    if forks_at_a_checkpoint:
        return before.usage

    is_only_behind = not evidence.went_on
    if is_only_behind:
        return now.usage

    estimate = _at_fork(before, [*own, *others], now, evidence)
    is_below_estimate = tokens_in(now.usage) <= tokens_in(estimate)
    if is_below_estimate and evidence.new_replies:  # Its new replies would seem free, so divide its own usage.
        shared = sum(time > before.until and time in evidence.shared for time in evidence.replies)
        return _part_way(before, now, shared / (shared + evidence.new_replies))
    return estimate


def _with_start(points: Iterable[Checkpoint], now: Checkpoint) -> list[Checkpoint]:
    """The checkpoints that have the same start as ``now``. Any other start belongs to other counters."""
    return [point for point in points if point.started == now.started]


def _first_from(time: float, points: Iterable[Checkpoint]) -> Checkpoint | None:
    """The earliest checkpoint whose last message is at ``time`` or later."""
    return min((point for point in points if point.until >= time), key=lambda point: point.until, default=None)


def _at_fork(before: Checkpoint, points: Sequence[Checkpoint], now: Checkpoint, evidence: Evidence) -> list[Spend]:
    """Return the usage at the file's fork, which lies between ``before`` and the next checkpoint.

    If no sync saw that moment, the usage is estimated by counting replies. Say that the two checkpoints have 1,000 and
    1,600 tokens, with three replies between them, of which the file has one. The estimate is 1,000 + 600 / 3 = 1,200.
    """
    fork = evidence.fork
    after = _first_from(fork, _with_start(points, now))
    if before.until == fork or after is None:
        return before.usage
    between = sorted(time for time in evidence.replies if before.until < time <= after.until)
    if 0 < before.calls < after.calls:
        # Each reply took a call. Any further replies are not in these counters: a restore took them back, or they are
        # from before a checkpoint that has no message to date it.
        between = between[before.calls - after.calls :]
    part = sum(time <= fork for time in between) / len(between) if between else 1
    return _part_way(before, after, part)


def _part_way(before: Checkpoint, after: Checkpoint, part: float) -> list[Spend]:
    """The usage at ``before``, plus a ``part`` from 0 to 1 of the gain from there to ``after``."""
    return plus(before.usage, [scaled(spend, part) for spend in gain(before.usage, after.usage)])


def _passed(points: Iterable[Checkpoint], now: Checkpoint, evidence: Evidence) -> list[Checkpoint]:
    """The checkpoints whose counters the file has reached, and whose last message it has, if they had any."""
    reached = (point for point in points if now.reaches(point))
    return [it for it in reached if (it.until in evidence.shared if it.until else _has_calls_of(it, now, evidence))]


def _has_calls_of(point: Checkpoint, now: Checkpoint, evidence: Evidence) -> bool:
    """Whether the file had made the checkpoint's calls before its new replies. If it counts none, we assume so."""
    return not now.calls or now.calls - evidence.new_replies >= point.calls


def _latest(points: Iterable[Checkpoint]) -> Checkpoint:
    """The checkpoint with the highest counters, which is the latest because a file's counters only rise.

    A checkpoint without messages is the last choice, because nothing proves that it is of this file.
    """
    return max(
        points,
        key=lambda point: (bool(point.until), sum(point.main), point.until, tokens_in(point.usage)),
        default=_NOTHING,
    )


def _has_seen(point: Checkpoint, now: Checkpoint) -> bool:
    """Whether the file is the one that the checkpoint saw, or a backup of it."""
    return point.main == now.main or (0 < now.until <= point.until and point.reaches(now))
