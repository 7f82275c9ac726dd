"""How much disk space a snapshot needs."""

from __future__ import annotations

import math
import os
from contextlib import suppress
from pathlib import Path

from ..errors import HermesError
from . import child

_SPARE_BYTES = 3 << 20
# Our indexes and the tables of facts grow with the rows, not with their text. The row of a tool call takes most.
_BYTES_FOR_A_ROW = 600
# We cannot count the rows in the WAL. If they are as short as rows can be, their facts take this many times its size.
_WAL_GROWTH = 3
_LEAST_SHARE = 4  # However few rows there are, allow a quarter of the file's size for indexes and facts.


def least_bytes(source: Path) -> int:
    """The bytes needed to copy a database. The WAL counts twice: it is copied, and then merged into the copy."""
    return _size(source) + 2 * _size(source, "-wal") + _size(source, "-journal") + _SPARE_BYTES


def _enough_bytes(source: Path) -> int:
    """The bytes needed to copy a database, and also to fill all the tables of facts."""
    rows = 0
    with suppress(HermesError, OSError):
        rows = child.rows(source)
    added = max(rows * _BYTES_FOR_A_ROW, _size(source) // _LEAST_SHARE) + _WAL_GROWTH * _size(source, "-wal")
    return least_bytes(source) + added


def no_space(source: Path, place: Path) -> HermesError:
    megabytes = math.ceil(_enough_bytes(source.resolve()) / 1e6)
    return HermesError(
        f"{place} has too little space for a snapshot of {source}, which needs up to {megabytes:,} MB. "
        "Free some, or choose another snapshot_dir (--snapshot-dir in the command)."
    )


def _size(source: Path, suffix: str = "") -> int:
    try:
        return os.stat(f"{source}{suffix}").st_size
    except (FileNotFoundError, PermissionError):  # Windows refuses access to a file that is being deleted.
        return 0
