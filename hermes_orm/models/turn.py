"""The derived model of turns."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import ForeignKeyConstraint, select, type_coerce
from sqlalchemy.orm import ColumnProperty, Mapped, column_property, relationship

from . import fact_tables
from .base import Base, derived_mapping
from .message import Message
from .session import HermesSession
from .sql import Fact
from .times import Seconds, from_seconds
from .tool_call import ToolCall

fact_tables.turns.append_constraint(ForeignKeyConstraint(["session_id"], [HermesSession.__table__.c.id]))
_facts = fact_tables.turns.c
_turns = select(
    _facts.message_id,
    _facts.session_id,
    _facts.author,
    from_seconds(_facts.started_at).label("started"),
    from_seconds(_facts.ended_at).label("ended"),
    type_coerce(_facts.duration, Seconds).label("duration"),
    _facts.call_count,
    _facts.failure_count,
    _facts.reply_message_id,
    _facts.is_undone,
    _facts.skill,
    _facts.started_at,
).subquery("hermes_orm_turn")


class Turn(Base):
    """One request and everything up to the next, each once. It runs on across a compaction."""

    __table__ = _turns
    __mapper_args__ = derived_mapping(primary_key=[_turns.c.message_id], exclude_properties=["started_at"])

    message_id: Mapped[int] = column_property(_turns.c.message_id, doc="The row of its request.")
    session_id: Mapped[str] = column_property(_turns.c.session_id, doc="The session in which it began.")
    author: Mapped[str] = column_property(_turns.c.author, doc="Of the request: 'person' or 'hermes'.")
    started: Mapped[datetime | None] = column_property(_turns.c.started, doc="The time of the request, in UTC.")
    ended: Mapped[datetime | None] = column_property(_turns.c.ended, doc="The time of its last row, in UTC.")
    duration: Mapped[float | None] = column_property(_turns.c.duration, doc="Seconds; None if the times cannot tell.")
    call_count: Mapped[int] = column_property(_turns.c.call_count, doc="Its tool calls.")
    failure_count: Mapped[int] = column_property(_turns.c.failure_count, doc="Those of them that failed.")
    reply_message_id: Mapped[int | None] = column_property(_turns.c.reply_message_id, doc="None without a final reply.")
    is_undone: Mapped[bool] = column_property(_turns.c.is_undone, doc="Whether it was taken back afterwards.")
    skill: Mapped[str | None] = column_property(_turns.c.skill, doc="The skill that its request invoked: 'notes'.")

    session: Mapped[HermesSession | None] = relationship(viewonly=True, doc="The session in which it began.")
    request: Mapped[Message] = relationship(
        primaryjoin="foreign(Turn.message_id) == Message.id", viewonly=True, doc="The message that began it."
    )
    reply: Mapped[Message | None] = relationship(
        primaryjoin="foreign(Turn.reply_message_id) == Message.id", viewonly=True, doc="The model's final reply."
    )
    tool_calls: Mapped[list[ToolCall]] = relationship(
        primaryjoin="Turn.message_id == foreign(ToolCall.turn_id)",
        order_by=(ToolCall.message_id, ToolCall.position),
        viewonly=True,
        doc="The calls made in it.",
    )

    if TYPE_CHECKING:
        total_tokens: Mapped[int]
        cost_usd: Mapped[float | None]


class _KeepsName(ColumnProperty.Comparator[Any]):
    """On an alias of the model, SQLAlchemy would give an expression an anonymous name."""

    def __clause_element__(self) -> Any:
        return self.expressions[0].label(self.prop.key)


def _add_estimate(name: str, doc: str) -> None:
    """In the body of the class, SQLAlchemy would put it before the other columns.

    It is no part of the model's table, so only a statement that selects it has usage shared out among the turns.
    """
    value = Fact(fact_tables.turn_spend.c[name], _turns.c.message_id).label(name)
    Turn.__mapper__.add_property(name, column_property(value, doc=doc, comparator_factory=_KeepsName))


_add_estimate("total_tokens", "An estimate: the shares of usage that fall in it, without its subagents'.")
_add_estimate("cost_usd", "An estimate: the known cost of those shares; None if none has a price.")
