"""Stores brought decimals in SQLite, which has no decimal type.

Each becomes two columns: a float for calculations, and the exact digits as text, which are returned when the column
itself is selected. PostgreSQL has NUMERIC, and needs only one column.
"""

from __future__ import annotations

from decimal import Decimal
from typing import Any

from sqlalchemy import REAL, Alias, Column, ColumnElement, Dialect, Numeric, Table, TypeDecorator
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.types import TypeEngine

from ..models.sql import OwnSql

DIGITS = " (digits)"  # The column ``price`` has its exact digits in the column ``price (digits)``.


class ExactDecimal(TypeDecorator[Decimal]):
    impl = REAL
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(Numeric() if dialect.name == "postgresql" else REAL())

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return float(value) if isinstance(value, Decimal) and dialect.name == "sqlite" else value

    def process_result_value(self, value: Any, dialect: Dialect) -> Decimal | None:
        return None if value is None else Decimal(f"{value:.15g}" if isinstance(value, float) else value)

    def column_expression(self, column: ColumnElement[Any]) -> ColumnElement[Any]:
        plain = getattr(column, "element", column)
        table = getattr(plain, "table", None)
        is_stored = isinstance(plain, Column) and isinstance(
            table.element if isinstance(table, Alias) else table, Table
        )
        return _Digits(plain) if is_stored else column


class _Digits(OwnSql):
    """Selects a decimal's column of exact digits in place of its float."""

    type = ExactDecimal()

    def spell(self, compiler: SQLCompiler, **_options: Any) -> str:
        (column,), quote = self.clauses, compiler.preparer.quote
        if compiler.dialect.name == "postgresql":
            return compiler.process(column)
        return compiler.process(column).removesuffix(quote(column.name)) + quote(column.name + DIGITS)
