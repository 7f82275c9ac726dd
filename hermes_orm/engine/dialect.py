"""The dialect of our engines, which SQLAlchemy also finds by itself for a ``hermes://`` URL."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar

from sqlalchemy import URL, Connection, Engine, Pool, QueuePool, Uuid, event
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.util import asbool

from ..errors import BadInput
from . import lacking, lending
from .arguments import options_of, subject_of
from .compiler import HermesCompiler
from .reflection import Reflection
from .store import Store
from .types import DashedUuid

_URL_OPTIONS: dict[str, Any] = {
    **dict.fromkeys(("profile", "snapshot_dir", "prices"), str),
    **dict.fromkeys(("timeout", "max_age"), float),
    **dict.fromkeys(("verify", "pad", "reprice", "cache", "archive"), asbool),
    "origins": list,
}
_URL_FORMS = (
    "Use hermes://, hermes://?profile=NAME, hermes://?archive=true, hermes:///relative/state.db or "
    "hermes:////absolute/state.db."
)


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
        return lending.unlimited(QueuePool)

    @property
    def is_unpacked(self) -> bool:
        return self.store.subject.is_unpacked

    @property
    def is_warehouse(self) -> bool:
        return self.store.subject.is_warehouse

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        if not hasattr(self, "store"):
            given = _options(url)
            chosen = {name: given.pop(name) for name in ("profile", "archive", "origins") if name in given}
            max_age, options = given.pop("max_age", None), options_of(**given)
            self.store = Store(subject_of(url.database or None, **chosen), options, max_age)
        if not self.is_async:
            self.store.keep_fresh()
        return [], {}

    def connect(self, *_args: Any, **_options: Any) -> Any:
        return self.store.connect()

    def do_begin(self, dbapi_connection: Any) -> None:
        lending.begin(dbapi_connection, self)

    def reset_isolation_level(self, dbapi_conn: Any) -> None:
        """A tool can give its connection back at exit, when the snapshot has already closed it."""
        if not getattr(lending.ours(dbapi_conn), "is_closed", False):
            super().reset_isolation_level(dbapi_conn)  # type: ignore[no-untyped-call]

    def do_ping(self, dbapi_connection: object) -> bool:
        return True  # Every checkout already replaces a connection that is closed.

    def wait_for(self, work: Callable[[], None]) -> None:
        """Do something that can take seconds."""
        work()

    def set_going(self, work: Callable[[], None]) -> None:
        """Do something that can take seconds, and whose end nobody needs to see."""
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
    if connection := lending.ours(conn.connection.dbapi_connection):
        connection.snapshot.check(conn, statement, context)


def store_of(engine: Engine) -> Store:
    assert isinstance(engine.dialect, HermesDialect)
    return engine.dialect.store


def _options(url: URL) -> dict[str, Any]:
    if url.host or url.username or url.password:
        raise BadInput(f"A hermes:// URL has no host or user. {_URL_FORMS}")
    if "warehouse" in url.query:
        raise BadInput(
            "A hermes:// URL cannot name a warehouse, since tools print URLs, and with them the password. "
            "Give the tool the engine from hermes_orm.create_readonly_engine(warehouse=...)."
        )
    options: dict[str, Any] = {}
    for name, value in url.query.items():
        if name == "origins":
            options[name] = [origin for given in url.normalized_query[name] for origin in given.split(",")]
            continue
        if name not in _URL_OPTIONS:
            raise BadInput(f"A hermes:// URL has no option {name!r}. It takes {', '.join(_URL_OPTIONS)}.")
        try:
            options[name] = _URL_OPTIONS[name](value if isinstance(value, str) else value[-1])
        except ValueError:
            wanted = "a number of seconds" if _URL_OPTIONS[name] is float else "true or false"
            raise BadInput(f"{value!r} is no value for {name}. Give {wanted}.") from None
    return options
