"""Lining rows up with the earlier rows that they may repeat, when nothing but their content ties them together."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from ..calls import call_id
from ..rows import Row

Pairs = list[tuple[Row, Row]]  # Each copy with its source.

_MOST_CANDIDATES = 50  # Bounds the work on a session that says the same thing thousands of times.


class Trail(NamedTuple):
    """The newest pair of a match that is under way, and the trail before it."""

    copy: Row
    source: Row
    before: Trail | None


def pairs_of(trail: Trail | None) -> Pairs:
    pairs = []
    while trail is not None:
        pairs.append((trail.copy, trail.source))
        trail = trail.before
    return pairs[::-1]


def looks_like(row: Row, source: Row) -> bool:
    """Copies are lossy: output shrinks, arguments are cut, and some keep only role and text."""
    if row.role != source.role:
        return False
    if row.role == "tool":
        return row.call_id is None or source.call_id is None or call_id(row.call_id) == call_id(source.call_id)
    if row.calls and source.calls:
        return [(call.id, call.name) for call in row.calls] == [(call.id, call.name) for call in source.calls]
    return row.text == source.text or row.words == source.words


class Context:
    """The rows that a copy can be made from. Hermes keeps some rows in the file that it has dropped from memory."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self.rows = [part for row in rows for part in row.parts or (row,)]
        requests = [place for place, row in enumerate(self.rows) if row.is_request]
        # After /retry the first attempt stays in the file. It shows only in that the next request is the same.
        self._retries = {a: b for a, b in pairwise(requests) if self.rows[a].text == self.rows[b].text}

    def matches(self, new: Iterable[Row], starts: Iterable[int]) -> Iterator[dict[int, Trail | None]]:
        """After each of the ``new`` rows, the matches that still hold, by the place that each has reached."""
        trails: dict[int, Trail | None] = dict.fromkeys(starts)
        for row in new:
            advanced = trails
            for part in row.parts or (row,):
                advanced = self._advance(part, advanced)
            if not advanced and row.role != "tool":  # Compaction adds a stub for a call that had no result.
                return
            yield (trails := advanced or trails) if advanced else {}

    def _advance(self, row: Row, trails: dict[int, Trail | None]) -> dict[int, Trail | None]:
        advanced: dict[int, Trail | None] = {}
        for start, trail in trails.items():
            places = [start]
            while places and len(advanced) < _MOST_CANDIDATES:
                if (place := places.pop()) >= len(self.rows):
                    continue
                source = self.rows[place]
                if place in self._retries:
                    places.append(self._retries[place])
                if looks_like(row, source):
                    advanced.setdefault(place + 1, Trail(row, source, trail))
                elif trail is not None or start == 0:
                    places += [place + 1] * _may_be_left_out(source)
        return advanced

    def head(self, new: Sequence[Row]) -> tuple[int, Pairs]:
        """How many of the ``new`` rows repeat this context from its start, and their pairs."""
        length, trail = 0, None
        for count, trails in enumerate(self.matches(new, [0]), 1):
            if trails:
                length, trail = count, trails[min(trails)]
        return length, pairs_of(trail)

    def tails(self, new: Sequence[Row]) -> dict[int, Trail | None]:
        """Each number of ``new`` rows that can repeat the end of this context, with its match."""
        end = len(self.rows)
        found = enumerate(self.matches(new, range(end - 1, -1, -1)), 1)
        return {count: trails[end] for count, trails in found if end in trails}


def _may_be_left_out(row: Row) -> bool:
    only_tool_traffic = row.role == "tool" or bool(row.calls and not row.text)
    is_apart = row.is_retired or row.is_aside or row.is_outside_turns
    return is_apart or only_tool_traffic or not (row.is_request or row.role == "assistant")
