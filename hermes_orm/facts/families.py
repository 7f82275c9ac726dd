"""The pass over every message, which works out the facts about messages, calls and turns, a family at a time.

It can run in a process of its own, so it imports nothing but the standard library and our rules.
"""

from __future__ import annotations

import sqlite3
from array import array
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ..decoding.cells import decode
from ..decoding.content import BOOKKEEPING_ROLES, plain_text
from ..decoding.forms import Kind
from ..decoding.lineage import Key
from ..decoding.messages import AUTHORS, author, read_family
from ..decoding.rows import COLUMNS, Row, Segment
from ..decoding.turns import Turn, pair_results, seconds_between, turns

# The text of results is most of the file, and is hardly ever compared, so it is fetched only on demand.
_CELLS = ", ".join("CASE WHEN role IS NOT 'tool' THEN content END" if name == "content" else name for name in COLUMNS)
_ROWS = f"SELECT rowid, {_CELLS} FROM messages WHERE session_id IS CAST(:key AS TEXT) ORDER BY rowid"
_ROWS_WITH_BLOB_IDS = (
    f"SELECT rowid, {_CELLS} FROM messages WHERE session_id IN (CAST(:key AS TEXT), :key) ORDER BY +rowid"
)
_BLOB_IDS = "SELECT DISTINCT session_id FROM messages WHERE session_id >= x''"
_SESSIONS = """
    SELECT CAST(id AS BLOB), lineage_kind, CAST(parent_id AS BLOB), CAST(conversation_id AS BLOB), source,
           cron_job IS NOT NULL, started_at, heartbeat_at
    FROM hermes_orm_sessions ORDER BY depth, started_at
"""
_NO_SESSION = (None, "root", None, None, None, False, None, None)
# The tables of ``models.fact_tables`` that the pass writes. A session's id comes as bytes.
_INSERTS = {
    "messages": "?, ?, ?, ?, ?, ?",
    "activity": "CAST(? AS TEXT), ?, ?, ?",
    "unjudged_calls": "CAST(? AS TEXT), ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?",
    "unjudged_turns": "CAST(? AS TEXT), ?, ?, ?, ?, ?, ?, ?, ?",
}
_CALLS_AT_ONCE = 2000
_ORDINARY_KINDS = (None, Kind.TYPED)

Records = dict[str, list[Sequence[Any]]]


def fill_part(connection: sqlite3.Connection, part: int, parts: int, require_open: Callable[[], None]) -> None:
    """Write the facts of every ``parts``-th family, beginning with number ``part``."""

    def read_result(row: Row) -> str:
        (cell,) = connection.execute("SELECT content FROM messages WHERE rowid = ?", (row.rowid,)).fetchone()
        return plain_text(cell) or ""

    blob_ids = {key for (key,) in connection.execute(_BLOB_IDS)}
    records: Records = {name: [] for name in _INSERTS}
    for sessions in _families(connection)[part::parts]:
        require_open()
        family, latest = [], []
        for *about, started, heartbeat in sessions:
            rows = list(map(Row, _cells(connection, _ROWS_WITH_BLOB_IDS if about[0] in blob_ids else _ROWS, about[0])))
            times = [row.time for row in rows if row.time is not None]
            latest.append(max(times if heartbeat is None else [*times, heartbeat], default=started))
            family.append(Segment(*about, _without_bookkeeping(rows, records)))  # type: ignore[call-arg]
        _record_family(family, latest, read_family(family, read_result), records)
        if len(records["unjudged_calls"]) + len(records["activity"]) > _CALLS_AT_ONCE:
            _write(connection, records)
    _write(connection, records)


def _cells(connection: sqlite3.Connection, query: str, key: Key | None) -> list[Any]:
    """``sqlite3`` decodes text much faster by itself, but then refuses what is not UTF-8."""
    try:
        connection.text_factory = str
        return connection.execute(query, {"key": key}).fetchall()
    except sqlite3.OperationalError as error:
        if hasattr(error, "sqlite_errorcode"):
            raise
    finally:
        connection.text_factory = decode
    return connection.execute(query, {"key": key}).fetchall()


def _write(connection: sqlite3.Connection, records: Records) -> None:
    for name, rows in records.items():
        connection.executemany(f"INSERT OR IGNORE INTO hermes_orm_{name} VALUES ({_INSERTS[name]})", rows)
        rows.clear()


def _families(connection: sqlite3.Connection) -> list[list[Sequence[Any]]]:
    """The groups of sessions in which rows can repeat each other, each with parents first."""
    family_of: dict[Key, list[Sequence[Any]]] = {}
    families: list[list[Sequence[Any]]] = [[_NO_SESSION]]
    for session in connection.execute(_SESSIONS):
        key, kind, parent = session[:3]
        if parent is None or kind not in ("compression", "branch"):
            families.append([])
            family_of[key] = families[-1]
        else:
            family_of[key] = family_of[parent]
        family_of[key].append(session)
    return families


def _without_bookkeeping(rows: list[Row], records: Records) -> list[Row]:
    kept = [row for row in rows if row.role not in BOOKKEEPING_ROLES]
    if len(kept) < len(rows):
        left_out = (row for row in rows if row.role in BOOKKEEPING_ROLES)
        records["messages"] += ((row.id, "hermes", False, row.is_retired, False, False) for row in left_out)
    return kept


def _record_family(
    family: Sequence[Segment], latest: Sequence[float | None], conversations: list[list[Row]], records: Records
) -> None:
    results: dict[tuple[Row, int], Row] = {}
    turn_of: dict[Row | None, Turn] = {}
    for rows in conversations:
        pair_results(rows, results)
        turn_of.update({turn.request: turn for turn in turns(rows)})
    for segment, last_active in zip(family, latest, strict=True):
        in_history, replies = 0, []
        key = segment.key and bytearray(segment.key)  # sqlite3 binds this, and ints, much faster than bytes and bools.
        for row in segment.rows:
            counts = row.counted_as is None and not row.parts
            shown = not row.is_undone and row.is_message
            in_history += counts and shown
            if not (counts and shown and row.kind in _ORDINARY_KINDS and row.role in AUTHORS) or row.is_injected:
                own = shown and (counts or row.opens_branch)
                records["messages"].append((row.id, author(row), not counts, row.is_undone, counts and shown, own))
            if not counts:
                continue
            if row.role == "assistant" and row.time is not None and not row.is_summary:
                replies.append(row.time)
            if row.calls:
                records["unjudged_calls"] += _calls(key, row, results, turn_of.get(row.turn))
            elif row.turn is row:
                turn = turn_of[row]
                ids = row.id, turn.call_count, turn.reply and turn.reply.id
                times = row.time, turn.last.time, turn.duration
                records["unjudged_turns"].append((key, author(row), *ids, *times, int(row.is_undone)))
        records["activity"].append((key, in_history, last_active, array("d", sorted(replies)).tobytes()))


def _calls(key: object, row: Row, results: dict[tuple[Row, int], Row], turn: Turn | None) -> Iterator[Sequence[Any]]:
    turn_id, has_true_times = (turn.request.id, turn.has_true_times) if turn else (None, True)
    undone = int(row.is_undone)
    for position, call in enumerate(row.calls):
        result_id = result_row = took = None
        if result := results.get((row, position)):
            result_id, result_row = result.id, result.rowid
            took = seconds_between(row, result) if has_true_times else None
        yield (
            key,
            call.id,
            call.name,
            row.id,
            position,
            row.rowid,
            result_id,
            result_row,
            turn_id,
            row.time,
            took,
            undone,
        )
