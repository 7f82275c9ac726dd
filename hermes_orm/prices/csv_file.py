"""Reads a price list from a CSV file. A file that could be read in two ways is refused."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterator
from itertools import zip_longest
from pathlib import Path

from ..errors import BadInput
from .cells import column_names, price_row, shown
from .own import PriceRow

MAX_BYTES = 1_000_000

_SAVE_AS_CSV = 'Save it as "CSV UTF-8", with commas between the cells.'
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_OTHER_SEPARATORS = {";": "semicolons", "\t": "tabs", "|": "vertical bars"}


def read_csv(path: Path) -> list[PriceRow]:
    records = _records(path)
    where, headers = next(records, ("", []))
    if not headers:
        raise BadInput(f"The price list {path} is empty. Begin it with a row such as model,input,output.")
    _check_header(headers, where)
    names = column_names(filter(None, headers), where)
    rows = [price_row(dict(zip(names, _under(headers, cells, at), strict=True)), at) for at, cells in records]
    if not rows:
        raise BadInput(f"The price list {path} has only a header. Add a row for each model.")
    return rows


def _text_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise BadInput(
            f'The price list {path} cannot be read ({cause}). Give the path of a CSV file, or the word "published".'
        ) from error
    if data.startswith(_WORKBOOK_STARTS):
        raise BadInput(f"The price list {path} is a workbook, such as an .xlsx file. {_SAVE_AS_CSV}")
    if len(data) > MAX_BYTES:
        raise BadInput(f"The price list {path} is larger than {MAX_BYTES:,} bytes. Keep only the models that you use.")
    if b"\0" in data:
        raise BadInput(f"The price list {path} is UTF-16, or no text at all. {_SAVE_AS_CSV}")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise BadInput(f"The price list {path}, row {line}: the text is not UTF-8. {_SAVE_AS_CSV}") from None


def _records(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each row that is not blank, with its place. Rows are numbered as a spreadsheet numbers them."""
    reader = csv.reader(io.StringIO(_text_of(path), newline=""), skipinitialspace=True)
    number = 0
    try:
        for number, record in enumerate(reader, 1):
            where, cells = f"The price list {path}, row {number}", [cell.strip() for cell in record]
            if any("\n" in cell and "," in cell for cell in cells):
                raise BadInput(f"{where}: a quotation mark is not closed. Close or remove it.")
            if any(cells):
                yield where, cells
    except csv.Error as error:
        raise BadInput(f"The price list {path}, row {number + 1}: {error}. {_SAVE_AS_CSV}") from None


def _check_header(headers: list[str], where: str) -> None:
    first, *others = filter(None, headers)
    if others:
        return
    for separator, name in _OTHER_SEPARATORS.items():
        if separator in first:
            raise BadInput(f"{where}: the cells are separated by {name}. {_SAVE_AS_CSV}")
    if first.lower() != "model":
        raise BadInput(f"{where}: {shown(first)} is no header. Begin the file with a row such as model,input,output.")


def _under(headers: list[str], cells: list[str], where: str) -> Iterator[str]:
    """The cells that have a header. A short row ends in blanks."""
    for header, cell in zip_longest(headers, cells, fillvalue=""):
        if header:
            yield cell
        elif cell:
            raise BadInput(
                f"{where}: there are too many cells, since {shown(cell)} has no header. "
                "Remove it, or write decimals with a point if a comma has split a number."
            )
