"""Finds the row of a user's price list that applies to some usage."""

from __future__ import annotations

import fnmatch
import hashlib
from collections.abc import Iterable
from dataclasses import dataclass

from .rates import Rates


@dataclass(frozen=True, slots=True)
class PriceRow:
    """``model`` and ``provider`` are patterns in lower case. ``since`` is Unix seconds, or None for always."""

    model: str
    provider: str
    since: float | None
    rates: Rates


class UserPrices:
    """The user's price list. If several rows match a model at some time, the last one applies."""

    def __init__(self, rows: Iterable[PriceRow]) -> None:
        self.rows = list(rows)
        self._last_first = self.rows[::-1]
        self._matching: dict[tuple[str, str], list[PriceRow]] = {}
        self.digest = hashlib.sha256(repr(self._last_first).encode()).hexdigest()

    def rates(self, model: str, provider: str, time: float | None) -> Rates | None:
        for row in self._rows_for(model, provider):
            if row.since is None:
                return row.rates
            if time is None:
                return None
            if row.since <= time:
                return row.rates
        return None

    def depends_on_time(self, model: str, provider: str) -> bool:
        rows = self._rows_for(model, provider)
        return bool(rows) and rows[0].since is not None

    def _rows_for(self, model: str, provider: str) -> list[PriceRow]:
        if (model, provider) not in self._matching:
            self._matching[model, provider] = [
                row for row in self._last_first if _matches(model, row.model) and _matches(provider, row.provider)
            ]
        return self._matching[model, provider]


def _matches(name: str, pattern: str) -> bool:
    # Plain names skip fnmatch, which would take a second to compile a list of thousands.
    if "*" not in pattern and "?" not in pattern:
        return name.lower() == pattern
    # Brackets are part of some names, such as claude-opus-4[1m], where fnmatch would see a set of characters.
    return fnmatch.fnmatchcase(name.lower(), pattern.replace("[", "[[]"))
