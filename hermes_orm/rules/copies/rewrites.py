"""Rows that an older Hermes wrote a second time by mistake: a turn, a transcript or a whole context."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

from ..rows import SAME_WRITE_SECONDS, Row
from .matching import Context, Pairs, pairs_of

_SLOWEST_STEP_SECONDS = 0.05  # The longest gap between two rows of one batch, on a slow disk.
# A turn that recurs this soon is a copy: a person could not have asked again and been answered.
_SECOND_TRY_SECONDS = 3.0


def without_rewrites(rows: Sequence[Row]) -> list[Row]:
    """Mark the rows of one context that repeat its earlier rows by mistake, and return the remaining rows."""
    kept: list[Row] = []
    seen: set[str] = set()
    index = 0
    while index < len(rows):
        row = rows[index]
        if row.is_request or row.has_summary:
            is_suspect = row.text in seen and row.copy_of is None
            if is_suspect and (pairs := _match_rewrite(_write_starting_at(rows, index), rows[index - 1], kept)):
                for copy, source in pairs:
                    copy.mark_as_copy_of(source)
                index = rows.index(pairs[-1][0], index) + 1
                continue
            seen.add(row.text)
        if row.copy_of is None or not kept or row.copy_of is not kept[-1]:
            kept.append(row)
        index += 1
    return kept


def _write_starting_at(rows: Sequence[Row], start: int) -> Sequence[Row]:
    """Return the batch of rows that begins at ``start``. It is empty if that row is in the middle of a batch."""
    pause = rows[start].seconds_after(rows[start - 1])
    if pause < SAME_WRITE_SECONDS:
        return ()
    end = start + 1
    while end < len(rows) and rows[end].seconds_after(rows[end - 1]) < min(_SLOWEST_STEP_SECONDS, pause / 5):
        end += 1
    return rows[start:end]


def _match_rewrite(write: Sequence[Row], previous: Row, earlier: list[Row]) -> Pairs:
    """Pair the rows of the batch ``write`` with the ``earlier`` rows that they repeat. Empty if the batch is new.

    ``previous`` is the row just before the batch.
    """
    if len(write) < 2 or any(row.joined_requests for row in write):
        return []
    # Hermes writes each turn when it ends. So a batch that has several turns, or a summary seen before, is not new
    # however late it comes.
    several_turns = any(before.role == "assistant" and row.is_request for before, row in pairwise(write))
    cannot_be_new = several_turns or any(row.has_summary for row in write)
    if not cannot_be_new and write[0].seconds_after(previous) > _SECOND_TRY_SECONDS:
        return []
    context = Context(earlier[-2 * len(write) - 50 :])
    if tails := context.tails(write):
        return pairs_of(tails[max(tails)])
    # The batch may have been cut short. Then it repeats the start of the earlier rows, and not their end.
    last_turn = next((index for index in reversed(range(len(earlier))) if earlier[index].is_request), 0)
    length, pairs = Context(earlier if cannot_be_new else earlier[last_turn:]).head(write)
    return pairs if length == len(write) else []
