"""Puts a price list's costs on one session's usage.

Where a model's rates depend on the time, each share of a row has those of its own time, and the row costs their sum.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..prices import PriceList, Rates
from ..rules.spend.counters import Spend, tokens_of
from ..rules.spend.shares import QUARTER_HOUR, Share, Timeline, shares


@dataclass(frozen=True)
class Pricing:
    prices: PriceList
    reprice: bool

    @property
    def digest(self) -> str:
        """The same in every process, until the list or ``reprice`` changes."""
        return f"{self.prices.digest} reprice={self.reprice}"

    def needs_replies(self, usage: Iterable[Spend]) -> bool:
        """Whether the cost of this usage depends on when its session's replies were written."""
        return any(self._may_price(spend) and self._goes_by_time(spend) for spend in usage)

    def apply(self, usage: Sequence[Spend], timeline: Timeline) -> list[Spend]:
        """A session's usage with the list's costs. The timeline's replies matter only if ``needs_replies``."""
        return self.apply_to_shares(usage, [shares(spend, timeline, exact=False) for spend in usage])

    def apply_to_shares(self, usage: Sequence[Spend], parts: Sequence[Sequence[Share]]) -> list[Spend]:
        """The same for usage that is shared out already. ``parts`` has the shares of each row, in order of time."""
        priced = [self._priced(spend, its_parts) for spend, its_parts in zip(usage, parts, strict=True)]
        # A cost that stands on the session alone pays for the main loop's tokens, which must not be charged twice.
        if any(spend.from_counters and spend.cost and not any(spend.tokens) for spend in priced):
            return [old if old.is_main_loop else new for old, new in zip(usage, priced, strict=True)]
        return priced

    def priced_shares(self, spend: Spend, parts: Iterable[Share]) -> Iterable[Share]:
        """The shares of a row that this list has priced, each by its own tokens and time. Others stay as they are."""
        if spend.basis != "listed":
            return parts
        parts = list(parts)
        costs = list(map(_cost, parts, self._rates(spend, parts)))
        if None in costs:  # A warehouse's row can have been priced by another list.
            return parts
        return [part._replace(cost=cost) for part, cost in zip(parts, costs, strict=True)]

    def _may_price(self, spend: Spend) -> bool:
        return spend.basis != "actual" and (spend.cost is None or self.reprice)

    def _goes_by_time(self, spend: Spend) -> bool:
        return self.prices.depends_on_time(spend.model, spend.provider)

    def _priced(self, spend: Spend, parts: Sequence[Share]) -> Spend:
        """A row is priced whole or not at all, since a part of its cost would pass for all of it."""
        if not self._may_price(spend):
            return spend
        if not parts or not self._goes_by_time(spend):
            parts = [Share(None, spend.counters, None)]
        rates = self._rates(spend, parts)
        if None in rates:
            return spend
        costs = [cost for cost in map(_cost, parts, rates) if cost is not None]
        if len(costs) < len(parts):
            return spend._replace(lacks_rate=True)
        return spend._replace(cost=sum(costs), basis="listed", lacks_rate=False)

    def _rates(self, spend: Spend, parts: Sequence[Share]) -> list[Rates | None]:
        """Shares of one quarter of an hour have the rates of the first, so that finer ones add up to the same."""
        by_quarter: dict[float | None, Rates | None] = {}
        found = []
        for part in parts:
            quarter = None if part.time is None else part.time // QUARTER_HOUR
            if quarter not in by_quarter:
                by_quarter[quarter] = self.prices.rates(spend.model, spend.provider, part.time)
            found.append(by_quarter[quarter])
        return found


def _cost(part: Share, rates: Rates | None) -> float | None:
    return rates.cost(*tokens_of(part.counters)) if rates else None
