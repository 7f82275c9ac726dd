"""Warns of a join that repeats rows of usage. SQL would add up each of them several times, and say nothing."""

from __future__ import annotations

import inspect
import traceback
import warnings
from collections.abc import Collection, Iterator
from typing import Any

from sqlalchemy import Alias, BinaryExpression, BooleanClauseList, ColumnClause, FromClause, Grouping, Join
from sqlalchemy.exc import SAWarning
from sqlalchemy.orm import Mapper
from sqlalchemy.sql import operators
from sqlalchemy.sql.compiler import SQLCompiler

from ..models import Usage
from ..models.sql import OwnSql

_LIBRARIES = ("hermes_orm", "sqlalchemy", "pandas", "polars")


class WatchedSessionId(OwnSql):
    """The ``session_id`` of usage. It looks at its statement as that is compiled, when the user has added all joins."""

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        # Only the compiler knows which tables belong to this statement, and which to one around it.
        if compiler.stack and (statement := compiler.stack[-1]):
            where = getattr(statement["selectable"], "whereclause", None)
            if repeating := _repeating_models(statement["asfrom_froms"], where):
                warnings.warn(_advice(repeating), SAWarning, stacklevel=_level_of_caller())
        return super().spell(compiler, **options)


def _repeating_models(froms: Collection[FromClause], where: Any) -> list[str]:
    """Our models of which one row of usage can meet several rows, since the conditions do not settle their key."""
    mappers = {mapper.local_table: mapper for mapper in Usage.registry.mappers}
    unsettled: dict[FromClause, Mapper[Any]] = {
        table: mapper for table in froms if table != Usage.__table__ and (mapper := mappers.get(_without_alias(table)))
    }
    conditions = [where, *(join.onclause for join in froms if isinstance(join, Join))]
    equal = [pair for condition in conditions for pair in _equalities(condition)]

    def is_settled(table: FromClause, key: Any) -> bool:
        return any(
            (_table_of(one), one.name) == (table, key.name) and _table_of(other) not in unsettled
            for one, other in equal
            if isinstance(one, ColumnClause)
        )

    while settled := [t for t, mapper in unsettled.items() if all(is_settled(t, key) for key in mapper.primary_key)]:
        for table in settled:
            del unsettled[table]
    return sorted({mapper.class_.__name__ for mapper in unsettled.values()})


def _without_alias(table: FromClause) -> FromClause:
    return _without_alias(table.element) if isinstance(table, Alias) else table


def _table_of(side: Any) -> FromClause | None:
    return side.table if isinstance(side, ColumnClause) else None


def _equalities(condition: Any) -> Iterator[tuple[Any, Any]]:
    """The pairs that a condition requires to be equal, each in both orders."""
    if isinstance(condition, Grouping):
        yield from _equalities(condition.element)
    elif isinstance(condition, BooleanClauseList) and condition.operator is operators.and_:
        for part in condition.clauses:
            yield from _equalities(part)
    elif isinstance(condition, BinaryExpression) and condition.operator is operators.eq:
        yield from ((condition.left, condition.right), (condition.right, condition.left))


def _advice(models: list[str]) -> str:
    return (
        f"Joined to {' and '.join(models)}, usage_by() counts a session's usage once for each row that it meets, so "
        "its sums are too high. To keep only some sessions, use any() instead of a join, as in "
        ".where(HermesSession.tool_calls.any(ToolCall.name == 'terminal')). For a part of a session, sum Turn.cost_usd."
    )


def _level_of_caller() -> int:
    """The ``stacklevel`` at which a warning names the user's own line."""
    frames = traceback.walk_stack(inspect.currentframe())
    packages = (frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in frames)
    return next((level for level, package in enumerate(packages) if package not in _LIBRARIES), 1)
