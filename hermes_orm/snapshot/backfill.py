"""A second thread for the whole pass, which copies from the file's end while the copier works from its start."""

from __future__ import annotations

import mmap
import os
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from io import FileIO
from typing import Self

PIECE = 1 << 22
FEWEST_PIECES = 8  # The copier does this many alone, and so all of a small file.


class Backfill:
    """Shares out a file's pieces. The thread works while ``wanted()``, and never after the ``with`` block."""

    def __init__(self, source: FileIO, copy: FileIO, size: int, wanted: Callable[[], bool]) -> None:
        self._source, self._copy, self._size, self._wanted = source, copy, size, wanted
        self._pieces = deque(range(0, size, PIECE))
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._work)
        self._unfinished: int | None = None
        self.done = 0  # Bytes.

    def __enter__(self) -> Self:
        if not hasattr(os, "preadv") or os.cpu_count() == 1:
            self._stop.set()
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stop.set()
        self._thread.join()

    def rest(self) -> Iterator[tuple[int, int]]:
        """The start and end of each piece that is left to the copier."""
        with suppress(IndexError):
            while True:
                yield self._span(self._pieces.popleft())
        self._thread.join()
        if self._unfinished is not None:
            yield self._span(self._unfinished)

    def _span(self, start: int) -> tuple[int, int]:
        return start, min(start + PIECE, self._size)

    def _work(self) -> None:
        """Read into a mapping of the copy, since a file takes only one ``write`` at a time.

        On any failure the piece goes back to the copier, which either manages it or reports the cause.
        """
        with suppress(IndexError, OSError):
            while len(self._pieces) > FEWEST_PIECES and not self._stop.is_set() and self._wanted():
                self._unfinished = self._pieces.pop()
                start, end = self._span(self._unfinished)
                with mmap.mmap(self._copy.fileno(), end - start, offset=start) as piece:
                    if os.preadv(self._source.fileno(), [piece], start) < end - start:
                        return
                self._unfinished = None
                self.done += end - start
