"""Reading ranges of the database itself, around the bytes that SQLite locks."""

from __future__ import annotations

from collections.abc import Iterator
from io import FileIO

# SQLite takes its locks on these bytes, and never keeps data in them. On Windows, reading a locked byte fails.
_LOCKS_START = 1 << 30
_LOCKS_END = _LOCKS_START + 512


def readable(offset: int, size: int) -> Iterator[tuple[int, int]]:
    """Yield the offset and size of each part of a range that lies outside the lock bytes."""
    for start, end in ((offset, min(offset + size, _LOCKS_START)), (max(offset, _LOCKS_END), offset + size)):
        if start < end:
            yield start, end - start


def same_bytes(source: FileIO, copy: FileIO, offset: int, size: int) -> bool:
    for start, length in readable(offset, size):
        source.seek(start)
        copy.seek(start)
        if source.read(length) != copy.read(length):
            return False
    return True
