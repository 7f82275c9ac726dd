"""Reads spend as revision 3 stored it: one share for each row of usage and each quarter of an hour."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...facts.usage_rows import spend_of
from ...rules.spend.counters import Spend, tokens_of
from ...rules.spend.shares import QUARTER_HOUR, Share
from ..stored_rows import Cells
from ..syncing.spend_rows import share_of

# By how many seconds Hermes could record a call after, or before, it wrote the call's reply. These must stay as
# revision 3 had them, whatever today's rule in ``rules.spend.shares`` says.
_RECORDED_LATE, _RECORDED_EARLY = 1.0, 600.0
_ROUNDING_SECONDS = 1e-6  # The old tables kept a message's time in whole microseconds, but a share's exactly.


class OldSpend(NamedTuple):
    """One row of usage from the old tables, and its shares."""

    own: Spend  # The row with the cost that Hermes stored.
    priced: Spend  # The row with the cost that totals used: Hermes' cost, or a price list's.
    shares: list[Share]  # The parts of ``priced``.

    @property
    def own_shares(self) -> list[Share]:
        """The shares with Hermes' own cost. If a price list had replaced it, share it out by their tokens."""
        if self.priced.basis != "listed":
            return self.shares
        cost, tokens = self.own.cost, sum(self.own.tokens)
        return [share._replace(cost=_part_of(cost, share.total_tokens, tokens)) for share in self.shares]

    def before(self, time: float) -> OldSpend:
        """The part of this row that was spent before ``time``."""
        return self._only(lambda share: (share.time or 0) < time - _ROUNDING_SECONDS)

    def since(self, time: float) -> OldSpend:
        """The part of this row that was spent at ``time`` or later."""
        return self._only(lambda share: (share.time or 0) >= time - _ROUNDING_SECONDS)

    def _only(self, is_wanted: Callable[[Share], bool]) -> OldSpend:
        own_shares, shares = list(filter(is_wanted, self.own_shares)), list(filter(is_wanted, self.shares))
        return OldSpend(_sum_of(own_shares, self.own), _sum_of(shares, self.priced), shares)

    def latest(self, gain: Spend) -> OldSpend:
        """The most recent part of this row that adds up to ``gain``.

        If the shares have 1,000, 400 and 300 tokens and the gain is 500, the result has shares of 200 and 300.
        """
        wanted, cost_wanted = list(gain.counters), gain.cost or 0
        shares: list[Share] = []
        for share in sorted(self.shares, key=lambda share: share.time or 0, reverse=True):
            counters = list(map(min, share.counters, wanted))
            wanted = [rest - used for rest, used in zip(wanted, counters, strict=True)]
            if self.priced.basis == "listed":
                cost = _part_of(share.cost, sum(tokens_of(counters)), share.total_tokens)
            else:
                cost = share.cost and min(share.cost, cost_wanted)
                cost_wanted -= cost or 0
            if any(counters) or cost:
                shares.insert(0, Share(share.time, counters, cost))
        counters = [whole - rest for whole, rest in zip(gain.counters, wanted, strict=True)]
        cost = None if self.priced.cost is None else sum(share.cost or 0 for share in shares)
        own = self.own._replace(counters=counters, cost=gain.cost if self.priced.basis == "listed" else cost)
        return OldSpend(own, self.priced._replace(counters=counters, cost=cost), shares)


def _sum_of(shares: Sequence[Share], whole: Spend) -> Spend:
    """A row of usage like ``whole``, with the figures of only some of its shares."""
    counters = [sum(share.counters[place] for share in shares) for place in range(len(whole.counters))]
    return whole._replace(counters=counters, cost=whole.cost and sum(share.cost or 0 for share in shares))


def _part_of(cost: float | None, tokens: int, all_tokens: int) -> float | None:
    return cost and cost * tokens / (all_tokens or 1)


def old_spend(usage: Cells, shares: Sequence[Cells], replies: Sequence[float], started: float | None) -> OldSpend:
    """Read a row of ``hermes_usage`` and its rows of ``hermes_shares``.

    ``replies`` are the sorted times of its session's replies, and ``started`` is that session's start.
    """
    priced = spend_of(usage)._replace(lacks_rate=bool(usage.get("lacks_rate")))
    own = priced._replace(lacks_rate=False)
    if priced.basis == "listed":
        own = own._replace(cost=usage.get("stored_cost_usd"), basis=usage.get("stored_cost_basis", "unknown"))
    times = _call_times(priced, replies, started)
    by_quarter: defaultdict[float, list[Share]] = defaultdict(list)
    for part in _equal_parts(Share(None, priced.counters, priced.cost), times):
        by_quarter[(part.time or 0) // QUARTER_HOUR].append(part)
    split = (
        _split_among_calls(share, by_quarter[(share.time or 0) // QUARTER_HOUR]) for share in map(share_of, shares)
    )
    return OldSpend(own, priced, [part for parts in split for part in parts])


def _split_among_calls(quarter: Share, parts: Sequence[Share]) -> list[Share]:
    """Split a quarter of an hour's share among its calls. Otherwise it would all count for the quarter's first turn.

    Revision 3 gave turns their spend by splitting the whole row of usage equally among its calls. ``parts`` are the
    pieces of that split that lie in this quarter, and using them keeps each turn's tokens as they were. If the row grew
    over several syncs, they may not add up to the quarter. Then the quarter itself is split equally, to keep its total.
    """
    if len(parts) < 2 or quarter.time is None:
        return [quarter]
    equal = _equal_parts(quarter, [part.time for part in parts])
    if [sum(column) for column in zip(*(part.counters for part in parts), strict=True)] != list(quarter.counters):
        return equal
    return [share._replace(counters=part.counters) for share, part in zip(equal, parts, strict=True)]


def _equal_parts(whole: Share, times: Sequence[float | None]) -> list[Share]:
    """Split a share equally among ``times``. Rounding the running total makes the parts' counters add up exactly."""
    count = len(times)
    return [
        Share(
            time,
            [amount * (place + 1) // count - amount * place // count for amount in whole.counters],
            whole.cost and whole.cost / count,
        )
        for place, time in enumerate(times)
    ]


def _call_times(spend: Spend, replies: Sequence[float], started: float | None) -> Sequence[float]:
    """The times among which revision 3 shared a row of usage. This repeats the old rule, since today's differs."""
    first, last = spend.first_seen or spend.last_seen, spend.last_seen or spend.first_seen
    if not first or not last or first > last or first == last == started:  # The row has no usable times.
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
