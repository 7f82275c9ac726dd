"""The unit of work: one family's rows, their key, and their records, which come from the cache or from the rules.

A child process can run this, so it imports nothing but the standard library and our rules.
"""

from __future__ import annotations

import marshal
import sqlite3
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from ..rules.calls import failed
from ..rules.content import plain_text
from ..rules.lineage import Key
from ..rules.records import ActivityRecord, CallRecord, MessageRecord, SessionRecords, TurnRecord, records_of
from ..rules.replies import Reply
from ..rules.rows import COLUMNS, Row, Segment
from ..rules.times import valid_seconds
from . import cache
from .digests import RULES_DIGEST, digest, digest_of_each

Family = list[Segment]  # Parents first, and without their rows.

# Each field of a ``Segment``, but its rows, and where it comes from.
_SEGMENT = {
    "key": "CAST(id AS BLOB)",
    "kind": "lineage_kind",
    "parent": "CAST(parent_id AS BLOB)",
    "conversation": "CAST(conversation_id AS BLOB)",
    "source": "source",
    "is_job": "cron_job IS NOT NULL",
    "started": "started_at",
    "heartbeat": "heartbeat_at",
    "is_shared": "is_shared",
    "is_imported": "is_imported",
}
_SEGMENTS = f"""
    SELECT {", ".join(_SEGMENT[name] for name in Segment._fields if name != "rows")}
    FROM hermes_orm_sessions ORDER BY depth, started_at
"""
# The text of results is most of the file, and the rules hardly ever compare it, so they fetch it only on demand.
_CELLS = ", ".join("CASE WHEN role IS NOT 'tool' THEN content END" if name == "content" else name for name in COLUMNS)
_CELLS += ", length(CASE WHEN role IS 'tool' THEN content ELSE reasoning END)"
_WIDTH = 2 + len(COLUMNS)  # With the rowid and that length.
_TIME = 1 + COLUMNS.index("timestamp")
_BLOB_IDS = "SELECT DISTINCT session_id FROM messages WHERE session_id >= x''"
_RESULTS_AT_ONCE = 20


class Job(NamedTuple):
    """What is wanted of each family. It holds only plain values, so that it can be sent to a child process."""

    cache: str | None = None  # The cache's folder, which ``Facts.each_family`` fills in.
    records: bool = False
    failures: bool = False
    known: frozenset[str] | None = None  # Keys of families to skip. With None, no key is wanted.
    also: tuple[str, ...] = ()  # Columns that the key must cover, although the rules do not read them.
    salt: str = ""  # Goes into the key, so that only one who has it can test a guess at the words against that.


class Packed(NamedTuple):
    """A family's facts as bytes, in which form they lie in the cache and pass between processes."""

    key: str
    records: bytes | None
    failures: bytes | None


class FamilyFacts(NamedTuple):
    """What a ``Job`` asked for. The rest is empty, as is everything but the key of a family that was skipped."""

    family: Family
    key: str
    records: list[SessionRecords]  # One for each session of the family.
    failures: dict[int, bool]  # Whether a result tells of a failure, by its rowid. Those that do not say are left out.

    @classmethod
    def unpack(cls, family: Family, packed: Packed) -> FamilyFacts:
        sessions = marshal.loads(packed.records) if packed.records else ()
        records = [
            SessionRecords(
                ActivityRecord._make(activity),
                list(map(MessageRecord._make, messages)),
                list(map(CallRecord._make, calls)),
                list(map(TurnRecord._make, turns)),
                list(map(Reply._make, replies)),
                compactions,
            )
            for activity, messages, calls, turns, replies, compactions in sessions
        ]
        return cls(family, packed.key, records, marshal.loads(packed.failures) if packed.failures else {})


def families(connection: sqlite3.Connection) -> list[Family]:
    """The groups of sessions in which rows can repeat each other. The first is for the rows that name no session."""
    nameless: dict[str, Any] = dict.fromkeys(Segment._fields) | {"kind": "root", "rows": []}
    found = [[Segment(**nameless)]]
    family_of: dict[Key, Family] = {}
    for cells in connection.execute(_SEGMENTS):
        segment = Segment._make((*cells, []))
        if segment.parent is not None and segment.kind in ("compression", "branch"):
            family_of[segment.key] = family_of[segment.parent]
        else:
            found.append(family_of.setdefault(segment.key, []))
        family_of[segment.key].append(segment)
    return found


def blob_ids(connection: sqlite3.Connection) -> set[Key]:
    """The ids of sessions that damage has made a BLOB in some messages."""
    return {key for (key,) in connection.execute(_BLOB_IDS)}


def select_rows(
    connection: sqlite3.Connection, columns: str, key: Key, damaged: Collection[Key], condition: str = ""
) -> sqlite3.Cursor:
    """A session's messages in order, each as its rowid and ``columns``. ``damaged`` are the ``blob_ids``."""
    if key in damaged:  # The index has its rows in two places, and so they need sorting.
        rows = f"session_id IN (CAST(:key AS TEXT), :key) {condition} ORDER BY +rowid"
    else:
        rows = f"session_id IS CAST(:key AS TEXT) {condition} ORDER BY rowid"
    return connection.execute(f"SELECT rowid, {columns} FROM messages WHERE {rows}", {"key": key})


def worker_for(connection: sqlite3.Connection, job: Job) -> Callable[[Family], Packed]:
    """Return the function that does a job for one family. The connection must see the group ``sessions``."""
    damaged = blob_ids(connection)

    def work(family: Family) -> Packed:
        stored = _StoredFamily(connection, family, damaged, job)
        key = "" if job.known is None else digest(job.salt, stored.rows_key, stored.results_key, stored.other_cells)
        if job.known and key in job.known:
            return Packed(key, None, None)
        return Packed(key, stored.records() if job.records else None, stored.failures() if job.failures else None)

    return work


class _StoredFamily:
    """It has two keys, so that the facts which do not read the results' text need not pay for it."""

    def __init__(self, connection: sqlite3.Connection, family: Family, blob_ids: Collection[Key], job: Job) -> None:
        self._connection, self._family, self._blob_ids, self._cache = connection, family, blob_ids, job.cache
        self._also = job.also

    @cached_property
    def rows_key(self) -> str:
        # A time that is stored as text means what the local time zone makes of it.
        times = [valid_seconds(row[_TIME]) for rows in self._cells for row in rows if type(row[_TIME]) is str]
        return digest(RULES_DIGEST, "rows", list(map(tuple, self._family)), self._cells, times)

    @cached_property
    def results_key(self) -> str:
        return digest(RULES_DIGEST, "results", digest_of_each(self._results()))

    @property
    def other_cells(self) -> list[tuple[Any, ...]]:
        """Those of the job's ``also``."""
        return [row[_WIDTH:] for rows in self._rows for row in rows] if self._also else []

    def records(self) -> bytes:
        if self._cache and (entry := cache.load(self._cache, self.rows_key)):
            compared, their_digest, records = marshal.loads(entry)
            if their_digest == digest_of_each(map(self._result_text, compared)):
                return bytes(records)
        records, compared = self._apply_rules()
        if self._cache:
            entry = marshal.dumps((compared, digest_of_each(map(self._result_text, compared)), records))
            cache.store(self._cache, self.rows_key, entry)
        return bytes(records)

    def failures(self) -> bytes:
        if self._cache and (entry := cache.load(self._cache, self.results_key)):
            return entry
        judged = ((rowid, failed(content)) for some in self._results() for rowid, content in some)
        entry = marshal.dumps({rowid: verdict for rowid, verdict in judged if verdict is not None})
        if self._cache:
            cache.store(self._cache, self.results_key, entry)
        return entry

    def _apply_rules(self) -> tuple[bytes, list[int]]:
        """Return the records, and the rowids of the results whose text they rest on, which the key does not cover."""
        compared = set()

        def read_result(row: Row) -> str:
            compared.add(row.rowid)
            return self._result_text(row.rowid)

        family = [
            segment._replace(rows=[Row(cells, segment.is_shared) for cells in rows])
            for segment, rows in zip(self._family, self._cells, strict=True)
        ]
        plain = [
            (
                tuple(own.activity),
                *(list(map(tuple, records)) for records in (own.messages, own.calls, own.turns, own.replies)),
                own.compactions,
            )
            for own in records_of(family, read_result)
        ]
        return marshal.dumps(plain), sorted(compared)

    @cached_property
    def _cells(self) -> list[list[tuple[Any, ...]]]:
        """What the rules read of each session's rows."""
        return [[row[:_WIDTH] for row in rows] for rows in self._rows] if self._also else self._rows

    @cached_property
    def _rows(self) -> list[list[tuple[Any, ...]]]:
        """The rows of each session."""
        return [self._select(", ".join((_CELLS, *self._also)), segment).fetchall() for segment in self._family]

    def _results(self) -> Iterator[list[Any]]:
        """Each result's rowid and content, a few at a time."""
        for segment in self._family:
            cursor = self._select("CAST(content AS BLOB)", segment, "AND role IS 'tool'")
            while some := cursor.fetchmany(_RESULTS_AT_ONCE):
                yield some

    def _result_text(self, rowid: int) -> str:
        (cell,) = self._connection.execute("SELECT content FROM messages WHERE rowid = ?", (rowid,)).fetchone()
        return plain_text(cell) or ""

    def _select(self, columns: str, segment: Segment, condition: str = "") -> sqlite3.Cursor:
        return select_rows(self._connection, columns, segment.key, self._blob_ids, condition)
