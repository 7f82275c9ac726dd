"""Runs the rules over a family's rows, to find who wrote each row, which rows are copies and which were undone."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import pairwise

from .authors import (
    find_joined_deliveries,
    mark_prompts,
    mark_replies_by_hermes,
    mark_rows_between_turns,
    mark_sent_during_turns,
)
from .copies.alignment import align
from .copies.exact import find_exact_copies
from .copies.joined import find_joined_unanswered
from .copies.resent import find_resent
from .copies.stored_twice import find_stored_twice
from .lineage import Key
from .rows import ReadResult, Row, Segment
from .templates import UserRowKind
from .turns import reorder_late_rows

# An import writes its rows in quick succession. A longer gap means that someone resumed the session and typed.
_IMPORT_STEP_SECONDS = 5.0


def analyse_family(family: Sequence[Segment], read_result: ReadResult) -> list[list[Row]]:
    """Set the findings on each ``Row`` of a family, and return the rows grouped by conversation.

    Parents must come before their children. The order of the steps matters, because each uses the earlier findings.
    """
    for segment in family:
        mark_replies_by_hermes(segment.rows)
        find_joined_deliveries(segment)
        mark_prompts(segment)
        if segment.is_imported:
            _mark_imported(segment.rows)
    find_exact_copies(family, read_result)
    for segment in family:
        find_stored_twice(segment.rows)
    find_joined_unanswered(family)
    align(family)
    conversations = _conversations(family)
    for rows in conversations:
        find_resent(rows)
        reorder_late_rows(rows)
        mark_sent_during_turns(rows)
        mark_rows_between_turns(rows)
        if [row for row in rows if row.has_undo_flags]:
            _mark_undone(rows)
    _choose_counted_rows(conversations)
    return conversations


def _conversations(family: Sequence[Segment]) -> list[list[Row]]:
    """Group the rows by conversation, in the order in which they were written."""
    found: dict[Key, list[Row]] = {}
    for segment in family:
        rows = found.setdefault(segment.conversation, [])
        # An API client can keep writing to a parent after its continuation began, so the two must be interleaved. But
        # if Hermes rewrote the parent, all the parent's rowids are later than the child's, and sorting would be wrong.
        overlaps = rows and segment.rows and rows[0].rowid < segment.rows[0].rowid < rows[-1].rowid
        rows += segment.rows
        if overlaps:
            rows.sort(key=lambda row: row.rowid)
    return list(found.values())


def _mark_imported(rows: Sequence[Row]) -> None:
    """Mark the rows at the start of an imported session that came from the other agent's transcript.

    They have no calls and no ``finish_reason``, and follow each other quickly. The very first row is left unmarked.
    """
    for before, row in pairwise(rows):
        if row.finish_reason or row.calls or row.seconds_after(before) > _IMPORT_STEP_SECONDS:
            break
        row.is_imported = True


def _mark_undone(rows: Sequence[Row]) -> None:
    """Set ``is_undone`` on the rows of one conversation.

    Undo sets ``active = 0, compacted = 0``, but compaction also sets these flags on rows that it has copied. So we look
    at the last row of each message. A message whose last row has the flags is undone if:

    - the same holds for every message of its turn, because undo takes back whole turns; or
    - a provider refused the turn's request; or
    - that row was written after the last compaction, so that no compaction can have set the flags.
    """
    # Both collections name a message by its first row. ``joined`` has the requests that live on in a joined row.
    last_row_of: dict[Row, Row] = {}
    joined = {part.first_row for row in rows for part in row.joined_requests}
    last_compaction = max((row.rowid for row in rows if row.has_summary or row.copy_of), default=-1)
    for row in rows:
        is_request_in_summary = row.is_bare_summary and row.user_kind is UserRowKind.RESTATED and row.copy_of
        if row.is_message or row.begins_turn or is_request_in_summary:
            last_row_of[row.first_row] = row
    undone: set[Row] = set()
    for turn in _split_into_turns(list(last_row_of)):
        in_turn = [message for message in turn if not message.is_outside_turns]
        is_whole_turn_undone = (
            in_turn and turn[0] not in joined and all(last_row_of[message].has_undo_flags for message in in_turn)
        )
        if is_whole_turn_undone or last_row_of[turn[0]].is_refused:
            undone.update(message for message in turn if last_row_of[message].has_undo_flags)
        else:
            undone.update(m for m in turn if last_row_of[m].has_undo_flags and last_row_of[m].rowid > last_compaction)
    for row in rows:
        # The second case is a row that is no message, such as a hidden one, and so is in none of the turns above.
        if row.first_row in undone or (
            row.has_undo_flags and row.first_row not in last_row_of and row.rowid > last_compaction
        ):
            row.is_undone = True


def _split_into_turns(messages: Sequence[Row]) -> Iterator[Sequence[Row]]:
    starts = [index for index, row in enumerate(messages) if row.begins_turn or not index]
    return (messages[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False))


def _choose_counted_rows(conversations: Sequence[Sequence[Row]]) -> None:
    """Choose the one row at which each message is counted, and set ``counted_as`` on its other rows.

    Normally that is the message's first row. A later row is chosen if the first is no message (it may be hidden), or if
    the first was undone and a branch still has the message.
    """
    if not [row for rows in conversations for row in rows if row.copy_of]:
        return
    counted_row_of: dict[Row, Row] = {}
    first_in_conversation: list[Row] = []
    for rows in conversations:
        first_here: dict[Row, Row] = {}
        for row in rows:
            if row.is_message or row.first_row not in first_here:
                known = first_here.setdefault(row.first_row, row)
                first_here[row.first_row] = known if known.is_message else row
        first_in_conversation += first_here.values()
        for message, row in first_here.items():
            known = counted_row_of.setdefault(message, row)
            if (known.is_undone and not row.is_undone) or (row.is_message and not known.is_message):
                counted_row_of[message] = row
    for rows in conversations:
        for row in rows:
            if counted_row_of[row.first_row] is not row:
                row.counted_as = counted_row_of[row.first_row]
    for row in first_in_conversation:
        row.is_inherited = row.counted_as is not None
