"""Transactions on PostgreSQL as people run it: behind a pooler, with any ``DateStyle``, and in any schema.

A pooler hands the server's connection to another client after each transaction, so nothing set here outlasts one.
"""

from __future__ import annotations

import logging
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any

from sqlalchemy import Connection, Engine, event, text

from ...models import stored_tables as tables
from . import waiting

# psycopg reads times only in ISO's style, and a server with fewer digits would round costs and times as it sends them.
_SETTINGS = ("SET LOCAL DateStyle = ISO", "SET LOCAL extra_float_digits = 3")
_SCHEMA_FIRST = text(
    "SELECT set_config('search_path', concat_ws(', ', quote_ident(:schema), "
    "nullif(current_setting('search_path'), '')), true)"
)
_NO_STREAMING: dict[str, Any] = {"stream_results": False, "yield_per": None}
_SAVED_THRESHOLD = "hermes_orm.prepare_threshold"
# A laptop that falls asleep during a sync would keep its locks. These settings make the server end a silent client's
# transaction after half the time that other syncs wait. The idle timeout covers silence between statements, and the TCP
# settings cover silence in the middle of one.
_LIMIT_SILENCE = text(
    """SELECT pg_backend_pid(), set_config('idle_in_transaction_session_timeout', :milliseconds, true),
              set_config('tcp_user_timeout', :milliseconds, true),
              set_config('tcp_keepalives_idle', '60', true), set_config('tcp_keepalives_interval', '20', true)"""
)
_log = logging.getLogger("hermes_orm")


def set_up_transactions(user: Engine | Connection) -> None:
    """Apply our settings to each transaction of a connection or an engine.

    Never pass a caller's own engine, which would keep the listeners. Pass a copy from ``execution_options()``.
    """
    event.listen(user, "begin", _begin)
    event.listen(user, "commit", _end)
    event.listen(user, "rollback", _end)


def _begin(connection: Connection) -> None:
    # Stop psycopg from preparing repeated statements, which would outlast the transaction on the server.
    if connection.dialect.driver == "psycopg":
        driver: Any = connection.connection.driver_connection
        connection.info.setdefault(_SAVED_THRESHOLD, driver.prepare_threshold)
        driver.prepare_threshold = None
    for setting in (*_SETTINGS, f"SET LOCAL lock_timeout = {_milliseconds(waiting.WAIT_SECONDS)}"):
        connection.exec_driver_sql(setting, execution_options=_NO_STREAMING)
    # SQLAlchemy does not apply a schema_translate_map to raw SQL, such as that of the upgrades and the views. Putting
    # the schema on the search path covers that SQL too.
    if schema := connection.schema_for_object(tables.sessions):
        search_first(connection, schema)


def search_first(connection: Connection, schema: str) -> None:
    """Until the transaction ends, look for tables in that schema first, and create them there."""
    connection.execute(_SCHEMA_FIRST, {"schema": schema}, execution_options=_NO_STREAMING).close()


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))  # To the server, 0 means no limit.


def _end(connection: Connection) -> None:
    if not connection.invalidated and _SAVED_THRESHOLD in connection.info:
        driver: Any = connection.connection.driver_connection
        driver.prepare_threshold = connection.info.pop(_SAVED_THRESHOLD)


@contextmanager
def watched(connection: Connection) -> Iterator[None]:
    """Log a warning when the connection waits for a lock, and have the server free its locks if it goes silent."""
    watch = _LockWatcher(connection.engine)
    event.listen(connection, "begin", watch.begin)
    event.listen(connection, "before_cursor_execute", watch.statement_begins)
    event.listen(connection, "after_cursor_execute", watch.statement_ends)
    threading.Thread(target=watch.run, name="hermes_orm lock watch", daemon=True).start()
    try:
        yield
    finally:
        watch.is_over.set()


class _LockWatcher:
    """The server tells a client nothing while it waits for a lock, so a thread asks about any slow statement."""

    def __init__(self, engine: Engine) -> None:
        self.is_over = threading.Event()
        self._engine = engine
        self._server_process = 0
        self._statement: object | None = None  # A new object for each statement, while that runs.

    def begin(self, connection: Connection) -> None:
        limit = {"milliseconds": str(_milliseconds(waiting.WAIT_SECONDS / 2))}
        self._server_process = connection.execute(_LIMIT_SILENCE, limit, execution_options=_NO_STREAMING).one()[0]

    def statement_begins(self, *_details: object) -> None:
        self._statement = object()

    def statement_ends(self, *_details: object) -> None:
        self._statement = None

    def run(self) -> None:
        seen = None
        while not self.is_over.wait(waiting.QUIET_SECONDS):
            if seen is not None and seen is self._statement and (blockers := self._blockers()):
                _log.warning("%s On the server, its process id is %s.", waiting.ANNOUNCEMENT, blockers)
                return
            seen = self._statement

    def _blockers(self) -> str | None:
        """Return the ids of the server processes that block ours, or None if the server cannot be asked.

        This opens a connection outside the caller's pool, which may have none to spare.
        """
        pool = self._engine.pool.recreate()
        try:
            with suppress(self._engine.dialect.loaded_dbapi.Error), closing(pool.connect()) as other:
                cursor = other.cursor()
                cursor.execute(f"SELECT array_to_string(pg_blocking_pids({self._server_process}), ' or ')")
                return str(cursor.fetchall()[0][0])
            return None
        finally:
            pool.dispose()
