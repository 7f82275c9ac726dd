"""Spreading usage over time and turns. Hermes stores none for a message or a day, so this is an estimate."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

from .spend import Spend, tokens_of

QUARTER_HOUR = 900  # Days and hours begin on one in every time zone.

_RECORDED_LATE = 1.0  # A call is recorded about when its reply is written, mostly a little before.
_RECORDED_EARLY = 600.0  # An older Hermes writes the reply only when the turn ends.


class Share(NamedTuple):
    time: float | None
    counters: Sequence[int]
    cost: float | None

    @property
    def total_tokens(self) -> int:
        return sum(tokens_of(self.counters))


class TurnSpan(NamedTuple):
    """The times of a turn's request and of its last row."""

    message_id: Any
    started: float | None
    ended: float | None


class TurnSpend(NamedTuple):
    message_id: Any
    total_tokens: int
    cost: float | None  # None if nothing that falls in the turn has a price.


def moments(spend: Spend, replies: Sequence[float], started: float | None) -> Sequence[float]:
    """The times among which one row of usage is shared equally, in order. ``replies`` are its session's, in order."""
    first, last = spend.first_seen or spend.last_seen, spend.last_seen or spend.first_seen
    # Hermes' upgrade to schema 20 gave an open session's row the session's start as both, which says nothing.
    if not first or not last or first > last or first == last == started:
        return replies or ([] if started is None else [started])
    ends = [first] if first == last else [first, last]
    if not spend.is_main_loop:  # A side task writes no reply. Only its first and last calls have a known time.
        between = replies[bisect_right(replies, first) : bisect_left(replies, last)]
        return ends if 0 < spend.counters[0] <= len(ends) else sorted([*ends, *between])
    start, end = bisect_left(replies, first - _RECORDED_LATE), bisect_right(replies, last)
    ends_in_reply = start < end and replies[end - 1] >= last - _RECORDED_LATE
    if end < len(replies) and replies[end] - last < (_RECORDED_LATE if ends_in_reply else _RECORDED_EARLY):
        end += 1
    return replies[start:end] or ends


def shares(counters: Sequence[int], cost: float | None, times: Sequence[float], *, exact: bool) -> Iterator[Share]:
    """Share figures equally among ``times``. Unless ``exact``, those of one quarter of an hour fall on the first."""
    count = len(times)
    if count < 2 or (not exact and times[0] // QUARTER_HOUR == times[-1] // QUARTER_HOUR):
        yield Share(times[0] if times else None, counters, cost)
        return
    start = 0
    while start < count:
        end = start + 1 if exact else bisect_left(times, (times[start] // QUARTER_HOUR + 1) * QUARTER_HOUR)
        # Rounding the running total, and not each share, makes the shares add up exactly.
        part = [whole * end // count - whole * start // count for whole in counters]
        yield Share(times[start], part, cost and cost * (end - start) / count)
        start = end


def spend_by_turn(turns: Sequence[TurnSpan], exact_shares: Iterable[Share]) -> list[TurnSpend]:
    """Add up one conversation's shares by turn. Each goes to at most one, so turns never hold more than the total.

    A share falls in the first turn that is under way, since a request can wait for the turn before it to end.
    Between turns, as when a title is made, it falls in the last that began. Before the first, it falls in none.
    """
    dated = sorted((turn for turn in turns if turn.started is not None), key=lambda turn: turn.started or 0)
    starts = [turn.started or 0 for turn in dated]
    ends = list(accumulate((turn.ended or 0 for turn in dated), max))
    tokens = {turn.message_id: 0 for turn in turns}
    costs: dict[Any, float] = {}
    for share in exact_shares:
        if share.time is not None and (begun := bisect_right(starts, share.time)):
            key = dated[min(bisect_left(ends, share.time), begun - 1)].message_id
            tokens[key] += share.total_tokens
            if share.cost is not None:
                costs[key] = costs.get(key, 0.0) + share.cost
    return [TurnSpend(key, total, costs.get(key)) for key, total in tokens.items()]
