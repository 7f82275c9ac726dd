"""Prices one session's usage from a price list.

If a model's rates change over time, each share of a row is priced at the rates of its own time, and the row costs the
sum of its shares.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from ..prices import PriceList, Rates
from ..rules.spend.counters import Spend, tokens_of
from ..rules.spend.shares import QUARTER_HOUR, Share, Timeline, shares


@dataclass(frozen=True)
class Pricing:
    """A price list. With ``reprice`` it also replaces the costs that Hermes stored, except billed ones."""

    prices: PriceList
    reprice: bool

    @property
    def digest(self) -> str:
        """Identifies this pricing. It is equal in every process, until the list or ``reprice`` changes."""
        return f"{self.prices.digest} reprice={self.reprice}"

    def needs_replies(self, usage: Iterable[Spend]) -> bool:
        """Whether the cost of this usage depends on when its session's replies were written."""
        return any(self._may_price(spend) and self._goes_by_time(spend) for spend in usage)

    def apply(self, usage: Sequence[Spend], timeline: Timeline) -> list[Spend]:
        """A session's usage with the list's costs. The timeline's replies matter only if ``needs_replies``."""
        return self.apply_to_shares(usage, [shares(spend, timeline, exact=False) for spend in usage])

    def apply_to_shares(self, usage: Sequence[Spend], parts: Sequence[Sequence[Share]]) -> list[Spend]:
        """Like ``apply``, for usage that is already split. ``parts`` has the shares of each row, in order of time."""
        priced = [self._priced(spend, its_parts) for spend, its_parts in zip(usage, parts, strict=True)]
        # A row with a cost and no tokens means that Hermes stored the main loop's cost only on the session. That cost
        # already pays for the main loop's tokens, so their rows must not be priced as well.
        if any(spend.from_counters and spend.cost and not any(spend.tokens) for spend in priced):
            return [old if old.is_main_loop else new for old, new in zip(usage, priced, strict=True)]
        return priced

    def priced_shares(self, spend: Spend, parts: Iterable[Share]) -> Iterable[Share]:
        """Price each share of a row by its own tokens and time, if the row's cost came from a price list."""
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
        """Price a row whole or not at all, because a partial cost would be mistaken for the full one."""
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
        """Return the rates for each share.

        All shares within one quarter of an hour get the rates of the first. So the total is the same whether the usage
        was split by reply or by quarter of an hour.
        """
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
