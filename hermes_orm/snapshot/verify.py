"""Turns the copied files into one sound database."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import ErrCorrupt, ErrNotHermes
from .folder import no_space

_MAGIC = b"SQLite format 3\0"
# quick_check also lists cells that break a constraint or an affinity. Those are strays, not damage.
_ODD_CELL = re.compile(r"ok$|(NULL|TEXT|NUMERIC|non-\w+) value in |CHECK constraint failed")


def is_damage(error: BaseException) -> bool:
    return error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full_disk(error: BaseException) -> bool:
    return getattr(error, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)


def error_code(error: BaseException) -> int:
    """SQLite's primary result code, or 0 for any other error."""
    return int(getattr(error, "sqlite_errorcode", 0)) & 0xFF


@contextmanager
def explained(source: Path, copy: Path) -> Iterator[None]:
    """Raise our own errors for a copy that is damaged or has filled its disk."""
    try:
        yield
    except UnicodeDecodeError as error:  # SQLite's message quotes the bytes of a damaged schema.
        raise ErrCorrupt(source, "its schema is unreadable") from error
    except sqlite3.Error as error:
        if is_full_disk(error):
            raise no_space(source, copy.parent.parent) from error
        if is_damage(error) or "unsupported file format" in str(error):
            raise ErrCorrupt(source, str(error)) from error
        raise


def settle(source: Path, copy: Path) -> None:
    """Check the header, then fold in the WAL or roll back the journal. Only then is the copy one whole file."""
    with copy.open("rb") as file:
        header = file.read(100)
    if not header.startswith(_MAGIC):
        raise ErrNotHermes(source, ["a SQLite header" if header else "a SQLite header (the file is empty)"])
    size, page_size = copy.stat().st_size, int.from_bytes(header[16:18], "big")
    if not page_size or size % (65536 if page_size == 1 else page_size):
        raise ErrCorrupt(source, f"it is truncated: {size} bytes are not a whole number of pages")
    with explained(source, copy), closing(sqlite3.connect(copy, isolation_level=None)) as database:
        database.execute("PRAGMA synchronous=OFF")
        database.execute("PRAGMA journal_mode=DELETE")
        if database.execute("PRAGMA encoding").fetchone() != ("UTF-8",):
            raise ErrNotHermes(source, ["the UTF-8 encoding that Hermes writes"])


@contextmanager
def checking_pages(source: Path, copy: Path, tables: Iterable[str]) -> Iterator[None]:
    """Check the pages of some tables and their indexes, in a thread. The block may add to the file meanwhile.

    Checking the whole file would take many times longer, and reject sound data over a damaged search index.
    """
    database = sqlite3.connect(f"{copy.as_uri()}?immutable=1", uri=True, check_same_thread=False)
    with closing(database), ThreadPoolExecutor(1) as thread:
        database.executescript("BEGIN; SELECT 1 FROM sqlite_master")  # Keeps the schema as it is now.
        pages_can_move = database.execute("PRAGMA auto_vacuum").fetchone() != (0,)
        check = thread.submit(_check, source, database, list(tables))
        try:
            if pages_can_move:
                check.result()
            try:
                yield
            except Exception:
                check.result()  # Damage is the better explanation.
                raise
            check.result()
        finally:
            database.interrupt()


def _check(source: Path, database: sqlite3.Connection, tables: list[str]) -> None:
    for table in tables:
        for (finding,) in database.execute(f'PRAGMA quick_check("{table}")').fetchall():
            if not _ODD_CELL.match(finding):
                raise ErrCorrupt(source, f"table {table}: {finding.splitlines()[:2][-1]}")
