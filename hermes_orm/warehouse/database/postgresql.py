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
_AT_ONCE: dict[str, Any] = {"stream_results": False, "yield_per": None}
_THRESHOLD = "hermes_orm.prepare_threshold"
# A laptop that falls asleep in a sync keeps its locks. The server ends such a transaction in half the time for which
# others wait: by the first setting between two statements, and by the others in the middle of one.
_LIMIT_SILENCE = text(
    """SELECT pg_backend_pid(), set_config('idle_in_transaction_session_timeout', :milliseconds, true),
              set_config('tcp_user_timeout', :milliseconds, true),
              set_config('tcp_keepalives_idle', '60', true), set_config('tcp_keepalives_interval', '20', true)"""
)
_log = logging.getLogger("hermes_orm")


def set_up_transactions(user: Engine | Connection) -> None:
    """Give this a connection or a view of an engine, never a caller's engine itself."""
    event.listen(user, "begin", _begin)
    event.listen(user, "commit", _end)
    event.listen(user, "rollback", _end)


def _begin(connection: Connection) -> None:
    if connection.dialect.driver == "psycopg":  # It would prepare a repeated statement, which the server then keeps.
        driver: Any = connection.connection.driver_connection
        connection.info.setdefault(_THRESHOLD, driver.prepare_threshold)
        driver.prepare_threshold = None
    for setting in (*_SETTINGS, f"SET LOCAL lock_timeout = {_milliseconds(waiting.WAIT_SECONDS)}"):
        connection.exec_driver_sql(setting, execution_options=_AT_ONCE)
    # A schema_translate_map reaches no SQL text, such as that of the revisions and the view. The search path does.
    if schema := connection.schema_for_object(tables.sessions):
        search_first(connection, schema)


def search_first(connection: Connection, schema: str) -> None:
    """Until the transaction ends, look for tables in that schema first, and create them there."""
    connection.execute(_SCHEMA_FIRST, {"schema": schema}, execution_options=_AT_ONCE).close()


def _milliseconds(seconds: float) -> int:
    return max(1, round(seconds * 1000))  # To the server, 0 means no limit.


def _end(connection: Connection) -> None:
    if not connection.invalidated and _THRESHOLD in connection.info:
        driver: Any = connection.connection.driver_connection
        driver.prepare_threshold = connection.info.pop(_THRESHOLD)


@contextmanager
def watched(connection: Connection) -> Iterator[None]:
    """For a connection that writes: say when it waits for a lock, and keep it from holding locks while it is silent."""
    watch = _Watch(connection.engine)
    event.listen(connection, "begin", watch.begin)
    event.listen(connection, "before_cursor_execute", watch.statement_begins)
    event.listen(connection, "after_cursor_execute", watch.statement_ends)
    threading.Thread(target=watch.run, name="hermes_orm lock watch", daemon=True).start()
    try:
        yield
    finally:
        watch.is_over.set()


class _Watch:
    """The server tells a client nothing while it waits for a lock, so a thread asks about any slow statement."""

    def __init__(self, engine: Engine) -> None:
        self.is_over = threading.Event()
        self._engine = engine
        self._server_process = 0
        self._statement: object | None = None  # A new object for each statement, while that runs.

    def begin(self, connection: Connection) -> None:
        limit = {"milliseconds": str(_milliseconds(waiting.WAIT_SECONDS / 2))}
        self._server_process = connection.execute(_LIMIT_SILENCE, limit, execution_options=_AT_ONCE).one()[0]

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
        """Ask on a connection of its own, outside the caller's pool. Without one, we cannot tell."""
        pool = self._engine.pool.recreate()
        try:
            with suppress(self._engine.dialect.loaded_dbapi.Error), closing(pool.connect()) as other:
                cursor = other.cursor()
                cursor.execute(f"SELECT array_to_string(pg_blocking_pids({self._server_process}), ' or ')")
                return str(cursor.fetchall()[0][0])
            return None
        finally:
            pool.dispose()
