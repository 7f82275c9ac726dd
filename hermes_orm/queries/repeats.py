"""Refuses what would make the sums of ``usage_by`` wrong: a join that repeats usage, or a test of a mere share."""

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
from .checked import Checked, conjuncts, is_table, join_conditions, tables_in
from .portable import StandIn

_FIGURES = (*COUNTERS, "total_tokens", "cost_usd")
_AGGREGATES = ("sum", "total", "count", "avg", "min", "max")
_VIEWS = {"hermes_messages": Message, "hermes_tool_calls": ToolCall, "hermes_turns": Turn, "hermes_usage": Usage}


class _Keyed(NamedTuple):
    """What a table holds, and the columns that pick one row of it. A None is a part of the key that is not selected."""

    name: str
    key: list[str | None]


class UsageSessionId(Checked):
    def check(self, statement: Select[*tuple[Any, ...]], froms: list[FromClause]) -> None:
        conditions = [statement.whereclause, *join_conditions(froms)]
        if repeating := _repeating(froms, conditions):
            raise BadInput(
                f"Joined to {' and '.join(repeating)}, usage_by() would count a session's usage once for each row that "
                "it meets. To keep only some sessions, use any() instead of a join, as in "
                ".where(HermesSession.tool_calls.any(ToolCall.name == 'terminal')). "
                "For a part of a session, sum Turn.cost_usd."
            )
        if any(map(_adds_up_sessions, statement.selected_columns)):
            raise BadInput(
                "usage_by() meets a session once for each row or share of its usage, so a sum, average or count over "
                "sessions would be wrong. To count them, use func.count(HermesSession.id.distinct()). For their other "
                "figures, begin with select(HermesSession)."
            )
        if any(isinstance(table, StandIn) for table in froms):
            refuse_tests_of_shares([*conditions, *_tests_in_aggregates(statement.selected_columns)])


def _adds_up_sessions(element: Any) -> bool:
    """Whether it holds a sum, an average or a count of values that come from ``HermesSession`` alone."""
    if isinstance(element, ScalarSelect) or is_table(element):
        return False
    if isinstance(element, Function) and element.name.lower() in ("sum", "total", "avg", "count"):
        is_distinct = any(getattr(argument, "operator", None) is operators.distinct_op for argument in element.clauses)
        tables = set(tables_in(element))
        return not is_distinct and HermesSession.__table__ in tables and Usage.__table__ not in tables
    return any(map(_adds_up_sessions, element.get_children()))


def refuse_tests_of_shares(expressions: Collection[Any]) -> None:
    for name in (name for expression in expressions if expression is not None for name in _figures_in(expression)):
        raise BadInput(
            f"With days or a period, usage_by() cuts each row of Usage into shares, so Usage.{name} would be only a "
            f"share. To choose whole rows, use .where(Usage.id.in_(select(Usage.id).where(Usage.{name} > 6))). "
            f"To choose rows of the result, use .having(statement.selected_columns.{name} > 6)."
        )


def _tests_in_aggregates(elements: Iterable[Any], *, is_inside: bool = False) -> Iterator[Any]:
    """The conditions in the likes of ``count().filter(...)`` and ``sum(case(...))``, which test each row."""
    for element in elements:
        if isinstance(element, FunctionFilter):
            yield element.criterion
        elif isinstance(element, Case) and is_inside:
            yield from (condition for condition, _ in element.whens)
        if not (is_table(element) or isinstance(element, SelectBase)):
            is_aggregate = isinstance(element, Function) and element.name.lower() in _AGGREGATES
            yield from _tests_in_aggregates(element.get_children(), is_inside=is_inside or is_aggregate)


def _figures_in(element: Any) -> Iterator[str]:
    """A subquery reads whole rows. And whether a figure is NULL is the same for a row and its shares."""
    is_null_test = isinstance(element, BinaryExpression) and isinstance(element.right, Null)
    if isinstance(element, ColumnClause):
        if element.table == Usage.__table__ and element.name in _FIGURES:
            yield element.name
    elif not (
        is_table(element) or isinstance(element, SelectBase) or (is_null_test and _table_of(element.left) is not None)
    ):
        yield from (name for child in element.get_children() for name in _figures_in(child))


def _repeating(froms: Collection[FromClause], conditions: Collection[Any]) -> list[str]:
    """Our models of which one row of usage can meet several rows, since the conditions do not settle their key."""
    unsettled = {table: keyed for table in froms if table != Usage.__table__ and (keyed := _keyed(table))}
    equal = [pair for condition in conditions for pair in _equalities(condition)]

    def is_settled(table: FromClause, key: str | None) -> bool:
        return any(
            (one.table, one.name) == (table, key) and _table_of(other) not in unsettled
            for one, other in equal
            if isinstance(one, ColumnClause)
        )

    while settled := [table for table, it in unsettled.items() if all(is_settled(table, key) for key in it.key)]:
        for table in settled:
            del unsettled[table]
    return sorted({keyed.name for keyed in unsettled.values()})


def _keyed(table: Any) -> _Keyed | None:
    """None for a table that is not ours, or a subquery that may have one row for each session."""
    for mapper in Base.registry.mappers:
        is_its_view = isinstance(table, TableClause) and _VIEWS.get(table.name) is mapper.class_
        if is_its_view or (mapper.local_table == table and not mapper.inherits):
            return _Keyed(mapper.class_.__name__, [column.name for column in mapper.primary_key])
    if table == fact_tables.sessions:  # It links sessions and conversations.
        return _Keyed("HermesSession", ["id"])
    if isinstance(table, Alias | Subquery | CTE):
        return _of_plain_subquery(table, table.element) if isinstance(table.element, Select) else _keyed(table.element)
    return None


def _of_plain_subquery(subquery: Any, query: Select[*tuple[Any, ...]]) -> _Keyed | None:
    """A subquery that only filters messages, calls or turns repeats a session just as the model does."""
    is_reduced = query.compare(query.distinct()) or not query.compare(query.group_by(None).limit(None))
    if is_reduced or any(
        isinstance(part, Over) for column in query.selected_columns for part in visitors.iterate(column)
    ):
        return None
    for model in Message, ToolCall, Turn:
        if subquery.corresponding_column(model.__table__.c.session_id) is not None:
            key = (subquery.corresponding_column(column) for column in model.__mapper__.primary_key)
            return _Keyed(model.__name__, [None if column is None else column.name for column in key])
    return None


def _table_of(side: Any) -> FromClause | None:
    return side.table if isinstance(side, ColumnClause) else None


def _equalities(condition: Any) -> Iterator[tuple[Any, Any]]:
    """The pairs that a condition requires to be equal, each in both orders."""
    for part in conjuncts(condition):
        if isinstance(part, BinaryExpression) and part.operator is operators.eq:
            yield from ((part.left, part.right), (part.right, part.left))
