"""Finds the sessions that a question touches, so that only their families need facts."""

from __future__ import annotations

import math
import sqlite3

from ..models.loading import Question
from ..rules.lineage import Key

# A turn or a call has the time of a message. A share of usage has that of a message of its family, of a session's
# start, or of the first or last call of its row. Times can run backwards, so every message is looked at, and one whose
# time is text is not worth reading here.
_IN_PERIOD = """
    SELECT CAST(session_id AS BLOB) FROM messages NOT INDEXED
    WHERE timestamp BETWEEN :since AND :until OR typeof(timestamp) = 'text'
    UNION SELECT CAST(id AS BLOB) FROM hermes_orm_sessions WHERE started_at BETWEEN :since AND :until
    UNION SELECT CAST(session_id AS BLOB) FROM hermes_orm_usage
    WHERE first_seen BETWEEN :since AND :until OR last_seen BETWEEN :since AND :until
"""
_MARGIN_SECONDS = 1  # Statements compare times after rounding them.
_LARGEST_PART = 0.5  # For more of the sessions than this, the cache of all families does better.


def sessions_touched(connection: sqlite3.Connection, question: Question) -> frozenset[Key] | None:
    """None stands for all of them. The connection must see the snapshot and its group ``sessions``."""
    if question.sessions is not None:
        # An id that damage has made a BLOB, or invalid UTF-8, may not read as it is stored.
        is_readable = all(type(key) is str and "\ufffd" not in key for key in question.sessions)
        return frozenset(key.encode() for key in question.sessions) if is_readable else None
    if question.since is None and question.until is None:
        return None
    bounds = {
        "since": question.since.timestamp() - _MARGIN_SECONDS if question.since else -math.inf,
        "until": question.until.timestamp() + _MARGIN_SECONDS if question.until else math.inf,
    }
    keys = frozenset(key for (key,) in connection.execute(_IN_PERIOD, bounds) if key is not None)
    (sessions,) = connection.execute("SELECT count(*) FROM hermes_orm_sessions").fetchone()
    return keys if len(keys) <= _LARGEST_PART * sessions else None
