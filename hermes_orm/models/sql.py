"""The SQL expressions from which derived attributes are built.

To *spell* an expression is to compile it to SQL text. ``facts.functions`` defines the ``hermes_*`` SQL functions.
"""

from __future__ import annotations

import re
from typing import Any, ClassVar

from sqlalchemy import (
    BLOB,
    JSON,
    BinaryExpression,
    BindParameter,
    Column,
    ColumnClause,
    ColumnElement,
    Integer,
    Label,
    SQLColumnExpression,
    Text,
    case,
    cast,
    func,
    literal_column,
)
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from ..rules.spend.counters import MAX_COST, MAX_COUNTER
from .stores import FLOAT, STORED_AS, WHOLE, StoredAs, model_table_of, qualifier, reads_warehouse, schema_prefix

_INDEXED_FACTS = ("conversation_id", "task_root_id")


def constant(value: float | str) -> ColumnElement[Any]:
    """Write one of our own constants into the SQL, not as a parameter, so that it works in a view and in GROUP BY."""
    return literal_column(repr(value))


def blob(column: Any) -> ColumnElement[bytes]:
    """Cast text to bytes for a Python function, because ``sqlite3`` fails the query on an argument of invalid UTF-8."""
    return cast(column, BLOB)


def json_object(column: Any) -> ColumnElement[Any]:
    return _JsonObject(column)


def number(column: ColumnElement[Any]) -> ColumnElement[Any]:
    """A stored counter or cost: 0 if there is none, and NULL if it is unreadable. The casts read numeric text."""
    limit = MAX_COUNTER if isinstance(column.type, Integer) else MAX_COST
    readable = column.between(cast(constant(0), FLOAT), cast(constant(limit), FLOAT))
    return case((readable, cast(column, column.type)), (column.is_(None), constant(0)))


def total(figure: Any) -> ColumnElement[int]:
    """A sum that is a whole number, and 0 for no rows. PostgreSQL would give a decimal."""
    return cast(func.coalesce(func.sum(figure), constant(0)), WHOLE)


class OwnSql(FunctionElement[Any]):
    """An expression whose ``spell`` method writes its SQL.

    SQLAlchemy caches the SQL by the expression's class and arguments, so a subclass must keep no other state.
    """

    inherit_cache = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.inherit_cache = True  # SQLAlchemy requires this on every subclass, and ignores an inherited value.

    @property
    def clauses(self) -> Any:
        """The arguments, read anew, because SQLAlchemy's cached copy misses that a join has aliased them."""
        return self.clause_expr.element

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        return compiler.process(self.clauses, **options)


@compiles(OwnSql)
def _spell(element: OwnSql, compiler: SQLCompiler, **options: Any) -> str:
    return element.spell(compiler, **options)


class Portable(OwnSql):
    """An expression that SQLite and PostgreSQL spell differently. ``{0}`` stands for its first argument.

    ``with_our_functions`` is a further spelling for our own SQLite connections, which have the ``hermes_*`` functions.
    """

    sqlite: ClassVar[str]
    postgresql: ClassVar[str]
    with_our_functions: ClassVar[str] = ""

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        template = self.postgresql if compiler.dialect.name == "postgresql" else self.sqlite
        if getattr(compiler.dialect, "has_hermes_functions", False):
            template = self.with_our_functions or template
        arguments = list(self.clauses)
        return re.sub(
            r"\{(\d)\}",
            lambda slot: compiler.process(arguments[int(slot[1])].self_group(operators.mul), **options),
            template,
        )


class Fact(OwnSql):
    """One column of a fact table, for the row whose id is ``key``; NULL where the table has no such row.

    Unlike a scalar subquery, it brings the table of its key into the FROM clause, so it can be selected by itself.
    """

    name = "fact"

    def __init__(self, column: Column[Any], key: Any) -> None:
        is_session = isinstance(column.table.c.id.type, Text)  # Damage can make a session's id a BLOB.
        names = (literal_column(name, Text) for name in (column.table.name, column.name))
        super().__init__(key, cast(key, Text) if is_session else key, *names)
        self.type = column.type

    @property
    def key_column(self) -> ColumnElement[Any]:
        key: ColumnElement[Any] = self.clauses.clauses[0]
        return key

    @property
    def fact_name(self) -> str:
        return str(self.clauses.clauses[3].name)

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        if reads_warehouse(compiler, options):
            return self._spell_for_warehouse(compiler, options)
        key, table, column = (compiler.process(argument, **options) for argument in list(self.clauses)[1:])
        return f"(SELECT {table}_row.{column} FROM {table} AS {table}_row WHERE {table}_row.id = {key})"

    def _spell_for_warehouse(self, compiler: SQLCompiler, options: dict[str, Any]) -> str:
        """Spell the fact for a warehouse, which stores facts as columns of the rows that they are about.

        If the key's own row has the fact, no subquery is needed. That includes ``origin``, which every row has.
        """
        key, name, facts = self.key_column, self.fact_name, self.clauses.clauses[2].name
        stored, own = STORED_AS[facts], model_table_of(key)
        if own is not None and key.name == "id" and STORED_AS[own.name].table is stored.table:
            if STORED_AS[own.name].query is None and stored.renamed.get(name, name) in stored.table.c:
                return f"{qualifier(compiler, key)}.{stored.renamed.get(name, name)}"
        elif own is not None and (key.name, name) == ("session_id", "origin"):
            return f"{qualifier(compiler, key)}.origin"
        return _lookup_subquery(compiler, stored, name, f"{facts}_row", key, options)


class WarehouseColumn(OwnSql):
    """A text column that only a warehouse has, such as a message's ``sender``.

    It is read from the row of ``table`` that ``key`` names.
    """

    name = "kept"
    type = Text()

    def __init__(self, table: str, column: str, key: Any) -> None:
        super().__init__(key, literal_column(table), literal_column(column))

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        key, table, column = self.clauses
        own = model_table_of(key)
        if own is not None and own.name == table.name:
            return f"{qualifier(compiler, key)}.{column.name}"
        return _lookup_subquery(compiler, STORED_AS[table.name], column.name, "hermes_orm_kept", key, options)


def _lookup_subquery(
    compiler: SQLCompiler, stored: StoredAs, column: str, alias: str, key: Any, options: dict[str, Any]
) -> str:
    value = compiler.process(key, **options | {"add_to_result_map": None, "within_columns_clause": False})
    return f"(SELECT {alias}.{column} FROM {stored.spell(compiler)} AS {alias} WHERE {alias}.id = {value})"


class FileOrWarehouse(OwnSql):
    """Chooses between two expressions: one works a value out from Hermes' file, the other reads it from a warehouse."""

    name = "by_store"

    def __init__(self, in_a_file: Any, in_a_warehouse: Any) -> None:
        super().__init__(in_a_file, in_a_warehouse)
        self.type = self.clauses.clauses[0].type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        chosen = self.clauses.clauses[reads_warehouse(compiler, options)].self_group(operators.mul)
        return compiler.process(chosen, **options | {"add_to_result_map": None, "within_columns_clause": False})


class _JsonObject(OwnSql):
    """The JSON object that some text holds; else NULL. A warehouse on PostgreSQL also defines this SQL function."""

    name = "hermes_object"
    type = JSON(none_as_null=True)

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        (text,), options = self.clauses, options | {"add_to_result_map": None, "within_columns_clause": False}
        if compiler.dialect.name == "postgresql":
            return f"{schema_prefix(compiler)}hermes_object({compiler.process(text, **options)})"
        return f"hermes_object({compiler.process(blob(text), **options)})"


def with_index(text: str, equality: BinaryExpression[Any], compiler: SQLCompiler, options: dict[str, Any]) -> str:
    """Turn ``fact = value`` into ``fact = value AND id IN (the ids that have this value)``, which an index can serve.

    A fact is a subquery for each row, so without this a join on ``conversation_id`` would take quadratic time.
    """
    if reads_warehouse(compiler, options):  # In a warehouse the fact is a column, which has its own index.
        return text
    sides = [side.element if isinstance(side, Label) else side for side in (equality.left, equality.right)]
    options = options | {"within_columns_clause": False}
    for fact, value in (sides, sides[::-1]):
        if isinstance(fact, Fact) and isinstance(value, Fact | ColumnClause | BindParameter):
            key, _, table, column = fact.clauses
            if column.name in _INDEXED_FACTS:
                found = f"FROM {table.name} AS hermes_orm_found WHERE hermes_orm_found.{column.name} ="
                # The id can also be stored as a BLOB, and a comparison with NULL must stay NULL.
                parts = (
                    f"hermes_orm_found.id {found}",
                    f"CAST(hermes_orm_found.id AS BLOB) {found}",
                    "NULL WHERE NULL IS",
                )
                subject = compiler.process(key, **options)
                ids = " UNION ALL ".join(f"SELECT {part} {compiler.process(value, **options)}" for part in parts)
                text = f"({text} AND {subject} IN ({ids}))"
    return text


class Hint(OwnSql):
    """Marks a column that only confirms what other columns show.

    The answer is still right on a file that lacks the column, so ``HermesDB.missing`` does not list it.
    """

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        return "NULL" if options.get("leaves_out_hints") else super().spell(compiler, **options)


class OneFileOrEveryProfile(OwnSql):
    """Chooses between two expressions: one for the snapshot of one file, the other for ``profile="*"``.

    The first reads ``messages``. The second avoids that table, because with ``profile="*"`` a statement that merely
    names it must wait until every profile's messages have been copied into it.
    """

    name = "either"

    def __init__(self, in_a_file: ColumnElement[Any], in_every_profile: ColumnElement[Any]) -> None:
        super().__init__(in_a_file, in_every_profile)
        self.type = in_a_file.type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        in_a_file, in_every_profile = self.clauses
        chosen = in_every_profile if is_every_profile(compiler, options) else in_a_file
        return compiler.process(chosen, **options | {"add_to_result_map": None})


def is_every_profile(compiler: SQLCompiler, options: dict[str, Any]) -> bool:
    """Whether a statement is being spelt for the snapshot of every profile."""
    return bool(options.get("is_every_profile", getattr(compiler.dialect, "is_every_profile", False)))


class Incidental(OwnSql):
    """Marks a column that a builder adds for convenience, such as a title.

    If a warehouse has not kept the column, it reads as NULL, and the statement is not refused.
    """

    name = "incidental"

    def __init__(self, value: SQLColumnExpression[Any]) -> None:
        super().__init__(value)
        self.type = self.clauses.clauses[0].type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        return super().spell(compiler, **options | {"add_to_result_map": None})
