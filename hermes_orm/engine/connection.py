"""The connection that engines use: it fills facts as statements need them, and any thread may close it."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
from collections.abc import Callable
from typing import Any

from ..facts import sqlite_files
from ..facts.groups import Facts
from ..models.loading import Question
from ..snapshot.forks import Work, lock_for
from ..statements.sql_tokens import with_other_schema
from .statement_errors import explain, hide_values

# Matches the PRAGMAs with which SQLAlchemy reflects a table. They name tables, but need no facts.
_REFLECTION = re.compile(r'PRAGMA "?(main|temp)"?\.')
# A fork must wait for each connection's lock, and finds the locks through weak references. When the garbage collector
# frees a connection, it clears those references first and closes the connection afterwards. This set keeps each lock
# alive until its connection is closed, so that a fork in between still waits.
_locks_of_open_handles: set[threading.RLock] = set()


class SnapshotConnection(sqlite_files.PrivateConnection):
    """``sqlite3`` crashes if a connection is closed while a statement runs, so every call here holds a lock."""

    snapshot: Any  # The ``Snapshot`` that made it.
    facts: Facts  # The files of facts that it attaches as statements need them.
    scratch: str  # The statement with which it attached the scratch file.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.pid = os.getpid()
        self.is_closed = self.is_lent = False
        self._lock = lock_for(Work.QUERYING)
        self._calls_under_way = 0
        self._attached: set[str] = set()
        self._functions: list[tuple[tuple[Any, ...], dict[str, Any]]] = []  # The arguments of ``create_function``.
        self._for_questions: dict[Facts, SnapshotConnection] = {}
        self._has_handle = False  # SQLite's own connection is open.
        self._handle_lock = threading.RLock()  # Interrupting a handle while it is being freed would crash too.
        super().__init__(*arguments, **options)
        self._has_handle = True
        _locks_of_open_handles.add(self._lock)

    def cursor(self, factory: Any = None) -> Any:
        return self.guarded(super().cursor, factory or Cursor)

    def execute(self, statement: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(statement, parameters)

    def executescript(self, script: str, /) -> Any:
        return self.cursor().executescript(script)

    def create_function(self, *arguments: Any, **options: Any) -> None:
        create = super().create_function
        self.guarded(lambda: create(*arguments, **options))
        self._functions.append((arguments, options))

    def for_question(self, question: Question, statement: str) -> SnapshotConnection:
        """Return the connection on which to run a statement that stays within ``question``.

        It is this one, or a second one that sees only the question's families. The second is never in a pool, so no
        other statement can get a partial answer from it. It closes when this one does.
        """
        if self.is_closed or not self.unattached_groups(statement):
            return self
        facts = self.snapshot.facts_for(question, self.facts.groups_named(statement))
        if facts is self.facts:
            return self
        if facts not in self._for_questions:
            other = self._for_questions[facts] = self.snapshot.connect(self.scratch, facts)
            for arguments, options in self._functions:
                other.create_function(*arguments, **options)
        return self._for_questions[facts]

    def commit(self) -> None:
        self.unless_closed(super().commit)

    def rollback(self) -> None:
        self.unless_closed(super().rollback)

    def close(self) -> None:
        # In a forked child, leave the parent's connection alone: its lock may be held by a thread that does not exist
        # here.
        if self.pid != os.getpid():
            return
        self.abandon()
        for other in list(self._for_questions.values()):
            other.close()
        with self._lock:
            # If a call is under way, we are in a signal handler that interrupted it. ``guarded`` then closes the handle
            # when that call ends.
            if not self._calls_under_way:
                self._close_handle()

    def abandon(self) -> None:
        """End the statement that is running and refuse any more, without waiting for it."""
        self.is_closed = True
        with self._handle_lock:
            if self._has_handle:
                self.interrupt()

    def _close_handle(self) -> None:
        with self._handle_lock:
            if not self._has_handle:
                return
            self._has_handle = False
            # Drop our references to the user's SQL functions, so that the next line frees them while the locks are
            # held.
            self._functions.clear()
            super().close()
        _locks_of_open_handles.discard(self._lock)
        if hasattr(self, "snapshot"):
            self.snapshot.forget(self)

    def unless_closed(self, call: Callable[[], None]) -> None:
        if self.pid == os.getpid():
            with self._lock:
                if not self.is_closed:
                    call()

    def guarded(self, call: Callable[..., Any], *arguments: Any, statement: str = "") -> Any:
        """Make a call into SQLite, and raise our own errors for what goes wrong there."""
        with self._lock:
            if self.is_closed:
                raise sqlite_files.closed(self.snapshot.source)
            self._calls_under_way += 1
            try:
                return call(*arguments)
            except sqlite3.Error as error:
                cause = sqlite_files.real_failure(error, self)
                hide_values(error, statement)
                if self.is_closed and isinstance(cause, sqlite3.Error):
                    raise sqlite_files.closed(self.snapshot.source) from None
                if (explained := explain(cause, self.snapshot, statement)) is error:
                    raise
                raise explained from None
            finally:
                self._calls_under_way -= 1
                if self.is_closed and not self._calls_under_way:
                    self._close_handle()

    def unattached_groups(self, statement: str) -> frozenset[str]:
        """The groups of facts that a statement needs, and that this connection cannot see yet."""
        if not self.snapshot.is_padded or _REFLECTION.match(statement):
            return frozenset()
        return frozenset(self.facts.groups_named(statement) - self._attached)

    def prepare_for(self, statement: str) -> str:
        """Fill and attach the facts that a statement names, and return it as it is to be run."""
        if not self.snapshot.is_padded or _REFLECTION.match(statement):
            return statement
        for group in sorted(self.unattached_groups(statement)):
            self.snapshot.fill(group, self.facts)
            self.guarded(self.facts.attach, self, group)
            self._attached.add(group)
        # The views in "main" are placeholders for tools to list, so redirect to the real ones in "temp".
        return with_other_schema(statement, self.snapshot.view_names, to="temp")


class Cursor(sqlite3.Cursor):
    connection: SnapshotConnection
    _statement = ""

    def execute(self, statement: str, parameters: Any = (), /) -> Any:
        return self._begin(super().execute, statement, parameters)

    def executemany(self, statement: str, rows: Any, /) -> Any:
        return self._begin(super().executemany, statement, rows)

    def executescript(self, script: str, /) -> Any:
        return self._begin(super().executescript, script)

    def _begin(self, run: Callable[..., Any], statement: str, *parameters: Any) -> Any:
        self._statement = self.connection.prepare_for(statement)
        return self.connection.guarded(run, self._statement, *parameters, statement=self._statement)

    def fetchone(self) -> Any:
        return self.connection.guarded(super().fetchone, statement=self._statement)

    def fetchmany(self, size: int | None = None) -> Any:
        size = self.arraysize if size is None else size
        return self.connection.guarded(super().fetchmany, size, statement=self._statement)

    def fetchall(self) -> Any:
        return self.connection.guarded(super().fetchall, statement=self._statement)

    def __next__(self) -> Any:
        return self.connection.guarded(super().__next__, statement=self._statement)

    def close(self) -> None:
        self.connection.unless_closed(super().close)
