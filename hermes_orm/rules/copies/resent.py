"""Copies that a compaction makes of a history that an API client has sent again.

Such a client sends all that was said, without times or ids, so its copies have new ones in every schema. They can also
reach back past an earlier summary, of which the client knows nothing.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..rows import SAME_WRITE_SECONDS, Row
from .matching import Context, pairs_of


def find_resent(conversation: Sequence[Row]) -> None:
    """Line up the rows that were written together with a summary, if no other rule has found their sources."""
    for place, summary in enumerate(conversation):
        if not summary.has_summary or (summary.repeats and summary.is_summary):
            continue
        start, end = _one_write(conversation, place)
        head = conversation[start:place]
        tail = conversation[place + summary.is_summary : end]
        if all(row.repeats or not row.is_message for row in (*head, *tail)):
            continue
        has_calls = any(row.calls for row in (*head, *tail))  # Most clients send only the words.
        said = [row for row in conversation[:start] if _was_said(row, has_calls)]
        _, pairs = Context(said).head(head)
        taken = said.index(pairs[-1][1]) + 1 if pairs else 0
        tails = Context(said[taken:]).tails(tail)
        for copy, source in pairs + pairs_of(tails[max(tails)] if tails else None):
            copy.repeat(source)


def _was_said(row: Row, with_calls: bool) -> bool:
    return row.is_message and row.repeats is None and (with_calls or not (row.calls or row.role == "tool"))


def _one_write(rows: Sequence[Row], place: int) -> tuple[int, int]:
    """The bounds of the rows that got their time together with the one at ``place``, and of known copies after."""
    start, end = place, place + 1
    while start > 0 and rows[start].seconds_after(rows[start - 1]) < SAME_WRITE_SECONDS:
        start -= 1
    while end < len(rows) and (rows[end].repeats or rows[end].seconds_after(rows[end - 1]) < SAME_WRITE_SECONDS):
        end += 1
    return start, end
