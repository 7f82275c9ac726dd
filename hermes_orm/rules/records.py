"""The entry point of the rules for messages: ``records_of`` returns what they find out about one family.

The records hold ids, times and flags, but no conversation text, so they are safe to keep.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from .authors import author
from .compactions import new_summaries
from .content import BOOKKEEPING_ROLES
from .messages import analyse_family
from .rows import ReadResult, Row, Segment
from .spend.replies import Reply, compaction_times, replies_of
from .templates import UserRowKind
from .turns import TurnRows, pair_results, seconds_between, turns

MessageId = Any  # A whole number, except in a file that another tool has converted.

_ORDINARY_KINDS = (None, UserRowKind.TYPED)


class MessageRecord(NamedTuple):
    """The facts about a row that is not ordinary.

    An ordinary row is in the history, and its role tells its author. Most rows are ordinary, and get no record.
    """

    id: MessageId
    author: str
    is_copy: bool
    is_undone: bool
    in_history: bool  # It is shown in the history of all sessions together.
    in_own_history: bool  # It is shown in its own conversation's history, which for a branch includes inherited rows.
    has_sender: bool = False  # Its text begins with the sender's name, as in a shared thread.
    follows_delivery: bool = False  # Its text is a delivery followed by a request.
    unknown_kind: str | None = None  # Names a role or ``display_kind`` that the rules do not know.
    # For a copy, the row that is counted instead. For a row that joins several requests, the first of them.
    original_id: MessageId = None


class CallRecord(NamedTuple):
    """The facts about one tool call. ``message_row`` and ``result_row`` are SQLite rowids.

    Whether the call failed is not here, because that needs the result's text. ``calls.failed`` decides it.
    """

    call_id: str | None
    name: str | None
    message_id: MessageId
    position: int  # Its index among the calls of its row.
    message_row: int
    result_message_id: MessageId
    result_row: int | None
    turn_id: MessageId
    called_at: float | None
    duration: float | None
    is_undone: bool
    skill: str | None


class TurnRecord(NamedTuple):
    """The facts about one turn. ``author``, ``message_id`` and ``skill`` are those of its request."""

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
    messages: int  # How many of the session's messages are in the history.
    last_active_at: float | None
    compaction_count: int


class SessionRecords(NamedTuple):
    """Everything that the rules for messages find out about one session."""

    activity: ActivityRecord
    messages: list[MessageRecord]
    calls: list[CallRecord]
    turns: list[TurnRecord]
    replies: list[Reply]  # In order of time.
    compactions: list[float]  # The times of the summaries that this session paid for, in order.


def records_of(family: Sequence[Segment], read_result: ReadResult) -> list[SessionRecords]:
    """Apply every rule to a family, and return the records of each session, in the same order.

    Parents must come before their children, and each segment must have all its rows.
    """
    trimmed_family = [s._replace(rows=[row for row in s.rows if row.role not in BOOKKEEPING_ROLES]) for s in family]
    results: dict[tuple[Row, int], Row] = {}
    turn_of: dict[Row | None, TurnRows] = {}
    for rows in analyse_family(trimmed_family, read_result):
        pair_results(rows, results)
        turn_of.update({turn.request: turn for turn in turns(rows)})
    summaries = new_summaries(trimmed_family, read_result)
    counts, times = Counter(segment.key for segment, _ in summaries), compaction_times(trimmed_family, summaries)
    return [
        _session_records(segment, results, turn_of, replies_of(trimmed.rows), counts[segment.key], times[segment.key])
        for segment, trimmed in zip(family, trimmed_family, strict=True)
    ]


def _session_records(
    segment: Segment,
    results: Mapping[tuple[Row, int], Row],
    turn_of: Mapping[Row | None, TurnRows],
    replies: list[Reply],
    compaction_count: int,
    compactions: list[float],
) -> SessionRecords:
    """Turn the findings on one session's rows into records. ``turn_of`` maps each request to its turn."""
    messages: list[MessageRecord] = []
    calls: list[CallRecord] = []
    turn_records: list[TurnRecord] = []
    in_history = 0
    for row in segment.rows:
        if row.role in BOOKKEEPING_ROLES:
            left_out = MessageRecord(row.id, "hermes", False, row.has_undo_flags, False, False)
            messages.append(left_out._replace(unknown_kind=row.unknown_kind))
            continue
        is_counted = row.counted_as is None and not row.joined_requests
        is_shown = not row.is_undone and row.is_message
        in_history += is_counted and is_shown
        is_unusual = row.is_by_hermes or row.sender or row.follows_delivery or row.unknown_kind
        if is_unusual or not (is_counted and is_shown and row.user_kind in _ORDINARY_KINDS):
            messages.append(_message(row, is_counted, is_shown))
        if not is_counted:
            continue
        if row.calls:
            calls += _calls(row, results, turn_of.get(row.turn_request))
        elif row.turn_request is row:
            turn_records.append(_turn(turn_of[row]))
    activity = ActivityRecord(in_history, _last_active(segment), compaction_count)
    return SessionRecords(activity, messages, calls, turn_records, replies, compactions)


def _message(row: Row, is_counted: bool, is_shown: bool) -> MessageRecord:
    original = (row.joined_requests[0].counted_as or row.joined_requests[0]) if row.joined_requests else row.counted_as
    return MessageRecord(
        id=row.id,
        author=author(row),
        is_copy=not is_counted,
        is_undone=row.is_undone,
        in_history=is_counted and is_shown,
        in_own_history=is_shown and (is_counted or row.is_inherited),
        has_sender=row.sender is not None,
        follows_delivery=row.follows_delivery,
        unknown_kind=row.unknown_kind,
        original_id=original and original.id,
    )


def _last_active(segment: Segment) -> float | None:
    """The time of the session's latest row or heartbeat. With neither, the time of its start."""
    times = [row.time for row in segment.rows if row.time is not None]
    return max(times if segment.heartbeat is None else [*times, segment.heartbeat], default=segment.started)


def _turn(turn: TurnRows) -> TurnRecord:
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


def _calls(row: Row, results: Mapping[tuple[Row, int], Row], turn: TurnRows | None) -> Iterator[CallRecord]:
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
