"""The connection through which a group of fact tables is filled. It reads the snapshot, and writes the tables."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Generator, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from sqlalchemy import ClauseElement, Select, Table, Text
from sqlalchemy.dialects import sqlite
from sqlalchemy.schema import CreateIndex, CreateTable

from ..rules.lineage import Key
from .families import FamilyFacts, Job
from .pricing import Pricing

_DIALECT = sqlite.dialect()


def as_sql(statement: ClauseElement, **options: bool) -> str:
    return str(statement.compile(dialect=_DIALECT, compile_kwargs={"literal_binds": True, **options}))


@cache
def _insert(table: Table, names: Sequence[str]) -> str:
    names = names or table.c.keys()
    slots = ", ".join("CAST(? AS TEXT)" if isinstance(table.c[name].type, Text) else "?" for name in names)
    return f"INSERT OR IGNORE INTO {table.name} ({', '.join(names)}) VALUES ({slots})"


@dataclass
class Filling:
    """What a group's ``fill`` function works with: its connection, and the settings of the snapshot."""

    connection: sqlite3.Connection
    pricing: Pricing | None
    require_open: Callable[[], None]
    each_family: Callable[[Job], Generator[FamilyFacts, None, None]]
    cached: Path | None  # A private copy of what the cache holds, which need not exist. None if there is no cache.
    origin: str  # The profile's name.
    only: frozenset[Key] | None  # If set, only the families of these sessions are wanted.

    def read(self, statement: Select[*tuple[Any, ...]] | str, *parameters: object) -> sqlite3.Cursor:
        """Run any statement, and return its cursor."""
        return self.connection.execute(statement if isinstance(statement, str) else as_sql(statement), parameters)

    def write(self, table: Table, rows: Iterable[Sequence[Any]], names: tuple[str, ...] = ()) -> None:
        """Add rows that have the named columns, by default all. Text may come as bytes: an id need not be UTF-8."""
        self.connection.executemany(_insert(table, names), rows)

    def create(self, table: Table) -> None:
        self.read(str(CreateTable(table, include_foreign_key_constraints=[]).compile(dialect=_DIALECT)))

    def index(self, table: Table) -> None:
        """Create the indexes of a table that has been filled.

        In a damaged file a session's id can be a BLOB, which never equals text. So this first turns ``session_id`` into
        a BLOB in that session's facts too, or they would not join to it.
        """
        blobs = "SELECT CAST(id AS TEXT) FROM sessions WHERE typeof(id) = 'blob'"
        if "session_id" in table.c and self.read(blobs).fetchone():
            self.read(f"UPDATE {table.name} SET session_id = CAST(session_id AS BLOB) WHERE session_id IN ({blobs})")
        for index in table.indexes:
            self.read(str(CreateIndex(index).compile(dialect=_DIALECT)))
