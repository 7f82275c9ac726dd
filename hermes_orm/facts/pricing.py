"""Puts a price list's costs on one session's usage."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from ..decoding.spend import Spend
from ..prices import PriceList


@dataclass(frozen=True)
class Pricing:
    prices: PriceList
    reprice: bool

    def apply(self, usage: Sequence[Spend], started: float | None) -> list[Spend]:
        priced = [self._priced(spend, spend.first_seen or started) for spend in usage]
        # A cost that stands on the session alone pays for the main loop's tokens, which must not be charged twice.
        if any(spend.from_counters and spend.cost and not any(spend.tokens) for spend in priced):
            return [old if old.is_main_loop else new for old, new in zip(usage, priced, strict=True)]
        return priced

    def listed_cost(self, spend: Spend, started: float | None) -> float | None:
        return self._priced(spend._replace(cost=None, basis="unknown"), spend.first_seen or started).cost

    def _priced(self, spend: Spend, began: float | None) -> Spend:
        if spend.basis == "actual" or (spend.cost is not None and not self.reprice):
            return spend
        rates = self.prices.rates(spend.model, spend.provider, began)
        if rates is None:
            return spend
        cost = rates.cost(*spend.tokens)
        return spend._replace(lacks_rate=True) if cost is None else spend._replace(cost=cost, basis="listed")
