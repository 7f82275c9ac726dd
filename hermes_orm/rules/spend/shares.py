"""Estimates when a session's usage was spent, by dividing it into *shares*: one for each call to the model.

Hermes stores only running totals, and no usage for a message or a day. Every call sends the whole context again, so
late replies cost more than early ones. We therefore divide prompt tokens by the size of the context before each reply,
and output tokens by the size of the reply.
"""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from .counters import COUNTERS, Spend, tokens_of
from .replies import Reply

QUARTER_HOUR = 900  # In every time zone, days and hours begin on a multiple of this many seconds.

_USUAL_LAG_SECONDS = 1.0  # Hermes normally records a call's usage within this time of writing its reply.
_LONGEST_LAG_SECONDS = 600.0  # An older Hermes writes the reply only when the turn ends, up to this much later.
# Tokenizers take about 4 characters of English prose for a token, and about 3 of code or JSON.
_CHARACTERS_PER_TOKEN = 3.5
_SMALLEST_SYSTEM_PROMPT = 500 * _CHARACTERS_PER_TOKEN  # In characters. Hermes' system prompt has at least 500 tokens.
_STEER_LAG_SECONDS = 0.25  # A steer's row can have a time up to this much later than the reply that answers it.
# An upgraded warehouse has the ends of turns rounded to the microsecond, so a turn's last reply can seem to follow it.
_ROUNDING_SECONDS = 1e-6
_PROMPT_COUNTERS = ("input_tokens", "cache_read_tokens", "cache_write_tokens")
_OUTPUT_COUNTERS = ("output_tokens", "reasoning_tokens")
_COMPRESSION = "compression"  # The side task that writes a summary.
_time = attrgetter("time")


class Timeline(NamedTuple):
    """When one session called a model. Replies and compactions are in order of time."""

    replies: Sequence[Reply] = ()
    compactions: Sequence[float] = ()
    started: float | None = None


class Share(NamedTuple):
    """The part of a row of usage that is estimated to have been spent at one time."""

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
    """Divide one row of usage among the calls that it covers. The shares are in order of time, and add up exactly.

    With ``exact=False``, the shares within each quarter of an hour are merged, and get the time of the first.

    To divide only what a row has gained since some time, pass the gain as ``spend`` and that time as ``after``. Only
    later calls then get a share.

    If nothing shows when the usage was spent, the result is one share whose time is None.
    """
    calls = _calls_of(spend, timeline)
    if after is not None:
        # Use the first of these that has anything after ``after``: the row's calls, any replies, its last recorded
        # time.
        last_seen = _calls_at([spend.last_seen or after])
        later = (found[bisect_right(found, after, key=_time) :] for found in (calls, timeline.replies, last_seen))
        calls = next(filter(None, later), ())
    # Each share covers the calls from one cut to the next, so fewer than three cuts mean a single share.
    cuts = range(len(calls) + 1) if exact else list(_quarter_starts(calls))
    if len(cuts) < 3:
        return [Share(calls[0].time if calls else None, spend.counters, spend.cost)]
    weights = _weights(spend, calls)
    columns = [_apportioned(whole, weights[name], cuts) for name, whole in zip(COUNTERS, spend.counters, strict=True)]
    parts = list(zip(*columns, strict=True))
    tokens = sum(spend.tokens)
    # Divide the cost in proportion to the tokens or, if there are no tokens, to the number of calls.
    fractions = (
        sum(tokens_of(part)) / tokens if tokens else (end - start) / len(calls)
        for part, (start, end) in zip(parts, pairwise(cuts), strict=True)
    )
    return [
        Share(calls[start].time, part, spend.cost and spend.cost * fraction)
        for start, part, fraction in zip(cuts, parts, fractions, strict=False)
    ]


def _calls_of(spend: Spend, timeline: Timeline) -> Sequence[Reply]:
    """Return the calls that a row of usage covers. docs/counting.md lists these cases under Days and periods.

    A call that has no reply in the file, such as a side task's, gets a size of 0, so all such calls weigh the same.
    """
    replies, compactions, started = timeline
    first, last = spend.first_seen or spend.last_seen, spend.last_seen or spend.first_seen
    # The row's times can be missing or useless. In particular, Hermes' upgrade to schema 20 set both to the session's
    # start if the session was still open.
    if not first or not last or first > last or first == last == started:
        if spend.task == _COMPRESSION and compactions:
            return _calls_at(compactions)
        known = replies if spend.is_main_loop else _calls_at(map(_time, replies))
        return known or _calls_at([] if started is None else [started])
    ends = [first] if first == last else [first, last]
    if spend.is_main_loop:
        return _replies_between(replies, first, last) or _calls_at(ends)
    # For a side task, Hermes records the times of only the first and the last call. Any calls between them are guessed
    # from the summaries or the replies.
    if 0 < spend.counters[0] <= len(ends):
        return _calls_at(ends)
    # Skip the first and last summaries, because ``ends`` already has their calls.
    if spend.task == _COMPRESSION and compactions:
        return _calls_at(sorted([*ends, *(time for time in compactions[1:-1] if first < time < last)]))
    return _calls_at(sorted([*ends, *(reply.time for reply in replies if first < reply.time < last)]))


def _calls_at(times: Iterable[float]) -> list[Reply]:
    return [Reply(time, 0, 0) for time in times]


def _replies_between(replies: Sequence[Reply], first: float, last: float) -> Sequence[Reply]:
    """The replies of the calls that were recorded from ``first`` to ``last``."""
    start, end = bisect_left(replies, first - _USUAL_LAG_SECONDS, key=_time), bisect_right(replies, last, key=_time)
    ends_in_reply = start < end and replies[end - 1].time >= last - _USUAL_LAG_SECONDS
    if end < len(replies) and replies[end].time - last < (
        _USUAL_LAG_SECONDS if ends_in_reply else _LONGEST_LAG_SECONDS
    ):
        end += 1
    return replies[start:end]


def _quarter_starts(calls: Sequence[Reply]) -> Iterator[int]:
    """Yield the index of the first call in each quarter of an hour, and finally the number of calls."""
    start = 0
    while start < len(calls):
        yield start
        start = bisect_left(calls, (calls[start].time // QUARTER_HOUR + 1) * QUARTER_HOUR, key=_time)
    yield start


def _weights(spend: Spend, calls: Sequence[Reply]) -> dict[str, Sequence[int]]:
    """For each counter, return the running total of the calls' weights, starting at 0.

    A prompt is the context plus a fixed part, the system prompt and the tool definitions, which no row of ``messages``
    holds. We estimate the fixed part from the prompt tokens that the contexts do not explain. For example, if two calls
    took 5,000 prompt tokens and their contexts have 200 and 800, then the fixed part is 2,000, and the calls weigh
    2,200 and 2,800.
    """
    counters = dict(zip(COUNTERS, spend.counters, strict=True))
    unexplained = sum(counters[name] for name in _PROMPT_COUNTERS) * _CHARACTERS_PER_TOKEN - sum(
        call.context for call in calls
    )
    fixed = round(max(unexplained / len(calls), _SMALLEST_SYSTEM_PROMPT))
    return {
        "api_calls": range(len(calls) + 1),
        **dict.fromkeys(_PROMPT_COUNTERS, tuple(accumulate((fixed + call.context for call in calls), initial=0))),
        **dict.fromkeys(_OUTPUT_COUNTERS, tuple(accumulate((call.size or 1 for call in calls), initial=0))),
    }


def _apportioned(whole: int, weights: Sequence[int], cuts: Sequence[int]) -> list[int]:
    """Divide ``whole`` at the ``cuts``, in proportion to ``weights``, which are running totals.

    We round the running total and not each share, so that the shares add up exactly.
    """
    total = weights[-1]
    return [upto - before for before, upto in pairwise((whole * weights[cut] + total // 2) // total for cut in cuts)]


def turn_finder(turns: Sequence[TurnSpan]) -> Callable[[float | None], Any]:
    """Return a function that maps a time to the ``message_id`` of the turn that it falls in, within one conversation.

    - If turns overlap, the earliest is chosen, because the later request was only waiting for that turn to end.
    - A time between two turns, as when Hermes makes a title, belongs to the turn before it. But a time within
      ``_STEER_LAG_SECONDS`` before the next request belongs to that request, which may be a steer that was stored late.
    - A time before the first turn gives None.
    """
    dated = sorted((turn for turn in turns if turn.started is not None), key=lambda turn: turn.started or 0)
    starts = [turn.started or 0 for turn in dated]
    ends = list(accumulate((turn.ended or 0 for turn in dated), max))

    def turn_at(time: float | None) -> Any:
        if time is None or not (begun := bisect_right(starts, time + _STEER_LAG_SECONDS)):
            return None
        return dated[min(bisect_left(ends, time - _ROUNDING_SECONDS), begun - 1)].message_id

    return turn_at


def spend_by_turn(turns: Sequence[TurnSpan], exact_shares: Iterable[Share]) -> list[TurnSpend]:
    """Add up one conversation's shares by turn. A share goes to at most one turn, so turns never exceed the total."""
    turn_at = turn_finder(turns)
    tokens = {turn.message_id: 0 for turn in turns}
    costs: dict[Any, float] = {}
    for share in exact_shares:
        if (key := turn_at(share.time)) is not None:
            tokens[key] += share.total_tokens
            if share.cost is not None:
                costs[key] = costs.get(key, 0.0) + share.cost
    return [TurnSpend(key, total, costs.get(key)) for key, total in tokens.items()]
