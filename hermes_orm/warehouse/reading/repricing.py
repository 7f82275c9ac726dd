"""Applies a reader's price list to a warehouse's spend. It does so in SQL, so that a server need not send its rows.

The rules are those of ``facts.pricing``, and a test checks that the two agree. Each share stays on its day. Usage that
the list does not cover keeps the cost that the warehouse has stored.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import astuple
from itertools import groupby
from typing import Any

from sqlalchemy import Result, Table, TableClause, column

from ...facts.filling import as_sql
from ...facts.pricing import Pricing
from ...facts.task_costs import TASK_COST_INPUTS, task_costs
from ...models import stored_tables as tables
from ...prices import Rates
from ...rules.spend.counters import MAIN_LOOP, TOKENS
from ...rules.spend.shares import QUARTER_HOUR
from ...statements.literals import literal
from .rewriting import prepend_with

RATES, LISTED = "hermes_listed_rates", "hermes_listed_usage"
MATERIALIZED = (RATES, LISTED)  # A statement reads these several times, so PostgreSQL is told to compute them once.

Run = Callable[[str], Result[*tuple[Any, ...]]]

_NO_TIME, _LAST_TIME = -1, 10**12  # A share without a time has only the rates that hold at any time.
# Both databases call the columns of a VALUES list column1, column2 and so on. The rates begin with the fifth.
_RATE_NAMES = ", ".join(f"CAST(column{place} AS DOUBLE PRECISION) AS {name}" for place, name in enumerate(TOKENS, 5))
_JOIN_RATES = f"""
    LEFT JOIN {RATES} AS rate ON rate.model = own.model AND rate.provider = own.provider
         AND coalesce(own.spent_at, {_NO_TIME}) >= rate.since AND coalesce(own.spent_at, {_NO_TIME}) < rate.until
"""
# The cost of one share. It is NULL if the share has tokens of a kind for which the list leaves the rate blank.
_COST = f"({' + '.join(f'CASE own.{name} WHEN 0 THEN 0 ELSE own.{name} * rate.{name} END' for name in TOKENS)}) / 1e6"


def _hermes_value(alias: str, name: str) -> str:
    """SQL for the cost or basis that Hermes stored, also where the price list of a sync has replaced it."""
    return f"CASE {alias}.cost_basis WHEN 'listed' THEN {alias}.stored_{name} ELSE {alias}.{name} END"


def listed_queries(run: Run, dialect: str, pricing: Pricing, rows: Mapping[Table, str]) -> dict[str, str]:
    """Return two queries, under the names by which ``repriced_queries`` reads them.

    ``RATES`` selects the list's rates. ``LISTED`` selects the id and the new cost of each row of usage that the list
    covers. ``rows`` gives, for each table, the SQL to put in a FROM clause: its name, or a subquery that narrows it.
    """
    usage, shares = rows[tables.usage], rows[tables.shares]
    rates = [
        f"({literal(dialect, model)}, {literal(dialect, provider)}, {since}, {until}, "
        f"{', '.join('NULL' if rate is None else repr(rate) for rate in astuple(its_rates))})"
        for model, provider, since, until, its_rates in _rates(run, dialect, pricing, rows)
    ]
    nothing = f"('', '', 0, 0{', 0.0' * len(TOKENS)})"  # A dummy row, because VALUES cannot be empty.
    # Hermes can store a cost for the session and none for its models. That cost becomes a row of usage without tokens,
    # and already pays for the main loop. Pricing the main loop's tokens too would count them twice, so the list prices
    # them only where ``reprice`` replaces the session's cost.
    is_paid_for = f"""whole.task IN {MAIN_LOOP} AND whole.session_id IN (
        SELECT session_id FROM {usage} AS rest
        WHERE from_counters AND total_tokens = 0 AND {_hermes_value("rest", "cost_usd")} > 0
          AND ({_hermes_value("rest", "cost_basis")} = 'actual' OR NOT {pricing.reprice} OR NOT EXISTS (
              SELECT 1 FROM {RATES} AS rate WHERE rate.model = rest.model AND rate.provider = rest.provider)))"""
    return {
        RATES: f"""
            SELECT column1 AS model, column2 AS provider, column3 AS since, column4 AS until, {_RATE_NAMES}
            FROM (VALUES {", ".join([nothing, *rates])}) AS given""",
        # A row gets a cost only if all its shares have one, because a partial sum would be taken for the whole cost.
        LISTED: f"""
            SELECT own.id, CASE WHEN count({_COST}) = count(*) THEN sum({_COST}) END AS cost
            FROM {shares} AS own JOIN {usage} AS whole ON whole.id = own.id {_JOIN_RATES}
            WHERE {_hermes_value("whole", "cost_basis")} <> 'actual'
              AND ({pricing.reprice} OR {_hermes_value("whole", "cost_usd")} IS NULL)
              AND NOT ({is_paid_for})
            GROUP BY own.id HAVING count(rate.model) = count(*)""",
    }


def _rates(
    run: Run, dialect: str, pricing: Pricing, rows: Mapping[Table, str]
) -> Iterator[tuple[str, str, int, int, Rates]]:
    """Yield ``(model, provider, since, until, rates)`` for the warehouse's models, once for each period of a rate."""
    prices = pricing.prices
    floor = "CAST({} AS INTEGER)" if dialect == "sqlite" else "floor({})"
    for model, provider in run(f"SELECT DISTINCT model, provider FROM {rows[tables.usage]} AS own").all():
        if not prices.depends_on_time(model, provider):
            if rates := prices.rates(model, provider, None):
                yield model, provider, _NO_TIME, _LAST_TIME, rates
            continue
        names = (literal(dialect, name) for name in (model, provider))
        times = run(
            f"SELECT min(spent_at) FROM {rows[tables.shares]} AS own WHERE (model, provider) = ({', '.join(names)}) "
            f"AND spent_at IS NOT NULL GROUP BY {floor.format(f'spent_at / {QUARTER_HOUR}')} ORDER BY 1"
        )
        for rates, run_of_times in groupby(times.scalars().all(), lambda time: prices.rates(model, provider, time)):  # noqa: B023
            quarters = [int(time // QUARTER_HOUR) for time in run_of_times]
            if rates:
                yield model, provider, quarters[0] * QUARTER_HOUR, (quarters[-1] + 1) * QUARTER_HOUR, rates


def repriced_queries(rows: Mapping[Table, str]) -> dict[Table, str]:
    """Return, for each table that has a cost, a query that selects its rows with the list's costs.

    The order matters: the queries for sessions and turns add up the new usage and shares, which they read by name.
    """
    usage, shares = tables.usage.name, tables.shares.name

    def selected(table: Table, joins: str, **changed: str) -> str:
        cells = ", ".join(f"{changed[name]} AS {name}" if name in changed else f"own.{name}" for name in table.c.keys())  # noqa: SIM118
        return f"SELECT {cells} FROM {rows[table]} AS own {joins}"

    def spend(table: Table, cost: str, joins: str = "") -> str:
        return selected(
            table,
            f"LEFT JOIN {LISTED} AS listed ON listed.id = own.id {joins}",
            cost_usd=f"CASE WHEN listed.cost IS NULL THEN own.cost_usd ELSE {cost} END",
            cost_basis="CASE WHEN listed.cost IS NULL THEN own.cost_basis ELSE 'listed' END",
            lacks_rate="listed.id IS NOT NULL AND listed.cost IS NULL AND own.cost_basis <> 'listed'",
        )

    sums = "sum(cost_usd) AS cost, sum(CASE WHEN cost_usd IS NULL THEN total_tokens ELSE 0 END) AS unpriced"
    join_spent = f"LEFT JOIN (SELECT session_id, {sums} FROM {usage} GROUP BY 1) AS spent ON spent.session_id = own.id"
    inputs = ", ".join("spent.cost AS cost_usd" if name == "cost_usd" else f"own.{name}" for name in TASK_COST_INPUTS)
    priced = " UNION ALL ".join(f"SELECT {inputs} FROM {rows[table]} AS own {join_spent}" for table in tables.SESSIONS)
    tasks = as_sql(task_costs(TableClause("priced", *map(column, TASK_COST_INPUTS))))
    tasks = prepend_with([f"priced AS ({priced})"], tasks)

    def of_sessions(table: Table) -> str:
        return selected(
            table,
            f"{join_spent} LEFT JOIN ({tasks}) AS task ON task.id = own.id",
            cost_usd="spent.cost",
            unpriced_tokens="CAST(coalesce(spent.unpriced, 0) AS BIGINT)",
            task_cost_usd="task.cost",
        )

    by_turn = f"SELECT turn_id, sum(cost_usd) AS cost FROM {shares} GROUP BY turn_id"
    return {
        tables.usage: spend(tables.usage, "listed.cost"),
        tables.shares: spend(tables.shares, _COST, _JOIN_RATES),
        **{table: of_sessions(table) for table in tables.SESSIONS},
        tables.turns: selected(
            tables.turns, f"LEFT JOIN ({by_turn}) AS spent ON spent.turn_id = own.message_id", cost_usd="spent.cost"
        ),
    }
