"""Matches the headers of a price list to the known columns.

An unknown column is ignored, unless ignoring it could give a wrong price. Then it is an error.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

from ..errors import BadInput
from .cell_values import RATE_COLUMNS, cell_text, is_number, quoted_cell
from .dates import possible_dates

COLUMNS = ("model", "provider", "since", *RATE_COLUMNS)

_NOTE_COLUMNS = re.compile(r"(^|_)(remark|note|comment|description)s?(_|$)")
_HARMLESS_NUMBERS = re.compile(r"(^|_)(checked|updated|context)(_|$)|^(#|no\.?|id)$")
# Other headers that people use for "provider" and "since". If such a column were ignored, its rows would apply to every
# provider, or at all times.
_SYNONYMS = {
    "provider": re.compile(r"provider|vendor|supplier|seller|platform|backend|host"),
    "since": re.compile(r"since|effective|valid|start|(^|_)(date|from)(_|$)"),
}
_CURRENCY = re.compile(r"[€£¥₹₩₽]|\b(EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|KRW|BRL|SEK|PLN|(?i:euros?|yuan|cents))\b")
_SMALLER_UNIT = re.compile(
    r"(\bper\b|/)\s*(1\s?k\b|k\b|ktok|1[,. ]?000\b(?![,. ]?000)|thousand|tokens?\b)|\b1k tok", re.IGNORECASE
)
_UNIT_WORDS = re.compile(r"(?<![a-z])(price|rate|cost|in|usd|per|1?_?m(illion|tok)?|tokens?)(?![a-z])|[$/()\[\]]")
_RATE_COLUMN_OF = {column.replace("_", ""): column for column in RATE_COLUMNS}
_LONGEST_HEADER = 100


def column_name(header: object) -> str:
    """Normalise a header. ``Cache Read``, ``cacheRead`` and ``Cache read (USD per 1M tokens)`` give ``cache_read``."""
    name = re.sub(r"[\s_-]+", "_", str(header).strip().lower()[:_LONGEST_HEADER])
    if _SMALLER_UNIT.search(name.replace("_", " ")):
        return name
    return _RATE_COLUMN_OF.get(_UNIT_WORDS.sub("", name).replace("_", ""), name)


def is_harmless_number_column(header: object) -> bool:
    """Whether a header, such as "context" or "updated", is for numbers or dates that do not affect a price."""
    return bool(_HARMLESS_NUMBERS.search(column_name(header)))


def check_unit(text: str, where: str) -> None:
    """Refuse a title, header or cell which says that the rates are not USD for a million tokens."""
    if found := _CURRENCY.search(text) or _SMALLER_UNIT.search(text.replace("_", " ")):
        raise BadInput(
            f"{where}: {quoted_cell(text)} says {quoted_cell(found[0])}, but rates must be USD for a million tokens. "
            "Convert them, and remove those words."
        )


def column_positions(headers: Sequence[object], rows: Sequence[Sequence[object]], where: str) -> dict[str, int]:
    """Return the index in ``headers`` of each known column, and check the unknown columns against ``rows``.

    A row can have fewer cells than there are headers.
    """
    positions: dict[str, int] = {}
    for position, name in enumerate(map(column_name, headers)):
        if name in positions:
            raise BadInput(f"{where}: the column {name} is there twice. Remove one.")
        if name in COLUMNS:
            positions[name] = position
    others: dict[int, list[str]] = {
        position: []
        for position, header in enumerate(headers)
        if cell_text(header) and position not in positions.values()
    }
    for row in rows:
        for position, cell in enumerate(row):
            if position in others and (text := cell_text(cell)):
                others[position].append(text)
    for position, cells in others.items():
        _check_unknown_column(headers[position], cells, positions, where)
    if "model" not in positions:
        raise BadInput(f"{where}: the column model is missing. Add it; * stands for every model.")
    if not positions.keys() & RATE_COLUMNS:
        raise BadInput(f"{where}: there is no column of rates. Add one or more of {', '.join(RATE_COLUMNS)}.")
    return positions


def _check_unknown_column(header: object, cells: Sequence[str], present: Iterable[str], where: str) -> None:
    """Refuse a column that names another unit, looks like a misspelt known column, or holds only numbers or dates."""
    name = column_name(header)
    if _NOTE_COLUMNS.search(name) or is_harmless_number_column(header):
        return
    check_unit(str(header), where)
    if name in ("currency", "unit", "units", "per"):
        for cell in cells:
            if name == "currency" and cell.upper() not in ("USD", "US$", "$"):
                raise BadInput(f"{where}: the currency is {quoted_cell(cell)}. Convert the rates to USD.")
            check_unit(cell if "per " in cell.lower() else f"per {cell}", where)
        return
    absent = [column for column in COLUMNS if column not in present]
    meant = [column for column in absent if column in _SYNONYMS and _SYNONYMS[column].search(name)]
    meant += difflib.get_close_matches(name, absent) + difflib.get_close_matches(name, COLUMNS, cutoff=0.8)
    unknown = f"{where}: {quoted_cell(header)} is not one of the columns {', '.join(COLUMNS)}"
    if meant:
        raise BadInput(f"{unknown}. Rename it to {meant[0]} or, to have it left out, to notes.")
    if cells and all(is_number(cell.removesuffix("%")) or possible_dates(cell) for cell in cells):
        raise BadInput(f"{unknown}, yet it holds numbers or dates. Rename it to one or, to have it left out, to notes.")
