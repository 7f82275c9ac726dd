"""All that the rules find out about one family, as named records. They hold no text, so they can be cached."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .authors import author
from .compactions import new_summaries
from .content import BOOKKEEPING_ROLES
from .forms import Kind
from .messages import read_family
from .rows import ReadResult, Row, Segment
from .spend.replies import Reply, compaction_times, replies_of
from .turns import Exchange, pair_results, seconds_between, turns

MessageId = Any  # A whole number, except in a file that another tool has converted.

_ORDINARY_KINDS = (None, Kind.TYPED)


class MessageRecord(NamedTuple):
    """A row that is not ordinary. An ordinary one has no record: it is in the history, and its role is its author."""

    id: MessageId
    author: str
    is_copy: bool
    is_undone: bool
    in_history: bool
    in_own_history: bool
    has_sender: bool = False
    follows_delivery: bool = False
    unknown_kind: str | None = None
    original_id: MessageId = None  # Of a copy, the row that counts in its place; of joined requests, the first.


class CallRecord(NamedTuple):
    """``message_row`` and ``result_row`` are rowids. Whether it failed is found apart, from the text of its result."""

    call_id: str | None
    name: str | None
    message_id: MessageId
    position: int
    message_row: int
    result_message_id: MessageId
    result_row: int | None
    turn_id: MessageId
    called_at: float | None
    duration: float | None
    is_undone: bool
    skill: str | None


class TurnRecord(NamedTuple):
    author: str
    message_id: MessageId
    call_count: int
    reply_message_id: MessageId
    started_at: float | None
    ended_at: float | None
    duration: float | None
    is_undone: bool
    skill: str | None


class ActivityRecord(NamedTuple):
    messages: int  # Those in the history.
    last_active_at: float | None
    compaction_count: int


class SessionRecords(NamedTuple):
    activity: ActivityRecord
    messages: list[MessageRecord]
    calls: list[CallRecord]
    turns: list[TurnRecord]
    replies: list[Reply]  # In order of time.
    compactions: list[float]  # When the summaries were written whose calls are booked on this session, in order.


def records_of(family: Sequence[Segment], read_result: ReadResult) -> list[SessionRecords]:
    """Apply every rule to a family, given parents first and with all its rows. Return the records of each session."""
    spoken = [s._replace(rows=[row for row in s.rows if row.role not in BOOKKEEPING_ROLES]) for s in family]
    results: dict[tuple[Row, int], Row] = {}
    turn_of: dict[Row | None, Exchange] = {}
    for rows in read_family(spoken, read_result):
        pair_results(rows, results)
        turn_of.update({turn.request: turn for turn in turns(rows)})
    summaries = new_summaries(spoken, read_result)
    counts, times = Counter(segment.key for segment, _ in summaries), compaction_times(spoken, summaries)
    return [
        _session_records(segment, results, turn_of, replies_of(own.rows), counts[segment.key], times[segment.key])
        for segment, own in zip(family, spoken, strict=True)
    ]


def _session_records(
    segment: Segment,
    results: Mapping[tuple[Row, int], Row],
    turn_of: Mapping[Row | None, Exchange],
    replies: list[Reply],
    compaction_count: int,
    compactions: list[float],
) -> SessionRecords:
    messages: list[MessageRecord] = []
    calls: list[CallRecord] = []
    begun: list[TurnRecord] = []
    in_history = 0
    for row in segment.rows:
        if row.role in BOOKKEEPING_ROLES:
            left_out = MessageRecord(row.id, "hermes", False, row.is_retired, False, False)
            messages.append(left_out._replace(unknown_kind=row.unknown_kind))
            continue
        counts = row.counted_as is None and not row.parts
        shown = not row.is_undone and row.is_message
        in_history += counts and shown
        is_unusual = row.is_by_hermes or row.sender or row.follows_delivery or row.unknown_kind
        if is_unusual or not (counts and shown and row.kind in _ORDINARY_KINDS):
            messages.append(_message(row, counts, shown))
        if not counts:
            continue
        if row.calls:
            calls += _calls(row, results, turn_of.get(row.turn))
        elif row.turn is row:
            begun.append(_turn(turn_of[row]))
    activity = ActivityRecord(in_history, _last_active(segment), compaction_count)
    return SessionRecords(activity, messages, calls, begun, replies, compactions)


def _message(row: Row, counts: bool, shown: bool) -> MessageRecord:
    original = (row.parts[0].counted_as or row.parts[0]) if row.parts else row.counted_as
    return MessageRecord(
        id=row.id,
        author=author(row),
        is_copy=not counts,
        is_undone=row.is_undone,
        in_history=counts and shown,
        in_own_history=shown and (counts or row.opens_branch),
        has_sender=row.sender is not None,
        follows_delivery=row.follows_delivery,
        unknown_kind=row.unknown_kind,
        original_id=original and original.id,
    )


def _last_active(segment: Segment) -> float | None:
    times = [row.time for row in segment.rows if row.time is not None]
    return max(times if segment.heartbeat is None else [*times, segment.heartbeat], default=segment.started)


def _turn(turn: Exchange) -> TurnRecord:
    request, reply = turn.request, turn.reply
    return TurnRecord(
        author=author(request),
        message_id=request.id,
        call_count=turn.call_count,
        reply_message_id=reply and reply.id,
        started_at=request.time,
        ended_at=turn.last.time,
        duration=turn.duration,
        is_undone=request.is_undone,
        skill=request.skill,
    )


def _calls(row: Row, results: Mapping[tuple[Row, int], Row], turn: Exchange | None) -> Iterator[CallRecord]:
    has_true_times = turn.has_true_times if turn else True
    for position, call in enumerate(row.calls):
        result = results.get((row, position))
        yield CallRecord(
            call_id=call.id,
            name=call.name,
            message_id=row.id,
            position=position,
            message_row=row.rowid,
            result_message_id=result and result.id,
            result_row=result.rowid if result else None,
            turn_id=turn and turn.request.id,
            called_at=row.time,
            duration=seconds_between(row, result) if result and has_true_times else None,
            is_undone=row.is_undone,
            skill=call.skill,
        )
