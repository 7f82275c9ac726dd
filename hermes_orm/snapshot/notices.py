"""Linux's notices (inotify) of what happens to a database and its journal. Asking for them changes no file."""

from __future__ import annotations

import ctypes
import os
import struct
import sys
from collections.abc import Iterator
from enum import Enum, auto

_MODIFY, _CLOSE_WRITE, _MOVED_FROM, _MOVED_TO, _CREATE, _DELETE = 0x2, 0x8, 0x40, 0x80, 0x100, 0x200
_EVENT = struct.Struct("iI4xI")  # The watch, what happened, and the length of the name that follows.
# The numbers by which statfs names the filesystems whose every writer is on this machine, and on which an open file
# can be deleted without a trace. NFS and FUSE would rename it instead, and SMB would keep its name taken.
_LOCAL_FILESYSTEMS = {
    0x9123683E: "btrfs",
    0xEF53: "ext4",
    0xF2F52010: "f2fs",
    0x794C7630: "overlay",
    0x01021994: "tmpfs",
    0x58465342: "xfs",
    0x2FC12FC1: "zfs",
}


class Notice(Enum):
    JOURNAL_CREATED = auto()
    JOURNAL_CLOSED = auto()
    JOURNAL_DELETED = auto()
    DATABASE_WRITTEN = auto()
    UNKNOWN = auto()  # The journal was renamed, or the system dropped some notices.


_OF_JOURNAL = {
    _CREATE: Notice.JOURNAL_CREATED,
    _CLOSE_WRITE: Notice.JOURNAL_CLOSED,
    _DELETE: Notice.JOURNAL_DELETED,
    _MOVED_FROM: Notice.UNKNOWN,
    _MOVED_TO: Notice.UNKNOWN,
}


class Notices:
    """A queue of notices, in the order in which things happened. ``select`` can wait on it."""

    _journal: bytes
    _queue: int
    _database: int

    def __init__(self, source: str) -> None:
        """Raise ``OSError`` if the system, the filesystem or the user's quota of watches does not allow it."""
        if sys.platform not in ("linux", "android"):
            raise OSError("Only Linux has inotify.")
        system = ctypes.CDLL(None, use_errno=True)
        folder, name = os.path.split(os.fsencode(os.path.abspath(source)))
        description = (ctypes.c_ulong * 64)()  # More than any struct statfs, which begins with the filesystem's number.
        _checked(system.statfs(folder, description))
        if description[0] not in _LOCAL_FILESYSTEMS:
            raise OSError("The filesystem is not known to be local.")
        self._journal = name + b"-journal"
        self._queue = _checked(system.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        try:
            _checked(system.inotify_add_watch(self._queue, folder, sum(_OF_JOURNAL)))
            self._database = _checked(system.inotify_add_watch(self._queue, os.fsencode(source), _MODIFY))
        except OSError:
            self.close()
            raise

    def fileno(self) -> int:
        return self._queue

    def close(self) -> None:
        os.close(self._queue)

    def take(self) -> Iterator[Notice]:
        """Yield notices until the queue is empty."""
        while True:
            try:
                events = os.read(self._queue, 1 << 16)
            except BlockingIOError:
                return
            end = 0
            while end < len(events):
                watch, what, length = _EVENT.unpack_from(events, end)
                end += _EVENT.size + length
                name = events[end - length : end].rstrip(b"\0")
                if name == self._journal:
                    yield _OF_JOURNAL.get(what, Notice.UNKNOWN)
                elif not name:
                    yield Notice.DATABASE_WRITTEN if (watch, what) == (self._database, _MODIFY) else Notice.UNKNOWN


def _checked(result: int) -> int:
    if result < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result
