"""Decides whether two origins' sessions with the same id are one session, as after a profile was cloned."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

_SAME_MOMENT_SECONDS = 1e-5  # Earlier revisions of the warehouse rounded times to the microsecond.


class Namesake(NamedTuple):
    """A session whose id another origin has too."""

    started: float | None  # None if the session's row is gone, and only its messages or usage are left.
    message_times: Callable[[], Collection[float]]  # A function, because they are needed only if the starts differ.


def is_same_moment(one: float | None, other: float | None) -> bool:
    return one is other if one is None or other is None else abs(one - other) < _SAME_MOMENT_SECONDS


def is_same_session(one: Namesake, other: Namesake) -> bool:
    """Whether the two have the same start, or one of them is the other made anew. An unknown start matches any.

    When a chat goes on after its session was deleted, Hermes makes the session anew, with a later start. A warehouse
    that saw both stores them as one session with the first start. So the two match if the one with the earlier start
    contains the first message of the other.
    """
    if one.started is None or other.started is None or is_same_moment(one.started, other.started):
        return True
    earlier, later = (one, other) if one.started < other.started else (other, one)
    first = min(later.message_times(), default=None)
    if first is None or first < max(one.started, other.started):
        return False
    return any(is_same_moment(first, time) for time in earlier.message_times())
