"""Fills the table behind ``Usage``. docs/counting.md explains the rule.

It is a table, not a view, because SQLite cannot push a correlated condition into a UNION: each user's
subquery for one session would scan them all.
"""

from __future__ import annotations

from sqlalchemy import Connection

from ..decoding.spend import MAX_COST, MAX_COUNTER
from ..models.usage import TOKENS, usage_table

_COUNTERS = ("api_call_count", *TOKENS, "reasoning_tokens")
_PRICE = ("actual_cost_usd", "estimated_cost_usd", "cost_status", "billing_mode")
_ROUNDING = 1e-9  # Two float sums of the same calls differ by less than this share.

# The columns of sessions and of session_model_usage that each column of Usage rests on.
SOURCES = {
    **{name: (name, "task") for name in (*TOKENS, "reasoning_tokens", "model", "task")},
    **dict.fromkeys(("id", "session_id", "from_counters"), ("session_id",)),
    **dict.fromkeys(("cost_usd", "cost_basis"), (*_PRICE, "task")),
    "provider": ("billing_provider",),
    "api_calls": ("api_call_count", "task"),
    "total_tokens": (*TOKENS, "task"),
}


def _number(name: str, limit: int, kind: str) -> str:
    """A cell as a number. Anything else counts as 0, and ``strays`` lists it."""
    return f"CASE WHEN {name} BETWEEN CAST(0 AS REAL) AND CAST({limit} AS REAL) THEN CAST({name} AS {kind}) ELSE 0 END"


def _each(template: str) -> str:
    return ", ".join(template.format(name) for name in _COUNTERS)


def _basis(actual: str, estimated: str) -> str:
    return f"hermes_cost_basis({actual}, {estimated}, CAST(cost_status AS BLOB), CAST(billing_mode AS BLOB))"


_STORED = f"""
    coalesce(nullif(CAST(model AS TEXT), ''), 'unknown') AS model, coalesce(billing_provider, '') AS provider,
    {", ".join(f"{_number(name, MAX_COUNTER, 'INTEGER')} AS {name}" for name in _COUNTERS)},
    {_number("actual_cost_usd", MAX_COST, "REAL")} AS actual,
    {_number("estimated_cost_usd", MAX_COST, "REAL")} AS estimated, cost_status, billing_mode
"""
_COST = "CASE WHEN actual > 0 THEN actual ELSE estimated END"
_INSERT = f"""
    INSERT INTO {usage_table.name} (
        session_id, model, provider, task, api_calls, {", ".join(_COUNTERS[1:])},
        total_tokens, cost_usd, cost_basis, from_counters)
    SELECT session_id, model, provider, task, {_each("{}")},
           {" + ".join(TOKENS)}, CASE WHEN basis != 'unknown' THEN cost END, basis, {{from_counters}}
    FROM ({{rows}} LIMIT -1 OFFSET 0)
"""  # An OFFSET stops SQLite from flattening a subquery, and so from working out its columns twice.

_SPLIT = f"""
    SELECT *, {_COST} AS cost, {_basis("actual", "estimated")} AS basis
    FROM (SELECT session_id, coalesce(task, '') AS task, {_STORED} FROM session_model_usage LIMIT -1 OFFSET 0)
"""
# Main-loop rows repeat the session's counters. What the counters hold beyond them is the remainder.
_REMAINDER = f"""
    SELECT *, {_basis("cost * (actual > 0)", "cost")} AS basis FROM (
        SELECT s.id AS session_id, s.model, s.provider, '' AS task, s.actual, s.billing_mode,
               {_each("max(0, s.{0} - coalesce(u.{0}, 0)) AS {0}")},
               CASE WHEN {_COST} > coalesce(u.cost, 0) * (1 + {_ROUNDING}) THEN {_COST} - coalesce(u.cost, 0)
                    ELSE 0 END AS cost,
               CASE WHEN {_COST} = 0 OR s.cost_status = 'included' THEN s.cost_status END AS cost_status
        FROM (SELECT id, {_STORED} FROM sessions LIMIT -1 OFFSET 0) AS s
        LEFT JOIN (
            SELECT session_id, sum(api_calls) AS api_call_count, {", ".join(f"sum({n}) AS {n}" for n in _COUNTERS[1:])},
                   sum(cost_usd) AS cost
            FROM {usage_table.name} WHERE task = '' GROUP BY session_id
        ) AS u ON u.session_id = s.id
    ) WHERE max(cost, {_each("{}")}) > 0
"""


def fill(connection: Connection) -> None:
    usage_table.create(connection)
    connection.exec_driver_sql(_INSERT.format(rows=_SPLIT, from_counters=0))
    connection.exec_driver_sql(f"CREATE INDEX hermes_orm_usage_session ON {usage_table.name} (session_id)")
    connection.exec_driver_sql(_INSERT.format(rows=_REMAINDER, from_counters=1))
