"""Reads a price list from a CSV file, as people save it. A file that could be read in two ways is refused."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput
from .cell_values import RATE_COLUMNS, has_decimal_comma, is_number, price_row, quoted_cell
from .headers import COLUMNS, check_unit, column_name, column_positions, is_harmless_number_column
from .user_list import PriceRow

MAX_BYTES = 1_000_000
MAX_COLUMNS = 200
MAX_TITLE_ROWS = 100

_SAVE_AS_CSV = 'Save it as "CSV UTF-8".'
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_SEPARATORS = ",;\t|"
_SUMMARY = re.compile(r"((grand |sub-? ?)?totals?|sum|average|avg|mean|median) ?:?", re.IGNORECASE)
_RULED_LINE = re.compile(r"[-=:`~ ]+")  # A line of dashes, or the fence of a block of code in Markdown.


class _Record(NamedTuple):
    """A row that is not blank. ``where`` names the file and the row's number, for error messages."""

    where: str
    cells: list[str]

    @property
    def text(self) -> str:
        return " ".join(self.cells).strip()

    def by_column(self, positions: Mapping[str, int]) -> dict[str, str]:
        return {name: self.cells[position] for name, position in positions.items() if position < len(self.cells)}


def read_csv(path: Path) -> list[PriceRow]:
    text = _read_text(path)
    separator, index = _find_header(text, path)
    records = list(_records(text, separator, path))
    above, header = records[:index], records[index]
    below = [row for row in records[index + 1 :] if row.cells != header.cells]
    if sum(map(bool, header.cells)) > MAX_COLUMNS:
        raise BadInput(f"{header.where}: there are more than {MAX_COLUMNS} columns. Keep only those of the list.")
    positions = column_positions(header.cells, [row.cells for row in below], header.where)
    for row in records:
        _check_quotes(row, separator, positions)
    for row in above:
        if _has_rates(row, positions) and not _is_annotation(row, positions):
            raise BadInput(f"{row.where}: this row has rates, but is above the header. Move it below, or remove it.")
        check_unit(row.text, row.where)
    body = []
    for row in below:
        if sum(map(bool, row.cells)) == 1 or _is_annotation(row, positions):
            check_unit(row.text, row.where)
        if not _is_annotation(row, positions):
            _check_separator(row, separator, positions)
            _check_for_split_number(row, header, separator, positions)
            body.append(row)
    if not body:
        raise BadInput(f"The price list {path} has only a header. Add a row for each model.")
    decimal_commas = any(has_decimal_comma(row.by_column(positions).get(name)) for row in body for name in RATE_COLUMNS)
    return [price_row(row.by_column(positions), row.where, decimal_commas=decimal_commas) for row in body]


def _read_text(path: Path) -> str:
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


def _records(text: str, separator: str, path: Path) -> Iterator[_Record]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    number = 0
    try:
        for number, record in enumerate(reader, 1):
            if any(cells := [cell.strip() for cell in record]):
                yield _Record(f"The price list {path}, row {number}", cells)
    except csv.Error as error:
        raise BadInput(f"The price list {path}, row {number + 1}: {error}. {_SAVE_AS_CSV}") from None


def _find_header(text: str, path: Path) -> tuple[str, int]:
    """Return the file's separator and the index of its header: the first record with the most known column names."""
    most, found, first = 0, None, None
    for separator in _SEPARATORS:
        for index, record in enumerate(islice(_records(text, separator, path), MAX_TITLE_ROWS + 1)):
            first = first or record
            named = len(set(map(column_name, islice(filter(None, record.cells), MAX_COLUMNS))) & set(COLUMNS))
            if named > most:
                most, found = named, (separator, index)
    if first is None:
        raise BadInput(f"The price list {path} is empty. Begin it with a row such as model,input,output.")
    if found is None:
        raise BadInput(
            f"{first.where}: {quoted_cell(next(filter(None, first.cells)))} is no header, and nor are the next "
            f"{MAX_TITLE_ROWS} rows. Begin the file with a row such as model,input,output."
        )
    return found


def _is_annotation(row: _Record, positions: Mapping[str, int]) -> bool:
    """Whether a row is only for human readers: a comment, a total, a line of dashes, or words without a model."""
    model = row.by_column(positions).get("model")
    if _SUMMARY.fullmatch(model or next(filter(None, row.cells))) or _RULED_LINE.fullmatch(row.text):
        return True
    if row.cells[0].startswith("#"):
        return positions["model"] == 0 or not _has_rates(row, positions)
    return not model and not any(map(is_number, row.cells))


def _has_rates(row: _Record, positions: Mapping[str, int]) -> bool:
    cells = row.by_column(positions)
    return bool(cells.get("model")) and any(is_number(cells.get(name)) for name in RATE_COLUMNS)


def _check_quotes(row: _Record, separator: str, positions: Mapping[str, int]) -> None:
    """Refuse an unclosed quotation mark, which would swallow the following rows into one cell.

    A note can have several lines too, so a cell is refused only if one of its later lines looks like a row of rates.
    """
    for cell in row.cells:
        for line in cell.splitlines()[1:]:
            if _has_rates(row._replace(cells=line.split(separator)), positions):
                raise BadInput(f"{row.where}: a quotation mark is not closed. Close or remove it.")


def _check_separator(row: _Record, separator: str, positions: Mapping[str, int]) -> None:
    """Refuse a row with another separator than the header's. It would be read as one long model name without rates."""
    for other in _SEPARATORS:
        if other in row.cells[0] and _has_rates(row._replace(cells=row.cells[0].split(other)), positions):
            raise BadInput(f"{row.where}: its cells are not separated as in the header. Use {quoted_cell(separator)}.")


def _check_for_split_number(row: _Record, header: _Record, separator: str, positions: Mapping[str, int]) -> None:
    """Refuse a row with a number outside the columns of rates.

    The usual cause is a decimal comma. Under ``model,input,output``, the row ``m,2,50,10`` would be read as input 2 and
    output 50. The stray 10 reveals the mistake.
    """
    rates = [position for name, position in positions.items() if name in RATE_COLUMNS]
    stray = [
        cell for position, cell in enumerate(row.cells) if position > min(rates) and not _header_at(header, position)
    ]
    after = max(rates) + 1
    if separator == "," and after < len(row.cells) and not is_harmless_number_column(_header_at(header, after)):
        pairs = pairwise(row.cells[min(rates) : after + 1])
        if any(f"{whole}{decimals}".lstrip("$").isdigit() for whole, decimals in pairs if whole and decimals):
            stray.append(row.cells[after])
    if cell := next(filter(is_number, stray), None):
        raise BadInput(
            f"{row.where}: there are too many cells, since {quoted_cell(cell)} is in no column of rates. "
            "Remove it, or write decimals with a point if a comma has split a number."
        )


def _header_at(header: _Record, position: int) -> str:
    return header.cells[position] if position < len(header.cells) else ""
