"""Reads from a finished rollback journal which pages its transaction can have written."""

from __future__ import annotations

import struct
from collections.abc import Iterator
from io import FileIO

_MAGIC = b"\xd9\xd5\x05\xf9\x20\xa1\x63\xd7"
# The magic, the number of records, the database's pages before the transaction, the sector size and the page size.
_HEADER = struct.Struct(">8sI4xIII")
_PAGE_NUMBER_BYTES = _CHECKSUM_BYTES = 4


def commits_of(header: bytes) -> int:
    """Return the change counter in a database's header. Each commit outside WAL mode adds one to it."""
    return int.from_bytes(header[24:28], "big")


class Journal:
    """The pages that one transaction can have written: ``pages``, and any page after number ``pages_before``.

    A journal holds the old content of each page that is changed, in segments that each begin with a header.
    """

    def __init__(self, file: FileIO) -> None:
        self.pages: set[int] = set()
        self.commits_before: int | None = None
        magic, _, self.pages_before, self._sector, self.page_size = _header_at(file, 0)
        self.valid = magic == _MAGIC and self._sector >= _HEADER.size
        for page, content in self._records(file) if self.valid else ():
            self.pages.add(page)
            self.pages.update(_free_pages_listed_in(content))
            if page == 1:
                self.commits_before = commits_of(content)

    def _records(self, file: FileIO) -> Iterator[tuple[int, bytes]]:
        """Yield each page's number and old content. A segment has no magic until its pages may be written."""
        size, start = _PAGE_NUMBER_BYTES + self.page_size + _CHECKSUM_BYTES, 0
        while (header := _header_at(file, start))[0] == _MAGIC:
            file.seek(start + self._sector)
            for _ in range(header[1]):  # With synchronous=OFF this is 2**32 - 1, and the records go on to the end.
                if len(record := file.read(size)) < size:
                    return
                yield int.from_bytes(record[:_PAGE_NUMBER_BYTES], "big"), record[_PAGE_NUMBER_BYTES:-_CHECKSUM_BYTES]
            start = file.tell() + -file.tell() % self._sector


def _header_at(file: FileIO, offset: int) -> tuple[bytes, int, int, int, int]:
    file.seek(offset)
    return _HEADER.unpack(file.read(_HEADER.size).ljust(_HEADER.size, b"\0"))


def _free_pages_listed_in(content: bytes) -> tuple[int, ...]:
    """Return the pages that this page lists, if it could be a *trunk*: a page of SQLite's list of free pages.

    SQLite reuses a free page without journalling it, but it does journal the trunk from which it removes that page.
    Mistaking another page for a trunk only causes some needless copying.
    """
    count = int.from_bytes(content[4:8], "big")
    return struct.unpack_from(f">{count}I", content, 8) if 8 + 4 * count <= len(content) else ()
