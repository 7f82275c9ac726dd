"""Excel workbooks, through XlsxWriter."""

from __future__ import annotations

from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

from ..errors import BadInput, MissingExtra
from .row_stream import Rows
from .values import to_text, without_nul

MAX_ROWS = 1_048_576
MAX_CELL_CHARACTERS = 32_767
_EXACT_BELOW = 10**15  # Excel keeps 15 digits, so a longer id must be text.
# Excel's dates cover 1900 to 9999, but both ends are unsafe. XlsxWriter takes 1 January 1900 for a time without a date,
# and Excel rounds the last second of 9999 up into the year 10000.
_FIRST_MOMENT, _LAST_MOMENT = datetime(1900, 1, 2), datetime(9999, 12, 31, 23, 59, 59)
_INSTEAD = "Export to Parquet instead, or select less."


def write_xlsx(rows: Rows, path: Path) -> int:
    try:
        from xlsxwriter import Workbook
        from xlsxwriter.exceptions import FileCreateError
    except ImportError as error:
        raise MissingExtra("XLSX", "xlsx") from error

    options = {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
    try:
        with Workbook(str(path), options) as book:
            return _write_sheet(book, rows)
    except FileCreateError as error:  # It wraps an OSError, such as a full disk.
        raise error.args[0] from None


def _write_sheet(book: Any, rows: Rows) -> int:
    count = 0
    sheet = book.add_worksheet()
    day, moment = (book.add_format({"num_format": form}) for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss"))
    sheet.freeze_panes(1, 0)
    sheet.set_column(0, len(rows.names) - 1, 20)

    def write(row: int, column: int, value: Any) -> None:
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif isinstance(value, int | float | Decimal) and abs(float(value)) < _EXACT_BELOW:
            sheet.write_number(row, column, value)
        elif isinstance(value, date) and (naive := _as_excel_date(value)):
            sheet.write_datetime(row, column, naive, moment if isinstance(value, datetime) else day)
        elif value is not None:
            _write_text(sheet, row, column, without_nul(to_text(value)), rows.names[column])

    for column, name in enumerate(rows.names):
        write(0, column, name)
    for count, values in enumerate(rows, 1):
        if count >= MAX_ROWS:
            raise BadInput(f"XLSX holds at most {MAX_ROWS:,} rows, the header included. {_INSTEAD}")
        for column, value in enumerate(values):
            write(count, column, value)
    return count


def _as_excel_date(value: date) -> datetime | None:
    """Return a naive datetime, in UTC if the value had a zone; or None if it is outside Excel's range."""
    moment = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    try:
        naive = moment.replace(tzinfo=None) - (moment.utcoffset() or timedelta())
    except OverflowError:
        return None
    return naive if _FIRST_MOMENT <= naive <= _LAST_MOMENT else None


def _write_text(sheet: Any, row: int, column: int, text: str, name: str) -> None:
    if len(text.encode("utf-16-le")) > 2 * MAX_CELL_CHARACTERS:
        raise BadInput(
            f"An XLSX cell holds at most {MAX_CELL_CHARACTERS:,} characters, "
            f"and {name} in row {row} has more. {_INSTEAD}"
        )
    # XlsxWriter would write such text as raw XML. Passed in pieces as a rich string, it is escaped.
    if text.startswith("<r>") and text.endswith("</r>"):
        sheet.write_rich_string(row, column, text[:1], text[1:2], text[2:])
    else:
        sheet.write_string(row, column, text)
