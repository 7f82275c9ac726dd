"""The ``session_model_usage`` table."""

from __future__ import annotations

from typing import TYPE_CHECKING

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped, relationship

from .base import Base, during, since, stored
from .times import Epoch

if TYPE_CHECKING:
    from .session import HermesSession


class SessionModelUsage(Base):
    """Hermes' own split of a session's spend. It overlaps the session's counters: add up ``Usage`` instead."""

    __tablename__ = "session_model_usage"

    session_id: Mapped[str] = stored(
        since(20), "The session that spent it.", ForeignKey("sessions.id", ondelete="CASCADE"), primary_key=True
    )
    model: Mapped[str] = stored(since(20), "The model, or 'unknown'.", primary_key=True)
    billing_provider: Mapped[str] = stored(since(20), "Who bills for it, or ''.", primary_key=True, default="''")
    billing_base_url: Mapped[str] = stored(since(20), "The endpoint, or ''.", primary_key=True, default="''")
    billing_mode: Mapped[str] = stored(during(20), "'subscription_included', or ''.", primary_key=True, default="''")
    task: Mapped[str] = stored(
        since(22), "'' for the main loop; else a side task, such as 'compression'.", primary_key=True, default="''"
    )
    api_call_count: Mapped[int] = stored(since(20), "Model calls.", default="0")
    input_tokens: Mapped[int] = stored(since(20), "Prompt tokens, without cache reads and writes.", default="0")
    output_tokens: Mapped[int] = stored(since(20), "Completion tokens, reasoning included.", default="0")
    cache_read_tokens: Mapped[int] = stored(since(20), "Prompt tokens read from the cache.", default="0")
    cache_write_tokens: Mapped[int] = stored(since(20), "Prompt tokens written to the cache.", default="0")
    reasoning_tokens: Mapped[int] = stored(since(20), "The part of the output that was reasoning.", default="0")
    estimated_cost_usd: Mapped[float] = stored(since(20), "Sum of estimates. An unpriced call adds 0.", default="0")
    actual_cost_usd: Mapped[float] = stored(during(20), "Billed cost; 0 when there is no bill.", default="0")
    cost_status: Mapped[str | None] = stored(during(20), "How the latest call was priced; None for side tasks.")
    cost_source: Mapped[str | None] = stored(during(20), "Where the latest price came from.")
    first_seen: Mapped[float | None] = stored(since(20), "Unix seconds of the first call.", Epoch)
    last_seen: Mapped[float | None] = stored(since(20), "Unix seconds of the latest call.", Epoch)

    session: Mapped[HermesSession | None] = relationship(back_populates="model_usage", doc="The session that spent it.")
