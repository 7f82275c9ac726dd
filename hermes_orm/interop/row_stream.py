"""A stream of rows with named columns, which is what every source gives and every output takes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any

from sqlalchemy import Connection, CursorResult, Executable
from sqlalchemy.orm import QueryableAttribute
from sqlalchemy.types import TypeEngine

from ..engine.types import true_type
from ..errors import BadInput
from ..statements.sql_text import split_statements

Batch = Sequence[Sequence[Any]]

_QUERY = re.compile(r"(SELECT|WITH|TABLE|VALUES)\b", re.IGNORECASE)


@dataclass
class Rows:
    """Rows in batches, which can be read once.

    ``names`` can grow while ``batches`` is read, because a later mapping can have a new key. The earlier rows are then
    shorter than ``names``.
    """

    names: list[str]
    batches: Iterable[Batch]
    declared: dict[str, TypeEngine[Any]] = field(default_factory=dict)  # The columns' SQL types, where known.

    def __iter__(self) -> Iterator[Sequence[Any]]:
        return (row for batch in self.batches for row in batch)

    def records(self) -> Iterator[dict[str, Any]]:
        return (dict(zip(self.names, row, strict=True)) for row in self)

    def redacted(self) -> Rows:
        from ..redaction import redact  # Imported here, because its patterns are slow to compile.

        return Rows(
            self.names, ([[redact(cell) for cell in row] for row in batch] for batch in self.batches), self.declared
        )


def distinct_names(names: Iterable[object], taken: Iterable[str] = ()) -> list[str]:
    """Make names unique: ``id, ID`` becomes ``id, ID_2``. Letter case is ignored, as in SQLite and Spark."""
    seen, result = {name.lower() for name in taken}, []
    for name in map(str, names):
        candidate, number = name or "column", 1
        while candidate.lower() in seen:
            number += 1
            candidate = f"{name}_{number}"
        seen.add(candidate.lower())
        result.append(candidate)
    return result


@contextmanager
def streamed(connection: Connection, statement: Executable | str, batch_rows: int = 100) -> Iterator[Rows]:
    """Run a statement. Text goes to the database as it is, so a colon or a percent sign in it is no parameter."""
    result: CursorResult[Any]
    is_server = connection.dialect.name == "postgresql"
    if isinstance(statement, str):
        options = {"no_parameters": True, "stream_results": is_server and _is_one_query(statement)}
        result = connection.exec_driver_sql(statement, execution_options=options)
    else:
        result = connection.execute(statement, execution_options={"yield_per": batch_rows})
    with result:
        if not result.returns_rows:
            raise BadInput("The statement returns no rows. Give a SELECT.")
        types = {name: true_type(column) for name, column in getattr(statement, "selected_columns", {}).items()}
        batches: Iterable[Batch] = result.partitions(batch_rows)
        if is_server and isinstance(statement, str):
            batches = ([list(map(_plain_number, row)) for row in batch] for batch in batches)
        yield Rows(distinct_names(_names(statement, list(result.keys()))), batches, types)


def _is_one_query(sql: str) -> bool:
    """Whether SQL text is a single query. PostgreSQL streams through a cursor, which accepts only that."""
    statements = list(split_statements(sql))
    return len(statements) == 1 and _QUERY.match(statements[0].sql) is not None


def _plain_number(cell: Any) -> Any:
    """Make a decimal an int or a float. PostgreSQL's sums are decimals, which JSON and Parquet would get as text."""
    if not isinstance(cell, Decimal):
        return cell
    return int(cell) if cell.as_tuple().exponent == 0 else float(cell)


def _names(statement: object, keys: list[str]) -> list[str]:
    """Name the columns after the selected attributes: ``compressed_summary``, not Hermes' ``_compressed_summary``."""
    selected = [described["expr"] for described in getattr(statement, "column_descriptions", ())]
    if len(selected) != len(keys):
        return keys
    return [
        e.key if isinstance(e, QueryableAttribute) and e.key in e.parent.mapper.c else k
        for e, k in zip(selected, keys, strict=True)
    ]
