"""Reflects the five tables that have models, and checks that a file is a Hermes database."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, Engine, MetaData, StaticPool, Table, create_engine
from sqlalchemy.dialects import registry
from sqlalchemy.dialects.sqlite.base import SQLiteDialect
from sqlalchemy.dialects.sqlite.pysqlite import SQLiteDialect_pysqlite

from ..errors import ErrNotHermes
from ..models import Base

# Every Hermes file has these columns. Other agents' databases have tables of the same names, with other columns.
IDENTIFYING = {"sessions": ("id", "source", "started_at"), "messages": ("id", "session_id", "role", "timestamp")}
_IS_EXPRESSION_INDEX = "SELECT 1 FROM pragma_index_info(?, ?) WHERE name IS NULL"


class QuietReflection(SQLiteDialect):
    """Reflects without SQLAlchemy's warnings about indexes on expressions and about the arguments of types.

    It removes their causes. Filtering the warnings instead would silence them in every other thread too.
    """

    def _get_table_pragma(self, connection: Connection, pragma: str, name: str, schema: str | None = None) -> Any:
        rows = super()._get_table_pragma(connection, pragma, name, schema)  # type: ignore[no-untyped-call]
        if pragma != "index_list":
            return rows
        return [
            r for r in rows if not connection.exec_driver_sql(_IS_EXPRESSION_INDEX, (r[1], schema or "main")).first()
        ]

    def _resolve_type_affinity(self, declared: str) -> Any:
        """Drop a type's arguments, as in ``INT(11)``, where SQLAlchemy would warn of them. SQLite ignores them too."""
        if not re.fullmatch(r"(N?(VAR)?CHAR|TEXT)\(\d+\)|(DECIMAL|NUMERIC)\(\d+(, ?\d+)?\)", declared):
            declared = declared.partition("(")[0]
        return super()._resolve_type_affinity(declared)  # type: ignore[no-untyped-call]


class ReflectingDialect(QuietReflection, SQLiteDialect_pysqlite):
    supports_statement_cache = True


def reflecting_engine(connection: sqlite3.Connection) -> Engine:
    """Wrap an open connection in an engine that reflects without warnings."""
    registry.register("hermes.reflecting", __name__, ReflectingDialect.__name__)
    return create_engine("hermes+reflecting://", creator=lambda: connection, poolclass=StaticPool)


def reflect(connection: Connection) -> MetaData:
    """Reflect the five tables by name. Reflecting everything fails on a search table with a custom tokenizer."""
    present = set(connection.exec_driver_sql("SELECT lower(name) FROM sqlite_master WHERE type = 'table'").scalars())
    metadata = MetaData()
    for name in Base.metadata.tables:
        if name in present:
            Table(name, metadata, autoload_with=connection, resolve_fks=False)
    return metadata


def missing_identifying_columns(columns: Mapping[str, Iterable[str]]) -> list[str]:
    """List the tables and columns of ``IDENTIFYING`` that are missing. ``columns`` has the column names by table."""
    missing = []
    for table, required in IDENTIFYING.items():
        found = {name.lower() for name in columns.get(table, ())}
        missing += [f"column {table}.{name}" for name in required if name not in found] if found else [f"table {table}"]
    return missing


def require_hermes_tables(reflected: MetaData, source: Path) -> None:
    if missing := missing_identifying_columns({name: table.columns.keys() for name, table in reflected.tables.items()}):
        raise ErrNotHermes(source, missing)
