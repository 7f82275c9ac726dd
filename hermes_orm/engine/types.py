"""Works out the type of an expression where SQLAlchemy gives none or a wrong one. Also our type for UUIDs."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Iterable
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    Boolean,
    Case,
    Date,
    DateTime,
    Dialect,
    Function,
    FunctionFilter,
    Grouping,
    Integer,
    Interval,
    Label,
    Over,
    ScalarSelect,
    Uuid,
)
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType, TypeEngine

from ..models.times import ARITHMETIC, Epoch, Instant, LocalTime, Seconds

RETURN_AN_ARGUMENT = ("coalesce", "ifnull", "nullif", "min", "max")  # Each returns one of its arguments.
# Each of these window functions returns the value that its first argument has in some other row.
_FROM_ANOTHER_ROW = ("lag", "lead", "first_value", "last_value", "nth_value")


class DashedUuid(Uuid[Any]):
    """Stores a UUID with its dashes, as it is spelt when it stands in one of Hermes' text columns."""

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return lambda value: None if value is None else str(uuid.UUID(str(value)))


def true_type(expression: Any) -> TypeEngine[Any]:
    """Return the type of the values that an expression really gives.

    For example, SQLAlchemy gives ``lag(sent)`` no type, and takes a sum of booleans for a boolean.
    """
    declared: TypeEngine[Any] = getattr(expression, "type", NullType())  # A list of values has none.
    if isinstance(declared, Boolean):
        return Integer() if _is_count(expression) else declared
    if not isinstance(declared, NullType | Interval | DateTime):
        return declared
    if isinstance(expression, BinaryExpression) and expression.operator in (operators.add, operators.sub):
        return _type_of_sum(declared, true_type(expression.left), true_type(expression.right))
    if isinstance(expression, Function) and expression.name.lower() == "avg":
        return next((kind for kind in map(true_type, expression.clauses) if isinstance(kind, Interval)), declared)
    wanted = Instant if isinstance(declared, DateTime) else Instant | Epoch | Seconds | Interval | Date
    return next((kind for kind in map(true_type, _sources(expression)) if isinstance(kind, wanted)), declared)


def _type_of_sum(declared: TypeEngine[Any], left: TypeEngine[Any], right: TypeEngine[Any]) -> TypeEngine[Any]:
    if (
        isinstance(declared, NullType)
        and isinstance(left, Instant | Epoch)
        and isinstance(right, Instant | Epoch | DateTime)
    ):
        return Seconds()
    if isinstance(left, Date) and isinstance(right, Interval):
        return LocalTime()  # A day begins at midnight on the local clock.
    return Instant() if isinstance(left, Instant) and isinstance(right, Interval | Seconds) else declared


def _is_count(expression: Any) -> bool:
    """Whether an expression that SQLAlchemy types as boolean is really a number, such as a sum of booleans."""
    if isinstance(expression, Function) and expression.name.lower() == "sum":
        return True
    if isinstance(expression, BinaryExpression):
        return expression.operator in ARITHMETIC
    return any(map(_is_count, _sources(expression)))


def _sources(expression: Any) -> Iterable[Any]:
    """The expressions whose values this one only passes on."""
    if isinstance(expression, ScalarSelect):
        return list(expression.element.selected_columns)[:1]
    if isinstance(expression, Label | Grouping | Over):
        return [expression.element]
    if isinstance(expression, FunctionFilter):
        return [expression.func]
    if isinstance(expression, Case):
        return [value for _, value in expression.whens] + [expression.else_] * (expression.else_ is not None)
    if isinstance(expression, Function):
        name, arguments = expression.name.lower(), list(expression.clauses)
        if name in RETURN_AN_ARGUMENT:
            return arguments
        if name in _FROM_ANOTHER_ROW:
            return arguments[:1]
        return arguments[1:] if name == "iif" else ()
    return getattr(expression, "_proxies", ())  # A subquery's column stands for what the subquery selects.
