"""Keeps the facts about a large file's messages for later processes.

The cache is optional, so a failure in this module must neither raise nor change an answer.

Each ``state.db`` has one entry: the SQLite file of its group ``messages``, followed by a checksum. A process reads a
private copy of the entry, and then replaces the entry whole, so nobody needs a lock. An entry whose checksum is wrong
is ignored. ``message_facts`` decides which families of an entry are still unchanged.
"""

from __future__ import annotations

import hashlib
import math
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from io import BufferedIOBase
from pathlib import Path

from ..models import fact_tables
from ..profiles import absolute
from .digests import RULES_DIGEST, digest

LEAST_MESSAGES = 5000  # A smaller file gets no entry, because the rules need less than a tenth of a second for it.

# The names of our files in the folder, each with the seconds for which such a file stays after it was last written.
_LIFETIMES = {
    re.compile(r"[0-9a-f]{40}\.facts"): 30 * 86400,  # An entry.
    re.compile(r"[0-9a-f]{40}\.facts-\w+"): 3600,  # A new entry that a killed process left half written.
    re.compile(r"[0-9a-f]{40}|swept"): -math.inf,  # The first releases kept a file for every state of every family.
}
# Every checksum covers this too, so that a release with other rules or other columns ignores the entry.
_FORMAT = digest(
    RULES_DIGEST,
    [f"{table.name}.{column.name}" for table in fact_tables.metadata.tables.values() for column in table.c],
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def _folder() -> Path:
    """Return the cache's folder. Raises ``RuntimeError`` if the user has no home directory."""
    if named := os.environ.get("HERMES_ORM_CACHE", "").strip():
        return absolute(named) / "facts"
    from platformdirs import user_cache_path

    return user_cache_path("hermes-orm", appauthor=False) / "facts"


def _is_this_users(folder: Path) -> bool:
    return not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid()


def entry_for(source: Path) -> Path | None:
    """Return the path of a ``state.db``'s entry, or None if this user can have no private folder for it."""
    with suppress(OSError, RuntimeError):
        folder = _folder()
        folder.parent.mkdir(0o700, parents=True, exist_ok=True)
        folder.mkdir(0o700, exist_ok=True)
        if _is_this_users(folder):
            return folder / f"{digest(os.fsencode(source))}.facts"
    return None


def remove_expired() -> None:
    """Delete the cache's files that are older than their lifetime. Files with other names are left alone."""
    with suppress(OSError, RuntimeError):
        folder = _folder()
        for file in folder.iterdir() if _is_this_users(folder) else ():
            lifetime = next((seconds for name, seconds in _LIFETIMES.items() if name.fullmatch(file.name)), math.inf)
            with suppress(OSError):
                if time.time() - file.stat().st_mtime > lifetime:
                    file.unlink()


def load(entry: Path, target: Path) -> None:
    """Copy the entry's SQLite file to ``target``. If the entry is missing or unusable, ``target`` will not exist."""
    with suppress(OSError):
        shutil.copyfile(entry, target)
        with target.open("rb+") as file:
            size = file.seek(-_CHECKSUM_BYTES, os.SEEK_END)
            checksum = file.read()
            file.truncate(size)
            if checksum == _checksum_of(file):
                return
    target.unlink(missing_ok=True)


def store(entry: Path, facts: Path) -> None:
    """Replace the entry with the SQLite file ``facts``."""
    with suppress(OSError):
        descriptor, draft = tempfile.mkstemp(prefix=f"{entry.name}-", dir=entry.parent)
        try:
            with open(descriptor, "wb") as copy, facts.open("rb") as file:
                shutil.copyfileobj(file, copy)
                copy.write(_checksum_of(file))
            os.replace(draft, entry)
        finally:
            Path(draft).unlink(missing_ok=True)


def _checksum_of(file: BufferedIOBase) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, lambda: hashlib.sha256(_FORMAT.encode())).digest()
