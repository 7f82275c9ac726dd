"""What the requests to forget take from each row. ``forget`` and every later sync go by this."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum

from sqlalchemy import Connection, Table

from ...models import stored_tables as tables
from ...rules.cells import json_object
from ...rules.unix_times import to_datetime
from ..stored_rows import Cells, is_left_over, only, without
from ..stored_sessions import relatives
from .columns import PERSONAL, without_text
from .requests import Digested, Requests

FORGOTTEN = "forgotten"  # The owner of a forgotten session.

_JUDGED = (
    *("id", "hermes_id", "began_at", "surface", "user_id", "owner_id", "session_key", "chat_type", "display_name"),
    *("origin_json", "lineage_kind", "parent_id", "parent_session_id", "conversation_id", "task_root_id"),
)
_INHERITED_TITLE = re.compile(r" #\d+$")  # Hermes names a branch or a continuation after its parent, with a number.


class Forgotten(IntEnum):
    """What a row has lost. A message keeps this as a mark, so that no origin can send its text again."""

    NOTHING = 0
    TEXT = 1
    ALL = 2  # Its text and its personal data.


def judged_sessions(connection: Connection, origin: str) -> dict[str, Cells]:
    return relatives(connection, origin, _JUDGED)


def identity(session: Cells) -> tuple[str, str]:
    """Its id in Hermes and its start, which all its clones share."""
    started = to_datetime(session.get("began_at"))
    return session["hermes_id"], f"{started.timestamp() if started else 0:.3f}"


def _start(session: Cells) -> float:
    """What has no time counts as older than any request."""
    return float(session.get("began_at", 0))


@dataclass
class Censor:
    """What the requests take from the rows of one origin's sessions, and of their relatives."""

    requests: Requests
    sessions: Mapping[str, Cells]
    forgotten: set[str]  # The sessions that lose all their text and personal data.
    with_copies: set[str]  # The sessions that can have copied forgotten text from an ancestor.
    # The time of each one's last copy. Once the parent is pruned, only that tells its copies from its own messages.
    openings: dict[str, float]

    @classmethod
    def for_sync(cls, connection: Connection, origin: str, rows: Iterable[Cells]) -> Censor | None:
        """For a sync that holds its lock and is about to write ``rows``. None if nobody has asked to forget."""
        if not (requests := Requests(connection)):
            return None
        sent = {row["id"]: only(row, (*_JUDGED, "is_left_over")) for row in rows}
        censor = cls.of(requests, judged_sessions(connection, origin), sent)
        requests.save(connection)
        return censor

    @classmethod
    def of(cls, requests: Requests, *versions: Mapping[str, Cells]) -> Censor:
        """Find which sessions the requests cover. ``versions`` are the sessions as stored, and then as sent.

        Each forgotten session is added to ``requests`` by its own id and start. So a subagent stays forgotten after
        Hermes has pruned the parent that linked it to the request.
        """
        sessions: dict[str, Cells] = {}
        for version in versions:  # The rows that a deleted session left behind come with a record that says nothing.
            sessions |= {key: one for key, one in version.items() if not is_left_over(one) or key not in sessions}
        named = {key for version in versions for key, one in version.items() if _is_named(requests, one, sessions)}
        forgotten = named | _descendants(named, sessions, ("compression", "delegate"))
        old = {key for key, session in sessions.items() if _start(session) < requests.text_before}
        for version in versions:
            for key, session in version.items():
                _learn_of_owner(requests, session)
                if key in forgotten:
                    requests.add(Digested.SESSION, *identity(session))
        openings = {
            key: requests.until(Digested.OPENING, *identity(session))
            for key, session in (sessions.items() if requests.has_any(Digested.OPENING) else ())
            if requests.has(Digested.OPENING, *identity(session))
        }
        with_copies = openings.keys() | _descendants(
            forgotten | old | openings.keys(), sessions, ("compression", "branch")
        )
        return cls(requests, sessions, forgotten, with_copies, openings)

    def concerns(self, session_id: str) -> bool:
        """Whether a request covers the session itself. Any other can still lose single messages, by sender or time."""
        is_old = _start(self.sessions[session_id]) < self.requests.text_before
        return is_old or session_id in self.forgotten or session_id in self.with_copies

    def of_message(self, session_id: str, time: float | None, is_opening: bool, sender: str | None) -> Forgotten:
        session = self.sessions.get(session_id, {})
        time = _start(session) if time is None else round(time, 6)
        if session_id in self.forgotten:
            return Forgotten.ALL
        if sender and time < self.requests.until(Digested.SENDER, session.get("surface"), sender):
            return Forgotten.ALL
        is_copied = time <= self.openings.get(session_id, -math.inf) or (is_opening and session_id in self.with_copies)
        return Forgotten.TEXT if time < self.requests.text_before or is_copied else Forgotten.NOTHING

    def censored(self, table: Table, session_id: str | None, row: Cells) -> Cells:
        """A session's own row, one of Hermes' rows of usage or a delegation, without what is to be forgotten."""
        session, is_session = self.sessions.get(session_id or "", {}), table in tables.SESSIONS
        time = row.get("dispatched_at", _start(session))
        if session_id in self.forgotten or self._is_from_a_forgotten_chat(row, session, time):
            rest = without(without_text(table, row), PERSONAL[table])
            return rest | {"owner_id": FORGOTTEN, "has_text": False} if is_session else rest
        if time < self.requests.text_before:
            is_all_old = is_session and (row.get("last_active_at") or time) < self.requests.text_before
            return without_text(table, row) | ({"has_text": False} if is_all_old else {})
        if is_session and session_id in self.with_copies and _INHERITED_TITLE.search(row.get("title", "")):
            return without(row, ["title"])
        return row

    def _is_from_a_forgotten_chat(self, row: Cells, session: Cells, time: float) -> bool:
        """Whether it is a delegation whose session was never seen, from the chat of a forgotten person."""
        if "origin_session" not in row or (session and not is_left_over(session)):
            return False
        return row["origin_session"] in self.forgotten or time < self.requests.until(
            Digested.ROUTE, row["origin_session"]
        )


def _is_named(requests: Requests, session: Cells, sessions: Mapping[str, Cells]) -> bool:
    people = only(session, ("user_id", "owner_id")).values()
    conversations = only(session, ("id", "conversation_id", "task_root_id")).values()
    in_hermes = {sessions[key]["hermes_id"] if key in sessions else key for key in conversations}
    return (
        requests.has(Digested.SESSION, *identity(session))
        or any(_start(session) < requests.until(Digested.OWNER, person) for person in people)
        or any(requests.has(Digested.CONVERSATION, key) for key in in_hermes)
    )


def _learn_of_owner(requests: Requests, session: Cells) -> None:
    """Add a forgotten person's names and chats to ``requests``, as one of their own sessions gives them.

    A message in a shared thread has only its sender's name, and a delegation only its chat, so the id finds neither.
    """
    if "user_id" not in session or not requests.has(Digested.OWNER, session["user_id"]):
        return
    until = requests.until(Digested.OWNER, session["user_id"])
    if session.get("session_key"):
        requests.add(Digested.ROUTE, session["session_key"], until=until)
    for name in _names(session):
        if isinstance(name, str) and name.strip():  # Hermes puts it before a message with single spaces.
            requests.add(Digested.SENDER, session.get("surface"), " ".join(name.split()), until=until)


def _names(session: Cells) -> Iterator[object]:
    described = json_object(session.get("origin_json")) or {}
    if str(described.get("user_id") or session["user_id"]) == session["user_id"]:
        yield described.get("user_name")
    if session.get("chat_type") == "dm":
        yield session.get("display_name")


def _descendants(tops: set[str], sessions: Mapping[str, Cells], kinds: tuple[str, ...]) -> set[str]:
    children = defaultdict(list)
    for key, session in sessions.items():
        if session["lineage_kind"] in kinds:
            children[session.get("parent_id") or session.get("parent_session_id")].append(key)
    found, waiting = set(), list(tops)
    while waiting:
        below = children.pop(waiting.pop(), [])
        found.update(below)
        waiting += below
    return found
