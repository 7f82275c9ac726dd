"""The derived model of spend."""

from __future__ import annotations

from sqlalchemy import ForeignKeyConstraint
from sqlalchemy.orm import Mapped, relationship

from . import fact_tables
from .base import Base, derived_mapping
from .session import HermesSession

fact_tables.usage.append_constraint(ForeignKeyConstraint(["session_id"], [HermesSession.__table__.c.id]))


class Usage(Base):
    """What one session spent on one model, route and task. Each token is in exactly one row, on every schema."""

    __table__ = fact_tables.usage
    __mapper_args__ = derived_mapping(exclude_properties=fact_tables.INTERNAL_USAGE_COLUMNS)

    id: Mapped[int]
    session_id: Mapped[str]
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

    session: Mapped[HermesSession | None] = relationship(viewonly=True, doc="The session that spent it.")
