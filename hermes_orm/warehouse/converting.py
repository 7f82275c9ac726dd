"""Any SQLite cell can hold anything, and a column of PostgreSQL only its own type. This converts Hermes' cells."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Double, Table

from ..interop.values import spelt, without_nul
from ..rules.cells import to_json
from ..rules.unix_times import valid_seconds
from .stored_rows import Cells

_LONGEST_KEY_BYTES = 1000  # An entry of PostgreSQL's index holds 2,704 bytes, for an id and an origin together.
_KEPT_CHARACTERS = 150


def id_as_text(key: bytes | None) -> str:
    """One of Hermes' ids as text that any server takes. Odd bytes are escaped, so that two ids never become one."""
    return short_id((key or b"").decode("utf-8", "backslashreplace").replace("\0", "\\x00"))


def short_id(spelling: str) -> str:
    """The id as PostgreSQL can index it."""
    if len(whole := spelling.encode()) <= _LONGEST_KEY_BYTES:
        return spelling
    return f"{spelling[:_KEPT_CHARACTERS]}...{hashlib.sha256(whole).hexdigest()}"


def text(cell: object) -> str | None:
    if type(cell) is str:
        return without_nul(cell) if "\0" in cell else cell
    return None if cell is None else spelt(cell)


def _real(cell: object) -> float | None:
    if isinstance(cell, int | float):
        return float(cell) if math.isfinite(cell) else None
    return valid_seconds(cell)  # It reads numbers and times that are stored as text.


def _whole(cell: object) -> int | None:
    if type(cell) is int:
        return cell
    number = _real(cell)
    return int(number) if number is not None and abs(number) < 2**63 else None


@cache
def _converters(table: Table) -> dict[str, Callable[[object], Any]]:
    by_type: dict[type, Callable[[object], Any]] = {BigInteger: _whole, Double: _real}
    return {column.name: by_type.get(type(column.type), text) for column in table.c}


def converted(table: Table, named: Iterable[tuple[str, object]]) -> Cells:
    """Hermes' cells as the table's columns of the same names take them."""
    convert = _converters(table)
    return {name: value for name, cell in named if cell is not None and (value := convert[name](cell)) is not None}


def other_cells(named: Iterable[tuple[str, object]]) -> Cells:
    """The cells of columns that the warehouse lacks, as two JSON objects. Any text in them may be somebody's words."""
    numbers, words = {}, {}
    for name, cell in named:
        if isinstance(cell, int | float) and math.isfinite(cell):
            numbers[name] = cell
        elif cell is not None:
            words[name] = text(cell)
    return {name: to_json(found) for name, found in (("other_numbers", numbers), ("other_text", words)) if found}
