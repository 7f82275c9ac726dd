"""Conversations in the chat format that model providers and evaluation tools read."""

from __future__ import annotations

from collections.abc import Iterator

from sqlalchemy import Connection, bindparam, select

from ..decoding import calls, content
from ..decoding.cells import JsonObject, as_text
from ..models import HermesSession, Message
from ..queries._conversations import is_first_segment, title_of
from ..queries._messages import conversation_history
from .rows import Batch, Rows

_NAMES = ["id", "title", "source", "started", "messages"]
_CELLS = (Message.role, Message.content, Message.tool_calls, Message.tool_call_id)


def transcripts(connection: Connection) -> Rows:
    """One row for each conversation that has messages, oldest first."""

    def batches() -> Iterator[Batch]:
        first = HermesSession
        heads = select(first.id, title_of(first.id), first.source, first.started).where(is_first_segment())
        history = conversation_history(bindparam("id")).with_only_columns(*_CELLS)
        for head in connection.execute(heads.order_by(first.started, first.id)):
            if messages := [_chat_message(*row) for row in connection.execute(history, {"id": head.id})]:
                yield [(*head, messages)]

    return Rows(_NAMES, batches())


def _chat_message(role: object, cell: object, tool_calls: object, tool_call_id: object) -> JsonObject:
    parts = content.parts(cell)
    only_text = all(part.get("type") == "text" for part in parts)
    message: JsonObject = {"role": role, "content": content.plain_text(cell) if only_text else parts}
    if made := calls.calls(tool_calls):
        message["tool_calls"] = [
            {
                "id": call.id,
                "type": "function",
                "function": {"name": call.name, "arguments": call.arguments_text or "{}"},
            }
            for call in made
        ]
    if role == "tool":
        message["tool_call_id"] = calls.call_id(as_text(tool_call_id))
    return message
