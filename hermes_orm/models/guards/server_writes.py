"""Keeps a write through the models from PostgreSQL, where ``sessions`` or ``messages`` is a table of the user's own.

``flushes`` refuses a flush, and ``stores`` an UPDATE or DELETE. That leaves CREATE, DROP and INSERT.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnDefault, Connection, Table, Text, TypeDecorator, event, null
from sqlalchemy.sql.compiler import SQLCompiler

from ...errors import ErrReadOnly
from ..base import Base, added
from ..sql import OwnSql
from ..stores import is_warehouse, refuse_write


class _NotInserted(OwnSql):
    type = Text()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        refuse_write(compiler)
        return super().spell(compiler, **options)


class _CheckedText(TypeDecorator[str]):
    impl = Text
    cache_ok = True

    def bind_expression(self, value: Any) -> Any:
        return _NotInserted(value)


def _refuse_definition(_table: Table, connection: Connection, **_options: Any) -> None:
    if is_warehouse(connection.dialect):
        raise ErrReadOnly


def _protect(table: Table) -> None:
    """Make every INSERT into a table compile a ``_NotInserted``, which raises on PostgreSQL.

    SQLAlchemy has no hook on a table for that. So one column gets it twice: around a given value, and as its default.
    """
    plain = (c for c in reversed(list(table.c)) if isinstance(c.type, Text) and c.server_default is None)
    column = min(plain, key=lambda column: added(column).version)  # Every file that has the table has this one.
    column.type = column.type.with_variant(_CheckedText(), "postgresql")
    column.default = ColumnDefault(_NotInserted(null()))
    for change in ("before_create", "before_drop"):
        event.listen(table, change, _refuse_definition)


for _table in Base.metadata.tables.values():
    _protect(_table)
