"""Exports the result of a statement to a file."""

from __future__ import annotations

from sqlalchemy import Executable

from .database import HermesDB
from .interop.files import write_file
from .interop.rows import streamed
from .profiles import StrPath, absolute, refuse_hermes_file


def export(db: HermesDB, statement: Executable | str, path: StrPath) -> int:
    """Stream a statement's rows to CSV, JSON, JSON Lines, Parquet or XLSX, by the file's ending; return their number.

    The file appears whole or not at all.
    """
    target = absolute(path)
    refuse_hermes_file(target, db.path)
    with db.engine.connect() as connection, streamed(connection, statement) as rows:
        return write_file(rows, target)
