"""The interface of a price list, and the cost of tokens at given rates."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Protocol


@dataclass(frozen=True, slots=True)
class Rates:
    """USD for a million tokens of each kind. None is a blank rate, which is unknown and not free."""

    input: float | None = None
    output: float | None = None
    cache_read: float | None = None
    cache_write: float | None = None

    def cost(
        self, input_tokens: float, output_tokens: float, cache_read_tokens: float, cache_write_tokens: float
    ) -> float | None:
        """Return the cost in USD, or None if it needs a blank rate. ``input_tokens`` must not include cached tokens."""
        total = 0.0
        for tokens, rate in (
            (input_tokens, self.input),
            (output_tokens, self.output),
            (cache_read_tokens, self.cache_read),
            (cache_write_tokens, self.cache_write),
        ):
            if tokens:
                if rate is None:
                    return None
                total += tokens * rate
        return total / 1_000_000


class PriceList(Protocol):
    # Identifies the list's contents, in any process. Caches and syncs compare it to notice that the list has changed.
    digest: str

    def rates(self, model: str, provider: str, time: float | None) -> Rates | None:
        """Return the rates in force at ``time``, in Unix seconds, or None if the list has none.

        If ``time`` is None, rates are returned only if they do not depend on the time.
        """

    def depends_on_time(self, model: str, provider: str) -> bool:
        """Whether the model's rates depend on the date or on the time of day."""
