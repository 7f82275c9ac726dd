"""Lines rows up with the earlier rows that they may repeat, using only their content and their order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..calls import call_id
from ..rows import Row

Pairs = list[tuple[Row, Row]]  # Each pair is (copy, original).

_MOST_CANDIDATES = 50  # Bounds the work on a session that says the same thing thousands of times.


class Match(NamedTuple):
    """A run of matched rows, as a linked list: the latest pair of copy and original, and the match before that pair."""

    copy: Row
    source: Row
    previous: Match | None


def pairs_of(match: Match | None) -> Pairs:
    """List the pairs of a match, earliest first."""
    pairs = []
    while match is not None:
        pairs.append((match.copy, match.source))
        match = match.previous
    return pairs[::-1]


def looks_like(row: Row, source: Row) -> bool:
    """Whether ``row`` could be a copy of ``source``.

    We compare little, because a copy can lose detail: results are shortened, arguments are cut, and some copies keep
    only the role and the text.
    """
    if row.role != source.role:
        return False
    if row.role == "tool":
        return row.call_id is None or source.call_id is None or call_id(row.call_id) == call_id(source.call_id)
    if row.calls and source.calls:
        return [(call.id, call.name) for call in row.calls] == [(call.id, call.name) for call in source.calls]
    return row.text == source.text or row.comparable_text == source.comparable_text


class Context:
    """The rows that Hermes could have copied from.

    The file can have rows that were no longer in Hermes' memory when it made the copies, so a match may skip some rows.
    """

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = [part for row in rows for part in row.joined_requests or (row,)]
        requests = [index for index, row in enumerate(self.rows) if row.is_request]
        # After /retry the first attempt stays in the file, and the only sign is that the next request has the same
        # text. This maps the index of such a request to that of its retry, so that a match can skip the attempt.
        self._retries = {a: b for a, b in pairwise(requests) if self.rows[a].text == self.rows[b].text}

    def matches(self, new: Iterable[Row], starts: Iterable[int]) -> Iterator[dict[int, Match | None]]:
        """Match the ``new`` rows against this context, trying each index in ``starts`` as the beginning.

        After each new row, yield the matches that still hold. The key of each is the index of the next row of the
        context to compare. Stop when no match is left.
        """
        by_index: dict[int, Match | None] = dict.fromkeys(starts)
        for row in new:
            advanced = by_index
            for part in row.joined_requests or (row,):
                advanced = self._advance(part, advanced)
            # A result may match nothing, because compaction invents one for a call that had none.
            if not advanced and row.role != "tool":
                return
            yield (by_index := advanced or by_index) if advanced else {}

    def _advance(self, row: Row, by_index: dict[int, Match | None]) -> dict[int, Match | None]:
        """Extend each match by ``row``, and drop the matches that cannot be extended."""
        advanced: dict[int, Match | None] = {}
        for start, match in by_index.items():
            indexes = [start]
            while indexes and len(advanced) < _MOST_CANDIDATES:
                if (index := indexes.pop()) >= len(self.rows):
                    continue
                source = self.rows[index]
                if index in self._retries:
                    indexes.append(self._retries[index])
                if looks_like(row, source):
                    advanced.setdefault(index + 1, Match(row, source, match))
                elif match is not None or start == 0:
                    indexes += [index + 1] * _may_be_left_out(source)
        return advanced

    def head(self, new: Sequence[Row]) -> tuple[int, Pairs]:
        """Return how many of the ``new`` rows repeat the start of this context, and their pairs."""
        length, match = 0, None
        for count, by_index in enumerate(self.matches(new, [0]), 1):
            if by_index:
                length, match = count, by_index[min(by_index)]
        return length, pairs_of(match)

    def tails(self, new: Sequence[Row]) -> dict[int, Match | None]:
        """Find each n for which the first n ``new`` rows repeat the end of this context, and map it to its match."""
        end = len(self.rows)
        found = enumerate(self.matches(new, range(end - 1, -1, -1)), 1)
        return {count: by_index[end] for count, by_index in found if end in by_index}


def _may_be_left_out(row: Row) -> bool:
    """Whether Hermes can omit this row when it copies the rows around it."""
    only_tool_traffic = row.role == "tool" or bool(row.calls and not row.text)
    is_outside_context = row.has_undo_flags or row.is_in_review or row.is_outside_turns
    return is_outside_context or only_tool_traffic or not (row.is_request or row.role == "assistant")
