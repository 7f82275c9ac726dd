"""Counts compactions by their summaries. A branch or an undo can write a summary again, and that must not count."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from .content import summary_in
from .rows import ReadResult, Row, Segment


def new_summaries(family: Sequence[Segment], read_text: ReadResult) -> list[tuple[Segment, Row]]:
    """Return the first row of each summary in a family, with its session. Call this after the copies have been found.

    A summary is a repeat if an earlier one has the same text and also the same message or time. Neither test is enough
    alone. A new summary is often merged into a copy of an old message. And different compactions can have the same
    text, because Hermes writes a fixed text whenever it fails to get a summary.
    """
    found = [(segment, row) for segment in family for row in segment.rows if row.has_summary]
    row_counts = Counter(identity for _, row in found for identity in _identities(row))
    texts_seen: defaultdict[Hashable, set[str]] = defaultdict(set)
    new = []
    for segment, row in found:
        seen_before = [texts_seen[identity] for identity in _identities(row) if row_counts[identity] > 1]
        # Summaries are long, so fetch the text only if there is something to compare it with.
        text = summary_in(read_text(row)) if seen_before else ""
        if not any(text in earlier for earlier in seen_before):
            new.append((segment, row))
        for earlier in seen_before:
            earlier.add(text)
    return new


def _identities(row: Row) -> list[Hashable]:
    """The values of which a repeated summary shares at least one with its original: the message, and the time."""
    return [row.first_row] if row.time is None else [row.first_row, row.time]
