"""Finds the row of a user's price list that applies to some usage."""

from __future__ import annotations

import fnmatch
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


class OwnPrices:
    def __init__(self, rows: Iterable[PriceRow]) -> None:
        self._last_first = list(rows)[::-1]
        self._matching: dict[tuple[str, str], list[PriceRow]] = {}

    def rates(self, model: str, provider: str, began: float | None) -> Rates | None:
        rows = self._matching.get((model, provider))
        if rows is None:
            rows = [row for row in self._last_first if _fits(model, row.model) and _fits(provider, row.provider)]
            self._matching[model, provider] = rows
        for row in rows:
            if row.since is None:
                return row.rates
            if began is None:
                return None
            if row.since <= began:
                return row.rates
        return None


def _fits(name: str, pattern: str) -> bool:
    if "*" not in pattern and "?" not in pattern:  # Compiling thousands of plain names would take a second.
        return name.lower() == pattern
    # Brackets are part of some names, such as claude-opus-4[1m], where fnmatch would see a set of characters.
    return fnmatch.fnmatchcase(name.lower(), pattern.replace("[", "[[]"))
