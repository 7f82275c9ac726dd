"""The token: a description of the source that changes whenever a copy in progress may be spoilt."""

from __future__ import annotations

import os
import time

from .sidecars import read_at

DATABASE_HEADER_BYTES = 100
WAL_HEADER_BYTES = 32
# On Windows, ctime is the time of creation, and mtime is final only once every writer has closed the file.
TIMES_SHOW_WRITES = os.name != "nt"
_WAL_MAGIC = (b"\x37\x7f\x06\x82", b"\x37\x7f\x06\x83")
_TICK, _COARSE_TICK = 0.02, 2.0


class Token:
    """The source's inode and its WAL header. Without a WAL: its inode, size, file times and headers."""

    def __init__(self, source: str) -> None:
        header = read_at(source + "-wal", 0, WAL_HEADER_BYTES)
        status = os.stat(source)
        self.inode = (status.st_dev, status.st_ino)
        self.wal_header = header if len(header) == WAL_HEADER_BYTES and header[:4] in _WAL_MAGIC else b""
        self._modified_ns = status.st_mtime_ns
        self._quiet: tuple[object, ...] = ()
        if not self.wal_header:
            times = (status.st_mtime_ns, status.st_ctime_ns)
            headers = (read_at(source, 0, DATABASE_HEADER_BYTES), read_at(source + "-journal", 0, 28))
            self._quiet = (status.st_size, times, headers)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Token) and self._value() == other._value()

    def _value(self) -> tuple[object, ...]:
        return self.inode, self.wal_header, self._quiet

    def seconds_to_settle(self) -> float:
        """How long until a further write is sure to change the modification time, which moves in ticks."""
        if self.wal_header:
            return 0.0
        tick = _TICK if self._modified_ns % 10**9 else _COARSE_TICK
        return min(tick, max(0.0, self._modified_ns / 1e9 + tick - time.time()))
