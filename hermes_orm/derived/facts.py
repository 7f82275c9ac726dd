"""What can only be known from many rows: lineage, copies, and which result answers which call.

Each is worked out on first use and kept, since a snapshot never changes.
"""

from __future__ import annotations

import sqlite3
import threading
from array import array
from bisect import bisect_left
from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

from ..decoding.calls import Step, pair_results
from ..decoding.cells import as_text, json_object, to_json
from ..decoding.content import BOOKKEEPING_ROLES, SUMMARY_HINT, plain_text
from ..decoding.copies import find_repeats
from ..decoding.lineage import Key, Lineage, Link, markers_of, trace
from ..decoding.rows import Cells, Row, comparable
from ..decoding.times import valid_seconds

T = TypeVar("T")

# A session's id is text, but damage can make it a BLOB.
_OF_SESSION = "session_id IN (CAST(:key AS TEXT), :key)"
_OWNERS = "SELECT CAST(id AS BLOB), CAST(user_id AS BLOB) FROM sessions WHERE id IS NOT NULL"
_LINKS = """
    SELECT CAST(id AS BLOB), CAST(parent_session_id AS BLOB), source, session_key, started_at, ended_at, end_reason,
           CASE WHEN instr(model_config, '_from') THEN model_config END
    FROM sessions WHERE id IS NOT NULL AND rowid IN (
        SELECT rowid FROM sessions WHERE parent_session_id IS NOT NULL
        UNION ALL SELECT rowid FROM sessions WHERE id IN (SELECT parent_session_id FROM sessions)
        UNION ALL SELECT rowid FROM sessions WHERE instr(model_config, '_delegate_from'))
"""
_OPENING = f"""
    SELECT role, content FROM messages WHERE {_OF_SESSION} AND role NOT IN ('session_meta', 'system')
    ORDER BY +rowid LIMIT 2
"""
_MAY_HOLD_COPIES = """
    SELECT CAST(session_id AS BLOB) FROM (
        SELECT session_id FROM messages WHERE active = 0
        UNION SELECT session_id FROM messages WHERE :has_uids AND message_uid IS NOT NULL
            GROUP BY +session_id, message_uid HAVING count(*) > 1
        UNION SELECT session_id FROM messages WHERE (session_id, timestamp) IN (
            SELECT session_id, timestamp FROM messages WHERE session_id IN (
                SELECT session_id FROM messages GROUP BY session_id HAVING count(*) > count(DISTINCT timestamp))
            GROUP BY session_id, timestamp HAVING count(*) > 1)
            GROUP BY session_id, timestamp, role, tool_call_id HAVING count(*) > 1)
    WHERE session_id IS NOT NULL
"""
_OUTLINES = f"""
    SELECT rowid, role, timestamp, active, compacted, message_uid,
           CASE WHEN role IN ('user', 'assistant') THEN _compressed_summary = 1 OR instr(content, '{SUMMARY_HINT}') END
    FROM messages WHERE {_OF_SESSION} AND ifnull(role, '') NOT IN {BOOKKEEPING_ROLES}
"""
_CELLS = "SELECT content, tool_calls, tool_call_id, tool_name, _compressed_summary FROM messages WHERE rowid = :key"
_IDS = "SELECT rowid, id FROM messages WHERE rowid IN (SELECT value FROM json_each(:key))"
_STEPS = f"SELECT rowid, role, tool_call_id, tool_calls FROM messages WHERE {_OF_SESSION}"
_COSTS = "SELECT CAST(session_id AS BLOB), sum(cost_usd) FROM hermes_orm_usage WHERE cost_usd IS NOT NULL GROUP BY 1"

# The statements behind each kind of fact, from which HermesDB.missing learns the columns that it rests on.
LINEAGE_READS = (_OWNERS, _LINKS, _OPENING)
COPY_READS = (*LINEAGE_READS, _MAY_HOLD_COPIES, _OUTLINES, _CELLS, _IDS)
RESULT_READS = (*COPY_READS, _STEPS)
COST_READS = (*LINEAGE_READS, _COSTS)


def _once(work: Callable[[Facts], T]) -> Callable[[Facts], T]:
    """Do the work for one thread, while the others wait for its result."""

    @wraps(work)
    def cached(facts: Facts) -> T:
        if work not in facts.known:
            with facts.lock:
                if work not in facts.known:
                    facts.known[work] = work(facts)
        result: T = facts.known[work]
        return result

    return cached


class Facts:
    """The facts of one snapshot. ``connect`` opens a connection to it, which is used only under ``lock``."""

    def __init__(self, connect: Callable[[], sqlite3.Connection]) -> None:
        self.lock = threading.RLock()
        self.known: dict[object, Any] = {}
        self.has_uids = True  # False saves a scan of a column that padding made.
        self._connect = connect
        self._connection: sqlite3.Connection | None = None
        self._results: dict[Key, tuple[array[int], array[int]]] = {}

    def _query(self, statement: str, key: object = None) -> sqlite3.Cursor:
        self._connection = self._connection or self._connect()
        return self._connection.execute(statement, {"key": key, "has_uids": self.has_uids})

    def disconnect(self) -> None:
        with self.lock:
            if self._connection is not None:
                self._connection.close()
                self._connection = None

    @_once
    def lineages(self) -> dict[Key, Lineage]:
        links = {}
        for key, parent, source, session_key, started, ended, reason, config in self._query(_LINKS):
            times = valid_seconds(started), valid_seconds(ended)
            links[key] = Link(parent, source, session_key, *times, reason, markers_of(json_object(config)))
        return trace(dict(self._query(_OWNERS)), links, self._same_opening)

    def _same_opening(self, child: Key, parent: Key) -> bool:
        first, second = (
            [(role, comparable(plain_text(content))) for role, content in self._query(_OPENING, key)]
            for key in (child, parent)
        )
        return len(first) == 2 and first == second

    def lineage(self, key: Key) -> Lineage:
        """The lineage of a session. One that has messages or usage but no row stands alone."""
        return (
            self.lineages().get(key)
            or self._by_repaired_id().get(key)
            or Lineage("root", None, key, key, None, None, 0)
        )

    @_once
    def _by_repaired_id(self) -> dict[Key, Lineage]:
        """An instance knows an id of invalid UTF-8 only with its bad bytes replaced."""
        return {f"{as_text(key)}".encode(): found for key, found in self.lineages().items() if not key.isascii()}

    @_once
    def _continuations(self) -> dict[Key, list[Key]]:
        found: dict[Key, list[Key]] = {}
        for key, lineage in self.lineages().items():
            if lineage.conversation != key:
                found.setdefault(lineage.conversation, []).append(key)
        return found

    @_once
    def repeats(self) -> tuple[dict[object, bool], dict[int, int]]:
        """For each copy by its id, whether it opens a branch; and by its rowid, the rowid of its original."""
        openings: dict[object, bool] = {}
        originals: dict[int, int] = {}
        for family in self._families():
            found = find_repeats((key, self.lineage(key), self._rows(key)) for key in family)
            for rowid, identifier in self._query(_IDS, to_json(list(found))):
                originals[rowid], openings[identifier] = found[rowid]
        return openings, originals

    def _families(self) -> list[list[Key]]:
        """The groups of sessions in which rows can repeat each other, each with parents first."""
        top: dict[Key, Key] = {}
        families: dict[Key, list[Key]] = {}
        for key, lineage in self.lineages().items():
            if lineage.parent is not None and lineage.kind in ("compression", "branch"):
                top[key] = top.get(lineage.parent, lineage.parent)
                families.setdefault(top[key], [top[key]]).append(key)
        alone = [[key] for (key,) in self._query(_MAY_HOLD_COPIES) if key not in top and key not in families]
        return [*families.values(), *alone]

    def _rows(self, session: Key) -> list[Row]:
        def read(rowid: int) -> Cells:
            return Cells(*self._query(_CELLS, rowid).fetchone())

        return [Row(read, outline) for outline in sorted(self._query(_OUTLINES, session))]

    def result_row(self, session: Key | None, row: int, position: int) -> int | None:
        """The rowid of the result of one call."""
        if session is None:
            return None
        conversation = self.lineage(session).conversation
        if conversation not in self._results:
            with self.lock:
                self._results[conversation] = self._pair(conversation)
        places, results = self._results[conversation]
        index = bisect_left(places, row) + position
        return results[index] or None if index < len(places) and places[index] == row else None

    def _pair(self, conversation: Key) -> tuple[array[int], array[int]]:
        """Pair one conversation's calls. Two sorted arrays take a tenth of the memory of a dictionary."""
        segments = (conversation, *self._continuations().get(conversation, ()))
        steps = (Step(*row) for key in segments for row in sorted(self._query(_STEPS, key)))
        places, results, first = array("q"), array("q"), 0
        for (row, position), result in sorted(pair_results(steps, self.repeats()[1]).items()):
            first = first if places and places[-1] == row else len(places)
            unanswered = first + position - len(places)
            places.extend([row] * (unanswered + 1))
            results.extend([0] * unanswered + [result])
        return places, results

    @_once
    def task_costs(self) -> dict[Key, float]:
        """For each session, its cost with that of the continuations and delegates below it."""
        costs: dict[Key, float] = dict(self._query(_COSTS))
        for key, lineage in reversed(self.lineages().items()):
            if key in costs and lineage.parent is not None and lineage.kind in ("compression", "delegate"):
                costs[lineage.parent] = costs.get(lineage.parent, 0) + costs[key]
        return costs
