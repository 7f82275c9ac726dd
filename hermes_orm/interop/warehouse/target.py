"""The warehouse's database: connecting, locking, and bringing its tables to this release's version."""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import unquote, urlsplit

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, func, make_url, select
from sqlalchemy.exc import ArgumentError, SQLAlchemyError

from ...engine import probe
from ...errors import BadInput, HermesError, MissingExtra
from ...profiles import absolute, refuse_hermes_file

VERSION_TABLE = "hermes_orm_version"
_EXAMPLES = "Give one such as postgresql://user@host/database or sqlite:///warehouse.db."
_SQLITE_WAIT_MS = 600_000
_alembic = threading.Lock()


def url_of(target: Engine | URL | str) -> URL:
    """Parse a target without ever repeating it, since it can hold a password."""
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
    return url


def sqlite_file(url: URL) -> Path | None:
    if url.get_backend_name() != "sqlite" or url.database in (None, "", ":memory:"):
        return None
    name = str(url.database)
    return absolute(unquote(urlsplit(name).path) if name.startswith("file:") else name)


@contextmanager
def connected(target: Engine | URL | str, source: Path) -> Iterator[Connection]:
    url = url_of(target)
    if file := sqlite_file(url):
        refuse_hermes_file(file, source)
        if probe(file):
            raise BadInput(f"{file} is a Hermes database, which is never written. Sync into another file.")
    elif url.get_backend_name() == "sqlite" and not isinstance(target, Engine):
        raise BadInput(f"The warehouse's URL names no file, so the result would be lost. {_EXAMPLES}")
    try:
        engine = target if isinstance(target, Engine) else create_engine(url, poolclass=NullPool)
        with engine.connect() as connection:
            yield connection
    except ImportError as error:
        raise MissingExtra("PostgreSQL (as postgresql+psycopg://)", "postgres") from error
    except SQLAlchemyError as error:
        # Further lines, and the statement's parameters, can quote the rows that were being sent.
        cause = str(getattr(error, "orig", error)).partition("\n")[0]
        cause = cause.replace(url.password, "***") if url.password else cause
        raise HermesError(
            f"The sync failed, and changed nothing: {cause.rstrip('.')}. "
            "Check the warehouse's address, and that this user may create and write its tables."
        ) from None


@contextmanager
def locked(connection: Connection, name: str) -> Iterator[None]:
    """One transaction, for which others that give the same name wait."""
    is_sqlite = connection.dialect.name == "sqlite"
    # What was committed while we waited must be seen, whatever the engine's own setting.
    connection.execution_options(isolation_level="SERIALIZABLE" if is_sqlite else "READ COMMITTED")
    with connection.begin():
        if is_sqlite:
            connection.exec_driver_sql(f"PRAGMA busy_timeout={_SQLITE_WAIT_MS}")
            if not getattr(connection.connection.driver_connection, "in_transaction", False):
                connection.exec_driver_sql("BEGIN IMMEDIATE")
        else:
            digest = hashlib.sha256(f"hermes_orm {name}".encode()).digest()
            connection.execute(select(func.pg_advisory_xact_lock(int.from_bytes(digest[:8], signed=True))))
        yield


def upgrade(connection: Connection) -> None:
    """Run the revisions that the warehouse lacks. Alembic keeps its state in globals, hence the lock on threads."""
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext
    from alembic.script import ScriptDirectory

    with locked(connection, "tables"), _alembic:
        scripts = ScriptDirectory(str(Path(__file__).with_name("revisions")))
        known = [script.revision for script in scripts.walk_revisions()][::-1]
        context = MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE})
        current = context.get_current_revision()
        if current is not None and current not in known:
            raise HermesError(f"The warehouse has version {current}, from a later release. Upgrade hermes-agent-orm.")
        for revision in known[known.index(current) + 1 if current else 0 :]:
            with Operations.context(context):
                scripts.get_revision(revision).module.upgrade()
            context.stamp(scripts, revision)
