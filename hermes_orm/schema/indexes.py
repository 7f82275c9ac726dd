"""Builds the indexes of a snapshot.

A damaged index gives wrong rows without any error, and checking an index takes longer than building a new one. So a
verified snapshot does not use the indexes that it copied from Hermes.
"""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from ..errors import ErrCorrupt

_OUR_PREFIX = "hermes_orm_"
# SQLite's code for an index that CREATE INDEX made. Any other index belongs to a constraint, and cannot be dropped.
_BY_CREATE_INDEX = "c"
# Relationships and correlated subqueries would be quadratic without these.
_NEEDED = (("sessions", "id"), ("sessions", "parent_session_id"), ("messages", "session_id"))
_INDEXES_STARTING_WITH = """
    SELECT i.origin FROM pragma_index_list(?) AS i, pragma_index_info(i.name) AS c
    WHERE NOT i.partial AND c.seqno = 0 AND lower(c.name) = ?
"""


def create_needed(connection: Connection, *, trust_hermes: bool) -> None:
    """Create the indexes of ``_NEEDED``, unless a constraint's index, or with ``trust_hermes`` any index, will do."""
    for table, column in _NEEDED:
        found = connection.exec_driver_sql(_INDEXES_STARTING_WITH, (table, column)).scalars().all()
        if not [created_by for created_by in found if trust_hermes or created_by != _BY_CREATE_INDEX]:
            connection.exec_driver_sql(f"DROP INDEX IF EXISTS {_OUR_PREFIX}{table}_{column}")
            connection.exec_driver_sql(f"CREATE INDEX {_OUR_PREFIX}{table}_{column} ON {table} ({column})")


def rebuild_copied(connection: Connection, source: Path, tables: Iterable[str], *, has_ours: bool) -> None:
    """Rebuild the copied indexes of ``tables`` from their rows.

    ``has_ours`` says that ``create_needed`` has run. Hermes' ordinary indexes are then dropped, not rebuilt.
    """
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    for table in tables:
        for name, created_by in run("SELECT name, origin FROM pragma_index_list(?)", (table,)).all():
            if has_ours and created_by == _BY_CREATE_INDEX:
                if not name.startswith(_OUR_PREFIX):
                    run(f"DROP INDEX {quote(name)}")
                continue
            try:
                run(f"REINDEX {quote(name)}")
            except IntegrityError:
                raise ErrCorrupt(source, f"table {table} has two rows where its index {name} allows one") from None
