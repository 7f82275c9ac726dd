"""Fills the facts about messages, calls and turns: from the cache for an unchanged family, and else from the rules."""

from __future__ import annotations

import marshal
from contextlib import closing
from pathlib import Path

from ..models import fact_tables
from ..rules.records import ActivityRecord, CallRecord, MessageRecord, TurnRecord
from .families import ComparedResults, FamilyFacts, Job
from .filling import Filling
from .sqlite_files import read_only_uri
from .timelines import pack

# The group's file lists its families, so that the next snapshot can copy the rows of the unchanged ones from the cache.
_FAMILIES = "CREATE TABLE main.hermes_orm_families (key TEXT PRIMARY KEY, compared BLOB, message_ids BLOB)"
_IS_UNCHANGED = "IN (SELECT id FROM temp.unchanged_sessions)"
_ROWS_TO_COPY = {
    fact_tables.messages: "id NOT IN (SELECT id FROM temp.outdated_messages)",
    fact_tables.activity: f"id {_IS_UNCHANGED}",
    fact_tables.timelines: f"id {_IS_UNCHANGED}",
    fact_tables.unjudged_calls: f"CAST(session_id AS TEXT) {_IS_UNCHANGED}",
    fact_tables.unjudged_turns: f"CAST(session_id AS TEXT) {_IS_UNCHANGED}",
}


def fill(filling: Filling) -> None:
    filling.read(_FAMILIES)
    cached = _cached_families(filling, filling.cached) if filling.cached and _has_unique_ids(filling) else None
    unchanged = []
    with closing(filling.each_family(Job(records=True, cached=cached))) as families:
        for found in families:
            if found.records:
                _write(filling, found)
            else:
                unchanged.append(found)
    if unchanged:
        _copy_from_cache(filling, unchanged)


def _has_unique_ids(filling: Filling) -> bool:
    """Whether ``messages.id`` is the table's integer primary key.

    The cache finds a family's facts by message id, so it cannot serve a file in which ids may repeat, such as one that
    another tool has converted.
    """
    key = filling.read("SELECT lower(name), upper(type) FROM pragma_table_info('messages') WHERE pk").fetchall()
    return key == [("id", "INTEGER")]


def _cached_families(filling: Filling, file: Path) -> dict[str, ComparedResults]:
    if not file.exists():
        return {}
    filling.read("ATTACH ? AS cached", read_only_uri(file))
    listed = filling.read("SELECT key, compared FROM cached.hermes_orm_families WHERE compared IS NOT NULL")
    return {key: marshal.loads(compared) for key, compared in listed}


def _write(filling: Filling, found: FamilyFacts) -> None:
    for segment, records in zip(found.family, found.records, strict=True):
        calls, turns = (((segment.key, *it) for it in own) for own in (records.calls, records.turns))
        filling.write(fact_tables.messages, records.messages, MessageRecord._fields)
        filling.write(fact_tables.activity, [(segment.key, *records.activity)], ("id", *ActivityRecord._fields))
        filling.write(fact_tables.timelines, [(segment.key, pack(records))])
        filling.write(fact_tables.unjudged_calls, calls, ("session_id", *CallRecord._fields))
        filling.write(fact_tables.unjudged_turns, turns, ("session_id", *TurnRecord._fields))
    if found.key:
        # Cached calls and turns are found by session id. So the made-up family of the messages that have no session id
        # gets NULL here, which keeps it from being reused.
        compared = None if found.family[0].key is None else marshal.dumps(found.compared)
        ids = marshal.dumps([message.id for records in found.records for message in records.messages])
        filling.read("INSERT INTO main.hermes_orm_families VALUES (?, ?, ?)", found.key, compared, ids)


def _copy_from_cache(filling: Filling, unchanged: list[FamilyFacts]) -> None:
    """Copy the rows of the unchanged families from the cache."""
    run, run_many = filling.read, filling.connection.executemany
    keys = {found.key for found in unchanged}
    listed = run("SELECT key, message_ids FROM cached.hermes_orm_families").fetchall()
    outdated = (message_id for key, ids in listed if key not in keys for message_id in marshal.loads(ids))
    run("CREATE TEMP TABLE outdated_messages (id INTEGER PRIMARY KEY)")
    run_many("INSERT INTO outdated_messages VALUES (?)", zip(outdated))
    run("CREATE TEMP TABLE unchanged_sessions (id TEXT PRIMARY KEY)")
    sessions = (segment.key for found in unchanged for segment in found.family)
    run_many("INSERT INTO unchanged_sessions VALUES (CAST(? AS TEXT))", zip(sessions))
    run_many("INSERT INTO main.hermes_orm_families SELECT * FROM cached.hermes_orm_families WHERE key = ?", zip(keys))
    for table, condition in _ROWS_TO_COPY.items():
        # The cache can hold a damaged session id as a BLOB. Copy it as text; ``Filling.index`` makes it a BLOB again if
        # the snapshot still has it so.
        cells = ", ".join("CAST(session_id AS TEXT)" if it.name == "session_id" else it.name for it in table.c)
        run(f"INSERT INTO main.{table.name} SELECT {cells} FROM cached.{table.name} WHERE {condition}")
