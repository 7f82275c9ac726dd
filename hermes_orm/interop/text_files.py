"""CSV, JSON and JSON Lines."""

from __future__ import annotations

import csv
from decimal import Decimal
from pathlib import Path
from typing import Any, TextIO

from .row_stream import Rows
from .values import to_json, to_text, without_nul

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def write_csv(rows: Rows, path: Path) -> int:
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_csv_cell, rows.names))
        for batch in rows.batches:
            writer.writerows(map(_csv_cell, row) for row in batch)
            count += len(batch)
    return count


def _csv_cell(value: Any) -> Any:
    """Spreadsheets run text that looks like a formula. An apostrophe in front keeps it text."""
    if value is None or type(value) in (int, float, Decimal):
        return value
    text = without_nul(to_text(value))
    return f"'{text}" if text.startswith(_FORMULA_STARTS) else text


def write_json_lines(rows: Rows, path: Path) -> int:
    count = 0
    with path.open("w", encoding="ascii", newline="") as file:
        for line in map(to_json, rows.records()):
            file.write(line)
            file.write("\n")
            count += 1
    return count


def dump_json(rows: Rows, file: TextIO) -> int:
    count = 0
    for line in map(to_json, rows.records()):
        file.write(",\n" if count else "[\n")
        file.write(line)
        count += 1
    file.write("\n]\n" if count else "[]\n")
    return count


def write_json(rows: Rows, path: Path) -> int:
    with path.open("w", encoding="ascii", newline="") as file:
        return dump_json(rows, file)
