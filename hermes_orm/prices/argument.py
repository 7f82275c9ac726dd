"""Turns the ``prices`` argument into a price list."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from ..errors import BadInput
from ..profiles import StrPath, absolute
from .cell_values import price_row
from .csv_file import read_csv
from .headers import our_columns
from .own import OwnPrices, PriceRow
from .published import PublishedPrices
from .rates import PriceList

Prices = StrPath | Iterable[Mapping[str, Any]]

_ACCEPTED = 'Give the path of a CSV file, a list of mappings, or the word "published".'


def load_prices(prices: Prices) -> PriceList:
    """Read and check a whole list, so that a fault shows before any work is done."""
    if isinstance(prices, str) and prices == "published":
        return PublishedPrices()
    if isinstance(prices, str | os.PathLike):
        return OwnPrices(read_csv(absolute(prices)))
    if hasattr(prices, "columns"):
        raise BadInput("prices cannot be a data frame. Save it as a CSV file, or give its rows as a list of mappings.")
    if isinstance(prices, bytes | Mapping) or not isinstance(prices, Iterable):
        raise BadInput(f"prices cannot be of type {type(prices).__name__}. {_ACCEPTED}")
    return OwnPrices(_from_mappings(prices))


def _from_mappings(mappings: Iterable[object]) -> Iterator[PriceRow]:
    for number, mapping in enumerate(mappings, 1):
        where = f"The price list, row {number}"
        if not isinstance(mapping, Mapping):
            raise BadInput(f"{where}: it is of type {type(mapping).__name__}, not a mapping. {_ACCEPTED}")
        cells = list(mapping.values())
        places = our_columns(list(mapping), [cells], where)
        yield price_row({name: cells[place] for name, place in places.items()}, where)
