"""``Warehouse``: a read-only front over a warehouse."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self
from weakref import WeakKeyDictionary

from sqlalchemy import URL, ClauseElement, Connection, Engine, NullPool, QueuePool, Table, event
from sqlalchemy.engine import ExceptionContext
from sqlalchemy.orm import Session
from sqlalchemy.sql import visitors

from ..engine.compiler import HermesCompiler
from ..engine.failures import cause_of
from ..engine.orm_sessions import Sessions
from ..errors import BadInput, ErrReadOnly, HermesError
from ..facts.functions import functions
from ..facts.sqlite_files import connect, read_only_uri, require_recent_sqlite
from ..models import Base, fact_tables
from ..models.months import comparing_months
from ..snapshot.uris import sqlite_uri
from ..snapshot.verify import error_code
from .postgresql import set_up_transactions
from .sqlite import is_out_of_reach, refuse_empty_file
from .target import Target, connected, explained, is_hermes_file, listenable, new_engine, sqlite_file, url_of
from .upgrading import REVISIONS, revision_of, upgrade

_POSTGRESQL_READ_ONLY = "25006"


class Warehouse:
    """A warehouse that is open for reading, made by ``warehouse.open`` or ``hermes_orm.open_all``."""

    def __init__(self, engine: Engine, file: Path | None, on_close: Sequence[Callable[[], None]]) -> None:
        self._engine, self._file, self._on_close = engine, file, list(on_close)
        self._sessions, self._is_closed = Sessions(engine), False
        event.listen(engine, "before_execute", self._check)
        # SQL that is given to exec_driver_sql() does not pass the event above.
        event.listen(engine, "before_cursor_execute", lambda *_: self._require_open())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Warehouse at {self._file or self._engine.url.set(query={})}>"

    @property
    def engine(self) -> Engine:
        """The read-only engine."""
        return self._engine

    def orm(self) -> Session:
        """Return a new SQLAlchemy session."""
        self._require_open()
        return self._sessions.new()

    def close(self) -> None:
        """Close the sessions and connections. An engine that you gave to ``open`` stays as it was."""
        self._sessions.close()
        self._is_closed = True
        while self._on_close:
            self._on_close.pop(0)()

    def _require_open(self) -> None:
        if self._is_closed:
            raise HermesError("The warehouse is closed. Read what you need before closing it, or open it again.")

    def _check(self, connection: Connection, statement: object, _many: object, _one: object, options: Any) -> None:
        self._require_open()
        _refuse_snapshot_models(statement)


def _refuse_snapshot_models(statement: Any) -> None:
    """The database may even have a table ``sessions`` or ``messages`` of its owner's."""
    for element in visitors.iterate(statement) if isinstance(statement, ClauseElement) else ():
        if isinstance(element, Table) and element.metadata in (Base.metadata, fact_tables.metadata):
            raise BadInput(
                "HermesSession, Usage and the other models, like hermes_orm.queries, read a snapshot, and this is a "
                'Warehouse. For them, use hermes_orm.open() with archive=True, warehouse=URL or profile="*". '
                "Here, use the Warehouse models."
            )


def open(target: Target = None) -> Warehouse:
    """Open a warehouse for reading: a URL, an engine or, by default, the archive. An old revision is upgraded."""
    return opened(target)


@contextmanager
def instant(warehouse: Warehouse) -> Iterator[Connection]:
    """A read-only connection that sees one instant until the block ends, and leaves nothing behind."""
    with (
        explained(warehouse.engine.url, "The warehouse cannot be read", "read its tables"),
        warehouse.engine.begin() as connection,
    ):
        yield connection


def opened(target: Target, on_close: Sequence[Callable[[], None]] = ()) -> Warehouse:
    url = url_of(target)
    file = sqlite_file(url)
    remedy = "Run `hermes-orm sync`" if target is None else "Run `hermes-orm sync` with this URL"
    if file and not file.is_file():
        raise FileNotFoundError(f"There is no {'warehouse' if target else 'archive'} at {file}. {remedy} to make it.")
    if file:
        refuse_empty_file(file)
    if file and is_hermes_file(file):  # Even to read it, SQLite would take locks and leave files beside it.
        raise BadInput(f"{file} is a Hermes database, not a warehouse. Use hermes_orm.open(), or --db in the command.")
    if isinstance(target, Engine) and file is None:
        engine, is_ours = listenable(target), False
    else:
        engine, is_ours = _own_engine(url, file), True
        on_close = [engine.dispose, *on_close]
    warehouse = Warehouse(_read_only(engine, is_ours=is_ours), file, on_close)
    try:
        with explained(url, "The warehouse cannot be read", "read its tables"):
            with warehouse.engine.connect() as connection:
                revision = revision_of(connection)
            if revision is None:
                raise HermesError(f"{file or 'That database'} holds no warehouse. {remedy} to make one.")
            if revision != REVISIONS[-1]:
                _upgrade(target, revision)
    except BaseException:
        warehouse.close()
        raise
    return warehouse


def _upgrade(target: Target, revision: str) -> None:
    try:
        with connected(target, doing="The upgrade") as connection:
            upgrade(connection)
    except HermesError as error:
        raise HermesError(
            f"The warehouse has revision {revision}, and needs an upgrade. Run `hermes-orm sync` on it once, as a "
            f"user who may change its tables. {error}"
        ) from None


def _own_engine(url: URL, file: Path | None) -> Engine:
    engine = new_engine(url, pool_pre_ping=True) if file is None else _file_engine(file)
    if file is None:
        engine.dialect.statement_compiler = comparing_months(engine.dialect.statement_compiler)
    event.listen(engine, "handle_error", _explain)
    return engine


def _file_engine(file: Path) -> Engine:
    require_recent_sqlite()
    unlocked: WeakKeyDictionary[Any, int] = WeakKeyDictionary()  # Each with the file's time of change at its start.

    def creator() -> Any:
        changed_at, is_unlocked = file.stat().st_mtime_ns, is_out_of_reach(file)
        # Not mode=ro, with which SQLite could not roll back what a killed sync left.
        connection = connect(read_only_uri(file) if is_unlocked else f"{sqlite_uri(file)}?mode=rw", functions())
        connection.executescript("PRAGMA query_only=ON")
        if is_unlocked:
            unlocked[connection] = changed_at
        return connection

    def require_unchanged(conn: Connection, **_others: object) -> None:
        changed_at = unlocked.get(conn.connection.driver_connection)
        if changed_at is not None and changed_at != file.stat().st_mtime_ns:
            raise HermesError(
                f"A sync changed {file} while it was read. Try again, or read it as a user who may write to it."
            )

    # Without a pool, no connection keeps the file open, or remembers pages that a sync has changed since.
    pool = {"poolclass": NullPool} if is_out_of_reach(file) else {"poolclass": QueuePool, "max_overflow": -1}
    engine = new_engine(URL.create("sqlite", database=str(file)), creator=creator, **pool)
    engine.dialect.statement_compiler = HermesCompiler  # So that times behave as on a snapshot.
    event.listen(engine, "after_cursor_execute", require_unchanged, named=True)
    event.listen(engine, "commit", require_unchanged)
    return engine


def _explain(context: ExceptionContext) -> None:
    error = cause_of(context)
    if error_code(error) == sqlite3.SQLITE_READONLY or getattr(error, "sqlstate", None) == _POSTGRESQL_READ_ONLY:
        raise ErrReadOnly
    if error is not context.original_exception:
        raise error


def _read_only(engine: Engine, *, is_ours: bool) -> Engine:
    """A view of an engine that shares its pool, and leaves the engine as it is. Each transaction sees one instant."""
    if engine.dialect.name == "postgresql":
        view = engine.execution_options(postgresql_readonly=True, isolation_level="REPEATABLE READ")
        set_up_transactions(view)
        return view
    view = engine.execution_options()
    event.listen(view, "before_cursor_execute", _begin_in_sqlite, named=True)
    if not is_ours:  # The caller's connections are read-only just for the length of our transactions.
        event.listen(view, "begin", _borrow)
        event.listen(view, "commit", _give_back)
        event.listen(view, "rollback", _give_back)
    return view


def _begin_in_sqlite(conn: Connection, statement: str, **_others: object) -> None:
    """The driver begins no transaction for a SELECT, which would let a sync in between two of them."""
    driver: Any = conn.connection.driver_connection
    is_wanted = conn.get_execution_options().get("isolation_level") != "AUTOCOMMIT"
    if is_wanted and not driver.in_transaction and not statement.lstrip().upper().startswith("BEGIN"):
        driver.execute("BEGIN").close()


def _borrow(connection: Connection) -> None:
    connection.connection.cursor().execute("PRAGMA query_only=ON")


def _give_back(connection: Connection) -> None:
    driver: Any = connection.connection.driver_connection
    if driver.in_transaction and getattr(driver, "autocommit", None) is True:  # Then the driver would not end it.
        driver.execute("ROLLBACK").close()
    driver.execute("PRAGMA query_only=OFF").close()
