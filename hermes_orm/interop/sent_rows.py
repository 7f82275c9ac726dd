"""Brings rows to PostgreSQL without writing there: they become a query, sent with each statement that uses them."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from decimal import Decimal
from threading import Lock
from typing import Any

from sqlalchemy import Column, Engine, MetaData, Table

from ..engine.store import SCRATCH
from ..statements.literals import literal, quoted_name
from .row_stream import distinct_names
from .scratch import converter
from .spool import Spool, ValueKind
from .values import to_text, without_nul

BROUGHT = "hermes_orm_brought"  # The engine's execution option that maps each brought table's name to its query.
SOURCE_KEY = "hermes_orm_source_key"  # The key of ``Table.info`` that names the columns of the source's primary key.

_TYPES: dict[ValueKind, str] = {
    "bool": "boolean",
    "int": "bigint",
    "float": "double precision",
    "decimal": "numeric",
    "bytes": "bytea",
    "naive": "timestamp",
    "aware": "timestamptz",
    "date": "date",
    "time": "time",
    "duration": "double precision",
    "uuid": "uuid",
    "uuid text": "uuid",
    "json": "jsonb",
}
_LONGEST_NAME = 50  # PostgreSQL cuts names at 63 bytes.
_naming_lock = Lock()


def sent_table(engine: Engine, wanted: str, columns: list[Column[Any]], spool: Spool, key: Sequence[str]) -> Table:
    """Register the rows' query with the engine, and return a table that stands for it.

    The query has one array for each column, which the server reads much faster than a list of rows.
    """
    kinds = list(spool.kinds.values())
    cells: list[list[str]] = [[] for _ in kinds]
    for batch in spool:
        for own, values, kind in zip(cells, batch, kinds, strict=True):
            convert = None if kind == "decimal" else converter(kind)
            own.append(",".join(_element(value, kind, convert) for value in values))
    arrays = (
        f"CAST({literal('postgresql', '{' + ','.join(own) + '}')} AS {_TYPES.get(kind, 'text')}[])"
        for own, kind in zip(cells, kinds, strict=True)
    )
    query = f"SELECT * FROM unnest({', '.join(arrays)}) AS given ({', '.join(map(quoted_name, spool.kinds))})"
    brought = engine.get_execution_options()[BROUGHT]
    with _naming_lock:
        (name,) = distinct_names([re.sub(r"[^a-z0-9]", "_", wanted.lower())[:_LONGEST_NAME]], list(brought))
        brought[name] = query
    return Table(name, MetaData(), *columns, schema=SCRATCH, info={SOURCE_KEY: key})


def _element(value: Any, kind: ValueKind, convert: Callable[[Any], Any] | None) -> str:
    """One element of an array, as PostgreSQL spells it. As in SQLite, NaN is NULL."""
    if value is None:
        return "NULL"
    value = convert(value) if convert else value
    if isinstance(value, float | Decimal) and math.isnan(value):
        return "NULL"
    if isinstance(value, int | float | Decimal):
        return str(int(value) if isinstance(value, bool) else value)
    text = without_nul(to_text(value))
    if kind == "json":
        text = re.sub(r"\\(u0000|.)", lambda escape: r"\u2400" if escape[1] == "u0000" else escape[0], text)
    return '"' + text.replace("\\", "\\\\").replace('"', '\\"') + '"'
