"""A session: its relationships, and what its columns mean."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, ColumnElement, Text, case, event, func, inspect, select, type_coerce
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, relationship

from ..errors import HermesError
from ..rules import unix_times
from ..rules.cells import JsonObject, json_object
from . import fact_tables, sql
from .attributes import add_fact, deferred_attribute, fact_attribute, time_attribute
from .base import Base
from .binding import Binding
from .delegation import AsyncDelegation
from .loading import fact_of, fetch
from .message import Message
from .model_usage import SessionModelUsage
from .prompt import SystemPrompt
from .session_columns import SessionColumns
from .sql import Fact, constant
from .times import Epoch, Seconds, from_seconds, valid_time

if TYPE_CHECKING:
    from .conversation import Conversation
    from .tool_call import ToolCall
    from .turn import Turn
    from .usage import Usage

_facts = fact_tables.sessions.c


class HermesSession(SessionColumns, Base):
    """One session, as Hermes recorded it. Compression can spread one conversation over several."""

    __tablename__ = "sessions"

    messages: Mapped[list[Message]] = relationship(
        back_populates="session", order_by=Message.id, doc="All its rows by id, with copies and undone ones."
    )
    parent: Mapped[HermesSession | None] = relationship(
        back_populates="children", remote_side="HermesSession.id", doc="The session that it came from."
    )
    children: Mapped[list[HermesSession]] = relationship(
        back_populates="parent",
        order_by="(HermesSession.started_at, HermesSession.id)",
        doc="Its continuations, branches, resets and delegates.",
    )
    model_usage: Mapped[list[SessionModelUsage]] = relationship(
        back_populates="session",
        order_by=(SessionModelUsage.task, SessionModelUsage.model),
        doc="Hermes' own split of its spend.",
    )
    delegations: Mapped[list[AsyncDelegation]] = relationship(
        primaryjoin="HermesSession.id == foreign(AsyncDelegation.parent_session_id)",
        back_populates="parent_session",
        order_by=AsyncDelegation.dispatched_at,
        doc="The background work that it dispatched.",
    )
    usage: Mapped[list[Usage]] = relationship(
        viewonly=True,
        order_by="(Usage.task, Usage.from_counters, Usage.model, Usage.provider, Usage.id)",
        doc="What it spent, with each token counted once.",
    )
    turns: Mapped[list[Turn]] = relationship(viewonly=True, order_by="Turn.message_id", doc="The turns begun in it.")
    tool_calls: Mapped[list[ToolCall]] = relationship(
        viewonly=True, order_by="(ToolCall.message_id, ToolCall.position)", doc="Its tool calls, without copies."
    )

    if TYPE_CHECKING:
        conversation: Mapped[Conversation]

    @hybrid_property
    def started(self) -> datetime | None:
        """When it began, in UTC. If Hermes' recovery left `started_at` at 0, the time of its first message."""
        return unix_times.to_datetime(self._start())

    @started.inplace.expression
    @classmethod
    def _started(cls) -> ColumnElement[datetime | None]:
        return from_seconds(start_of(cls)).label("started")

    ended: hybrid_property[datetime | None] = time_attribute(
        "ended", "ended_at", "When it ended, in UTC. None does not prove that it is still running."
    )

    @deferred_attribute
    def last_active(self) -> datetime | None:
        """The time of its latest message or heartbeat, else its start."""
        return unix_times.to_datetime(fact_of(self, fact_tables.activity.c.last_active_at))

    @hybrid_property
    def duration(self) -> float | None:
        """Seconds from start to end. None without both, or if the clock ran backwards."""
        return unix_times.elapsed(self._start(), unix_times.valid_seconds(self.ended_at))

    @duration.inplace.expression
    @classmethod
    def _duration(cls) -> ColumnElement[Any]:
        seconds = valid_time(cls.ended_at) - start_of(cls)
        return type_coerce(case((seconds >= constant(0), seconds)), Seconds).label("duration")

    @hybrid_property
    def config(self) -> JsonObject:
        """The decoded `model_config`; empty if there is none or it is unreadable."""
        return json_object(self.model_config) or {}

    @config.inplace.expression
    @classmethod
    def _config(cls) -> ColumnElement[JsonObject]:
        return func.coalesce(sql.json_object(cls.model_config), constant("{}"), type_=JSON).label("config")

    @hybrid_property
    def prompt(self) -> str | None:
        """Its latest system prompt, wherever this schema keeps it."""
        found: str | None = self._fetch(HermesSession.prompt)
        return found

    @prompt.inplace.expression
    @classmethod
    def _prompt(cls) -> ColumnElement[Any]:
        prompts = SystemPrompt.__table__.alias()
        shared = select(prompts.c.prompt).where(prompts.c.hash == cls.system_prompt_hash).correlate_except(prompts)
        return func.coalesce(shared.scalar_subquery(), cls.system_prompt).cast(Text).label("prompt")

    lineage_kind: hybrid_property[str] = fact_attribute(
        _facts.lineage_kind, "'root', 'compression', 'branch', 'reset' or 'delegate'."
    )
    conversation_id: hybrid_property[str] = fact_attribute(
        _facts.conversation_id, "The first session of its conversation, found through compression links."
    )
    task_root_id: hybrid_property[str] = fact_attribute(
        _facts.task_root_id,
        "The session that began the task, found through compression and delegate links. A branch begins a new task.",
    )
    owner_id: hybrid_property[str | None] = fact_attribute(
        _facts.owner_id, "Its `user_id`, else that of its nearest ancestor that has one."
    )
    cron_job: hybrid_property[str | None] = fact_attribute(
        _facts.cron_job, "The id of the scheduled job that it, or an ancestor, is a run of."
    )
    project: hybrid_property[str | None] = fact_attribute(
        _facts.project,
        "Its repository's root, else its working directory, else that of its nearest ancestor that has one.",
    )
    chat: hybrid_property[str | None] = fact_attribute(
        _facts.chat, "Its `chat_id`, else that of its nearest ancestor that has one."
    )
    kanban_task: hybrid_property[str | None] = fact_attribute(
        _facts.kanban_task, "The id of the kanban task that it, or an ancestor, was started for."
    )
    origin: hybrid_property[str] = fact_attribute(
        _facts.origin, "The name of the profile whose file holds it; in a warehouse, the origin that first sent it."
    )
    profile: hybrid_property[str] = fact_attribute(
        _facts.profile,
        "The profile that it ran for: from its `session_key` or `profile_name`, else an ancestor's, else its file's.",
    )
    is_shared: hybrid_property[bool | None] = fact_attribute(
        _facts.is_shared,
        "Whether several people write in it; None if unknown. All its spend still counts as `owner_id`'s.",
    )
    total_tokens: hybrid_property[int] = fact_attribute(
        _facts.total_tokens, "The tokens of its own `Usage`, without its subagents'."
    )
    cost_usd: hybrid_property[float | None] = fact_attribute(
        _facts.cost_usd, "The known cost of its own `Usage`; None if none of it has a price."
    )
    compaction_count: hybrid_property[int] = fact_attribute(
        fact_tables.activity.c.compaction_count,
        "The number of compactions whose summary first appears in it, alone or merged into another row.",
    )

    @property
    def binding(self) -> Binding:
        """Its ties to a chat, a user and a profile, as one frozen record."""
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Binding)}
        blank: dict[str, Any] = {name: None for name, value in values.items() if value == ""}
        return Binding(**values | blank)

    def _start(self) -> float | None:
        stored = unix_times.valid_seconds(self.started_at)
        return stored if stored != 0 else unix_times.valid_seconds(self._fetch(start_of(HermesSession)))

    def _fetch(self, expression: Any) -> Any:
        return fetch(self, select(expression).where(HermesSession.id == self.id)).scalar()


def start_of(session: Any) -> ColumnElement[float]:
    """When a session began, in seconds. ``session`` is the model, an alias of it, or its table's columns."""
    rows = Message.__table__.alias()
    sent = valid_time(rows.c.timestamp)
    first = select(func.min(sent)).where(rows.c.session_id == session.id, sent > constant(0)).correlate_except(rows)
    stored = valid_time(session.started_at)
    recovered = sql.OneFileOrEveryProfile(first.scalar_subquery(), Fact(fact_tables.sessions.c.started_at, session.id))
    in_a_file = case((stored == constant(0), recovered), else_=stored)
    return type_coerce(sql.FileOrWarehouse(in_a_file, Fact(fact_tables.sessions.c.started_at, session.id)), Epoch)


def _add_facts() -> None:
    key = HermesSession.id.expression  # A joined load adapts criteria only where they name the mapped attribute.
    lineage = ("lineage_kind", "conversation_id", "task_root_id", "owner_id", "cron_job")
    names = (*lineage, "project", "chat", "kanban_task", "origin", "profile", "is_shared", "total_tokens", "cost_usd")
    values: dict[str, ColumnElement[Any]] = {name: Fact(fact_tables.sessions.c[name], key) for name in names}
    values["compaction_count"] = Fact(fact_tables.activity.c.compaction_count, key)
    values["last_active"] = from_seconds(Fact(fact_tables.activity.c.last_active_at, key))
    for name, value in values.items():
        add_fact(HermesSession, name, value)


_add_facts()


@event.listens_for(HermesSession.usage, "init_collection")
def _load_total_tokens(session: HermesSession, *_collection: object) -> None:
    """Load ``total_tokens`` together with ``usage``, so that it can be read after the Session has closed.

    Adding up the loaded list would be wrong, because loader criteria can filter that list.
    """
    if inspect(session).persistent:
        with suppress(HermesError):  # If Hermes has deleted the session, raise only when the total is asked for.
            _ = session.total_tokens
