"""Makes comparisons between unlike columns right, and arithmetic on times.

SQLite would compare their spellings, and calculate with the year that a time begins with, and never complain.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

from sqlalchemy import (
    JSON,
    BinaryExpression,
    BindParameter,
    Boolean,
    Cast,
    ColumnElement,
    Date,
    DateTime,
    Extract,
    Float,
    Function,
    Grouping,
    Integer,
    Interval,
    Null,
    Numeric,
    Over,
    Select,
    String,
    Time,
    UnaryExpression,
    Uuid,
    case,
    func,
    type_coerce,
)
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.exc import CompileError
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType

from ..models.days import WithoutMidnight
from ..models.months import FirstDay, FirstMidnight, Month
from ..models.sql import blob, constant, with_index
from ..models.times import (
    ARITHMETIC,
    COMPARISONS,
    Epoch,
    Instant,
    LocalTime,
    Seconds,
    ToSeconds,
    from_seconds,
    instant,
    seconds_between,
    seconds_of,
)
from .brought_keys import with_exact_keys
from .types import CHOOSING, true_type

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
_TIMES = ("epoch", "local", "instant", "utc")
_RANGE_WITH_DISTANCE = re.compile(r"RANGE BETWEEN .*(?<!UNBOUNDED) (PRECEDING|FOLLOWING)")
# SQLite's date functions, each with the places of the arguments that are times. Modifiers follow the last of them.
_DATE_FUNCTIONS = {
    **dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), (0,)),
    "strftime": (1,),
    "timediff": (0, 1),
}
_Conversion = Callable[[ColumnElement[Any]], ColumnElement[Any]]


def _local_day(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.date(seconds_of(operand).cast(Integer), constant("unixepoch"), constant("localtime"))


def _local_clock(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    clock = func.time(seconds_of(operand).cast(Integer), constant("unixepoch"), constant("localtime"), type_=String)
    return clock + func.substr(instant(operand), constant(20), type_=String)


def _plain_value(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    """SQLAlchemy keeps a member of a JSON object as JSON, so that text has its quotes and nothing is ``null``."""
    return func.json_extract(operand, constant("$")) if isinstance(operand, BinaryExpression | Grouping) else operand


def _parsed(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.hermes_utc(operand, type_=Instant)


_TO_SECONDS: dict[str, _Conversion] = {
    **dict.fromkeys(_TIMES, seconds_of),
    "day": lambda operand: seconds_of(_parsed(operand)),
    "interval": ToSeconds,  # SQLAlchemy stores one as a time in 1970.
    "length": lambda operand: operand,
}
# How an operand of the first kind is converted when it meets one of the second.
_CONVERSIONS: dict[tuple[str, str], _Conversion] = {
    **{("epoch", other): instant for other in ("instant", "local", "utc", "day text")},
    **{("local", other): instant for other in ("instant", "epoch", "utc")},
    **{("utc", other): instant for other in ("instant", "epoch", "local")},
    **{(time, "day"): _local_day for time in ("instant", "epoch", "local")},
    **{(time, other): _TO_SECONDS[time] for time in ("instant", "local", "interval") for other in ("number", "length")},
    **{("json", other): _plain_value for other in ("text", "month", "number", "null")},
    **{("month", other): FirstDay for other in ("day", "day text")},
    **{("month", other): FirstMidnight for other in ("local", "utc")},
    **{("utc", other): WithoutMidnight for other in ("day", "day text")},
    ("month", "instant"): lambda operand: _parsed(FirstDay(operand)),
    ("month", "epoch"): lambda operand: seconds_of(_parsed(FirstDay(operand))),
    ("text", "instant"): _parsed,
    ("text", "epoch"): lambda operand: seconds_of(_parsed(operand)),
    ("text", "uuid"): lambda operand: func.hermes_uuid(blob(operand)),
}


def _kind(operand: ColumnElement[Any]) -> str:
    if isinstance(operand, Function) and operand.name.lower() in ("datetime", "date"):
        return "utc" if operand.name.lower() == "datetime" else "day text"
    if isinstance(operand, Null):
        return "null"
    kind = true_type(operand)
    return next((name for types, name in _KINDS if isinstance(kind, types)), "other")


def _typed(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    kind = true_type(operand)
    return operand if isinstance(kind, NullType) or kind is operand.type else type_coerce(operand, kind)


class HermesCompiler(SQLiteCompiler):
    def visit_binary(self, binary: BinaryExpression[Any], *args: Any, **options: Any) -> str:
        binary = with_exact_keys(binary)
        op, left, right = binary.operator, _typed(binary.left), _typed(binary.right)
        if op in ARITHMETIC and {_kind(left), _kind(right)} & {"instant", "utc", "day", "day text", "interval"}:
            return self.process(_calculated(binary, left, right), **options)
        if op in (operators.between_op, operators.not_between_op):
            low, high = binary.right.clauses
            if any(_conversion(left, bound) or _conversion(bound, left) for bound in (low, high)):
                both = [
                    self.process(_compared(left, o, b), **options)
                    for o, b in ((operators.ge, low), (operators.le, high))
                ]
                return f"{'' if op is operators.between_op else 'NOT '}({' AND '.join(both)})"
        elif op in (*COMPARISONS, operators.in_op, operators.not_in_op, operators.is_, operators.is_not):
            for_left, for_right = _conversion(left, right), _conversion(right, left)
            if op in (operators.in_op, operators.not_in_op) and for_right:
                right, for_right = _members(binary.right, for_right), None
                binary = _compared(left, op, right)
            if for_left or for_right:
                binary = _compared(for_left(left) if for_left else left, op, for_right(right) if for_right else right)
        text: str = super().visit_binary(binary, *args, **options)  # type: ignore[no-untyped-call]
        return with_index(text, binary, self, options) if op is operators.eq else text

    def visit_cast(self, cast: Cast[Any], **options: Any) -> str:
        value, wanted = _typed(cast.clause), _kind(cast)
        options |= {"add_to_result_map": None}  # What is inside is not the column that was selected.
        if isinstance(cast.type, JSON):  # SQLite has no such type, and would make a number of the text.
            return self.process(case((func.json_valid(value), value)), **options)
        convert = {"day": _local_day, "clock": _local_clock, "utc": instant}.get(wanted)
        if convert and _kind(value) in _TIMES:
            return self.process(convert(value), **options)
        if wanted == "number" and _kind(value) in ("instant", "local"):
            cast = seconds_of(value).cast(cast.type)
        text: str = super().visit_cast(cast, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_extract(self, extract: Extract, **options: Any) -> str:
        value = _typed(extract.expr)
        if _kind(value) == "length":
            if extract.field != "epoch":
                raise CompileError("A difference of times is a number of seconds. Divide it, as in (end - start) / 60.")
            return self.process(value.self_group(), **options)
        if _kind(value) == "epoch":
            extract = Extract(extract.field, instant(value))
        text: str = super().visit_extract(extract, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_function(self, function: Function[Any], *args: Any, **options: Any) -> str:  # type: ignore[override]
        name, kinds = function.name.lower(), {_kind(argument) for argument in function.clauses}
        if name in ("sum", "avg", "total") and kinds & {"instant", "local"}:
            raise CompileError(f"Times have no {name}. Take it of a difference, or of a raw column such as started_at.")
        if name in ("sum", "avg") and kinds == {"interval"}:
            return self.process(from_seconds(Function(name, *map(ToSeconds, function.clauses))), **options)
        if name in CHOOSING and {"instant", "epoch"} <= kinds:
            raise CompileError(f"{name}() mixes a time with Unix seconds. Use times alone: started, not started_at.")
        if name in CHOOSING and {"instant", "utc"} <= kinds:  # A datetime among them must be converted to UTC.
            function = Function(name, *(instant(argument) for argument in function.clauses))
        if name in _DATE_FUNCTIONS and any(map(_is_stored_time, function.clauses)):
            function = Function(name, *_with_readable_times(name, list(function.clauses)), type_=function.type)
        return super().visit_function(function, *args, **options)

    def visit_case(self, clause: Any, **options: Any) -> str:
        values = [value for _, value in clause.whens] + [clause.else_] * (clause.else_ is not None)
        if {"instant", "utc"} <= set(map(_kind, values)):
            whens = ((condition, instant(value)) for condition, value in clause.whens)
            clause = case(*whens, value=clause.value, else_=None if clause.else_ is None else instant(clause.else_))
        text: str = super().visit_case(clause, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_over(self, over: Over[Any], **options: Any) -> str:
        text: str = super().visit_over(over, **options)  # type: ignore[no-untyped-call]
        order = [
            term.element if isinstance(term, UnaryExpression) else term
            for term in (() if over.order_by is None else over.order_by)
        ]
        if _RANGE_WITH_DISTANCE.search(text) and {"instant", "local"} & set(map(_kind, order)):
            raise CompileError("A range of seconds needs a window that is ordered by a raw column, such as started_at.")
        return text

    def visit_select_statement_grouping(self, grouping: Any, **options: Any) -> str:
        """SQLite takes no parentheses around a part of a UNION, and a part that has an ORDER BY needs them."""
        text: str = super().visit_select_statement_grouping(grouping, **options)  # type: ignore[no-untyped-call]
        return f"SELECT * FROM {text}" if "compound_index" in options else text

    def _add_to_result_map(self, keyname: str, name: str, objects: tuple[Any, ...], type_: Any) -> None:
        selected = next((item for item in objects if isinstance(item, ColumnElement)), None)
        if selected is not None and isinstance(type_, NullType | Boolean | Interval | DateTime):
            type_ = true_type(selected)
        super()._add_to_result_map(keyname, name, objects, type_)


def _is_stored_time(operand: ColumnElement[Any]) -> bool:
    is_as_number = isinstance(operand, Cast) and _kind(operand) == "number"
    return _kind(operand.clause if is_as_number else operand) == "epoch"


def _with_readable_times(name: str, arguments: list[ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    """A date function would take Unix seconds for a Julian day, unless its first modifier says what the number is.

    The modifier is a parameter, whose value can differ when the statement is run again. So SQL must look at it.
    """
    places = _DATE_FUNCTIONS[name]
    modifiers = arguments[places[-1] + 1 :]

    def readable(seconds: ColumnElement[Any]) -> ColumnElement[Any]:
        time = instant(type_coerce(seconds, Epoch))
        if not modifiers:
            return time
        is_explained = func.lower(modifiers[0]).in_([constant(word) for word in ("unixepoch", "auto", "julianday")])
        return case((is_explained, seconds), else_=time)

    return [
        readable(argument) if place in places and _is_stored_time(argument) else argument
        for place, argument in enumerate(arguments)
    ]


def _calculated(
    binary: BinaryExpression[Any], left: ColumnElement[Any], right: ColumnElement[Any]
) -> ColumnElement[Any]:
    """Calculate where our types could not, as in ``func.now() - timedelta(7)`` or ``lag(sent) - sent``."""
    operator: Any = binary.operator
    kinds = [_kind(left), _kind(right)]
    if operator is operators.sub and set(kinds) <= set(_TIMES) and isinstance(true_type(binary), Seconds):
        return seconds_between(right, left)
    if kinds == ["day", "interval"] and operator in (operators.add, operators.sub):
        # This is done on the clock, so that a change of daylight saving time shifts no day.
        return from_seconds(operator(ToSeconds(left), ToSeconds(right)))
    sides = [_TO_SECONDS[kind](side) for side, kind in zip((left, right), kinds, strict=True) if kind in _TO_SECONDS]
    moves = "interval" in (*kinds, _kind(binary)) or "length" in kinds
    if len(sides) < 2 or not moves or operator not in (operators.add, operators.sub):
        raise CompileError(
            "A date or time can only be moved by a timedelta, or have a derived time taken from it. "
            "For the seconds of an interval, use extract('epoch', ...)."
        )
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
