"""Reads the snapshot of one profile, for that of them all."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from sqlalchemy import Table, select

from ..engine.connection import SnapshotConnection
from ..engine.creating import engine_on
from ..engine.snapshot import Options
from ..engine.store import OneFile, Store
from ..facts.sqlite_files import records, rows_of
from ..models import Message, Turn
from ..models.message import in_history
from ..queries.strays import Soundness, soundness_of
from ..rules.times import to_datetime
from . import layout
from .clones import Course, Twin
from .identities import Held
from .renumbering import SESSION_IDS, OriginRows, holds_message, owner_column
from .snapshot import DELEGATIONS

_WANTED = {"sessions": "id IS NOT NULL"}
_ROWIDS = ("message_row", "result_row")
_SESSIONS = """
    SELECT hermes_spelt(CAST(id AS BLOB)), hermes_spelt(CAST(conversation_id AS BLOB)),
           (SELECT max(rowid) FROM messages WHERE session_id = s.id)
    FROM hermes_orm_sessions AS s ORDER BY started_at
"""
_HAS_NAMELESS = """
    SELECT EXISTS (SELECT 1 FROM messages WHERE session_id IS NULL)
        OR EXISTS (SELECT 1 FROM hermes_orm_usage WHERE session_id IS NULL)
"""
_TWINS = """
    SELECT hermes_spelt(CAST(id AS BLOB)), started_at, messages, total_tokens, last_active_at,
           max(last_active_at) OVER (PARTITION BY conversation_id), depth, task_cost_usd
    FROM hermes_orm_sessions LEFT JOIN hermes_orm_activity USING (id)
"""
_NAMELESS_TWIN = """
    SELECT (SELECT count(*) FROM messages WHERE session_id IS NULL),
           (SELECT sum(total_tokens) FROM hermes_orm_usage WHERE session_id IS NULL)
"""
_CALL_CELL = """
    SELECT {} FROM hermes_tool_calls WHERE message_id = (SELECT id FROM messages WHERE rowid = ?) AND position = ?
"""


def _spelt(key: bytes | None) -> str | None:
    """An id need not be UTF-8, and no two may become one."""
    return None if key is None else key.decode("utf-8", "backslashreplace")


def _spelling(column: str) -> str:
    return f"hermes_spelt(CAST({column} AS BLOB))"


class OneProfile:
    """Its messages go by their rowids, and the rows that name no session belong to one whose id is ''."""

    def __init__(self, name: str, file: Path, options: Options) -> None:
        self.name, self._store = name, Store(OneFile(file), options)
        self._engine = engine_on(self._store)
        self.snapshot = self._store.snapshot
        self._connections: dict[int, SnapshotConnection] = {}  # By process, since none may cross a fork.

    def close(self) -> None:
        self._store.close()

    def _run(self, sql: str, *parameters: object) -> Any:
        if (connection := self._connections.get(os.getpid())) is None:
            connection = self._connections[os.getpid()] = self.snapshot.connect(scratch="")
            connection.create_function("hermes_spelt", 1, _spelt)
            connection.create_function("hermes_rowid", 1, lambda key: self._rowids.get(key))
        return connection.execute(sql, parameters)

    @cached_property
    def _ids_are_rowids(self) -> bool:
        """They are, unless another tool has converted the file."""
        has_own_index = self._run("SELECT 1 FROM pragma_index_list('messages') WHERE origin = 'pk'").fetchall()
        return self.snapshot.shape.tables["messages"].primary_key == ("id",) and not has_own_index

    @cached_property
    def _rowids(self) -> dict[object, int]:
        return dict(self._run("SELECT id, rowid FROM messages").fetchall())

    def sessions(self) -> list[Held]:
        rows = self._run(_SESSIONS).fetchall()
        found = {key: Held(self.name, key, conversation, last) for key, conversation, last in rows}
        if self._run(_HAS_NAMELESS).fetchone()[0]:
            found.setdefault("", Held(self.name, "", "", None))
        return list(found.values())

    def twins(self, ids: Collection[str]) -> Iterator[Twin]:
        wanted = set(ids)
        for key, started, messages, tokens, last, latest, depth, cost in self._run(_TWINS).fetchall() if ids else ():
            if key in wanted:
                wanted.remove(key)
                times = to_datetime(last), to_datetime(latest)
                yield Twin(self.name, key, to_datetime(started), messages, tokens, *times, depth, cost)
        if wanted:
            messages, tokens = self._run(_NAMELESS_TWIN).fetchone()
            yield Twin(self.name, "", None, messages, tokens, None, None, None, None)

    def course(self, session_id: str) -> Course:
        said = select(Message.sent, Message.role).where(Message.session_id == (session_id or None))
        undone = select(Turn.started, Turn.ended).where(Turn.session_id == (session_id or None), Turn.is_undone)
        with self._engine.connect() as connection:
            messages = set(map(tuple, connection.execute(said.where(in_history()))))
            return Course(messages, connection.execute(undone).all())

    def soundness(self) -> Soundness:
        with self._engine.connect() as connection:
            return soundness_of(connection, has_lost_columns=bool(self.snapshot.lost))

    def rows(self, table: Table) -> OriginRows:
        """The rows of one of Hermes' tables, or of one of the fact tables."""
        owner = owner_column(table)
        names = [column.name for column in table.c if column.name not in (owner, "origin", "original_id")]
        its_session = owner or f"(SELECT session_id FROM messages WHERE rowid = {self._cell(table, 'id')})"
        found = f"{table.name} AS r WHERE {_WANTED.get(table.name, 'TRUE')}"
        return OriginRows(names, self._fetched(its_session, [self._cell(table, name) for name in names], found))

    def message_rows(self) -> OriginRows:
        left_out = ("session_id", "is_opening", *layout.WAREHOUSE_FACTS)
        names = [column.name for column in layout.message_rows.c if column.name not in left_out]
        cells = ["r.rowid" if name == "id" else f"r.{name}" for name in names]
        return OriginRows(names, self._fetched("session_id", cells, "messages AS r"))

    def _cell(self, table: Table, name: str) -> str:
        if name in SESSION_IDS:
            return _spelling(f"r.{name}")
        is_message_id = holds_message(table, name) and name not in _ROWIDS
        return f"hermes_rowid(r.{name})" if is_message_id and not self._ids_are_rowids else f"r.{name}"

    def _fetched(self, session: str, cells: Sequence[str], found: str) -> Iterator[Sequence[Any]]:
        cursor = self._run(f"SELECT ?, coalesce({_spelling(session)}, ''), {', '.join(cells)} FROM {found}", self.name)
        yield from rows_of(cursor)

    def delegations(self) -> list[dict[str, Any]]:
        cells = ", ".join(f"{self._cell(DELEGATIONS, column.name)} AS {column.name}" for column in DELEGATIONS.c)
        return list(records(self._run(f"SELECT {cells} FROM {DELEGATIONS.name} AS r")))

    def prompt_keys(self) -> list[str]:
        return [key for (key,) in self._run("SELECT hash FROM system_prompts").fetchall()]

    def prompt(self, key: str) -> Any:
        return self._one_cell("SELECT prompt FROM system_prompts WHERE hash = ?", key)

    def message_cell(self, column: str, rowid: int) -> Any:
        return self._one_cell(f"SELECT {column} FROM messages WHERE rowid = ?", rowid)

    def call_cell(self, column: str, rowid: int, position: int) -> Any:
        return self._one_cell(_CALL_CELL.format(column), rowid, position)

    def _one_cell(self, sql: str, *parameters: object) -> Any:
        rows = self._run(sql, *parameters).fetchall()
        return rows[0][0] if rows else None
