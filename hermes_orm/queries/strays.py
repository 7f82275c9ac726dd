"""Lists the rows that hold something unreadable."""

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
from ..models.times import Epoch, valid
from ..rules.content import STRUCTURED
from ..rules.spend.counters import DEAREST_TOKEN_USD, MAX_COST, MAX_COUNTER, TOKENS

_COSTS = ("estimated_cost_usd", "actual_cost_usd")
_SPEND = (*TOKENS, "reasoning_tokens", "api_call_count", *_COSTS, "started_at")
_UNBOUNDED = ("owner_started_at",)  # A fingerprint, not a counter.


class Stray(NamedTuple):
    """A row with an unreadable or unbelievable cell. ``key`` is its primary key: one value, or a tuple."""

    table: str
    key: Any
    reason: str


class Soundness(NamedTuple):
    """What is wrong with the file of one profile."""

    unreadable_rows: int
    too_dear_sessions: int
    has_lost_columns: bool


def strays(connection: Connection) -> list[Stray]:
    return [stray for table in Base.metadata.tables.values() for stray in _strays_of(connection, table)]


def soundness_of(connection: Connection, *, has_lost_columns: bool) -> Soundness:
    """Count the rows whose spend, or the time that it falls on, cannot be read; and the sessions that cost too much."""
    unreadable, too_dear, options = 0, set(), {"hermes_reads_lost_columns": True}
    for session, has_problem, is_dear in connection.exec_driver_sql(_spend_strays(), execution_options=options):
        unreadable += has_problem
        too_dear |= {session} if is_dear else set()
    return Soundness(unreadable, len(too_dear), has_lost_columns)


@cache
def _spend_strays() -> str:
    """As text, since each snapshot has an engine of its own, which would compile this long statement again."""
    selects = []
    for table, key in (("sessions", "id"), ("session_model_usage", "session_id")):
        c = Base.metadata.tables[table].c
        problem = func.coalesce(*(_problem(column) for column in c if column.name in _SPEND)).is_not(None)
        is_dear = or_(*(_is_too_dear(c[name]) for name in _COSTS))
        selects.append(select(c[key], problem, is_dear).where(problem | is_dear))
    return as_sql(union_all(*selects))


def _is_too_dear(cost: Column[Any]) -> ColumnElement[bool]:
    tokens = sum((number(cost.table.c[name]) for name in TOKENS[1:]), number(cost.table.c[TOKENS[0]]))
    return func.hermes_is_too_dear(number(cost), tokens, type_=Boolean)


def _strays_of(connection: Connection, table: Table) -> Iterator[Stray]:
    checks = [(column.name, problem) for column in table.columns if (problem := _problem(column)) is not None]
    too_dear = f"is over {DEAREST_TOKEN_USD} USD a token, as if a price for a million were taken for one"
    checks += [(name, case((_is_too_dear(table.c[name]), too_dear))) for name in _COSTS if name in table.c]
    key = list(table.primary_key)
    problems = [problem for _, problem in checks]
    rows = select(*key, *problems).where(or_(*(problem.is_not(None) for problem in problems)))
    # In a snapshot of several origins these two are views, which have no rowid.
    order: list[Any] = key if table.name in ("messages", "system_prompts") else [literal_column("rowid")]
    for row in connection.execute(rows.order_by(*order)):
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
