"""Refuses writes through the models on PostgreSQL, where they could hit a user's own ``sessions`` or ``messages``.

``flushes`` refuses a flush, and ``stores`` refuses an UPDATE or DELETE. This module refuses CREATE, DROP and INSERT.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnDefault, Connection, Table, Text, TypeDecorator, event, null
from sqlalchemy.sql.compiler import SQLCompiler

from ...errors import ErrReadOnly
from ..base import Base, added
from ..sql import OwnSql
from ..stores import is_warehouse, refuse_write


class _InsertGuard(OwnSql):
    type = Text()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        refuse_write(compiler)
        return super().spell(compiler, **options)


class _GuardedText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def bind_expression(self, value: Any) -> Any:
        return _InsertGuard(value)


def _refuse_ddl(_table: Table, connection: Connection, **_options: Any) -> None:
    if is_warehouse(connection.dialect):
        raise ErrReadOnly


def _protect(table: Table) -> None:
    """Make CREATE, DROP and INSERT on a table raise ``ErrReadOnly`` on PostgreSQL.

    SQLAlchemy has no hook on a table for INSERT. So we make every INSERT compile a ``_InsertGuard``, which raises. One
    column carries it: around the value if the statement gives one, and as the default if not.
    """
    plain = (c for c in reversed(list(table.c)) if isinstance(c.type, Text) and c.server_default is None)
    column = min(plain, key=lambda column: added(column).version)  # The oldest column is in every file.
    column.type = column.type.with_variant(_GuardedText(), "postgresql")
    column.default = ColumnDefault(_InsertGuard(null()))
    for change in ("before_create", "before_drop"):
        event.listen(table, change, _refuse_ddl)


for _table in Base.metadata.tables.values():
    _protect(_table)
