"""One instant of a Hermes database, ready to be queried: copy, verify, reflect, identify, pad."""

from __future__ import annotations

import os
import sqlite3
import time
import weakref
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy.exc import DBAPIError

from ..facts import views
from ..facts.functions import functions
from ..facts.groups import Facts
from ..facts.pricing import Pricing
from ..facts.sqlite_files import closed, connect, connect_to_write, read_only_uri, real_failure
from ..models.loading import Question
from ..profiles import profile_name
from ..schema import indexes
from ..schema.compare import lost_columns
from ..schema.identify import reflect, reflecting_engine, require_hermes_tables
from ..schema.pad import absent_columns, pad
from ..schema.shape import read_shape
from ..snapshot.folder import Folder
from ..snapshot.forks import Work, lock_for
from ..snapshot.freelist import free_pages_set_aside
from ..snapshot.stamp import stamp_of
from ..snapshot.taking import early_copy_of, taking
from ..snapshot.verify import checking_pages
from .connection import SnapshotConnection
from .statement_errors import explain

_Connections = weakref.WeakKeyDictionary[SnapshotConnection, None]


@dataclass(frozen=True)
class Options:
    timeout: float = 30
    place: Path | None = None
    verify: bool = True
    pad: bool = True
    pricing: Pricing | None = None
    cache: bool = True


class Snapshot:
    """The private file that holds one instant of ``source``, with its facts and its connections.

    This class copies one Hermes database. Its subclasses combine every profile, or copy a SQLite warehouse.
    """

    view_names: Collection[str] = views.VIEWS.keys()
    hidden_names: Collection[str] = ()  # Tables that tools are not shown.

    def __init__(self, source: Path, options: Options) -> None:
        self.source, self.is_padded = source, options.pad
        # The snapshot holds everything that was committed before this time. This is the wall clock, because a monotonic
        # clock stops while the machine sleeps.
        self._confirmed = time.time()
        self.is_retired = False  # A newer snapshot has taken its place.
        # True if the scratch file is in this snapshot's folder, which must then outlive the snapshot.
        self.keeps_folder = False
        self.pid = os.getpid()
        self._connections: _Connections = weakref.WeakKeyDictionary()
        self._lock = lock_for(Work.BOOKKEEPING)
        self._take(options)
        self.folder.before_removal(partial(_close_all, self._connections))

    def _take(self, options: Options) -> None:
        self.stamp = self._stamp_now()
        if early := early_copy_of(self.source):  # Hermes may have written since that copy began.
            self.stamp, self._confirmed = early.stamp, early.began
        with taking(self.source, timeout=options.timeout, place=options.place) as taken:
            self.file, self.folder, self.had_search_twice = taken
            self.taken = datetime.now(UTC)
            self._prepare(options.verify)
        self.require_open = partial(require_folder, self.source, self.folder)
        self.facts = Facts(
            self.file,
            options.pricing,
            self.require_open,
            cached=options.cache,
            source=self.source,
            origin=profile_name(self.source),
        )
        # Padding adds every column that the file lacks. Only the schema version tells whether the file is merely
        # older than a column, or has lost it.
        self.lost = lost_columns(self.shape) if options.pad and self.shape.version else []
        self.absent = {(column.table.name, column.name) for column in absent_columns(self.reflected)}

    def _stamp_now(self) -> str | None:
        """Return the source's stamp, a text that changes with every commit, or None if no reliable one can be made."""
        return stamp_of(self.source)

    def _functions(self) -> dict[str, Callable[..., Any]]:
        return functions()

    def _temporary_views(self) -> Sequence[str]:
        return views.temporary_views() if self.is_padded else ()

    def _release(self) -> None:
        """Free whatever the snapshot holds outside its folder. Only a subclass has anything to free."""

    def parts(self) -> Sequence[Snapshot]:
        """Return the snapshots of single files that make up this one, so that their schemas can be checked."""
        return [self]

    def never_recorded(self) -> set[tuple[str, str]]:
        """Return the columns, as (table, column), that every file behind this snapshot lacks."""
        absent = [part.absent for part in self.parts()]
        return set.intersection(*absent) if absent else set()

    def not_kept(self, connection: sqlalchemy.Connection, statement: Any, read: Iterable[tuple[str, str]]) -> set[str]:
        """Return the ``table.column`` names that a statement needs and that a warehouse has not kept.

        ``read`` lists further columns that the statement loads without naming them. Hermes' own file has everything.
        """
        return set()

    def check(self, connection: sqlalchemy.Connection, sql: str, context: Any) -> None:
        """Called before each statement. A warehouse's snapshot objects if the statement needs what was not kept."""

    def _prepare(self, verify: bool) -> None:
        file = self.file
        with free_pages_set_aside(file), writing(file) as connection:
            self.reflected = reflect(connection)
            require_hermes_tables(self.reflected, self.source)
            with checking_pages(self.source, file, self.reflected.tables) if verify else nullcontext():
                self.shape = read_shape(connection)
                if self.is_padded:
                    pad(connection, self.reflected)
                    indexes.create_needed(connection, trust_hermes=not verify)
                    views.list_in_schema(connection)
            if verify:
                indexes.rebuild_copied(connection, self.source, self.reflected.tables, has_ours=self.is_padded)

    def is_current_at(self, moment: float) -> bool:
        """Whether it is sure to hold all that was committed before ``moment``, in Unix seconds."""
        now = time.time()
        if moment < self._confirmed <= now:  # A clock that was set back proves nothing.
            return True
        if self.stamp is None or self.stamp != self._stamp_now():
            return False
        self._confirmed = now
        return True

    def is_gone_with_parent(self) -> bool:
        """Whether this is a forked child, and the parent has since closed or refreshed."""
        return self.pid != os.getpid() and not self.file.exists()

    def connect(self, scratch: str, facts: Facts | None = None) -> SnapshotConnection:
        """Open a connection that can only read. ``scratch`` is the statement that attaches the scratch file.

        It sees the facts of every family, unless it is given others.
        """
        self.require_open()
        with self._explaining():
            connection: SnapshotConnection = connect(
                read_only_uri(self.file), self._functions(), self.require_open, SnapshotConnection
            )
        connection.snapshot, connection.is_lent = self, True
        connection.facts, connection.scratch = facts or self.facts, scratch
        with self._lock:
            self._connections[connection] = None
        for statement in (scratch, *self._temporary_views(), "PRAGMA query_only=ON"):
            connection.guarded(sqlite3.Connection.execute, connection, statement)
        return connection

    def fill(self, group: str, facts: Facts | None = None) -> None:
        with self._explaining():
            (facts or self.facts).fill(group)

    def facts_for(self, question: Question, groups: frozenset[str]) -> Facts:
        with self._explaining():
            return self.facts.for_question(question, groups)

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise explain(real_failure(error), self) from None

    def lend(self, connection: SnapshotConnection) -> bool:
        """Mark a connection as in use, and return True. Return False if it is closed, or this snapshot is retired."""
        with self._lock:
            connection.is_lent = not (connection.is_closed or self.is_retired)
            return connection.is_lent

    def take_back(self, connection: SnapshotConnection) -> bool:
        """Mark a connection as idle, and return whether it is worth keeping. If not, the caller closes it."""
        with self._lock:
            connection.is_lent = False
            return not self.is_retired

    def retire(self) -> None:
        """Mark the snapshot as replaced, and close its idle connections.

        Its files are deleted once the last connection has closed.
        """
        with self._lock:
            self.is_retired = True
            idle = [connection for connection in self._connections if not connection.is_lent]
        for connection in idle:
            connection.close()
        self._remove_if_unused()

    def forget(self, connection: SnapshotConnection) -> None:
        """Each connection calls this once it is closed."""
        with self._lock:
            self._connections.pop(connection, None)
        self._remove_if_unused()
        self.folder.finish_removal()

    def _remove_if_unused(self) -> None:
        with self._lock:
            # A forked child must not delete its parent's files.
            if not self.is_retired or self._connections or self.pid != os.getpid():
                return
        self._release()
        if not self.keeps_folder:
            self.folder.remove()
            return
        with suppress(OSError):  # A file that cannot be deleted now is deleted later, with the folder.
            for file in list(self.folder.path.glob(f"{self.file.stem}.*")):
                file.unlink(missing_ok=True)

    def close(self) -> None:
        # This stops any filling of facts, whose files must be closed before they can be removed.
        self.folder.removed = True
        with self.facts.lock:
            _close_all(self._connections)
            self.folder.remove()


def require_folder(source: Path, folder: Folder) -> None:
    if folder.removed:
        raise closed(source)


def _close_all(connections: _Connections) -> None:
    for reference in connections.keyrefs():  # ``keyrefs`` returns a list, so other threads may connect during the loop.
        if (connection := reference()) is not None:
            connection.close()


@contextmanager
def writing(file: Path) -> Iterator[sqlalchemy.Connection]:
    with closing(connect_to_write(file)) as raw:
        raw.executescript("PRAGMA locking_mode=EXCLUSIVE")
        try:
            with reflecting_engine(raw).connect() as connection:
                yield connection
        except DBAPIError as error:
            raise real_failure(error.orig or error) from None
