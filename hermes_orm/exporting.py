"""Exports the result of a statement to a file."""

from __future__ import annotations

from pathlib import Path

from sqlalchemy import Executable

from .database import HermesDB
from .errors import BadInput
from .interop.formats import write_file
from .interop.row_stream import streamed
from .models.stores import is_warehouse
from .profiles import StrPath, absolute, refuse_hermes_file


def export(db: HermesDB, statement: Executable | str, path: StrPath, *, redact: bool = False) -> int:
    """Stream a statement's rows to CSV, JSON, JSON Lines, Parquet or XLSX, by the file's ending; return their number.

    The file appears whole or not at all. With ``redact``, a marker takes the place of each secret that is recognised.
    """
    target = safe_target(db, path)
    with db.engine.connect() as connection, streamed(connection, statement) as rows:
        return write_file(rows.redacted() if redact else rows, target)


def safe_target(db: HermesDB, path: StrPath) -> Path:
    """Return the absolute path to write to. Raise if it is one of Hermes' own files, or the warehouse being read."""
    target = absolute(path)
    if not is_warehouse(db.engine.dialect):
        refuse_hermes_file(target, db.path)
        return target
    if target.exists() and db.path.exists() and target.samefile(db.path):
        raise BadInput(f"{target} is the warehouse itself. Choose another name.")
    refuse_hermes_file(target, db.path if db.path.is_file() else target.with_name("state.db"))
    return target
