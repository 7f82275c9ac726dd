"""Turns the copied files into one sound database."""

from __future__ import annotations

import errno
import re
import sqlite3
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from ..errors import ErrCorrupt, ErrNotHermes
from .space import no_space
from .uris import sqlite_uri

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DELETE_REPEATS = """
    DELETE FROM sqlite_master
    WHERE (name LIKE '%fts%' OR type = 'trigger')
    AND rowid NOT IN (SELECT min(rowid) FROM sqlite_master GROUP BY type, name)
"""
_MOST_FINDINGS = 1_000_000  # By default SQLite stops after 100 findings, and harmless ones could hide real damage.
_MAGIC = b"SQLite format 3\0"
# quick_check also lists cells that break a constraint or have the wrong type. The file is not damaged by those, so they
# are ignored here.
_ODD_CELL = re.compile(r"ok$|(NULL|TEXT|NUMERIC|non-\w+) value in |CHECK constraint failed")


ONLY_AN_INDEX = re.compile(r"row \d+ missing from index|wrong # of entries in index|non-unique entry in index")


def sidecars(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in ("-wal", "-journal")]


def is_damage(error: BaseException) -> bool:
    return error_code(error) in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def is_full_disk(error: BaseException) -> bool:
    """A quota or a limit on the size of files shows only as a write that failed."""
    codes = sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_TRUNCATE
    return getattr(error, "sqlite_errorcode", 0) in codes or getattr(error, "errno", 0) in _NO_SPACE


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
    except (sqlite3.Error, OSError) as error:
        if is_full_disk(error):
            raise no_space(source, copy.parent.parent) from error
        if is_damage(error) or "unsupported file format" in str(error):
            raise ErrCorrupt(source, str(error)) from error
        raise


def settle(source: Path, copy: Path) -> bool:
    """Make the copy one self-contained file: check its header, then merge the WAL or roll back the journal.

    Returns whether the schema listed parts of the search index twice, which would make SQLite refuse every statement.
    """
    with copy.open("rb") as file:
        header = file.read(100)
    if not header.startswith(_MAGIC):
        raise ErrNotHermes(source, ["a SQLite header" if header else "a SQLite header (the file is empty)"])
    size, page_size = copy.stat().st_size, int.from_bytes(header[16:18], "big")
    if not page_size or size % (65536 if page_size == 1 else page_size):
        raise ErrCorrupt(source, f"it is truncated: {size} bytes are not a whole number of pages")
    with explained(source, copy), closing(sqlite3.connect(copy, isolation_level=None)) as database:
        listed_twice = False
        try:
            database.execute("PRAGMA synchronous=OFF")
        except sqlite3.DatabaseError as error:
            if not (listed_twice := "already exists" in str(error)):
                raise
            database.executescript(f"PRAGMA writable_schema=ON; {_DELETE_REPEATS}; PRAGMA writable_schema=OFF")
        database.execute("PRAGMA journal_mode=DELETE")
        if database.execute("PRAGMA encoding").fetchone() != ("UTF-8",):
            raise ErrNotHermes(source, ["the UTF-8 encoding that Hermes writes"])
    return listed_twice


@contextmanager
def checking_pages(source: Path, copy: Path, tables: Iterable[str]) -> Iterator[None]:
    """Check the pages of some tables and their indexes, in a thread. The block may add to the file meanwhile.

    Checking the whole file would take many times longer, and reject sound data over a damaged search index.
    """
    database = sqlite3.connect(f"{sqlite_uri(copy)}?immutable=1", uri=True, check_same_thread=False)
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
                check.result()  # If the file is damaged, raise that error instead, as the likely cause.
                raise
            check.result()
        finally:
            database.interrupt()


def damage_in(database: sqlite3.Connection, check: str = "integrity_check") -> str | None:
    """The first thing that is wrong anywhere in a file, if anything is."""
    try:
        findings = [finding for (finding,) in database.execute(f"PRAGMA {check}({_MOST_FINDINGS})")]
    except sqlite3.DatabaseError as error:
        return str(error) if is_damage(error) else f"it could not be checked: {error}"
    return next((finding.splitlines()[:2][-1] for finding in findings if not _ODD_CELL.match(finding)), None)


def _check(source: Path, database: sqlite3.Connection, tables: list[str]) -> None:
    for table in tables:
        for (finding,) in database.execute(f'PRAGMA quick_check("{table}")').fetchall():
            # Damage to an index does no harm, because the snapshot rebuilds the indexes.
            if not (_ODD_CELL.match(finding) or ONLY_AN_INDEX.match(finding)):
                raise ErrCorrupt(source, f"table {table}: {finding.splitlines()[:2][-1]}")
