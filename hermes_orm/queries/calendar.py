"""Hours, days, weeks and months in a time zone, as plain SQL. The zone's offsets are spelt out in the statement."""

from __future__ import annotations

import os
import time
from bisect import bisect_right
from collections.abc import Sequence
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any

from sqlalchemy import ColumnElement, Dialect, Integer, literal_column, type_coerce
from sqlalchemy.sql.compiler import SQLCompiler

from ..models.days import Day
from ..models.months import Month
from ..models.sql import OwnSql, Portable
from ..models.times import Instant, from_seconds
from ..rules.unix_times import LATEST

UNITS = ("hour", "day", "week", "month")

Offsets = tuple[tuple[int, int], ...]  # Each Unix second from which an offset from UTC holds, and that offset.

_STEP = 3 * 86400  # No zone has changed its offset twice in so short a time.
_BRANCHES = 16


class _WholeSeconds(Portable):
    type = Integer()
    sqlite = "CAST({0} AS INTEGER)"
    postgresql = "CAST(floor({0}) AS BIGINT)"


_POSTGRESQL_CLOCK = "(TIMESTAMP '1970-01-01' + {0} * INTERVAL '1 second')"


class _Day(Portable):
    type = Day()
    sqlite = "date({0}, 'unixepoch')"
    postgresql = f"CAST({_POSTGRESQL_CLOCK} AS DATE)"


class _Week(Portable):
    type = Day()
    sqlite = "date({0}, 'unixepoch', '-6 days', 'weekday 1')"
    postgresql = f"CAST(date_trunc('week', {_POSTGRESQL_CLOCK}) AS DATE)"


class _Month(Portable):
    type = Month()
    sqlite = "substr(date({0}, 'unixepoch'), 1, 7)"
    postgresql = f"to_char({_POSTGRESQL_CLOCK}, 'YYYY-MM')"


class _Offset(OwnSql):
    """The second and third arguments are SQLite's and PostgreSQL's SQL, in which a question mark is the first."""

    type = Integer()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        seconds, for_sqlite, for_postgresql = self.clauses
        lookup = for_postgresql if compiler.dialect.name == "postgresql" else for_sqlite
        return str(lookup.name).replace("?", compiler.process(seconds, **options))


class _Hour(Instant):
    """Has a fixed offset. In a zone's own ``tzinfo``, Python takes the two hours of a clock change for equal."""

    cache_ok = True

    def __init__(self, offsets: Offsets) -> None:
        super().__init__()
        self.offsets = offsets

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if (value := super().process_result_value(value, dialect)) is None:
            return None
        place = max(bisect_right(self.offsets, value.timestamp(), key=lambda change: change[0]) - 1, 0)
        return value.astimezone(timezone(timedelta(seconds=self.offsets[place][1])))


def calendar(unit: str, seconds: Any, zone: tzinfo | None) -> ColumnElement[Any]:
    """The hour, day, week or month in which Unix ``seconds`` fall. A ``zone`` of None is the local one."""
    offsets, whole = _offsets_of(zone), _WholeSeconds(seconds)
    clock = whole + offset_at(seconds, zone)
    if unit == "hour":
        start = whole - (clock + literal_column("86400", Integer)) % literal_column("3600", Integer)
        return type_coerce(from_seconds(start), _Hour(offsets))
    return {"day": _Day, "week": _Week, "month": _Month}[unit](clock)


def offset_at(seconds: Any, zone: tzinfo | None) -> ColumnElement[int]:
    """The seconds by which a zone's clock is ahead of UTC at some Unix ``seconds``."""
    offsets = _offsets_of(zone)
    return _Offset(seconds, literal_column(_lookup(offsets)), literal_column(_array_lookup(offsets)))


def _array_lookup(offsets: Offsets) -> str:
    """``width_bucket`` counts the changes up to a time, by a binary search."""
    if len(offsets) == 1:
        return _lookup(offsets)
    starts, values = (",".join(map(str, numbers)) for numbers in zip(*offsets, strict=True))
    place = f"greatest(1, width_bucket(CAST(? AS float8), CAST('{{{starts}}}' AS float8[])))"
    return f"(CAST('{{{values}}}' AS integer[]))[{place}]"


def _lookup(offsets: Sequence[tuple[int, int]]) -> str:
    """A CASE of CASEs, so that a row takes few comparisons and SQLite's parser little depth."""
    if len(offsets) == 1:
        return f"({offsets[0][1]})"
    size = 1 if len(offsets) <= _BRANCHES else max(_BRANCHES, -(-len(offsets) // _BRANCHES))
    first, *later = (offsets[start : start + size] for start in range(0, len(offsets), size))
    branches = " ".join(f"WHEN ? >= {part[0][0]} THEN {_lookup(part)}" for part in reversed(later))
    return f"CASE {branches} ELSE {_lookup(first)} END"


def _offsets_of(zone: tzinfo | None) -> Offsets:
    if type(zone).__hash__ is None:  # As dateutil's zones are.
        return _find_offsets.__wrapped__(zone, None)
    return _find_offsets(zone, (os.environ.get("TZ"), time.tzname, time.timezone) if zone is None else None)


@lru_cache(maxsize=32)
def _find_offsets(zone: tzinfo | None, _local_settings: object) -> Offsets:
    def offset(seconds: int) -> int:
        if zone is None:
            return time.localtime(seconds).tm_gmtoff
        return int((datetime.fromtimestamp(seconds, zone).utcoffset() or timedelta()).total_seconds())

    found = [(0, offset(_STEP))]  # Windows knows no time before 1970, which is what second 0 is in the west.
    for end in () if isinstance(zone, timezone) else range(2 * _STEP, LATEST + _STEP, _STEP):
        if offset(end) != found[-1][1]:
            span = range(end - _STEP, end + 1)
            change = span[bisect_right(span, False, key=lambda second: offset(second) != found[-1][1])]
            found.append((change, offset(end)))
    return tuple(found)
