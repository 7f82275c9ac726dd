"""The indexes of a snapshot. A stale one gives wrong rows and no error, and checking one costs more than a new one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError

from ..errors import ErrCorrupt

_OURS = "hermes_orm_"
_CREATED = "c"  # SQLite's word for an index that CREATE INDEX made. The others belong to a key, and cannot be dropped.
# Relationships and correlated subqueries would be quadratic without these.
_NEEDED = (("sessions", "id"), ("sessions", "parent_session_id"), ("messages", "session_id"))
_ORIGINS = """
    SELECT i.origin FROM pragma_index_list(?) AS i, pragma_index_info(i.name) AS c
    WHERE NOT i.partial AND c.seqno = 0 AND lower(c.name) = ?
"""


def add_ours(connection: Connection, *, trust_hermes: bool) -> None:
    for table, column in _NEEDED:
        found = connection.exec_driver_sql(_ORIGINS, (table, column)).scalars().all()
        if not [origin for origin in found if trust_hermes or origin != _CREATED]:
            connection.exec_driver_sql(f"DROP INDEX IF EXISTS {_OURS}{table}_{column}")
            connection.exec_driver_sql(f"CREATE INDEX {_OURS}{table}_{column} ON {table} ({column})")


def renew(connection: Connection, source: Path, tables: Iterable[str], *, has_ours: bool) -> None:
    """Build the indexes of keys again from their tables. Hermes' other indexes too, unless ours stand in for them."""
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    for table in tables:
        for name, origin in run("SELECT name, origin FROM pragma_index_list(?)", (table,)).all():
            if has_ours and origin == _CREATED:
                if not name.startswith(_OURS):
                    run(f"DROP INDEX {quote(name)}")
                continue
            try:
                run(f"REINDEX {quote(name)}")
            except IntegrityError:
                raise ErrCorrupt(source, f"table {table} has two rows where its index {name} allows one") from None
