"""Adds our own table, indexes and views to a padded copy."""

from __future__ import annotations

from sqlalchemy import Connection, select

from ..models.tool_call import tool_calls_select
from ..models.usage import usage_table
from . import usage

_VIEWS = {"hermes_usage": select(usage_table), "hermes_tool_calls": tool_calls_select}
_INDEXED = ("conversation_id", "task_root_id")


def add_objects(connection: Connection) -> None:
    run = connection.exec_driver_sql
    taken = "SELECT type, name FROM sqlite_master WHERE type IN ('table', 'view') AND name IN (?, ?, ?)"
    for kind, name in run(taken, (usage_table.name, *_VIEWS)).all():
        run(f"DROP {kind} {name}")
    usage.fill(connection)
    for field in _INDEXED:  # The expression must be the one that models.sql.lineage builds.
        run(f"CREATE INDEX hermes_orm_{field} ON sessions (CAST(hermes_{field}(CAST(id AS BLOB)) AS TEXT))")
    for name, query in _VIEWS.items():
        run(f"CREATE VIEW {name} AS {query.compile(connection, compile_kwargs={'literal_binds': True})}")
