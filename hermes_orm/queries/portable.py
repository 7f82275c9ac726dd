"""What it takes for SQLite and PostgreSQL to give the same rows in the same order, and one table in another's place."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, FromClause, Join, String
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal

from ..models.sql import Portable


class Bytewise(Portable):
    """Text that sorts, and changes its case, by code points alone. PostgreSQL would go by its locale."""

    sqlite = "{0}"
    postgresql = '{0} COLLATE "C"'


def ascending(*columns: Any) -> list[ColumnElement[Any]]:
    return [(Bytewise(column) if isinstance(column.type, String) else column).nulls_first() for column in columns]


class StandIn(Join):
    """``table LEFT JOIN other``, in which ``rows`` take the place and the name of ``table``.

    So whatever a user adds to the statement reads those rows, while a subquery of its own reads the real table.
    """

    inherit_cache = True
    _traverse_internals = [*Join._traverse_internals, ("rows", InternalTraversal.dp_clauseelement)]  # noqa: RUF012

    def __init__(self, rows: Any, table: Any, other: FromClause, on: ColumnElement[bool]) -> None:
        super().__init__(table, other, on, isouter=True)
        self.rows = rows.alias(table.name)


@compiles(StandIn)
def _stand_in(join: StandIn, compiler: SQLCompiler, **options: Any) -> str:
    options |= {"from_linter": None}  # It would not know that the two names are one table.
    rows, other = (compiler.process(side, **options | {"asfrom": True}) for side in (join.rows, join.right))
    return f"{rows} LEFT OUTER JOIN {other} ON {compiler.process(join.onclause, **options | {'asfrom': False})}"  # type: ignore[arg-type]
