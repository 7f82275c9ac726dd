"""A session: its relationships, and what its columns mean."""

from __future__ import annotations

from dataclasses import fields
from datetime import datetime
from typing import TYPE_CHECKING, Any

from sqlalchemy import JSON, REAL, ColumnElement, Integer, Text, case, column, func, select, table, type_coerce
from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, relationship

from ..decoding import times
from ..decoding.cells import JsonObject, as_text, json_object
from . import sql
from .base import Base
from .binding import Binding
from .delegation import AsyncDelegation
from .message import Message
from .model_usage import SessionModelUsage
from .prompt import SystemPrompt
from .session_columns import SessionColumns
from .sql import constant
from .times import Seconds, from_seconds, instant, valid

if TYPE_CHECKING:
    from .tool_call import ToolCall
    from .usage import Usage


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
    usage: Mapped[list[Usage]] = relationship(viewonly=True, order_by="Usage.id", doc="What it spent, each token once.")
    tool_calls: Mapped[list[ToolCall]] = relationship(
        viewonly=True, order_by="(ToolCall.message_id, ToolCall.position)", doc="The calls made in it, each once."
    )

    @hybrid_property
    def started(self) -> datetime | None:
        """When it began, in UTC."""
        return times.to_datetime(self.started_at)

    @started.inplace.expression
    @classmethod
    def _started(cls) -> ColumnElement[datetime | None]:
        return instant(cls.started_at).label("started")

    @hybrid_property
    def ended(self) -> datetime | None:
        """When it ended, in UTC. None does not prove that it is still running."""
        return times.to_datetime(self.ended_at)

    @ended.inplace.expression
    @classmethod
    def _ended(cls) -> ColumnElement[datetime | None]:
        return instant(cls.ended_at).label("ended")

    @hybrid_property
    def last_active(self) -> datetime | None:
        """The time of its latest message or heartbeat, else its start."""
        found: datetime | None = sql.fetch(self, "last_active")
        return found

    @last_active.inplace.expression
    @classmethod
    def _last_active(cls) -> ColumnElement[datetime | None]:
        rows = Message.__table__.alias()
        heartbeat = func.coalesce(valid(cls.last_activity_at), constant(-1))
        query = select(func.max(valid(rows.c.timestamp))).where(rows.c.session_id == cls.id).correlate_except(rows)
        latest = func.nullif(func.max(func.coalesce(query.scalar_subquery(), constant(-1)), heartbeat), constant(-1))
        return from_seconds(func.coalesce(latest, valid(cls.started_at))).label("last_active")

    @hybrid_property
    def duration(self) -> float | None:
        """Seconds from start to end. None without both, or if the clock ran backwards."""
        return times.duration(self.started_at, self.ended_at)

    @duration.inplace.expression
    @classmethod
    def _duration(cls) -> ColumnElement[Any]:
        seconds = valid(cls.ended_at) - valid(cls.started_at)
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
        found: str | None = sql.fetch(self, "prompt")
        return found

    @prompt.inplace.expression
    @classmethod
    def _prompt(cls) -> ColumnElement[Any]:
        prompts = SystemPrompt.__table__.alias()
        shared = select(prompts.c.prompt).where(prompts.c.hash == cls.system_prompt_hash).correlate_except(prompts)
        return func.coalesce(shared.scalar_subquery(), cls.system_prompt).cast(Text).label("prompt")

    def _lineage(self, field: str) -> Any:
        return as_text(
            sql.call(self, f"hermes_{field}", self.id if isinstance(self.id, bytes) else f"{self.id}".encode())
        )

    @hybrid_property
    def lineage_kind(self) -> str:
        """'root', 'compression', 'branch', 'reset' or 'delegate'."""
        return str(self._lineage("lineage_kind"))

    @lineage_kind.inplace.expression
    @classmethod
    def _lineage_kind(cls) -> ColumnElement[str]:
        return sql.lineage("lineage_kind", cls.id).label("lineage_kind")

    @hybrid_property
    def conversation_id(self) -> str:
        """The first session of its conversation, found through compression links."""
        return str(self._lineage("conversation_id"))

    @conversation_id.inplace.expression
    @classmethod
    def _conversation_id(cls) -> ColumnElement[str]:
        return sql.lineage("conversation_id", cls.id).label("conversation_id")

    @hybrid_property
    def task_root_id(self) -> str:
        """The session that began the task, found through compression and delegate links. A branch is its own."""
        return str(self._lineage("task_root_id"))

    @task_root_id.inplace.expression
    @classmethod
    def _task_root_id(cls) -> ColumnElement[str]:
        return sql.lineage("task_root_id", cls.id).label("task_root_id")

    @hybrid_property
    def owner_id(self) -> str | None:
        """Its `user_id`, else that of its nearest ancestor that has one."""
        return as_text(self._lineage("owner_id"))

    @owner_id.inplace.expression
    @classmethod
    def _owner_id(cls) -> ColumnElement[str | None]:
        return sql.lineage("owner_id", cls.id).label("owner_id")

    @hybrid_property
    def cron_job(self) -> str | None:
        """The id of the scheduled job that it, or an ancestor, is a run of."""
        return as_text(self._lineage("cron_job"))

    @cron_job.inplace.expression
    @classmethod
    def _cron_job(cls) -> ColumnElement[str | None]:
        return sql.lineage("cron_job", cls.id).label("cron_job")

    @hybrid_property
    def total_tokens(self) -> int:
        """The tokens of its own `Usage`, without its subagents'."""
        return sum(row.total_tokens for row in self.usage)

    @total_tokens.inplace.expression
    @classmethod
    def _total_tokens(cls) -> ColumnElement[int]:
        return func.coalesce(_spent(cls.id, "total_tokens"), constant(0)).label("total_tokens")

    @hybrid_property
    def cost_usd(self) -> float | None:
        """The known cost of its own `Usage`; None if none of it has a price."""
        found: float | None = sql.fetch(self, "cost_usd")
        return found

    @cost_usd.inplace.expression
    @classmethod
    def _cost_usd(cls) -> ColumnElement[float | None]:
        return _spent(cls.id, "cost_usd").label("cost_usd")

    @property
    def binding(self) -> Binding:
        """Its ties to a chat, a user and a profile, as one frozen record."""
        values: dict[str, Any] = {field.name: getattr(self, field.name) for field in fields(Binding)}
        blank: dict[str, Any] = {name: None for name, value in values.items() if value == ""}
        return Binding(**values | blank)


def _spent(session_id: Any, figure: str) -> ColumnElement[Any]:
    columns = column("session_id", Text), column("total_tokens", Integer), column("cost_usd", REAL)
    rows = table(sql.USAGE_TABLE, *columns, schema="main").alias()  # Whole rows, also where usage_by shares them.
    total = select(func.sum(rows.c[figure])).where(rows.c.session_id == session_id).correlate_except(rows)
    return sql.per_row(session_id, total)
