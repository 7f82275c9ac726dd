"""Reads the cells of a price list, whether it came from a file or from mappings."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Mapping
from datetime import UTC, date

from ..errors import BadInput
from ..rules.unix_times import to_utc
from .dates import possible_dates
from .rates import Rates
from .user_list import PriceRow

RATE_COLUMNS = ("input", "output", "cache_read", "cache_write")
# This is a dollar for each token. A higher rate must be a typing mistake, and could overflow a sum.
MAX_RATE = 1_000_000

_BLANKS = ("", "-", "--", "\u2013", "\u2014", "n/a", "#n/a", "null")
_BLANKS_IN_PANDAS = ("nan", "NaT", "<NA>")
_NUMBER = re.compile(r"\+?(\d+(\.\d*)?|\.\d+)(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
_DECIMAL_COMMA = re.compile(r"\+?\d*,\d+(e[+-]?\d+)?", re.ASCII | re.IGNORECASE)
# Such as 1,500 or 1.500, which is fifteen hundred in some countries and one and a half in others.
_AMBIGUOUS_NUMBER = re.compile(r"\+?[1-9]\d{0,2}([.,])\d{3}", re.ASCII)
# Such as 1,500.25 or 1 500,25: one character separates the thousands, and a different one the decimals.
_WITH_THOUSANDS = re.compile(r"([1-9]\d{0,2}([,.'\u2019 \xa0\u202f])\d{3}(?:\2\d{3})*)(?:(?!\2)[.,](\d+))?")
_DOLLARS = re.compile(r"^(US\$|\$|USD)|(US\$|\$|USD)$", re.IGNORECASE)
_OTHER_CURRENCY = re.compile(r"[A-Z]{3}\s*[\d.,]+|[\d.,]+\s*[A-Z]{3}")
_GIVE_A_RATE = "Give USD for a million tokens, such as 2.50, or leave it blank."


def quoted_cell(cell: object) -> str:
    """Quote and shorten a cell for an error message."""
    text = str(cell)
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def cell_text(cell: object) -> str:
    """Return a cell's text, or "" if the cell means "no value", as None, "n/a" and pandas' NaN do."""
    text = "" if cell is None else str(cell).strip()
    return "" if text.lower() in _BLANKS or (text in _BLANKS_IN_PANDAS and not isinstance(cell, str)) else text


def is_number(cell: object) -> bool:
    return bool(_NUMBER.fullmatch(_with_decimal_point(_without_dollars(cell))))


def has_decimal_comma(cell: object) -> bool:
    text = _without_dollars(cell)
    return bool(_DECIMAL_COMMA.fullmatch(text)) and not _AMBIGUOUS_NUMBER.fullmatch(text)


def price_row(cells: Mapping[str, object], where: str, *, decimal_commas: bool = False) -> PriceRow:
    """Parse the cells of one row, given by column name. ``where`` names the row in error messages.

    ``decimal_commas`` is true if any rate in the list is written like 2,50. In countries that write so, 1.500 can mean
    fifteen hundred, and 01.06.2026 is 1 June.
    """
    model = _name_pattern(cells.get("model"), f"{where}: model")
    if not model:
        raise BadInput(f"{where}: model is blank. Name a model, or write * for every model.")
    return PriceRow(
        model,
        _name_pattern(cells.get("provider"), f"{where}: provider") or "*",
        _since(cells.get("since"), f"{where}: since", decimal_commas),
        Rates(*(_rate(cells.get(name), f"{where}: {name}", decimal_commas) for name in RATE_COLUMNS)),
    )


def _name_pattern(cell: object, what: str) -> str:
    """Parse the cell of a model or a provider, which can have wildcards."""
    if not (text := cell_text(cell)):
        return ""
    # A number here means that the row lacks a cell, so that its rates have shifted one column to the left.
    if not isinstance(cell, str) or is_number(text):
        raise BadInput(f"{what} is {quoted_cell(cell)}, which is no name. Check that each value is in its column.")
    if not text.isprintable():
        raise BadInput(f"{what} is {quoted_cell(cell)}, with a line break or an invisible character. Type it again.")
    return text.lower()


def _since(cell: object, what: str, decimal_commas: bool) -> float | None:
    if not (text := cell_text(cell)):
        return None
    found = {cell} if isinstance(cell, date) else possible_dates(text, dots_put_day_first=decimal_commas)
    if len(found) > 1:
        days = " or ".join(f"{day:%Y-%m-%d}" for day in sorted(found))
        raise BadInput(f"{what} is {quoted_cell(cell)}, which could be {days}. Write it in that form, YYYY-MM-DD.")
    try:
        return to_utc(found.pop(), UTC).timestamp()
    except (KeyError, ValueError, OverflowError):
        raise BadInput(f"{what} is {quoted_cell(cell)}, which is no date. Write YYYY-MM-DD, like 2026-03-31.") from None


def _rate(cell: object, what: str, decimal_commas: bool) -> float | None:
    if not cell_text(cell):
        return None
    text = _without_dollars(cell)
    mark = _AMBIGUOUS_NUMBER.fullmatch(text)
    if mark and (mark[1] == "," or decimal_commas):
        raise BadInput(
            f"{what} is {quoted_cell(cell)}, whose {'comma' if mark[1] == ',' else 'point'} could mark decimals or "
            f"thousands. Write {text}0 for decimals, or {text.replace(mark[1], '')} for thousands."
        )
    number = _with_decimal_point(text)
    if not _NUMBER.fullmatch(number):
        raise BadInput(f"{what} is {quoted_cell(cell)}, {_why_not_a_rate(text)}")
    if float(number) > MAX_RATE:
        raise BadInput(f"{what} is {quoted_cell(cell)}, which is more than {MAX_RATE:,}. {_GIVE_A_RATE}")
    return float(number)


def _without_dollars(cell: object) -> str:
    return _DOLLARS.sub("", cell_text(cell)).strip()


def _with_decimal_point(text: str) -> str:
    if _NUMBER.fullmatch(text) or _DECIMAL_COMMA.fullmatch(text):
        return text.replace(",", ".")
    if grouped := _WITH_THOUSANDS.fullmatch(text):
        whole, mark, decimals = grouped.groups(default="")
        return f"{whole.replace(mark, '')}.{decimals}"
    return text


def _why_not_a_rate(text: str) -> str:
    if re.match(r"[-\u2212(]\s*\$?[\d.]", text):
        return f"which is negative. {_GIVE_A_RATE}"
    if _OTHER_CURRENCY.fullmatch(text) or any(unicodedata.category(sign) == "Sc" for sign in text):
        return "which is in another currency. Convert it to USD."
    return f"which is not a number. {_GIVE_A_RATE}"
