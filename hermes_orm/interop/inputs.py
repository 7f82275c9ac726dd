"""Reads what ``bring`` accepts as a stream of rows."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any, Protocol

from sqlalchemy import REAL, Column, Connection, Engine, FromClause, SelectBase, Table, inspect, select
from sqlalchemy.orm import Mapper, Session

from ..errors import BadInput
from .row_stream import Batch, Rows, distinct_names, streamed

_BATCH_ROWS = 2000
_ACCEPTED = "Give a mapped class, a Table, a Select, a pandas or Polars DataFrame, or a list of mappings."


class Frame(Protocol):
    """A pandas or Polars data frame."""

    @property
    def columns(self) -> Any: ...


@dataclass
class BroughtSource:
    name: str
    rows: Rows
    keys: set[str]  # The columns that the source marks as keys, or has an index on.
    single_precision: set[str]  # The columns whose floats had only 32 bits.
    primary_key: tuple[str, ...] = ()  # Empty unless the source is a mapped class or a table.


@contextmanager
def reading(source: Any, bind: Engine | Connection | Session | None) -> Iterator[BroughtSource]:
    if isinstance(source, type | FromClause | SelectBase):
        with _from_database(source, bind) as found:
            yield found
    else:
        rows, single_precision = _from_memory(source)
        yield BroughtSource("data", rows, set(), single_precision)


@contextmanager
def _from_database(source: Any, bind: Engine | Connection | Session | None) -> Iterator[BroughtSource]:
    mapper = inspect(source, raiseerr=False) if isinstance(source, type) else None
    statement: Any
    if isinstance(mapper, Mapper):
        stored = [(a, a.columns[0]) for a in mapper.column_attrs if isinstance(a.columns[0], Column)]
        name, statement = mapper.local_table.description, select(*(a.class_attribute.label(c.name) for a, c in stored))
    elif isinstance(source, type):
        raise BadInput(f"{source.__name__} is not a mapped class. {_ACCEPTED}")
    else:
        name = source.name if isinstance(source, Table) else "selected"
        statement = source if isinstance(source, SelectBase) else select(source)
    with ExitStack() as stack:
        if isinstance(bind, Session):
            connection = bind.connection(bind_arguments={"mapper": mapper, "clause": statement})
        elif isinstance(bind, Engine):
            connection = stack.enter_context(bind.connect())
            if bind.name == "postgresql":  # PostgreSQL streams only inside a transaction, so override autocommit.
                connection.execution_options(isolation_level="READ COMMITTED")
        elif isinstance(bind, Connection):
            connection = bind
        else:
            raise BadInput(f"bring() needs an Engine, Connection or Session as bind for {name}, not a URL or None.")
        keys = {name for name, column in statement.selected_columns.items() if any(map(_is_key, column.base_columns))}
        rows = stack.enter_context(streamed(connection, statement, _BATCH_ROWS))
        reals = {name for name, kind in rows.declared.items() if isinstance(kind, REAL)}
        single_precision = reals if connection.dialect.name == "postgresql" else set()
        key = mapper.primary_key if mapper else source.primary_key if isinstance(source, Table) else ()
        yield BroughtSource(name, rows, keys, single_precision, tuple(column.name for column in key))


def _is_key(column: Any) -> bool:
    if not isinstance(column, Column) or not isinstance(column.table, Table):
        return False
    groups: list[Any] = [*column.table.constraints, *column.table.indexes]
    return any(column.name in group.columns for group in groups)


def _from_memory(source: Any) -> tuple[Rows, set[str]]:
    """The rows, and the names of the columns of 32-bit floats."""
    if hasattr(source, "iter_slices"):  # Polars
        return _from_frame(source, (part.rows() for part in source.iter_slices(_BATCH_ROWS)))
    if hasattr(source, "itertuples"):  # pandas
        named = [name for name in source.index.names if name is not None and name not in source.columns]
        frame = source.reset_index(named) if named else source
        parts = (frame.iloc[start : start + _BATCH_ROWS] for start in range(0, len(frame), _BATCH_ROWS))
        return _from_frame(frame, (p.astype(object).where(p.notna(), None).values.tolist() for p in parts))
    if isinstance(source, str | bytes | Mapping) or not isinstance(source, Iterable):
        raise BadInput(f"bring() cannot read a {type(source).__name__}. {_ACCEPTED}")
    names: list[str] = []
    return Rows(names, _from_mappings(iter(source), names)), set()


def _from_frame(frame: Any, batches: Iterable[Batch]) -> tuple[Rows, set[str]]:
    names = distinct_names(frame.columns)
    types = zip(names, frame.dtypes, strict=True)
    return Rows(names, batches), {name for name, kind in types if str(kind).lower() in ("float32", "float[pyarrow]")}


def _from_mappings(mappings: Iterator[Any], names: list[str]) -> Iterator[Batch]:
    """Yield batches of rows, and extend ``names`` whenever a mapping has a new key."""
    keys: dict[Any, None] = {}
    while batch := list(islice(mappings, _BATCH_ROWS)):
        for mapping in batch:
            if not isinstance(mapping, Mapping):
                raise BadInput(f"bring() met a {type(mapping).__name__} where it needs a mapping. {_ACCEPTED}")
            keys.update(dict.fromkeys(mapping))
        names[:] = distinct_names(keys)
        yield [[mapping.get(key) for key in keys] for mapping in batch]
