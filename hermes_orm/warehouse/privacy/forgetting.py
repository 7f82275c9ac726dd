"""``forget``: records a request, and removes what it covers from the stored rows, in one transaction."""

from __future__ import annotations

import logging
import re
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import Connection, Table, func, or_, select

from ...errors import BadInput
from ...models import stored_tables as tables
from ...rules.unix_times import parse_bound, to_utc
from ..converting import short_id
from ..database.batches import Writer, chunks, read
from ..database.roles import require_all_rows
from ..database.statistics import clear_statistics
from ..database.target import Target, locked, wipe_file
from ..revisions.upgrading import existing
from ..stored_rows import Cells
from ..stored_sessions import delete_unused_prompts, read_sessions, table_of, with_ids
from .censor import FORGOTTEN, Censor, Forgotten, identity, sessions_to_check
from .columns import PERSONAL, TEXT
from .requests import DigestKind, RequestLog

_IDENTITY = ("id", "hermes_id", "began_at", "conversation_id")
_DOING = "Forgetting"
_log = logging.getLogger("hermes_orm")


class Request(NamedTuple):
    """What to forget. Exactly one of the three fields is not None."""

    owner: str | None
    session: str | None
    text_before: date | None


@dataclass
class Removed:
    """What a request removes. ``sessions`` has an (origin, id) pair for each session that loses anything."""

    sessions: set[tuple[str, str]] = field(default_factory=set)
    messages: int = 0
    messages_elsewhere: int = 0  # How many of those messages are in sessions that are not forgotten as a whole.

    @property
    def origins(self) -> list[str]:
        return sorted({origin for origin, _ in self.sessions})


def forget(
    target: Target = None,
    *,
    owner: str | None = None,
    session: str | None = None,
    text_before: date | str | None = None,
) -> int:
    """Remove text and personal data from a warehouse for good, and return how many sessions lost some.

    Figures such as tokens and costs stay. ``target`` defaults to the archive. Give exactly one of these: ``owner``, a
    person's id; ``session``, a session's id, which stands for its conversation and subagents; or ``text_before``, a
    time, which is local unless it has a zone. Later syncs from any host obey the request too. Hermes' own file is not
    touched.
    """
    return len(apply_request(target, parse_request(owner, session, text_before)).sessions)


def parse_request(owner: object, session: object, text_before: date | str | None) -> Request:
    if [owner, session, text_before].count(None) != 2:
        raise BadInput("Give exactly one of --owner, --session and --text-before (in Python, text_before).")
    for given in (owner, session):
        if given is not None and not (isinstance(given, str | int) and str(given).strip() and str(given).isprintable()):
            raise BadInput("The id to forget is empty, or is not plain text. Give it as the warehouse shows it.")
    if owner == FORGOTTEN:
        raise BadInput(f"{FORGOTTEN!r} is the owner of the sessions that are forgotten already. Give a person's id.")
    if text_before is not None and not isinstance(text_before, date):
        try:
            text_before = parse_bound(text_before)
        except (ValueError, TypeError):
            raise BadInput(f"{text_before!r} is not a time. Give a date, or text such as '2026-06-01'.") from None
    return Request(None if owner is None else str(owner), None if session is None else str(session), text_before)


def preview(target: Target, request: Request) -> Removed:
    """Count what the request would remove now. This takes no lock, so no sync waits while a person decides."""
    with existing(target, doing=_DOING) as connection, connection.begin():
        require_all_rows(connection, tables.metadata.tables, _DOING)
        return _erase(connection, _with_request(connection, request), None)


def apply_request(target: Target, request: Request) -> Removed:
    with existing(target, doing=_DOING) as connection:
        with locked(connection):
            require_all_rows(connection, tables.metadata.tables, _DOING)
            requests = _with_request(connection, request)
            removed = _erase(connection, requests, Writer(connection))
            requests.save(connection)
            delete_unused_prompts(connection, removed.origins)
            clear_statistics(connection, tables.metadata.tables, _DOING)
        wipe_file(connection, "It is forgotten, but its bytes are in the file until you forget it again")
    if request.owner is not None:
        _warn_about_owner(request.owner, removed)
    return removed


def _warn_about_owner(owner: str, removed: Removed) -> None:
    if not removed.sessions:
        _log.warning(
            "The warehouse has nothing of that owner. If the id is right, later syncs obey the request. If they "
            "wrote only in others' shared threads, where Hermes stores no sender's id, their messages stay: forget "
            "those threads with --session."
        )
    in_an_id = re.compile(rf"(?<![^\W_]){re.escape(owner)}(?![^\W_])")
    if count := sum(bool(in_an_id.search(key)) for _, key in removed.sessions):
        _log.warning("The owner's id is part of the id of %d session(s). Figures need those, so they stay.", count)


def _with_request(connection: Connection, request: Request) -> RequestLog:
    """Return the recorded requests with the new one added. Nothing is saved yet."""
    requests, now, c = RequestLog(connection), time.time(), tables.sessions.c
    if request.text_before is not None:
        # A future time is lowered to now, or it would also block text that is yet to be written. A host's clock may be
        # ahead of ours, so "now" is never earlier than the latest stored time.
        times = connection.execute(select(func.max(c.began_at), func.max(c.last_active_at))).one()
        latest = max([now, *(moment + 1 for moment in times if moment)])
        requests.add_text_before(min(to_utc(request.text_before).timestamp(), latest))
        return requests
    if (owner := request.owner) is not None:
        requests.add(DigestKind.OWNER, owner, until=now)
        named = read_sessions(connection, _IDENTITY, lambda it: or_(it.c.owner_id == owner, it.c.user_id == owner))
    else:
        named = _conversations(connection, requests, str(request.session))
    # Record each session by its id, so that it is forgotten even if a fast clock dated it after ``now``.
    for session in named:
        requests.add(DigestKind.SESSION, *identity(session))
    # ``Censor.of`` adds the person's names to ``requests``. Collect them from all origins before erasing anything,
    # because a name that one origin knows can appear in another's shared threads.
    for origin in _all_origins(connection):
        Censor.of(requests, sessions_to_check(connection, origin))
    return requests


def _conversations(connection: Connection, requests: RequestLog, name: str) -> Iterator[Cells]:
    """Return the sessions of the conversations that ``name`` refers to.

    A plain id refers to every session with that id in Hermes, and its conversation is added to ``requests``, which
    covers origins that sync later. ``ID@ORIGIN`` refers only to the session that this origin sent.
    """
    seen = tables.last_seen.c
    by_id = connection.scalars(select(seen.session_id).where(seen.hermes_id == short_id(name))).all()
    with_origin = select(seen.session_id).where(
        or_(seen.hermes_id + "@" + seen.origin == name, seen.session_id == name)
    )
    if not (ids := by_id or connection.scalars(with_origin).all()):
        raise BadInput(f"The warehouse has no session {name!r}. Give its whole id. If it is new, sync first.")
    conversations = [row["conversation_id"] for row in read_sessions(connection, _IDENTITY, with_ids(ids))]
    for first in read_sessions(connection, _IDENTITY, with_ids(conversations if by_id else ())):
        requests.add(DigestKind.CONVERSATION, first["hermes_id"])
    return read_sessions(connection, _IDENTITY, lambda table: table.c.conversation_id.in_(conversations))


def _all_origins(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(tables.origins.c.origin)).all()


def _erase(connection: Connection, requests: RequestLog, writer: Writer | None) -> Removed:
    """Remove what the requests cover from every origin's rows. Without a ``writer``, only count it."""
    removed = Removed()
    for origin in _all_origins(connection):
        sessions = sessions_to_check(connection, origin)
        _record_openings(connection, Censor.of(requests, sessions))
        eraser = _Eraser(connection, origin, Censor.of(requests, sessions), writer, removed)
        eraser.erase_sessions()
        eraser.erase_messages()
    if writer:
        writer.flush()
    return removed


def _record_openings(connection: Connection, censor: Censor) -> None:
    """For each session that may have copied forgotten text, add the time of its last copy to the requests."""
    c = tables.messages.c
    for some in chunks(sorted(censor.with_copies - censor.forgotten)):
        ends = select(c.session_id, func.max(c.timestamp)).where(c.session_id.in_(some), c.is_copy)
        for key, end in connection.execute(ends.where(c.timestamp.is_not(None)).group_by(c.session_id)).all():
            censor.requests.add(DigestKind.OPENING, *identity(censor.sessions[key]), until=round(end, 6))


@dataclass
class _Eraser:
    """Goes through one origin's rows that a request may cover, and removes what the censor decides."""

    connection: Connection
    origin: str
    censor: Censor
    writer: Writer | None
    removed: Removed

    def __post_init__(self) -> None:
        self._concerned = sorted(key for key in self.censor.sessions if self.censor.concerns(key))

    def erase_sessions(self) -> None:
        for some in chunks(self._concerned):
            for row in list(read_sessions(self.connection, None, with_ids(some))):
                self._erase(table_of(row), row["id"], row)
            usage = select(tables.model_usage).where(tables.model_usage.c.session_id.in_(some))
            for row in list(read(self.connection, usage)):
                self._erase(tables.model_usage, row["session_id"], row)
        delegations = select(tables.delegations).where(tables.delegations.c.origin == self.origin)
        for row in list(read(self.connection, delegations)):
            self._erase(tables.delegations, row.get("parent_session_id"), row)

    def _erase(self, table: Table, session_id: str | None, row: Cells) -> None:
        rest = self.censor.censored(table, session_id, row) if row["origin"] == self.origin else row
        if changes := {name: rest.get(name) for name in sorted(row | rest) if rest.get(name) != row.get(name)}:
            if changes.keys() != {"has_text"}:
                self.removed.sessions.add((self.origin, session_id or ""))
            if self.writer:
                self.writer.update(table, row, changes)

    def erase_messages(self) -> None:
        c, requests = tables.messages.c, self.censor.requests
        # A message can be covered by its sender or its time, even if no request covers its session.
        single_messages: list[Any] = [c.sender.is_not(None)] if requests.has_any(DigestKind.SENDER) else []
        single_messages += [c.timestamp < requests.text_before] if requests.text_before > 0 else []
        others = select(c.session_id).distinct().where(c.origin == self.origin, or_(False, *single_messages))
        found = select(c.id, c.session_id, c.timestamp, c.is_copy, c.sender, c.text_key, c.platform_message_id)
        for some in chunks(sorted({*self._concerned, *self.connection.scalars(others)}), 100):
            lost: dict[Forgotten, list[int]] = {Forgotten.TEXT: [], Forgotten.ALL: []}
            for row in self.connection.execute(found.where(c.session_id.in_(some), c.origin == self.origin)):
                level = self.censor.of_message(row.session_id, row.timestamp, row.is_copy, row.sender)
                has_text = row.text_key is not None
                if (level and has_text) or (level is Forgotten.ALL and row.platform_message_id is not None):
                    lost[level].append(row.id)
                    self.removed.sessions.add((self.origin, row.session_id))
                    self.removed.messages += has_text
                    self.removed.messages_elsewhere += has_text and row.session_id not in self.censor.forgotten
            for level, ids in lost.items() if self.writer else ():
                self._clear_messages(ids, level)

    def _clear_messages(self, ids: Sequence[int], level: Forgotten) -> None:
        messages, calls = tables.messages, tables.calls
        names = "text_key", *TEXT[messages], *(PERSONAL[messages] if level is Forgotten.ALL else ())
        cells = dict.fromkeys(names) | {"forgotten": int(level)}
        for some in chunks(ids):
            self.connection.execute(messages.update().where(messages.c.id.in_(some)).values(cells))
            self.connection.execute(calls.update().where(calls.c.message_id.in_(some)).values(arguments=None))
