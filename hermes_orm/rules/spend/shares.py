"""Spreading usage over time and turns. Hermes stores none for a message or a day, so this is an estimate.

Every call sends the whole context again, so a session's late replies cost more than its early ones. Prompt tokens
therefore go by the size of the context before each reply, and output tokens by the size of the reply.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from .counters import COUNTERS, Spend, tokens_of
from .replies import Reply

QUARTER_HOUR = 900  # Days and hours begin on one in every time zone.

_RECORDED_LATE = 1.0  # A call is recorded about when its reply is written, mostly a little before.
_RECORDED_EARLY = 600.0  # An older Hermes writes the reply only when the turn ends.
# Tokenizers take about 4 characters of English prose for a token, and about 3 of code or JSON.
_CHARACTERS_PER_TOKEN = 3.5
_LEAST_FIXED = 500 * _CHARACTERS_PER_TOKEN  # No system prompt of Hermes is shorter.
_STEER_LATE = 0.25  # A steer's row is stamped this soon after the reply that answers it.
_PROMPT = ("input_tokens", "cache_read_tokens", "cache_write_tokens")
_OUTPUT = ("output_tokens", "reasoning_tokens")
_COMPRESSION = "compression"  # The side task that writes a summary.
_time = attrgetter("time")


class Timeline(NamedTuple):
    """When one session called a model. Replies and compactions are in order of time."""

    replies: Sequence[Reply] = ()
    compactions: Sequence[float] = ()
    started: float | None = None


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


def shares(spend: Spend, timeline: Timeline, *, exact: bool = True, after: float | None = None) -> list[Share]:
    """Share one row of usage among the calls that it stands for, in order of time. The counters add up exactly.

    Unless ``exact``, the shares of one quarter of an hour become one, at the time of the first.

    For what a row has gained since some time, pass the gain as ``spend`` and that time as ``after``: only later calls
    then get a share. If nothing says when it was spent, there is one share, whose time is None.
    """
    calls = _calls(spend, timeline)
    if after is not None:
        last_seen = _at([spend.last_seen or after])
        later = (found[bisect_right(found, after, key=_time) :] for found in (calls, timeline.replies, last_seen))
        calls = next(filter(None, later), ())
    cuts = range(len(calls) + 1) if exact else list(_quarter_starts(calls))
    if len(cuts) < 3:
        return [Share(calls[0].time if calls else None, spend.counters, spend.cost)]
    weights = _weights(spend, calls)
    columns = [_apportioned(whole, weights[name], cuts) for name, whole in zip(COUNTERS, spend.counters, strict=True)]
    parts = list(zip(*columns, strict=True))
    tokens = sum(spend.tokens)
    # The cost follows the tokens. A cost that has none follows the calls.
    fractions = (
        sum(tokens_of(part)) / tokens if tokens else (end - start) / len(calls)
        for part, (start, end) in zip(parts, pairwise(cuts), strict=True)
    )
    return [
        Share(calls[start].time, part, spend.cost and spend.cost * fraction)
        for start, part, fraction in zip(cuts, parts, fractions, strict=False)
    ]


def _calls(spend: Spend, timeline: Timeline) -> Sequence[Reply]:
    """The calls that a row of usage stands for. Those that wrote no reply have only a time, and so weigh the same."""
    replies, compactions, started = timeline
    first, last = spend.first_seen or spend.last_seen, spend.last_seen or spend.first_seen
    # Hermes' upgrade to schema 20 gave an open session's row the session's start as both, which says nothing.
    if not first or not last or first > last or first == last == started:
        if spend.task == _COMPRESSION and compactions:
            return _at(compactions)
        known = replies if spend.is_main_loop else _at(map(_time, replies))
        return known or _at([] if started is None else [started])
    ends = [first] if first == last else [first, last]
    if spend.is_main_loop:
        return _replies_between(replies, first, last) or _at(ends)
    # Of a side task, only the first and the last call have a recorded time.
    if 0 < spend.counters[0] <= len(ends):
        return _at(ends)
    if spend.task == _COMPRESSION and compactions:  # The first and the last summary are those of these two calls.
        return _at(sorted([*ends, *(time for time in compactions[1:-1] if first < time < last)]))
    return _at(sorted([*ends, *(reply.time for reply in replies if first < reply.time < last)]))


def _at(times: Iterable[float]) -> list[Reply]:
    return [Reply(time, 0, 0) for time in times]


def _replies_between(replies: Sequence[Reply], first: float, last: float) -> Sequence[Reply]:
    """The replies of the calls that were recorded from ``first`` to ``last``."""
    start, end = bisect_left(replies, first - _RECORDED_LATE, key=_time), bisect_right(replies, last, key=_time)
    ends_in_reply = start < end and replies[end - 1].time >= last - _RECORDED_LATE
    if end < len(replies) and replies[end].time - last < (_RECORDED_LATE if ends_in_reply else _RECORDED_EARLY):
        end += 1
    return replies[start:end]


def _quarter_starts(calls: Sequence[Reply]) -> Iterator[int]:
    """The place of the first call in each quarter of an hour, and then the number of calls."""
    start = 0
    while start < len(calls):
        yield start
        start = bisect_left(calls, (calls[start].time // QUARTER_HOUR + 1) * QUARTER_HOUR, key=_time)
    yield start


def _weights(spend: Spend, calls: Sequence[Reply]) -> dict[str, Sequence[int]]:
    """For each counter, the running total of the calls' weights, from 0.

    A prompt is the context, plus the system prompt and the tools, which are the same in every call and in no row.
    They are what the contexts leave unexplained. Say that two calls took 5,000 prompt tokens, and that their
    contexts come to 200 and 800. Then 2,000 of each prompt are fixed, and the calls weigh 2,200 and 2,800.
    """
    counters = dict(zip(COUNTERS, spend.counters, strict=True))
    unexplained = sum(counters[name] for name in _PROMPT) * _CHARACTERS_PER_TOKEN - sum(call.context for call in calls)
    fixed = round(max(unexplained / len(calls), _LEAST_FIXED))
    return {
        "api_calls": range(len(calls) + 1),
        **dict.fromkeys(_PROMPT, tuple(accumulate((fixed + call.context for call in calls), initial=0))),
        **dict.fromkeys(_OUTPUT, tuple(accumulate((call.size or 1 for call in calls), initial=0))),
    }


def _apportioned(whole: int, weights: Sequence[int], cuts: Sequence[int]) -> list[int]:
    """Rounding the running total, and not each share, makes the shares add up exactly."""
    total = weights[-1]
    return [upto - before for before, upto in pairwise((whole * weights[cut] + total // 2) // total for cut in cuts)]


def turn_finder(turns: Sequence[TurnSpan]) -> Callable[[float | None], Any]:
    """Return a function that gives the ``message_id`` of the turn, among one conversation's, in which a time falls.

    That is the first turn that is under way, since a request can wait for the turn before it to end.
    Between turns, as when a title is made, it is the last that began. Before the first, it is None.
    """
    dated = sorted((turn for turn in turns if turn.started is not None), key=lambda turn: turn.started or 0)
    starts = [turn.started or 0 for turn in dated]
    ends = list(accumulate((turn.ended or 0 for turn in dated), max))

    def turn_at(time: float | None) -> Any:
        if time is None or not (begun := bisect_right(starts, time + _STEER_LATE)):
            return None
        return dated[min(bisect_left(ends, time), begun - 1)].message_id

    return turn_at


def spend_by_turn(turns: Sequence[TurnSpan], exact_shares: Iterable[Share]) -> list[TurnSpend]:
    """Add up one conversation's shares by turn. Each goes to at most one, so turns never hold more than the total."""
    turn_at = turn_finder(turns)
    tokens = {turn.message_id: 0 for turn in turns}
    costs: dict[Any, float] = {}
    for share in exact_shares:
        if (key := turn_at(share.time)) is not None:
            tokens[key] += share.total_tokens
            if share.cost is not None:
                costs[key] = costs.get(key, 0.0) + share.cost
    return [TurnSpend(key, total, costs.get(key)) for key, total in tokens.items()]
