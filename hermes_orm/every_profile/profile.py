"""Reads the snapshot of one profile."""

from __future__ import annotations

import os
import sqlite3
from collections.abc import Collection
from functools import cached_property
from pathlib import Path
from typing import Any

from ..engine.connection import SnapshotConnection
from ..engine.creating import engine_on
from ..engine.snapshot import Options
from ..engine.store import OneFile, Store
from ..errors import HermesError
from ..facts.families import FamilyFacts, Job, families, worker_for
from ..facts.groups import Facts
from ..facts.questions import sessions_touched
from ..models.loading import Question
from ..queries.strays import DataQuality, data_quality_of
from ..rules.lineage import Key
from ..rules.records import SessionRecords

# A message's new id is ID_STEP times its profile's number, plus its rowid. So it stays the same at a refresh. If a
# chat was continued in two profiles, the first profile's messages sort before those that only the second has.
ID_STEP = 10**12


class Profile:
    """One profile's snapshot. Its ``number`` is its place among the profiles, from 0."""

    def __init__(self, name: str, number: int, file: Path, options: Options) -> None:
        self.name, self.number, self._store = name, number, Store(OneFile(file), options)
        self._engine = engine_on(self._store)
        self.snapshot = self._store.snapshot
        self.added: Collection[Key] = ()  # The sessions that are new here, or differ from an earlier profile's.
        self._connections: dict[int, SnapshotConnection] = {}  # By process id: a fork must not reuse a connection.
        lowest, highest = (self.cell(f"SELECT {end}(rowid) FROM messages") or 0 for end in ("min", "max"))
        if max(-lowest, highest) >= ID_STEP // 2:
            self.close()
            raise HermesError(f"The message ids of {file} leave no room for other profiles'. Open one profile's file.")

    def close(self) -> None:
        self._store.close()

    @property
    def _connection(self) -> SnapshotConnection:
        if os.getpid() not in self._connections:
            self._connections[os.getpid()] = self.snapshot.connect(scratch="")
        return self._connections[os.getpid()]

    def run(self, sql: str, *parameters: object) -> Any:
        return self._connection.execute(sql, parameters)

    def cell(self, sql: str, *parameters: object) -> Any:
        rows = self.run(sql, *parameters).fetchall()
        return rows[0][0] if rows else None

    def message_cell(self, column: str, rowid: int) -> Any:
        """Read one cell of a message.

        A statement can call this for every row. So it bypasses ``run``, which would search the SQL for fact tables.
        """
        connection, sql = self._connection, f"SELECT {column} FROM messages WHERE rowid = ?"
        return connection.guarded(lambda: sqlite3.Connection.execute(connection, sql, (rowid,)).fetchall())[0][0]

    @cached_property
    def keys(self) -> frozenset[Key]:
        return frozenset(key for (key,) in self.run("SELECT CAST(id AS BLOB) FROM hermes_orm_sessions").fetchall())

    def keys_touched(self, question: Question) -> frozenset[Key]:
        touched = sessions_touched(self._connection, question)
        return self.keys if touched is None else touched

    def filled(self, group: str, only: Collection[Key] | None) -> Facts:
        """Return facts with this group filled, at least for the sessions in ``only``, or by default in ``added``."""
        wanted = self.keys.intersection(self.added if only is None else only)
        is_most = len(wanted) > len(self.keys) / 2  # Then fill them all, which can use the cache and is quicker.
        question = Question(None if is_most else tuple(sorted(key.decode(errors="replace") for key in wanted)))
        facts = self.snapshot.facts_for(question, frozenset([group]))
        self.snapshot.fill(group, facts)
        return facts

    @cached_property
    def rowids(self) -> dict[object, int] | None:
        """Map each message's id to its rowid. None if the id is the rowid, as it is unless a tool rebuilt the table."""
        has_own_index = self.cell("SELECT 1 FROM pragma_index_list('messages') WHERE origin = 'pk'")
        if self.snapshot.shape.tables["messages"].primary_key == ("id",) and not has_own_index:
            return None
        return dict(self.run("SELECT id, rowid FROM messages").fetchall())

    def was_deleted(self, rowid: int) -> bool:
        """Whether Hermes has given out this id, and no longer has the message."""
        return rowid <= self._highest_id and not self.cell("SELECT 1 FROM messages WHERE rowid = ?", rowid)

    @cached_property
    def _highest_id(self) -> int:
        has_sequence = self.cell("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'")
        given = has_sequence and self.cell("SELECT CAST(seq AS INTEGER) FROM sqlite_sequence WHERE name = 'messages'")
        return given or self.cell("SELECT max(rowid) FROM messages") or 0

    def records(self, keys: Collection[Key]) -> dict[Key, SessionRecords]:
        """Apply the rules to the families of these sessions, and to no others."""
        work = worker_for(self._connection, Job(records=True))
        found: dict[Key, SessionRecords] = {}
        for family in families(self._connection, only=keys):
            records = FamilyFacts.unpack(family, work(family)).records
            found |= {segment.key or b"": own for segment, own in zip(family, records, strict=True)}
        return found

    def data_quality(self) -> DataQuality:
        with self._engine.connect() as connection:
            return data_quality_of(connection, has_lost_columns=bool(self.snapshot.lost))
