"""The tail for DELETE mode: follows the rollback journals, to know every page that was written to the database.

A transaction saves the old content of the pages that it changes in ``-journal``, and ends by deleting that file.
inotify tells, in order, of each journal's creation and deletion and of each write to the database. The tail opens a
journal when it appears, and reads it once it is deleted; on a local filesystem the writer cannot tell. Three kinds
of page are dirty: those in the journal, those by which the file grew, and free pages that SQLite may have reused
(see ``journal``). The copier copies them again, until one round fits between two transactions.

The tail breaks if a journal is missed or used twice, if the database is written without one, or if the change counter
shows a commit whose journal was not seen. So every write, also one that was rolled back, is among the dirty pages.
"""

from __future__ import annotations

import os
import select
import threading
from contextlib import suppress
from io import FileIO
from typing import Self

from .journal import Journal, commits_of
from .notices import Notice, Notices
from .sidecars import read_at
from .token import DATABASE_HEADER_BYTES

_WAKE_SECONDS = 0.01  # How soon the thread sees that it is to stop.


class JournalTail:
    """Collects dirty pages for as long as ``unbroken`` stays true, from a thread that lasts for the ``with`` block.

    Each transaction creates a journal, and ends by deleting it. The tail opens it in between, and reads it once it
    is deleted, and so complete. It breaks if it comes too late for one, or if the database is written without one.
    """

    def __init__(self, source: str) -> None:
        """Raise ``OSError`` where the system gives no notices."""
        self._source = source
        self._notices = Notices(source)
        self._lock, self._stop = threading.Lock(), threading.Event()
        self._thread = threading.Thread(target=self._follow)
        self._journal: FileIO | None = None
        self._written = self._closed = False
        self._dirty: set[int] = set()
        self._fewest_pages: int | None = None
        self._commits_seen: set[int | None] = set()
        self._transactions = 0
        self.unbroken = True

    def __enter__(self) -> Self:
        # If a transaction is under way and its journal cannot be opened, its next notice breaks the tail.
        with suppress(OSError):
            self._journal = FileIO(self._source + "-journal")
        self._first_header = read_at(self._source, 0, DATABASE_HEADER_BYTES)
        page_size = int.from_bytes(self._first_header[16:18], "big")
        self.page_size = 65536 if page_size == 1 else page_size
        self.unbroken = page_size > 0
        self._thread.start()
        return self

    def __exit__(self, *_error: object) -> None:
        self._stop.set()
        self._thread.join()
        self._break()
        self._notices.close()

    def _follow(self) -> None:
        while self.unbroken and not self._stop.is_set():
            select.select([self._notices], [], [], _WAKE_SECONDS)
            self.poll()

    def poll(self) -> None:
        """Take in all that has happened so far."""
        with self._lock:
            try:
                if self.unbroken and not all(map(self._take_in, self._notices.take())):
                    self._break()
            except OSError:  # Most often, the journal was gone before it could be opened.
                self._break()

    def pause(self) -> int | None:
        """Return a number that identifies the present pause between two transactions.

        Return None if a transaction is open, or if the tail is broken.
        """
        self.poll()
        with self._lock:
            return self._transactions if self.unbroken and self._journal is None else None

    def take_dirty(self, pages_now: int) -> list[int]:
        """Return the pages that can have been written by the transactions that ended since the last call."""
        with self._lock:
            dirty, fewest = self._dirty, self._fewest_pages
            self._dirty, self._fewest_pages = set(), pages_now  # The file may have grown again already.
        if fewest is not None:
            dirty.update(range(fewest + 1, pages_now + 1))
        return sorted(page for page in dirty if 0 < page <= pages_now)

    def accounts_for(self, header: bytes) -> bool:
        """Whether a journal was seen for each commit up to this header, and page size and journal mode are the same."""
        with self._lock:
            commits = range(commits_of(self._first_header), commits_of(header))
            return header[16:20] == self._first_header[16:20] and self._commits_seen.issuperset(commits)

    def _take_in(self, notice: Notice) -> bool:
        """Process one notice, and return whether every write is still accounted for.

        If we handle a notice late, the file that we open can be a later transaction's journal. That is still detected,
        because a later notice then finds no journal to open.
        """
        match notice, self._journal:
            case Notice.JOURNAL_CREATED, None:
                self._journal = FileIO(self._source + "-journal")
                self._written = self._closed = False
                self._transactions += 1
                return True
            case Notice.DATABASE_WRITTEN, FileIO():
                self._written = True
                # A write after the journal was closed means that a second transaction reuses the journal, and has
                # overwritten the first one's pages in it.
                return not self._closed
            case Notice.JOURNAL_CLOSED, _:
                self._closed = True
                return True
            case Notice.JOURNAL_DELETED, FileIO() as file:
                self._journal = None
                with file:
                    return os.fstat(file.fileno()).st_nlink == 0 and self._note(Journal(file))
        return False

    def _note(self, journal: Journal) -> bool:
        if not journal.valid:  # The transaction was given up early, or the journal was wiped to be used again.
            return not self._written
        self._dirty |= journal.pages
        self._commits_seen.add(journal.commits_before)
        if self._fewest_pages is None or journal.pages_before < self._fewest_pages:
            self._fewest_pages = journal.pages_before
        return journal.page_size == self.page_size

    def _break(self) -> None:
        self.unbroken = False
        if self._journal is not None:
            self._journal.close()
            self._journal = None
