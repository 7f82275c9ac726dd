"""The dialect of our engines, which connects to the current snapshot of a ``Store``."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine, Pool, QueuePool, Uuid, event
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from . import lacking, lending
from .compiler import HermesCompiler
from .reflection import Reflection
from .store import Store
from .types import DashedUuid


class HermesDialect(Reflection, SQLiteDialect_pysqlite):
    """SQLite, on a snapshot. Its ``name`` stays ``sqlite``, so that other tools know how to speak to it."""

    supports_statement_cache = True
    has_hermes_functions = True
    statement_compiler = HermesCompiler
    execution_ctx_cls = lending.ExecutionContext
    colspecs: ClassVar[Any] = SQLiteDialect_pysqlite.colspecs | {Uuid: DashedUuid}  # type: ignore[misc]

    # A statement's parameters can be conversation content, so errors and logs show them only on request.
    def __init__(self, store: Store | None = None, hide_parameters: bool = True, **options: Any) -> None:
        super().__init__(**options)
        self.hide_parameters = hide_parameters
        if store is not None:
            self.store = store

    @classmethod
    def get_pool_class(cls, url: URL) -> type[Pool]:
        return lending.unlimited_pool(QueuePool)

    @property
    def is_every_profile(self) -> bool:
        return self.store.subject.is_every_profile

    @property
    def is_warehouse(self) -> bool:
        return self.store.subject.is_warehouse

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        if not self.is_async:
            self.store.keep_fresh()
        return [], {}

    def connect(self, *_args: Any, **_options: Any) -> Any:
        return self.store.connect()

    def do_begin(self, dbapi_connection: Any) -> None:
        lending.begin(dbapi_connection, self)

    def reset_isolation_level(self, dbapi_conn: Any) -> None:
        """Skip a closed connection. A tool can return its connection at exit, after the snapshot has closed it."""
        if not getattr(lending.snapshot_connection(dbapi_conn), "is_closed", False):
            super().reset_isolation_level(dbapi_conn)  # type: ignore[no-untyped-call]

    def do_ping(self, dbapi_connection: object) -> bool:
        return True  # Every checkout already replaces a connection that is closed.

    def wait_for(self, work: Callable[[], None]) -> None:
        """Do slow work, and wait for it. The async dialect overrides this, so as not to block the event loop."""
        work()

    def run_in_background(self, work: Callable[[], None]) -> None:
        """Do slow work whose end nobody needs to wait for. The async dialect does it in another thread."""
        work()

    @classmethod
    def engine_created(cls, engine: Engine) -> None:
        assert isinstance(engine.dialect, HermesDialect)
        engine.hide_parameters = engine.dialect.hide_parameters
        lending.listen(engine, engine.dialect)
        lacking.listen(engine, engine.dialect.store)
        if engine.dialect.is_warehouse:
            event.listen(engine, "before_cursor_execute", _check, named=True)


def _check(conn: Connection, statement: str, context: Any, **_others: object) -> None:
    """Let a warehouse's snapshot object to a statement that asks for something the warehouse has not kept."""
    if connection := lending.snapshot_connection(conn.connection.dbapi_connection):
        connection.snapshot.check(conn, statement, context)


def store_of(engine: Engine) -> Store:
    assert isinstance(engine.dialect, HermesDialect)
    return engine.dialect.store
