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

_COMPARING = (*COMPARISONS, operators.in_op, operators.not_in_op, operators.and_)  # The last joins BETWEEN's bounds.


class WithoutMidnight(Portable):
    """Spells a midnight as its bare day. SQLite compares text, and would put '2026-06-01' before its midnight."""

    sqlite = "replace(replace({0}, '.000000', ''), ' 00:00:00', '')"
    postgresql = "{0}"


class _BesideADay(TypeDecorator[Any]):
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
        if op in _COMPARING and isinstance(value, date | str):
            return _BesideADay()
        return super().coerce_compared_value(op, value)
