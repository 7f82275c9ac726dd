"""Writes rows to a file, in the format that its ending names."""

from __future__ import annotations

from pathlib import Path

from ..errors import BadInput
from .atomic import replacing
from .parquet import write_parquet
from .row_stream import Rows
from .text_files import write_csv, write_json, write_json_lines
from .xlsx import write_xlsx

_WRITERS = {
    ".csv": write_csv,
    ".json": write_json,
    ".jsonl": write_json_lines,
    ".ndjson": write_json_lines,
    ".parquet": write_parquet,
    ".xlsx": write_xlsx,
}


def write_file(rows: Rows, target: Path) -> int:
    """Return the number of rows written. A failure leaves an existing file as it was."""
    writer = _WRITERS.get(target.suffix.lower())
    if writer is None:
        raise BadInput(f"The ending of {target.name} names no format. Use one of {', '.join(_WRITERS)}.")
    with replacing(target) as draft:
        return writer(rows, draft)
