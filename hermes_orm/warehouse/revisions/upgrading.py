"""Makes a warehouse's tables, or brings them to this release's revision."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect, select

from ...errors import HermesError
from ..database.dependents import refuse_dependents
from ..database.target import Target, connected, locked, require_file, wipe_file
from . import creating

REVISIONS = ("1", "2", "3", "4")

# It has the shape of Alembic's version table, but another name, since the user's own Alembic may share the database.
version_table = Table(
    "hermes_orm_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="hermes_orm_version_pkc"),
)


def revision_of(connection: Connection) -> str | None:
    is_there = inspect(connection).has_table(version_table.name, connection.schema_for_object(version_table))
    found = connection.scalar(select(version_table)) if is_there else None
    if found is not None and found not in REVISIONS:
        raise HermesError(f"The warehouse has version {found}, from a later release. Upgrade hermes-agent-orm.")
    return found


def require_revision(connection: Connection, place: object) -> str:
    """Return the revision, or raise if the database holds no warehouse. ``place`` names the database in that error."""
    if (revision := revision_of(connection)) is None:
        raise HermesError(f"{place} holds no warehouse. Run `hermes-orm sync` on it to make one.")
    return revision


def upgrade(connection: Connection, *, is_copy: bool = False) -> None:
    """Make the tables, or run the revisions that they lack, all in one transaction.

    ``is_copy`` says that this is a reader's private copy of a file. The copy is soon deleted, so it does not matter if
    the user's own views break in it, and it need not be shrunk.
    """
    with connection.begin():
        if revision_of(connection) == REVISIONS[-1]:
            return
    with locked(connection):
        current = revision_of(connection)  # Another process may have upgraded it while we waited for the lock.
        if current == REVISIONS[-1]:
            return
        if current is None:
            creating.create_tables(connection)
            creating.create_views(connection)
            version_table.create(connection, checkfirst=True)
        else:
            from . import v4  # It is imported only now, because it loads Alembic, which is slow.

            if not is_copy:
                refuse_dependents(connection, v4.REPLACED)
            v4.upgrade(connection, int(current), version_table.name)
        connection.execute(version_table.delete())
        connection.execute(version_table.insert().values(version_num=REVISIONS[-1]))
    if current is not None and not is_copy:
        wipe_file(connection, "The upgrade is done, but the file still has the space of its old tables")


@contextmanager
def existing(target: Target, *, doing: str, check: bool = True) -> Iterator[Connection]:
    """Connect for writing to a warehouse that must exist already, and upgrade it if its revision is old."""
    file = require_file(target)
    with connected(target, doing=doing, check=check) as connection:
        with connection.begin():
            require_revision(connection, file or "That database")
        upgrade(connection)
        yield connection
