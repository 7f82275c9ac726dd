"""Finds the user and assistant rows that Hermes wrote, where only the session or the neighbouring rows show it.

Several rules rest on one fact: Hermes' own loop gives each of the model's replies a ``finish_reason``. So an assistant
row without one came from elsewhere, unless no row has one, as under the Codex runtime.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .calls import call_id
from .marks import AUTHORS, FINISHED
from .purposes import kanban_task_of
from .rows import SAME_WRITE_SECONDS, Row, Segment
from .templates import UserRowKind
from .turns import seconds_between

# In these sessions a program writes every request.
_UNATTENDED_SOURCES = ("subagent", "webhook", "msgraph_webhook", "homeassistant")
# The texts of the assistant row that Hermes writes to close an interrupted or failed turn.
_CLOSING_TEXTS = (
    r"Operation interrupted(?:\.?\s*\Z|: | during )",
    r"Your request was not processed\. Send it again if you still want me to carry it out\.\s*\Z",
    r"This turn did not complete\. Some actions may already have run; verify their effects before resending\.\s*\Z",
    r"I stopped retrying (?:because I kept running |.{1,200} because it hit the tool-call guardrail )",
    r"I apologize, but I encountered (?:an error while processing the model response|repeated errors): ",
    r"I reached the (?:iteration limit and|maximum iterations \(\d+\) but) couldn't ",
    r"I ran out of steps for this turn \(",
    r"Hermes (?:hit repeated errors|hit an internal error while handling the model's reply|was shutting down) and stop",
    r"Ollama loaded `.{1,200}` with only ",
    r"⚠️ No reply: ",
    r"No reply: the turn stopped while a tool result was still pending\.",
)
_CLOSING = re.compile(rf"\s*(?:{'|'.join(_CLOSING_TEXTS)})")
_CODEX_ITEM = re.compile(r"\[codex \w+\] \{")  # An event of the Codex runtime, such as a plan, as raw JSON.
# Looking up a member of an enum is slow, and these are needed for every row.
_DELIVERY, _NOTICE, _REVIEW = UserRowKind.DELIVERY, UserRowKind.NOTICE, UserRowKind.REVIEW
_LONGEST_WAIT_SECONDS = 3600.0  # A turn that has waited this long for the model is taken to have died.
_LONGEST_GAP_BETWEEN_REPLIES_SECONDS = 600.0  # Two consecutive replies of one turn are never further apart than this.


def author(row: Row) -> str:
    """Return who wrote the row: "person", "model", "tool" or "hermes"."""
    if row.is_bare_summary or row.is_by_hermes or row.first_row.is_by_hermes:
        return "hermes"
    if row.user_kind not in (None, UserRowKind.TYPED, UserRowKind.RESTATED) or (
        row.role == "user" and row.is_hidden and not row.joined_requests
    ):
        return "hermes"
    return AUTHORS.get(row.role, "hermes") if isinstance(row.role, str) else "hermes"


def mark_prompts(segment: Segment) -> None:
    """Mark the requests that a program wrote although they look typed, and the rows of background reviews.

    In the session of a scheduled job or a kanban worker, only the first request is the program's, because a person can
    resume the session and type more.
    """
    is_run = segment.is_job or segment.source in ("cron", "kanban")
    opens_with_prompt = segment.kind == "delegate" or (segment.kind == "root" and is_run)
    is_first, in_review = True, False
    for row in segment.rows:
        if row.role == "user":
            in_review = row.user_kind is _REVIEW
        if row.is_request:
            # Hermes 0.19 gives a kanban worker the source "cli", so there only its prompt shows it.
            is_prompt = is_first and (opens_with_prompt or kanban_task_of(row.text))
            if is_prompt or row.user_kind is _NOTICE or segment.source in _UNATTENDED_SOURCES:
                row.is_by_hermes = True
            is_first = False
        if in_review:
            row.is_in_review = True


def mark_replies_by_hermes(rows: Sequence[Row]) -> None:
    """Mark the assistant rows that their text shows to be Hermes' own: closing rows, and the Codex runtime's events."""
    for row in rows:
        if row.finish_reason or row.role != "assistant" or row.calls:
            continue
        if _CLOSING.match(row.text):
            row.is_by_hermes = True
        elif _CODEX_ITEM.match(row.text):
            row.is_by_hermes = row.is_outside_turns = True


def mark_sent_during_turns(rows: Sequence[Row]) -> None:
    """Mark the assistant rows that were sent to the chat from elsewhere, as by ``hermes send``, while a turn ran.

    Such a row has no ``finish_reason``, and the turn goes on after it. A row that was sent before the first request is
    marked too.
    """
    without_finish_reason = [
        index
        for index, row in enumerate(rows)
        if not row.finish_reason and row.role == "assistant" and not (row.calls or row.has_summary or row.is_by_hermes)
    ]
    if not without_finish_reason or not any(row.finish_reason for row in rows):
        return
    candidates = {rows[index] for index in without_finish_reason if _was_written_alone(rows, index)}
    pending: list[Row] = []
    before = last_with_calls = None
    for row in rows:
        if row in candidates:
            pending.append(row)
        elif not row.is_outside_turns:
            if pending and (before is None or _continues_turn(row, last_with_calls)):
                for sent in pending:
                    sent.is_by_hermes = sent.is_outside_turns = True
            pending, before, last_with_calls = [], row, row if row.calls else last_with_calls


def _was_written_alone(rows: Sequence[Row], index: int) -> bool:
    """Whether a row was written on its own, and not in a batch as copied and imported rows are."""
    row = rows[index]
    neighbours = [other for other in rows[max(index - 1, 0) : index + 2] if other is not row]
    return row.copy_of is None and not any(
        other.is_imported or (other.role != "tool" and row.seconds_after(other) < SAME_WRITE_SECONDS)
        for other in neighbours
    )


def _continues_turn(row: Row, last_with_calls: Row | None) -> bool:
    """Whether the row carries on a running turn: it is the model's reply, or the result of one of the latest calls."""
    if row.role != "tool":
        return bool(row.finish_reason) and row.copy_of is None
    return bool(
        last_with_calls
        and last_with_calls.finish_reason
        and any(call.id == call_id(row.call_id) for call in last_with_calls.calls)
    )


def find_joined_deliveries(segment: Segment) -> None:
    """Find the deliveries that also contain a request.

    When Hermes rewrites a transcript, as for /retry, it joins adjacent user rows into one. A delivery alone never calls
    the model. So if no turn was running and a reply follows the delivery, the row must contain a request too.
    """
    rows = segment.rows
    for index in [index for index, row in enumerate(rows[:-1]) if row.user_kind is _DELIVERY]:
        after = rows[index + 1]
        before = next((rows[i] for i in reversed(range(index)) if not rows[i].is_outside_turns), None)
        is_idle = before is None or before.has_summary or (before.role == "assistant" and not before.calls)
        if not is_idle or after.role != "assistant" or after.is_bare_summary:
            continue
        is_answer = after.finish_reason or after.calls or after.is_by_hermes
        # If other rows have a finish_reason and this one has none, it is no reply: it was also sent to the chat.
        if is_answer or not any(other.finish_reason for other in rows):
            rows[index].become_joined_request(segment.is_shared)


def mark_rows_between_turns(conversation: Sequence[Row]) -> None:
    """Classify two sorts of row that can follow the end of a turn.

    - An assistant row without a ``finish_reason`` was sent to the chat from elsewhere.
    - A hidden user row that the model answers is a request, and so begins a turn.
    """
    answer = None  # The previous row, if that is an assistant row without calls.
    for index, row in enumerate(conversation):
        if row.is_outside_turns:
            continue
        if row.role != "assistant" or row.calls or row.has_summary:
            if row.is_hidden and row.role == "user" and not (row.has_summary or row.joined_requests):
                is_answered = any(later.role == "assistant" for later in conversation[index + 1 : index + 2])
                row.is_request = is_answered and (row.is_blank or answer is not None or index == 0)
            answer = None
        elif not row.finish_reason and row.copy_of is None and _turn_had_ended(conversation, index, answer):
            row.is_by_hermes = row.is_outside_turns = True
        else:
            answer = row


def _turn_had_ended(rows: Sequence[Row], index: int, answer: Row | None) -> bool:
    """Whether the turn had ended, or died, before the row at ``index`` was written."""
    row = rows[index]
    if answer is not None:
        is_final = answer.is_by_hermes or answer.first_row.finish_reason in FINISHED
        return is_final or (seconds_between(answer, row) or 0) > _LONGEST_GAP_BETWEEN_REPLIES_SECONDS
    # A long wait proves nothing under the Codex runtime, which can work for hours before it stores a row. So we also
    # require some row to have a finish_reason, which that runtime never writes.
    is_late = index > 0 and (seconds_between(rows[index - 1], row) or 0) > _LONGEST_WAIT_SECONDS
    return is_late and not row.is_by_hermes and any(other.finish_reason for other in rows)
