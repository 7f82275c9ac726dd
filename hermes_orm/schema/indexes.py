"""The indexes of a snapshot. A stale one gives wrong rows and no error, and checking one costs more than a new one."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from sqlalchemy import Connection
from sqlalchemy.exc import IntegrityError, OperationalError

from ..errors import ErrCorrupt

_OURS = "hermes_orm_"
# Relationships and correlated subqueries would be quadratic without these.
_NEEDED = (("sessions", "id"), ("sessions", "parent_session_id"), ("messages", "session_id"))
_HAS_INDEX = """
    SELECT 1 FROM pragma_index_list(?) AS i, pragma_index_info(i.name) AS c
    WHERE NOT i.partial AND c.seqno = 0 AND lower(c.name) = ?
"""


def add_ours(connection: Connection, *, trust_hermes: bool) -> None:
    for table, column in _NEEDED:
        is_replaced = table == "messages" and not trust_hermes
        if is_replaced or not connection.exec_driver_sql(_HAS_INDEX, (table, column)).first():
            connection.exec_driver_sql(f"DROP INDEX IF EXISTS {_OURS}{table}_{column}")
            connection.exec_driver_sql(f"CREATE INDEX {_OURS}{table}_{column} ON {table} ({column})")


def renew(connection: Connection, source: Path, tables: Iterable[str], *, has_ours: bool) -> None:
    """Build Hermes' indexes again from their tables. Those of ``messages`` take long, so ours stands in for them."""
    run, quote = connection.exec_driver_sql, connection.dialect.identifier_preparer.quote_identifier
    for table in tables:
        for name, origin in run("SELECT name, origin FROM pragma_index_list(?)", (table,)).all():
            can_go = origin == "c"  # The others belong to a key.
            if has_ours and name.startswith(_OURS):
                continue
            if has_ours and can_go and table == "messages":
                run(f"DROP INDEX {quote(name)}")
                continue
            try:
                run(f"REINDEX {quote(name)}")
            except IntegrityError:
                raise ErrCorrupt(source, f"table {table} has two rows where its index {name} allows one") from None
            except OperationalError as error:
                if not can_go or "no such" not in str(error.orig):
                    raise
                run(f"DROP INDEX {quote(name)}")  # It needs a function or a collation that only its maker has.
