"""Keeps what we add to a snapshot's file out of its free pages.

Nothing checks the list of free pages. If damage has put a table's page on it, writing there would change rows.
"""

from __future__ import annotations

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_LIST = struct.Struct(">II")  # In the file's header: the first page of the list, and the number of free pages.
_LIST_AT, _PAGE_SIZE_AT, _AUTO_VACUUM_AT = 32, 16, 52


@contextmanager
def free_pages_set_aside(database: Path) -> Iterator[None]:
    """Hide the file's list of free pages during the block, and restore it afterwards.

    No connection may be open when the block begins or ends.
    """
    with database.open("rb+", buffering=0) as file:

        def read(offset: int, size: int = 4) -> int:
            file.seek(offset)
            return int.from_bytes(file.read(size), "big")

        def write(offset: int, data: bytes) -> None:
            file.seek(offset)
            file.write(data)

        first, count = read(_LIST_AT), read(_LIST_AT + 4)
        if not first or read(_AUTO_VACUUM_AT):  # With auto-vacuum, SQLite keeps a second record of every page.
            yield
            return
        write(_LIST_AT, _LIST.pack(0, 0))
        yield
        page_size = 65536 if read(_PAGE_SIZE_AT, 2) == 1 else read(_PAGE_SIZE_AT, 2)
        link = _LIST_AT  # Each page of the list begins with the number of the next.
        while page := read(link):
            link = (page - 1) * page_size
        write(link, first.to_bytes(4, "big"))
        write(_LIST_AT + 4, ((read(_LIST_AT + 4) + count) % 2**32).to_bytes(4, "big"))
