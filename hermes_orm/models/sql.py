"""Pieces from which derived attributes are built in SQL. ``facts.functions`` defines the ``hermes_*`` functions."""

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

_INDEXED = ("conversation_id", "task_root_id")


def constant(value: float | str) -> ColumnElement[Any]:
    """One of our own constants, spelt out, so that it can stand in a view and be grouped by."""
    return literal_column(repr(value))


def blob(column: Any) -> ColumnElement[bytes]:
    """Text goes to Python functions as bytes, since ``sqlite3`` fails the query on an argument of invalid UTF-8."""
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
    """An expression that writes its own SQL. That depends only on its class and its arguments, so it can be cached."""

    inherit_cache = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.inherit_cache = True  # SQLAlchemy does not take it from a base class.

    @property
    def clauses(self) -> Any:
        """The arguments. SQLAlchemy would remember them, and so miss that a join has adapted them to an alias."""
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
            return self._spell_stored(compiler, options)
        key, table, column = (compiler.process(argument, **options) for argument in list(self.clauses)[1:])
        return f"(SELECT {table}_row.{column} FROM {table} AS {table}_row WHERE {table}_row.id = {key})"

    def _spell_stored(self, compiler: SQLCompiler, options: dict[str, Any]) -> str:
        """A warehouse has a fact in the row that it is about, and the origin of a session in each of its rows."""
        key, name, facts = self.key_column, self.fact_name, self.clauses.clauses[2].name
        stored, own = STORED_AS[facts], model_table_of(key)
        if own is not None and key.name == "id" and STORED_AS[own.name].table is stored.table:
            if STORED_AS[own.name].query is None and stored.renamed.get(name, name) in stored.table.c:
                return f"{qualifier(compiler, key)}.{stored.renamed.get(name, name)}"
        elif own is not None and (key.name, name) == ("session_id", "origin"):
            return f"{qualifier(compiler, key)}.origin"
        return _looked_up(compiler, stored, name, f"{facts}_row", key, options)


class Kept(OwnSql):
    """A column that only a warehouse has, such as a message's ``sender``, in the ``table`` row that ``key`` names."""

    name = "kept"
    type = Text()

    def __init__(self, table: str, column: str, key: Any) -> None:
        super().__init__(key, literal_column(table), literal_column(column))

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        key, table, column = self.clauses
        own = model_table_of(key)
        if own is not None and own.name == table.name:
            return f"{qualifier(compiler, key)}.{column.name}"
        return _looked_up(compiler, STORED_AS[table.name], column.name, "hermes_orm_kept", key, options)


def _looked_up(
    compiler: SQLCompiler, stored: StoredAs, column: str, alias: str, key: Any, options: dict[str, Any]
) -> str:
    value = compiler.process(key, **options | {"add_to_result_map": None, "within_columns_clause": False})
    return f"(SELECT {alias}.{column} FROM {stored.spell(compiler)} AS {alias} WHERE {alias}.id = {value})"


class ByStore(OwnSql):
    """A value that takes Hermes' rules, or SQLite's own SQL, in a file, and that a warehouse has ready."""

    name = "by_store"

    def __init__(self, in_a_file: Any, in_a_warehouse: Any) -> None:
        super().__init__(in_a_file, in_a_warehouse)
        self.type = self.clauses.clauses[0].type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        chosen = self.clauses.clauses[reads_warehouse(compiler, options)].self_group(operators.mul)
        return compiler.process(chosen, **options | {"add_to_result_map": None, "within_columns_clause": False})


class _JsonObject(OwnSql):
    """The object that some text spells as JSON; else NULL. A warehouse on PostgreSQL has this function too."""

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
    if reads_warehouse(compiler, options):  # There a fact is a column, which has an index.
        return text
    sides = [side.element if isinstance(side, Label) else side for side in (equality.left, equality.right)]
    options = options | {"within_columns_clause": False}
    for fact, value in (sides, sides[::-1]):
        if isinstance(fact, Fact) and isinstance(value, Fact | ColumnClause | BindParameter):
            key, _, table, column = fact.clauses
            if column.name in _INDEXED:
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
    """A column that only confirms what others show. A file without it loses nothing, so ``missing`` omits it."""

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        return "NULL" if options.get("leaves_out_hints") else super().spell(compiler, **options)


class Either(OwnSql):
    """A value that the snapshot of one file finds in ``messages``, and the snapshot of every profile elsewhere.

    With ``profile="*"``, a statement that merely names that table must wait until every profile's rows are in it.
    """

    name = "either"

    def __init__(self, in_a_file: ColumnElement[Any], unpacked: ColumnElement[Any]) -> None:
        super().__init__(in_a_file, unpacked)
        self.type = in_a_file.type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        in_a_file, unpacked = self.clauses
        chosen = unpacked if is_every_profile(compiler, options) else in_a_file
        return compiler.process(chosen, **options | {"add_to_result_map": None})


def is_every_profile(compiler: SQLCompiler, options: dict[str, Any]) -> bool:
    """Whether a statement is being spelt for the snapshot of every profile."""
    return bool(options.get("is_every_profile", getattr(compiler.dialect, "is_every_profile", False)))


class Incidental(OwnSql):
    """A column that a builder adds, and that is no reason to refuse its statement where a warehouse has not kept it."""

    name = "incidental"

    def __init__(self, value: SQLColumnExpression[Any]) -> None:
        super().__init__(value)
        self.type = self.clauses.clauses[0].type

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        return super().spell(compiler, **options | {"add_to_result_map": None})
