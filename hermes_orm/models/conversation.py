"""The derived model of conversations."""

from __future__ import annotations

from datetime import datetime
from typing import Any

from sqlalchemy import ColumnElement, ScalarSelect, Text, cast, func, select
from sqlalchemy.orm import Mapped, column_property, relationship

from . import fact_tables
from .base import Base, derived_mapping
from .scope import is_allowed
from .session import HermesSession
from .sql import Fact, Incidental, constant, total
from .times import from_seconds
from .turn import Turn

_first_segment = HermesSession.__table__.alias("hermes_orm_first")
_segment = fact_tables.sessions.alias("hermes_orm_segment")
_link = fact_tables.sessions.alias("hermes_orm_link")  # Says which conversation each session belongs to.


def _over_segments(value: ColumnElement[Any]) -> ScalarSelect[Any]:
    found = select(value).where(_segment.c.conversation_id == cast(_first_segment.c.id, Text))
    return found.correlate_except(_segment).scalar_subquery()


def _first_segment_fact(name: str) -> ColumnElement[Any]:
    return Fact(fact_tables.sessions.c[name], _first_segment.c.id)


def title_of(conversation_id: Any) -> ColumnElement[str | None]:
    """A conversation's title is that of its newest segment that has one."""
    stored = HermesSession.__table__.alias("hermes_orm_titled")
    titles = (
        select(stored.c.title)
        .join_from(_segment, stored, stored.c.id == _segment.c.id)
        .where(_segment.c.conversation_id == conversation_id, func.length(stored.c.title) > constant(0))
        .order_by(_segment.c.depth.desc(), _segment.c.started_at.desc().nulls_last())
    )
    return Incidental(titles.limit(1).correlate_except(_segment, stored).scalar_subquery())


_activity = fact_tables.activity.c
# This select has no join or GROUP BY, so the database can merge it into the query that uses it, and then works out only
# the rows and columns that the query asks for.
_conversations = (
    select(
        _first_segment.c.id,
        title_of(cast(_first_segment.c.id, Text)).label("title"),
        *(_first_segment_fact(name).label(name) for name in ("source", "lineage_kind", "owner_id", "project", "chat")),
        *(_first_segment_fact(name).label(name) for name in ("cron_job", "origin")),
        from_seconds(_first_segment_fact("started_at")).label("started"),
        _over_segments(from_seconds(func.max(Fact(_activity.last_active_at, _segment.c.id)))).label("last_active"),
        _over_segments(total(Fact(_activity.messages, _segment.c.id))).label("message_count"),
        _over_segments(total(_segment.c.total_tokens)).label("total_tokens"),
        _over_segments(total(_segment.c.unpriced_tokens)).label("unpriced_tokens"),
        _over_segments(func.sum(_segment.c.cost_usd)).label("cost_usd"),
        _first_segment_fact("task_cost_usd").label("task_cost_usd"),
    )
    .where(_first_segment_fact("lineage_kind") != constant("compression"), is_allowed(_first_segment.c.id))
    .subquery("hermes_orm_conversations")
)
_c = _conversations.c


class Conversation(Base):
    """One conversation, over all its segments: the sessions that compression has chained. A subagent has its own."""

    __table__ = _conversations
    __mapper_args__ = derived_mapping(primary_key=[_c.id])

    id: Mapped[str] = column_property(_c.id, doc="The id of its first segment.")
    title: Mapped[str | None] = column_property(_c.title, doc="The newest title among its segments.")
    source: Mapped[str] = column_property(_c.source, doc="Where it began, such as 'cli' or 'slack'.")
    lineage_kind: Mapped[str] = column_property(_c.lineage_kind, doc="'root', 'branch', 'reset' or 'delegate'.")
    owner_id: Mapped[str | None] = column_property(_c.owner_id, doc="The `owner_id` of its first segment.")
    project: Mapped[str | None] = column_property(_c.project, doc="The `project` of its first segment.")
    chat: Mapped[str | None] = column_property(_c.chat, doc="The `chat` of its first segment.")
    cron_job: Mapped[str | None] = column_property(_c.cron_job, doc="The `cron_job` of its first segment.")
    origin: Mapped[str] = column_property(_c.origin, doc="The `origin` of its first segment.")
    started: Mapped[datetime | None] = column_property(_c.started, doc="When it began, in UTC.")
    last_active: Mapped[datetime | None] = column_property(_c.last_active, doc="When any segment was last active.")
    message_count: Mapped[int] = column_property(
        _c.message_count, doc="Its messages in `queries.history()`, so without copies."
    )
    total_tokens: Mapped[int] = column_property(_c.total_tokens, doc="Its tokens, without its subagents'.")
    unpriced_tokens: Mapped[int] = column_property(_c.unpriced_tokens, doc="Its tokens whose cost is unknown.")
    cost_usd: Mapped[float | None] = column_property(_c.cost_usd, doc="Its known cost; None if nothing has a price.")
    task_cost_usd: Mapped[float | None] = column_property(_c.task_cost_usd, doc="Its cost plus its subagents'.")

    sessions: Mapped[list[HermesSession]] = relationship(
        secondary=_link,
        primaryjoin=_c.id == _link.c.conversation_id,
        secondaryjoin=_link.c.id == HermesSession.__table__.c.id,
        foreign_keys=[_link.c.conversation_id, _link.c.id],
        order_by=(_link.c.depth, _link.c.started_at, _link.c.id),
        viewonly=True,
        doc="Its segments, from the first.",
    )
    turns: Mapped[list[Turn]] = relationship(
        secondary=_link,
        primaryjoin=_c.id == _link.c.conversation_id,
        secondaryjoin=_link.c.id == Turn.__table__.c.session_id,
        foreign_keys=[_link.c.conversation_id, _link.c.id],
        order_by=(Turn.started, Turn.message_id),
        viewonly=True,
        doc="The turns of all its segments, oldest first.",
    )


# This relationship has an alias of its own, so that one statement can join along both it and ``Conversation.sessions``.
_own_link = fact_tables.sessions.alias("hermes_orm_own_link")
HermesSession.conversation = relationship(
    Conversation,
    secondary=_own_link,
    primaryjoin=HermesSession.__table__.c.id == _own_link.c.id,
    secondaryjoin=_own_link.c.conversation_id == _c.id,
    foreign_keys=[_own_link.c.conversation_id, _own_link.c.id],
    uselist=False,
    viewonly=True,
    doc="The conversation of which it is a segment.",
)
