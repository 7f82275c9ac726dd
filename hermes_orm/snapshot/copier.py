"""Copies a SQLite file in rounds until one is consistent. It takes no lock and never uses SQLite on the source.

The *token* changes whenever the copy may have been spoilt. The *tail* follows the WAL or the journals, and collects the
*dirty* pages, which must be copied again. A tail is *broken* once it may have missed a write. A source without a WAL is
called *quiet*. docs/internals.md explains why the method is sound.
"""

from __future__ import annotations

import errno
import os
import threading
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from io import FileIO
from typing import TYPE_CHECKING

from .ranges import readable, same_bytes
from .sidecars import read_at, size_of
from .tail import FRAME_HEADER_BYTES, Tail
from .token import DATABASE_HEADER_BYTES, TIMES_SHOW_WRITES, WAL_HEADER_BYTES, Token

if TYPE_CHECKING:
    from .journal_tail import JournalTail

CHUNK = 1 << 20
_PAUSE = 0.002
_LONG_TRANSACTION = 1.0  # Seconds.
_PAGES_BETWEEN_POLLS = 64
_ROLLBACK_MODE = b"\x01"  # Byte 18 of a database, which is 2 in WAL mode.
_NO_KERNEL_COPY = (errno.EXDEV, errno.ENOSYS, errno.EINVAL, errno.EOPNOTSUPP, errno.EPERM)


class _StartOver(Exception):
    """The source changed, and the tail cannot say where."""


class Copier:
    """Copies ``source`` to ``copy``, with its WAL or journal. It calls ``report(done, total)`` often, in bytes."""

    def __init__(self, source: str, copy: str, report: Callable[[int, int], None]) -> None:
        self._source, self._copy, self._report = source, copy, report
        self._in_kernel = True  # Until the kernel or the filesystem refuses to copy for us.
        self._passed_once = self._stepped = self._disturbed = False
        self._tail: Tail | JournalTail = Tail(source)

    def watch(self, stop: threading.Event) -> None:
        """Poll the tail whenever the copy stalls. Run this in a second thread.

        On a slow disk, one write can take so long that the WAL is reset and overwritten before the tail has read it.
        """
        while not stop.wait(_PAUSE / 2):
            if not self._stepped:
                self._tail.poll()
            self._stepped = False

    def run(self, timeout: float) -> bool:
        """Return whether a consistent copy was made before the deadline."""
        self._deadline = time.monotonic() + timeout
        with _create(self._copy) as copy:
            while True:
                try:
                    with FileIO(self._source) as source:  # While it is open, its inode cannot be reused.
                        return self._rounds(source, copy)
                except _StartOver:
                    if time.monotonic() > self._deadline:
                        return False
                    self._disturbed = True
                    self._report(0, 0)
                    time.sleep(_PAUSE)

    def _rounds(self, source: FileIO, copy: FileIO) -> bool:
        """Copy everything once, then only the dirty pages, until a round goes undisturbed."""
        with self._journal_tail() as journals:
            self._take_token(source)
            self._tail = tail = journals or Tail(self._source)
            self._whole_pass(source, copy)
            if isinstance(tail, Tail):
                return self._repair_from_wal(source, copy, tail)
            return self._repair_from_journals(source, copy, tail)

    def _journal_tail(self) -> AbstractContextManager[JournalTail | None]:
        """Follow the journals of a source outside WAL mode, once it has proved busy, where the system allows it."""
        if not self._disturbed or read_at(self._source, 18, 1) != _ROLLBACK_MODE:
            return nullcontext()
        try:
            from .journal_tail import JournalTail  # Late, because it slows the start of the process.

            return JournalTail(self._source)
        except (ImportError, OSError):  # Some builds of Python lack ctypes. The copy must then fit into one pause.
            return nullcontext()

    def _whole_pass(self, source: FileIO, copy: FileIO) -> None:
        began = time.monotonic()
        self._wait_until_settled()
        self._copy_all(source, copy)
        # The first pass does not count towards the timeout, so that a file never times out just because it is large.
        if not self._passed_once:
            self._passed_once = True
            self._deadline += time.monotonic() - began

    def _repair_from_wal(self, source: FileIO, copy: FileIO, tail: Tail) -> bool:
        """Copy the dirty pages again, until a round ends with the token it began with."""
        while True:
            self._copy_sidecar()
            if self._unchanged():
                if not TIMES_SHOW_WRITES and not self._token.wal_header:
                    self._compare_all(source, copy)
                return True
            if time.monotonic() > self._deadline:
                return False
            self._take_token(source)
            self._wait_until_settled()
            tail.poll()
            if not tail.unbroken:
                raise _StartOver
            _match_size(source, copy)
            self._copy_pages(source, copy, tail.take_dirty())

    def _repair_from_journals(self, source: FileIO, copy: FileIO, tail: JournalTail) -> bool:
        """Copy the dirty pages again, until one round fits into the pause between two transactions."""
        self._copy_sidecar()
        if not self._token.wal_header and self._unchanged():  # The writer has stopped, perhaps in mid-transaction.
            return True
        self._remove_sidecars()
        while True:
            pause = self._wait_for_pause(tail)
            self._take_token(source)
            self._copy_pages(source, copy, tail.take_dirty(_match_size(source, copy) // tail.page_size))
            header = read_at(self._source, 0, DATABASE_HEADER_BYTES)
            if self._unchanged() and tail.pause() == pause:
                if self._token.wal_header or not tail.accounts_for(header):
                    raise _StartOver
                return True
            if time.monotonic() > self._deadline:
                return False

    def _wait_for_pause(self, tail: JournalTail) -> int:
        """Wait until no transaction is open, and return the number of that pause.

        If a transaction stays open for long, start over: a whole pass can then copy the file together with its journal.
        """
        until = time.monotonic() + _LONG_TRANSACTION
        while (pause := tail.pause()) is None:
            if not tail.unbroken or time.monotonic() > until:
                raise _StartOver
            self._report(0, 0)
            time.sleep(_PAUSE / 10)
        return pause

    def _take_token(self, source: FileIO) -> None:
        self._token, status = Token(self._source), os.fstat(source.fileno())
        if self._token.inode != (status.st_dev, status.st_ino):
            raise _StartOver

    def _unchanged(self) -> bool:
        return Token(self._source) == self._token

    def _wait_until_settled(self) -> None:
        """For a source without a WAL, wait until any further write is sure to change its modification time.

        If the token changes meanwhile, stop waiting. This round will then fail its check, and be repeated.
        """
        until = time.monotonic() + self._token.seconds_to_settle()
        while time.monotonic() < until and self._unchanged():
            time.sleep(_PAUSE)
            self._tail.poll()

    def _step(self, done: int, due: int) -> None:
        self._report(done, due)
        self._stepped = True
        self._tail.poll()
        if not self._tail.unbroken and not self._unchanged():
            raise _StartOver

    def _copy_all(self, source: FileIO, copy: FileIO) -> None:
        size = _match_size(source, copy)
        if size:
            _reserve(copy, size)
        for offset in range(0, size, CHUNK):
            self._transfer(source, copy, offset, length := min(CHUNK, size - offset))
            self._step(offset + length, size)

    def _compare_all(self, source: FileIO, copy: FileIO) -> None:
        """Read everything again, where file times cannot prove that a quiet source was left alone.

        A transaction that was rolled back, or a WAL that came and went, changes pages but no header.
        """
        size = os.fstat(source.fileno()).st_size
        for offset in range(0, size, CHUNK):
            if not same_bytes(source, copy, offset, CHUNK) or not self._unchanged():
                raise _StartOver
            self._report(size, size)

    def _copy_pages(self, source: FileIO, copy: FileIO, pages: list[int]) -> None:
        size, page_size = os.fstat(copy.fileno()).st_size, self._tail.page_size
        for count, page in enumerate(pages):
            if page * page_size <= size:
                self._transfer(source, copy, (page - 1) * page_size, page_size)
            if count % _PAGES_BETWEEN_POLLS == 0:
                self._step(size, size)

    def _remove_sidecars(self) -> None:
        for suffix in ("-wal", "-journal"):
            if os.path.exists(self._copy + suffix):
                os.unlink(self._copy + suffix)

    def _copy_sidecar(self) -> None:
        """Copy the WAL or, if there is none, the journal. It is copied last, to cover every page written meanwhile."""
        self._remove_sidecars()
        header = self._token.wal_header
        suffix = "-wal" if header else "-journal"
        size = size_of(self._source + suffix)
        if size is None:
            return
        frame = FRAME_HEADER_BYTES + int.from_bytes(header[8:12], "big")
        step = max(1, CHUNK // frame) * frame
        with _create(self._copy + suffix) as copy:
            _write(copy, header)
            for offset in range(WAL_HEADER_BYTES if header else 0, size, step):
                chunk = read_at(self._source + suffix, offset, min(step, size - offset))
                if header and chunk[8:16] != header[16:24]:
                    return  # The rest is left from earlier generations, and can be gigabytes.
                _write(copy, chunk)
                self._step(0, 0)

    def _transfer(self, source: FileIO, copy: FileIO, offset: int, size: int) -> None:
        for start, length in readable(offset, size):
            self._copy_range(source, copy, start, length)

    def _copy_range(self, source: FileIO, copy: FileIO, offset: int, size: int) -> None:
        """Copy one range. On Btrfs, XFS and ZFS the kernel clones it instead."""
        done = 0
        if self._in_kernel and hasattr(os, "copy_file_range"):
            try:
                done = os.copy_file_range(source.fileno(), copy.fileno(), size, offset, offset)
            except OSError as error:
                if error.errno not in _NO_KERNEL_COPY:
                    raise
                self._in_kernel = False
        source.seek(offset + done)
        copy.seek(offset + done)
        while done < size and (data := source.read(size - done)):
            _write(copy, data)
            done += len(data)


def _create(path: str) -> FileIO:
    return FileIO(path, "x+", opener=lambda name, flags: os.open(name, flags, 0o600))


def _write(file: FileIO, data: bytes) -> None:
    rest = memoryview(data)
    while rest:
        rest = rest[file.write(rest) :]


def _match_size(source: FileIO, copy: FileIO) -> int:
    size = os.fstat(source.fileno()).st_size
    copy.truncate(size)
    return size


def _reserve(copy: FileIO, size: int) -> None:
    """Allocate the blocks at once, which makes the copy a quarter faster on ext4."""
    try:
        if hasattr(os, "posix_fallocate"):
            os.posix_fallocate(copy.fileno(), 0, size)
    except OSError as error:
        if error.errno not in _NO_KERNEL_COPY:
            raise
