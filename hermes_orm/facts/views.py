"""The views that give SQL text the same figures as the models."""

from __future__ import annotations

from functools import cache
from typing import Any

from sqlalchemy import Connection, Select, inspect, select

from ..models import ToolCall, Turn, Usage, fact_tables
from .filling import as_sql


def _view_of(model: Any) -> Select[*tuple[Any, ...]]:
    table = model.__table__
    hidden = inspect(model).exclude_properties
    return select(*(column for column in getattr(table, "element", table).exported_columns if column.key not in hidden))


VIEWS = {"hermes_tool_calls": _view_of(ToolCall), "hermes_turns": _view_of(Turn), "hermes_usage": _view_of(Usage)}
TABLE_BEHIND = {
    "hermes_tool_calls": fact_tables.calls,
    "hermes_turns": fact_tables.turns,
    "hermes_usage": fact_tables.usage,
}


@cache
def temporary_views() -> list[str]:
    """The statements that create the views on a connection. Only a temporary view may read from other files."""
    return [f"CREATE TEMP VIEW {name} AS {as_sql(query)}" for name, query in VIEWS.items()]


def list_in_schema(connection: Connection) -> None:
    """Put empty views of the same names in the snapshot's own schema, where tools look for them.

    Statements are sent to the temporary views instead. One that got here all the same would fail on the overflow.
    """
    run = connection.exec_driver_sql
    for kind, name in run("SELECT type, lower(name) FROM sqlite_master WHERE type IN ('table', 'view')").all():
        if name in VIEWS or name in fact_tables.metadata.tables:
            run(f"DROP {kind} {name}")
    for name, query in VIEWS.items():
        columns = ", ".join(f"NULL AS {column.key}" for column in query.selected_columns)
        run(f"CREATE VIEW {name} AS SELECT {columns} WHERE abs({-(2**63)})")
