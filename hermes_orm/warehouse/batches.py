"""Many rows in one statement, in the way that is quickest for each kind of database."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any, TypeVar

from sqlalchemy import JSON, Connection, Insert, Table, Text, bindparam, cast, func, select

from ..decoding.cells import to_json
from ..models.sql import constant
from ..models.times import Instant

T = TypeVar("T")

_IDS_AT_ONCE = 500
_SQLITE_ROWS_AT_ONCE = 50  # More would be no quicker.
_POSTGRESQL_ROWS_AT_ONCE = 5000  # A statement's parameters must stay below 1 GB.


def chunks(items: Sequence[T], size: int = _IDS_AT_ONCE) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))


def insert(connection: Connection, table: Table, cells: list[Any]) -> None:
    """Insert rows, given as their cells one after another and as SQLite stores them. This uses up ``cells``."""
    if connection.dialect.name == "sqlite":
        _insert_into_sqlite(connection, table, cells)
        return
    width = len(table.c)
    for some in chunks(cells, _POSTGRESQL_ROWS_AT_ONCE * width):
        columns = {f"column_{place}": to_json(some[place::width]) for place in range(width)}
        connection.execute(_from_json_arrays(table), columns)


def _insert_into_sqlite(connection: Connection, table: Table, cells: list[Any]) -> None:
    names = table.c.keys()
    rows = len(cells) // len(names)
    for place in reversed(range(len(names))):  # None is slow to bind, so a column with nothing else is left out.
        if cells[place] is None and cells[place :: len(names)].count(None) == rows:
            del cells[place :: len(names)]
            del names[place]
    start, slots = f"INSERT INTO {table.name} ({', '.join(names)}) VALUES ", f"({', '.join('?' * len(names))})"
    # The rest go one by one, since a statement for each number of rows would have to be compiled, and kept.
    end = (rows - rows % _SQLITE_ROWS_AT_ONCE) * len(names)
    for some, count in ((cells[:end], _SQLITE_ROWS_AT_ONCE), (cells[end:], 1)):
        if some:
            statement = start + ", ".join([slots] * count)
            connection.exec_driver_sql(statement, list(map(tuple, chunks(some, count * len(names)))))


@cache
def _from_json_arrays(table: Table) -> Insert:
    """Takes an array for each column. Unlike COPY, it works with every driver, and under row-level security."""
    values = []
    for place, column in enumerate(table.c):
        array = cast(bindparam(f"column_{place}", type_=Text), JSON)
        text = func.json_array_elements_text(array, type_=Text)
        values.append(cast(text + constant("+00") if isinstance(column.type, Instant) else text, column.type))
    return table.insert().from_select(table.c.keys(), select(*values))
