"""Converts the sides of a comparison between unlike values, such as a time and a date.

Each database's compiler has its own table of conversions.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from sqlalchemy import (
    JSON,
    BinaryExpression,
    BindParameter,
    Boolean,
    ColumnElement,
    Date,
    DateTime,
    Float,
    Function,
    Grouping,
    Integer,
    Interval,
    Null,
    Numeric,
    Select,
    String,
    Time,
    Uuid,
    and_,
    type_coerce,
)
from sqlalchemy.exc import CompileError
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType

from ..models.months import Month
from ..models.times import COMPARISONS, Epoch, Instant, LocalTime, Seconds
from .types import true_type

Conversion = Callable[[ColumnElement[Any]], ColumnElement[Any]]
# How an operand of the first kind is converted when it meets one of the second.
Conversions = Mapping[tuple[str, str], Conversion]

TIMES = ("epoch", "local", "instant", "utc")
_MEMBERSHIPS = (operators.in_op, operators.not_in_op)
_KINDS: tuple[tuple[Any, str], ...] = (
    (Epoch, "epoch"),
    (LocalTime, "local"),
    (Instant, "instant"),
    (Interval, "interval"),
    (DateTime, "utc"),
    (Date, "day"),
    (Time, "clock"),
    (JSON, "json"),
    (Uuid, "uuid"),
    (Month, "month"),
    (String, "text"),
    (Seconds, "length"),
    (Integer | Float | Numeric, "number"),
)


def kind_of(operand: ColumnElement[Any]) -> str:
    """Classify an operand by one of the names in ``_KINDS``, or as "day text", "null" or "other".

    "day text" is the result of SQL's ``date()``. A "length" is a number of seconds between two times.
    """
    if isinstance(operand, Function) and operand.name.lower() in ("datetime", "date"):
        return "utc" if operand.name.lower() == "datetime" else "day text"
    if isinstance(operand, Null):
        return "null"
    kind = true_type(operand)
    return next((name for types, name in _KINDS if isinstance(kind, types)), "other")


def typed(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    """Return the operand with its ``true_type`` attached."""
    kind = true_type(operand)
    return operand if isinstance(kind, NullType) or kind is operand.type else type_coerce(operand, kind)


def converted(binary: BinaryExpression[Any], conversions: Conversions) -> ColumnElement[Any]:
    """Rewrite a comparison so that both sides are of the same kind. Any other expression is returned as it is.

    A BETWEEN that needs a conversion is split into ``>=`` and ``<=``. Those are converted when they are compiled.
    """

    def conversion(operand: ColumnElement[Any], other: ColumnElement[Any]) -> Conversion | None:
        return conversions.get((kind_of(operand), kind_of(other)))

    op, left, right = binary.operator, typed(binary.left), typed(binary.right)
    if op in (operators.between_op, operators.not_between_op):
        low, high = binary.right.clauses
        if any(conversion(left, bound) or conversion(bound, left) for bound in (low, high)):
            both = and_(_compared(left, operators.ge, low), _compared(left, operators.le, high))
            return Grouping(both) if op is operators.between_op else ~both
    elif op in (*COMPARISONS, *_MEMBERSHIPS, operators.is_, operators.is_not):
        for_left, for_right = conversion(left, right), conversion(right, left)
        if for_right:
            right = _members(binary.right, for_right) if op in _MEMBERSHIPS else for_right(right)
        if for_left or for_right:
            return _compared(for_left(left) if for_left else left, op, right)
    return binary


def length_in_seconds(field: str, length: ColumnElement[Any]) -> ColumnElement[Any]:
    """Compile ``extract("epoch", end - start)``. The difference is already in seconds, and has no other field."""
    if field != "epoch":
        raise CompileError("A difference of times is a number of seconds. Divide it, as in (end - start) / 60.")
    return length.self_group()


def _members(members: ColumnElement[Any], convert: Conversion) -> ColumnElement[Any]:
    """Convert the right side of an IN. Bound values already have the type of the left side."""
    if isinstance(members, BindParameter):
        return members
    query = getattr(members, "element", None)
    if not isinstance(query, Select):
        raise CompileError("IN cannot compare these two kinds of value. Use a plain subquery, a join or EXISTS.")
    return query.with_only_columns(convert(query.selected_columns[0]), maintain_column_froms=True).scalar_subquery()


def _compared(left: ColumnElement[Any], op: Any, right: ColumnElement[Any]) -> BinaryExpression[bool]:
    return BinaryExpression(left, right, op, Boolean())
