"""The type of a month, whose values are text such as '2026-06'.

Compared with a date, a month is its first day: ``month >= date(2026, 6, 15)`` leaves out June.
"""

from __future__ import annotations

from datetime import date, datetime, time
from typing import Any

from sqlalchemy import ColumnElement, Date, DateTime, Dialect, Select, Text, TypeDecorator, and_
from sqlalchemy.sql import operators

from .sql import Portable
from .times import COMPARISONS, LocalTime


class FirstDay(Portable):
    type = Date()
    sqlite = "({0} || '-01')"
    postgresql = "to_date({0}, 'YYYY-MM')"


class FirstMidnight(Portable):
    sqlite = "({0} || '-01 00:00:00.000000')"
    postgresql = FirstDay.postgresql


def comparable_month(month: Any, other: Any) -> Any:
    """Convert a month so that SQL can compare it with ``other``: to its first day or first midnight, if need be."""
    kind = other.selected_columns[0].type if isinstance(other, Select) else getattr(other, "type", None)
    if isinstance(kind, DateTime | LocalTime):
        return FirstMidnight(month)
    return FirstDay(month) if isinstance(kind, Date) else month


class _MonthComparator(TypeDecorator.Comparator[str], Text.Comparator[str]):
    def operate(self, op: Any, *other: Any, **options: Any) -> ColumnElement[Any]:
        if op is operators.between_op and any(comparable_month(self.expr, bound) is not self.expr for bound in other):
            return and_(self.operate(operators.ge, other[0]), self.operate(operators.le, other[1]))
        if op in (*COMPARISONS, operators.in_op, operators.not_in_op):
            month: ColumnElement[Any] = comparable_month(self.expr, other[0])
            if month is not self.expr:
                return month.operate(op, *other)
        return super().operate(op, *other, **options)


class Month(TypeDecorator[str]):
    impl = Text
    cache_ok = True
    comparator_factory = _MonthComparator

    @property
    def python_type(self) -> type[str]:
        return str

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        """Turn a date or time into text that compares correctly with months.

        The first moment of June 2026 becomes '2026-06', and so equals the month. A later moment becomes its day, such
        as '2026-06-15', which sorts between '2026-06' and '2026-07'.
        """
        try:
            moment = datetime.fromisoformat(value) if isinstance(value, str) else value
        except ValueError:
            return value
        if not isinstance(moment, date):
            return value
        is_first = moment.day == 1 and (not isinstance(moment, datetime) or moment.time() == time.min)
        return moment.isoformat()[: len("2026-06" if is_first else "2026-06-01")]
