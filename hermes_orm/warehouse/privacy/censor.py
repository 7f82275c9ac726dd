"""Decides what each row must lose under the requests to forget. Both ``forget`` and every later sync ask here."""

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
from .requests import DigestKind, RequestLog

FORGOTTEN = "forgotten"  # The ``owner_id`` that a forgotten session gets.

# The columns of a session that decide whether a request covers it.
_CHECKED_COLUMNS = (
    *("id", "hermes_id", "began_at", "surface", "user_id", "owner_id", "session_key", "chat_type", "display_name"),
    *("origin_json", "lineage_kind", "parent_id", "parent_session_id", "conversation_id", "task_root_id"),
)
_INHERITED_TITLE = re.compile(r" #\d+$")  # Hermes names a branch or a continuation after its parent, with a number.


class Forgotten(IntEnum):
    """How much a row loses. A message stores this level, so that no origin can send its text again."""

    NOTHING = 0
    TEXT = 1
    ALL = 2  # Its text and its personal data.


def sessions_to_check(connection: Connection, origin: str) -> dict[str, Cells]:
    """Return by id an origin's sessions and their relatives, with the columns that a ``Censor`` needs."""
    return relatives(connection, origin, _CHECKED_COLUMNS)


def identity(session: Cells) -> tuple[str, str]:
    """Return the session's id in Hermes and its start time. All its clones have the same pair."""
    started = to_datetime(session.get("began_at"))
    return session["hermes_id"], f"{started.timestamp() if started else 0:.3f}"


def _start(session: Cells) -> float:
    """Return the session's start. A session without one counts as older than any request."""
    return float(session.get("began_at", 0))


@dataclass
class Censor:
    """Applies the requests to forget to the rows of one origin's sessions, and of their relatives."""

    requests: RequestLog
    sessions: Mapping[str, Cells]
    forgotten: set[str]  # The sessions that lose all their text and personal data.
    with_copies: set[str]  # The sessions that may have copied forgotten text from an ancestor.
    # For those sessions, the time of the last copied message. Once Hermes has pruned the parent, only this time tells
    # the session's copies from its own messages.
    openings: dict[str, float]

    @classmethod
    def for_sync(cls, connection: Connection, origin: str, rows: Iterable[Cells]) -> Censor | None:
        """Return the censor for a sync, or None if nobody has asked to forget anything.

        The sync must hold its lock. ``rows`` are the sessions that it is about to write.
        """
        if not (requests := RequestLog(connection)):
            return None
        sent = {row["id"]: only(row, (*_CHECKED_COLUMNS, "is_left_over")) for row in rows}
        censor = cls.of(requests, sessions_to_check(connection, origin), sent)
        requests.save(connection)
        return censor

    @classmethod
    def of(cls, requests: RequestLog, *versions: Mapping[str, Cells]) -> Censor:
        """Find which sessions the requests cover.

        Each of ``versions`` maps ids to sessions. The stored sessions come first and then, in a sync, the incoming
        ones.

        Each forgotten session is added to ``requests`` by its own id and start. So a subagent stays forgotten after
        Hermes has pruned the parent that linked it to the request.
        """
        sessions: dict[str, Cells] = {}
        # A later version replaces an earlier one, unless it is a left-over session, which has no owner or parent.
        for version in versions:
            sessions |= {key: one for key, one in version.items() if not is_left_over(one) or key not in sessions}
        named = {key for version in versions for key, one in version.items() if _is_named(requests, one, sessions)}
        forgotten = named | _descendants(named, sessions, ("compression", "delegate"))
        old = {key for key, session in sessions.items() if _start(session) < requests.text_before}
        for version in versions:
            for key, session in version.items():
                _record_names_and_chat(requests, session)
                if key in forgotten:
                    requests.add(DigestKind.SESSION, *identity(session))
        openings = {
            key: requests.until(DigestKind.OPENING, *identity(session))
            for key, session in (sessions.items() if requests.has_any(DigestKind.OPENING) else ())
            if requests.has(DigestKind.OPENING, *identity(session))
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
        """Return how much a message must lose. ``is_opening`` says that it is a copy that its session begins with."""
        session = self.sessions.get(session_id, {})
        time = _start(session) if time is None else round(time, 6)
        if session_id in self.forgotten:
            return Forgotten.ALL
        if sender and time < self.requests.until(DigestKind.SENDER, session.get("surface"), sender):
            return Forgotten.ALL
        is_copied = time <= self.openings.get(session_id, -math.inf) or (is_opening and session_id in self.with_copies)
        return Forgotten.TEXT if time < self.requests.text_before or is_copied else Forgotten.NOTHING

    def censored(self, table: Table, session_id: str | None, row: Cells) -> Cells:
        """Return the row without what must be forgotten. It is a row of sessions, model usage or delegations."""
        session, is_session = self.sessions.get(session_id or "", {}), table in tables.SESSIONS
        time = row.get("dispatched_at", _start(session))
        if session_id in self.forgotten or self._is_from_a_forgotten_chat(row, session, time):
            rest = without(without_text(table, row), PERSONAL[table])
            return rest | {"owner_id": FORGOTTEN, "has_text": False} if is_session else rest
        if time < self.requests.text_before or self._was_begun_by_a_forgotten_person(row, session, time):
            is_all_old = is_session and (row.get("last_active_at") or time) < self.requests.text_before
            return without_text(table, row) | ({"has_text": False} if is_all_old else {})
        if is_session and session_id in self.with_copies and _INHERITED_TITLE.search(row.get("title", "")):
            return without(row, ["title"])
        return row

    def _was_begun_by_a_forgotten_person(self, row: Cells, session: Cells, time: float) -> bool:
        """Whether the row is a delegation whose JSON names such a person, as it does in another's shared thread.

        The name counts too, because redaction replaces an id that is a phone number.
        """
        described = filter(None, (json_object(row.get(column)) for column in ("task_json", "event_json")))
        return any(
            time < self.requests.until(DigestKind.OWNER, task.get("user_id"))
            or time < self.requests.until(DigestKind.SENDER, session.get("surface"), _one_line(task.get("user_name")))
            for task in described
        )

    def _is_from_a_forgotten_chat(self, row: Cells, session: Cells, time: float) -> bool:
        """Whether the row is a delegation from a forgotten chat, and has no parent session to be judged by."""
        if "origin_session" not in row or (session and not is_left_over(session)):
            return False
        return row["origin_session"] in self.forgotten or time < self.requests.until(
            DigestKind.ROUTE, row["origin_session"]
        )


def _is_named(requests: RequestLog, session: Cells, sessions: Mapping[str, Cells]) -> bool:
    """Whether a request names the session itself, its owner, or its conversation or task."""
    people = only(session, ("user_id", "owner_id")).values()
    conversations = only(session, ("id", "conversation_id", "task_root_id")).values()
    in_hermes = {sessions[key]["hermes_id"] if key in sessions else key for key in conversations}
    return (
        requests.has(DigestKind.SESSION, *identity(session))
        or any(_start(session) < requests.until(DigestKind.OWNER, person) for person in people)
        or any(requests.has(DigestKind.CONVERSATION, key) for key in in_hermes)
    )


def _record_names_and_chat(requests: RequestLog, session: Cells) -> None:
    """If the session belongs to a forgotten person, add their names and their chat to ``requests``.

    The person's id is not enough to find all their rows: a message in a shared thread records only its sender's name,
    and a delegation only its chat.
    """
    if "user_id" not in session or not requests.has(DigestKind.OWNER, session["user_id"]):
        return
    until = requests.until(DigestKind.OWNER, session["user_id"])
    if session.get("session_key"):
        requests.add(DigestKind.ROUTE, session["session_key"], until=until)
    for name in _names(session):
        if sender := _one_line(name):
            requests.add(DigestKind.SENDER, session.get("surface"), sender, until=until)


def _one_line(name: object) -> str:
    """Collapse the whitespace in a name, as Hermes does when it puts the name before a message."""
    return " ".join(name.split()) if isinstance(name, str) else ""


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
