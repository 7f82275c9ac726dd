"""Column types for times. They make comparisons and arithmetic with Python's dates come out right."""

from __future__ import annotations

from datetime import UTC, date, datetime, timedelta
from typing import Any

from sqlalchemy import (
    BindParameter,
    ColumnElement,
    DateTime,
    Dialect,
    Float,
    Text,
    TypeDecorator,
    and_,
    case,
    cast,
    func,
    literal,
    or_,
    type_coerce,
)
from sqlalchemy.sql import operators
from sqlalchemy.types import NullType, TypeEngine

from ..errors import BadInput
from ..rules import unix_times
from .sql import FileOrWarehouse, Portable, blob, constant
from .stores import FLOAT

COMPARISONS = (operators.eq, operators.ne, operators.lt, operators.le, operators.gt, operators.ge)
ARITHMETIC = (operators.add, operators.sub, operators.mul, operators.truediv, operators.floordiv, operators.mod)


class Seconds(TypeDecorator[float]):
    """A length of time, which also compares with a ``timedelta``."""

    impl = FLOAT
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return value.total_seconds() if isinstance(value, timedelta) else value


class _TimeComparator(TypeDecorator.Comparator[Any]):
    def operate(self, op: Any, *other: Any, **options: Any) -> ColumnElement[Any]:
        if op in COMPARISONS and (moment := self._moment(other[0])) is not None:
            return self._compare(op, moment)
        if op is operators.between_op and any(self._moment(bound) is not None for bound in other):
            return and_(self.operate(operators.ge, other[0]), self.operate(operators.le, other[1]))
        if op in (operators.in_op, operators.not_in_op) and isinstance(other[0], list | tuple | set | frozenset):
            days = [moment for value in other[0] if (moment := self._moment(value)) is not None]
            if not all(isinstance(moment, datetime) for moment in days):
                any_equal = or_(*(self.operate(operators.eq, value) for value in other[0]))
                return any_equal if op is operators.in_op else ~any_equal
            if days and isinstance(self.expr.type, Epoch):
                return instant(self.expr).operate(op, *other)
        if op in ARITHMETIC and (result := _calculate(op, self.expr, other[0])) is not None:
            return result
        return super().operate(op, *other, **options)

    def reverse_operate(self, op: Any, other: Any, **options: Any) -> ColumnElement[Any]:
        result = _calculate(op, other, self.expr) if op in ARITHMETIC else None
        return super().reverse_operate(op, other, **options) if result is None else result

    def _moment(self, value: object) -> date | None:
        if isinstance(value, str):
            try:
                return unix_times.parse_moment(value)
            except ValueError:
                if not isinstance(self.expr.type, Epoch):  # A column of Hermes' can really hold such text.
                    raise BadInput(f"{value!r} is not a time. Compare with a date, a datetime or ISO text.") from None
        return value if isinstance(value, date) else None

    def _compare(self, op: Any, moment: date) -> ColumnElement[bool]:
        """Compare with the range that ``moment`` covers, so that ``sent == date(2026, 6, 1)`` matches the whole day.

        A ``datetime`` is a range too: all the stored floats that round to its microsecond.
        """
        raw = isinstance(self.expr.type, Epoch)
        subject = type_coerce(valid_time(self.expr), FLOAT) if raw else type_coerce(self.expr, NullType)
        start, after = (
            literal(unix_times.smallest_stored_time(bound)) if raw else literal(bound, self.expr.type)
            for bound in unix_times.span(moment)
        )
        return {
            operators.lt: subject < start,
            operators.ge: subject >= start,
            operators.le: subject < after,
            operators.gt: subject >= after,
            operators.eq: and_(subject >= start, subject < after),
            operators.ne: or_(subject < start, subject >= after),
        }[op]


class Epoch(TypeDecorator[float]):
    """A time as Hermes stores it: seconds since the Unix epoch, returned unconverted."""

    impl = FLOAT
    cache_ok = True
    comparator_factory = _TimeComparator

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return unix_times.to_utc(value).timestamp() if isinstance(value, date) else value


class Instant(TypeDecorator[datetime]):
    """An aware time. In SQLite, which keeps no zone, it is ISO text in UTC."""

    impl = DateTime(timezone=True)
    cache_ok = True
    comparator_factory = _TimeComparator

    def coerce_compared_value(self, op: Any, value: Any) -> TypeEngine[Any]:
        return Text() if isinstance(value, str) and op not in (operators.in_op, operators.not_in_op) else self

    def process_bind_param(self, value: Any, dialect: Dialect) -> datetime | None:
        if isinstance(value, int | float):
            return datetime.fromtimestamp(value, UTC)
        return (
            None
            if value is None
            else unix_times.to_utc(unix_times.parse_moment(value) if isinstance(value, str) else value)
        )

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and (value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC))


class LocalTime(Instant):
    """A naive time from another source, which we read as local time."""

    impl = DateTime()
    cache_ok = True

    def process_bind_param(self, value: Any, dialect: Dialect) -> datetime | None:
        if isinstance(value, datetime) and value.tzinfo is None:
            return value
        moment = super().process_bind_param(value, dialect)
        return moment and unix_times.to_local(moment)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value


# The microseconds of {0}, plus a million, so that the result is never negative. They must be rounded as Python rounds,
# which takes a half to the even neighbour, while SQLite's round() takes it upwards. Adding and subtracting 1.5 * 2**52
# rounds as Python does, because a float of that size has no room for a fraction.
_MICROSECONDS = "CAST((({0} - CAST({0} AS INTEGER)) * 1e6 + 6755399441055744) - 6755399440055744 AS INTEGER)"


class _FromSeconds(Portable):
    type = Instant()
    name = "instant"
    sqlite = (
        f"(datetime(CAST({{0}} AS INTEGER) - 1 + {_MICROSECONDS} / 1000000, 'unixepoch')"
        f" || printf('.%06d', {_MICROSECONDS} % 1000000))"
    )
    # to_timestamp() alone can round a fraction to the other microsecond.
    postgresql = "(to_timestamp(floor({0})) + round(({0} - floor({0})) * 1e6) * INTERVAL '1 microsecond')"
    # This is slower on a plain column, but it evaluates its argument, which can be a subquery, only once.
    with_our_functions = "hermes_time({0})"


class ToSeconds(Portable):
    type = Float()
    name = "seconds"
    # Whole seconds, then the fraction, which SQLite's functions would round. 2440587.5 is the Julian day of the epoch.
    sqlite = "(round((julianday(substr({0}, 1, 19)) - 2440587.5) * 86400) + substr({0}, 20))"
    postgresql = "CAST(EXTRACT(EPOCH FROM {0}) AS DOUBLE PRECISION)"


class _Difference(Portable):
    type = Seconds()
    name = "seconds"
    sqlite = "round({0} - {1}, 6)"
    postgresql = "CAST(round(CAST({0} AS TEXT)::NUMERIC - CAST({1} AS TEXT)::NUMERIC, 6) AS DOUBLE PRECISION)"


def valid_time(column: Any) -> ColumnElement[float]:
    """A stored time as a number of seconds, or NULL if it is not a valid time.

    SQL checks numbers itself. Text goes to the Python function ``unix_times.valid_seconds``.
    """
    zero, latest = (cast(constant(bound), FLOAT) for bound in (0, unix_times.LATEST_VALID_SECONDS))
    plain = type_coerce(column, FLOAT).between(zero, latest), cast(column, FLOAT)
    text = func.typeof(column) == constant("text"), func.hermes_seconds(blob(column))
    return type_coerce(FileOrWarehouse(case(plain, text), case(plain)), Epoch)


def from_seconds(seconds: Any) -> ColumnElement[Any]:
    return _FromSeconds(seconds)


def instant(operand: Any) -> ColumnElement[Any]:
    """A stored time, or any other expression for a time, as an ``Instant``."""
    if isinstance(operand.type, Epoch):
        return from_seconds(valid_time(operand))
    if isinstance(operand.type, LocalTime):
        return func.hermes_utc(operand, type_=Instant)
    return type_coerce(operand, Instant)


def seconds_of(operand: Any) -> ColumnElement[float]:
    if isinstance(operand, date):
        return literal(unix_times.to_utc(operand).timestamp())
    if isinstance(operand.type, Epoch):
        return type_coerce(valid_time(operand), FLOAT)
    return ToSeconds(instant(operand))


def seconds_between(start: Any, end: Any) -> ColumnElement[float]:
    return _Difference(seconds_of(end), seconds_of(start))


def _is_time(operand: Any) -> bool:
    return isinstance(operand, date) or isinstance(getattr(operand, "type", None), Epoch | Instant | DateTime)


def _operand(side: Any) -> Any:
    if isinstance(side, BindParameter) and isinstance(side.value, date | timedelta):
        return side.value  # In ``value - column``, the ORM has bound the value with the column's type.
    return side.__clause_element__() if hasattr(side, "__clause_element__") else side


def _calculate(op: Any, left: Any, right: Any) -> ColumnElement[Any] | None:
    """Do arithmetic on times in seconds. Return None if SQL's own arithmetic is right, as for ``started_at * 2``.

    Left to itself, SQLite would read the text '2026-06-01 12:00:00' as the number 2026.
    """
    left, right = _operand(left), _operand(right)
    raw = [isinstance(getattr(side, "type", None), Epoch) for side in (left, right)]
    untyped = not any(raw) and isinstance(getattr(right, "type", None), NullType)  # Such as func.lag(Message.sent).
    if op is operators.sub and _is_time(left) and (_is_time(right) or untyped):
        if all(raw):
            return type_coerce(type_coerce(left, FLOAT) - type_coerce(right, FLOAT), Seconds)
        return seconds_between(right, left)
    if op is operators.add and not _is_time(left):
        left, right = right, left
    is_length = isinstance(right, timedelta) or isinstance(getattr(right, "type", None), Seconds)
    if op in (operators.add, operators.sub) and is_length:
        moved = op(seconds_of(left), type_coerce(right, Seconds))
        return type_coerce(moved, Epoch) if any(raw) else from_seconds(moved)
    if any(raw):
        return None
    raise TypeError(
        "A time can only be subtracted from a time, or moved by a timedelta. For seconds, use a raw column."
    )
