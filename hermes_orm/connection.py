"""The connection that engines use: it fills facts as statements need them, and any thread may close it."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from . import sqlite_files
from .facts.groups import groups_named
from .facts.views import VIEWS

# The views that work are temporary ones. Those in the schema "main" are only there to be listed.
_LISTED_VIEW = re.compile(rf"""('[^']*')|(?<![\w.])["`[]?main["`\]]?(?=\.["`[]?(?:{"|".join(VIEWS)})\b)""", re.I)


class Connection(sqlite_files.Connection):
    """``sqlite3`` crashes if a connection is closed while a statement runs, so every call here holds a lock."""

    snapshot: Any  # The ``prepared.Snapshot`` that made it.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self.pid = os.getpid()
        self.is_closed = self.is_lent = False
        self._lock = threading.RLock()
        self._calls_under_way = 0
        self._attached: set[str] = set()
        super().__init__(*arguments, **options)

    def cursor(self, factory: Any = None) -> Any:
        return self.guarded(super().cursor, factory or Cursor)

    def execute(self, statement: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(statement, parameters)

    def create_function(self, *arguments: Any, **options: Any) -> None:
        create = super().create_function
        self.guarded(lambda: create(*arguments, **options))

    def commit(self) -> None:
        self.unless_closed(super().commit)

    def rollback(self) -> None:
        self.unless_closed(super().rollback)

    def close(self) -> None:
        if self.is_closed or self.pid != os.getpid():  # After a fork, the lock's holder may not exist.
            return
        self.is_closed = True
        self.stop()
        with self._lock:
            if not self._calls_under_way:  # Otherwise a signal's handler called us, and that call will close.
                self._let_go()

    def stop(self) -> None:
        """End the statement that is running, if one is."""
        with suppress(sqlite3.ProgrammingError):
            self.interrupt()

    def _let_go(self) -> None:
        super().close()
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
                cause = sqlite_files.real_failure(error)
                if self.is_closed and isinstance(cause, sqlite3.Error):
                    raise sqlite_files.closed(self.snapshot.source) from None
                if (explained := self.snapshot.explain(cause, statement)) is error:
                    raise
                raise explained from None
            finally:
                self._calls_under_way -= 1
                if self.is_closed and not self._calls_under_way:
                    self._let_go()

    def prepare_for(self, statement: str) -> str:
        """Fill and attach the facts that a statement names, and return it as it is to be run."""
        groups = groups_named(statement)
        if not groups or not self.snapshot.is_padded or statement.startswith(("PRAGMA main.", "PRAGMA temp.")):
            return statement
        for group in sorted(groups - self._attached):
            self.snapshot.fill(group)
            self.guarded(self.snapshot.facts.attach, self, group)
            self._attached.add(group)
        if "main" not in statement.lower():
            return statement
        return _LISTED_VIEW.sub(lambda found: found[1] or "temp", statement)


class Cursor(sqlite3.Cursor):
    connection: Connection

    def execute(self, statement: str, parameters: Any = (), /) -> Any:
        statement = self.connection.prepare_for(statement)
        return self.connection.guarded(super().execute, statement, parameters, statement=statement)

    def executemany(self, statement: str, rows: Any, /) -> Any:
        return self.connection.guarded(super().executemany, self.connection.prepare_for(statement), rows)

    def fetchone(self) -> Any:
        return self.connection.guarded(super().fetchone)

    def fetchmany(self, size: int | None = None) -> Any:
        return self.connection.guarded(super().fetchmany, self.arraysize if size is None else size)

    def fetchall(self) -> Any:
        return self.connection.guarded(super().fetchall)

    def __next__(self) -> Any:
        return self.connection.guarded(super().__next__)

    def close(self) -> None:
        self.connection.unless_closed(super().close)
