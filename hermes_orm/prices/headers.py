"""Says what each column of a price list is. One that is not ours is left out, unless it could change a price."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

from ..errors import BadInput
from .cell_values import RATE_COLUMNS, is_number, shown, text_of
from .dates import readings

COLUMNS = ("model", "provider", "since", *RATE_COLUMNS)

_REMARKS = re.compile(r"(^|_)(remark|note|comment|description)s?(_|$)")
_HARMLESS_NUMBERS = re.compile(r"(^|_)(checked|updated|context)(_|$)|^(#|no\.?|id)$")
# Other words for the two columns whose loss would let a row hold for too much.
_MEANT = {
    "provider": re.compile(r"provider|vendor|supplier|seller|platform|backend|host"),
    "since": re.compile(r"since|effective|valid|start|(^|_)(date|from)(_|$)"),
}
_CURRENCY = re.compile(r"[€£¥₹₩₽]|\b(EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|INR|KRW|BRL|SEK|PLN|(?i:euros?|yuan|cents))\b")
_SMALLER_UNIT = re.compile(
    r"(\bper\b|/)\s*(1\s?k\b|k\b|ktok|1[,. ]?000\b(?![,. ]?000)|thousand|tokens?\b)|\b1k tok", re.IGNORECASE
)
_OUR_UNIT = re.compile(r"(?<![a-z])(price|rate|cost|in|usd|per|1?_?m(illion|tok)?|tokens?)(?![a-z])|[$/()\[\]]")
_RATE_COLUMN_OF = {column.replace("_", ""): column for column in RATE_COLUMNS}
_LONGEST_HEADER = 100


def name_of(header: object) -> str:
    """``cache_read`` for a header such as ``Cache Read``, ``cacheRead`` or ``Cache read (USD per 1M tokens)``."""
    name = re.sub(r"[\s_-]+", "_", str(header).strip().lower()[:_LONGEST_HEADER])
    if _SMALLER_UNIT.search(name.replace("_", " ")):
        return name
    return _RATE_COLUMN_OF.get(_OUR_UNIT.sub("", name).replace("_", ""), name)


def holds_numbers(header: object) -> bool:
    """Whether a column is known for numbers or dates that say nothing about a price, such as a context window."""
    return bool(_HARMLESS_NUMBERS.search(name_of(header)))


def check_unit(text: str, where: str) -> None:
    """Refuse a title, header or cell which says that the rates are not USD for a million tokens."""
    if found := _CURRENCY.search(text) or _SMALLER_UNIT.search(text.replace("_", " ")):
        raise BadInput(
            f"{where}: {shown(text)} says {shown(found[0])}, but rates must be USD for a million tokens. "
            "Convert them, and remove those words."
        )


def our_columns(headers: Sequence[object], rows: Sequence[Sequence[object]], where: str) -> dict[str, int]:
    """The place of each of our columns among ``headers``. A row can be shorter than they are."""
    places: dict[str, int] = {}
    for place, name in enumerate(map(name_of, headers)):
        if name in places:
            raise BadInput(f"{where}: the column {name} is there twice. Remove one.")
        if name in COLUMNS:
            places[name] = place
    others: dict[int, list[str]] = {
        place: [] for place, header in enumerate(headers) if text_of(header) and place not in places.values()
    }
    for row in rows:
        for place, cell in enumerate(row):
            if place in others and (text := text_of(cell)):
                others[place].append(text)
    for place, cells in others.items():
        _check_other(headers[place], cells, places, where)
    if "model" not in places:
        raise BadInput(f"{where}: the column model is missing. Add it; * stands for every model.")
    if not places.keys() & RATE_COLUMNS:
        raise BadInput(f"{where}: there is no column of rates. Add one or more of {', '.join(RATE_COLUMNS)}.")
    return places


def _check_other(header: object, cells: Sequence[str], present: Iterable[str], where: str) -> None:
    name = name_of(header)
    if _REMARKS.search(name) or holds_numbers(header):
        return
    check_unit(str(header), where)
    if name in ("currency", "unit", "units", "per"):
        for cell in cells:
            if name == "currency" and cell.upper() not in ("USD", "US$", "$"):
                raise BadInput(f"{where}: the currency is {shown(cell)}. Convert the rates to USD.")
            check_unit(cell if "per " in cell.lower() else f"per {cell}", where)
        return
    absent = [column for column in COLUMNS if column not in present]
    meant = [column for column in absent if column in _MEANT and _MEANT[column].search(name)]
    meant += difflib.get_close_matches(name, absent) + difflib.get_close_matches(name, COLUMNS, cutoff=0.8)
    unknown = f"{where}: {shown(header)} is not one of the columns {', '.join(COLUMNS)}"
    if meant:
        raise BadInput(f"{unknown}. Rename it to {meant[0]} or, to have it left out, to notes.")
    if cells and all(is_number(cell.removesuffix("%")) or readings(cell) for cell in cells):
        raise BadInput(f"{unknown}, yet it holds numbers or dates. Rename it to one or, to have it left out, to notes.")
