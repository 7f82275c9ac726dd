"""Facts about a session that are no attribute of its model."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement

from ..models import fact_tables
from ..models.sql import Fact


def session_fact(name: str, session_id: Any) -> ColumnElement[Any]:
    """A column of the fact table ``sessions`` or ``activity``. It is there even if the session's own row is gone."""
    table = fact_tables.sessions if name in fact_tables.sessions.c else fact_tables.activity
    return Fact(table.c[name], session_id)


def origin_of(session_id: Any) -> ColumnElement[str]:
    return session_fact("origin", session_id).label("origin")
