"""From the rows of one family of sessions to its messages: which rows count, which were undone, and who spoke."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from .alignment import align
from .copies import find_exact_copies, find_fused_requests, find_stored_twice
from .forms import Kind
from .lineage import Key
from .rows import ReadResult, Row, Segment

AUTHORS = {"user": "person", "assistant": "model", "tool": "tool"}  # Of an ordinary row. Any other role is Hermes'.


def read_family(family: Sequence[Segment], read_result: ReadResult) -> list[list[Row]]:
    """Apply every rule to the rows of a family, given parents first. Return the rows of each conversation."""
    conversations: dict[Key, list[Row]] = {}
    for segment in family:
        conversations.setdefault(segment.conversation, []).extend(segment.rows)
        _mark_authors(segment)
    find_exact_copies(family, read_result)
    for segment in family:
        find_stored_twice(segment.rows)
    find_fused_requests(family)
    align(family)
    for rows in conversations.values():
        if [row for row in rows if row.is_retired]:
            _mark_undone(rows)
    _choose_counting_rows(list(conversations.values()))
    return list(conversations.values())


def author(row: Row) -> str:
    if row.is_summary or row.first.is_injected or row.kind not in (None, Kind.TYPED, Kind.RESTATED):
        return "hermes"
    if row.kind is not None and row.is_hidden and not row.parts:
        return "hermes"
    return AUTHORS.get(row.role, "hermes") if isinstance(row.role, str) else "hermes"


def _mark_authors(segment: Segment) -> None:
    """A job's prompt and a subagent's goal look typed. A person can take up a job's session later, and type."""
    injected = segment.kind == "delegate" or (segment.kind == "root" and (segment.is_job or segment.source == "cron"))
    in_review = False
    for row in segment.rows:
        if row.kind is not None:
            in_review = row.kind is Kind.REVIEW
            if row.is_request and (injected or row.kind is Kind.NOTICE or segment.source == "subagent"):
                row.is_injected, injected = True, False
        if in_review:
            row.is_aside = True


def _mark_undone(rows: Sequence[Row]) -> None:
    """Undo and compaction leave the same flags. Undo leaves them on a whole turn, and writes no copies after it."""
    last: dict[Row, Row] = {}
    joined = {part.first for row in rows for part in row.parts}
    last_compaction = max((row.rowid for row in rows if row.has_summary or row.repeats), default=-1)
    for row in rows:
        if row.is_message or (row.is_summary and row.kind is Kind.RESTATED and row.repeats):
            last[row.first] = row
    undone: set[Row] = set()
    for turn in _turns(list(last)):
        if turn[0] not in joined and all(last[message].is_retired for message in turn):
            undone.update(turn)
        else:
            undone.update(m for m in turn if last[m].is_retired and last[m].rowid > last_compaction)
    for row in rows:
        if row.first in undone or (row.is_retired and row.first not in last and row.rowid > last_compaction):
            row.is_undone = True


def _turns(messages: Sequence[Row]) -> Iterator[Sequence[Row]]:
    starts = [place for place, row in enumerate(messages) if row.is_request or not place]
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
