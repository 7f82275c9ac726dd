"""The dialect of our engines, which SQLAlchemy also finds by itself for a ``hermes://`` URL."""

from __future__ import annotations

import os
import sqlite3
from typing import Any, ClassVar

from sqlalchemy import URL, Boolean, Engine, Pool, QueuePool, Uuid, event
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.exc import DisconnectionError
from sqlalchemy.pool import ConnectionPoolEntry
from sqlalchemy.util import asbool

from .derived.compiler import HermesCompiler
from .derived.functions import take_failure
from .derived.types import CountableBoolean, DashedUuid
from .errors import BadInput, ErrCorrupt, ErrReadOnly, HermesError
from .schema.identify import quiet_reflection
from .snapshot.verify import error_code, is_damage
from .store import MAX_CELL_BYTES, Store

_URL_OPTIONS: dict[str, Any] = {"profile": str, "timeout": float, "snapshot_dir": str, "verify": asbool, "pad": asbool}
_OWN_TYPES: dict[Any, Any] = {Boolean: CountableBoolean, Uuid: DashedUuid}
_URL_FORMS = "Use hermes://, hermes://?profile=NAME, hermes:///relative/state.db or hermes:////absolute/state.db."


class HermesDialect(SQLiteDialect_pysqlite):
    """SQLite, on one snapshot. Its ``name`` stays ``sqlite``, so that other tools know how to speak to it."""

    supports_statement_cache = True
    statement_compiler = HermesCompiler
    colspecs: ClassVar[Any] = SQLiteDialect_pysqlite.colspecs | _OWN_TYPES  # type: ignore[misc]

    def __init__(self, store: Store | None = None, **options: Any) -> None:
        super().__init__(**options)
        if store is not None:
            self.store = store

    @classmethod
    def get_pool_class(cls, url: URL) -> type[Pool]:
        return QueuePool

    def create_connect_args(self, url: URL) -> tuple[list[Any], dict[str, Any]]:
        if not hasattr(self, "store"):
            self.store = Store(url.database or None, **_options(url))
        return [], {}

    def connect(self, *_args: Any, **_options: Any) -> Any:
        return self.store.connect()

    def get_indexes(self, *args: Any, **options: Any) -> Any:
        with quiet_reflection():
            return super().get_indexes(*args, **options)  # type: ignore[no-untyped-call]

    @classmethod
    def engine_created(cls, engine: Engine) -> None:
        store = store_of(engine)
        engine.hide_parameters = True  # They can be conversation content, which errors and logs must not show.
        event.listen(engine, "before_cursor_execute", lambda *_: store.require_open())
        event.listen(engine, "handle_error", lambda context: _explain(store, context))
        event.listen(engine, "checkout", _keep_to_one_process)


def store_of(engine: Engine) -> Store:
    assert isinstance(engine.dialect, HermesDialect)
    return engine.dialect.store


def _options(url: URL) -> dict[str, Any]:
    if url.host or url.username or url.password:
        raise BadInput(f"A hermes:// URL has no host or user. {_URL_FORMS}")
    options = {}
    for name, value in url.query.items():
        try:
            options[name] = _URL_OPTIONS[name](value if isinstance(value, str) else value[-1])
        except KeyError:
            raise BadInput(f"A hermes:// URL has no option {name!r}. It takes {', '.join(_URL_OPTIONS)}.") from None
        except ValueError:
            raise BadInput(f"{value!r} is no value for {name}. Give seconds for timeout, else true or false.") from None
    return options


def _keep_to_one_process(_connection: object, entry: ConnectionPoolEntry, _proxy: object) -> None:
    """SQLite connections must not cross a fork, so a child process makes its own."""
    if entry.info.setdefault("pid", os.getpid()) != os.getpid():
        raise DisconnectionError("The connection belongs to the parent process.")


def _explain(store: Store, context: ExceptionContext) -> None:
    error = take_failure() or context.original_exception
    code = error_code(error)
    if code == sqlite3.SQLITE_READONLY or (code and str(error).endswith(("it is a view", "may not be modified"))):
        raise ErrReadOnly
    if is_damage(error):
        in_index = "messages_fts" in (context.statement or "")
        raise ErrCorrupt(store.source, f"its search index: {error}" if in_index else str(error))
    if code == sqlite3.SQLITE_TOOBIG:
        raise HermesError(
            f"A value in {store.source} is larger than the limit of {MAX_CELL_BYTES // 10**6} MB. "
            "Leave that column or that row out of the query."
        )
    if error is not context.original_exception:
        raise error
