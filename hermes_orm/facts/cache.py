"""Keeps the group ``messages`` of each large file between processes. No trouble here may change an answer or raise.

An entry is the group's SQLite file, followed by a digest of it and of the rules. It is replaced whole, and read only
through a private copy. So it needs no lock: one that is damaged, or that other rules wrote, is a miss like any other.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from ..profiles import absolute
from .digests import RULES_DIGEST, digest

LEAST_MESSAGES = 5000  # The rules take less than a tenth of a second for a smaller file, which so has no cache.

_KEPT_SECONDS = 30 * 86400
_ENTRY_OR_DRAFT = re.compile(r"[0-9a-f]{40}(-\w+)?")
_CHECK_BYTES = hashlib.sha256().digest_size


def entry_for(source: Path) -> Path | None:
    """Where the facts of a file are kept. None if there can be no folder of this user's own."""
    from platformdirs import user_cache_path

    with suppress(OSError, RuntimeError):  # A user can have no home at all.
        named = os.environ.get("HERMES_ORM_CACHE", "").strip()
        root = absolute(named) if named else user_cache_path("hermes-orm", appauthor=False)
        root.mkdir(0o700, parents=True, exist_ok=True)
        folder = root / "facts"
        folder.mkdir(0o700, exist_ok=True)
        if not hasattr(os, "geteuid") or folder.stat().st_uid == os.geteuid():
            _remove_unused(folder)
            return folder / digest(os.fsencode(source))
    return None


def _remove_unused(folder: Path) -> None:
    for file in folder.iterdir():
        with suppress(OSError):
            if _ENTRY_OR_DRAFT.fullmatch(file.name) and time.time() - file.stat().st_mtime > _KEPT_SECONDS:
                file.unlink()


def load(entry: Path, target: Path) -> None:
    """Copy the entry's SQLite file to ``target``, if it is sound."""
    with suppress(OSError):
        shutil.copyfile(entry, target)
        with target.open("rb+") as file:
            size = file.seek(-_CHECK_BYTES, os.SEEK_END)
            check = file.read()
            file.truncate(size)
            if check == _check_of(file):
                return
    target.unlink(missing_ok=True)


def store(entry: Path, facts: Path) -> None:
    with suppress(OSError):
        descriptor, draft = tempfile.mkstemp(prefix=f"{entry.name}-", dir=entry.parent)
        try:
            with open(descriptor, "wb") as copy, facts.open("rb") as file:
                shutil.copyfileobj(file, copy)
                copy.write(_check_of(file))
            os.replace(draft, entry)
        finally:
            Path(draft).unlink(missing_ok=True)


def _check_of(file: BinaryIO) -> bytes:
    file.seek(0)
    return hashlib.file_digest(file, lambda: hashlib.sha256(RULES_DIGEST.encode())).digest()  # type: ignore[arg-type]
