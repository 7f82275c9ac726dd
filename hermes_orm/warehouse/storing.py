"""Writes one origin's sessions to the warehouse, and reads back what it holds of them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Any

from sqlalchemy import Connection, Table, select

from . import tables
from .batches import chunks, insert
from .reading import Record
from .tables import DETAILS, NAMED, Details, Row, session_key

_BYTES_AT_ONCE = 1_000_000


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
        for table, cells in self._waiting.items():
            if cells:
                insert(self._connection, table, cells)
        self._waiting.clear()
        self._replaced, self._bytes = [], 0
