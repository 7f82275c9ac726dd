"""Finds the model's replies, the size of the context that each one answered, and the times of compactions.

Sizes are in characters, and ``shares.py`` uses them as weights. An image adds nothing, because no row says how many
tokens it took.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..lineage import Key
from ..rows import Row, Segment
from ..templates import STEP_LIMIT_PROMPT, UserRowKind

_WRITTEN_BY_COMPACTION = (UserRowKind.FILLER, UserRowKind.RESTATED)


class Reply(NamedTuple):
    """One answer of the model, and so one call of the main loop."""

    time: float
    context: int  # The size of the messages that the model was sent, without the system prompt and the tools.
    size: int  # The size of what the model wrote: text, calls and reasoning.
    message_id: Any = None


def replies_of(rows: Sequence[Row]) -> list[Reply]:
    """Return the replies among one session's rows, in order of time. Call this after the copies have been found."""
    replies = []
    context = _ContextSize()
    for index, row in enumerate(rows):
        if _is_reply(row):
            if row.time is not None and _has_recorded_usage(rows, index):
                replies.append(Reply(row.time, context.size, row.size + row.reasoning_size, row.id))
            context.mark_answered()
        context.add(row)
    return sorted(replies, key=lambda reply: reply.time)


def _is_reply(row: Row) -> bool:
    """Whether this row came from a call to the model, and is not a copy, an import or a row that Hermes wrote."""
    is_new = row.role == "assistant" and row.counted_as is None
    is_by_hermes = row.is_by_hermes or (row.is_hidden and not row.finish_reason)
    return is_new and not (row.is_bare_summary or is_by_hermes or row.is_imported)


def _has_recorded_usage(rows: Sequence[Row], index: int) -> bool:
    """Whether Hermes recorded usage for the reply at ``index``.

    It records none for a reply that was cut off and then continued, or for the reply that it asks for at the step
    limit.
    """
    if rows[index].finish_reason == "length":
        return not any(after.user_kind is UserRowKind.NUDGE for after in rows[index + 1 : index + 2])
    return bool(rows[index].finish_reason) or not (index and rows[index - 1].text.startswith(STEP_LIMIT_PROMPT))


class _ContextSize:
    """Tracks the size of the model's context while a session's rows are added in order."""

    def __init__(self) -> None:
        self.size = 0
        # The key is a message's first row, so a copy replaces its original and is not added twice.
        self._sizes: dict[Row, int] = {}
        self._copied: list[Row] = []  # The messages that were copied since the last reply.
        # Undone messages. They stay in the context until the next turn that was not undone.
        self._undone: list[Row] = []

    def mark_answered(self) -> None:
        self._copied = []

    def add(self, row: Row) -> None:
        if row.is_in_review or row.joined_requests:
            return
        message = row.first_row
        # A summary starts a new context. Keep only the head, which was copied just before the summary. The tail's rows
        # follow, and are added as usual.
        if row.has_summary:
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
    """Return, for each session, the times of the summaries that it paid for. ``summaries`` is from ``new_summaries``.

    The summary at the start of a continuation goes to the parent, because Hermes records that call's usage there.
    """
    times: dict[Key, list[float]] = {segment.key: [] for segment in family}
    rows = {row for _, row in summaries}
    for segment in {segment.key: segment for segment, _ in summaries}.values():
        for time, is_opening in _summary_times(segment, rows):
            parent = segment.parent if is_opening and segment.kind == "compression" else None
            times[parent or segment.key].append(time)
    return {key: sorted(found) for key, found in times.items()}


def _summary_times(segment: Segment, summaries: set[Row]) -> Iterator[tuple[float, bool]]:
    """Yield the time of each summary, and whether it came before the session's first reply.

    We cannot use the time of the summary's row, because a summary that is merged into an old message can have that
    message's time. We use the latest time of any row up to the last one that the compaction wrote.
    """
    latest, is_opening, is_writing = segment.started or 0.0, True, False
    for row in segment.rows:
        is_rewritten = row.copy_of is not None or row.user_kind in _WRITTEN_BY_COMPACTION
        if is_writing and (row in summaries or not is_rewritten):
            is_writing = False
            if latest:
                yield latest, is_opening
        is_writing |= row in summaries
        is_opening &= not _is_reply(row)
        latest = max(latest, row.time or 0)
    if is_writing and latest:
        yield latest, is_opening
