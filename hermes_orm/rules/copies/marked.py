"""Copies that give themselves away: by an id, by their time, or by a header. docs/counting.md gives the rules."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import islice, tee

from ..calls import call_id
from ..forms import Kind
from ..rows import ReadResult, Row, Segment, comparable

_JOINT = "\n\n"
_AT_ONCE_SECONDS = 0.1
_ECHO_SECONDS = 0.25  # Two rows of one write, on a busy disk.
_RESENT_SECONDS = 1.0  # Nobody types the same words again so soon.
_RECEIPT_SECONDS = 120.0  # How far the platform's time for a message can lie from the agent's.


def find_exact_copies(family: Sequence[Segment], read_result: ReadResult) -> None:
    """Set ``repeats`` on the rows that share a uid or a time with an earlier row of the same message."""
    rows = [row for segment in family for row in segment.rows]
    requests = [row for row in rows if row.kind is not None]
    _join_requests(requests)
    if len({row.time for row in rows}) < len(rows):
        _by_time(rows, read_result)
    by_uid: dict[object, Row] = {}
    for row in rows:
        # A summary or a joined row can carry the uid of a request without being that request.
        if row.uid and not row.parts and (row.kind is Kind.RESTATED or not row.is_summary):
            row.repeat(by_uid.setdefault(row.uid, row))
    _restated(requests)


def _by_time(rows: Iterable[Row], read_result: ReadResult) -> None:
    alone: dict[float, tuple[Row, Row | None] | None] = {}
    known: dict[Hashable, tuple[Row, Row | None]] = {}
    caller = None
    for row in rows:
        caller = row if row.calls else caller
        if row.time is None or row.parts:
            continue
        if row.time not in alone:  # Most times occur once, and then there is nothing to compare.
            alone[row.time] = row, caller
            continue
        if earliest := alone[row.time]:
            alone[row.time] = None
            known.update(dict.fromkeys(_identities(earliest[0]), earliest))
        for identity in _identities(row):
            source, its_caller = known.setdefault(identity, (row, caller))
            if source is not row and _may_repeat(row, source, caller is not its_caller, read_result):
                row.repeat(source)
                break


def _identities(row: Row) -> list[Hashable]:
    """Values of which one must be shared by two rows of one message."""
    if row.role == "tool":
        return [(row.time, row.role, call_id(row.call_id))]
    if not row.calls:
        return [(row.time, row.role, row.words)]
    # A copy can have its arguments cut, so the ids stand for the calls. Some branches keep the words alone.
    made = tuple((call.id or call.arguments_text, call.name) for call in row.calls)
    return [(row.time, made), (row.time, row.role, row.words)] if row.words else [(row.time, made)]


def _may_repeat(row: Row, source: Row, called_again: bool, read_result: ReadResult) -> bool:
    if row.role == "tool":  # A copied result follows a copy of its call, and may have shrunk to a stub.
        return (called_again and row.call_id is not None) or read_result(row) == read_result(source)
    if row.calls and source.calls:
        return _identities(row)[0] == _identities(source)[0]
    return not _sent_separately(row, source)


def _sent_separately(row: Row, other: Row) -> bool:
    if row.sender and other.sender and row.sender != other.sender:
        return True
    return bool(row.platform_id and other.platform_id and row.platform_id != other.platform_id)


def _restated(user_rows: Sequence[Row]) -> None:
    latest: dict[str, Row] = {}
    for row in user_rows:
        if row.kind is not Kind.RESTATED:
            if row.is_request:
                latest[row.words] = row
        elif not row.is_summary:
            row.repeat(latest.setdefault(row.words, row))


def _join_requests(user_rows: Sequence[Row]) -> None:
    """Micro-compaction writes several requests as one row, which has the time of the first."""
    places: dict[object, int] = {}
    for place, row in enumerate(user_rows):
        start = places.setdefault(row.time, place)
        if start < place and _JOINT in row.wrapped and user_rows[start].words != row.words:
            row.parts = _parts(row, islice(user_rows, start, place), skipping=True)


def _parts(row: Row, candidates: Iterable[Row], *, skipping: bool) -> Sequence[Row]:
    """The candidates whose words, with blank lines between them, are all of the row's. The first must be one."""
    bare, wrapped = tee(candidates)
    return _parts_of(row.words, bare, skipping) or _parts_of(comparable(row.wrapped), wrapped, skipping)


def _parts_of(joined: str, candidates: Iterable[Row], skipping: bool) -> Sequence[Row]:
    parts: list[Row] = []
    text, position = joined + _JOINT, 0
    for candidate in candidates:
        found = next((words for words in candidate.wordings if text.startswith(words + _JOINT, position)), None)
        if found and not candidate.parts:
            parts.append(candidate)
            position += len(found + _JOINT)
            if position == len(text):
                return parts if len(parts) > 1 else ()
        elif not (parts and skipping):
            break
    return ()


def find_fused_requests(family: Sequence[Segment]) -> None:
    """Hermes joins messages that have no reply between them, and can then store the joined text as well."""
    runs: dict[str, tuple[list[Row], int]] = {}  # Such messages, by the first line of the one at that place.
    for segment in family:
        run: list[Row] = []
        for place, row in enumerate(segment.rows):
            if not row.is_request:
                run = run and []
                continue
            if runs and _JOINT in row.wrapped and not row.parts and (lines := _first_lines(row) & runs.keys()):
                earlier, start = runs[min(lines)]
                neighbours = segment.rows[max(place - 1, 0) : place] + segment.rows[place + 1 : place + 2]
                # Typed again by a person, the same words would stand alone in time.
                if (
                    earlier is run
                    or row.has_summary
                    or any(row.seconds_after(n) < _AT_ONCE_SECONDS for n in neighbours)
                ):
                    row.parts = _parts(row, islice(earlier, start, None), skipping=False)
            if not row.parts and not (run and row.repeats is run[-1]):
                if run:
                    runs.update(dict.fromkeys(_first_lines(run[-1]), (run, len(run) - 1)))
                run.append(row)


def _first_lines(row: Row) -> set[str]:
    return {words.partition("\n")[0] for words in row.wordings}


def find_stored_twice(rows: Sequence[Row]) -> None:
    """A gateway stores a message when it arrives, and the agent can store it again by its own clock.

    So can the Codex runtime, which echoes the request among the rows that it stores when the turn ends.
    """
    waiting: dict[str, Row] = {}
    reply = None
    for place, row in enumerate(rows):
        if not row.is_request:
            reply = row if waiting and reply is None and row.role == "assistant" else reply
        elif row.repeats is None and not row.parts:
            # The second row can be written after the reply, but its time is then before the reply's.
            if reply is not None and (row.time is None or reply.time is None or row.time >= reply.time):
                waiting, reply = {}, None
            said = row.words or row.text  # The echo has no mark of an image.
            earlier = waiting.pop(said, None)
            if earlier is not None and _is_one_message(row, earlier, rows[place + 1 : place + 2]):
                row.repeat(earlier)
            else:
                waiting[said] = row


def _is_echo(row: Row, answer: Row) -> bool:
    """Whether a request was written with its answer, by a runtime that gives no ``finish_reason``."""
    is_runtimes = answer.role == "assistant" and not (answer.finish_reason or answer.is_hidden)
    is_closing = answer.is_by_hermes and not answer.is_outside_turns
    return is_runtimes and not is_closing and answer.seconds_after(row) < _ECHO_SECONDS


def _is_one_message(row: Row, earlier: Row, following: Sequence[Row]) -> bool:
    if _sent_separately(row, earlier):
        return False
    if (row.platform_id and earlier.platform_id) or any(_is_echo(row, answer) for answer in following):
        return True
    return row.seconds_after(earlier) < (
        _RECEIPT_SECONDS if row.platform_id or earlier.platform_id else _RESENT_SECONDS
    )
