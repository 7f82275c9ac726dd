"""Fills the tables of calls and turns with their failures. This reads the text of every tool's result."""

from __future__ import annotations

from contextlib import closing

from .families import Job
from .filling import Filling

_CALLS = """
    INSERT INTO hermes_orm_calls
    SELECT *, (SELECT failed FROM failures WHERE failures.rowid = result_row)
    FROM hermes_orm_unjudged_calls ORDER BY message_row, position
"""
_TURNS = """
    INSERT INTO hermes_orm_turns
    SELECT turn.*, coalesce(failed.count, 0) FROM hermes_orm_unjudged_turns AS turn
    LEFT JOIN (SELECT turn_id, count(*) AS count FROM hermes_orm_calls WHERE failed GROUP BY turn_id) AS failed
        ON failed.turn_id = turn.message_id
    ORDER BY turn.message_id
"""


def fill(filling: Filling) -> None:
    filling.read("CREATE TEMP TABLE failures (failed)")
    with closing(filling.each_family(Job(failures=True))) as families:
        verdicts = (verdict for found in families for verdict in found.failures.items())
        filling.connection.executemany("INSERT INTO failures (rowid, failed) VALUES (?, ?)", verdicts)
    filling.read(_CALLS)
    filling.read(_TURNS)
