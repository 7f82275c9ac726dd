"""Finds *strays*: rows of Hermes' file with an unreadable key, time, number or JSON, or with an implausible cost."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import (
    REAL,
    Boolean,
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
    union_all,
)

from ..facts.filling import as_sql
from ..models import Base
from ..models.sql import blob, number
from ..models.times import Epoch, valid_time
from ..rules.content import STRUCTURED
from ..rules.spend.counters import MAX_COST, MAX_COUNTER, MAX_USD_PER_TOKEN, TOKENS

_COST_COLUMNS = ("estimated_cost_usd", "actual_cost_usd")
# The columns that say how much was spent, and when.
_SPEND_COLUMNS = (*TOKENS, "reasoning_tokens", "api_call_count", *_COST_COLUMNS, "started_at")
_NOT_RANGE_CHECKED = ("owner_started_at",)  # This integer identifies a process, so it can have any size.


class Stray(NamedTuple):
    """A row with an unreadable or implausible cell. ``key`` is its primary key: one value, or a tuple."""

    table: str
    key: Any
    reason: str


class DataQuality(NamedTuple):
    """The problems in one profile's file that can make its totals wrong. The report warns about them."""

    unreadable_rows: int  # Rows of sessions or usage with an unreadable counter, cost or start time.
    too_dear_sessions: int  # Sessions whose stored cost is implausibly high for their tokens.
    has_lost_columns: bool  # Whether the file lacks columns that its schema version should have.


def strays(connection: Connection) -> list[Stray]:
    return [stray for table in Base.metadata.tables.values() for stray in _strays_of(connection, table)]


def data_quality_of(connection: Connection, *, has_lost_columns: bool) -> DataQuality:
    """Count the problems in the connection's file. ``has_lost_columns`` is only copied into the result."""
    options = {"hermes_reads_lost_columns": True}  # Without this, reading a lost column would raise an error.
    unreadable, too_dear = 0, set()
    for session, has_problem, is_implausible in connection.exec_driver_sql(
        _spend_problems_sql(), execution_options=options
    ):
        unreadable += has_problem
        too_dear |= {session} if is_implausible else set()
    return DataQuality(unreadable, len(too_dear), has_lost_columns)


@cache
def _spend_problems_sql() -> str:
    """Select a session id and two flags for each row that has unreadable spend or an implausible cost.

    We cache the SQL text, because each snapshot has its own engine, which would compile this long statement again.
    """
    selects = []
    for table, key in (("sessions", "id"), ("session_model_usage", "session_id")):
        c = Base.metadata.tables[table].c
        problem = func.coalesce(*(_cell_problem(column) for column in c if column.name in _SPEND_COLUMNS)).is_not(None)
        is_implausible = or_(*(_is_implausible_cost(c[name]) for name in _COST_COLUMNS))
        selects.append(select(c[key], problem, is_implausible).where(problem | is_implausible))
    return as_sql(union_all(*selects))


def _is_implausible_cost(cost: Column[Any]) -> ColumnElement[bool]:
    tokens = sum((number(cost.table.c[name]) for name in TOKENS[1:]), number(cost.table.c[TOKENS[0]]))
    return func.hermes_is_too_dear(number(cost), tokens, type_=Boolean)


def _strays_of(connection: Connection, table: Table) -> Iterator[Stray]:
    checks = [(column.name, problem) for column in table.columns if (problem := _cell_problem(column)) is not None]
    too_dear = f"is over {MAX_USD_PER_TOKEN} USD a token, as if a price for a million were taken for one"
    checks += [
        (name, case((_is_implausible_cost(table.c[name]), too_dear))) for name in _COST_COLUMNS if name in table.c
    ]
    key = list(table.primary_key)
    problems = [problem for _, problem in checks]
    rows = select(*key, *problems).where(or_(*(problem.is_not(None) for problem in problems)))
    # We list rows in stored order. But two tables are views when several profiles are open, and a view has no rowid.
    order: list[Any] = key if table.name in ("messages", "system_prompts") else [literal_column("rowid")]
    for row in connection.execute(rows.order_by(*order)):
        reasons = [f"{name} {problem}" for (name, _), problem in zip(checks, row[len(key) :], strict=True) if problem]
        yield Stray(table.name, row[0] if len(key) == 1 else row[: len(key)], "; ".join(reasons))


def _cell_problem(column: Column[Any]) -> ColumnElement[Any] | None:
    """Return SQL that describes a bad cell, such as "is not a valid time", and is NULL for a good one.

    Return None for a column in which any value is acceptable, such as plain text.
    """
    if column.primary_key or column.name == "session_id":
        unreadable = or_(func.typeof(column).in_(["null", "blob"]), func.hermes_is_utf8(blob(column)) == 0)
        return case((unreadable, "is not a readable key"))
    if isinstance(column.type, Epoch):
        unreadable = valid_time(column).is_(None)
        return case((unreadable & column.is_not(None) if column.nullable else unreadable, "is not a valid time"))
    if isinstance(column.type, Integer | REAL) and column.name not in _NOT_RANGE_CHECKED:
        limit = MAX_COUNTER if isinstance(column.type, Integer) else MAX_COST
        return case((~column.between(cast(0, REAL), cast(limit, REAL)), "is not a valid number"))
    if column.info["json"]:
        return case((column.is_not(None), func.hermes_json_problem(blob(column), False)))
    if column.name == "content":  # Content is JSON only if it begins with Hermes' prefix for structured content.
        structured = func.substr(blob(column), 1, len(STRUCTURED)) == STRUCTURED.encode()
        return case((structured, func.hermes_json_problem(func.substr(blob(column), len(STRUCTURED) + 1), True)))
    return None
