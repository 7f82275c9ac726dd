"""Finds the type of each column by seeing every value, with the rows waiting on disk meanwhile.

A declared type is not enough: any SQLite cell can hold anything, and frames and mappings declare nothing.
"""

from __future__ import annotations

import pickle
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from itertools import zip_longest
from pathlib import Path
from typing import IO, Any
from uuid import UUID

from sqlalchemy import types

from .row_stream import Rows
from .values import to_text

ValueKind = str | type[Enum]  # What a column holds: a name such as "int" or "aware", or an enum class.

_KINDS_BY_PYTHON_TYPE: tuple[tuple[Any, str], ...] = (
    (bool, "bool"),
    (int, "int"),
    (float, "float"),
    (Decimal, "decimal"),
    (str, "text"),
    (bytes, "bytes"),
    (datetime, "datetime"),
    (date, "date"),
    (time, "time"),
    (timedelta, "duration"),
    (UUID, "uuid"),
    (dict | list | tuple, "json"),
)
_KINDS_BY_SQL_TYPE: tuple[tuple[Any, str], ...] = (
    (types.Boolean, "bool"),
    (types.Integer, "int"),
    (types.Float, "float"),
    (types.Numeric, "decimal"),
    (types.LargeBinary, "bytes"),
    (types.DateTime, "naive"),
    (types.Date, "date"),
    (types.Time, "time"),
    (types.Uuid, "uuid"),
    (types.JSON | types.ARRAY, "json"),
)
# Each tuple goes from narrow to wide. A column that mixes kinds from one tuple gets the widest kind that it has.
_WIDENINGS = (("bool", "int", "float", "decimal"), ("date", "naive", "aware"))


@dataclass
class Spool:
    """Rows that wait in a temporary file. Iterating yields batches, each as one list of values for each column."""

    kinds: dict[str, ValueKind]
    _file: IO[bytes]

    def __iter__(self) -> Iterator[list[Sequence[Any]]]:
        end = self._file.tell()
        self._file.seek(0)
        while self._file.tell() < end:
            count, columns = pickle.load(self._file)
            yield columns + [(None,) * count] * (len(self.kinds) - len(columns))


@contextmanager
def spooled(rows: Rows, folder: Path | None) -> Iterator[Spool]:
    seen: list[set[ValueKind]] = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for batch in rows.batches:
            columns: list[Sequence[Any]] = list(zip_longest(*batch))
            seen += [set() for _ in range(len(columns) - len(seen))]
            pickle.dump((len(batch), [_scan(*pair) for pair in zip(columns, seen, strict=False)]), file, protocol=5)
        pairs = zip_longest(rows.names, seen, fillvalue=set[ValueKind]())
        yield Spool({str(name): _widest(set(kinds), rows.declared.get(str(name))) for name, kinds in pairs}, file)


def _kind_of(python_type: type) -> ValueKind:
    if issubclass(python_type, Enum):
        return python_type
    return next((kind for base, kind in _KINDS_BY_PYTHON_TYPE if issubclass(python_type, base)), "other")


def _scan(values: Sequence[Any], seen: set[ValueKind]) -> Sequence[Any]:
    """Add the kinds of some values to ``seen``, and return the values in a form that can be pickled."""
    found: set[Any] = set(map(type, values)) - {type(None)}
    if any(python_type.__module__ == "numpy" for python_type in found):
        return _scan([_from_numpy(value) for value in values], seen)
    kinds: dict[Any, ValueKind] = {python_type: _kind_of(python_type) for python_type in found}
    for python_type, kind in kinds.items():
        if kind == "datetime":
            seen |= {"naive" if v.tzinfo is None else "aware" for v in values if type(v) is python_type}
        elif kind == "int":
            whole = values if len(found) == 1 and None not in values else [v for v in values if type(v) is python_type]
            seen.add("int" if min(whole) >= -(2**63) and max(whole) < 2**63 else "decimal")
        else:
            seen.add("text" if kind == "other" else kind)
    odd = {python_type for python_type, kind in kinds.items() if kind == "other" or not isinstance(kind, str)}
    return [to_text(value) if type(value) in odd else value for value in values] if odd else values


def _from_numpy(value: Any) -> Any:
    if type(value).__module__ != "numpy":
        return value
    plain = (value.astype("datetime64[us]") if value.dtype.kind == "M" else value).tolist()
    return float(plain) if type(plain).__module__ == "numpy" else plain


def _widest(kinds: set[ValueKind], declared: types.TypeEngine[Any] | None) -> ValueKind:
    """Choose one kind that can hold all the kinds seen in a column. If it has only NULLs, use its declared type."""
    base = declared.impl_instance if isinstance(declared, types.TypeDecorator) else declared
    expected = next((kind for sql_type, kind in _KINDS_BY_SQL_TYPE if isinstance(base, sql_type)), "text")
    if expected == "json" or "json" in kinds:
        return "json"
    if expected == "uuid" and kinds == {"text"}:
        return "uuid text"
    if isinstance(base, types.CHAR) and kinds == {"text"}:
        return "char"
    if not kinds:
        return "aware" if getattr(base, "timezone", False) and expected == "naive" else expected
    if len(kinds) == 1:
        return "float" if (kinds, expected) == ({"int"}, "float") else kinds.pop()
    return next(([k for k in ladder if k in kinds][-1] for ladder in _WIDENINGS if kinds <= set(ladder)), "text")
