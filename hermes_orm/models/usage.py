"""The derived model of spend. ``derived.usage`` fills its table when a copy is opened."""

from __future__ import annotations

from sqlalchemy import REAL, Boolean, Column, ForeignKey, Integer, MetaData, Table, Text
from sqlalchemy.orm import Mapped, relationship

from .base import Base
from .session import HermesSession
from .sql import USAGE_TABLE

TOKENS = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens")
COUNTERS = ("api_calls", *TOKENS, "reasoning_tokens")

usage_table = Table(
    USAGE_TABLE,
    MetaData(),
    Column("id", Integer, primary_key=True, doc="Tells the rows of one snapshot apart, and means nothing else."),
    Column("session_id", Text, ForeignKey(HermesSession.id), doc="The session that spent it."),
    Column("model", Text, doc="The model, or 'unknown'."),
    Column("provider", Text, doc="Who bills for it, or ''."),
    Column("task", Text, doc="'' for the main loop; else a side task, such as 'compression'."),
    Column("api_calls", Integer, doc="Model calls. Hermes counts them from schema 8."),
    Column("input_tokens", Integer, doc="Prompt tokens, without cache reads and writes."),
    Column("output_tokens", Integer, doc="Completion tokens, reasoning included."),
    Column("cache_read_tokens", Integer, doc="Prompt tokens read from the cache."),
    Column("cache_write_tokens", Integer, doc="Prompt tokens written to the cache."),
    Column("reasoning_tokens", Integer, doc="The part of the output that was reasoning."),
    Column("total_tokens", Integer, doc="Input, output, cache reads and cache writes."),
    Column("cost_usd", REAL, doc="The billed cost, else Hermes' estimate; None when unknown."),
    Column("cost_basis", Text, doc="'actual', 'estimated', 'included' or 'unknown'."),
    Column("from_counters", Boolean, doc="Whether no split was stored, so that the model is the session's."),
)


class Usage(Base):
    """What one session spent on one model, route and task. Each token is in exactly one row, on every schema."""

    __table__ = usage_table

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
