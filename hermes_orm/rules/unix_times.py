"""Converting between Hermes' stored times, which are seconds since the Unix epoch, and Python's dates and times."""

from __future__ import annotations

import math
import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

LATEST_VALID_SECONDS = (
    4_200_000_000  # Hermes treats a time as valid only from 0 to this value, which is in the year 2103.
)
_NUMBER = re.compile(r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?\s*", re.ASCII)
_EPOCH = datetime(1970, 1, 1)
_FIRST_LOCAL, _LAST_LOCAL = datetime(1970, 1, 4), datetime(2999, 1, 1)
_MICROSECOND = timedelta(microseconds=1)


def valid_seconds(cell: object) -> float | None:
    """Read a stored time as Unix seconds. Return None if it is missing, unreadable or out of range."""
    if isinstance(cell, str):
        cell = float(cell) if _NUMBER.fullmatch(cell) else _iso_seconds(cell)
    return float(cell) if isinstance(cell, int | float) and 0 <= cell <= LATEST_VALID_SECONDS else None


def _iso_seconds(text: str) -> float | None:
    """Read ISO 8601 text, which some imports store instead of a number. Without an offset it is local time."""
    try:
        return to_utc(datetime.fromisoformat(text.strip())).timestamp()
    except (ValueError, OverflowError):
        return None


def to_datetime(cell: object) -> datetime | None:
    seconds = valid_seconds(cell)
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def elapsed(start: float | None, end: float | None) -> float | None:
    """The seconds between two times. None without both, or if the clock ran backwards."""
    return None if start is None or end is None or end < start else end - start


def utc_text(seconds: float | None) -> str | None:
    """Format a time in UTC the way SQLAlchemy stores a ``DateTime`` in SQLite. Such texts sort in time order."""
    return None if seconds is None else (_EPOCH + timedelta(seconds=seconds)).isoformat(" ", "microseconds")


def to_utc(moment: date, zone: tzinfo | None = None) -> datetime:
    """Convert a time to UTC. A date means its midnight. A naive value is in ``zone``, by default the local zone."""
    # Make a plain datetime, also from a pandas Timestamp, whose ``astimezone`` cannot use the local zone.
    if type(moment) is not datetime:
        moment = datetime.combine(moment, moment.timetz() if isinstance(moment, datetime) else time())
    if moment.tzinfo is None:
        # Take extreme values such as datetime.max as UTC, because applying an offset would overflow.
        moment = moment.replace(tzinfo=zone if 1 < moment.year < 9999 else UTC)
    return (moment if moment.tzinfo else _with_local_offset(moment)).astimezone(UTC)


def to_local(moment: datetime, zone: tzinfo | None = None) -> datetime:
    """Convert an aware time to ``zone``, by default the local zone."""
    if not 1 < moment.year < 9999:  # Converting an extreme value such as datetime.max would overflow.
        return moment
    known = min(max(moment, _FIRST_LOCAL.replace(tzinfo=UTC)), _LAST_LOCAL.replace(tzinfo=UTC))
    return moment.astimezone(zone or known.astimezone().tzinfo)


def _with_local_offset(moment: datetime) -> datetime:
    """Give a naive time the local offset.

    Windows knows offsets only from 1970 to 3000, so a time outside that range gets the offset of the nearest day in it.
    """
    known = min(max(moment, _FIRST_LOCAL), _LAST_LOCAL)
    return moment.astimezone() if known is moment else moment.replace(tzinfo=known.astimezone().tzinfo)


def parse_moment(text: str) -> date:
    """Read an ISO 8601 date or time. Raises ``ValueError``."""
    try:
        return date.fromisoformat(text)
    except ValueError:
        return datetime.fromisoformat(text)


def parse_bound(text: str) -> date:
    """Read the start or end of a period. Besides a date or time, it can be a month: "2026-06" is 1 June."""
    return parse_moment(f"{text}-01" if re.fullmatch(r"\d{4}-\d\d", text) else text)


def smallest_stored_time(moment: date) -> float:
    """Return the smallest stored time that converts to ``moment`` or later.

    A ``datetime`` is rounded to microseconds, so a float just below ``moment.timestamp()`` can still convert to
    ``moment``. Comparing with this value makes SQL agree with the datetimes that users see.
    """
    instant = to_utc(moment)
    seconds = instant.timestamp()
    if not 0 < seconds <= LATEST_VALID_SECONDS:
        return seconds
    low, high = seconds - 2e-6, seconds + 2e-6
    while math.nextafter(low, high) < high:
        middle = (low + high) / 2
        low, high = (low, middle) if datetime.fromtimestamp(middle, UTC) >= instant else (middle, high)
    return high


def span(moment: date) -> tuple[datetime, datetime]:
    """Return the half-open range in UTC that a value covers: one local day for a date, one microsecond for a time."""
    start = to_utc(moment)
    if start.year == 9999:
        return start, datetime.max.replace(tzinfo=UTC)
    return start, start + _MICROSECOND if isinstance(moment, datetime) else to_utc(moment + timedelta(days=1))
