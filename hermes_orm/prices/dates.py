"""Reads a date as people and spreadsheets write it."""

from __future__ import annotations

import re
from contextlib import suppress
from datetime import date, datetime, time

from ..rules.unix_times import parse_bound

_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: number for number, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, None)}
_WEEKDAY = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]*\s+")
_ORDINAL = re.compile(r"(?<=\d)(st|nd|rd|th)\b( of\b)?")
_CLOCK = re.compile(r"[\s,t]+(\d\d?):(\d\d)(?::(\d\d))?\s*([ap]m)?\s*(?:z|utc)?$")
_LONGEST_DATE = 60


def possible_dates(text: str, *, dots_put_day_first: bool = False) -> set[date]:
    """Return each date or time that a text can mean: none if it is not a date, and two for 01/06/2026."""
    if len(text) > _LONGEST_DATE:
        return set()
    with suppress(ValueError):
        return {parse_bound(text)}
    text = _ORDINAL.sub("", _WEEKDAY.sub("", text.lower()))
    if clock := _CLOCK.search(text):
        text = text[: clock.start()]
    parts = re.findall(r"[^\s,./-]+", text)
    found: set[date] = set()
    for order in _orders(parts, day_first=dots_put_day_first and "." in text):
        with suppress(ValueError):
            day = _day(dict(zip(order, parts, strict=True)))
            found.add(datetime.combine(day, _time(clock)) if clock else day)
    return found


def _orders(parts: list[str], *, day_first: bool) -> tuple[str, ...]:
    """Return the possible orders of the year, the month and the day among ``parts``, such as "dmy"."""
    has_full_year = any(len(part) == 4 and part.isdigit() for part in parts)
    if len(parts) == 2:
        return ("my", "ym") if has_full_year else ()
    if any(part in _MONTH_NUMBERS for part in parts):  # Excel's own form is 15-Jun-26.
        return ("dmy", "mdy", "ymd") if has_full_year else ("dmy", "mdy")
    if day_first:
        return ("dmy", "ymd") if has_full_year else ("dmy",)
    return "dmy", "mdy", "ymd"


def _day(parts: dict[str, str]) -> date:
    if not re.fullmatch(r"\d\d|\d{4}", parts["y"]):
        raise ValueError
    year = int(parts["y"]) + (2000 if len(parts["y"]) == 2 else 0)
    # No model had a price before 2020, so a part such as "15" must be the day or the month.
    if year < 2020 and len(parts["y"]) == 2:
        raise ValueError
    return date(year, _MONTH_NUMBERS.get(parts["m"]) or _day_or_month(parts["m"]), _day_or_month(parts.get("d", "1")))


def _day_or_month(digits: str) -> int:
    if not re.fullmatch(r"\d\d?", digits):
        raise ValueError
    return int(digits)


def _time(clock: re.Match[str]) -> time:
    hour, minute, second = (int(part or 0) for part in clock.groups()[:3])
    if half := clock[4]:
        hour = hour % 12 + (12 if half == "pm" else 0)
    return time(hour, minute, second)
