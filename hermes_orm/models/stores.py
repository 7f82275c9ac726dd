"""Lets one set of models read both Hermes' file and a warehouse.

When a statement is compiled for a warehouse, each table of the models is replaced by the warehouse's table, as listed
in ``stored_tables``. Hermes' own file is never PostgreSQL, so on that dialect this always happens.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import (
    BLOB,
    REAL,
    Alias,
    BigInteger,
    Column,
    ColumnClause,
    Dialect,
    Double,
    Integer,
    LargeBinary,
    SelectBase,
    Table,
    Text,
    TypeDecorator,
    UpdateBase,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ..errors import ErrReadOnly


@dataclass(frozen=True)
class StoredAs:
    """Where a warehouse has the rows of one of the models' tables."""

    table: Table
    query: SelectBase | None = None  # Read in place of ``table``, if the rows must be filtered, combined or renamed.
    renamed: Mapping[str, str] = field(default_factory=dict)  # The columns that have another name in ``table``.

    def spell(self, compiler: SQLCompiler) -> str:
        if self.query is None:
            return compiler.preparer.format_table(self.table)
        return f"({compiler.process(self.query, literal_binds=True, asfrom=True)})"


STORED_AS: dict[str, StoredAs] = {}  # Keyed by the name of the models' table. ``stored_tables`` fills it.


class _SummableInteger(TypeDecorator[int]):
    """An integer whose sum is an int. PostgreSQL would give a ``Decimal``, which cannot be multiplied by a float."""

    impl = BigInteger
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return int(value) if isinstance(value, Decimal) and value == value.to_integral_value() else value


# SQLite's INTEGER and REAL have 64 bits, but PostgreSQL's have only 32, which would truncate parameters and casts.
WHOLE = Integer().with_variant(_SummableInteger(), "postgresql")
FLOAT = REAL[float]().with_variant(Double, "postgresql")
BYTES = BLOB().with_variant(LargeBinary, "postgresql")


def is_warehouse(dialect: Dialect) -> bool:
    return dialect.name == "postgresql" or getattr(dialect, "is_warehouse", False)


def reads_warehouse(compiler: SQLCompiler, options: Mapping[str, Any]) -> bool:
    """Whether a statement is being compiled for a warehouse. The option ``is_warehouse`` overrides the dialect."""
    return bool(options["is_warehouse"]) if "is_warehouse" in options else is_warehouse(compiler.dialect)


class ModelTable(Table):
    """One of Hermes' tables, or a table of facts."""

    inherit_cache = True

    @property
    def name_in_a_warehouse(self) -> str:
        """The table's alias in a warehouse. The prefix keeps it apart from a user's own table ``sessions``."""
        return self.name if self.name.startswith("hermes_") else f"hermes_own_{self.name}"


class ModelColumn(Column[Any]):
    """A column of a ``ModelTable``. In a warehouse it is qualified by the name that its table has there."""

    inherit_cache = True


def model_table(*arguments: Any, **options: Any) -> Table:
    """Make one of the models' tables. ``mapped_column`` makes a plain ``Column``, so each gets our class here."""
    for column in arguments:
        if isinstance(column, Column):
            column.__class__ = ModelColumn
    return ModelTable(*arguments, **options)


@compiles(ModelTable)
def _spell_table(table: ModelTable, compiler: SQLCompiler, **options: Any) -> str:
    # Call this even where its result is replaced, so that SQLAlchemy's check for cartesian products sees the table.
    spelt: str = compiler.visit_table(table, **options)  # type: ignore[no-untyped-call]
    if not spelt or not reads_warehouse(compiler, options) or table.name not in STORED_AS:
        return spelt
    if options.get("iscrud"):
        raise ErrReadOnly
    refuse_write(compiler)
    rows, alias = STORED_AS[table.name].spell(compiler), options.get("enclosing_alias")
    return rows if alias is not None and alias.element is table else f"{rows} AS {table.name_in_a_warehouse}"


@compiles(ModelColumn)
def spell_column(column: ModelColumn, compiler: SQLCompiler, **options: Any) -> str:
    spelt = compiler.visit_column(column, **options)
    if (table := model_table_of(column)) is None or not reads_warehouse(compiler, options) or "." not in spelt:
        return spelt
    stored, owner = STORED_AS[table.name].table, qualifier(compiler, column)
    if column.name in stored.c or STORED_AS[table.name].query is not None:
        return f"{owner}.{spelt.rpartition('.')[2]}"
    # Hermes added this column after the warehouse's tables were defined. A warehouse keeps such columns in two JSON
    # objects, one for text and one for numbers.
    cells = "other_text" if isinstance(column.type, Text) else "other_numbers"
    if cells not in stored.c:
        return "NULL"
    if compiler.dialect.name == "sqlite":
        return f"json_extract({owner}.{cells}, '$.{column.name}')"
    return f"CAST(CAST({owner}.{cells} AS json) ->> '{column.name}' AS {column.type.compile(compiler.dialect)})"


def refuse_write(compiler: SQLCompiler) -> None:
    """Raise if the statement that is being compiled for a warehouse writes to one of the models' tables."""
    statements = (level["selectable"] for level in compiler.stack)
    if is_warehouse(compiler.dialect) and any(
        isinstance(statement, UpdateBase) and isinstance(without_aliases(statement.table), ModelTable)
        for statement in statements
    ):
        raise ErrReadOnly


def without_aliases(table: Any) -> Any:
    """The table that an alias stands for, or else the argument itself."""
    while isinstance(table, Alias):
        table = table.element
    return table


def model_table_of(column: Any) -> ModelTable | None:
    """Return the ``ModelTable`` that a column belongs to, directly or through an alias; else None."""
    table = without_aliases(column.table) if isinstance(column, ColumnClause) else None
    return table if isinstance(table, ModelTable) and table.name in STORED_AS else None


def qualifier(compiler: SQLCompiler, column: Any) -> str:
    """Return the name that stands before the dot when a column of a ``ModelTable`` is compiled for a warehouse."""
    if isinstance(column.table, ModelTable):
        return column.table.name_in_a_warehouse
    return compiler.visit_column(column).rpartition(".")[0]


def schema_prefix(compiler: SQLCompiler) -> str:
    """The schema of the warehouse and a dot, where a ``schema_translate_map`` names one."""
    table = STORED_AS["sessions"].table
    return compiler.preparer.format_table(table).removesuffix(table.name)
