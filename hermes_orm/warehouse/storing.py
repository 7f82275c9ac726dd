"""Writes one origin's sessions to the warehouse, and reads back what it holds of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, select

from ..models.times import Instant
from . import tables
from .reading import Record
from .tables import DETAILS, NAMED, Details, Row, session_key

T = TypeVar("T")

_IDS_AT_ONCE = 500
_BYTES_AT_ONCE = 2_000_000
_ROWS_IN_A_STATEMENT = 50  # SQLite takes rows twice as fast as when each has a statement.


def chunks(items: Sequence[T], size: int = _IDS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def delete_sessions(connection: Connection, origin: str, ids: Sequence[str]) -> None:
    for some in chunks(ids):
        for table in (tables.sessions, *DETAILS):
            connection.execute(table.delete().where(table.c.origin == origin, session_key(table).in_(some)))


def _plain(cells: Iterable[Any]) -> list[Any]:
    """Cells as the snapshot gives them: times as text, and truth values as numbers."""
    return [
        f"{cell:%Y-%m-%d %H:%M:%S.%f}" if isinstance(cell, datetime) else int(cell) if isinstance(cell, bool) else cell
        for cell in cells
    ]


class Storage:
    """Rows wait here until there are enough of them, or until ``flush()``."""

    def __init__(self, connection: Connection, origin: str) -> None:
        self._connection, self._origin = connection, origin
        # The cells of all rows, in one list for each table. Many small tuples would keep the garbage collector busy.
        self._waiting: defaultdict[Table, list[Any]] = defaultdict(list)
        self._replaced: list[str] = []
        self._bytes = 0

    def sessions(self) -> dict[str, Record]:
        columns = [column for column in tables.sessions.c if column.name not in ("origin", "title")]
        names = [column.name for column in columns]
        rows = self._connection.execute(select(*columns).where(tables.sessions.c.origin == self._origin))
        return {row.id: dict(zip(names, _plain(row), strict=True)) for row in rows}

    def rows(self, table: Table, session_id: str) -> list[Any]:
        c = table.c
        found = select(*list(c)[3:]).where(c.origin == self._origin, c.session_id == session_id)
        return [NAMED[table]._make(_plain(row)) for row in self._connection.execute(found.order_by(*table.primary_key))]

    def put(
        self, record: Record, details: Details, shares: Iterable[tuple[int, Row]], size: int, *, replaces: bool
    ) -> None:
        """``shares`` come with the ordinals of their rows of usage. ``size`` is about the bytes of it all."""
        origin, key = self._origin, record["id"]
        if replaces:
            self._replaced.append(key)
        self._waiting[tables.sessions] += (origin, *record.values())
        numbered = {t: enumerate(rows, -len(rows) if t is tables.openings else 0) for t, rows in details.items()}
        for table, rows in {**numbered, tables.shares: shares}.items():
            cells = self._waiting[table]
            for ordinal, row in rows:
                cells += (origin, key, ordinal)
                cells += row
        self._bytes += size
        if self._bytes > _BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        delete_sessions(self._connection, self._origin, self._replaced)
        insert = _insert_as_they_are if self._connection.dialect.name == "sqlite" else _insert_typed
        for table, cells in self._waiting.items():
            if cells:
                insert(self._connection, table, cells)
        self._waiting.clear()
        self._replaced, self._bytes = [], 0


def _insert_as_they_are(connection: Connection, table: Table, cells: list[Any]) -> None:
    """The cells are as SQLite stores them. Columns that are None throughout are left out, as None is slow to bind."""
    names = table.c.keys()
    rows = len(cells) // len(names)
    for place in reversed(range(len(names))):
        if cells[place] is None and cells[place :: len(names)].count(None) == rows:
            del cells[place :: len(names)]
            del names[place]
    insert, slots = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ", f"({', '.join('?' * len(names))})"
    # The rest go one by one, since a statement for each number of rows would have to be compiled, and kept.
    end = (rows - rows % _ROWS_IN_A_STATEMENT) * len(names)
    for some, count in ((cells[:end], _ROWS_IN_A_STATEMENT), (cells[end:], 1)):
        if some:
            statement = insert + ", ".join([slots] * count)
            connection.exec_driver_sql(statement, list(map(tuple, chunks(some, count * len(names)))))


def _insert_typed(connection: Connection, table: Table, cells: list[Any]) -> None:
    names = table.c.keys()
    records = [dict(zip(names, row, strict=True)) for row in chunks(cells, len(names))]
    for name in (column.name for column in table.c if isinstance(column.type, Instant)):
        for record in records:
            record[name] = record[name] and datetime.fromisoformat(record[name]).replace(tzinfo=UTC)
    connection.execute(table.insert(), records)
