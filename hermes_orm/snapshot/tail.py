"""The tail: follows the WAL, to know every page that a checkpoint can have written to the database."""

from __future__ import annotations

import os
import struct
import threading
from io import FileIO

from .sidecars import patiently
from .token import WAL_HEADER_BYTES

FRAME_HEADER_BYTES = 24
_INDEX = struct.Struct("=8xIBxHI12x8s8x")  # One of the two copies of the header of -shm.
_FRAME = struct.Struct(">II8s8x")
_TORN_READS = 200
_MOST_RESETS = 1 << 16


class Index:
    """The header of ``-shm``. A *generation* of the WAL lasts from one reset to the next, and has its own salts."""

    def __init__(self, inode: int, header: bytes) -> None:
        commits, self.ready, page_size, last_frame, salts = _INDEX.unpack(header)
        self.inode = inode
        self.commits: int = commits
        self.page_size: int = 65536 if page_size == 1 else page_size
        self.last_frame: int = last_frame
        self.salts: bytes = salts

    @classmethod
    def read(cls, source: str) -> Index | None:
        for _ in range(_TORN_READS):
            try:
                with open(source + "-shm", "rb", buffering=0) as file:
                    both, inode = file.read(2 * _INDEX.size), os.fstat(file.fileno()).st_ino
            except OSError:
                return None
            if len(both) < 2 * _INDEX.size:
                return None
            if both[: _INDEX.size] == both[_INDEX.size :]:  # They differ while a writer updates them.
                index = cls(inode, both[: _INDEX.size])
                return index if index.ready else None
        return None

    def follows(self, earlier: Index) -> bool:
        """Whether this header and an earlier one describe the same WAL.

        The inode alone does not prove it, because inodes are reused. But each reset adds one to the first salt, whereas
        a new WAL begins with a random salt.
        """
        resets = (int.from_bytes(self.salts[:4], "big") - int.from_bytes(earlier.salts[:4], "big")) % 2**32
        return self.inode == earlier.inode and resets < _MOST_RESETS


class Tail:
    """Collects dirty pages for as long as ``unbroken`` stays true. Any thread may poll it."""

    def __init__(self, source: str) -> None:
        self._lock = threading.Lock()
        self._source = source
        self._index = Index.read(source)
        self._current: set[int] = set()
        self._finished: set[int] = set()
        self.page_size = 0
        if self._index is not None and self._read_frames(self._index, 0, self._index.last_frame) is None:
            self._index = None

    @property
    def unbroken(self) -> bool:
        with self._lock:
            return self._index is not None

    def poll(self) -> None:
        """Take in the frames committed since the last poll, and break unless every commit is accounted for."""
        with self._lock:
            self._advance()

    def _advance(self) -> None:
        before, self._index = self._index, None
        now = Index.read(self._source) if before else None
        if before is None or now is None or not now.follows(before):
            return
        leftover: int | None = 0
        start = before.last_frame
        if now.salts != before.salts:
            leftover, start = self._read_frames(before, start, None), 0
            self._finished |= self._current
            self._current = set()
        seen = self._read_frames(now, start, now.last_frame)
        if leftover is not None and seen is not None and self._accounts_for(leftover + seen, before, now):
            self._index = now

    def take_dirty(self) -> list[int]:
        """Return the pages to copy again. Those of the current generation stay dirty: they may yet be written."""
        with self._lock:
            dirty, self._finished = self._finished | self._current, set()
        return sorted(dirty)

    @staticmethod
    def _accounts_for(commits_seen: int, before: Index, now: Index) -> bool:
        return commits_seen == (now.commits - before.commits) % 2**32

    def _read_frames(self, index: Index, start: int, stop: int | None) -> int | None:
        """Note the pages of frames ``start`` to ``stop``, or to the generation's end, and count the commits.

        Returns None if frames that should be there are gone.
        """
        if stop is not None and stop <= start:
            return 0 if stop == start else None
        try:
            with patiently(FileIO, self._source + "-wal") as wal:

                def frame(number: int) -> tuple[int, int] | None:
                    wal.seek(WAL_HEADER_BYTES + number * (FRAME_HEADER_BYTES + index.page_size))
                    page, size_after_commit, salts = _FRAME.unpack(wal.read(_FRAME.size).ljust(_FRAME.size, b"\0"))
                    return (page, size_after_commit) if page and salts == index.salts else None

                commits, number = 0, start
                while number != stop and (found := frame(number)):
                    self._current.add(found[0])
                    self.page_size = index.page_size
                    commits += found[1] > 0
                    number += 1
                # The next generation overwrites frames from the start. So if the first frame that we read is still
                # there, no later one was overwritten while we read it.
                overwritten = number > start and frame(start) is None
                return None if overwritten or stop not in (None, number) else commits
        except FileNotFoundError:
            return None
