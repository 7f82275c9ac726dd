"""Lists the rows that hold something unreadable."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from sqlalchemy import (
    REAL,
    Column,
    ColumnElement,
    Connection,
    Integer,
    Table,
    case,
    cast,
    func,
    literal_column,
    or_,
    select,
)

from ..decoding.content import STRUCTURED
from ..decoding.spend import MAX_COST, MAX_COUNTER
from ..models import Base
from ..models.sql import blob
from ..models.times import Epoch, valid
from ..models.usage import TOKENS

_SPEND = (*TOKENS, "api_call_count", "estimated_cost_usd", "actual_cost_usd", "started_at")
_UNBOUNDED = ("owner_started_at",)  # A fingerprint, not a counter.


class Stray(NamedTuple):
    """A row with an unreadable cell. ``key`` is its primary key, a tuple where that has several columns."""

    table: str
    key: Any
    reason: str


def strays(connection: Connection) -> list[Stray]:
    return [stray for table in Base.metadata.tables.values() for stray in _strays_of(connection, table)]


def spend_strays(connection: Connection) -> int:
    """Count the rows whose spend, or the time that it falls on, cannot be read."""
    tables = (Base.metadata.tables[name] for name in ("sessions", "session_model_usage"))
    counts = (
        select(func.count()).where(
            func.coalesce(*(_problem(c) for c in table.columns if c.name in _SPEND)).is_not(None)
        )
        for table in tables
    )
    return sum(connection.execute(count).scalar_one() for count in counts)


def _strays_of(connection: Connection, table: Table) -> Iterator[Stray]:
    checks = [(column.name, problem) for column in table.columns if (problem := _problem(column)) is not None]
    key = list(table.primary_key)
    problems = [problem for _, problem in checks]
    rows = select(*key, *problems).where(or_(*(problem.is_not(None) for problem in problems)))
    for row in connection.execute(rows.order_by(literal_column("rowid"))):
        reasons = [f"{name} {problem}" for (name, _), problem in zip(checks, row[len(key) :], strict=True) if problem]
        yield Stray(table.name, row[0] if len(key) == 1 else row[: len(key)], "; ".join(reasons))


def _problem(column: Column[Any]) -> ColumnElement[Any] | None:
    """An expression for what is wrong with a cell, which is NULL if nothing is."""
    if column.primary_key or column.name == "session_id":
        unreadable = or_(func.typeof(column).in_(["null", "blob"]), func.hermes_is_utf8(blob(column)) == 0)
        return case((unreadable, "is not a readable key"))
    if isinstance(column.type, Epoch):
        unreadable = valid(column).is_(None)
        return case((unreadable & column.is_not(None) if column.nullable else unreadable, "is not a valid time"))
    if isinstance(column.type, Integer | REAL) and column.name not in _UNBOUNDED:
        limit = MAX_COUNTER if isinstance(column.type, Integer) else MAX_COST
        return case((~column.between(cast(0, REAL), cast(limit, REAL)), "is not a valid number"))
    if column.info["json"]:
        return case((column.is_not(None), func.hermes_json_problem(blob(column), False)))
    if column.name == "content":
        structured = func.substr(blob(column), 1, len(STRUCTURED)) == STRUCTURED.encode()
        return case((structured, func.hermes_json_problem(func.substr(blob(column), len(STRUCTURED) + 1), True)))
    return None
