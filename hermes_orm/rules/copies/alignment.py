"""Finds the copies that compaction and branching wrote through schema 25, when a copy got a new time and no uid.

We find them by lining rows up with the context that they were copied from. For example, if the context was ``A B C D
E`` and the next rows are ``A summary D E F``, then the second ``A`` is the head, the second ``D E`` is the tail, and
only ``F`` is a new message.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..lineage import Key
from ..rows import Row, Segment
from ..templates import UserRowKind
from .matching import Context, Pairs, looks_like, pairs_of
from .rewrites import without_rewrites

_COMPACTION_SECONDS = 0.25  # Compaction writes all its rows within about this time. A real reply takes longer.
_RETRY_SECONDS = 1.0  # Longer than Hermes takes to copy one row into a branch.


def align(family: Sequence[Segment]) -> None:
    """Set ``copy_of`` on the rows that line up with an earlier context. Parents must come before their children."""
    contexts: dict[Key, list[list[Row]]] = {}
    for segment in family:
        rows = [row for row in segment.rows if row.user_kind is not UserRowKind.FILLER or row.has_summary]
        earlier = contexts.get(segment.parent, []) if segment.parent is not None else []
        source = _context_before(earlier, rows[0].rowid) if rows and earlier else []
        contexts[segment.key] = _align_session(rows, source, segment.kind) if rows else earlier


def _context_before(contexts: list[list[Row]], first: int) -> list[Row]:
    """Return the parent's context at the time when its child wrote its first row, whose rowid is ``first``.

    If Hermes has since rewritten the parent, all the parent's rowids are later. Then we use its whole last context.
    """
    context = next((rows for rows in reversed(contexts) if rows and rows[0].rowid < first), None)
    return contexts[-1] if context is None else [row for row in context if row.rowid < first]


def _link(pairs: Pairs) -> None:
    for copy, source in pairs:
        copy.mark_as_copy_of(source)


def _align_session(rows: list[Row], source: list[Row], kind: str) -> list[list[Row]]:
    """Link one session's copies to their originals, and return its contexts: each compaction begins a new one.

    ``source`` is the parent's context, and ``kind`` is the session's lineage kind.
    """
    # ``start`` is the index at which the current context begins. The rows before ``copies_end`` are already dealt with.
    start = copies_end = 0
    if kind == "branch" and rows[0].first_row is rows[0] and not rows[0].joined_requests:
        copies_end, pairs = _branch_opening(rows, source)
        _link(pairs)
    # From schema 26 the inherited rows keep their times, so ``exact.py`` has already linked them.
    elif kind == "branch":
        copies_end = next((i for i, row in enumerate(rows) if not (row.copy_of or row.joined_requests)), len(rows))
    follows_parent = kind == "compression"
    contexts: list[list[Row]] = []
    last_compacted = max((i for i, row in enumerate(rows) if not row.is_active and not row.has_undo_flags), default=-1)
    for index in _compaction_indexes(rows, last_compacted):
        if index < copies_end:
            continue
        if follows_parent and not 0 <= last_compacted < index:
            head_start = 0  # This compaction opened the session, so it copied from the parent's context.
        elif last_compacted >= start:  # The compaction was in place, so it copied from this session's earlier rows.
            head_start = _head_start(rows, start, copies_end, index, last_compacted)
            source = without_rewrites(rows[start:head_start])
            if not contexts and head_start == index <= last_compacted and not _has_kept_tail(rows, index, source):
                # This summary came from a parent that has been deleted. The rows before it are its head, and not the
                # context that it replaced, so there is nothing to link.
                copies_end = index + 1
                continue
            contexts.append(source)
        else:
            continue  # The summarised rows were deleted, so the copies are the only rows left and must count.
        follows_parent = False
        start, copies_end = (
            head_start,
            _link_compaction(rows, head_start, index, [row for row in source if not row.has_undo_flags]),
        )
    return [*contexts, without_rewrites(rows[start:])]


def _branch_opening(rows: list[Row], source: list[Row]) -> tuple[int, Pairs]:
    """Return how many rows a branch copied from its parent, and each copy with its original."""
    # A turn that the parent undid before the branching was not copied, but one that it undid afterwards was. The flags
    # do not say when, so we match both with and without undone rows and take the longer match.
    heads = Context(row for row in source if not row.has_undo_flags).head(rows), Context(source).head(rows)
    length, pairs = max(heads, key=lambda head: head[0])
    if 0 < length < len(rows) and rows[length - 1].is_request and rows[length].role == "assistant":
        # After /retry in the branch, the last matched request has the same text as the parent's but is a new message.
        # It shows by not having been written at the same time as the copies.
        neighbour = rows[length - 2] if length > 1 else rows[length]
        if _RETRY_SECONDS < rows[length - 1].seconds_after(neighbour) < math.inf:
            return length - 1, [pair for pair in pairs if pair[0] is not rows[length - 1]]
    return length, pairs


def _has_kept_tail(rows: list[Row], index: int, old: list[Row]) -> bool:
    """Whether the rows after the summary at ``index`` repeat the end of the context ``old``."""
    after = index + rows[index].is_bare_summary
    return bool(Context(row for row in old if not row.has_undo_flags).tails(rows[after : after + 2 * len(old)]))


def _link_compaction(rows: list[Row], head_start: int, index: int, old: list[Row]) -> int:
    """Link the head and the tail around the summary at ``index`` to their originals in the context ``old``.

    Return the index of the first row after the tail.
    """
    has_summary = rows[index].has_summary
    length, head = Context(old).head(rows[head_start : index if has_summary else len(rows)])
    after = index + rows[index].is_bare_summary if has_summary else head_start + length
    head_end = next((i + 1 for i, row in enumerate(old) if head and row is head[-1][1]), 0)
    new = rows[after : after + 2 * len(old)]
    # People repeat themselves, so tails of several lengths can match. Take the longest one that was written together
    # with the summary. If none was, take the shortest.
    written_together = next(
        (i for i, row in enumerate(new) if row.seconds_after(rows[index]) >= _compaction_write_seconds(i)), len(new)
    )
    tails = Context(old[head_end:]).tails(new)
    kept = max((count for count in tails if count <= written_together), default=min(tails, default=0))
    _link(head + pairs_of(tails.get(kept)))
    return max(index + 1, after + kept)


def _compaction_write_seconds(rows_written: int) -> float:
    """The longest time that a compaction can take to write this many rows after its summary."""
    return _COMPACTION_SECONDS + 0.01 * rows_written


def _compaction_indexes(rows: Sequence[Row], last_compacted: int) -> list[int]:
    """Return the index of each new summary.

    A compaction can also leave no summary. If none follows the last compacted row, the first active row after that row
    stands for the compaction.
    """
    found: list[int] = []
    seen = set()
    for index, row in [(index, row) for index, row in enumerate(rows) if row.has_summary]:
        # The flag shows schema 26 or later, where copies keep their times. Aligning such rows could only do harm, by
        # taking a request that was really asked again for a copy.
        if row.has_summary_flag:
            return found
        # The head can contain a copy of the previous summary. The new summary then follows it immediately.
        is_kept_old_summary = (row.text in seen and row.is_bare_summary) and any(
            later.has_summary and later.seconds_after(row) < _COMPACTION_SECONDS
            for later in rows[index + 1 : index + 5]
        )
        if not is_kept_old_summary:
            found.append(index)
            seen.add(row.text)
    if 0 <= last_compacted < len(rows) - 1 and not (found and found[-1] > last_compacted):
        first_live = next((index for index in range(last_compacted + 1, len(rows)) if rows[index].is_active), None)
        if first_live is not None and rows[first_live].copy_of is None:
            found.append(first_live)
    return found


def _head_start(rows: Sequence[Row], start: int, copies_end: int, summary: int, last_compacted: int) -> int:
    """Return the index at which the head before the summary at index ``summary`` begins.

    For the last compaction, the head begins after the last compacted row. For an earlier one, the rows on both sides
    are flagged as compacted. There we look for the longest run before the summary that repeats the start of the
    context.
    """
    if last_compacted < summary:
        later = range(last_compacted + 1, summary)
        return next((i for i in later if rows[i].is_active or looks_like(rows[i], rows[start])), summary)
    kept = [i for i in range(start, summary) if not rows[i].has_undo_flags]
    for length in range(len(kept) // 2, 0, -1):
        if kept[-length] >= copies_end and looks_like(rows[kept[-length]], rows[kept[0]]):
            head = [rows[i] for i in kept[-length:]]
            if Context(rows[i] for i in kept[:-length]).head(head)[0] == length:
                return kept[-length]
    return summary
