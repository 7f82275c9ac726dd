"""Parses the builders' ``since``, ``until`` and ``tz`` arguments into a ``Period``."""

from __future__ import annotations

import re
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta, tzinfo
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from sqlalchemy import ColumnElement

from ..errors import BadInput
from ..models.times import Instant
from ..rules.spend.shares import QUARTER_HOUR
from ..rules.unix_times import parse_bound, smallest_stored_time, to_utc

Bound = date | str | None
Zone = tzinfo | str | None

_AGO = re.compile(r"([0-9]{1,5}) ?([hdw])")
_AGO_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_DAYS_AGO = {"today": 0, "yesterday": 1}
# Examples of the text that ``parse_time`` accepts, for error messages.
TIME_EXAMPLES = "2026-06-01, 2026-06, '2026-06-01 14:30', today, yesterday, 12h, 7d or 4w"


def zone_of(tz: Zone) -> tzinfo | None:
    """Convert the ``tz`` argument to a ``tzinfo``. None means the local zone."""
    # A pytz zone gives a wrong offset when it is used as a plain ``tzinfo``, so we look it up again by its name.
    tz = getattr(tz, "zone", None) or tz
    if not isinstance(tz, str):
        return tz
    try:
        return UTC if tz.upper() == "UTC" else ZoneInfo(tz)
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise BadInput(f"{tz!r} is not a time zone. Give a name such as 'Europe/Berlin' or 'UTC'.") from None


@dataclass(frozen=True)
class Period:
    """The time from ``since`` up to, but not including, ``until``.

    Both are in UTC, or None for no limit. Days and hours are counted in ``zone``, where None means local time.
    """

    since: datetime | None
    until: datetime | None
    zone: tzinfo | None

    @classmethod
    def of(cls, since: Bound, until: Bound, tz: Zone) -> Period:
        zone = zone_of(tz)
        start, end = _bound_in_utc("since", since, zone), _bound_in_utc("until", until, zone)
        if start and end and start > end:
            raise BadInput(f"since ({start}) is later than until ({end}). Swap them.")
        return cls(start, end, zone)

    @property
    def is_bounded(self) -> bool:
        return bool(self.since or self.until)

    @property
    def is_on_quarter_hours(self) -> bool:
        """Whether each bound is on a full quarter of an hour, such as 14:00 or 14:15."""
        return not any(bound.timestamp() % QUARTER_HOUR for bound in (self.since, self.until) if bound)

    def conditions_on(self, time: Any) -> list[ColumnElement[bool]]:
        """Return the WHERE conditions that keep the rows whose ``time`` is in the period.

        ``time`` is a datetime column or a column of Unix seconds. If the period has a bound, a NULL time is left out.
        """
        comparable: Any = (lambda moment: moment) if isinstance(time.type, Instant) else smallest_stored_time
        return [
            *([time >= comparable(self.since)] if self.since else ()),
            *([time < comparable(self.until)] if self.until else ()),
        ]


ALL_TIME = Period(None, None, None)


def parse_time(text: str, zone: tzinfo | None) -> date:
    """Read a bound that is given as text, in one of the ``TIME_EXAMPLES``. Raises ``ValueError``."""
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return datetime.now(UTC) - timedelta(**{_AGO_UNITS[ago[2]]: int(ago[1])})
    if word in _DAYS_AGO:
        return datetime.now(zone).date() - timedelta(days=_DAYS_AGO[word])
    return parse_bound(word.upper())


def _bound_in_utc(name: str, bound: Bound, zone: tzinfo | None) -> datetime | None:
    try:
        return None if bound is None else to_utc(parse_time(bound, zone) if isinstance(bound, str) else bound, zone)
    except (TypeError, ValueError):
        raise BadInput(
            f"{name}={bound!r} is not a time. Give a date, a datetime, or text such as {TIME_EXAMPLES}."
        ) from None
