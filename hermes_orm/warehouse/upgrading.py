"""Brings a warehouse's tables to this release's revision."""

from __future__ import annotations

from importlib import import_module

from sqlalchemy import Column, Connection, MetaData, PrimaryKeyConstraint, String, Table, inspect, select

from ..errors import HermesError
from . import tables
from .clones import mark_clones
from .lineage import add_up_task_costs
from .privileges import apply_access, record_access
from .target import locked

REVISIONS = ("1", "2", "3", "4")

# The table is Alembic's own, under a name of ours.
_version = Table(
    "hermes_orm_version",
    MetaData(),
    Column("version_num", String(32)),
    PrimaryKeyConstraint("version_num", name="hermes_orm_version_pkc"),
)


def revision_of(connection: Connection) -> str | None:
    is_there = inspect(connection).has_table(_version.name, connection.schema_for_object(_version))
    found = connection.scalar(select(_version)) if is_there else None
    if found is not None and found not in REVISIONS:
        raise HermesError(f"The warehouse has version {found}, from a later release. Upgrade hermes-agent-orm.")
    return found


def upgrade(connection: Connection) -> None:
    """Run the revisions that the warehouse lacks, all in one transaction."""
    with connection.begin():
        if revision_of(connection) == REVISIONS[-1]:
            return
    from alembic.operations import Operations
    from alembic.runtime.migration import MigrationContext

    with locked(connection, "tables"):
        current = revision_of(connection)  # Another sync may have come first.
        if current == REVISIONS[-1]:
            return
        names = [_version.name, *tables.sessions.metadata.tables, "hermes_spend"]
        access = record_access(connection, names) if current else {}
        operations = Operations(MigrationContext.configure(connection))
        for revision in REVISIONS[REVISIONS.index(current) + 1 if current else 0 :]:
            import_module(f"{__package__}.revisions.v{revision}").upgrade(operations)
        _version.create(connection, checkfirst=True)
        connection.execute(_version.delete())
        connection.execute(_version.insert().values(version_num=REVISIONS[-1]))
        for origin in connection.scalars(select(tables.origins.c.origin)).all():
            add_up_task_costs(connection, origin)
        mark_clones(connection)
        apply_access(connection, access, {name: (name, tables.messages.name) for name in names})
