"""Turns the ``prices`` argument into a price list."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import BadInput
from ..profiles import StrPath, absolute
from .cell_values import price_row
from .csv_file import read_csv
from .headers import column_positions
from .published import PublishedPrices
from .rates import PriceList
from .user_list import PriceRow, UserPrices

Prices = StrPath | Iterable[Mapping[str, Any]]

_ACCEPTED = 'Give the path of a CSV file, a list of mappings, or the word "published".'


def load_prices(prices: Prices) -> PriceList:
    """Read and check the whole list at once, so that a mistake is reported before the database is copied."""
    if isinstance(prices, str) and prices == "published":
        return PublishedPrices()
    if isinstance(prices, str | os.PathLike):
        return UserPrices(read_csv(absolute(prices)))
    if hasattr(prices, "columns"):
        raise BadInput("prices cannot be a data frame. Save it as a CSV file, or give its rows as a list of mappings.")
    if isinstance(prices, bytes | Mapping) or not isinstance(prices, Iterable):
        raise BadInput(f"prices cannot be of type {type(prices).__name__}. {_ACCEPTED}")
    return UserPrices(_from_mappings(prices))


def _from_mappings(mappings: Iterable[object]) -> Iterator[PriceRow]:
    for number, mapping in enumerate(mappings, 1):
        where = f"The price list, row {number}"
        if not isinstance(mapping, Mapping):
            raise BadInput(f"{where}: it is of type {type(mapping).__name__}, not a mapping. {_ACCEPTED}")
        cells = list(mapping.values())
        positions = column_positions(list(mapping), [cells], where)
        yield price_row({name: cells[position] for name, position in positions.items()}, where)
