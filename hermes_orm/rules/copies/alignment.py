"""Copies that compaction and branching wrote through schema 25, when a copy got a new time and no id."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..forms import Kind
from ..lineage import Key
from ..rows import Row, Segment
from .matching import Context, Pairs, looks_like, pairs_of
from .rewrites import without_rewrites

_COMPACTION_SECONDS = 0.25  # Compaction writes its rows at once; a real reply takes longer.
_RETRY_SECONDS = 1.0  # Longer than Hermes takes to copy one row into a branch.


def align(family: Sequence[Segment]) -> None:
    """Set ``repeats`` on the rows that line up with an earlier context. Parents must come first."""
    contexts: dict[Key, list[list[Row]]] = {}
    for segment in family:
        rows = [row for row in segment.rows if row.kind is None or row.kind is not Kind.FILLER or row.has_summary]
        earlier = contexts.get(segment.parent, []) if segment.parent is not None else []
        source = _context_before(earlier, rows[0].rowid) if rows and earlier else []
        contexts[segment.key] = _align_session(rows, source, segment.kind) if rows else earlier


def _context_before(contexts: list[list[Row]], first: int) -> list[Row]:
    """The parent's context when its child began. A rewritten parent has only later ids, and is taken whole."""
    context = next((rows for rows in reversed(contexts) if rows and rows[0].rowid < first), None)
    return contexts[-1] if context is None else [row for row in context if row.rowid < first]


def _link(pairs: Pairs) -> None:
    for copy, source in pairs:
        copy.repeat(source)


def _align_session(rows: list[Row], source: list[Row], kind: str) -> list[list[Row]]:
    """Link one session's copies to their sources, and split its rows into the contexts that it has had."""
    start = settled = 0  # Where the current context begins, and how far its rows are known to be copies.
    if kind == "branch" and rows[0].first is rows[0] and not rows[0].parts:
        settled, pairs = _opening(rows, source)
        _link(pairs)
    elif kind == "branch":  # From schema 26 the opening keeps its times, and has been found by them.
        settled = next((place for place, row in enumerate(rows) if not (row.repeats or row.parts)), len(rows))
    follows_parent = kind == "compression"
    contexts: list[list[Row]] = []
    last_compacted = max((i for i, row in enumerate(rows) if not row.is_live and not row.is_retired), default=-1)
    for index in _compactions(rows, last_compacted):
        if index < settled:
            continue
        if follows_parent and not 0 <= last_compacted < index:
            begins = 0
        elif last_compacted >= start:
            begins = _head_start(rows, start, settled, index, last_compacted)
            source = without_rewrites(rows[start:begins])
            if not contexts and begins == index <= last_compacted and not _has_kept_tail(rows, index, source):
                # The session opens with a compaction of a parent that is gone, and the rows before are its kept head.
                settled = index + 1
                continue
            contexts.append(source)
        else:
            continue  # What it summarises was deleted, so these rows are the only ones left.
        follows_parent = False
        start, settled = begins, _link_compaction(rows, begins, index, [row for row in source if not row.is_retired])
    return [*contexts, without_rewrites(rows[start:])]


def _opening(rows: list[Row], source: list[Row]) -> tuple[int, Pairs]:
    """How many rows a branch took from its parent, and their pairs."""
    # An undone turn that was asked again is not the source. One that was undone after the branching is.
    heads = Context(row for row in source if not row.is_retired).head(rows), Context(source).head(rows)
    length, pairs = max(heads, key=lambda head: head[0])
    if 0 < length < len(rows) and rows[length - 1].is_request and rows[length].role == "assistant":
        # After /retry in the branch, its last request has the parent's words, but was not written with the copies.
        neighbour = rows[length - 2] if length > 1 else rows[length]
        if _RETRY_SECONDS < rows[length - 1].seconds_after(neighbour) < math.inf:
            return length - 1, [pair for pair in pairs if pair[0] is not rows[length - 1]]
    return length, pairs


def _has_kept_tail(rows: list[Row], index: int, old: list[Row]) -> bool:
    after = index + rows[index].is_summary
    return bool(Context(row for row in old if not row.is_retired).tails(rows[after : after + 2 * len(old)]))


def _link_compaction(rows: list[Row], begins: int, index: int, old: list[Row]) -> int:
    """Link the kept head and the kept tail around the summary at ``index``, and return where they end."""
    marked = rows[index].has_summary
    length, head = Context(old).head(rows[begins : index if marked else len(rows)])
    after = index + rows[index].is_summary if marked else begins + length
    taken = next((place + 1 for place, row in enumerate(old) if head and row is head[-1][1]), 0)
    new = rows[after : after + 2 * len(old)]
    # People repeat themselves, so several lengths can fit. Take the longest that was written with the summary,
    # or else the shortest.
    written = next((i for i, row in enumerate(new) if row.seconds_after(rows[index]) >= _pause(i)), len(new))
    tails = Context(old[taken:]).tails(new)
    kept = max((count for count in tails if count <= written), default=min(tails, default=0))
    _link(head + pairs_of(tails.get(kept)))
    return max(index + 1, after + kept)


def _pause(rows_written: int) -> float:
    return _COMPACTION_SECONDS + 0.01 * rows_written


def _compactions(rows: Sequence[Row], last_compacted: int) -> list[int]:
    """Where compactions show: at each new summary and, if the live rows have none, at the first of those."""
    found: list[int] = []
    seen = set()
    for index, row in [(index, row) for index, row in enumerate(rows) if row.has_summary]:
        if row.is_flagged:  # From here on copies keep their times, and a request asked again must not line up.
            return found
        # A kept head can hold the summary before, but then the new one follows it at once.
        carried = (row.text in seen and row.is_summary) and any(
            later.has_summary and later.seconds_after(row) < _COMPACTION_SECONDS
            for later in rows[index + 1 : index + 5]
        )
        if not carried:
            found.append(index)
            seen.add(row.text)
    if 0 <= last_compacted < len(rows) - 1 and not (found and found[-1] > last_compacted):
        first_live = next((index for index in range(last_compacted + 1, len(rows)) if rows[index].is_live), None)
        if first_live is not None and rows[first_live].repeats is None:
            found.append(first_live)
    return found


def _head_start(rows: Sequence[Row], start: int, settled: int, summary: int, last_compacted: int) -> int:
    """Where the context that holds ``summary`` begins. The flags show that only for the last compaction."""
    if last_compacted < summary:
        later = range(last_compacted + 1, summary)
        return next((i for i in later if rows[i].is_live or looks_like(rows[i], rows[start])), summary)
    kept = [i for i in range(start, summary) if not rows[i].is_retired]
    for length in range(len(kept) // 2, 0, -1):
        if kept[-length] >= settled and looks_like(rows[kept[-length]], rows[kept[0]]):
            head = [rows[i] for i in kept[-length:]]
            if Context(rows[i] for i in kept[:-length]).head(head)[0] == length:
                return kept[-length]
    return summary
