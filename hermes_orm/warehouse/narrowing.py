"""Shows only some origins. Temporary views stand in front of the tables, so builders and plain SQL narrow alike."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Engine, String, event, literal

from .models import WarehouseBase
from .origins import require_origin
from .waiting import patiently

# A clone stays one if the origin that counts is shown. Where that is hidden, the fullest of its clones takes its place.
_CLONES = """
    SELECT origin, session_id, counted_origin FROM (
        SELECT c.*, row_number() OVER (
            PARTITION BY c.session_id, c.counted_origin ORDER BY s.total_tokens DESC, s.last_active DESC, c.origin
        ) AS place
        FROM {real}hermes_clones c JOIN {real}hermes_sessions s ON s.origin = c.origin AND s.id = c.session_id
        WHERE c.origin IN ({shown})
    ) AS ranked WHERE counted_origin IN ({shown}) OR place > 1
"""


def narrow(engine: Engine, origins: Sequence[str]) -> None:
    """Let every connection of ``engine`` see only the rows of ``origins``."""
    with engine.connect() as connection:
        for origin in origins:
            require_origin(connection, origin)
    statements = [f"CREATE TEMP VIEW {name} AS {query}" for name, query in _views(engine, origins).items()]
    if engine.dialect.name == "sqlite":
        statements = ["PRAGMA query_only=OFF", *statements, "PRAGMA query_only=ON"]

    @event.listens_for(engine, "connect")
    def create_views(connection: Any, _entry: object) -> None:
        for statement in statements:
            patiently(connection.cursor().execute, statement, ())
        connection.commit()

    engine.dispose()  # The connections made so far have no views.


def _views(engine: Engine, origins: Sequence[str]) -> dict[str, str]:
    from .revisions.v2 import spend_query  # This loads Alembic.

    options = {"literal_binds": True}
    shown = ", ".join(str(literal(origin, String).compile(engine, compile_kwargs=options)) for origin in origins)
    real = "main." if engine.dialect.name == "sqlite" else ""  # PostgreSQL looks a name up when a view is made.
    views = {name: f"SELECT * FROM {real}{name} WHERE origin IN ({shown})" for name in WarehouseBase.metadata.tables}
    views["hermes_clones"] = _CLONES.format(real=real, shown=shown)
    views["hermes_spend"] = spend_query(engine.dialect.name)
    return views
