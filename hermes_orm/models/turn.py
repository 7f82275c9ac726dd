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
    """One request and everything up to the next request, without copies. A compaction does not end a turn."""

    __table__ = _turns
    __mapper_args__ = derived_mapping(primary_key=[_turns.c.message_id], exclude_properties=["started_at"])

    message_id: Mapped[int] = column_property(_turns.c.message_id, doc="The id of its request's message.")
    session_id: Mapped[str] = column_property(_turns.c.session_id, doc="The session in which it began.")
    author: Mapped[str] = column_property(_turns.c.author, doc="Who wrote the request: 'person' or 'hermes'.")
    started: Mapped[datetime | None] = column_property(_turns.c.started, doc="The time of the request, in UTC.")
    ended: Mapped[datetime | None] = column_property(_turns.c.ended, doc="The time of its last row, in UTC.")
    duration: Mapped[float | None] = column_property(_turns.c.duration, doc="Seconds; None if the times cannot tell.")
    call_count: Mapped[int] = column_property(_turns.c.call_count, doc="The number of its tool calls.")
    failure_count: Mapped[int] = column_property(_turns.c.failure_count, doc="How many of its calls failed.")
    reply_message_id: Mapped[int | None] = column_property(
        _turns.c.reply_message_id, doc="The id of its final reply, if any."
    )
    is_undone: Mapped[bool] = column_property(_turns.c.is_undone, doc="Whether it was taken back afterwards.")
    skill: Mapped[str | None] = column_property(
        _turns.c.skill, doc="The skill that its request invoked, such as 'notes' for `/notes`."
    )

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
    """Keeps an attribute's name on an alias of the model, where SQLAlchemy would give it an anonymous one."""

    def __clause_element__(self) -> Any:
        return self.expressions[0].label(self.prop.key)


def _add_estimate(name: str, doc: str) -> None:
    """Add an estimate of spend to ``Turn``. If it were declared in the class, SQLAlchemy would list it first.

    The estimate is not a column of the model's subquery, so usage is shared out among the turns only when a statement
    selects it.
    """
    value = Fact(fact_tables.turn_spend.c[name], _turns.c.message_id).label(name)
    Turn.__mapper__.add_property(name, column_property(value, doc=doc, comparator_factory=_KeepsName))


_add_estimate("total_tokens", "An estimate of its share of the session's tokens, without its subagents'.")
_add_estimate("cost_usd", "An estimate of its share of the known cost; None if none of it has a price.")
