"""The turns of a conversation, the calls made in them, and how long each took."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .calls import call_id
from .forms import Kind
from .rows import SAME_WRITE_SECONDS, Row
from .spend.codex import CODEX_CALL
from .unix_times import elapsed

_Waiting = dict[str | None, list[tuple[Row, int, int]]]  # By their id: each call's row, position and entry.


class Exchange(NamedTuple):
    """The rows of one turn: a request and the messages up to the next one."""

    request: Row
    last: Row
    call_count: int
    duration: float | None
    has_true_times: bool  # False where Hermes wrote its rows later, all at once.

    @property
    def reply(self) -> Row | None:
        last = self.last
        is_final = last.role == "assistant" and last.text and not last.calls
        return last if is_final and not last.is_by_hermes else None


def place_stragglers(conversation: list[Row]) -> None:
    """Move the last rows of a stopped turn back into it. They can be written after the next request, and its reply."""
    for end in [place for place, row in enumerate(conversation) if row.is_by_hermes or row.is_hidden]:
        start = end
        while start > 0 and conversation[start - 1].role == "tool":
            start -= 1
        if start == end or conversation[end].role != "assistant" or conversation[end].repeats:
            continue
        request = None
        for place in reversed(range(start)):
            row = conversation[place]
            if any(call.id == call_id(conversation[start].call_id) for call in row.calls):
                if request is not None:
                    conversation[request : end + 1] = conversation[start : end + 1] + conversation[request:start]
                break
            if row.begins_turn:
                if request is not None:
                    break
                request = place


def turns(conversation: Iterable[Row]) -> Iterator[Exchange]:
    """Split a conversation into turns, and set ``turn`` on their rows. A branch's opening is its parent's."""
    rows: list[Row] = []
    for row in conversation:
        if row.is_outside_turns:
            continue
        if row.counted_as is not None:
            if row.opens_branch and row.begins_turn and rows:
                yield _turn(rows)
                rows = []
        elif row.is_request and row.begins_turn:  # The first test is much the quicker.
            if rows:
                yield _turn(rows)
            rows = [row]
        elif rows and (row.calls or row.is_message) and not row.is_aside:
            rows.append(row)
    if rows:
        yield _turn(rows)


def _turn(rows: Sequence[Row]) -> Exchange:
    request = previous = rows[0]
    call_count = 0
    has_true_times, has_true_start = True, request.kind is not Kind.RESTATED
    for row in rows:
        row.turn = request
        if row.role == "assistant":
            call_count += len(row.calls)
            if row.calls and (row.calls[0].id or "").startswith(CODEX_CALL):  # It stores a turn's rows when that ends.
                has_true_times = False
            if previous.role != "assistant" and _came_at_once(previous, row):
                has_true_times = False
                has_true_start &= previous is not request
        previous = row
    took = seconds_between(request, previous) if has_true_start and len(rows) > 1 else None
    return Exchange(request, previous, call_count, took, has_true_times)


def _came_at_once(question: Row, answer: Row) -> bool:
    """Whether two rows show a batch. A nudge is always written with its answer, and Hermes' closing at once."""
    if answer.is_imported:
        return True
    took = seconds_between(question, answer)
    if took is None or took >= SAME_WRITE_SECONDS:
        return False
    return question.kind is not Kind.NUDGE and not answer.is_by_hermes


def seconds_between(start: Row, end: Row) -> float | None:
    return elapsed(start.time, end.time)


def pair_results(conversation: Iterable[Row], results: dict[tuple[Row, int], Row]) -> None:
    """Add each answered call, as its row and position, with the row of its result.

    Ids repeat, so a result answers the nearest earlier call that has its id, with no request between.
    A call can be answered after compaction has copied it, so copies take part, in the name of the rows that count.
    """
    waiting: _Waiting = {}
    for row in conversation:
        if row.calls:
            made: _Waiting = {}
            for position, call in enumerate(row.calls):
                made.setdefault(call.id, []).append((row.counted_as or row, position, call.entry))
            waiting.update(made)
        elif row.kind is not None and not row.is_outside_turns:
            waiting = {}
        elif row.role == "tool" and (queue := waiting.get(call_id(row.call_id), waiting.get(None))):
            entry = queue[0][2]
            while queue and queue[0][2] == entry:  # One result answers all the tools that a wrapper ran.
                results.setdefault(queue.pop(0)[:2], row.counted_as or row)
