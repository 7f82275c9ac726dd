"""Makes comparisons between unlike columns right, and arithmetic on times.

SQLite would compare their spellings, and calculate with the year that a time begins with, and never complain.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    BinaryExpression,
    BindParameter,
    Boolean,
    Cast,
    ColumnElement,
    Date,
    DateTime,
    Float,
    Function,
    Integer,
    Interval,
    Numeric,
    Select,
    String,
    Uuid,
    func,
)
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.exc import CompileError
from sqlalchemy.sql import operators

from ..models.sql import blob
from ..models.times import (
    ARITHMETIC,
    COMPARISONS,
    Epoch,
    Instant,
    LocalTime,
    Seconds,
    from_seconds,
    instant,
    seconds_of,
)

_KINDS: tuple[tuple[Any, str], ...] = (
    (Epoch, "epoch"),
    (LocalTime, "local"),
    (Instant, "instant"),
    (Interval, "interval"),
    (DateTime, "utc"),
    (Date, "day"),
    (Uuid, "uuid"),
    (String, "text"),
    (Integer | Float | Numeric | Seconds, "number"),
)
_TIMES = ("epoch", "local", "instant", "utc")
_Conversion = Callable[[ColumnElement[Any]], ColumnElement[Any]]


def _local_day(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.hermes_day(seconds_of(operand), None)


def _parsed(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.hermes_utc(operand)


_TO_SECONDS: dict[str, _Conversion] = {
    **dict.fromkeys(_TIMES, seconds_of),
    "day": lambda operand: seconds_of(_parsed(operand)),
    "interval": lambda operand: func.hermes_seconds(operand, type_=Float),  # SQLAlchemy stores one as a time in 1970.
}
# How an operand of the first kind is converted when it meets one of the second.
_CONVERSIONS: dict[tuple[str, str], _Conversion] = {
    **{("epoch", other): instant for other in ("instant", "local", "utc", "day text")},
    **{("local", other): instant for other in ("instant", "epoch", "utc")},
    **{("utc", other): instant for other in ("instant", "epoch", "local")},
    **{(time, "day"): _local_day for time in ("instant", "epoch", "local")},
    **{(time, "number"): _TO_SECONDS[time] for time in ("instant", "local", "interval")},
    ("text", "instant"): _parsed,
    ("text", "epoch"): lambda operand: func.hermes_seconds(_parsed(operand)),
    ("text", "uuid"): lambda operand: func.hermes_uuid(blob(operand)),
}


def _kind(operand: ColumnElement[Any]) -> str:
    if isinstance(operand, Function) and operand.name.lower() in ("datetime", "date"):
        return "utc" if operand.name.lower() == "datetime" else "day text"
    return next((kind for types, kind in _KINDS if isinstance(operand.type, types)), "other")


class HermesCompiler(SQLiteCompiler):
    def visit_binary(self, binary: BinaryExpression[Any], *args: Any, **options: Any) -> str:
        op, left, right = binary.operator, binary.left, binary.right
        if op in ARITHMETIC and {_kind(left), _kind(right)} & {"utc", "day", "day text", "interval"}:
            return self.process(_calculated(binary), **options)
        if op in (operators.between_op, operators.not_between_op):
            low, high = right.clauses
            if any(_conversion(left, bound) or _conversion(bound, left) for bound in (low, high)):
                both = [
                    self.process(_compared(left, o, b), **options)
                    for o, b in ((operators.ge, low), (operators.le, high))
                ]
                return f"{'' if op is operators.between_op else 'NOT '}({' AND '.join(both)})"
        elif op in (*COMPARISONS, operators.in_op, operators.not_in_op):
            for_left, for_right = _conversion(left, right), _conversion(right, left)
            if op not in COMPARISONS and for_right:
                right, for_right = _members(right, for_right), None
                binary = _compared(left, op, right)
            if for_left or for_right:
                binary = _compared(for_left(left) if for_left else left, op, for_right(right) if for_right else right)
        text: str = super().visit_binary(binary, *args, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_cast(self, cast: Cast[Any], **options: Any) -> str:
        convert = {"day": _local_day, "utc": instant}.get(_kind(cast))
        if convert and _kind(cast.clause) in _TIMES:
            return self.process(convert(cast.clause), **options)
        text: str = super().visit_cast(cast, **options)  # type: ignore[no-untyped-call]
        return text


def _calculated(binary: BinaryExpression[Any]) -> ColumnElement[Any]:
    """Calculate with SQLAlchemy's own types, as in ``func.now() - timedelta(7)``."""
    sides = [_TO_SECONDS[kind](side) for side in (binary.left, binary.right) if (kind := _kind(side)) in _TO_SECONDS]
    has_interval = "interval" in map(_kind, (binary, binary.left, binary.right))
    if len(sides) < 2 or not has_interval or binary.operator not in (operators.add, operators.sub):
        raise CompileError("A date or time can only be moved by a timedelta, or have a derived time taken from it.")
    operator: Any = binary.operator
    return from_seconds(operator(*sides))


def _conversion(operand: ColumnElement[Any], other: ColumnElement[Any]) -> _Conversion | None:
    return _CONVERSIONS.get((_kind(operand), _kind(other)))


def _members(members: ColumnElement[Any], convert: _Conversion) -> ColumnElement[Any]:
    """Convert the right side of an IN. Bound values already have the type of the left side."""
    if isinstance(members, BindParameter):
        return members
    query = getattr(members, "element", None)
    if not isinstance(query, Select):
        raise CompileError("IN cannot compare these two kinds of value. Use a plain subquery, a join or EXISTS.")
    return query.with_only_columns(convert(query.selected_columns[0]), maintain_column_froms=True).scalar_subquery()


def _compared(left: ColumnElement[Any], op: Any, right: ColumnElement[Any]) -> BinaryExpression[bool]:
    return BinaryExpression(left, right, op, Boolean())
