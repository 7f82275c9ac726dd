"""Checks the column names and cells of a price list, whether it came from a file or from mappings."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import UTC, date

from ..decoding.times import parse_bound, to_utc
from ..errors import BadInput
from .own import PriceRow
from .rates import Rates

RATE_COLUMNS = ("input", "output", "cache_read", "cache_write")
COLUMNS = ("model", "provider", "since", *RATE_COLUMNS)
MAX_RATE = 1_000_000  # A dollar for each token. More is a slip, and could overflow a sum.

_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_DOLLARS = re.compile(r"^(US\$|\$|USD)|(\$|USD)$", re.IGNORECASE)
_OTHER_CURRENCY = re.compile(r"[A-Z]{3}\s*[\d.,]+|[\d.,]+\s*[A-Z]{3}")
_GIVE_A_RATE = "Give USD for a million tokens, such as 2.50, or leave it blank."


def shown(cell: object) -> str:
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def column_names(given: Iterable[object], where: str) -> list[str]:
    """The columns that headers such as ``Cache Read`` stand for."""
    names: list[str] = []
    for header in given:
        name = re.sub(r"[\s_-]+", "_", str(header).strip().lower())
        if name not in COLUMNS:
            alike = difflib.get_close_matches(name[:40], COLUMNS, n=1)
            remedy = f"Rename it to {alike[0]}, or remove it." if alike else "Rename or remove it."
            raise BadInput(f"{where}: {shown(header)} is not one of the columns {', '.join(COLUMNS)}. {remedy}")
        if name in names:
            raise BadInput(f"{where}: the column {name} is there twice. Remove one.")
        names.append(name)
    if "model" not in names:
        raise BadInput(f"{where}: the column model is missing. Add it; * stands for every model.")
    if not set(names) & set(RATE_COLUMNS):
        raise BadInput(f"{where}: there is no column of rates. Add one or more of {', '.join(RATE_COLUMNS)}.")
    return names


def price_row(cells: Mapping[str, object], where: str) -> PriceRow:
    cells = {name: cell for name, cell in cells.items() if not _is_blank_in_pandas(cell)}
    model = _pattern(cells.get("model"), f"{where}: model")
    if not model:
        raise BadInput(f"{where}: model is blank. Name a model, or write * for every model.")
    return PriceRow(
        model,
        _pattern(cells.get("provider"), f"{where}: provider") or "*",
        _since(cells.get("since"), f"{where}: since"),
        Rates(*(_rate(cells.get(name), f"{where}: {name}") for name in RATE_COLUMNS)),
    )


def _is_blank_in_pandas(cell: object) -> bool:
    return not isinstance(cell, str) and str(cell) in ("nan", "NaT", "<NA>")


def _text(cell: object) -> str:
    return "" if cell is None else str(cell).strip()


def _pattern(cell: object, what: str) -> str:
    text = _text(cell)
    # A number here means that a cell was left out, so that the rates have moved to the left.
    if not isinstance(cell, str | None) or _NUMBER.fullmatch(text.removeprefix("$")):
        raise BadInput(f"{what} is {shown(cell)}, which is no name. Check that each value is in its column.")
    if not text.isprintable():
        raise BadInput(f"{what} is {shown(cell)}, with a line break or an invisible character. Type it again.")
    return text.lower()


def _since(cell: object, what: str) -> float | None:
    if not (text := _text(cell)):
        return None
    try:
        return to_utc(cell if isinstance(cell, date) else parse_bound(text), UTC).timestamp()
    except (ValueError, OverflowError, TypeError):
        raise BadInput(
            f"{what} is {shown(cell)}, which is no date in the form YYYY-MM-DD. Write it like 2026-03-31."
        ) from None


def _rate(cell: object, what: str) -> float | None:
    if not (text := _text(cell)):
        return None
    number = _DOLLARS.sub("", text).strip()
    if not _NUMBER.fullmatch(number):
        raise BadInput(f"{what} is {shown(cell)}, {_fault_of(number)}")
    if float(number) > MAX_RATE:
        raise BadInput(f"{what} is {shown(cell)}, which is more than {MAX_RATE:,}. {_GIVE_A_RATE}")
    return float(number)


def _fault_of(text: str) -> str:
    if re.match(r"[-\u2212(]\s*\$?[\d.]", text):
        return f"which is negative. {_GIVE_A_RATE}"
    if _OTHER_CURRENCY.fullmatch(text) or any(unicodedata.category(sign) == "Sc" for sign in text):
        return "which is in another currency. Convert it to USD."
    if re.fullmatch(r"[\d.]*,[\d.,]+", text):
        return "whose comma could mark decimals or thousands. Write a decimal point and no comma, such as 2.50."
    return f"which is not a number. {_GIVE_A_RATE}"
