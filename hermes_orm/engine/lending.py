"""How an engine hands out connections: each transaction begins on the current snapshot, and stays on it."""

from __future__ import annotations

import os
import time
import weakref
from functools import cache
from typing import TYPE_CHECKING, Any

from sqlalchemy import Connection, Engine, Pool, QueuePool, event
from sqlalchemy.dialects.sqlite.base import SQLiteExecutionContext
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry

from ..errors import HermesError
from .connection import SnapshotConnection
from .lazy_loads import question_of
from .snapshot import Snapshot

if TYPE_CHECKING:
    from .dialect import HermesDialect

_engines: weakref.WeakSet[Engine] = weakref.WeakSet()
# A forked child keeps its parent's pools here. If they were garbage-collected, they would close the parent's
# connections.
_parents_pools: list[Pool] = []
# A checkout checks that the snapshot is fresh. A transaction that begins within this time does not check again.
_AT_ONCE_SECONDS = 0.1


@cache
def unlimited_pool(pool: type[QueuePool]) -> type[QueuePool]:
    """Return a subclass of the pool with no default limit on connections. Readers of a snapshot need not queue."""

    def __init__(self: QueuePool, creator: Any, max_overflow: int = -1, **options: Any) -> None:
        pool.__init__(self, creator, max_overflow=max_overflow, **options)

    return type(pool.__name__, (pool,), {"__init__": __init__, "__module__": pool.__module__})


def snapshot_connection(dbapi_connection: Any) -> SnapshotConnection | None:
    """Return the ``SnapshotConnection`` behind a DBAPI connection. An async engine keeps it inside two wrappers."""
    return (
        dbapi_connection
        if isinstance(dbapi_connection, SnapshotConnection | None)
        else dbapi_connection.driver_connection.snapshot_connection
    )


def snapshot_of(connection: Connection) -> Snapshot:
    """The snapshot that a connection's transaction sees."""
    if not connection.in_transaction():
        connection.begin()  # Beginning can replace the driver's connection.
    lent: Any = snapshot_connection(connection.connection.dbapi_connection)
    snapshot: Snapshot = lent.snapshot
    return snapshot


class ExecutionContext(SQLiteExecutionContext):
    def create_cursor(self) -> Any:
        """Begin the transaction before the cursor is made, not after, since beginning can replace the connection."""
        if not self.root_connection.in_transaction():
            self.root_connection._autobegin()
        connection = self.root_connection.connection.dbapi_connection
        # An async engine's connection is wrapped, so it fails this test and always gets the facts of every family.
        if isinstance(connection, SnapshotConnection) and self.compiled is not None:
            sql = self.compiled.string
            if question := question_of(self.execution_options, sql):
                return connection.for_question(question, sql).cursor()
        return super().create_cursor()

    def create_server_side_cursor(self) -> Any:
        return self.root_connection.connection.cursor(server_side=True)  # Only an async engine has these.


def _keep_fresh(dialect: HermesDialect) -> None:
    if not dialect.store.is_fresh():
        dialect.wait_for(dialect.store.keep_fresh)


def _claim(dbapi_connection: object, dialect: HermesDialect) -> bool:
    """Mark a connection as in use, if it is to the current snapshot. Return whether it is."""
    connection = snapshot_connection(dbapi_connection)
    if connection is None or connection.pid != os.getpid():  # SQLite connections must not cross a fork.
        return False
    return connection.snapshot is dialect.store.snapshot and bool(connection.snapshot.lend(connection))


def begin(lent: Any, dialect: HermesDialect) -> None:
    """Move a connection that a program holds to the current snapshot. ``lent`` is the pool's proxy for it.

    The dialect's ``do_begin`` calls this. A listener for SQLAlchemy's "begin" event could not do the job, because
    once a listener has raised, that connection never begins a transaction again.
    """
    is_just_lent = time.monotonic() - lent.info.pop("lent_at", -1.0) < _AT_ONCE_SECONDS
    if not is_just_lent:
        _keep_fresh(dialect)
    entry = lent._connection_record
    if entry is not None and not _claim(lent.dbapi_connection, dialect):  # A detached connection has no entry.
        entry.invalidate()
        # The pool replaces a connection in the same way when a checkout fails.
        lent.dbapi_connection = entry.get_connection()


def listen(engine: Engine, dialect: HermesDialect) -> None:
    if not engine.dialect.is_async:
        _hook_forks()
        _engines.add(engine)

    @event.listens_for(engine, "checkout")
    def lend(dbapi_connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
        notes: Any = entry.record_info
        if not notes.pop("is_replacement", False):  # The pool tries only twice, so a replacement must be accepted.
            _keep_fresh(dialect)
            if not _claim(dbapi_connection, dialect):
                notes["is_replacement"] = True
                raise DisconnectionError("The connection is to an earlier snapshot, or belongs to the parent process.")
        entry.info["lent_at"] = time.monotonic()

    @event.listens_for(engine, "checkin")
    def take_back(dbapi_connection: object, entry: ConnectionPoolEntry) -> None:
        (entry.record_info or {}).pop("is_replacement", None)
        connection = snapshot_connection(dbapi_connection)
        if connection and connection.pid == os.getpid() and not connection.snapshot.take_back(connection):
            # Closing the last connection to an old snapshot deletes its large file, which can be slow.
            dialect.run_in_background(connection.close)

    @event.listens_for(engine, "handle_error")
    def pass_on(context: ExceptionContext) -> None:
        if isinstance(context.original_exception, KeyboardInterrupt | SystemExit):
            context.is_disconnect = False  # The statement has stopped, and the connection is as good as before.
        elif isinstance(context.original_exception, HermesError | OSError) and context.execution_context is None:
            dialect.store.require_open()
            if context.connection is None or not context.connection.in_transaction():
                # A refresh failed. Raise its error as it is, because SQLAlchemy would wrap it as an error of the
                # statement.
                raise context.original_exception


def _give_child_new_pools() -> None:
    """Replace every pool in a forked child, because another thread of the parent may have held a pool's lock."""
    for engine in list(_engines):
        _parents_pools.append(engine.pool)
        engine.pool = engine.pool.recreate()


@cache
def _hook_forks() -> None:
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_give_child_new_pools)
