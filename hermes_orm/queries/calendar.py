"""SQL for the hour, day, week or month of a time, in any time zone.

SQLite cannot convert to a named zone. So Python lists the zone's offsets from UTC, and writes that list into the
statement. PostgreSQL gets the same list, so that both databases agree on where each day begins.
"""

from __future__ import annotations

import math
import os
import time
from bisect import bisect_right
from datetime import datetime, timedelta, timezone, tzinfo
from functools import lru_cache
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Dialect, Integer, literal_column, type_coerce
from sqlalchemy.sql.compiler import SQLCompiler

from ..models.days import Day
from ..models.months import Month
from ..models.sql import OwnSql, Portable
from ..models.times import Instant, from_seconds
from ..rules.unix_times import LATEST_VALID_SECONDS

UNITS = ("hour", "day", "week", "month")

# To find a zone's clock changes, we probe its offset every 3 days. No zone has changed twice in so short a time.
_PROBE_INTERVAL = 3 * 86400
_MAX_FLAT_CASE = 16  # With more offsets than this, the SQL uses nested CASE expressions.


class OffsetChange(NamedTuple):
    """From the Unix time ``start`` on, a zone's clock is ``offset`` seconds ahead of UTC."""

    start: int
    offset: int


Offsets = tuple[OffsetChange, ...]  # Oldest first.


class _WholeSeconds(Portable):
    type = Integer()
    sqlite = "CAST({0} AS INTEGER)"
    postgresql = "CAST(floor({0}) AS BIGINT)"


_POSTGRESQL_TIMESTAMP = "(TIMESTAMP '1970-01-01' + {0} * INTERVAL '1 second')"


class _Day(Portable):
    type = Day()
    sqlite = "date({0}, 'unixepoch')"
    postgresql = f"CAST({_POSTGRESQL_TIMESTAMP} AS DATE)"


class _Week(Portable):
    type = Day()
    sqlite = "date({0}, 'unixepoch', '-6 days', 'weekday 1')"
    postgresql = f"CAST(date_trunc('week', {_POSTGRESQL_TIMESTAMP}) AS DATE)"


class _Month(Portable):
    type = Month()
    sqlite = "substr(date({0}, 'unixepoch'), 1, 7)"
    postgresql = f"to_char({_POSTGRESQL_TIMESTAMP}, 'YYYY-MM')"


class _OffsetLookup(OwnSql):
    """A zone's offset at some time. The arguments are that time, an SQL template for SQLite, and one for PostgreSQL.

    Each ``?`` in the template is replaced with the SQL of the time.
    """

    type = Integer()

    def spell(self, compiler: SQLCompiler, **options: Any) -> str:
        seconds, for_sqlite, for_postgresql = self.clauses
        lookup = for_postgresql if compiler.dialect.name == "postgresql" else for_sqlite
        return str(lookup.name).replace("?", compiler.process(seconds, **options))


class _HourStart(Instant):
    """The type of the ``"hour"`` column. Its values have a fixed offset, such as +02:00, instead of the zone itself.

    When clocks go back, an hour occurs twice. If both had the same ``tzinfo``, Python would compare them as equal.
    """

    cache_ok = True

    def __init__(self, offsets: Offsets) -> None:
        super().__init__()
        self.offsets = offsets

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        if (value := super().process_result_value(value, dialect)) is None:
            return None
        index = max(bisect_right(self.offsets, value.timestamp(), key=lambda change: change.start) - 1, 0)
        return value.astimezone(timezone(timedelta(seconds=self.offsets[index].offset)))


def truncate_time(unit: str, seconds: Any, zone: tzinfo | None) -> ColumnElement[Any]:
    """Return the hour, day, week or month that contains the Unix time ``seconds``. ``zone=None`` means local time."""
    offsets, utc_seconds = _offsets_of(zone), _WholeSeconds(seconds)
    local_seconds = utc_seconds + offset_at(seconds, zone)
    if unit == "hour":
        # West of Greenwich, the first hours of 1970 are negative. Adding a day keeps SQL's remainder positive.
        into_hour = (local_seconds + literal_column("86400", Integer)) % literal_column("3600", Integer)
        return type_coerce(from_seconds(utc_seconds - into_hour), _HourStart(offsets))
    return {"day": _Day, "week": _Week, "month": _Month}[unit](local_seconds)


def offset_at(seconds: Any, zone: tzinfo | None) -> ColumnElement[int]:
    """Return how many seconds a zone's clock is ahead of UTC at the Unix time ``seconds``."""
    offsets = _offsets_of(zone)
    return _OffsetLookup(seconds, literal_column(_case_lookup(offsets)), literal_column(_array_lookup(offsets)))


def _array_lookup(offsets: Offsets) -> str:
    """Write PostgreSQL's template, which picks the offset from an array.

    ``width_bucket`` does a binary search among the starts of the offsets, and so gives the index into that array.
    """
    if len(offsets) == 1:
        return _case_lookup(offsets)
    starts, values = (",".join(map(str, numbers)) for numbers in zip(*offsets, strict=True))
    index = f"greatest(1, width_bucket(CAST(? AS float8), CAST('{{{starts}}}' AS float8[])))"
    return f"(CAST('{{{values}}}' AS integer[]))[{index}]"


def _case_lookup(offsets: Offsets) -> str:
    """Write SQLite's template, such as ``CASE WHEN ? >= 1774746000 THEN (7200) ELSE (3600) END``.

    A zone can have hundreds of offsets. One flat CASE would need as many comparisons for a row, and a binary tree
    would nest too deeply for SQLite's parser. So we split the offsets into groups, with one inner CASE for each.
    """
    if len(offsets) == 1:
        return f"({offsets[0].offset})"
    group_size = 1 if len(offsets) <= _MAX_FLAT_CASE else max(_MAX_FLAT_CASE, math.ceil(len(offsets) / _MAX_FLAT_CASE))
    first, *later = (offsets[start : start + group_size] for start in range(0, len(offsets), group_size))
    branches = " ".join(f"WHEN ? >= {part[0].start} THEN {_case_lookup(part)}" for part in reversed(later))
    return f"CASE {branches} ELSE {_case_lookup(first)} END"


def _offsets_of(zone: tzinfo | None) -> Offsets:
    if type(zone).__hash__ is None:  # dateutil's zones cannot be hashed, so they must bypass the cache.
        return _find_offsets.__wrapped__(zone, None)
    return _find_offsets(zone, (os.environ.get("TZ"), time.tzname, time.timezone) if zone is None else None)


@lru_cache(maxsize=32)
def _find_offsets(zone: tzinfo | None, _local_settings: object) -> Offsets:
    """List a zone's offsets from 1970 to the latest valid time.

    ``_local_settings`` is only part of the cache key, so that we notice when a process changes its local zone.
    """

    def offset(seconds: int) -> int:
        if zone is None:
            return time.localtime(seconds).tm_gmtoff
        return int((datetime.fromtimestamp(seconds, zone).utcoffset() or timedelta()).total_seconds())

    # We do not probe second 0. West of Greenwich it falls in 1969, and Windows cannot convert such a time.
    changes = [OffsetChange(0, offset(_PROBE_INTERVAL))]
    if isinstance(zone, timezone):  # This class has one fixed offset.
        return tuple(changes)
    for probe in range(2 * _PROBE_INTERVAL, LATEST_VALID_SECONDS + _PROBE_INTERVAL, _PROBE_INTERVAL):
        if offset(probe) != changes[-1].offset:
            # The clock has changed since the previous probe. A binary search finds the exact second.
            interval = range(probe - _PROBE_INTERVAL, probe + 1)
            index = bisect_right(interval, False, key=lambda second: offset(second) != changes[-1].offset)
            changes.append(OffsetChange(interval[index], offset(probe)))
    return tuple(changes)
