"""A price list as text, in which a warehouse keeps it. Every later release must read what this one writes."""

from __future__ import annotations

import json
from dataclasses import asdict

from .own import OwnPrices, PriceRow
from .published import PublishedPrices
from .rates import PriceList, Rates

_PUBLISHED = "published"


def to_text(prices: PriceList) -> str:
    """The user's own rows as JSON, or the word ``published``."""
    return json.dumps([asdict(row) for row in prices.rows]) if isinstance(prices, OwnPrices) else _PUBLISHED


def from_text(text: str) -> PriceList:
    if text == _PUBLISHED:
        return PublishedPrices()
    rows = json.loads(text)
    return OwnPrices(PriceRow(row["model"], row["provider"], row["since"], Rates(**row["rates"])) for row in rows)
