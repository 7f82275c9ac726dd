"""Conversations in the chat format that model providers and evaluation tools read."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from itertools import dropwhile
from typing import Any

from sqlalchemy import Connection, Select, bindparam, false

from ..models import Message
from ..queries.message_lists import conversation_history
from ..queries.period import Period
from ..queries.portable import ascending
from ..rules import calls, content
from ..rules.cells import JsonObject, as_text
from ..rules.marks import AUTHORS
from .row_stream import Batch, Rows

_CONVERSATION_COLUMNS = ("id", "title", "source", "started", "origin")
_MESSAGE_COLUMNS = ("role", "text", "tool_calls", "tool_call_id")
_COLUMNS_FOR_READING = ("author", "sender", "sent", "tool_name")


def transcripts(
    connection: Connection, conversations: Select[*tuple[Any, ...]], period: Period, *, for_reading: bool = False
) -> Rows:
    """Return one row for each conversation, oldest first, with its messages in the period. Skip those that have none.

    If a conversation began before the period, two things that would reveal earlier content are left out: its title,
    which Hermes makes from the first request, and the results of calls that were made earlier. The chat format also
    forbids a result without its call.

    ``for_reading`` adds each message's author, sender and time, and each result's tool and whether it failed.
    """
    columns = conversations.selected_columns
    began_earlier = columns.started < period.since if period.since else false()
    heads = conversations.with_only_columns(
        *(columns[name] for name in _CONVERSATION_COLUMNS), began_earlier.label("began_earlier")
    )
    heads = heads.order_by(None).order_by(*ascending(columns.started, columns.id))
    cells = (getattr(Message, name).label(name) for name in _MESSAGE_COLUMNS + _COLUMNS_FOR_READING * for_reading)
    history = conversation_history(bindparam("id")).with_only_columns(Message.content, *cells)
    history = history.where(*period.conditions_on(Message.sent))

    def batches() -> Iterator[Batch]:
        for head in connection.execute(heads).all():
            rows: Iterable[Any] = connection.execute(history, {"id": head.id})
            title = head.title
            if head.began_earlier:
                title, rows = None, dropwhile(lambda row: row.role == "tool", rows)
            if messages := list(_messages_for_reading(rows) if for_reading else map(_chat_message, rows)):
                yield [[head.id, title, head.source, head.started, messages, head.origin]]

    return Rows(["id", "title", "source", "started", "messages", "origin"], batches())


def _chat_message(row: Any) -> JsonObject:
    message: JsonObject = {"role": row.role, "content": row.text}
    parts = content.parts(row.content)
    if attached := [part for part in parts if part.get("type") != "text"]:
        # If the two differ, Hermes has added text of its own, so the stored text parts must not be used.
        is_whole = row.text == content.plain_text(row.content)
        message["content"] = (
            parts if is_whole else [{"type": "text", "text": row.text}, *(p for p in attached if "text" not in p)]
        )
    if made := calls.calls(row.tool_calls):
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments_text or "{}"},
            }
            for call in made
        ]
    if row.role == "tool":
        message["tool_call_id"] = calls.call_id(as_text(row.tool_call_id))
    return message


def _messages_for_reading(rows: Iterable[Any]) -> Iterator[JsonObject]:
    names = {}
    for row in rows:
        message = _chat_message(row)
        names.update({call["id"]: call["function"]["name"] for call in message.get("tool_calls", ())})
        message |= {"author": row.author or AUTHORS.get(row.role, "hermes"), "sender": row.sender, "sent": row.sent}
        if row.role == "tool":
            message |= {"name": names.get(message["tool_call_id"]) or row.tool_name, "failed": calls.failed(row.text)}
        yield message
