"""Lets a builder check its statement after a user has extended it.

A builder returns a plain ``Select``, so it never sees the joins and conditions that are added later. Instead, it wraps
one of its columns in a ``StatementCheck``. When SQLAlchemy compiles that column, the check sees the final statement.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import BooleanClauseList, ColumnClause, ColumnElement, FromClause, Grouping, Join, Select
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler

from ..models.sql import OwnSql


class StatementCheck(OwnSql):
    """Wraps a column and leaves its SQL unchanged, but calls ``check`` whenever the column is compiled."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        """Raise ``BadInput`` if the statement would give a wrong answer.

        ``froms`` lists the tables in the statement's FROM clause, and also each ``Join`` between them.
        """
        raise NotImplementedError

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        # Only the compiler knows which tables belong to this statement, and which to an enclosing statement.
        if compiler.stack and isinstance(statement := compiler.stack[-1]["selectable"], Select):
            self.check(statement, list(compiler.stack[-1]["asfrom_froms"]))
        return super().spell(compiler, **options)


def join_conditions(froms: Iterable[FromClause]) -> list[Any]:
    """Return the ON clause of each join."""
    return [join.onclause for join in froms if isinstance(join, Join)]


def is_table(element: Any) -> bool:
    """Whether an element is a table, an alias, a subquery or a join.

    Testing for ``FromClause`` is not enough, because SQLAlchemy's functions are instances of it too.
    """
    return isinstance(element, FromClause) and not isinstance(element, ColumnElement)


def conjuncts(condition: Any) -> Iterator[Any]:
    """Split a condition at each AND. For example, ``a AND (b AND c)`` gives ``a``, ``b`` and ``c``."""
    if isinstance(condition, Grouping):
        yield from conjuncts(condition.element)
    elif isinstance(condition, BooleanClauseList) and condition.operator is operators.and_:
        yield from (part for clause in condition.clauses for part in conjuncts(clause))
    elif condition is not None:
        yield condition


def tables_in(element: Any) -> Iterator[FromClause]:
    """Yield the table of each column in an expression."""
    if isinstance(element, ColumnClause):
        yield from () if element.table is None else [element.table]
    elif not is_table(element):
        yield from (table for child in element.get_children() for table in tables_in(child))
