"""The times that ``--since`` and ``--until`` take."""

from __future__ import annotations

from datetime import date, tzinfo

from ..errors import BadInput
from ..queries.period import TIME_EXAMPLES, Period, parse_time, zone_of


def period_of(since: str | None, until: str | None, tz: str | None) -> Period:
    zone = zone_of(tz)
    period = Period.of(moment_of("--since", since, zone), moment_of("--until", until, zone), zone)
    if period.since and period.since == period.until:
        raise BadInput("The period is empty, because --until is not included. Give the day or month after the last.")
    return period


def moment_of(option: str, text: str | None, zone: tzinfo | None) -> date | None:
    try:
        return None if text is None else parse_time(text, zone)
    except ValueError:
        raise BadInput(f"{option} {text!r} is not a time. Use a form such as {TIME_EXAMPLES}.") from None
