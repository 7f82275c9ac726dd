"""The derived model of tool calls."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ColumnElement, ForeignKeyConstraint, Text, case, func, literal_column, select, type_coerce
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, column_property, relationship

from ..rules.cells import JsonObject
from . import fact_tables, sql
from .attributes import json_attribute
from .base import Base, derived_mapping
from .message import Message
from .session import HermesSession
from .times import Seconds, from_seconds

if TYPE_CHECKING:
    from .turn import Turn

fact_tables.calls.append_constraint(ForeignKeyConstraint(["session_id"], [HermesSession.__table__.c.id]))
_facts = fact_tables.calls.c
_row = Message.__table__.alias("hermes_orm_row")


def _text_column(
    name: str, rowid: ColumnElement[int], value: ColumnElement[Any], stored: sql.WarehouseColumn
) -> ColumnElement[Any]:
    """Make the column ``arguments`` or ``result``. Facts hold no text, so it is read when a statement asks for it.

    In one file, ``value`` is read from the message at ``rowid``. With ``profile="*"``, a SQL function fetches the text
    from a profile's snapshot. In a warehouse, it is the column ``stored``.
    """
    found = select(value).where(literal_column(f"{_row.name}.rowid") == rowid)
    from_a_profile = func.hermes_kept_call(sql.constant(name), _facts.message_id, _facts.position)
    in_a_file = sql.OneFileOrEveryProfile(
        found.correlate_except(_row).scalar_subquery(), case((rowid.is_not(None), from_a_profile))
    )
    return sql.FileOrWarehouse(in_a_file, stored).label(name)


_arguments = func.hermes_call_arguments(sql.blob(_row.c.tool_calls), _facts.position, type_=Text)
_result = func.hermes_text(sql.constant("tool"), sql.blob(_row.c.content), sql.constant(0), type_=Text)
# This select has no join or GROUP BY, so SQLite works out only the columns that a query asks for.
_calls = select(
    _facts.session_id,
    _facts.message_id,
    _facts.position,
    _facts.call_id,
    _facts.name,
    _text_column(
        "arguments",
        _facts.message_row,
        _arguments,
        sql.WarehouseColumn(fact_tables.calls.name, "arguments", _facts.message_id),
    ),
    from_seconds(_facts.called_at).label("called"),
    _facts.result_message_id,
    _text_column(
        "result", _facts.result_row, _result, sql.WarehouseColumn("messages", "content", _facts.result_message_id)
    ),
    _facts.failed,
    _facts.is_undone,
    type_coerce(_facts.duration, Seconds).label("duration"),
    _facts.turn_id,
    _facts.skill,
    _facts.called_at,
).subquery("hermes_orm_call")


class ToolCall(Base):
    """One tool call that was really made. Calls in undone turns count, and calls in copied messages do not."""

    __table__ = _calls
    __mapper_args__ = derived_mapping(
        primary_key=[_calls.c.message_id, _calls.c.position], exclude_properties=["called_at"]
    )

    session_id: Mapped[str] = column_property(_calls.c.session_id, doc="The session in which it was made.")
    message_id: Mapped[int] = column_property(_calls.c.message_id, doc="The assistant message that made it.")
    position: Mapped[int] = column_property(_calls.c.position, doc="Its place among that message's calls, from 0.")
    call_id: Mapped[str | None] = column_property(_calls.c.call_id, doc="The model's id for it, not unique.")
    name: Mapped[str | None] = column_property(
        _calls.c.name, doc="The tool. If the call went through a wrapper tool, the tool inside."
    )
    arguments: Mapped[str | None] = column_property(_calls.c.arguments, doc="Text: usually JSON, but not always valid.")
    called: Mapped[datetime | None] = column_property(_calls.c.called, doc="When it was made, in UTC.")
    result_message_id: Mapped[int | None] = column_property(
        _calls.c.result_message_id, doc="The message that holds its result; None if unanswered."
    )
    result: Mapped[str | None] = column_property(_calls.c.result, doc="The text of its result.")
    failed: Mapped[bool | None] = column_property(
        _calls.c.failed, doc="Whether it failed; None if its result does not say."
    )
    is_undone: Mapped[bool] = column_property(_calls.c.is_undone, doc="Whether its turn was taken back afterwards.")
    duration: Mapped[float | None] = column_property(
        _calls.c.duration,
        doc="Seconds to its result. For a later call of one reply, that can include the earlier ones.",
    )
    turn_id: Mapped[int | None] = column_property(_calls.c.turn_id, doc="The `message_id` of its turn.")
    skill: Mapped[str | None] = column_property(_calls.c.skill, doc="The skill that the model loaded with it.")

    session: Mapped[HermesSession | None] = relationship(viewonly=True, doc="The session in which it was made.")
    turn: Mapped[Turn | None] = relationship(
        primaryjoin="foreign(ToolCall.turn_id) == Turn.message_id", viewonly=True, doc="The turn in which it was made."
    )

    args: hybrid_property[JsonObject | None] = json_attribute(
        "args", "arguments", "The decoded arguments; None if they are not a JSON object."
    )
