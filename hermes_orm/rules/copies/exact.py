"""Finds the copies that keep their original's uid or time, and the requests that a compaction has restated."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence

from ..calls import call_id
from ..rows import ReadResult, Row, Segment
from ..templates import UserRowKind
from .joined import find_joined_by_compaction


def find_exact_copies(family: Sequence[Segment], read_result: ReadResult) -> None:
    """Set ``copy_of`` on the rows that share a time or a uid with an earlier row, and on restated requests."""
    rows = [row for segment in family for row in segment.rows]
    requests = [row for row in rows if row.role == "user"]
    # This comes first, because a joined row has the time of its first request and would be taken for a copy of it.
    find_joined_by_compaction(requests)
    if len({row.time for row in rows}) < len(rows):
        _find_copies_by_time(rows, read_result)
    by_uid: dict[object, Row] = {}
    for row in rows:
        # A summary or a joined row can carry the uid of a request without being that request.
        if row.uid and not row.joined_requests and (row.user_kind is UserRowKind.RESTATED or not row.is_bare_summary):
            row.mark_as_copy_of(by_uid.setdefault(row.uid, row))
    _find_restated(requests)


def _find_copies_by_time(rows: Iterable[Row], read_result: ReadResult) -> None:
    """Link each row to an earlier row that has the same time and the same text or calls."""
    # Both dictionaries hold a row together with the latest row at or before it that has calls. A row moves from
    # ``first_at_time`` to ``known`` when a second row has its time.
    first_at_time: dict[float, tuple[Row, Row | None] | None] = {}
    known: dict[Hashable, tuple[Row, Row | None]] = {}
    last_with_calls = None
    for row in rows:
        last_with_calls = row if row.calls else last_with_calls
        if row.time is None or row.joined_requests:
            continue
        if row.time not in first_at_time:  # Most times occur once, and then there is nothing to compare.
            first_at_time[row.time] = row, last_with_calls
            continue
        if earliest := first_at_time[row.time]:
            first_at_time[row.time] = None
            known.update(dict.fromkeys(_identities(earliest[0]), earliest))
        for identity in _identities(row):
            source, calls_before_source = known.setdefault(identity, (row, last_with_calls))
            if source is not row and _may_repeat(row, source, last_with_calls is not calls_before_source, read_result):
                row.mark_as_copy_of(source)
                break


def _identities(row: Row) -> list[Hashable]:
    """Return the row's keys for comparison. Two rows can be one message only if they have a key in common."""
    if row.role == "tool":
        return [(row.time, row.role, call_id(row.call_id))]
    if not row.calls:
        return [(row.time, row.role, row.comparable_text)]
    # We compare calls by id, because a copy's arguments can be cut. The text is a second key, because some branches
    # copy the text without the calls.
    made = tuple((call.id or call.arguments_text, call.name) for call in row.calls)
    return [(row.time, made), (row.time, row.role, row.comparable_text)] if row.comparable_text else [(row.time, made)]


def _may_repeat(row: Row, source: Row, called_again: bool, read_result: ReadResult) -> bool:
    """Confirm that ``row`` is a copy of ``source``, with which it shares a key.

    ``called_again`` says that a row with calls lies between the two.
    """
    # A copied result can be shortened, so its text need not match if its call was written again before it.
    if row.role == "tool":
        return (called_again and row.call_id is not None) or read_result(row) == read_result(source)
    if row.calls and source.calls:
        return _identities(row)[0] == _identities(source)[0]
    return not were_sent_separately(row, source)


def were_sent_separately(row: Row, other: Row) -> bool:
    """Whether different senders or different platform ids prove that two rows are two messages."""
    if row.sender and other.sender and row.sender != other.sender:
        return True
    return bool(row.platform_id and other.platform_id and row.platform_id != other.platform_id)


def _find_restated(user_rows: Sequence[Row]) -> None:
    """Link each request that a compaction restated to the latest earlier request with the same text."""
    latest: dict[str, Row] = {}
    for row in user_rows:
        if row.user_kind is not UserRowKind.RESTATED:
            if row.is_request:
                latest[row.comparable_text] = row
        elif not row.is_bare_summary:
            row.mark_as_copy_of(latest.setdefault(row.comparable_text, row))
