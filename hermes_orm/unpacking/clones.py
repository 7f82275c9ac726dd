"""A clone counts once. A profile that was copied, or synced under two names, puts one session under two origins."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import Any, NamedTuple

# The fuller of two is the one that has more of the first of these in which they differ. The later ones favour the
# origin that has more of the session's family, so that conversations and tasks stay whole.
FULLNESS = ("total_tokens", "last_active", "conversation_last_active", "depth", "task_cost_usd")


class Twin(NamedTuple):
    """A session whose id another origin has too."""

    origin: str
    id: str
    started: datetime | None
    message_count: int | None
    total_tokens: int | None
    last_active: datetime | None
    conversation_last_active: datetime | None
    depth: int | None
    task_cost_usd: float | None

    @property
    def fullness(self) -> tuple[float, ...]:
        figures = (getattr(self, name) for name in FULLNESS)
        return tuple(it.timestamp() if isinstance(it, datetime) else round(it or 0, 9) for it in figures)


class Course(NamedTuple):
    """What happened in a session: the time and the role of each message of its history, and what was undone."""

    messages: set[tuple[Any, ...]]
    undone_turns: Sequence[Any]  # Each has ``started`` and ``ended``.


class Clone(NamedTuple):
    origin: str
    session_id: str
    counted_origin: str


def clones_of(twins: Iterable[Twin], course_of: Callable[[Twin], Course]) -> Iterator[Clone]:
    """Find the clones among sessions with one id. Of equally full ones, the first counts."""
    counted: list[Twin] = []
    for twin in sorted(twins, key=lambda twin: twin.fullness, reverse=True):
        if fuller := next((other for other in counted if _includes(other, twin, course_of)), None):
            yield Clone(twin.origin, twin.id, fuller.origin)
        else:
            counted.append(twin)


def _includes(fuller: Twin, lesser: Twin, course_of: Callable[[Twin], Course]) -> bool:
    """Hermes makes a deleted session anew, with a later start. Only an origin that saw it before keeps the first."""
    if fuller.started == lesser.started:
        return _continues(fuller, lesser, course_of)
    if not (fuller.started and lesser.started and fuller.last_active):
        return False
    if not fuller.started < lesser.started <= fuller.last_active:
        return False
    messages = course_of(lesser).messages
    is_since = bool(messages) and all(sent and sent >= lesser.started for sent, _ in messages)
    return is_since and messages <= course_of(fuller).messages


def _continues(fuller: Twin, lesser: Twin, course_of: Callable[[Twin], Course]) -> bool:
    """Whether ``fuller`` is ``lesser``, or went on from it: it has all its messages, or has undone them."""
    if all(getattr(fuller, name) == getattr(lesser, name) for name in ("total_tokens", "last_active", "message_count")):
        return True
    its_own = course_of(fuller)
    missing = {sent for sent, _ in course_of(lesser).messages - its_own.messages}
    if fuller.depth and not lesser.depth:  # An origin that never knew the parent takes the copies from it for messages.
        first = min((sent for sent, _ in its_own.messages if sent), default=None)
        missing = {sent for sent in missing if sent and first and sent >= first}
    undone = [turn for turn in its_own.undone_turns if turn.started and turn.ended]
    return all(sent and any(turn.started <= sent <= turn.ended for turn in undone) for sent in missing)
