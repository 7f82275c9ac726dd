"""When two origins' sessions with one id are one session. A cloned profile, or a renamed host, sends it twice."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

_SAME_MOMENT_SECONDS = 1e-5  # Earlier revisions of the warehouse rounded times to the microsecond.


class Namesake(NamedTuple):
    """A session whose id another origin has too."""

    started: float | None  # None where only its messages or usage are left.
    message_times: Callable[[], Collection[float]]  # It is called only if the starts differ.


def is_same_moment(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else abs(one - other) < _SAME_MOMENT_SECONDS


def is_same_session(one: Namesake, other: Namesake) -> bool:
    """They have the same start, or one of them is the other made anew.

    When a chat goes on after its session was deleted, Hermes makes the session anew, with a later start. An origin
    that saw both keeps the first start, and has the message with which the later one begins.
    """
    if one.started is None or other.started is None or is_same_moment(one.started, other.started):
        return True
    earlier, later = (one, other) if one.started < other.started else (other, one)
    first = min(later.message_times(), default=None)
    if first is None or first < max(one.started, other.started):
        return False
    return any(is_same_moment(first, time) for time in earlier.message_times())
