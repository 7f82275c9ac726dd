"""The record of requests to forget, and what they take from each row. ``forget`` and every later sync go by this.

The record names nobody. It holds salted digests, by which an id or a name is known when it comes again.
"""

from __future__ import annotations

import hmac
import math
import re
import secrets
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from typing import Any

from sqlalchemy import Connection, Table, case, select
from sqlalchemy.dialects import postgresql, sqlite

from ..rules.cells import json_object
from . import tables
from .privacy import PERSONAL, TEXT
from .rows import Cells

FORGOTTEN = "forgotten"  # The owner of a forgotten session.
WholeRow = Mapping[Any, Any]  # By the names of its columns, NULLs included.

# What ``Censor`` reads of a session, and the column that dates the text of any other row.
SESSION_COLUMNS = (
    *("id", "started", "last_active", "source", "user_id", "owner_id", "session_key", "chat_type", "display_name"),
    *("origin_json", "lineage_kind", "parent_id", "parent_session_id", "conversation_id", "task_root_id"),
)
TIMES = {**dict.fromkeys(tables.MESSAGES, "sent"), tables.calls: "called", tables.delegations: "dispatched_at"}

_INHERITED_TITLE = re.compile(r" #\d+$")  # Hermes names a branch or a continuation after its parent, with a number.
_OF_MESSAGES = (*tables.MESSAGES, tables.calls)
_SALT, _ALL_TEXT = "salt", ("text", "")


class Digested(StrEnum):
    """What a digest in the record stands for."""

    OWNER = "owner"  # A person's id.
    SENDER = "sender"  # A platform, and the name that the person has on it.
    ROUTE = "route"  # The gateway's key for one of the person's chats.
    CONVERSATION = "conversation"  # A conversation's id, in any origin.
    SESSION = "session"  # A session's id and start, which its clones share, also those that lack its owner or parent.
    OPENING = "opening"  # The same of a session that began with copies of forgotten text, until the last of those.


class Requests:
    """Each entry has a time, in Unix seconds. What came after it is not meant."""

    def __init__(self, connection: Connection) -> None:
        rows = connection.execute(select(tables.forgotten))
        self._until: dict[tuple[str, str], float] = {(row.kind, row.digest): row.until for row in rows}
        self._added: dict[tuple[str, str], float] = {}
        self._salt = next((digest for kind, digest in self._until if kind == _SALT), secrets.token_hex(16))

    def __len__(self) -> int:
        return len(self._until)

    @property
    def text_before(self) -> float:
        return self._until.get(_ALL_TEXT, -math.inf)

    def until(self, kind: Digested, *words: object) -> float:
        return self._until.get(self._key(kind, *words), -math.inf)

    def has(self, kind: Digested, *words: object) -> bool:
        return self._key(kind, *words) in self._until

    def has_any(self, kind: Digested) -> bool:
        return any(kind == recorded for recorded, _ in self._until)

    def add(self, kind: Digested, *words: object, until: float = 0) -> None:
        self._put((_SALT, self._salt), 0)
        self._put(self._key(kind, *words), until)

    def add_text_before(self, until: float) -> None:
        self._put(_ALL_TEXT, until)

    def save(self, connection: Connection) -> None:
        """Two syncs at once can add the same entries. In one order, neither waits for the other in a circle."""
        rows = [{"kind": kind, "digest": key, "until": until} for (kind, key), until in sorted(self._added.items())]
        if rows:
            insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(tables.forgotten)
            old, new = tables.forgotten.c.until, insert.excluded.until
            latest = {"until": case((new > old, new), else_=old)}
            connection.execute(insert.on_conflict_do_update(index_elements=["kind", "digest"], set_=latest), rows)
        self._added.clear()

    def _key(self, kind: Digested, *words: object) -> tuple[str, str]:
        message = "\0".join(map(str, (kind.value, *words))).encode("utf-8", "backslashreplace")
        return kind.value, hmac.digest(self._salt.encode(), message, "sha256").hex()

    def _put(self, key: tuple[str, str], until: float) -> None:
        if until > self._until.get(key, -math.inf):
            self._until[key] = self._added[key] = until


def stored_sessions(connection: Connection, origin: str) -> dict[str, WholeRow]:
    c = tables.sessions.c
    found = select(*(c[name] for name in SESSION_COLUMNS)).where(c.origin == origin)
    return {row["id"]: row for row in connection.execute(found).mappings()}


def identity(session: WholeRow) -> tuple[str, str]:
    return session["id"], f"{_seconds(session['started']):.3f}"


def _seconds(*times: datetime | float | None) -> float:
    """The first of the times that is known. What has none counts as older than any request."""
    time = next((time for time in times if time is not None), 0)
    return time.timestamp() if isinstance(time, datetime) else time


@dataclass
class Censor:
    """What the requests take from one origin's rows."""

    requests: Requests
    sessions: Mapping[str, WholeRow]
    whole: set[str]  # The sessions that are forgotten.
    heirs: set[str]  # The sessions that can have copied forgotten text from an ancestor.
    openings: dict[str, float]  # When their copies end. Without its parent, a file takes those for a session's own.

    @classmethod
    def read(cls, connection: Connection, origin: str, rows: Iterable[Cells]) -> Censor | None:
        """For a sync that holds its lock and is about to write ``rows``. None if nobody has asked to forget."""
        if not (requests := Requests(connection)):
            return None
        sent = {row["id"]: {name: row.get(name) for name in SESSION_COLUMNS} for row in rows}
        censor = cls.of(requests, stored_sessions(connection, origin), sent)
        requests.save(connection)
        return censor

    @classmethod
    def of(cls, requests: Requests, *versions: Mapping[str, WholeRow]) -> Censor:
        """Judge an origin's sessions, as stored and then as sent. What shows of the forgotten joins ``requests``.

        So they stay forgotten when Hermes has deleted the parent through which we knew them.
        """
        sessions: dict[str, WholeRow] = {}
        for version in versions:  # The rows that a deleted session left behind come with a record that says nothing.
            sessions |= {key: one for key, one in version.items() if one["lineage_kind"] or key not in sessions}
        named = {key for version in versions for key, session in version.items() if _is_named(requests, session)}
        whole = named | _descendants(named, sessions, ("compression", "delegate"))
        old = {key for key, session in sessions.items() if _seconds(session["started"]) < requests.text_before}
        for version in versions:
            for key, session in version.items():
                _learn_of_owner(requests, session)
                if key in whole:
                    requests.add(Digested.SESSION, *identity(session))
        openings = {
            key: requests.until(Digested.OPENING, *identity(session))
            for key, session in (sessions.items() if requests.has_any(Digested.OPENING) else ())
            if requests.has(Digested.OPENING, *identity(session))
        }
        heirs = openings.keys() | _descendants(whole | old | openings.keys(), sessions, ("compression", "branch"))
        return cls(requests, sessions, whole, heirs, openings)

    def concerns(self, session_id: str) -> bool:
        """Whether it loses more than single messages of a forgotten sender."""
        session = self.sessions[session_id]
        is_old = _seconds(session["started"]) < self.requests.text_before
        return is_old or session_id in self.whole or session_id in self.heirs

    def changes(self, table: Table, session_id: str, row: WholeRow) -> dict[str, object]:
        """The cells that must be replaced in a row of one of this origin's sessions."""
        if table not in TEXT:
            return {}
        session = self.sessions.get(session_id) or defaultdict(lambda: None)
        time = _seconds(row[TIMES[table]] if table in TIMES else None, session["started"])
        if session_id in self.whole or self._is_of_a_forgotten_person(table, session, row, time):
            blank: dict[str, object] = dict.fromkeys((*TEXT[table], *PERSONAL.get(table, ())))
            return blank | {"owner_id": FORGOTTEN, "has_text": False} if table is tables.sessions else blank
        is_copied = table in _OF_MESSAGES and time <= self.openings.get(session_id, -math.inf)
        if time < self.requests.text_before or is_copied or (table is tables.openings and session_id in self.heirs):
            blank = dict.fromkeys(TEXT[table])
            is_all_old = table is tables.sessions and _seconds(session["last_active"], time) < self.requests.text_before
            return blank | {"has_text": False} if is_all_old else blank
        if table is tables.sessions and session_id in self.heirs and _INHERITED_TITLE.search(row["title"] or ""):
            return {"title": None}
        return {}

    def _is_of_a_forgotten_person(self, table: Table, session: WholeRow, row: WholeRow, time: float) -> bool:
        """Their message in another's thread, or a delegation from their chat whose session was never seen."""
        if table in tables.MESSAGES and row["sender"]:
            return time < self.requests.until(Digested.SENDER, session["source"], row["sender"])
        if table is tables.delegations and not session["lineage_kind"]:
            route = row["origin_session"]
            return route in self.whole or time < self.requests.until(Digested.ROUTE, route)
        return False


def _is_named(requests: Requests, session: WholeRow) -> bool:
    people = {session["user_id"], session["owner_id"]} - {None}
    conversations = {session["id"], session["conversation_id"], session["task_root_id"]} - {None}
    return (
        requests.has(Digested.SESSION, *identity(session))
        or any(_seconds(session["started"]) < requests.until(Digested.OWNER, person) for person in people)
        or any(requests.has(Digested.CONVERSATION, key) for key in conversations)
    )


def _learn_of_owner(requests: Requests, session: WholeRow) -> None:
    """A shared thread gives only a sender's name, and a delegation only a route. A person's own sessions have both."""
    if session["user_id"] is None or not requests.has(Digested.OWNER, session["user_id"]):
        return
    until = requests.until(Digested.OWNER, session["user_id"])
    if session["session_key"]:
        requests.add(Digested.ROUTE, session["session_key"], until=until)
    for name in _names(session):
        if isinstance(name, str) and name.strip():  # Hermes puts it before a message with single spaces.
            requests.add(Digested.SENDER, session["source"], " ".join(name.split()), until=until)


def _names(session: WholeRow) -> Iterator[object]:
    described = json_object(session["origin_json"]) or {}
    if str(described.get("user_id") or session["user_id"]) == session["user_id"]:
        yield described.get("user_name")
    if session["chat_type"] == "dm":
        yield session["display_name"]


def _descendants(tops: set[str], sessions: Mapping[str, WholeRow], kinds: tuple[str, ...]) -> set[str]:
    children = defaultdict(list)
    for key, session in sessions.items():
        if session["lineage_kind"] in kinds:
            children[session["parent_id"] or session["parent_session_id"]].append(key)
    found, waiting = set(), list(tops)
    while waiting:
        below = children.pop(waiting.pop(), [])
        found.update(below)
        waiting += below
    return found
