"""A warehouse's text, fetched some conversations at a time when a statement first reads a cell of them.

A sync never rewrites what was said, so text that comes later is still that of the snapshot's instant.
"""

from __future__ import annotations

import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from itertools import groupby, product
from pathlib import Path
from typing import Any

from sqlalchemy import Select, Table, bindparam, case, func, null, select

from ..facts.sqlite_files import connect_to_write
from ..rules.cells import json_object, to_json
from ..rules.content import kept_mark, summary_in
from ..snapshot.forks import Work, lock_for
from ..warehouse import tables
from ..warehouse.batches import chunks
from . import layout
from .identities import Conversation, Identities
from .selects import message_id
from .visits import Overtaken, Stored, Visit

# ``content`` is the kept text. ``display_metadata`` also tells the models so, and who sent it.
COLUMNS = ("content", *(name for name in layout.MESSAGE_TEXT if name in tables.messages.c))

_MESSAGES_AT_ONCE = 2000
_OF_CALLS = ("arguments", "result")
_TABLES = (
    f"CREATE TABLE messages (id INTEGER PRIMARY KEY, {', '.join(COLUMNS)})",
    "CREATE TABLE prompts (hash PRIMARY KEY, prompt)",
    *(f"CREATE TABLE {name} (id, position, {name}, PRIMARY KEY (id, position))" for name in _OF_CALLS),
)


class KeptText:
    """``sessions`` are those that count."""

    def __init__(self, sessions: Sequence[Stored], identities: Identities, beside: Path, visit: Visit) -> None:
        self._identities, self._beside, self._visit = identities, beside, visit
        self._sessions = sessions
        self._lock = lock_for(Work.BOOKKEEPING)
        self._pid: int | None = None
        self._files: dict[int, sqlite3.Connection] = {}  # By process, since none may cross a fork.
        self._is_closed = False

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            if os.getpid() in self._files:
                self._files.pop(os.getpid()).close()

    def message_cell(self, column: str, new_id: int) -> Any:
        return self._cell("messages", f"SELECT {column} FROM messages WHERE id = ?", new_id)

    def call_cell(self, column: str, new_id: int, position: int) -> Any:
        return self._cell(column, f"SELECT {column} FROM {column} WHERE id = ? AND position = ?", new_id, position)

    def prompt(self, key: str, origins: Sequence[str]) -> Any:
        """Each session can have a prompt of its own, so they are all fetched at once."""
        with self._lock:
            if self._pid != os.getpid():
                self._begin()
            if self._is_closed:
                return None
            if ("prompts", 0) not in self._fetched:
                c = tables.prompts.c
                every = select(c.hash, c.prompt).where(c.origin.in_(origins)).execution_options(yield_per=100)
                with self._visit() as warehouse:
                    self._keep("prompts", 2, map(tuple, warehouse.execute(every)))
                self._fetched.add(("prompts", 0))
            row = self._files[os.getpid()].execute("SELECT prompt FROM prompts WHERE hash = ?", (key,)).fetchone()
        if row is None:
            raise Overtaken
        return row[0]

    def _cell(self, table: str, query: str, new_id: int, *position: int) -> Any:
        conversation, _ = self._identities.message(new_id)
        with self._lock:
            if self._pid != os.getpid():
                self._begin()
            if (batch := self._batch_of.get(conversation)) is None or self._is_closed:
                return None
            if (table, batch) not in self._fetched:
                self._fetch(table, self._batches[batch])
                self._fetched.add((table, batch))
            row = self._files[os.getpid()].execute(query, (new_id, *position)).fetchone()
        if row is None and conversation not in self._partly_without:
            raise Overtaken  # It was removed, or forgotten.
        return row and row[0]

    def _begin(self) -> None:
        with_text: defaultdict[Conversation, list[Stored]] = defaultdict(list)
        self._partly_without = {(it.origin, it.conversation) for it in self._sessions if not it.has_text}
        for session in self._sessions:
            if session.has_text:
                with_text[session.origin, session.conversation].append(session)
        self._batches: list[dict[Stored, int]] = []  # Each session with its lane.
        self._batch_of: dict[Conversation, int] = {}
        size = _MESSAGES_AT_ONCE
        for lane, conversation in enumerate(self._identities.conversations):
            if its_own := with_text.get(conversation):
                if size >= _MESSAGES_AT_ONCE:
                    self._batches.append({})
                    size = 0
                self._batches[-1] |= dict.fromkeys(its_own, lane)
                self._batch_of[conversation] = len(self._batches) - 1
                size += sum(session.message_count for session in its_own)
        self._fetched: set[tuple[str, int]] = set()
        file = self._beside.with_suffix(f".text.{os.getpid()}")
        file.unlink(missing_ok=True)
        self._files[os.getpid()] = connection = connect_to_write(file)
        connection.executescript("; ".join(_TABLES))
        connection.execute("PRAGMA locking_mode=EXCLUSIVE").fetchall()
        self._pid = os.getpid()

    def _fetch(self, table: str, batch: dict[Stored, int]) -> None:
        is_messages = table == "messages"
        statements = [_of_messages(source) for source in tables.MESSAGES] if is_messages else [_of_calls(table)]

        def rows() -> Iterator[Sequence[Any]]:
            for origin, its_own in groupby(batch, lambda session: session.origin):
                lanes = {session.id: batch[session] for session in its_own}
                for ids, statement in product(chunks(list(lanes)), statements):
                    for key, own_id, *cells in warehouse.execute(statement, {"origin": origin, "ids": ids}):
                        yield own_id * self._identities.step + lanes[key], *(_marked(cells) if is_messages else cells)

        with self._visit() as warehouse:
            self._keep(table, 1 + len(COLUMNS) if is_messages else 3, rows())

    def _keep(self, table: str, width: int, rows: Iterable[Sequence[Any]]) -> None:
        file = self._files[os.getpid()]
        file.execute("BEGIN")
        try:
            file.executemany(f"INSERT OR IGNORE INTO {table} VALUES ({', '.join('?' * width)})", rows)
        finally:
            file.commit()


def _marked(cells: list[Any]) -> list[Any]:
    *own, role, is_summary, sender = cells
    if is_summary:  # Hermes may have merged it into the copy of a message, which is kept elsewhere.
        own[0] = own[0] and summary_in(own[0])
    elif role != "tool":
        place = COLUMNS.index("display_metadata")
        mark = kept_mark(sender)
        own[place] = to_json((json_object(own[place]) or {}) | (json_object(mark) or {})) if own[place] else mark
    return own


def _still_with_text(table: Table, *cells: Any) -> Select[*tuple[Any, ...]]:
    session = tables.sessions.c
    has_text = session.origin == table.c.origin, session.id == table.c.session_id, session.has_text
    ids: Any = bindparam("ids", expanding=True)
    named = table.c.origin == bindparam("origin"), table.c.session_id.in_(ids)
    return select(table.c.session_id, *cells).where(*named, *has_text)


@cache
def _of_messages(table: Table) -> Select[*tuple[Any, ...]]:
    c = table.c
    is_summary = c.is_summary if table is tables.asides else null()
    content = case((is_summary, func.coalesce(c.summary, c.text)), else_=c.text) if table is tables.asides else c.text
    cells = (c[name] for name in COLUMNS[1:])
    return _still_with_text(table, message_id(table), content, *cells, c.role, is_summary, c.sender)


@cache
def _of_calls(column: str) -> Select[*tuple[Any, ...]]:
    c = tables.calls.c
    return _still_with_text(tables.calls, c.message_id, c.position, c[column]).where(c.message_id.is_not(None))
