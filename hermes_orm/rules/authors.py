"""Who wrote a row that looks like a person's or a model's, where that shows only in its session or its neighbours."""

from __future__ import annotations

import re
from collections.abc import Sequence

from .calls import call_id
from .forms import Kind
from .marks import AUTHORS, FINISHED
from .purposes import kanban_task_of
from .rows import SAME_WRITE_SECONDS, Row, Segment
from .turns import seconds_between

# In these sessions a program writes every request.
_UNATTENDED_SOURCES = ("subagent", "webhook", "msgraph_webhook", "homeassistant")
# With one of these, Hermes itself ends a turn that was cut short or that failed.
_CLOSINGS = (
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
_CLOSING = re.compile(rf"\s*(?:{'|'.join(_CLOSINGS)})")
_CODEX_ITEM = re.compile(r"\[codex \w+\] \{")  # An event of the Codex runtime, such as a plan, as raw JSON.
# Looking up a member of an enum is slow, and these are needed for every row.
_DELIVERY, _NOTICE, _REVIEW = Kind.DELIVERY, Kind.NOTICE, Kind.REVIEW
_LONGEST_WAIT_SECONDS = 3600.0  # For a model's answer, after which a turn that has none is dead.
_UNASKED_SECONDS = 600.0  # Without a call or a nudge between, one turn's answers are never this far apart.


def author(row: Row) -> str:
    if row.is_summary or row.is_by_hermes or row.first.is_by_hermes:
        return "hermes"
    if row.kind not in (None, Kind.TYPED, Kind.RESTATED) or (row.kind is not None and row.is_hidden and not row.parts):
        return "hermes"
    return AUTHORS.get(row.role, "hermes") if isinstance(row.role, str) else "hermes"


def mark_prompts(segment: Segment) -> None:
    """A job's prompt, a worker's and a subagent's goal look typed. A person can take up such a session, and type."""
    is_run = segment.is_job or segment.source in ("cron", "kanban")
    opens_with_prompt = segment.kind == "delegate" or (segment.kind == "root" and is_run)
    is_first, in_review = True, False
    for row in segment.rows:
        if row.kind is not None:
            in_review = row.kind is _REVIEW
        if row.is_request:
            # Hermes 0.19 gives a kanban worker the source "cli", so there only its prompt shows it.
            is_prompt = is_first and (opens_with_prompt or kanban_task_of(row.text))
            if is_prompt or row.kind is _NOTICE or segment.source in _UNATTENDED_SOURCES:
                row.is_by_hermes = True
            is_first = False
        if in_review:
            row.is_aside = True


def mark_stand_ins(rows: Sequence[Row]) -> None:
    """Find the assistant rows that Hermes wrote in the model's place. They have no ``finish_reason``."""
    for row in rows:
        if row.finish_reason or row.role != "assistant" or row.calls:
            continue
        if _CLOSING.match(row.text):
            row.is_by_hermes = True
        elif _CODEX_ITEM.match(row.text):
            row.is_by_hermes = row.is_outside_turns = True


def mark_interjections(rows: Sequence[Row]) -> None:
    """Find the messages that were sent to a chat before its first request, or while the agent's loop was at work.

    The loop gives each of its own rows a ``finish_reason``, so this tells nothing where no row has one.
    """
    unmarked = [
        place
        for place, row in enumerate(rows)
        if not row.finish_reason and row.role == "assistant" and not (row.calls or row.has_summary or row.is_by_hermes)
    ]
    if not unmarked or not any(row.finish_reason for row in rows):
        return
    candidates = {rows[place] for place in unmarked if _stands_alone(rows, place)}
    pending: list[Row] = []
    before = caller = None
    for row in rows:
        if row in candidates:
            pending.append(row)
        elif not row.is_outside_turns:
            if pending and (before is None or _goes_on(row, caller)):
                for sent in pending:
                    sent.is_by_hermes = sent.is_outside_turns = True
            pending, before, caller = [], row, row if row.calls else caller


def _stands_alone(rows: Sequence[Row], place: int) -> bool:
    """Whether a row was written by itself. The rows of a copied or imported history are not."""
    row = rows[place]
    neighbours = [other for other in rows[max(place - 1, 0) : place + 2] if other is not row]
    return row.repeats is None and not any(
        other.is_imported or (other.role != "tool" and row.seconds_after(other) < SAME_WRITE_SECONDS)
        for other in neighbours
    )


def _goes_on(row: Row, caller: Row | None) -> bool:
    """Whether the loop wrote a row in a turn that was under way: its answer, or the result of its last call."""
    if row.role != "tool":
        return bool(row.finish_reason) and row.repeats is None
    return bool(caller and caller.finish_reason and any(call.id == call_id(row.call_id) for call in caller.calls))


def find_joined_deliveries(segment: Segment) -> None:
    """A delivery starts no run. If an idle model answers one, a rewrite has joined the next request to it."""
    rows = segment.rows
    for place in [place for place, row in enumerate(rows[:-1]) if row.kind is _DELIVERY]:
        after = rows[place + 1]
        before = next((rows[i] for i in reversed(range(place)) if not rows[i].is_outside_turns), None)
        is_idle = before is None or before.has_summary or (before.role == "assistant" and not before.calls)
        if not is_idle or after.role != "assistant" or after.is_summary:
            continue
        is_answer = after.finish_reason or after.calls or after.is_by_hermes
        # Where other rows have a finish_reason, one without it is only a second message sent to the chat.
        if is_answer or not any(other.finish_reason for other in rows):
            rows[place].read_joined_request(segment.is_shared)


def mark_unasked(conversation: Sequence[Row]) -> None:
    """Find what came after a turn was over: a message that was sent to the chat, or a hidden prompt that was run."""
    answer = None  # The last row, if it is an assistant's with no calls.
    for place, row in enumerate(conversation):
        if row.is_outside_turns:
            continue
        if row.role != "assistant" or row.calls or row.has_summary:
            if row.is_hidden and row.kind is not None and not (row.has_summary or row.parts):
                is_answered = any(later.role == "assistant" for later in conversation[place + 1 : place + 2])
                row.is_request = is_answered and (row.is_blank or answer is not None or place == 0)
            answer = None
        elif not row.finish_reason and row.repeats is None and _is_over(conversation, place, answer):
            row.is_by_hermes = row.is_outside_turns = True
        else:
            answer = row


def _is_over(rows: Sequence[Row], place: int, answer: Row | None) -> bool:
    """Whether the turn had ended, or died, before the row at ``place`` was written."""
    row = rows[place]
    if answer is not None:
        is_final = answer.is_by_hermes or answer.first.finish_reason in FINISHED
        return is_final or (seconds_between(answer, row) or 0) > _UNASKED_SECONDS
    # The Codex runtime can work for hours before it stores a row, but it gives none a finish_reason.
    is_late = place > 0 and (seconds_between(rows[place - 1], row) or 0) > _LONGEST_WAIT_SECONDS
    return is_late and not row.is_by_hermes and any(other.finish_reason for other in rows)
