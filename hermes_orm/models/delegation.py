"""The ``async_delegations`` table."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING

from sqlalchemy.ext.hybrid import hybrid_property
from sqlalchemy.orm import Mapped, relationship

from ..rules.cells import JsonObject
from .attributes import json_attribute, time_attribute
from .base import Base, about, lazily, since, stored
from .times import Epoch

if TYPE_CHECKING:
    from .session import HermesSession


class AsyncDelegation(Base):
    """One dispatch of background subagents. This is a delivery queue: Hermes drops finished rows within days."""

    __tablename__ = "async_delegations"

    delegation_id: Mapped[str] = stored(since(21), "The dispatch's id.", primary_key=True, nullable=True)
    origin_session: Mapped[str] = stored(since(21), "A routing key: a gateway's session key, a session id or ''.")
    origin_ui_session_id: Mapped[str] = stored(
        since(21), "The id of the user interface's session, or ''.", default="''"
    )
    parent_session_id: Mapped[str | None] = stored(since(21), "The session that dispatched it, which may be gone.")
    state: Mapped[str] = stored(since(21), "'running' (which can be stale), 'completed', 'error' and others.")
    dispatched_at: Mapped[float] = stored(since(21), "Unix seconds of the dispatch.", Epoch)
    completed_at: Mapped[float | None] = stored(since(21), "Unix seconds of the end; None until then.", Epoch)
    updated_at: Mapped[float] = stored(since(21), "Unix seconds of the latest change.", Epoch)
    event_json: Mapped[str | None] = stored(since(21), "The completion event.", json=True, deferred=True)
    result_json: Mapped[str | None] = stored(since(21), "The result as JSON text; see `result`.", json=True)
    delivery_state: Mapped[str] = stored(since(21), "'pending', 'delivered' or 'dropped'.", default="'pending'")
    delivery_attempts: Mapped[int] = stored(since(21), "Tries at delivering the result.", default="0")
    delivered_at: Mapped[float | None] = stored(since(21), "Unix seconds of the delivery.", Epoch)
    owner_pid: Mapped[int | None] = stored(since(21), "The process that runs it.")
    owner_started_at: Mapped[int | None] = stored(since(21), "A fingerprint of that process, not a time.")
    task_json: Mapped[str | None] = stored(since(21), "The request as JSON text; see `task`.", json=True)
    owner_execution_id: Mapped[str | None] = stored(about(31), "The worker execution that owns it.")
    delivery_claim: Mapped[str | None] = stored(since(21), "The token of whoever is delivering it.")
    delivery_claimed_at: Mapped[float | None] = stored(since(21), "Unix seconds of that claim.", Epoch)
    origin_session_id: Mapped[str] = stored(
        lazily(23, until=30), "The session id that an API client gave, or ''.", default="''"
    )

    parent_session: Mapped[HermesSession | None] = relationship(
        primaryjoin="foreign(AsyncDelegation.parent_session_id) == HermesSession.id",
        back_populates="delegations",
        doc="The session that dispatched it.",
    )

    dispatched: hybrid_property[datetime | None] = time_attribute(
        "dispatched", "dispatched_at", "When it was dispatched, in UTC."
    )
    completed: hybrid_property[datetime | None] = time_attribute(
        "completed", "completed_at", "When it finished, in UTC."
    )
    task: hybrid_property[JsonObject | None] = json_attribute(
        "task", "task_json", "The request, with keys such as `goal`, `goals` and `model`."
    )
    result: hybrid_property[JsonObject | None] = json_attribute(
        "result", "result_json", "The result; None until there is one."
    )
