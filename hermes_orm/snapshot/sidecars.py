"""Reading ``-wal``, ``-shm`` and ``-journal``, which a writer creates and deletes at any moment."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from io import FileIO
from typing import TypeVar

_Result = TypeVar("_Result")
_TRIES, _PAUSE = 500, 0.002


def patiently(action: Callable[[str], _Result], path: str) -> _Result:
    """Open or examine a file, waiting out a refusal that lasts up to a second.

    Windows refuses access to a file that is being deleted. A refusal must not count as a missing file, though:
    a WAL that this user may not read still holds commits.
    """
    for _ in range(_TRIES):
        try:
            return action(path)
        except PermissionError:
            time.sleep(_PAUSE)
    return action(path)


def read_at(path: str, offset: int, size: int) -> bytes:
    """Read from a file without keeping it open. A missing one reads as empty."""
    try:
        with patiently(FileIO, path) as file:
            file.seek(offset)
            return file.read(size)
    except FileNotFoundError:
        return b""


def size_of(path: str) -> int | None:
    """Return a file's size, or None if it is missing."""
    try:
        return patiently(os.stat, path).st_size
    except FileNotFoundError:
        return None
