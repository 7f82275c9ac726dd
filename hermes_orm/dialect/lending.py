"""How an engine hands out connections: each transaction begins on the current snapshot, and stays on it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from functools import cache
from typing import Any

import sqlalchemy
from sqlalchemy import Engine, QueuePool, event
from sqlalchemy.dialects.sqlite.base import SQLiteExecutionContext
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

from ..connection import Connection
from ..errors import HermesError
from ..store import Store

_AT_ONCE_SECONDS = 0.1  # A transaction that begins this soon after its checkout needs no second look at the file.


@cache
def unlimited(pool: type[QueuePool]) -> type[QueuePool]:
    """The pool with no default limit on its connections: readers of a private file need not wait for each other."""

    def __init__(self: QueuePool, creator: Any, max_overflow: int = -1, **options: Any) -> None:
        pool.__init__(self, creator, max_overflow=max_overflow, **options)

    return type(pool.__name__, (pool,), {"__init__": __init__, "__module__": pool.__module__})


def ours(dbapi_connection: Any) -> Connection | None:
    """Our connection, which an async engine keeps inside two wrappers. None once those have let it go."""
    while not isinstance(dbapi_connection, Connection | None):
        dbapi_connection = dbapi_connection._connection
    return dbapi_connection


class ExecutionContext(SQLiteExecutionContext):
    def create_cursor(self) -> Any:
        """Begin the transaction before the cursor is made, not after, since beginning can replace the connection."""
        if not self.root_connection.in_transaction():
            self.root_connection._autobegin()
            self._dbapi_connection = self.root_connection.connection
        return super().create_cursor()

    def create_server_side_cursor(self) -> Any:
        return self._dbapi_connection.cursor(server_side=True)  # Only an async engine has these.


def listen(engine: Engine, store: Store, wait_for: Callable[[Callable[[], None]], None]) -> None:
    def is_current(dbapi_connection: object) -> bool:
        if store.is_too_old():
            wait_for(store.keep_fresh)
        connection = ours(dbapi_connection)
        # SQLite connections must not cross a fork, so a child process makes its own.
        return connection is not None and connection.pid == os.getpid() and connection.snapshot.lend(connection)

    @event.listens_for(engine, "checkout")
    def lend(dbapi_connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        notes: Any = entry.record_info
        if not notes.pop("is_replacement", False) and not is_current(dbapi_connection):
            notes["is_replacement"] = True  # The pool tries only once more, so that one must not be turned down.
            raise DisconnectionError("The connection is to an earlier snapshot, or belongs to the parent process.")
        entry.info["lent_at"] = time.monotonic()

    @event.listens_for(engine, "checkin")
    def take_back(dbapi_connection: object, entry: ConnectionPoolEntry) -> None:
        (entry.record_info or {}).pop("is_replacement", None)
        if (connection := ours(dbapi_connection)) and connection.pid == os.getpid():
            connection.snapshot.take_back(connection)

    @event.listens_for(engine, "begin")
    def begin(connection: sqlalchemy.Connection) -> None:
        is_just_lent = time.monotonic() - connection.info.pop("lent_at", -1.0) < _AT_ONCE_SECONDS
        if not is_just_lent and not is_current(connection.connection.dbapi_connection):
            connection.invalidate()  # SQLAlchemy then takes another.

    @event.listens_for(engine, "handle_error")
    def pass_on(context: ExceptionContext) -> None:
        if isinstance(context.original_exception, KeyboardInterrupt | SystemExit):
            context.is_disconnect = False  # The statement has stopped, and the connection is as good as before.
        elif isinstance(context.original_exception, HermesError | OSError) and context.execution_context is None:
            store.require_open()
            if context.connection is None or not context.connection.in_transaction():
                raise context.original_exception  # A refresh failed. SQLAlchemy would blame the statement.
