"""From the rows of one family of sessions to its messages: which rows count, which were undone, and who spoke."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from .authors import find_joined_deliveries, mark_interjections, mark_prompts, mark_stand_ins, mark_unasked
from .copies.alignment import align
from .copies.marked import find_exact_copies, find_fused_requests, find_stored_twice
from .copies.resent import find_resent
from .forms import Kind
from .lineage import Key
from .rows import ReadResult, Row, Segment
from .turns import place_stragglers

_IMPORT_STEP_SECONDS = 5.0  # An import writes row after row. Resuming the session and typing takes longer.


def read_family(family: Sequence[Segment], read_result: ReadResult) -> list[list[Row]]:
    """Apply every rule to the rows of a family, given parents first. Return the rows of each conversation."""
    for segment in family:
        mark_stand_ins(segment.rows)
        find_joined_deliveries(segment)
        mark_prompts(segment)
        if segment.is_imported:
            _mark_imported(segment.rows)
    find_exact_copies(family, read_result)
    for segment in family:
        find_stored_twice(segment.rows)
    find_fused_requests(family)
    align(family)
    conversations = _conversations(family)
    for rows in conversations:
        find_resent(rows)
        place_stragglers(rows)
        mark_interjections(rows)
        mark_unasked(rows)
        if [row for row in rows if row.is_retired]:
            _mark_undone(rows)
    _choose_counting_rows(conversations)
    return conversations


def _conversations(family: Sequence[Segment]) -> list[list[Row]]:
    """The rows of each conversation, in order. An API client can go on in a session that a child has continued."""
    found: dict[Key, list[Row]] = {}
    for segment in family:
        rows = found.setdefault(segment.conversation, [])
        # A parent that was rewritten has only later ids, and stays in front.
        overlaps = rows and segment.rows and rows[0].rowid < segment.rows[0].rowid < rows[-1].rowid
        rows += segment.rows
        if overlaps:
            rows.sort(key=lambda row: row.rowid)
    return list(found.values())


def _mark_imported(rows: Sequence[Row]) -> None:
    """An import stores only words, and gives each row the time at which it is written."""
    for before, row in pairwise(rows):
        if row.finish_reason or row.calls or row.seconds_after(before) > _IMPORT_STEP_SECONDS:
            break
        row.is_imported = True


def _mark_undone(rows: Sequence[Row]) -> None:
    """Undo and compaction leave the same flags. Undo leaves them on a whole turn, and writes no copies after it."""
    last: dict[Row, Row] = {}
    joined = {part.first for row in rows for part in row.parts}
    last_compaction = max((row.rowid for row in rows if row.has_summary or row.repeats), default=-1)
    for row in rows:
        if row.is_message or row.begins_turn or (row.is_summary and row.kind is Kind.RESTATED and row.repeats):
            last[row.first] = row
    undone: set[Row] = set()
    for turn in _turns(list(last)):
        own = [message for message in turn if not message.is_outside_turns]
        is_taken_back = own and turn[0] not in joined and all(last[message].is_retired for message in own)
        if is_taken_back or last[turn[0]].is_refused:
            undone.update(message for message in turn if last[message].is_retired)
        else:
            undone.update(m for m in turn if last[m].is_retired and last[m].rowid > last_compaction)
    for row in rows:
        if row.first in undone or (row.is_retired and row.first not in last and row.rowid > last_compaction):
            row.is_undone = True


def _turns(messages: Sequence[Row]) -> Iterator[Sequence[Row]]:
    starts = [place for place, row in enumerate(messages) if row.begins_turn or not place]
    return (messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _choose_counting_rows(conversations: Sequence[Sequence[Row]]) -> None:
    """A message counts at its first row. If that was undone and a branch has kept it, it counts in the branch."""
    if not [row for rows in conversations for row in rows if row.repeats]:
        return
    counting: dict[Row, Row] = {}
    openings: list[Row] = []
    for rows in conversations:
        firsts: dict[Row, Row] = {}
        for row in rows:
            if row.is_message or row.first not in firsts:
                known = firsts.setdefault(row.first, row)
                firsts[row.first] = known if known.is_message else row
        openings += firsts.values()
        for message, row in firsts.items():
            known = counting.setdefault(message, row)
            if (known.is_undone and not row.is_undone) or (row.is_message and not known.is_message):
                counting[message] = row
    for rows in conversations:
        for row in rows:
            if counting[row.first] is not row:
                row.counted_as = counting[row.first]
    for row in openings:
        row.opens_branch = row.counted_as is not None
