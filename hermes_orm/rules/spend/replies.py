"""The model's own replies, each with the size of the context that it answered, and the times of compactions.

Sizes are in characters. Only their proportions matter, so an image, whose tokens no row tells, counts for nothing.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..forms import STEP_LIMIT, Kind
from ..lineage import Key
from ..rows import Row, Segment

_WRITTEN_BY_COMPACTION = (Kind.FILLER, Kind.RESTATED)


class Reply(NamedTuple):
    """One answer of the model, and so one call of the main loop."""

    time: float
    context: int  # The size of the messages that the model was sent, without the system prompt and the tools.
    size: int  # The size of what it wrote: its words, its calls and its reasoning.
    message_id: Any = None


def replies_of(rows: Sequence[Row]) -> list[Reply]:
    """The replies among one session's rows, in order of time. The rules must have found the copies first."""
    replies = []
    context = _Context()
    for place, row in enumerate(rows):
        if _is_reply(row):
            if row.time is not None and _is_booked(rows, place):
                replies.append(Reply(row.time, context.size, row.size + row.reasoning_size, row.id))
            context.mark_answered()
        context.add(row)
    return sorted(replies, key=lambda reply: reply.time)


def _is_reply(row: Row) -> bool:
    """Whether a call of Hermes to a model produced this very row."""
    is_new = row.role == "assistant" and row.counted_as is None
    is_stand_in = row.is_by_hermes or (row.is_hidden and not row.finish_reason)
    return is_new and not (row.is_summary or is_stand_in or row.is_imported)


def _is_booked(rows: Sequence[Row], place: int) -> bool:
    """Hermes records no usage for a cut-off reply that is then continued, nor for the one at the limit of steps."""
    if rows[place].finish_reason == "length":
        return not any(after.kind is Kind.NUDGE for after in rows[place + 1 : place + 2])
    return bool(rows[place].finish_reason) or not (place and rows[place - 1].text.startswith(STEP_LIMIT))


class _Context:
    """What the model would be sent next, as the rows of a session go by."""

    def __init__(self) -> None:
        self.size = 0
        self._sizes: dict[Row, int] = {}  # By each message's first row, so that a copy takes its original's place.
        self._copied: list[Row] = []  # The messages that were written again since the last reply.
        self._undone: list[Row] = []

    def mark_answered(self) -> None:
        self._copied = []

    def add(self, row: Row) -> None:
        if row.is_aside or row.parts:
            return
        message = row.first
        if row.has_summary:  # Compaction writes the messages that it keeps, some before its summary and some after.
            self._sizes = {kept: self._sizes[kept] for kept in self._copied if kept in self._sizes}
            self.size, self._copied = sum(self._sizes.values()), []
        elif message is not row:
            self._copied.append(message)
        if row.is_undone:
            self._undone.append(message)
        elif self._undone and row.begins_turn:
            self.size -= sum(self._sizes.pop(undone, 0) for undone in self._undone)
            self._undone = []
        self.size += row.size - self._sizes.get(message, 0)
        self._sizes[message] = row.size


def compaction_times(family: Sequence[Segment], summaries: Sequence[tuple[Segment, Row]]) -> dict[Key, list[float]]:
    """When each session had a summary written, in order. ``summaries`` has the first row of each.

    The summary with which a continuation opens was ordered by its parent, and Hermes books the call there.
    """
    times: dict[Key, list[float]] = {segment.key: [] for segment in family}
    rows = {row for _, row in summaries}
    for segment in {segment.key: segment for segment, _ in summaries}.values():
        for time, is_opening in _written_at(segment, rows):
            parent = segment.parent if is_opening and segment.kind == "compression" else None
            times[parent or segment.key].append(time)
    return {key: sorted(found) for key, found in times.items()}


def _written_at(segment: Segment, summaries: set[Row]) -> Iterator[tuple[float, bool]]:
    """The time of each summary, and whether it came before the session's first reply.

    A summary can have the old time of a message that it is merged into. So it gets the latest time that the session
    had reached when the compaction had written all its rows.
    """
    latest, is_opening, is_writing = segment.started or 0.0, True, False
    for row in segment.rows:
        is_rewritten = row.repeats is not None or row.kind in _WRITTEN_BY_COMPACTION
        if is_writing and (row in summaries or not is_rewritten):
            is_writing = False
            if latest:
                yield latest, is_opening
        is_writing |= row in summaries
        is_opening &= not _is_reply(row)
        latest = max(latest, row.time or 0)
    if is_writing and latest:
        yield latest, is_opening
