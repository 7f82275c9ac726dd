"""Writes outside data to the scratch file that every connection of an engine has attached."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from datetime import date, datetime, time, timedelta
from enum import Enum as PythonEnum
from typing import Any
from uuid import UUID

from sqlalchemy import (
    JSON,
    REAL,
    Boolean,
    Column,
    Date,
    Engine,
    Enum,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    Time,
    Uuid,
)
from sqlalchemy.orm import aliased
from sqlalchemy.types import TypeEngine

from ..engine.dialect import store_of
from ..engine.store import SCRATCH
from ..errors import BadInput, HermesError
from ..facts.sqlite_files import quoted, real_failure
from ..models.times import Instant, LocalTime, Seconds
from ..rules.times import to_utc
from ..snapshot.verify import is_full_disk
from .decimals import DIGITS, ExactDecimal
from .rows import distinct_names
from .sources import reading
from .spool import Spool, ValueKind, spooled
from .values import spelt, to_json

MAX_COLUMNS = 900


class _Duration(Seconds):
    cache_ok = True

    def process_result_value(self, value: Any, dialect: Any) -> Any:
        return None if value is None else timedelta(seconds=value)


def _naive_text(value: date) -> str:
    moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    return datetime.isoformat(moment, " ", "microseconds")


def _utc_text(value: date) -> str:
    return datetime.isoformat(to_utc(value), " ", "microseconds")[:26]


# For each kind of value: its type in queries, its column's affinity, and how it is stored.
_STORAGE: dict[ValueKind, tuple[TypeEngine[Any], str, Callable[[Any], Any] | None]] = {
    "bool": (Boolean(), "INTEGER", None),
    "int": (Integer(), "INTEGER", None),
    "float": (REAL(), "REAL", None),
    "decimal": (ExactDecimal(), "REAL", float),
    "text": (Text(), "TEXT", lambda value: value if type(value) is str and value.isascii() else spelt(value)),
    "char": (Text(), "TEXT", lambda value: spelt(value).rstrip(" ")),  # A server pads CHAR(n), and ignores that.
    "bytes": (LargeBinary(), "BLOB", None),
    "naive": (LocalTime(), "TEXT", _naive_text),
    "aware": (Instant(), "TEXT", _utc_text),
    "date": (Date(), "TEXT", date.isoformat),
    "time": (Time(), "TEXT", lambda value: value.isoformat("microseconds")),
    "duration": (_Duration(), "REAL", lambda value: value.total_seconds()),
    "uuid": (Uuid(), "TEXT", str),
    "uuid text": (Uuid(as_uuid=False), "TEXT", lambda value: str(UUID(value))),
    "json": (JSON(none_as_null=True), "TEXT", to_json),
}


def _storage(kind: ValueKind) -> tuple[TypeEngine[Any], str, Callable[[Any], Any] | None]:
    if isinstance(kind, type) and issubclass(kind, PythonEnum):
        return Enum(kind, native_enum=False), "TEXT", None
    return _STORAGE[kind]


def bring(engine: Engine, source: Any, bind: Any) -> Any:
    store = store_of(engine)
    with engine.connect() as connection:
        reserved = list(connection.exec_driver_sql("SELECT name FROM sqlite_master").scalars())
    folder = store.scratch.parent
    with reading(source, bind) as found, spooled(found.rows, folder) as spool:
        if not 0 < len(spool.kinds) <= MAX_COLUMNS:
            raise BadInput(
                f"bring() takes 1 to {MAX_COLUMNS} columns, and found {len(spool.kinds)}. "
                "Select those you need; for no rows at all, pass a frame that names its columns."
            )
        keys = found.keys | {name for name in spool.kinds if name.lower() == "id" or name.lower().endswith("_id")}
        try:
            with closing(store.connect_scratch()) as scratch:
                name = _write(scratch, f"brought_{found.name}", reserved, spool, keys)
        except sqlite3.Error as error:
            if (cause := real_failure(error)) is not error:  # Such as Ctrl-C.
                raise cause from None
            if not is_full_disk(error):
                raise
            raise HermesError(f"{folder.parent} has no space for the data. Choose another snapshot_dir.") from error
    columns = (Column(column, _storage(kind)[0]) for column, kind in spool.kinds.items())
    table = Table(name, MetaData(), *columns, schema=SCRATCH)
    return aliased(source, table, adapt_on_names=True) if isinstance(source, type) else table


def _write(scratch: sqlite3.Connection, wanted: str, reserved: list[str], spool: Spool, keys: set[str]) -> str:
    """Write one table in one transaction, under a name that nothing in the snapshot or the scratch file has.

    It is never the source's own name: a query on the original class would find it, and misread its values.
    """
    scratch.execute("BEGIN IMMEDIATE")
    taken = [*reserved, *(name for (name,) in scratch.execute("SELECT name FROM sqlite_master"))]
    (name,) = distinct_names([wanted], taken)
    columns = [f"{quoted(column)} {_storage(kind)[1]}" for column, kind in spool.kinds.items()]
    columns += [f"{quoted(column + DIGITS)} TEXT" for column, kind in spool.kinds.items() if kind == "decimal"]
    scratch.execute(f"CREATE TABLE {quoted(name)} ({', '.join(columns)})")
    for batch in spool:
        stored = zip(*_stored(batch, list(spool.kinds.values())), strict=True)
        scratch.executemany(f"INSERT INTO {quoted(name)} VALUES ({', '.join('?' * len(columns))})", stored)
    for key in keys & spool.kinds.keys():
        rounded = f"SELECT 1 FROM {quoted(name)} WHERE abs({quoted(key)}) >= {2**53}"
        if spool.kinds[key] == "float" and scratch.execute(rounded).fetchone():
            raise BadInput(
                f"The ids in {key!r} are floats too large to be exact, and would match nothing. "
                f"Read them as text or integers, as in pandas.read_csv(..., dtype={{{key!r}: str}})."
            )
    for key in keys & spool.kinds.keys() or list(spool.kinds)[:1]:
        scratch.execute(f"CREATE INDEX {quoted(f'{name} by {key}')} ON {quoted(name)} ({quoted(key)})")
    scratch.execute("COMMIT")
    return name


def _stored(batch: list[Sequence[Any]], kinds: list[ValueKind]) -> Iterator[Sequence[Any]]:
    conversions = [(values, _storage(kind)[2]) for values, kind in zip(batch, kinds, strict=True)]
    conversions += [(values, _digits) for values, kind in zip(batch, kinds, strict=True) if kind == "decimal"]
    for values, convert in conversions:
        yield [None if value is None else convert(value) for value in values] if convert else values


def _digits(value: Any) -> str:
    return str(int(value) if isinstance(value, bool) else value)
