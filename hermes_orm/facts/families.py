"""Reads one family's rows, and applies the rules to them.

A family's *key* is a digest of its rows. If the cache or the warehouse already has that key, the family is unchanged
and is skipped. (A *session's* key, of the type ``Key``, is something else: its id as bytes.)

A child process can run this module, so it imports nothing but the standard library and our rules.
"""

from __future__ import annotations

import marshal
import sqlite3
from collections.abc import Callable, Collection, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from ..rules.calls import failed
from ..rules.content import plain_text
from ..rules.lineage import Key
from ..rules.records import ActivityRecord, CallRecord, MessageRecord, SessionRecords, TurnRecord, records_of
from ..rules.rows import COLUMNS, Row, Segment
from ..rules.spend.replies import Reply
from ..rules.unix_times import valid_seconds
from .digests import RULES_DIGEST, digest, digest_of_each

Family = list[Segment]  # The family's sessions, parents first. Their ``rows`` are still empty.
# The rules read a tool's result only to tell whether it repeats another. This pair holds the rowids of the results that
# they read, and a digest of those results' text.
ComparedResults = tuple[list[int], str]

# The SQL that selects each field of a ``Segment``, except ``rows``.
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
_TIME = 1 + COLUMNS.index("timestamp")
_BLOB_IDS = "SELECT DISTINCT session_id FROM messages WHERE session_id >= x''"
_ROWS_AT_ONCE = 20


class Job(NamedTuple):
    """What is wanted of each family. It holds only plain values, so that it can be sent to a child process."""

    records: bool = False  # Apply the rules.
    failures: bool = False  # Judge whether each tool's result tells of a failure.
    # For a sync: the keys of the families that the warehouse has. These keys cover the text of every result too.
    known: frozenset[str] | None = None
    also: tuple[str, ...] = ()  # Further columns that a sync's keys must cover, because the warehouse stores them.
    # Goes into a sync's keys, so that someone who lacks the salt cannot use a key to confirm a guess at the text.
    salt: str = ""
    # For the cache: the keys of the families that it has. These keys do not cover tools' results, so each comes with
    # the results that the rules compared, which must be unchanged too.
    cached: dict[str, ComparedResults] | None = None
    only: frozenset[Key] | None = None  # Leave out the families that have none of these sessions.


class PackedFacts(NamedTuple):
    """A family's facts, serialised so that they can pass between processes."""

    key: str
    records: bytes | None = None
    failures: bytes | None = None
    compared: ComparedResults | None = None


class FamilyFacts(NamedTuple):
    """The result of a ``Job`` for one family.

    Fields that the job did not ask for are empty. A family that was skipped as unchanged has only its ``key``.
    """

    family: Family
    key: str
    records: list[SessionRecords]  # One for each session of the family.
    # By the rowid of a tool's result: whether the call failed. A result that does not say is left out.
    failures: dict[int, bool]
    compared: ComparedResults | None

    @classmethod
    def unpack(cls, family: Family, packed: PackedFacts) -> FamilyFacts:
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
        return cls(
            family, packed.key, records, marshal.loads(packed.failures) if packed.failures else {}, packed.compared
        )


def families(connection: sqlite3.Connection, only: Collection[Key] | None = None) -> list[Family]:
    """List every family, or just those that have one of the sessions in ``only``.

    The list always begins with a made-up family, which stands for the messages whose ``session_id`` is NULL.
    """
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
    if only is None:
        return found
    return [found[0], *(family for family in found[1:] if any(segment.key in only for segment in family))]


def blob_ids(connection: sqlite3.Connection) -> set[Key]:
    """The session ids that some messages store as a BLOB and not as text, which happens in a damaged file."""
    return {key for (key,) in connection.execute(_BLOB_IDS)}


def select_rows(
    connection: sqlite3.Connection, columns: str, key: Key, damaged: Collection[Key], condition: str = ""
) -> sqlite3.Cursor:
    """Select a session's messages in order, as the rowid and then ``columns``. ``damaged`` is from ``blob_ids``."""
    if key in damaged:  # The index lists text ids apart from BLOBs, so the two runs of rows need sorting.
        rows = f"session_id IN (CAST(:key AS TEXT), :key) {condition} ORDER BY +rowid"
    else:
        rows = f"session_id IS CAST(:key AS TEXT) {condition} ORDER BY rowid"
    return connection.execute(f"SELECT rowid, {columns} FROM messages WHERE {rows}", {"key": key})


def worker_for(connection: sqlite3.Connection, job: Job) -> Callable[[Family], PackedFacts]:
    """Return the function that does a job for one family. The connection must see the group ``sessions``."""
    damaged = blob_ids(connection)

    def work(family: Family) -> PackedFacts:
        stored = _StoredFamily(connection, family, damaged)
        key, is_skipped = "", False
        if job.known is not None:
            key = digest(job.salt, stored.key_of_rules_input(), stored.key_of_other_cells(job.also))
            is_skipped = key in job.known
        elif job.cached is not None:
            key = stored.key_of_rules_input()
            is_skipped = key in job.cached and stored.still_has(job.cached[key])
        if is_skipped:
            return PackedFacts(key)
        records, compared = stored.records() if job.records else (None, None)
        return PackedFacts(key, records, stored.failures() if job.failures else None, compared)

    return work


class _StoredFamily:
    """Reads one family's rows.

    The rules need all requests and replies at once, so those are held in memory. Tools' results are large, so they are
    read one at a time.
    """

    def __init__(self, connection: sqlite3.Connection, family: Family, blob_ids: Collection[Key]) -> None:
        self._connection, self._family, self._blob_ids = connection, family, blob_ids

    def key_of_rules_input(self) -> str:
        """A digest of all the input of ``records``, except the few tool results that the rules compare."""
        # A time that is stored as text can depend on the local time zone, so the key covers its value too.
        times = [valid_seconds(row[_TIME]) for rows in self._cells for row in rows if type(row[_TIME]) is str]
        sizes = list(map(len, self._cells))
        some = (rows[at : at + _ROWS_AT_ONCE] for rows in self._cells for at in range(0, len(rows), _ROWS_AT_ONCE))
        return digest(RULES_DIGEST, list(map(tuple, self._family)), sizes, times, digest_of_each(some))

    def key_of_other_cells(self, columns: Sequence[str]) -> str:
        """A digest of the text of every result, and of some more columns."""
        cells = ", ".join(("CASE WHEN role IS 'tool' THEN CAST(content AS BLOB) END", *columns))
        return digest_of_each(row for segment in self._family for row in self._select(cells, segment))

    def still_has(self, compared: ComparedResults) -> bool:
        """Whether the results that the rules compared on an earlier run still have the same text."""
        return compared == self._compared(compared[0])

    def records(self) -> tuple[bytes, ComparedResults]:
        """Apply the rules. Return the serialised records, and which results the rules compared."""
        rowids = set()

        def read_result(row: Row) -> str:
            rowids.add(row.rowid)
            return self._result_text(row.rowid)

        family = [
            segment._replace(rows=[Row(cells, segment.is_shared) for cells in rows])
            for segment, rows in zip(self._family, self._cells, strict=True)
        ]
        del self._cells  # The rows above replace them, and a large family should not be in memory twice.
        plain = [
            (
                tuple(own.activity),
                *(list(map(tuple, records)) for records in (own.messages, own.calls, own.turns, own.replies)),
                own.compactions,
            )
            for own in records_of(family, read_result)
        ]
        return marshal.dumps(plain), self._compared(sorted(rowids))

    def failures(self) -> bytes:
        results = (self._select("CAST(content AS BLOB)", segment, "AND role IS 'tool'") for segment in self._family)
        judged = ((rowid, failed(content)) for rows in results for rowid, content in rows)
        return marshal.dumps({rowid: verdict for rowid, verdict in judged if verdict is not None})

    @cached_property
    def _cells(self) -> list[list[tuple[Any, ...]]]:
        """What the rules read of each session's rows."""
        return [self._select(_CELLS, segment).fetchall() for segment in self._family]

    def _compared(self, rowids: list[int]) -> ComparedResults:
        return rowids, digest_of_each(map(self._result_text, rowids))

    def _result_text(self, rowid: int) -> str:
        (cell,) = self._connection.execute("SELECT content FROM messages WHERE rowid = ?", (rowid,)).fetchone()
        return plain_text(cell) or ""

    def _select(self, columns: str, segment: Segment, condition: str = "") -> sqlite3.Cursor:
        return select_rows(self._connection, columns, segment.key, self._blob_ids, condition)
