"""Writes one origin's sessions to the warehouse, and reads back what it holds of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from operator import itemgetter
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, select

from ..models.times import Instant
from . import tables
from .reading import Record
from .tables import DETAILS, NAMED, Details, Row, session_key

T = TypeVar("T")

_IDS_AT_ONCE = 500
_BYTES_AT_ONCE = 2_000_000


def chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _IDS_AT_ONCE] for start in range(0, len(items), _IDS_AT_ONCE))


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
        self._waiting: defaultdict[Table, list[Row]] = defaultdict(list)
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
        self._waiting[tables.sessions].append((origin, *record.values()))
        self._waiting[tables.shares] += ((origin, key, ordinal, *row) for ordinal, row in shares)
        for table, rows in details.items():
            first = -len(rows) if table is tables.openings else 0
            self._waiting[table] += [(origin, key, ordinal, *row) for ordinal, row in enumerate(rows, first)]
        self._bytes += size
        if self._bytes > _BYTES_AT_ONCE:
            self.flush()

    def flush(self) -> None:
        delete_sessions(self._connection, self._origin, self._replaced)
        insert = _insert_as_they_are if self._connection.dialect.name == "sqlite" else _insert_typed
        for table, rows in self._waiting.items():
            if rows:
                insert(self._connection, table, rows)
        self._waiting.clear()
        self._replaced, self._bytes = [], 0


def _insert_as_they_are(connection: Connection, table: Table, rows: list[Row]) -> None:
    """The rows are as SQLite stores them. Columns that are None throughout are left out, as None is slow to bind."""
    used = {name: place for place, name in enumerate(table.c.keys()) if any(row[place] is not None for row in rows)}
    statement = f"INSERT INTO {table.name} ({', '.join(used)}) VALUES ({', '.join('?' * len(used))})"
    connection.exec_driver_sql(statement, list(map(itemgetter(*used.values()), rows)))


def _insert_typed(connection: Connection, table: Table, rows: list[Row]) -> None:
    names = table.c.keys()
    records = [dict(zip(names, row, strict=True)) for row in rows]
    for name in (column.name for column in table.c if isinstance(column.type, Instant)):
        for record in records:
            record[name] = record[name] and datetime.fromisoformat(record[name]).replace(tzinfo=UTC)
    connection.execute(table.insert(), records)
