"""How a builder gets to see what a user has added to its statement."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any

from sqlalchemy import BooleanClauseList, ColumnClause, ColumnElement, FromClause, Grouping, Join, Select
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler

from ..models.sql import OwnSql


class Checked(OwnSql):
    """A column that checks its statement as that is compiled, on any engine, with all its joins and conditions."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        """Raise if the statement would give a wrong answer. ``froms`` has its own tables, and the joins of them."""
        raise NotImplementedError

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        # Only the compiler knows which tables belong to this statement, and which to one around it.
        if compiler.stack and isinstance(statement := compiler.stack[-1]["selectable"], Select):
            self.check(statement, list(compiler.stack[-1]["asfrom_froms"]))
        return super().spell(compiler, **options)


def join_conditions(froms: Iterable[FromClause]) -> list[Any]:
    return [join.onclause for join in froms if isinstance(join, Join)]


def is_table(element: Any) -> bool:
    """Whether it is a table, an alias, a subquery or a join. SQLAlchemy counts a function as a FromClause too."""
    return isinstance(element, FromClause) and not isinstance(element, ColumnElement)


def conjuncts(condition: Any) -> Iterator[Any]:
    """The conditions that a condition joins with AND."""
    if isinstance(condition, Grouping):
        yield from conjuncts(condition.element)
    elif isinstance(condition, BooleanClauseList) and condition.operator is operators.and_:
        yield from (part for clause in condition.clauses for part in conjuncts(clause))
    elif condition is not None:
        yield condition


def tables_in(element: Any) -> Iterator[FromClause]:
    if isinstance(element, ColumnClause):
        yield from () if element.table is None else [element.table]
    elif not is_table(element):
        yield from (table for child in element.get_children() for table in tables_in(child))
