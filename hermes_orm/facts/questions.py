"""Finds the sessions that a question touches, so that only their families need facts."""

from __future__ import annotations

import math
import sqlite3

from ..models.loading import Question
from ..rules.lineage import Key

# Whatever is dated takes its time from one of three places: a message of its family, its session's start, or the first
# or last call of its row of usage. So a family with none of those in the period adds nothing to the period's figures.
# A session's start does not bound its messages, because clocks can run backwards. So every message is looked at.
# A time that is stored as text is rare, and is taken to be in every period.
_IN_PERIOD = """
    SELECT CAST(session_id AS BLOB) FROM messages NOT INDEXED
    WHERE timestamp BETWEEN :since AND :until OR typeof(timestamp) = 'text'
    UNION SELECT CAST(id AS BLOB) FROM hermes_orm_sessions WHERE started_at BETWEEN :since AND :until
    UNION SELECT CAST(session_id AS BLOB) FROM hermes_orm_usage
    WHERE first_seen BETWEEN :since AND :until OR last_seen BETWEEN :since AND :until
"""
_MARGIN_SECONDS = 1  # Statements compare times after rounding them.
# If a question touches more than this fraction of all sessions, it is quicker to fill every family, because that can
# use the cache.
_MAX_FRACTION = 0.5


def sessions_touched(connection: sqlite3.Connection, question: Question) -> frozenset[Key] | None:
    """Return the keys of the sessions that a question touches, or None if every family should be filled.

    The connection must see the snapshot and its group ``sessions``.
    """
    if question.sessions is not None:
        # If a stored id is a BLOB or invalid UTF-8, then the id that Python has cannot be turned back into its key.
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
    return keys if len(keys) <= _MAX_FRACTION * sessions else None
