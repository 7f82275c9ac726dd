"""Finds the copies that a compaction makes of a history that an API client sent.

Such a client sends the whole conversation with each request, without times or uids. So these copies get new times and
uids in every schema. They can also repeat rows from before an earlier summary, because the client never saw that
summary.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..rows import SAME_WRITE_SECONDS, Row
from .matching import Context, pairs_of


def find_resent(conversation: Sequence[Row]) -> None:
    """Link the rows that were written together with a summary to their originals, unless other rules already have."""
    for index, summary in enumerate(conversation):
        if not summary.has_summary or (summary.copy_of and summary.is_bare_summary):
            continue
        start, end = _write_around(conversation, index)
        head = conversation[start:index]
        tail = conversation[index + summary.is_bare_summary : end]
        if all(row.copy_of or not row.is_message for row in (*head, *tail)):
            continue
        has_calls = any(row.calls for row in (*head, *tail))  # Most clients send only text, and no calls or results.
        history = [row for row in conversation[:start] if _client_would_send(row, has_calls)]
        _, pairs = Context(history).head(head)
        head_end = history.index(pairs[-1][1]) + 1 if pairs else 0
        tails = Context(history[head_end:]).tails(tail)
        for copy, source in pairs + pairs_of(tails[max(tails)] if tails else None):
            copy.mark_as_copy_of(source)


def _client_would_send(row: Row, with_calls: bool) -> bool:
    return row.is_message and row.copy_of is None and (with_calls or not (row.calls or row.role == "tool"))


def _write_around(rows: Sequence[Row], index: int) -> tuple[int, int]:
    """Return the start and end of the batch of rows that contains ``index``, including known copies right after it."""
    start, end = index, index + 1
    while start > 0 and rows[start].seconds_after(rows[start - 1]) < SAME_WRITE_SECONDS:
        start -= 1
    while end < len(rows) and (rows[end].copy_of or rows[end].seconds_after(rows[end - 1]) < SAME_WRITE_SECONDS):
        end += 1
    return start, end
