"""A backup: one file that Hermes can be restored from."""

from __future__ import annotations

import logging
import os
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from .engine.snapshot import Options, Snapshot
from .facts.sqlite_files import connect, require_recent_sqlite
from .profiles import StrPath, absolute, locate, refuse_hermes_file
from .snapshot.verify import ONLY_AN_INDEX, checking_pages, damage_in, explained, sidecars

_REPAIR = "Run `hermes sessions repair`."


def backup(
    destination: StrPath, path: StrPath | None = None, *, profile: str | None = None, timeout: float = 30
) -> Path:
    """Write a verified snapshot as one file that Hermes can be restored from, and return its path.

    The file appears whole or not at all, with mode 0600. An existing file is never overwritten. Damage to Hermes' five
    tables raises ``ErrCorrupt``. Other damage is logged as a warning, and repaired in the backup if that loses nothing.
    """
    require_recent_sqlite()
    source, target = locate(path, profile), absolute(destination)
    for taken in (target, *sidecars(target)):  # SQLite would apply an old -wal or -journal file to the backup.
        if os.path.lexists(taken):
            raise FileExistsError(f"{taken} exists, and a backup never overwrites. Choose another name.")
    refuse_hermes_file(target, source)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    snapshot = Snapshot(source, Options(timeout, target.parent, verify=False, pad=False))
    try:
        with explained(source, snapshot.file):
            warning = _check_and_repair(snapshot)
        with snapshot.file.open("rb+") as file:
            os.fsync(file.fileno())
        _publish(snapshot.file, target)
    finally:
        snapshot.close()
    if warning:
        logging.getLogger("hermes_orm").warning("%r is damaged: %s", str(source), warning)
    return target


def _check_and_repair(snapshot: Snapshot) -> str | None:
    """Check the whole snapshot, and rebuild damaged indexes. Return a warning with a remedy, or None if all is well."""
    file = snapshot.file
    with closing(connect(file)) as database:
        if found := damage_in(database):
            with checking_pages(snapshot.source, file, snapshot.reflected.tables):
                pass  # checking_pages raises ErrCorrupt if the damage is in Hermes' five tables.
            # Repair only an index. If anything else is damaged, such as the list of free pages, a write can do harm.
            if ONLY_AN_INDEX.match(damage_in(database, "quick_check") or found):
                with suppress(sqlite3.DatabaseError):
                    database.execute("REINDEX")
            if damage_in(database):
                return (
                    f"{found}. The backup has all its sessions and messages, and is not sound: it has the damage too. "
                    "Restore an earlier backup, or salvage the file with "
                    "`hermes sessions recover --source FILE --output NEW`, which late builds of Hermes have."
                )
            return f"{found}. The backup's indexes were built again, and it is sound. {_REPAIR}"
    if snapshot.had_search_twice:
        return f"its search index is listed twice. The backup lists it once. {_REPAIR}"
    return None


def _publish(file: Path, target: Path) -> None:
    try:
        os.link(file, target)  # Unlike a rename, this fails if the name was taken meanwhile.
    except FileExistsError:
        raise
    except (OSError, AttributeError):  # FAT, some network filesystems and Android's Python have no hard links.
        target.touch(0o600, exist_ok=False)
        file.replace(target)
