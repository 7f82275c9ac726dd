"""Stores brought rows in the scratch file, which every connection of an engine has attached."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time
from typing import Any, NamedTuple
from uuid import UUID

from sqlalchemy import Column, Engine, MetaData, Table

from ..engine.dialect import store_of
from ..engine.store import SCRATCH
from ..errors import HermesError
from ..facts.sqlite_files import quoted, real_failure
from ..rules.unix_times import to_utc
from ..snapshot.verify import is_full_disk
from .decimals import DIGITS
from .row_stream import distinct_names
from .spool import Spool, ValueKind
from .values import to_json, to_text


class _Storage(NamedTuple):
    affinity: str
    convert: Callable[[Any], Any] | None = None


def _naive_text(value: date) -> str:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return datetime.isoformat(moment, " ", "microseconds")


def _utc_text(value: date) -> str:
    return datetime.isoformat(to_utc(value), " ", "microseconds")[:26]


_STORAGE: dict[ValueKind, _Storage] = {
    "bool": _Storage("INTEGER"),
    "int": _Storage("INTEGER"),
    "float": _Storage("REAL"),
    "decimal": _Storage("REAL", float),
    "text": _Storage("TEXT", lambda value: value if type(value) is str and value.isascii() else to_text(value)),
    "char": _Storage("TEXT", lambda value: to_text(value).rstrip(" ")),  # A server pads CHAR(n), and ignores that.
    "bytes": _Storage("BLOB"),
    "naive": _Storage("TEXT", _naive_text),
    "aware": _Storage("TEXT", _utc_text),
    "date": _Storage("TEXT", date.isoformat),
    "time": _Storage("TEXT", lambda value: value.isoformat("microseconds")),
    "duration": _Storage("REAL", lambda value: value.total_seconds()),
    "uuid": _Storage("TEXT", str),
    "uuid text": _Storage("TEXT", lambda value: str(UUID(value))),
    "json": _Storage("TEXT", to_json),
}


def _storage(kind: ValueKind) -> _Storage:
    return _STORAGE[kind] if isinstance(kind, str) else _Storage("TEXT")  # The spool holds enum members as names.


def converter(kind: ValueKind) -> Callable[[Any], Any] | None:
    """Return the function that converts a value of this kind for storage, or None if it is stored as it is."""
    return _storage(kind).convert


def stored_table(engine: Engine, wanted: str, columns: list[Column[Any]], spool: Spool, keys: set[str]) -> Table:
    """Write the rows under a name like ``wanted``, with an index on each of ``keys``, or else on the first column."""
    store = store_of(engine)
    with engine.connect() as connection:
        reserved = list(connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    try:
        with closing(store.connect_scratch()) as scratch:
            name = _write(scratch, wanted, reserved, spool, keys)
    except sqlite3.Error as error:
        if (cause := real_failure(error)) is not error:  # Such as Ctrl-C.
            raise cause from None
        if not is_full_disk(error):
            raise
        place = store.scratch.parent.parent
        raise HermesError(f"{place} has no space for the data. Choose another snapshot_dir.") from error
    return Table(name, MetaData(), *columns, schema=SCRATCH)


def _write(scratch: sqlite3.Connection, wanted: str, reserved: list[str], spool: Spool, keys: set[str]) -> str:
    """Write the table in one transaction, and return its name, which is new to the snapshot and the scratch file.

    The name is never that of the source's own table. Otherwise a query on the user's original class would find this
    table, and misread its converted values.
    """
    scratch.execute("BEGIN IMMEDIATE")
    taken = [*reserved, *(name for (name,) in scratch.execute("SELECT name FROM sqlite_master"))]
    (name,) = distinct_names([wanted], taken)
    columns = [f"{quoted(column)} {_storage(kind).affinity}" for column, kind in spool.kinds.items()]
    columns += [f"{quoted(column + DIGITS)} TEXT" for column, kind in spool.kinds.items() if kind == "decimal"]
    scratch.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
    for batch in spool:
        stored = zip(*_converted_columns(batch, list(spool.kinds.values())), strict=True)
        scratch.executemany(f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * len(columns))})", stored)
    for key in keys or list(spool.kinds)[:1]:
        scratch.execute(f"CREATE INDEX {quoted(f'{name} by {key}')} ON {quoted(name)} ({quoted(key)})")
    scratch.execute("COMMIT")
    return name


def _converted_columns(batch: list[Sequence[Any]], kinds: list[ValueKind]) -> Iterator[Sequence[Any]]:
    conversions = [(values, converter(kind)) for values, kind in zip(batch, kinds, strict=True)]
    conversions += [(values, _digits) for values, kind in zip(batch, kinds, strict=True) if kind == "decimal"]
    for values, convert in conversions:
        yield [None if value is None else convert(value) for value in values] if convert else values


def _digits(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)
