"""Fills the tables of calls and turns, which takes reading every result to see whether it tells of a failure."""

from __future__ import annotations

from . import failures, parts
from .filling import Filling

_TURNS = """
    INSERT INTO hermes_orm_turns
    SELECT turn.*, coalesce(failed.count, 0) FROM hermes_orm_unjudged_turns AS turn
    LEFT JOIN (SELECT turn_id, count(*) AS count FROM hermes_orm_calls WHERE failed GROUP BY turn_id) AS failed
        ON failed.turn_id = turn.message_id
    ORDER BY turn.message_id
"""


def fill(filling: Filling) -> None:
    parts.fill(filling, module=failures, table="hermes_orm_unjudged_calls")
    filling.read(_TURNS)
