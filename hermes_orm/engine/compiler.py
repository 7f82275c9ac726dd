"""The SQL compiler for snapshots. It corrects comparisons between unlike values, and arithmetic on times.

SQLite has no type for times, and raises no error about them. It would compare two times as text, and would calculate
with '2026-06-01' as if it were the number 2026.
"""

from __future__ import annotations

import re
from typing import Any

from sqlalchemy import (
    JSON,
    BinaryExpression,
    Boolean,
    Cast,
    ColumnElement,
    DateTime,
    Extract,
    Function,
    Grouping,
    Integer,
    Interval,
    Over,
    String,
    UnaryExpression,
    case,
    func,
    type_coerce,
)
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.exc import CompileError
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType

from ..models.days import WithoutMidnight
from ..models.months import FirstDay, FirstMidnight
from ..models.sql import blob, constant, with_index
from ..models.times import (
    ARITHMETIC,
    Epoch,
    Instant,
    Seconds,
    ToSeconds,
    from_seconds,
    instant,
    seconds_between,
    seconds_of,
)
from .brought_keys import with_exact_keys
from .comparing import TIMES, Conversion, converted, kind_of, length_in_seconds, typed
from .types import RETURN_AN_ARGUMENT, true_type

_RANGE_WITH_DISTANCE = re.compile(r"RANGE BETWEEN .*(?<!UNBOUNDED) (PRECEDING|FOLLOWING)")
# SQLite's date functions, each with the positions of the arguments that are times. Any later arguments are modifiers.
_DATE_FUNCTIONS = {
    **dict.fromkeys(("date", "time", "datetime", "julianday", "unixepoch"), (0,)),
    "strftime": (1,),
    "timediff": (0, 1),
}


def _local_day(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.date(seconds_of(operand).cast(Integer), constant("unixepoch"), constant("localtime"))


def _local_clock(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    clock = func.time(seconds_of(operand).cast(Integer), constant("unixepoch"), constant("localtime"), type_=String)
    return clock + func.substr(instant(operand), constant(20), type_=String)


def _plain_value(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    """Unwrap a member of a JSON object for a comparison.

    SQLAlchemy leaves the member as JSON, in which a string has quotes and a missing value is the text ``null``.
    """
    return func.json_extract(operand, constant("$")) if isinstance(operand, BinaryExpression | Grouping) else operand


def _parsed(operand: ColumnElement[Any]) -> ColumnElement[Any]:
    return func.hermes_utc(operand, type_=Instant)


_TO_SECONDS: dict[str, Conversion] = {
    **dict.fromkeys(TIMES, seconds_of),
    "day": lambda operand: seconds_of(_parsed(operand)),
    "interval": ToSeconds,  # SQLAlchemy stores an interval as the time that long after 1 January 1970.
    "length": lambda operand: operand,
}
_CONVERSIONS: dict[tuple[str, str], Conversion] = {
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


class HermesCompiler(SQLiteCompiler):
    def visit_binary(self, binary: BinaryExpression[Any], *args: Any, **options: Any) -> str:
        binary = with_exact_keys(binary)
        op, left, right = binary.operator, typed(binary.left), typed(binary.right)
        if op in ARITHMETIC and {kind_of(left), kind_of(right)} & {"instant", "utc", "day", "day text", "interval"}:
            return self.process(_calculated(binary, left, right), **options)
        alike = converted(binary, _CONVERSIONS)
        if not isinstance(alike, BinaryExpression):
            return self.process(alike, **options)
        text: str = super().visit_binary(alike, *args, **options)  # type: ignore[no-untyped-call]
        return with_index(text, alike, self, options) if op is operators.eq else text

    def visit_cast(self, cast: Cast[Any], **options: Any) -> str:
        value, wanted = typed(cast.clause), kind_of(cast)
        options |= {"add_to_result_map": None}  # The inner expression must not be registered as a column of the result.
        if isinstance(cast.type, JSON):  # SQLite has no such type, and would make a number of the text.
            return self.process(case((func.json_valid(value), value)), **options)
        convert = {"day": _local_day, "clock": _local_clock, "utc": instant}.get(wanted)
        if convert and kind_of(value) in TIMES:
            return self.process(convert(value), **options)
        if wanted == "number" and kind_of(value) in ("instant", "local"):
            cast = seconds_of(value).cast(cast.type)
        text: str = super().visit_cast(cast, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_extract(self, extract: Extract, **options: Any) -> str:
        value = typed(extract.expr)
        if kind_of(value) == "length":
            return self.process(length_in_seconds(extract.field, value), **options)
        if kind_of(value) == "epoch":
            extract = Extract(extract.field, instant(value))
        text: str = super().visit_extract(extract, **options)  # type: ignore[no-untyped-call]
        return text

    def visit_function(self, function: Function[Any], *args: Any, **options: Any) -> str:  # type: ignore[override]
        name, kinds = function.name.lower(), {kind_of(argument) for argument in function.clauses}
        if name in ("sum", "avg", "total") and kinds & {"instant", "local"}:
            raise CompileError(f"Times have no {name}. Take it of a difference, or of a raw column such as started_at.")
        if name in ("sum", "avg") and kinds == {"interval"}:
            return self.process(from_seconds(Function(name, *map(ToSeconds, function.clauses))), **options)
        if name in RETURN_AN_ARGUMENT and {"instant", "epoch"} <= kinds:
            raise CompileError(f"{name}() mixes a time with Unix seconds. Use times alone: started, not started_at.")
        if (
            name in RETURN_AN_ARGUMENT and {"instant", "utc"} <= kinds
        ):  # A datetime among them must be converted to UTC.
            function = Function(name, *(instant(argument) for argument in function.clauses))
        if name in _DATE_FUNCTIONS and any(map(_is_our_time, function.clauses)):
            function = Function(name, *_with_readable_times(name, list(function.clauses)), type_=function.type)
        return super().visit_function(function, *args, **options)

    def visit_case(self, clause: Any, **options: Any) -> str:
        values = [value for _, value in clause.whens] + [clause.else_] * (clause.else_ is not None)
        if {"instant", "utc"} <= set(map(kind_of, values)):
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
        if _RANGE_WITH_DISTANCE.search(text) and {"instant", "local"} & set(map(kind_of, order)):
            raise CompileError("A range of seconds needs a window that is ordered by a raw column, such as started_at.")
        return text

    def visit_select_statement_grouping(self, grouping: Any, **options: Any) -> str:
        """Wrap a part of a UNION in a subquery.

        SQLAlchemy puts a part that has an ORDER BY in parentheses, which SQLite does not accept there.
        """
        text: str = super().visit_select_statement_grouping(grouping, **options)  # type: ignore[no-untyped-call]
        return f"SELECT * FROM {text}" if "compound_index" in options else text

    def _add_to_result_map(self, keyname: str, name: str, objects: tuple[Any, ...], type_: Any) -> None:
        """Give a selected expression its ``true_type``, so that ``lag(sent)``, for example, is read as a datetime."""
        selected = next((item for item in objects if isinstance(item, ColumnElement)), None)
        if selected is not None and isinstance(type_, NullType | Boolean | Interval | DateTime):
            type_ = true_type(selected)
        super()._add_to_result_map(keyname, name, objects, type_)


def _is_stored_time(operand: ColumnElement[Any]) -> bool:
    is_as_number = isinstance(operand, Cast) and kind_of(operand) == "number"
    return kind_of(operand.clause if is_as_number else operand) == "epoch"


def _is_our_time(operand: ColumnElement[Any]) -> bool:
    return _is_stored_time(operand) or kind_of(operand) == "instant"


def _with_readable_times(name: str, arguments: list[ColumnElement[Any]]) -> list[ColumnElement[Any]]:
    """Return the arguments of a SQLite date function, with each of our times in the form that the function expects.

    After a modifier such as 'unixepoch', the function expects a number, and gives NULL for text. Without one it needs
    text, because it would take Unix seconds for a Julian day. The modifier is a bound parameter, which can differ each
    time the compiled statement runs. So a CASE in the SQL chooses the form.
    """
    places = _DATE_FUNCTIONS[name]
    modifiers = arguments[places[-1] + 1 :]

    def readable(given: ColumnElement[Any]) -> ColumnElement[Any]:
        is_stored = _is_stored_time(given)
        seconds, time = (given, instant(type_coerce(given, Epoch))) if is_stored else (seconds_of(given), given)
        if not modifiers:
            return time
        is_explained = func.lower(modifiers[0]).in_([constant(word) for word in ("unixepoch", "auto", "julianday")])
        return case((is_explained, seconds), else_=time)

    return [
        readable(argument) if place in places and _is_our_time(argument) else argument
        for place, argument in enumerate(arguments)
    ]


def _calculated(
    binary: BinaryExpression[Any], left: ColumnElement[Any], right: ColumnElement[Any]
) -> ColumnElement[Any]:
    """Compile the arithmetic on times that our column types cannot intercept.

    Examples are ``func.now() - timedelta(7)`` and ``lag(sent) - sent``.
    """
    operator: Any = binary.operator
    kinds = [kind_of(left), kind_of(right)]
    if operator is operators.sub and set(kinds) <= set(TIMES) and isinstance(true_type(binary), Seconds):
        return seconds_between(right, left)
    if kinds == ["day", "interval"] and operator in (operators.add, operators.sub):
        # Calculate in local clock time, so that a change of daylight saving time cannot shift the day.
        return from_seconds(operator(ToSeconds(left), ToSeconds(right)))
    sides = [_TO_SECONDS[kind](side) for side, kind in zip((left, right), kinds, strict=True) if kind in _TO_SECONDS]
    moves = "interval" in (*kinds, kind_of(binary)) or "length" in kinds
    if len(sides) < 2 or not moves or operator not in (operators.add, operators.sub):
        raise CompileError(
            "A date or time can only be moved by a timedelta, or have a derived time taken from it. "
            "For the seconds of an interval, use extract('epoch', ...)."
        )
    return from_seconds(operator(*sides))
