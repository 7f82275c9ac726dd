"""Holds one engine's current snapshot, and its scratch file.

The scratch file holds the tables that the user adds with ``bring``. It is separate, so that they outlive a refresh.
"""

from __future__ import annotations

import copy
import logging
import os
import sqlite3
import time
import weakref
from contextlib import closing
from pathlib import Path
from typing import Protocol

from sqlalchemy import URL

from ..errors import BadInput, HermesError
from ..facts.sqlite_files import closed, connect
from ..profiles import profile_name
from ..snapshot.forks import Work, lock_for
from ..snapshot.uris import sqlite_uri
from ..snapshot.verify import explained
from .connection import SnapshotConnection
from .snapshot import Options, Snapshot

SCRATCH = "brought"  # The schema under which every connection sees the scratch file.


class Subject(Protocol):
    """What snapshots are taken of: one file, every profile, or a warehouse."""

    path: Path
    name: str
    url: URL  # The ``hermes://`` URL that stands for it.
    is_one_file: bool  # It is one profile's ``state.db``.
    is_every_profile: bool  # Its snapshot combines several profiles' files, for which some SQL is spelt differently.
    is_warehouse: bool

    def snapshot(self, options: Options) -> Snapshot: ...


class OneFile:
    is_one_file, is_every_profile, is_warehouse = True, False, False

    def __init__(self, path: Path) -> None:
        self.path, self.name, self.url = path, profile_name(path), URL.create("hermes", database=str(path))

    def snapshot(self, options: Options) -> Snapshot:
        return Snapshot(self.path, options)


class Store:
    """Holds the current snapshot of a ``Subject``, and replaces it when it is out of date.

    Nothing is copied until a snapshot is first needed. The files are deleted on ``close()``, or when nothing refers to
    them any more.
    """

    def __init__(self, subject: Subject, options: Options, max_age: float | None = None) -> None:
        if max_age is not None and not (isinstance(max_age, int | float) and max_age >= 0):
            raise BadInput(f"max_age is {max_age!r}. Give a number of seconds, 0 or more.")
        if not subject.is_one_file and not options.pad:
            raise BadInput("pad=False shows the schema of one file as it is. Leave it out, or open one profile.")
        self.subject, self.options, self.max_age = subject, options, max_age
        self.name, self.is_one_file = subject.name, subject.is_one_file
        self.source, self.pricing = subject.path, options.pricing
        self._snapshot: Snapshot | None = None
        self._in_use: weakref.WeakSet[Snapshot] = weakref.WeakSet()
        self._failure: Exception | None = None  # The error of the latest refresh, if it failed.
        self._is_closed = False
        self._refreshing = lock_for(Work.REFRESHING)
        self._swapping = lock_for(Work.CONNECTING)  # Nobody connects to a snapshot while it is replaced or closed.

    @property
    def has_snapshot(self) -> bool:
        return self._snapshot is not None

    @property
    def snapshot(self) -> Snapshot:
        assert self._snapshot is not None
        return self._snapshot

    def refresh(self) -> None:
        """Make sure that the snapshot holds all that the source holds now."""
        self._catch_up(time.time())

    def keep_fresh(self) -> None:
        """Take the first snapshot, or a new one if ``max_age`` calls for it."""
        self._catch_up(self._oldest_allowed())

    def is_fresh(self) -> bool:
        """Whether ``keep_fresh`` has nothing to do. This never waits for another thread."""
        return self._is_current_at(self._oldest_allowed())

    def _oldest_allowed(self) -> float | None:
        return None if self.max_age is None else time.time() - self.max_age

    def _is_current_at(self, moment: float | None) -> bool:
        """Whether there is a snapshot with all that was committed before ``moment``. For None, any will do."""
        self.require_open()
        snapshot = self._snapshot
        if snapshot is None or snapshot.is_gone_with_parent():
            return False
        return moment is None or snapshot.is_current_at(moment)

    def _catch_up(self, moment: float | None) -> None:
        earlier_failure = self._failure
        if self._is_current_at(moment):
            return
        with self._refreshing:
            if self._is_current_at(moment):  # Another thread did it while this one waited.
                return
            if self._failure is not None and self._failure is not earlier_failure:
                # The refresh that this thread waited for has failed. Share its error, or each waiting thread would try
                # again and wait out the timeout.
                raise copy.copy(self._failure)
            try:
                self._swap(self._snapshot, self.subject.snapshot(self.options))
            except (HermesError, OSError) as error:
                self._failure = copy.copy(error)  # A copy has no traceback, which would keep many objects alive.
                raise
            self._failure = None

    def _swap(self, old: Snapshot | None, new: Snapshot) -> None:
        try:
            with self._swapping:
                self.require_open()
                if old is None:
                    self._create_scratch(new)
                self._snapshot = new
                self._in_use.add(new)
        except BaseException:
            new.close()
            raise
        if old is not None:
            old.retire()
        if new.lost and (old is None or new.lost != old.lost):
            logging.getLogger("hermes_orm").warning(
                "%r lacks columns that its schema version must have, so statements that rest on them will fail: %s. "
                "Run `hermes-orm drift` on it.",
                str(self.source),
                ", ".join(new.lost),
            )

    def _create_scratch(self, first: Snapshot) -> None:
        self._folder, first.keeps_folder = first.folder, True
        self._owner_pid = os.getpid()
        self.scratch = self._folder.path / "scratch.db"
        with explained(self.source, self.scratch):
            self.scratch.touch(0o600)
            with closing(connect(self.scratch)) as scratch:
                scratch.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL")
            # While this connection is open, SQLite keeps the -wal and -shm files. So a reader never has to create them,
            # which would fail on a full disk.
            keeper = connect(f"{sqlite_uri(self.scratch)}?mode=ro")
            self._folder.before_removal(keeper.close)
            keeper.execute("PRAGMA user_version").fetchall()

    def connect(self) -> SnapshotConnection:
        """Open a connection to the current snapshot."""
        self._catch_up(None)
        with self._swapping:
            self.require_open()
            return self.snapshot.connect(f"ATTACH '{sqlite_uri(self.scratch)}?mode=ro' AS {SCRATCH}")

    def connect_scratch(self) -> sqlite3.Connection:
        """Open a connection that writes the scratch file, and cannot see the snapshot."""
        self.require_open()
        connection: sqlite3.Connection = connect(self.scratch)
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA busy_timeout=3600000")
        return connection

    def require_open(self) -> None:
        if self._is_closed or (self._snapshot is not None and self._is_removed()):
            raise closed(self.source)

    def _is_removed(self) -> bool:
        """Whether ``remove_copies()`` was called or, in a forked child, whether the parent has closed."""
        return self._folder.removed or (self._owner_pid != os.getpid() and not self.scratch.exists())

    def close(self) -> None:
        with self._swapping:
            self._is_closed = True
        # The scratch file goes last, since the connections to every snapshot have it open.
        for snapshot in sorted(self._in_use, key=lambda snapshot: snapshot.keeps_folder):
            snapshot.close()
        if self._snapshot is not None:
            self._folder.remove()
