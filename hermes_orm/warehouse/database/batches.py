"""Reads and writes many rows at once, in the way that is quickest for each kind of database."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Select, Table, bindparam, text

from ...rules.cells import to_json
from ...rules.content import fold_for_search
from ..stored_rows import Cells

T = TypeVar("T")

_IDS_AT_ONCE = 500
_ROWS_AT_ONCE = 2000
_CHARACTERS_AT_ONCE = 4_000_000


def chunks(items: Sequence[T], size: int = _IDS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def read(connection: Connection, statement: Select[*tuple[Any, ...]]) -> Iterator[Cells]:
    names = statement.selected_columns.keys()
    for cells in connection.execute(statement):
        yield {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}


def with_folded(connection: Connection, cells: Cells) -> Cells:
    """On PostgreSQL, add the cell ``folded`` to a message's cells: its text in the form that a search compares.

    The server can be relied on to fold only ASCII letters as we do, so the cell is added only where that is not enough.
    """
    words = cells.get("content")
    if not words or words.isascii() or connection.dialect.name == "sqlite":
        return cells
    return cells if (form := fold_for_search(words)).encode() == words.encode().lower() else cells | {"folded": form}


class Writer:
    """Buffers changes, and sends them when there are many or they hold much text. Call ``flush`` at the end.

    A flush runs all deletes, then all updates, then all inserts. So between two flushes a caller may delete a row and
    insert it again, but must not insert a row and then update or delete it.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self.changes = 0  # How many inserts, updates and deletes have been requested so far.
        self._deletes: defaultdict[Table, list[Cells]] = defaultdict(list)
        self._updates: defaultdict[tuple[Table, tuple[str, ...]], list[Cells]] = defaultdict(list)
        self._inserts: defaultdict[Table, list[Cells]] = defaultdict(list)
        self._rows = self._characters = 0

    def insert(self, table: Table, row: Cells, characters: int = 0) -> None:
        self._inserts[table].append(row)
        self._count(characters)

    def update(self, table: Table, row: Cells, changes: Cells, characters: int = 0) -> None:
        """Set some cells of the row that has the key of ``row``."""
        self._updates[table, tuple(changes)].append(changes | _key_of(table, row))
        self._count(characters)

    def delete(self, table: Table, row: Cells) -> None:
        self._deletes[table].append(_key_of(table, row))
        self._count(0)

    def _count(self, characters: int) -> None:
        self.changes += 1
        self._rows += 1
        self._characters += characters
        if self._rows >= _ROWS_AT_ONCE or self._characters >= _CHARACTERS_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        for table, keys in self._deletes.items():
            self._connection.execute(table.delete().where(*_has_key(table)), keys)
        for (table, _), rows in self._updates.items():
            self._connection.execute(table.update().where(*_has_key(table)), rows)
        for table, rows in self._inserts.items():
            insert(self._connection, table, rows)
        for waiting in (self._deletes, self._updates, self._inserts):
            waiting.clear()
        self._rows = self._characters = 0


def _key_of(table: Table, row: Cells) -> Cells:
    return {f"key_{column.name}": row[column.name] for column in table.primary_key}


def _has_key(table: Table) -> list[Any]:
    return [column == bindparam(f"key_{column.name}") for column in table.primary_key]


def insert(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Insert rows. A column that is missing from a row becomes NULL."""
    (_into_sqlite if connection.dialect.name == "sqlite" else _into_postgresql)(connection, table, rows)


def _into_sqlite(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Run one INSERT for each set of filled columns, because most cells are NULL and None is slow to bind."""
    alike: defaultdict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for row in rows:
        alike[tuple(row)].append(tuple(row.values()))
    for names, cells in alike.items():
        slots = ", ".join("?" * len(names))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({slots})", cells)


def _into_postgresql(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Send the rows as a JSON array. Unlike COPY, that works with every driver, and under row-level security."""
    names = ", ".join(column.name for column in table.c if column.identity is None)
    source = f"json_populate_recordset(CAST(NULL AS {table.name}), CAST(CAST(:rows AS text) AS json))"
    statement = text(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {source}")
    for some in chunks(rows, _ROWS_AT_ONCE):
        connection.execute(statement, {"rows": to_json(some)})
