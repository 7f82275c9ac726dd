"""The warehouse's tables. ``revisions/`` creates them, and a test holds the two together."""

from __future__ import annotations

from datetime import UTC, datetime
from typing import Any, ClassVar

from sqlalchemy import BigInteger, DateTime, Dialect, Double, Text, TypeDecorator, inspect
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from ...decoding.times import to_utc


class UtcTime(TypeDecorator[datetime]):
    """An aware time in UTC, also on SQLite, which keeps no zone."""

    impl = DateTime(timezone=True)
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and to_utc(value)

    def process_result_value(self, value: datetime | None, dialect: Dialect) -> datetime | None:
        return value and to_utc(value, UTC)


class WarehouseBase(DeclarativeBase):
    """Base of the warehouse's models."""

    type_annotation_map: ClassVar[dict[Any, Any]] = {str: Text, int: BigInteger, float: Double, datetime: UtcTime}

    def __repr__(self) -> str:
        return f"<{type(self).__name__} {inspect(self).identity}>"


class WarehouseSession(WarehouseBase):
    """One session. ``title`` is filled only by a sync with ``content``."""

    __tablename__ = "hermes_sessions"

    origin: Mapped[str] = mapped_column(primary_key=True, doc="A profile on a host.")
    id: Mapped[str] = mapped_column(primary_key=True)
    source: Mapped[str | None]
    model: Mapped[str | None]
    user_id: Mapped[str | None]
    owner_id: Mapped[str | None]
    parent_session_id: Mapped[str | None]
    lineage_kind: Mapped[str | None]
    conversation_id: Mapped[str | None]
    task_root_id: Mapped[str | None]
    cron_job: Mapped[str | None]
    started: Mapped[datetime | None]
    ended: Mapped[datetime | None]
    last_active: Mapped[datetime | None]
    duration: Mapped[float | None]
    end_reason: Mapped[str | None]
    total_tokens: Mapped[int | None]
    cost_usd: Mapped[float | None]
    title: Mapped[str | None]
    fingerprint: Mapped[str] = mapped_column(doc="A digest by which the next sync sees whether it changed.")


class _OfSession:
    origin: Mapped[str] = mapped_column(primary_key=True, sort_order=-1, doc="A profile on a host.")
    session_id: Mapped[str] = mapped_column(primary_key=True, sort_order=-1)
    ordinal: Mapped[int] = mapped_column(primary_key=True, sort_order=-1, doc="Its place in the session, from 0.")


class WarehouseUsage(_OfSession, WarehouseBase):
    """One row of ``Usage``."""

    __tablename__ = "hermes_usage"

    model: Mapped[str]
    provider: Mapped[str]
    task: Mapped[str]
    api_calls: Mapped[int]
    input_tokens: Mapped[int]
    output_tokens: Mapped[int]
    cache_read_tokens: Mapped[int]
    cache_write_tokens: Mapped[int]
    reasoning_tokens: Mapped[int]
    total_tokens: Mapped[int]
    cost_usd: Mapped[float | None]
    cost_basis: Mapped[str]
    from_counters: Mapped[bool]


class WarehouseToolCall(_OfSession, WarehouseBase):
    """One ``ToolCall``. ``arguments`` and ``result`` are filled only by a sync with ``content``."""

    __tablename__ = "hermes_tool_calls"

    message_id: Mapped[int | None]
    position: Mapped[int]
    call_id: Mapped[str | None]
    name: Mapped[str | None]
    called: Mapped[datetime | None]
    result_message_id: Mapped[int | None]
    failed: Mapped[bool | None]
    is_undone: Mapped[bool]
    arguments: Mapped[str | None]
    result: Mapped[str | None]


class WarehouseMessage(_OfSession, WarehouseBase):
    """One message of ``queries.history()``. ``text`` is filled only by a sync with ``content``."""

    __tablename__ = "hermes_messages"

    id: Mapped[int | None]
    role: Mapped[str | None]
    sent: Mapped[datetime | None]
    tool_call_id: Mapped[str | None]
    tool_name: Mapped[str | None]
    finish_reason: Mapped[str | None]
    text: Mapped[str | None]
