"""Looks up a fact about a session by its id, without a join to ``HermesSession``."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement

from ..models import fact_tables
from ..models.sql import Fact


def session_fact(name: str, session_id: Any) -> ColumnElement[Any]:
    """Return SQL for one session's value in the column ``name`` of the fact table ``sessions`` or ``activity``.

    This also works for a session whose row Hermes has deleted, as long as messages or usage still have its id.
    """
    table = fact_tables.sessions if name in fact_tables.sessions.c else fact_tables.activity
    return Fact(table.c[name], session_id)


def origin_of(session_id: Any) -> ColumnElement[str]:
    return session_fact("origin", session_id).label("origin")
