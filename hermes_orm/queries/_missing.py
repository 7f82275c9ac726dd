"""Finds the stored columns that a statement rests on. SQLite names them while it prepares the statement."""

from __future__ import annotations

import sqlite3
from typing import Any

from sqlalchemy import ClauseElement, Connection, Executable
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler

from ..derived.functions import READS
from ..derived.usage import SOURCES
from ..models import Base
from ..models.usage import usage_table


class _Explain(Executable, ClauseElement):
    """Has SQLite prepare a statement without running it."""

    inherit_cache = False

    def __init__(self, statement: Any) -> None:
        self.statement = statement


@compiles(_Explain)
def _explain(element: _Explain, compiler: SQLCompiler, **options: Any) -> str:
    return f"EXPLAIN {compiler.process(element.statement, **options)}"


def columns_read(connection: Connection, statement: Executable | str) -> set[tuple[str, str]]:
    """Return the tables and columns that a statement reads, through views and derived attributes too."""
    read: set[tuple[str, str]] = set()
    hidden: set[str] = set()

    def note(action: int, table: str | None, name: str | None, *_context: object) -> int:
        if action == sqlite3.SQLITE_READ:
            read.add((f"{table}".lower(), f"{name}".lower()))
        elif action == sqlite3.SQLITE_FUNCTION:
            hidden.update(READS.get(f"{name}", ()))
        return sqlite3.SQLITE_OK

    raw: Any = connection.connection.driver_connection
    raw.set_authorizer(note)
    try:
        if isinstance(statement, str):
            connection.exec_driver_sql(f"EXPLAIN {statement}").close()
        else:
            connection.execute(_Explain(statement)).close()
        for query in list(hidden):
            raw.execute(f"EXPLAIN {query}", {"key": None, "has_uids": True}).close()
    finally:
        raw.set_authorizer(None)
    return {source for table, name in read for source in _stored(table, name)}


def _stored(table: str, name: str) -> list[tuple[str, str]]:
    if table == usage_table.name:
        return [(source, column) for source in ("sessions", "session_model_usage") for column in SOURCES[name or "id"]]
    if not name and table in Base.metadata.tables:  # Its rows are only counted.
        return [(table, column.name) for column in Base.metadata.tables[table].primary_key]
    return [(table, name)]
