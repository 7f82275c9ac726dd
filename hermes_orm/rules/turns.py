"""The turns of a conversation, the calls made in them, and how long each took."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from .calls import call_id
from .rows import SAME_WRITE_SECONDS, Row
from .spend.codex import CODEX_CALL
from .templates import UserRowKind
from .unix_times import elapsed

# Maps a call id to the calls that have it, each as (row, position among the row's calls, ``entry_index``).
_UnansweredCalls = dict[str | None, list[tuple[Row, int, int]]]


class TurnRows(NamedTuple):
    """The first and last rows of one turn, and what was measured over the rows between them."""

    request: Row
    last: Row
    call_count: int
    duration: float | None
    has_true_times: bool  # False if Hermes wrote the rows later in one batch, so that their times show no durations.

    @property
    def reply(self) -> Row | None:
        """The model's final answer: the turn's last row, if the model wrote it and it has text and no calls."""
        last = self.last
        is_final = last.role == "assistant" and last.text and not last.calls
        return last if is_final and not last.is_by_hermes else None


def reorder_late_rows(conversation: list[Row]) -> None:
    """Move the last rows of a stopped turn back to that turn, in place.

    After /stop, Hermes can write the turn's remaining results and its closing row late: after the next request, or even
    after the reply to that request.
    """
    for end in [index for index, row in enumerate(conversation) if row.is_by_hermes or row.is_hidden]:
        start = end
        while start > 0 and conversation[start - 1].role == "tool":
            start -= 1
        if start == end or conversation[end].role != "assistant" or conversation[end].copy_of:
            continue
        # Search backwards for the call that the results answer. They are late if exactly one request lies between.
        request = None
        for index in reversed(range(start)):
            row = conversation[index]
            if any(call.id == call_id(conversation[start].call_id) for call in row.calls):
                if request is not None:
                    conversation[request : end + 1] = conversation[start : end + 1] + conversation[request:start]
                break
            if row.begins_turn:
                if request is not None:
                    break
                request = index


def turns(conversation: Iterable[Row]) -> Iterator[TurnRows]:
    """Split a conversation into turns, and set ``turn_request`` on their rows.

    The turns that a branch inherited are left out, because they are counted in its parent.
    """
    rows: list[Row] = []
    for row in conversation:
        if row.is_outside_turns:
            continue
        if row.counted_as is not None:
            if row.is_inherited and row.begins_turn and rows:
                yield _turn(rows)
                rows = []
        # ``begins_turn`` implies ``is_request``, which is tested first only because it is faster.
        elif row.is_request and row.begins_turn:
            if rows:
                yield _turn(rows)
            rows = [row]
        elif rows and (row.calls or row.is_message) and not row.is_in_review:
            rows.append(row)
    if rows:
        yield _turn(rows)


def _turn(rows: Sequence[Row]) -> TurnRows:
    request = previous = rows[0]
    call_count = 0
    has_true_times, has_true_start = True, request.user_kind is not UserRowKind.RESTATED
    for row in rows:
        row.turn_request = request
        if row.role == "assistant":
            call_count += len(row.calls)
            # The Codex runtime stores all the rows of a turn when the turn ends.
            if row.calls and (row.calls[0].id or "").startswith(CODEX_CALL):
                has_true_times = False
            if previous.role != "assistant" and _were_written_together(previous, row):
                has_true_times = False
                has_true_start &= previous is not request
        previous = row
    took = seconds_between(request, previous) if has_true_start and len(rows) > 1 else None
    return TurnRows(request, previous, call_count, took, has_true_times)


def _were_written_together(question: Row, answer: Row) -> bool:
    """Whether Hermes wrote an assistant row in one batch with the row before it, so that their times mean nothing.

    Two quick answers do not show a batch: Hermes always stores a nudge together with its answer, and it writes its own
    closing row without waiting for a model.
    """
    if answer.is_imported:
        return True
    took = seconds_between(question, answer)
    if took is None or took >= SAME_WRITE_SECONDS:
        return False
    return question.user_kind is not UserRowKind.NUDGE and not answer.is_by_hermes


def seconds_between(start: Row, end: Row) -> float | None:
    return elapsed(start.time, end.time)


def pair_results(conversation: Iterable[Row], results: dict[tuple[Row, int], Row]) -> None:
    """Match calls with their results, and add them to ``results`` as ``(call's row, position): result's row``.

    Call ids can repeat, so a result answers the nearest earlier call that has its id, with no request between them.

    A compaction can copy a call before its result arrives. So copies are matched too, but the pair is recorded under
    the rows at which the call and the result are counted.
    """
    unanswered: _UnansweredCalls = {}
    for row in conversation:
        if row.calls:
            made: _UnansweredCalls = {}
            for position, call in enumerate(row.calls):
                made.setdefault(call.id, []).append((row.counted_as or row, position, call.entry_index))
            unanswered.update(made)
        elif row.role == "user" and not row.is_outside_turns:
            unanswered = {}
        elif row.role == "tool" and (queue := unanswered.get(call_id(row.call_id), unanswered.get(None))):
            entry = queue[0][2]
            # One result answers all the calls that were made through one ``tool_call`` entry.
            while queue and queue[0][2] == entry:
                results.setdefault(queue.pop(0)[:2], row.counted_as or row)
