"""Refuses three ways of extending ``usage_by()`` that would give wrong totals.

1. A join that repeats usage. Joined to ``ToolCall``, a session with five calls would have its cost added five times.
2. An aggregate over sessions. ``count(HermesSession.id)`` would count a session once for each row of its usage.
3. A condition on tokens or cost, when the statement has days or a period. It then reads shares instead of whole rows,
   so ``Usage.cost_usd > 6`` would miss a row of 10 USD that was divided into two shares of 5.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator
from typing import Any, NamedTuple

from sqlalchemy import (
    CTE,
    Alias,
    BinaryExpression,
    Case,
    ColumnClause,
    FromClause,
    Function,
    FunctionFilter,
    Null,
    Over,
    ScalarSelect,
    Select,
    SelectBase,
    Subquery,
    TableClause,
)
from sqlalchemy.sql import operators, visitors

from ..errors import BadInput
from ..models import Base, HermesSession, Message, ToolCall, Turn, Usage, fact_tables
from ..rules.spend.counters import COUNTERS
from .portable import SubstitutingJoin
from .statement_checks import StatementCheck, conjuncts, is_table, join_conditions, tables_in

_DIVIDED_COLUMNS = (*COUNTERS, "total_tokens", "cost_usd")  # A share has only a part of each of these.
_AGGREGATES = ("sum", "total", "count", "avg", "min", "max")
_MODEL_OF_VIEW = {
    "hermes_messages": Message,
    "hermes_tool_calls": ToolCall,
    "hermes_turns": Turn,
    "hermes_usage": Usage,
}


class _ModelKey(NamedTuple):
    """The model whose rows a table holds, and the table's columns that make up the model's primary key."""

    model: str
    columns: list[str | None]  # None stands for a key column that a subquery does not select.


class UsageCheck(StatementCheck):
    """Wraps ``Usage.session_id`` in the join of ``usage_by()``."""

    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        conditions = [statement.whereclause, *join_conditions(froms)]
        if repeating := _models_repeating_usage(froms, conditions):
            raise BadInput(
                f"Joined to {' and '.join(repeating)}, usage_by() would count a session's usage once for each joined "
                "row. To keep only some sessions, use any() instead of a join, as in "
                ".where(HermesSession.tool_calls.any(ToolCall.name == 'terminal')). "
                "For the cost of single turns, sum Turn.cost_usd."
            )
        if any(map(_aggregates_sessions, statement.selected_columns)):
            raise BadInput(
                "usage_by() repeats a session once for each part of its usage, so a sum, average or count over "
                "sessions would be wrong. To count sessions, use func.count(HermesSession.id.distinct()). For a sum "
                "or an average, begin with select(HermesSession)."
            )
        reads_shares = any(isinstance(table, SubstitutingJoin) for table in froms)
        if reads_shares:
            refuse_comparing_shares([*conditions, *_conditions_in_aggregates(statement.selected_columns)])


def _aggregates_sessions(element: Any) -> bool:
    """Whether an expression sums, averages or counts ``HermesSession`` values, without DISTINCT or ``Usage``."""
    if isinstance(element, ScalarSelect) or is_table(element):
        return False
    if isinstance(element, Function) and element.name.lower() in ("sum", "total", "avg", "count"):
        is_distinct = any(getattr(argument, "operator", None) is operators.distinct_op for argument in element.clauses)
        tables = set(tables_in(element))
        return not is_distinct and HermesSession.__table__ in tables and Usage.__table__ not in tables
    return any(map(_aggregates_sessions, element.get_children()))


def refuse_comparing_shares(expressions: Collection[Any]) -> None:
    """Raise an error if any of these conditions or dimensions uses a counter or the cost of ``Usage``."""
    if names := [name for part in expressions if part is not None for name in _divided_columns_in(part)]:
        name = names[0]
        raise BadInput(
            "With days or a period, usage_by() divides each row of Usage among the times when it was spent, "
            f"so Usage.{name} would be only a part of the row's value. "
            f"To choose whole rows, use .where(Usage.id.in_(select(Usage.id).where(Usage.{name} > 6))). "
            f"To choose rows of the result, use .having(statement.selected_columns.{name} > 6)."
        )


def _conditions_in_aggregates(elements: Iterable[Any], *, in_aggregate: bool = False) -> Iterator[Any]:
    """Yield the conditions inside aggregates such as ``count().filter(...)`` and ``sum(case(...))``.

    Like a WHERE clause, these are applied to each share, before the shares are added up.
    """
    for element in elements:
        if isinstance(element, FunctionFilter):
            yield element.criterion
        elif isinstance(element, Case) and in_aggregate:
            yield from (condition for condition, _ in element.whens)
        if not (is_table(element) or isinstance(element, SelectBase)):
            is_aggregate = isinstance(element, Function) and element.name.lower() in _AGGREGATES
            yield from _conditions_in_aggregates(element.get_children(), in_aggregate=in_aggregate or is_aggregate)


def _divided_columns_in(element: Any) -> Iterator[str]:
    """Yield the name of each of the ``_DIVIDED_COLUMNS`` that an expression uses, except where that is safe.

    A subquery is safe, because it reads whole rows of ``Usage``. So is a test such as ``Usage.cost_usd.is_(None)``,
    because a share's value is NULL exactly when its row's value is.
    """
    is_null_test = isinstance(element, BinaryExpression) and isinstance(element.right, Null)
    if isinstance(element, ColumnClause):
        if element.table == Usage.__table__ and element.name in _DIVIDED_COLUMNS:
            yield element.name
    elif not (
        is_table(element) or isinstance(element, SelectBase) or (is_null_test and _table_of(element.left) is not None)
    ):
        yield from (name for child in element.get_children() for name in _divided_columns_in(child))


def _models_repeating_usage(froms: Collection[FromClause], conditions: Collection[Any]) -> list[str]:
    """Name the joined models of which several rows can match one row of usage.

    A table matches at most one row if the conditions fix its whole primary key. For example,
    ``HermesSession.id == Usage.session_id`` fixes the session, but ``ToolCall.session_id == HermesSession.id`` does not
    fix the call. One fixed table can fix the next, so we repeat until no further table is fixed.
    """
    unfixed = {table: key for table in froms if table != Usage.__table__ and (key := _model_key(table))}
    equalities = [pair for condition in conditions for pair in _equalities(condition)]

    def is_fixed(table: FromClause, column: str | None) -> bool:
        """Whether the column must equal something other than a column of a table that is still unfixed."""
        return any(
            (one.table, one.name) == (table, column) and _table_of(other) not in unfixed
            for one, other in equalities
            if isinstance(one, ColumnClause)
        )

    while fixed := [table for table, key in unfixed.items() if all(is_fixed(table, name) for name in key.columns)]:
        for table in fixed:
            del unfixed[table]
    return sorted({key.model for key in unfixed.values()})


def _model_key(table: Any) -> _ModelKey | None:
    """Return the model and key of a table, view, alias or subquery.

    None means that we cannot know the key, as with a user's own table. A join to such a table is not checked.
    """
    for mapper in Base.registry.mappers:
        is_its_view = isinstance(table, TableClause) and _MODEL_OF_VIEW.get(table.name) is mapper.class_
        if is_its_view or (mapper.local_table == table and not mapper.inherits):
            return _ModelKey(mapper.class_.__name__, [column.name for column in mapper.primary_key])
    if table == fact_tables.sessions:  # The join from a session to its conversation passes through this table.
        return _ModelKey("HermesSession", ["id"])
    if isinstance(table, Alias | Subquery | CTE):
        return _subquery_key(table, table.element) if isinstance(table.element, Select) else _model_key(table.element)
    return None


def _subquery_key(subquery: Any, query: Select[*tuple[Any, ...]]) -> _ModelKey | None:
    """Return the key of a subquery that merely filters messages, calls or turns, and so can repeat a session.

    Return None if it has DISTINCT, GROUP BY, LIMIT or a window function. With those, the user may have reduced it to
    one row for each session.
    """
    # ``Select`` has no public attribute for these clauses, so we see whether adding or removing them changes it.
    reduces_rows = query.compare(query.distinct()) or not query.compare(query.group_by(None).limit(None))
    if reduces_rows or any(
        isinstance(part, Over) for column in query.selected_columns for part in visitors.iterate(column)
    ):
        return None
    for model in Message, ToolCall, Turn:
        if subquery.corresponding_column(model.__table__.c.session_id) is not None:
            key = (subquery.corresponding_column(column) for column in model.__mapper__.primary_key)
            return _ModelKey(model.__name__, [None if column is None else column.name for column in key])
    return None


def _table_of(side: Any) -> FromClause | None:
    return side.table if isinstance(side, ColumnClause) else None


def _equalities(condition: Any) -> Iterator[tuple[Any, Any]]:
    """Yield ``(a, b)`` and ``(b, a)`` for each ``a == b`` that a condition requires."""
    for part in conjuncts(condition):
        if isinstance(part, BinaryExpression) and part.operator is operators.eq:
            yield from ((part.left, part.right), (part.right, part.left))
