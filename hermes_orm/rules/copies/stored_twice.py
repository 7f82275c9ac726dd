"""Finds the requests that two parts of Hermes each stored.

A gateway stores a request when it arrives, and the agent can store it again with a slightly different time. The Codex
runtime also stores the request again (its *echo*), among the rows that it writes when the turn ends.
"""

from __future__ import annotations

from collections.abc import Sequence

from ..rows import Row
from .exact import were_sent_separately

_ECHO_SECONDS = 0.25  # The longest gap between two rows of one batch, on a busy disk.
_RETYPE_SECONDS = 1.0  # Nobody types the same words again so soon.
_RECEIPT_SECONDS = 120.0  # How much the platform's time for a message can differ from the agent's.


def find_stored_twice(rows: Sequence[Row]) -> None:
    """Link each request that was stored a second time to its first row."""
    unanswered: dict[str, Row] = {}
    reply = None
    for index, row in enumerate(rows):
        if not row.is_request:
            reply = row if unanswered and reply is None and row.role == "assistant" else reply
        elif row.copy_of is None and not row.joined_requests:
            # A reply normally ends the wait for a second row. But a second row can be written after the reply, and we
            # recognise it by a time that is before the reply's.
            if reply is not None and (row.time is None or reply.time is None or row.time >= reply.time):
                unanswered, reply = {}, None
            # A request that is only an image has no comparable text, so use its placeholder.
            text = row.comparable_text or row.text
            earlier = unanswered.pop(text, None)
            if earlier is not None and _is_one_message(row, earlier, rows[index + 1 : index + 2]):
                row.mark_as_copy_of(earlier)
            else:
                unanswered[text] = row


def _is_echo(row: Row, answer: Row) -> bool:
    """Whether a request is the Codex runtime's echo: one written together with a reply that lacks a finish_reason."""
    is_from_codex = answer.role == "assistant" and not (answer.finish_reason or answer.is_hidden)
    is_closing = answer.is_by_hermes and not answer.is_outside_turns
    return is_from_codex and not is_closing and answer.seconds_after(row) < _ECHO_SECONDS


def _is_one_message(row: Row, earlier: Row, following: Sequence[Row]) -> bool:
    """Whether two requests with the same text are one message. ``following`` has the row after ``row``, if any."""
    if were_sent_separately(row, earlier):
        return False
    if (row.platform_id and earlier.platform_id) or any(_is_echo(row, answer) for answer in following):
        return True
    limit = _RECEIPT_SECONDS if row.platform_id or earlier.platform_id else _RETYPE_SECONDS
    return row.seconds_after(earlier) < limit
