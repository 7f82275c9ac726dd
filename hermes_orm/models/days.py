"""The type of a day or a week, whose values are dates.

Compared with a time, a day is its midnight: ``day >= datetime(2026, 6, 1, 12)`` leaves out 1 June.
"""

from __future__ import annotations

from contextlib import suppress
from datetime import date, datetime, time
from typing import Any

from sqlalchemy import Date, DateTime, Dialect, Text, TypeDecorator
from sqlalchemy.sql import operators
from sqlalchemy.types import TypeEngine

from .sql import Portable
from .times import COMPARISONS

# ``and_`` is here because SQLAlchemy uses that operator for the two bounds of BETWEEN.
_COMPARING_OPERATORS = (*COMPARISONS, operators.in_op, operators.not_in_op, operators.and_)


class WithoutMidnight(Portable):
    """Shortens '2026-06-01 00:00:00' to '2026-06-01', so that a midnight equals its day.

    SQLite compares the two as text, and would otherwise put the day before its own midnight.
    """

    sqlite = "replace(replace({0}, '.000000', ''), ' 00:00:00', '')"
    postgresql = "{0}"


class _ComparedWithDay(TypeDecorator[Any]):
    """A date, a time or ISO text that is compared with a day. A time's zone is dropped, not converted."""

    impl = Text
    cache_ok = True

    def load_dialect_impl(self, dialect: Dialect) -> TypeEngine[Any]:
        return dialect.type_descriptor(DateTime() if dialect.name == "postgresql" else Text())

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        if isinstance(value, str):
            with suppress(ValueError):
                value = datetime.fromisoformat(f"{value}-01" if len(value) == len("2026-06") else value)
        if not isinstance(value, date):
            return value
        moment = value.replace(tzinfo=None) if isinstance(value, datetime) else datetime.combine(value, time.min)
        return moment if dialect.name == "postgresql" else moment.isoformat(" ").removesuffix(" 00:00:00")


class Day(Date):
    def coerce_compared_value(self, op: Any, value: Any) -> TypeEngine[Any]:
        if op in _COMPARING_OPERATORS and isinstance(value, date | str):
            return _ComparedWithDay()
        return super().coerce_compared_value(op, value)
