"""Many rows in one statement, in the way that is quickest for each kind of database."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, TypeVar

from sqlalchemy import Connection, Table, text

from ..models.times import Instant
from ..rules.cells import to_json
from .rows import Cells

T = TypeVar("T")

_IDS_AT_ONCE = 500
_JSON_ROWS_AT_ONCE = 2000  # A statement's parameters must stay below 1 GB.


def chunks(items: Sequence[T], size: int = _IDS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def insert(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Insert rows that leave their NULLs out. This turns their times into text, so give it rows of its own."""
    is_sqlite = connection.dialect.name == "sqlite"
    for name in (column.name for column in table.c if isinstance(column.type, Instant)):
        for row in rows:
            if name in row:
                spelt = row[name].isoformat(" ", "microseconds")
                row[name] = spelt.removesuffix("+00:00") if is_sqlite else spelt
    (_into_sqlite if is_sqlite else _into_postgresql)(connection, table, rows)


def _into_sqlite(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Most cells are NULL, and None is slow to bind. So rows go together that fill the same columns."""
    alike: defaultdict[tuple[str, ...], list[tuple[Any, ...]]] = defaultdict(list)
    for row in rows:
        alike[tuple(row)].append(tuple(row.values()))
    for names, cells in alike.items():
        slots = ", ".join("?" * len(names))
        connection.exec_driver_sql(f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ({slots})", cells)


def _into_postgresql(connection: Connection, table: Table, rows: Sequence[Cells]) -> None:
    """Unlike COPY, a JSON array works with every driver, and under row-level security."""
    names = ", ".join(table.c.keys())
    source = f"json_populate_recordset(CAST(NULL AS {table.name}), CAST(CAST(:rows AS text) AS json))"
    statement = text(f"INSERT INTO {table.name} ({names}) SELECT {names} FROM {source}")
    for some in chunks(rows, _JSON_ROWS_AT_ONCE):
        connection.execute(statement, {"rows": to_json(some)})
