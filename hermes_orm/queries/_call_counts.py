"""Counts the calls of each tool, as ``ToolCall`` would, but leaves ordinary cells to SQLite's JSON parser."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, and_, case, func, literal_column, select

from ..decoding import calls
from ..decoding.cells import MAX_JSON_DEPTH, json_value
from ..models import Message
from ..models.sql import blob, constant
from ..models.times import valid
from ._messages import is_original
from ._period import Period

_MOST_CALLS = 8  # Python reads a message that has more.
_ROWID = literal_column("rowid", Integer)


def call_counts(connection: Connection, period: Period) -> dict[str | None, int]:
    """The number of calls for each name, in order of name."""
    cell = Message.__table__.c.tool_calls
    stored = _stored_names(cell).label("stored")
    alike = select(stored, func.json_group_array(_ROWID).filter(is_original(_ROWID))).group_by(stored)
    made = Message.role == constant("assistant"), cell.is_not(None), period.holds(valid(Message.timestamp))
    counts: Counter[str | None] = Counter()
    unusual: list[int] = []
    for names, rows in connection.execute(alike.where(*made)):
        rowids = json.loads(rows)
        if names := _ordinary(names):
            for name in names:
                counts[name] += len(rowids)
        else:
            unusual += rowids
    listed = select(func.json_each(json.dumps(unusual)).table_valued("value"))
    for found in connection.scalars(select(blob(cell)).where(_ROWID.in_(listed))):
        counts.update(calls.names(found))
    return {name: counts[name] for name in sorted(+counts, key=lambda name: name or "")}


def _stored_names(cell: ColumnElement[Any]) -> ColumnElement[Any]:
    """A JSON array of each entry's name, then null. NULL where SQLite could take for JSON what Python does not."""
    paths = [constant(f"$[{place}].function.name") for place in range(_MOST_CALLS + 1)]
    by_length = [(constant(n), func.json_extract(cell, *paths[: n + 1])) for n in range(1, _MOST_CALLS + 1)]
    size, nothing = func.length(blob(cell)), constant("")
    brackets = size - func.length(func.replace(func.replace(cell, constant("["), nothing), constant("{"), nothing))
    readable = and_(
        func.typeof(cell) == constant("text"),
        func.instr(blob(cell), literal_column("x'00'")) == constant(0),
        (size <= constant(2 * MAX_JSON_DEPTH)) | (brackets <= constant(MAX_JSON_DEPTH)),
        func.json_valid(cell),
    )
    return case((readable, case(*by_length, value=func.json_array_length(cell))))


def _ordinary(stored: str | None) -> Sequence[str]:
    """The names, if every entry has one and none is a wrapper."""
    names = (json_value(stored) or [])[:-1]
    return names if all(isinstance(name, str) and name != calls.WRAPPER for name in names) else ()
