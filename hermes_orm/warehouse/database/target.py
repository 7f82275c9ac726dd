"""The warehouse's database: naming it, connecting to it and locking it."""

from __future__ import annotations

import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import sqlalchemy
from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError
from sqlalchemy.util import asbool

from ...engine.creating import probe
from ...errors import BadInput, HermesError, MissingExtra
from ...profiles import absolute, refuse_hermes_file
from ...schema.identify import IDENTIFYING, missing_identifying_columns
from ...snapshot import child
from ...snapshot.uris import path_of_uri
from ...snapshot.verify import error_code, is_damage, is_full_disk
from .archive import archive_file
from .postgresql import set_up_transactions, watched
from .sqlite import check_integrity, make_file, refuse_empty_file, remedy_for_damage, wipe_free_space, writing
from .waiting import NO_WAIT, WAIT_SECONDS, add_lock_retries, retry_while_locked

Target = Engine | URL | str | None

_EXAMPLES = "Give one such as postgresql://user@host/database or sqlite:///warehouse.db."
_POSTGRESQL_DISK_FULL, _POSTGRESQL_NO_SUCH_CHARACTER = "53100", "22P05"
_POSTGRESQL_NO_SUCH_TABLE = "42P01"
_POSTGRESQL_LOCK_TIMEOUT, _POSTGRESQL_SILENT_TOO_LONG = "55P03", "25P03"
_WHOLE_WAREHOUSE_LOCK = "everything"
_VERSION_TABLE = "hermes_orm_version"


def url_of(target: Target) -> URL:
    """Return a target's URL, where None means the archive. No error quotes the target, which can hold a password."""
    if target is None:
        return URL.create("sqlite", database=str(archive_file()))
    try:
        url = target.url if isinstance(target, Engine) else make_url(target)
    except (ArgumentError, ValueError):
        raise BadInput(f"The warehouse's address is not a database URL. {_EXAMPLES}") from None
    if "@" in f"{url.host}{url.database if url.password else ''}":
        raise BadInput("The warehouse's URL has a second '@'. In a password, write it as %40.")
    if url.drivername in ("postgres", "postgresql") and not isinstance(target, Engine):
        url = url.set(drivername="postgresql+psycopg")
    if url.get_backend_name() not in ("postgresql", "sqlite"):
        raise BadInput(f"A warehouse lives in PostgreSQL or SQLite, not in {url.get_backend_name()}. {_EXAMPLES}")
    if url.get_backend_name() == "sqlite" and sqlite_file(url) is None and not isinstance(target, Engine):
        raise BadInput(f"The warehouse's URL names no file, so the result would be lost. {_EXAMPLES}")
    if isinstance(target, Engine) and url.get_backend_name() == "sqlite":
        schema = (target.get_execution_options().get("schema_translate_map") or {}).get(None)
        if schema not in (None, "main"):
            raise BadInput(
                f"The engine's schema_translate_map names {schema!r}, but in SQLite a warehouse lives in the main "
                "database. Give the URL of the file that is to hold it."
            )
    return url


def sqlite_file(url: URL) -> Path | None:
    """The file that SQLite opens for a URL. None stands for a server, or for a database in memory."""
    if url.get_backend_name() != "sqlite":
        return None
    name = url.database or ""
    if name.startswith("file:") and asbool(url.query.get("uri", False)):
        name = "" if url.query.get("mode") == "memory" else str(path_of_uri(name))
    return None if name in ("", ".", ":memory:") else absolute(name)


def is_hermes_file(file: Path) -> bool:
    """Whether the file is a Hermes database.

    If the file has our version table, its columns alone decide. ``probe`` is the last resort, because it would copy the
    whole of a warehouse that has pages in its WAL.
    """
    found = child.columns(file, [_VERSION_TABLE, *IDENTIFYING], lenient=True) if file.is_file() else {}
    return not missing_identifying_columns(found) if found.get(_VERSION_TABLE) else probe(file)


def require_file(target: Target) -> Path | None:
    """Return a SQLite warehouse's file, or raise an error if it is missing or empty.

    Return None for a server, or for a database in memory.
    """
    if (file := sqlite_file(url_of(target))) is None:
        return None
    if not file.is_file():
        remedy = "Run `hermes-orm sync`" if target is None else "Run `hermes-orm sync` with this URL"
        raise FileNotFoundError(f"There is no {'warehouse' if target else 'archive'} at {file}. {remedy} to make it.")
    refuse_empty_file(file)
    return file


def new_engine(url: URL, **options: Any) -> Engine:
    if url.get_backend_name() == "postgresql" and "psycopg" in url.drivername:
        options["connect_args"] = {"client_encoding": "utf8"}  # Otherwise a SQL_ASCII database gives bytes for text.
        if url.get_driver_name() == "psycopg":  # A pooler would hand prepared statements to its next client.
            options["connect_args"]["prepare_threshold"] = None
    try:
        engine = create_engine(url, hide_parameters=True, **options)
    except ImportError as error:
        raise MissingExtra("PostgreSQL (as postgresql+psycopg://)", "postgres") from error
    if url.get_backend_name() == "sqlite":
        add_lock_retries(engine)
    return engine


def listenable(engine: Engine) -> Engine:
    """Return an equivalent engine whose connections and copies accept event listeners.

    Before SQLAlchemy 2.0.38, those of an engine made by ``execution_options()`` do not. In that case this builds a
    plain engine with the same pool and options.
    """
    if type(engine) is Engine or sqlalchemy.__version__ not in ("2.0.36", "2.0.37"):
        return engine
    options = engine.get_execution_options()
    return Engine(engine.pool, engine.dialect, engine.url, execution_options=options, hide_parameters=True)


@contextmanager
def connected(
    target: Target, source: Path | None = None, doing: str = "The sync", *, check: bool = True
) -> Iterator[Connection]:
    """Open a connection for writing, and create the SQLite file if it is missing.

    ``source`` is the Hermes database being synced, which must not be the target. ``doing`` begins any error. A SQLite
    file is first checked for damage, which reads all of it. Pass ``check=False`` if that has just been done.
    """
    url = url_of(target)
    if file := sqlite_file(url):
        if source is not None:
            refuse_hermes_file(file, source)
        if is_hermes_file(file):
            raise BadInput(f"{file} is a Hermes database, which is never written. Sync into another file.")
        refuse_empty_file(file)
        if target is None:
            file.parent.mkdir(0o700, parents=True, exist_ok=True)
        elif not file.parent.is_dir():
            raise BadInput(f"There is no folder {file.parent}. Check the warehouse's address, or make the folder.")
    with (
        explain_errors(url, f"{doing} failed, and changed nothing", "create and write its tables"),
        ExitStack() as stack,
    ):
        if file and not file.exists():
            make_file(file)
        engine = listenable(target) if isinstance(target, Engine) else new_engine(url, poolclass=NullPool)
        connection = stack.enter_context(engine.connect())
        if connection.dialect.name == "postgresql":
            # Override the engine's isolation level: we must see what others committed while we waited for a lock.
            set_up_transactions(connection.execution_options(isolation_level="READ COMMITTED"))
            stack.enter_context(watched(connection))
        if file:
            if check:
                check_integrity(connection, file)
            stack.enter_context(writing(connection))
        yield connection


def wipe_file(connection: Connection, what_remains: str) -> None:
    """After a transaction that removed text, wipe it from a SQLite file. ``what_remains`` begins any error."""
    if sqlite_file(url := connection.engine.url):
        with explain_errors(url, what_remains, "write it"):
            wipe_free_space(connection)


def require_undamaged(target: Target) -> None:
    """Check a SQLite file for damage, if it exists. A caller can then run several syncs with ``check=False``."""
    if (file := sqlite_file(url_of(target))) and file.is_file():
        with connected(target):
            pass


@contextmanager
def explain_errors(url: URL, what: str, needed_right: str) -> Iterator[None]:
    """Turn a database error into a ``HermesError`` that gives advice, and shows no password and no row.

    ``what`` begins the message. ``needed_right`` completes the advice "check that this user may ...".
    """
    try:
        yield
    except (SQLAlchemyError, sqlite3.Error, UnicodeEncodeError) as error:
        original = getattr(error, "orig", None) or error
        state = getattr(original, "sqlstate", None)
        if is_full_disk(original) or state == _POSTGRESQL_DISK_FULL:
            place = f"that holds {file}" if (file := sqlite_file(url)) else "of the warehouse's server"
            raise HermesError(f"{what}: the disk {place} is full. Free some space there, and try again.") from None
        if isinstance(original, UnicodeEncodeError) or state == _POSTGRESQL_NO_SUCH_CHARACTER:
            advice = "Use a database that was created with ENCODING 'UTF8'."
            raise HermesError(f"{what}: the warehouse's encoding lacks some of the characters. {advice}") from None
        # Further lines, and the statement's parameters, can quote the rows that were being sent.
        cause = str(original).partition("\n")[0].rstrip(".")
        cause = cause.replace(url.password, "***") if url.password else cause
        advice = f"Check the warehouse's address, and that this user may {needed_right}"
        if cause.startswith("no such table") or state == _POSTGRESQL_NO_SUCH_TABLE:
            advice = "Check the address, and the name: a warehouse has tables of its own, such as hermes_sessions"
        if "row-level security" in cause:
            advice = "This role may sync only some origins. Give --host with the name that its policy allows"
        if is_damage(original):
            cause, advice = f"the file is damaged ({cause})", remedy_for_damage(sqlite_file(url))
        if error_code(original) == sqlite3.SQLITE_BUSY or state == _POSTGRESQL_LOCK_TIMEOUT:
            advice = "Another program has kept it locked. End that program or let it finish, and try again"
        if state == _POSTGRESQL_SILENT_TOO_LONG:
            advice = "This machine was silent for minutes, perhaps asleep, while others may have waited. Try again"
        raise HermesError(f"{what}: {cause}. {advice}.") from None


@contextmanager
def locked(connection: Connection, *names: str) -> Iterator[None]:
    """Run one transaction that holds a lock on each of the names or, without names, on the whole warehouse.

    SQLite always locks the whole file.
    """
    if connection.dialect.name == "sqlite":
        with _sqlite_transaction(connection):
            yield
        return
    with connection.begin():
        _take_lock(connection, _WHOLE_WAREHOUSE_LOCK, shared=bool(names))
        for name in sorted(names):
            _take_lock(connection, name)
        yield


@contextmanager
def _sqlite_transaction(connection: Connection) -> Iterator[None]:
    """Lock the whole file. The connection may be from a caller's pool, in any mode, and keeps its settings."""
    driver: Any = connection.connection.driver_connection
    (earlier_timeout,) = driver.execute("PRAGMA busy_timeout").fetchone()
    driver.execute(f"PRAGMA busy_timeout={WAIT_SECONDS * 1000}").close()  # For an engine that sends its own BEGIN.
    is_ours_to_end = False
    try:
        with connection.begin():
            is_ours_to_end = not driver.in_transaction
            if is_ours_to_end:
                # A reader can block SQLite from spilling changes to the file. It should then keep them in memory, and
                # not wait.
                driver.execute(NO_WAIT).close()
                retry_while_locked(connection.exec_driver_sql, "BEGIN IMMEDIATE")
            yield
            if is_ours_to_end:  # With autocommit=True, the driver's own commit() would do nothing.
                retry_while_locked(connection.exec_driver_sql, "COMMIT")
    finally:
        with suppress(sqlite3.Error):  # After Ctrl-C, SQLAlchemy has already closed the connection.
            if driver.in_transaction and is_ours_to_end:
                driver.execute("ROLLBACK")
            driver.execute(f"PRAGMA busy_timeout={earlier_timeout}").close()


def _take_lock(connection: Connection, name: str, *, shared: bool = False) -> None:
    """Wait for PostgreSQL's advisory lock with this name, and hold it until the transaction ends."""
    if connection.dialect.name != "sqlite":
        digest = hashlib.sha256(f"hermes_orm {name}".encode()).digest()
        lock = func.pg_advisory_xact_lock_shared if shared else func.pg_advisory_xact_lock
        connection.execute(select(lock(int.from_bytes(digest[:8], signed=True))))
