"""SQL constructs for both SQLite and PostgreSQL: a sort order that they agree on, and a join that swaps a table."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement, FromClause, Join, String
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.visitors import InternalTraversal

from ..models.sql import Portable


class BinaryCollated(Portable):
    """Makes PostgreSQL ignore its locale, as SQLite does: text sorts by bytes, and lower() changes only ASCII."""

    sqlite = "{0}"
    postgresql = '{0} COLLATE "C"'


def ascending(*columns: Any) -> list[ColumnElement[Any]]:
    """Return ORDER BY terms that sort alike on both databases: NULL first, and text by its bytes."""
    return [(BinaryCollated(column) if isinstance(column.type, String) else column).nulls_first() for column in columns]


class SubstitutingJoin(Join):
    """Looks like ``table LEFT JOIN other`` to SQLAlchemy, but compiles to ``substitute AS table LEFT JOIN other``.

    ``usage_by`` uses it to read shares under the name of the usage table. A condition that a user adds, such as
    ``Usage.model == "x"``, then applies to the shares. A subquery with its own FROM still reads the real table.
    """

    inherit_cache = True
    # SQLAlchemy caches compiled statements, so the substitute must be part of the cache key.
    _traverse_internals = [*Join._traverse_internals, ("substitute", InternalTraversal.dp_clauseelement)]  # noqa: RUF012

    def __init__(self, substitute: Any, table: Any, other: FromClause, on: ColumnElement[bool]) -> None:
        super().__init__(table, other, on, isouter=True)
        self.substitute = substitute.alias(table.name)


@compiles(SubstitutingJoin)
def _compile_substituting_join(join: SubstitutingJoin, compiler: SQLCompiler, **options: Any) -> str:
    # SQLAlchemy's linter would take the table and its substitute for two tables, and warn of a Cartesian product.
    options |= {"from_linter": None}
    left, right = (compiler.process(side, **options | {"asfrom": True}) for side in (join.substitute, join.right))
    return f"{left} LEFT OUTER JOIN {right} ON {compiler.process(join.onclause, **options | {'asfrom': False})}"  # type: ignore[arg-type]
