"""The derived model of tool calls."""

from __future__ import annotations

from datetime import datetime
from types import MappingProxyType
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Integer, Text, column, func, literal_column, select, true
from sqlalchemy.orm import Mapped, column_property, relationship

from .base import Base
from .message import Message
from .session import HermesSession
from .sql import blob, constant

# The select is flat, so SQLite works out only the rows and the columns that a query asks for.
_result = Message.__table__.alias("answer")
_names = func.json_each(func.hermes_call_names(blob(Message.tool_calls)))
_each = _names.table_valued(column("key", Integer), column("value", Text), name="each_call")
_result_row = func.hermes_result_row(blob(Message.session_id), literal_column("messages.rowid"), _each.c.key)


def _of_result(value: ColumnElement[Any]) -> ColumnElement[Any]:
    answer = select(value).where(literal_column("answer.rowid") == _result_row)
    return answer.correlate_except(_result).scalar_subquery()


tool_calls_select = (
    select(
        Message.session_id,
        Message.id.label("message_id"),
        _each.c.key.label("position"),
        func.hermes_call_id(blob(Message.tool_calls), _each.c.key, type_=Text).label("call_id"),
        _each.c.value.label("name"),
        func.hermes_call_arguments(blob(Message.tool_calls), _each.c.key, type_=Text).label("arguments"),
        Message.sent.label("called"),
        _of_result(_result.c.id).label("result_message_id"),
        _of_result(func.hermes_text(blob(_result.c.content), type_=Text)).label("result"),
        _of_result(func.hermes_failed(blob(_result.c.content), type_=Boolean)).label("failed"),
        Message.is_undone,
    )
    .join_from(Message, _each, true())
    .where(Message.role == constant("assistant"), Message.tool_calls.is_not(None), ~Message.is_copy)
)
_calls = tool_calls_select.subquery("tool_calls")


class ToolCall(Base):
    """One call that was really made: undone ones too, copies not."""

    __table__ = _calls
    __mapper_args__ = MappingProxyType({"primary_key": [_calls.c.message_id, _calls.c.position]})

    session_id: Mapped[str] = column_property(_calls.c.session_id, doc="The session in which it was made.")
    message_id: Mapped[int] = column_property(_calls.c.message_id, doc="The assistant message that made it.")
    position: Mapped[int] = column_property(_calls.c.position, doc="Its place among that message's calls, from 0.")
    call_id: Mapped[str | None] = column_property(_calls.c.call_id, doc="The model's id for it. Ids repeat.")
    name: Mapped[str | None] = column_property(_calls.c.name, doc="The tool; for a wrapper, the one inside.")
    arguments: Mapped[str | None] = column_property(_calls.c.arguments, doc="Text: usually JSON, but not always valid.")
    called: Mapped[datetime | None] = column_property(_calls.c.called, doc="When it was made, in UTC.")
    result_message_id: Mapped[int | None] = column_property(_calls.c.result_message_id, doc="None if unanswered.")
    result: Mapped[str | None] = column_property(_calls.c.result, doc="The text of the answer.")
    failed: Mapped[bool | None] = column_property(_calls.c.failed, doc="None unless the result says.")
    is_undone: Mapped[bool] = column_property(_calls.c.is_undone, doc="Whether its turn was taken back afterwards.")

    session: Mapped[HermesSession | None] = relationship(viewonly=True, doc="The session in which it was made.")
