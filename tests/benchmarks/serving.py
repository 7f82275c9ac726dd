"""Compares queries with ``max_age`` and on an async engine with plain ones, on a database that is not changing.

Run it as: python -m tests.benchmarks.serving STATE_DB. It only reads that file.
"""

import asyncio
import random
import statistics
import sys
import time

from sqlalchemy import create_engine, func, select
from sqlalchemy.ext.asyncio import create_async_engine

from hermes_orm import Usage, queries

SECONDS_FOR_A_QUERY = 8
QUERIES = {
    '`usage_by("day", "model")`': queries.usage_by("day", "model", tz="UTC"),
    "`tool_stats()`": queries.tool_stats(),
    "The sum of `Usage.total_tokens`": select(func.sum(Usage.total_tokens)),
    "`SELECT 1`": select(1),
}


def plain(url):
    engine = create_engine(url)

    async def ask(statement):
        with engine.connect() as connection:
            return connection.execute(statement).all()

    return ask


def awaited(engine):
    async def ask(statement):
        async with engine.connect() as connection:
            return (await connection.execute(statement)).all()

    return ask


async def median_seconds(ways, statement):
    """The ways take turns, so that a busy moment slows them all alike. Each query is a transaction of its own."""
    answers = [await ask(statement) for ask in ways]  # This also fills the facts.
    assert all(answer == answers[0] for answer in answers)
    seconds, until = {ask: [] for ask in ways}, time.monotonic() + SECONDS_FOR_A_QUERY
    while time.monotonic() < until:
        for ask in random.sample(ways, len(ways)):
            began = time.perf_counter()
            await ask(statement)
            seconds[ask].append(time.perf_counter() - began)
    return [statistics.median(seconds[ask]) for ask in ways]


async def main(path):
    engine = create_async_engine(f"hermes+aiosqlite:///{path}?max_age=60")
    # With max_age=0, every transaction looks at the file.
    ways = [*(plain(f"hermes:///{path}{options}") for options in ("", "?max_age=60", "?max_age=0")), awaited(engine)]
    print("| Query | Plain, ms | `max_age=60` | `max_age=0` | Async, `max_age=60` |\n|---|--:|--:|--:|--:|")
    for title, statement in QUERIES.items():
        base, *others = await median_seconds(ways, statement)
        ratios = " | ".join(f"{seconds / base:.2f}x" for seconds in others)
        print(f"| {title} | {base * 1000:.2f} | {ratios} |", flush=True)
    await engine.dispose()


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
