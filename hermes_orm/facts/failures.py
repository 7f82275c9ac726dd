"""Writes the calls again, each with whether its result tells of a failure. A child process can run this."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable

_CALLS = """
    INSERT INTO hermes_orm_calls
    SELECT *, (SELECT hermes_failed(CAST(content AS BLOB)) FROM messages WHERE rowid = result_row)
    FROM (SELECT * FROM hermes_orm_unjudged_calls ORDER BY message_row, position LIMIT ? OFFSET ?)
"""


def fill_part(connection: sqlite3.Connection, part: int, parts: int, _require_open: Callable[[], None]) -> None:
    """Write one of ``parts`` equal runs of calls. Put together, the runs are in the order of the file."""
    (calls,) = connection.execute("SELECT count(*) FROM hermes_orm_unjudged_calls").fetchone()
    start, end = calls * part // parts, calls * (part + 1) // parts
    connection.execute(_CALLS, (end - start, start))
