"""Finds compactions by their summaries. A branch or an undo writes a summary again, which is no new compaction."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from .content import summary_in
from .rows import ReadResult, Row, Segment


def new_summaries(family: Sequence[Segment], read_text: ReadResult) -> list[tuple[Segment, Row]]:
    """The row at which each summary of a family first appears, with its session. The copies must have been found.

    Whether its row is a copy does not tell, since a new summary is often merged into a copy of a message. Nor does
    its text alone, since Hermes writes the same words whenever it cannot get a summary.
    """
    found = [(segment, row) for segment in family for row in segment.rows if row.has_summary]
    rows_at = Counter(place for _, row in found for place in _places(row))
    texts_at: defaultdict[Hashable, set[str]] = defaultdict(set)
    new = []
    for segment, row in found:
        shared = [texts_at[place] for place in _places(row) if rows_at[place] > 1]
        text = summary_in(read_text(row)) if shared else ""  # Most summaries need no comparing, and they are long.
        if not any(text in earlier for earlier in shared):
            new.append((segment, row))
        for earlier in shared:
            earlier.add(text)
    return new


def _places(row: Row) -> list[Hashable]:
    """A summary that is written again stays in the same message, or keeps its time."""
    return [row.first] if row.time is None else [row.first, row.time]
