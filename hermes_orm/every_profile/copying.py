"""Copies the profiles' rows into the snapshot's tables, under their new ids. A row that clones share is copied once."""

from __future__ import annotations

import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sqlalchemy import Table

from ..facts.sqlite_files import read_only_uri, records
from ..models import Base, fact_tables
from ..rules.lineage import Key
from . import layout
from .clones import MergedSession
from .identities import UniqueSession
from .profile import ID_STEP, Profile

USAGE_ID_STEP = 10**4  # The id of a row of usage is this times its id in its profile, plus the profile's number.
ID_TABLES = ("hermes_orm_session_ids", "hermes_orm_message_ids")

# These tables map a profile's ``number`` and its id for a session or a message to the id in the combined snapshot.
# ``is_chosen`` marks the version whose cells are copied. The key columns need their declared types, because otherwise
# SQLite would not use the indexes.
_CREATE_ID_TABLES = """
    CREATE TABLE hermes_orm_session_ids (
        number INTEGER, key BLOB, new_id TEXT, origin, is_repeat, is_merged, is_chosen, PRIMARY KEY (number, key)
    ) WITHOUT ROWID;
    -- Only the messages of merged sessions.
    CREATE TABLE hermes_orm_message_ids (
        number INTEGER, row INTEGER, new_id INTEGER, is_chosen, PRIMARY KEY (number, row)
    ) WITHOUT ROWID;
"""
# The new id for a reference to a session. If the profile has deleted that session, the reference keeps Hermes' id, and
# so finds the session in a clone that still has it.
_NEW_SESSION_ID = """coalesce(
    (SELECT new_id FROM hermes_orm_session_ids WHERE number = :number AND key = CAST({0} AS BLOB)), {0}
)"""
_LOOK_UP_MESSAGE = "(SELECT {} FROM hermes_orm_message_ids WHERE number = :number AND row = {})"
_SESSION_IDS = ("parent_session_id", "parent_id", "conversation_id", "task_root_id")
_MESSAGE_IDS = ("message_id", "result_message_id", "reply_message_id", "turn_id")
_MESSAGE_ROWIDS = ("message_row", "result_row")

_SESSION_TABLES = (layout.SESSIONS, fact_tables.sessions, fact_tables.activity)
_MESSAGE_TABLES = (layout.message_rows, fact_tables.messages)
_SPEND_TABLES = (fact_tables.usage, fact_tables.shares, fact_tables.exact_shares)


def write_ids(
    connection: sqlite3.Connection, sessions: Sequence[UniqueSession], merged: Sequence[MergedSession]
) -> None:
    chosen = {session.unique: session.chosen for session in merged}
    session_ids = (
        (
            *(version.profile.number, version.key, it.id, it.versions[0].profile.name),
            *(version.is_repeat, it in chosen, version is chosen.get(it, it.versions[0])),
        )
        for it in sessions
        for version in it.versions
    )
    message_ids = (
        (version.profile.number, version.rowid, message.id, version is message.chosen)
        for session in merged
        for message in session.messages
        for version in message.versions
    )
    connection.executescript(f"BEGIN; {_CREATE_ID_TABLES}")
    connection.executemany("INSERT INTO hermes_orm_session_ids VALUES (?, ?, ?, ?, ?, ?, ?)", session_ids)
    connection.executemany("INSERT INTO hermes_orm_message_ids VALUES (?, ?, ?, ?)", message_ids)


def copy(
    connection: sqlite3.Connection,
    profile: Profile,
    tables: Sequence[Table],
    group: str | None = None,
    only: Collection[Key] | None = None,
) -> None:
    """Add a profile's rows to Hermes' tables, or to a ``group`` of facts.

    With ``only``, just those sessions are needed, although the rows of others may be copied too.
    """
    if profile.rowids is not None:
        connection.create_function("hermes_rowid", 1, profile.rowids.get)
    with _attached(connection, profile, group, only) as schema:
        for table in tables:
            connection.execute(_insert(profile, table, schema), {"number": profile.number})


@contextmanager
def _attached(
    connection: sqlite3.Connection, profile: Profile, group: str | None, only: Collection[Key] | None
) -> Iterator[str]:
    """Attach a profile's files, and yield the name of the schema that has the rows to copy.

    SQLite attaches only ten files, so they are detached again before the next profile's turn.
    """

    def schemas() -> set[str]:
        return {name for _, name, _ in connection.execute("PRAGMA database_list")} - {"temp"}

    before = schemas()
    if group:
        profile.filled(group, only).attach(connection, group)
    facts = schemas() - before
    connection.execute("ATTACH ? AS source", (read_only_uri(profile.snapshot.file),))
    yield next(iter(facts), "source")
    connection.commit()
    for name in schemas() - before:
        connection.execute(f"DETACH {name}")
    connection.execute("BEGIN")


def _insert(profile: Profile, table: Table, schema: str) -> str:
    """The statement that copies one table. In it, ``r`` is the profile's row, and ``own`` has its session's new id."""

    def rowid(name: str) -> str:
        if table is layout.message_rows:
            return "r.rowid"
        return f"r.{name}" if profile.rowids is None or name in _MESSAGE_ROWIDS else f"hermes_rowid(r.{name})"

    def value(name: str) -> str:
        if name == session_column:
            return "own.new_id"
        if table is layout.message_rows and name in layout.MESSAGE_TEXT:
            return f"CASE WHEN typeof(r.{name}) != 'null' THEN 1 END"
        if name == "origin":
            return "own.origin"
        if name in _SESSION_IDS:
            return _NEW_SESSION_ID.format(f"r.{name}")
        if name in (*_MESSAGE_IDS, *_MESSAGE_ROWIDS) or (name == "id" and table in _MESSAGE_TABLES):
            return f"coalesce({_LOOK_UP_MESSAGE.format('new_id', rowid(name))}, :number * {ID_STEP} + {rowid(name)})"
        return f"r.id * {USAGE_ID_STEP} + :number" if name == "id" else f"r.{name}"

    session_column = "id" if table in _SESSION_TABLES else "session_id"
    session = (
        f"r.{session_column}"
        if session_column in table.c
        else f"(SELECT session_id FROM source.messages WHERE rowid = {rowid('id')})"
    )
    if table in _MESSAGE_TABLES:
        wanted = f"NOT own.is_repeat AND (NOT own.is_merged OR {_LOOK_UP_MESSAGE.format('is_chosen', rowid('id'))})"
    elif table in _SPEND_TABLES:  # ``totals`` writes the spend of merged sessions.
        wanted = "own.is_chosen AND NOT own.is_merged"
    elif "message_id" in table.c:  # A call or a turn. ``totals`` later keeps the most complete version of each.
        wanted = "NOT own.is_repeat"
    else:
        wanted = "own.is_chosen AND r.id IS NOT NULL" if table in _SESSION_TABLES else "own.is_chosen"
    names = [column.name for column in table.c if column.name != "original_id"]
    # A converted or damaged file can repeat a key. Ignoring that row loses no spend, because the facts have all of it.
    return f"""
        INSERT {"OR IGNORE" if table.metadata is Base.metadata else ""} INTO main.{table.name} ({", ".join(names)})
        SELECT {", ".join(map(value, names))}
        FROM {schema}.{"messages" if table is layout.message_rows else table.name} AS r
        CROSS JOIN hermes_orm_session_ids AS own
        WHERE own.number = :number AND own.key = coalesce(CAST({session} AS BLOB), x'') AND {wanted}
    """


def complete_merged_rows(connection: sqlite3.Connection, merged: Sequence[MergedSession]) -> None:
    """Fill in what the chosen version of a merged session lacks and another has: some cells, or a pruned parent."""
    for session in merged:
        copied = session.chosen.cells()
        for name, cell in session.cells.items():
            if cell != copied.get(name):
                connection.execute(f"UPDATE sessions SET {name} = ? WHERE id = ?", (cell, session.unique.id))
    parent = "SELECT new_id FROM hermes_orm_session_ids WHERE number = ? AND key = ?"
    unlinked = (session for session in merged if session.with_parent is not session.chosen)
    links = ((it.with_parent.profile.number, it.with_parent.parent, it.unique.id) for it in unlinked)
    connection.executemany(f"UPDATE sessions SET parent_session_id = ({parent}) WHERE id = ?", links)


def copy_delegations(connection: sqlite3.Connection, profiles: Sequence[Profile]) -> None:
    """Copy each delegation once, in its latest state.

    Every profile is read, because Hermes deletes a delegation within days, and perhaps only one clone still has it.
    """
    names = layout.DELEGATIONS.c.keys()
    ids: dict[tuple[object, object], Any] = {}
    latest: dict[object, dict[str, Any]] = {}
    for profile in profiles:
        for row in records(profile.run(f"SELECT {', '.join(names)} FROM {layout.DELEGATIONS.name}")):
            key = row["delegation_id"]
            key = ids.setdefault((key, row["dispatched_at"]), f"{key}@{profile.name}" if key in latest else key)
            if key not in latest or str(row["updated_at"] or "") >= str(latest[key]["updated_at"] or ""):
                latest[key] = row | {"delegation_id": key, "number": profile.number}
    values = (_NEW_SESSION_ID.format(f":{name}") if name in _SESSION_IDS else f":{name}" for name in names)
    insert = f"INSERT INTO {layout.DELEGATIONS.name} ({', '.join(names)}) VALUES ({', '.join(values)})"
    connection.executemany(insert, latest.values())
