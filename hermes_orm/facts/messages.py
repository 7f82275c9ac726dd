"""Fills the facts about messages, calls and turns, in one pass over the sessions' rows."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Table, select

from ..decoding.content import BOOKKEEPING_ROLES, plain_text
from ..decoding.forms import Kind
from ..decoding.lineage import Key
from ..decoding.messages import author, read_family
from ..decoding.rows import COLUMNS, Row, Segment
from ..decoding.turns import pair_results, seconds_between, turns
from ..models import Base, fact_tables
from ..models.sql import blob
from ..models.times import valid
from .filling import Filling

# The text of results is most of the file, and is hardly ever compared, so it is fetched only on demand.
_CELLS = ", ".join("CASE WHEN role IS NOT 'tool' THEN content END" if name == "content" else name for name in COLUMNS)
_ROWS = f"SELECT rowid, {_CELLS} FROM messages WHERE session_id IS CAST(? AS TEXT) ORDER BY rowid"
_ROWS_WITH_BLOB_IDS = f"SELECT rowid, {_CELLS} FROM messages WHERE session_id IN (CAST(?1 AS TEXT), ?1) ORDER BY +rowid"
_BLOB_IDS = "SELECT DISTINCT session_id FROM messages WHERE session_id >= x''"
_SESSIONS = """
    SELECT CAST(id AS BLOB), lineage_kind, CAST(parent_id AS BLOB), CAST(conversation_id AS BLOB), source,
           cron_job IS NOT NULL, started_at
    FROM hermes_orm_sessions ORDER BY depth, started_at
"""
_ROWS_AT_ONCE = 5000

Records = defaultdict[Table, list[Sequence[Any]]]


def fill(filling: Filling) -> None:
    def read_result(row: Row) -> str:
        return plain_text(filling.read("SELECT content FROM messages WHERE rowid = ?", row.rowid).fetchone()[0]) or ""

    stored = Base.metadata.tables["sessions"].c
    beats = select(blob(stored.id), valid(stored.last_activity_at)).where(stored.last_activity_at.is_not(None))
    heartbeats = dict(filling.read(beats))
    blob_ids = {key for (key,) in filling.read(_BLOB_IDS)}
    records: Records = defaultdict(list)
    for sessions in _families(filling):
        filling.require_open()
        family, latest = [], []
        for *about, started in sessions:
            key = about[0]
            rows = list(map(Row, filling.read(_ROWS_WITH_BLOB_IDS if key in blob_ids else _ROWS, key)))
            times = [row.time for row in rows if row.time is not None]
            latest.append(max([*times, heartbeats[key]] if heartbeats.get(key) is not None else times, default=started))
            family.append(Segment(*about, _without_bookkeeping(rows, records)))  # type: ignore[call-arg]
        _record_family(family, latest, read_family(family, read_result), records)
        if sum(map(len, records.values())) > _ROWS_AT_ONCE:
            _write(filling, records)
    _write(filling, records)


def _write(filling: Filling, records: Records) -> None:
    while records:
        filling.write(*records.popitem())


def _families(filling: Filling) -> Iterator[list[Sequence[Any]]]:
    """The groups of sessions in which rows can repeat each other, each with parents first."""
    family_of: dict[Key, list[Sequence[Any]]] = {}
    families: list[list[Sequence[Any]]] = [[(None, "root", None, None, None, False, None)]]  # Rows of no session.
    for session in filling.read(_SESSIONS):
        key, kind, parent = session[:3]
        if parent is None or kind not in ("compression", "branch"):
            families.append([])
            family_of[key] = families[-1]
        else:
            family_of[key] = family_of[parent]
        family_of[key].append(session)
    return iter(families)


def _without_bookkeeping(rows: list[Row], records: Records) -> list[Row]:
    kept = [row for row in rows if row.role not in BOOKKEEPING_ROLES]
    if len(kept) < len(rows):
        left_out = (row for row in rows if row.role in BOOKKEEPING_ROLES)
        records[fact_tables.messages] += ((row.id, "hermes", False, row.is_retired, False, False) for row in left_out)
    return kept


def _record_family(
    family: Sequence[Segment], latest: Sequence[float | None], conversations: list[list[Row]], records: Records
) -> None:
    results: dict[tuple[Row, int], Row] = {}
    found = {}
    for rows in conversations:
        pair_results(rows, results)
        found.update({turn.request: turn for turn in turns(rows)})
    marks, calls = records[fact_tables.messages], records[fact_tables.unjudged_calls]
    for segment, last_active in zip(family, latest, strict=True):
        in_history, replies = 0, []
        for row in segment.rows:
            counts = row.counted_as is None and not row.parts
            shown = row.is_message and not row.is_undone
            in_history += counts and shown
            if (
                not (counts and shown)
                or row.is_injected
                or row.kind not in (None, Kind.TYPED)
                or row.role not in _ROLES
            ):
                own = shown and (counts or row.opens_branch)
                marks.append((row.id, author(row), not counts, row.is_undone, counts and shown, own))
            if not counts:
                continue
            if row.role == "assistant" and row.time is not None and not row.is_summary:
                replies.append(row.time)
            if row.calls:
                calls += _calls(segment.key, row, results, row.turn is None or found[row.turn].has_true_times)
            elif row.turn is row:
                turn = found[row]
                times = row.time, turn.last.time, turn.duration
                ids = row.id, turn.call_count, turn.reply and turn.reply.id
                records[fact_tables.unjudged_turns].append((segment.key, author(row), *ids, *times, row.is_undone))
        reply_times = array("d", sorted(replies)).tobytes()
        records[fact_tables.activity].append((segment.key, in_history, last_active, reply_times))


_ROLES = ("user", "assistant", "tool")


def _calls(key: Key, row: Row, results: dict[tuple[Row, int], Row], has_true_times: bool) -> Iterator[Sequence[Any]]:
    for position, call in enumerate(row.calls):
        result = results.get((row, position))
        answer = (result.id, result.rowid) if result else (None, None)
        took = seconds_between(row, result) if result and has_true_times else None
        places = row.id, position, row.rowid, *answer, row.turn and row.turn.id
        yield key, call.id, call.name, *places, row.time, took, row.is_undone
