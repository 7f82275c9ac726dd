"""Any SQLite cell can hold anything, and a column of PostgreSQL only its own type. This makes Hermes' cells fit."""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any

from sqlalchemy import BigInteger, Double, Table

from ..interop.values import spelt, without_nul
from ..redaction import redact
from ..rules.cells import json_object, to_json
from ..rules.content import folded
from ..rules.times import valid_seconds
from .privacy import SETTINGS_WITHOUT_WORDS, TEXT
from .rows import Cells, without

_LONGEST_KEY_BYTES = 1000  # An entry of PostgreSQL's index holds 2,704 bytes, of which a key has up to three parts.
_KEPT_CHARACTERS = 150


def session_id(key: bytes | None) -> str:
    """Spell an id so that any server takes it, and no two become one."""
    return (key or b"").decode("utf-8", "backslashreplace").replace("\0", "\\x00")


def short_id(spelling: str, stored: Container[str] = ()) -> str:
    """The id as PostgreSQL can index it. One that it has taken already stays as it is."""
    if len(whole := spelling.encode()) <= _LONGEST_KEY_BYTES or spelling in stored:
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
def _fitters(table: Table) -> dict[str, Callable[[object], Any]]:
    by_type: dict[type, Callable[[object], Any]] = {BigInteger: _whole, Double: _real}
    return {column.name: by_type.get(type(column.type), text) for column in table.c}


@lru_cache(maxsize=256)
def settings(model_config: str | None) -> str | None:
    """``model_config`` without the strings that may be somebody's words."""

    def plain(config: dict[str, Any]) -> dict[str, Any]:
        return {
            key: plain(value) if isinstance(value, dict) else value
            for key, value in config.items()
            if key in SETTINGS_WITHOUT_WORDS or not isinstance(value, str | list)
        }

    if (config := json_object(model_config)) is None:
        return None
    return model_config if (kept := plain(config)) == config else to_json(kept)


@dataclass(frozen=True)
class Fitting:
    content: bool
    redacted: bool

    def cells(self, table: Table, named: Iterable[tuple[str, object]]) -> Cells:
        """Hermes' cells as the table's columns of the same names take them."""
        fitters = _fitters(table)
        return {name: value for name, cell in named if cell is not None and (value := fitters[name](cell)) is not None}

    def unknown_cells(self, named: Iterable[tuple[str, object]]) -> Cells:
        """The cells of columns that the warehouse lacks. Any text in them may be somebody's words."""
        numbers, words = {}, {}
        for name, cell in named:
            if isinstance(cell, int | float) and math.isfinite(cell):
                numbers[name] = cell
            elif cell is not None:
                words[name] = text(cell)
        return {name: to_json(found) for name, found in (("other_numbers", numbers), ("other_text", words)) if found}

    def as_chosen(self, table: Table, row: Cells) -> Cells:
        """A row with as much text as this sync sends."""
        if not self.content:
            row = without(row, TEXT[table])
        if self.redacted:
            row = row | {name: redact(row[name]) for name in TEXT[table] if name in row and name != "folded"}
        if (words := row.get("text")) and not words.isascii():
            form = folded(words)
            row = without(row, ["folded"]) | ({} if form.encode() == words.encode().lower() else {"folded": form})
        return row
