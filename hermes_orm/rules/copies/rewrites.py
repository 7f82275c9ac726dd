"""Rows that an older Hermes wrote a second time by mistake: a turn, a transcript or a whole context."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ..rows import SAME_WRITE_SECONDS, Row
from .matching import Context, Pairs, pairs_of

_SLOWEST_STEP = 0.05  # Seconds between two rows of one write, on a slow disk.
_SECOND_TRY_SECONDS = 3.0  # Nobody reads a reply, asks again and has the same answer so soon.


def without_rewrites(rows: Sequence[Row]) -> list[Row]:
    """Mark the rows of one context that only write its earlier rows again, and return the others."""
    kept: list[Row] = []
    seen: set[str] = set()
    place = 0
    while place < len(rows):
        row = rows[place]
        if row.is_request or row.has_summary:
            is_suspect = row.text in seen and row.repeats is None
            if is_suspect and (pairs := _rewritten(_one_write(rows, place), rows[place - 1], kept)):
                for copy, source in pairs:
                    copy.repeat(source)
                place = rows.index(pairs[-1][0], place) + 1
                continue
            seen.add(row.text)
        if row.repeats is None or not kept or row.repeats is not kept[-1]:
            kept.append(row)
        place += 1
    return kept


def _one_write(rows: Sequence[Row], start: int) -> Sequence[Row]:
    """The rows that were written together from ``start`` on, if a write began there."""
    pause = rows[start].seconds_after(rows[start - 1])
    if pause < SAME_WRITE_SECONDS:
        return ()
    end = start + 1
    while end < len(rows) and rows[end].seconds_after(rows[end - 1]) < min(_SLOWEST_STEP, pause / 5):
        end += 1
    return rows[start:end]


def _rewritten(write: Sequence[Row], previous: Row, earlier: list[Row]) -> Pairs:
    if len(write) < 2 or any(row.parts for row in write):
        return []
    # A turn is written when it ends, so one write cannot bring two new turns, nor the same summary again.
    several_turns = any(before.role == "assistant" and row.is_request for before, row in pairwise(write))
    is_old = several_turns or any(row.has_summary for row in write)
    if not is_old and write[0].seconds_after(previous) > _SECOND_TRY_SECONDS:
        return []
    context = Context(earlier[-2 * len(write) - 50 :])
    if tails := context.tails(write):
        return pairs_of(tails[max(tails)])
    # The write itself may have stopped halfway.
    last_turn = next((place for place in reversed(range(len(earlier))) if earlier[place].is_request), 0)
    length, pairs = Context(earlier if is_old else earlier[last_turn:]).head(write)
    return pairs if length == len(write) else []
