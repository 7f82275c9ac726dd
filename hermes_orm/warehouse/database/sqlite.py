"""A warehouse in a SQLite file: making it, noticing damage, and letting readers and a sync overlap.

Before 3.51.3, SQLite can lose committed pages if one connection commits just as another begins a checkpoint (the
"WAL-reset bug" of sqlite.org/wal.html). So our connections never checkpoint by themselves, and ``_checkpoint`` holds
the write lock. The checkpoint of the last connection to close is safe, since that one is alone.
"""

from __future__ import annotations

import os
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from ...errors import HermesError
from ...snapshot.uris import sqlite_uri
from .waiting import retry_while_locked

_WHILE_WRITING = {
    "wal_autocheckpoint": 0,
    "main.cache_size": -16_000,  # In KiB. A first sync adds to many indexes at once, in no order.
    # Makes the first write after a full checkpoint truncate the WAL, which removes its old pages.
    "main.journal_size_limit": 0,
    "main.secure_delete": 1,  # Text that a sync removes or redacts must not linger in free pages.
}


def remedy_for_damage(file: Path | None) -> str:
    return (
        f"Check that {file} is the warehouse. If it is, move it aside with any -wal and -shm file, put your latest "
        "sound backup in its place, and sync. Without a backup, the sqlite3 program's `.recover` saves what is left"
    )


def make_file(file: Path) -> None:
    """Create an empty database that only its owner can read.

    It is written under a temporary name first, so no other process sees a file of 0 bytes and takes that for damage.
    """
    file = file.resolve()
    handle, draft = tempfile.mkstemp(prefix=f".{file.name}-", dir=file.parent)
    os.close(handle)
    try:
        with closing(sqlite3.connect(draft)) as database:
            database.execute("VACUUM")  # This writes the header.
        try:
            os.link(draft, file)  # Unlike renaming, this cannot replace what another first sync has just made.
        except OSError:
            if not file.exists():  # The file system has no hard links.
                Path(draft).rename(file)
    finally:
        Path(draft).unlink(missing_ok=True)


def refuse_empty_file(file: Path) -> None:
    """Refuse a file of 0 bytes. SQLite would take it for a new database, and nobody would notice the loss."""
    if file.is_file() and not file.stat().st_size:
        raise HermesError(f"{file} is empty: it has 0 bytes. Restore it from a backup, or delete it to begin anew.")


def check_integrity(connection: Connection, file: Path) -> None:
    """Check every page of the file, and raise an error if it is damaged.

    A sync itself reads few pages. It could go on succeeding on a damaged file until the last good backup has expired.
    """
    with connection.begin():
        finding = connection.exec_driver_sql("PRAGMA quick_check(1)").scalar_one()
        page_size = connection.exec_driver_sql("PRAGMA page_size").scalar_one()
    if finding == "ok" and file.stat().st_size % page_size:  # SQLite reads the missing end of a page as zeros.
        finding = "its end is cut off"
    if finding != "ok":
        raise HermesError(f"The warehouse is damaged: {finding.splitlines()[-1]}. {remedy_for_damage(file)}.")


@contextmanager
def writing(connection: Connection) -> Iterator[None]:
    """Apply our settings for writing, then restore the connection's own. On success, leave the file in WAL mode."""
    driver: Any = connection.connection.driver_connection
    with _settings(driver, _WHILE_WRITING):
        yield
        _leave_in_wal_mode(driver)


@contextmanager
def _settings(driver: sqlite3.Connection, values: dict[str, int]) -> Iterator[None]:
    earlier: dict[str, int] = {}

    def change(name: str, value: int) -> None:
        earlier.setdefault(name, driver.execute(f"PRAGMA {name}").fetchone()[0])
        driver.execute(f"PRAGMA {name}={value}").close()

    try:
        for name, value in values.items():
            retry_while_locked(change, name, value)
        yield
    finally:
        with suppress(sqlite3.Error):  # After Ctrl-C, SQLAlchemy has already closed the connection.
            for name, value in earlier.items():
                driver.execute(f"PRAGMA {name}={value}").close()


def _leave_in_wal_mode(driver: sqlite3.Connection) -> None:
    """Switch the file to WAL mode, in which a long read does not block syncs, and empty the WAL.

    This comes after the work, because in WAL mode a first sync would write every page twice. If a reader is in the way,
    this gives up at once, and the next sync tries again.
    """
    with _settings(driver, {"busy_timeout": 0}), suppress(sqlite3.OperationalError):
        if driver.execute("SELECT 1 FROM hermes_origins").fetchall():
            driver.execute("PRAGMA main.journal_mode=WAL").close()
            _empty_the_wal(driver)


def wipe_free_space(connection: Connection) -> None:
    """Rebuild the file, because deleted text lingers in free pages, in the gaps within pages and in the WAL."""
    driver: Any = connection.connection.driver_connection
    retry_while_locked(driver.execute, "VACUUM")
    retry_while_locked(_empty_the_wal, driver)


def _empty_the_wal(driver: sqlite3.Connection) -> None:
    """Copy the WAL into the file, and truncate it.

    ``wal_checkpoint(TRUNCATE)`` would do the same, but risks the WAL-reset bug: if another connection has the write
    lock, it goes on without that lock.
    """
    if (pages := _checkpoint(driver)) <= 0:
        return
    (version,) = driver.execute("PRAGMA main.user_version").fetchone()
    driver.execute(f"PRAGMA main.user_version={version}").close()  # A write that changes nothing starts the WAL anew.
    if _checkpoint(driver) > pages:
        raise _busy()


def _checkpoint(driver: sqlite3.Connection) -> int:
    """Copy all of the WAL into the file while nobody can write, and return its number of pages, or -1 without a WAL."""
    file = driver.execute("PRAGMA database_list").fetchall()[0][2]
    with closing(sqlite3.connect(f"{sqlite_uri(Path(file))}?mode=rw", uri=True, timeout=0)) as guard:
        # A second connection holds the write lock, because a connection cannot checkpoint inside a transaction.
        guard.execute("BEGIN IMMEDIATE")
        is_busy, pages, copied = driver.execute("PRAGMA main.wal_checkpoint(PASSIVE)").fetchone()
    if is_busy or copied < pages:
        raise _busy()
    return int(pages)


def _busy() -> sqlite3.OperationalError:
    """Build SQLite's "database is locked" error, for a checkpoint that a reader has blocked.

    SQLite reports that only in the checkpoint's result, but our retry loop needs an exception.
    """
    error = sqlite3.OperationalError("database is locked")
    error.sqlite_errorcode = sqlite3.SQLITE_BUSY
    return error
