"""The times that ``--since`` and ``--until`` take."""

from __future__ import annotations

import re
from datetime import UTC, date, datetime, timedelta, tzinfo

from ..errors import BadInput
from ..queries.period import Period, zone_of
from ..rules.times import parse_bound

_AGO = re.compile(r"([0-9]{1,5}) ?([hdw])")
_UNITS = {"h": "hours", "d": "days", "w": "weeks"}
_DAYS_AGO = {"today": 0, "yesterday": 1}


def period_of(since: str | None, until: str | None, tz: str | None) -> Period:
    zone = zone_of(tz)
    period = Period.of(moment_of("--since", since, zone), moment_of("--until", until, zone), zone)
    if period.since and period.since == period.until:
        raise BadInput("The period is empty, because --until is not included. Give the day or month after the last.")
    return period


def moment_of(option: str, text: str | None, zone: tzinfo | None) -> date | None:
    if text is None:
        return None
    word = text.strip().lower()
    if ago := _AGO.fullmatch(word):
        return datetime.now(UTC) - timedelta(**{_UNITS[ago[2]]: int(ago[1])})
    if word in _DAYS_AGO:
        return datetime.now(zone).date() - timedelta(days=_DAYS_AGO[word])
    try:
        return parse_bound(word.upper())
    except ValueError:
        raise BadInput(
            f"{option} {text!r} is not a time. Use a form such as 2026-06-01, 2026-06, '2026-06-01 14:30', "
            "today, yesterday, 12h, 7d or 4w."
        ) from None
