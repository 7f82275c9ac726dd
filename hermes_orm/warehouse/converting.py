"""Converts Hermes' cells to the types of the warehouse's columns.

A SQLite cell can hold a value of any type, whereas a PostgreSQL column accepts only its declared type.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from sqlalchemy import BigInteger, Double, Table

from ..interop.values import to_text, without_nul
from ..rules.cells import to_json
from ..rules.unix_times import valid_seconds
from .stored_rows import Cells

# An entry in a PostgreSQL index has at most 2,704 bytes, and must hold both an id and an origin.
_LONGEST_KEY_BYTES = 1000
_KEPT_CHARACTERS = 150


def id_as_text(key: bytes | None) -> str:
    """Decode an id to text that PostgreSQL accepts. NUL and invalid UTF-8 are escaped, so that ids stay distinct."""
    return short_id((key or b"").decode("utf-8", "backslashreplace").replace("\0", "\\x00"))


def short_id(spelling: str) -> str:
    """Return the id or, if it is too long for PostgreSQL to index, its first characters followed by its hash."""
    if len(whole := spelling.encode()) <= _LONGEST_KEY_BYTES:
        return spelling
    return f"{spelling[:_KEPT_CHARACTERS]}...{hashlib.sha256(whole).hexdigest()}"


def text(cell: object) -> str | None:
    if type(cell) is str:
        return without_nul(cell) if "\0" in cell else cell
    return None if cell is None else to_text(cell)


def _real(cell: object) -> float | None:
    if isinstance(cell, int | float):
        return float(cell) if math.isfinite(cell) else None
    return valid_seconds(cell)  # This parses numbers and times that are stored as text.


def _integer(cell: object) -> int | None:
    if type(cell) is int:
        return cell
    number = _real(cell)
    return int(number) if number is not None and abs(number) < 2**63 else None


@cache
def _converters(table: Table) -> dict[str, Callable[[object], Any]]:
    by_type: dict[type, Callable[[object], Any]] = {BigInteger: _integer, Double: _real}
    return {column.name: by_type.get(type(column.type), text) for column in table.c}


def converted(table: Table, named: Iterable[tuple[str, object]]) -> Cells:
    """Convert (name, cell) pairs to the types of the table's columns. NULLs and unreadable cells are left out."""
    convert = _converters(table)
    return {name: value for name, cell in named if cell is not None and (value := convert[name](cell)) is not None}


def other_cells(named: Iterable[tuple[str, object]]) -> Cells:
    """Pack the cells for which the warehouse has no column into two JSON objects.

    Text goes apart from numbers because it may be somebody's words, which are stored only with ``content``.
    """
    numbers, words = {}, {}
    for name, cell in named:
        if isinstance(cell, int | float) and math.isfinite(cell):
            numbers[name] = cell
        elif cell is not None:
            words[name] = text(cell)
    return {name: to_json(found) for name, found in (("other_numbers", numbers), ("other_text", words)) if found}
