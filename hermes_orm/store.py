"""What stands behind one engine: its current snapshot, and the scratch file, which outlives a refresh."""

from __future__ import annotations

import os
import sqlite3
import threading
import time
import weakref
from contextlib import closing

from .connection import Connection
from .errors import BadInput
from .facts.pricing import Pricing
from .prepared import Options, Snapshot
from .prices import Prices, load_prices
from .profiles import StrPath, absolute, locate
from .snapshot.stamp import stamp_of
from .snapshot.uris import sqlite_uri
from .snapshot.verify import explained
from .sqlite_files import closed, connect, require_recent_sqlite

SCRATCH = "brought"  # The schema under which every connection sees the scratch file.


class Store:
    """Nothing is copied before the first ``refresh()``. The files go on ``close()``, or when nothing refers to them."""

    def __init__(
        self,
        path: StrPath | None = None,
        *,
        profile: str | None = None,
        timeout: float = 30,
        snapshot_dir: StrPath | None = None,
        verify: bool = True,
        pad: bool = True,
        prices: Prices | None = None,
        reprice: bool = False,
        max_age: float | None = None,
    ) -> None:
        require_recent_sqlite()
        if max_age is not None and not (isinstance(max_age, int | float) and max_age >= 0):
            raise BadInput(f"max_age is {max_age!r}. Give a number of seconds, 0 or more.")
        if reprice and prices is None:
            raise BadInput('reprice needs prices. Give the path of a CSV file, or "published".')
        self.pricing = None if prices is None else Pricing(load_prices(prices), reprice)
        self.source, self.max_age = locate(path, profile), max_age
        self.options = Options(
            timeout, None if snapshot_dir is None else absolute(snapshot_dir), verify, pad, self.pricing
        )
        self._snapshot: Snapshot | None = None
        self._in_use: weakref.WeakSet[Snapshot] = weakref.WeakSet()
        self._confirmed = 0.0  # When the snapshot was last known to equal the source. This clock runs during sleep.
        self._is_closed = False
        self._pid = 0
        self._locks_for_this_process()

    def _locks_for_this_process(self) -> None:
        """A forked child must not wait for a lock that one of its parent's threads held."""
        if self._pid != os.getpid():
            self._refreshing, self._swapping, self._pid = threading.Lock(), threading.RLock(), os.getpid()

    @property
    def snapshot(self) -> Snapshot:
        assert self._snapshot is not None
        return self._snapshot

    def refresh(self) -> Snapshot:
        """Make sure that the snapshot holds all that the source holds now."""
        return self._catch_up(time.time())

    def is_too_old(self) -> bool:
        if self._snapshot is None:
            return True
        return self.max_age is not None and not 0 <= time.time() - self._confirmed < self.max_age

    def keep_fresh(self) -> None:
        if self.is_too_old():
            self._catch_up(time.time() - (self.max_age or 0))

    def _catch_up(self, wanted: float) -> Snapshot:
        self._locks_for_this_process()
        with self._refreshing:
            self.require_open()
            old, began = self._snapshot, time.time()
            if old is not None and wanted < self._confirmed <= began:  # Another thread did it while this one waited.
                return old
            if old is None or not self._is_unchanged(old):
                self._swap(old, Snapshot(self.source, self.options))
            self._confirmed = max(began, self.snapshot.taken.timestamp()) if self.max_age else began
            return self.snapshot

    def _is_unchanged(self, snapshot: Snapshot) -> bool:
        same = snapshot.stamp is not None and snapshot.stamp == stamp_of(self.source.resolve())
        return same and (snapshot.pid == self._pid or snapshot.copy.file.exists())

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

    def _create_scratch(self, first: Snapshot) -> None:
        self._folder, first.keeps_folder = first.copy.folder, True
        self.scratch = self._folder.path / "scratch.db"
        with explained(self.source, self.scratch):
            self.scratch.touch(0o600)
            with closing(connect(self.scratch)) as scratch:
                scratch.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL")
            # This connection keeps the file's sidecars, so that reading never needs more disk space.
            keeper = connect(f"{sqlite_uri(self.scratch)}?mode=ro")
            self._folder.before_removal(keeper.close)
            keeper.execute("PRAGMA user_version").fetchall()

    def connect(self) -> Connection:
        """Open a connection to the current snapshot."""
        if self._snapshot is None:
            self.keep_fresh()
        self._locks_for_this_process()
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
        if self._is_closed or (self._snapshot is not None and self._folder.removed):
            raise closed(self.source)

    def close(self) -> None:
        self._locks_for_this_process()
        with self._swapping:
            self._is_closed = True
        for snapshot in list(self._in_use):
            snapshot.close()
        if self._snapshot is not None:
            self._folder.remove()
