"""Converts a price list to and from the text that a warehouse stores. Later releases must still read this format."""

from __future__ import annotations

import json
from dataclasses import asdict

from .published import PublishedPrices
from .rates import PriceList, Rates
from .user_list import PriceRow, UserPrices

_PUBLISHED = "published"


def to_text(prices: PriceList) -> str:
    """The user's own rows as JSON, or the word ``published``."""
    return json.dumps([asdict(row) for row in prices.rows]) if isinstance(prices, UserPrices) else _PUBLISHED


def from_text(text: str) -> PriceList:
    if text == _PUBLISHED:
        return PublishedPrices()
    rows = json.loads(text)
    return UserPrices(PriceRow(row["model"], row["provider"], row["since"], Rates(**row["rates"])) for row in rows)
