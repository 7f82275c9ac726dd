"""``forget``: records a request, and takes what it names out of the stored rows, in one transaction."""

from __future__ import annotations

import logging
import re
import secrets
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Connection, Table, func, or_, select

from ..errors import BadInput
from ..rules.times import parse_bound, to_utc
from . import tables
from .batches import chunks
from .fitting import short_id
from .forgotten import FORGOTTEN, TIMES, Censor, Digested, Requests, identity, stored_sessions
from .opening import instant, opened
from .privacy import PERSONAL, TEXT
from .roles import require_all_rows
from .sqlite import wipe_free_space
from .statistics import clear_statistics
from .storing import delete_unused_prompts
from .target import Target, connected, explained, locked, sqlite_file, url_of

_sessions, _origins = tables.sessions.c, tables.origins.c
_log = logging.getLogger("hermes_orm")


class Request(NamedTuple):
    """Exactly one of the three is given."""

    owner: str | None
    session: str | None
    text_before: date | None


@dataclass
class Extent:
    """What a request takes. ``sessions`` holds each that loses anything, as its origin and its id."""

    sessions: set[tuple[str, str]] = field(default_factory=set)
    messages: int = 0
    messages_elsewhere: int = 0  # Those of them that stand in sessions which are not forgotten as a whole.

    @property
    def origins(self) -> list[str]:
        return sorted({origin for origin, _ in self.sessions})


class _Cut(NamedTuple):
    """The same change to some rows of one session."""

    table: Table
    session_id: str
    changes: dict[str, object]
    keys: list[Any]
    with_text: int


def forget(
    target: Target = None,
    *,
    owner: str | None = None,
    session: str | None = None,
    text_before: date | str | None = None,
) -> int:
    """Remove text and personal data from a warehouse for good, and return how many sessions lost some. Figures stay.

    Without a ``target`` it is the archive. Give one of three: ``owner``, a person's id; ``session``, for that
    conversation and its subagents; or ``text_before``, a time, which is local unless it has a zone. Later syncs keep
    to the request, from whichever host. Hermes' own file is not touched.
    """
    return len(carry_out(target, request_of(owner, session, text_before)).sessions)


def request_of(owner: object, session: object, text_before: date | str | None) -> Request:
    if [owner, session, text_before].count(None) != 2:
        raise BadInput("Give exactly one of --owner, --session and --text-before (in Python, text_before).")
    for given in (owner, session):
        if given is not None and not (isinstance(given, str | int) and str(given).strip() and str(given).isprintable()):
            raise BadInput("The id to forget is empty, or is no plain text. Give it as the warehouse shows it.")
    if owner == FORGOTTEN:
        raise BadInput(f"{FORGOTTEN!r} is the owner of the sessions that are forgotten already. Give a person's id.")
    if text_before is not None and not isinstance(text_before, date):
        try:
            text_before = parse_bound(text_before)
        except (ValueError, TypeError):
            raise BadInput(f"{text_before!r} is not a time. Give a date, or text such as '2026-06-01'.") from None
    return Request(None if owner is None else str(owner), None if session is None else str(session), text_before)


def extent_of(target: Target, request: Request) -> Extent:
    """What the request would take now. This only reads, so no sync waits while a person decides."""
    with opened(target) as warehouse, instant(warehouse) as connection:
        require_all_rows(connection, tables.sessions.metadata.tables, "Forgetting")
        return _go_through(connection, _with_request(connection, request), write=False)


def carry_out(target: Target, request: Request) -> Extent:
    opened(target).close()  # It must be there, and of this revision.
    with connected(target, doing="Forgetting") as connection:
        with locked(connection):
            require_all_rows(connection, tables.sessions.metadata.tables, "Forgetting")
            requests = _with_request(connection, request)
            extent = _go_through(connection, requests, write=True)
            requests.save(connection)
            clear_statistics(connection, tables.sessions.metadata.tables, "Forgetting")
        if sqlite_file(url := url_of(target)):
            with explained(url, "It is forgotten, but its bytes are in the file until you forget it again", "write it"):
                wipe_free_space(connection)
    if request.owner is not None:
        _warn_about_owner(request.owner, extent)
    return extent


def _warn_about_owner(owner: str, extent: Extent) -> None:
    if not extent.sessions:
        _log.warning(
            "The warehouse has nothing of that owner. If the id is right, later syncs keep to the request. If they "
            "wrote only in others' shared threads, where Hermes stores no sender's id, their messages stay: forget "
            "those threads with --session."
        )
    in_an_id = re.compile(rf"(?<![^\W_]){re.escape(owner)}(?![^\W_])")
    if count := sum(bool(in_an_id.search(key)) for _, key in extent.sessions):
        _log.warning("The owner's id is part of the id of %d session(s). Figures need those, so they stay.", count)


def _with_request(connection: Connection, request: Request) -> Requests:
    requests, now = Requests(connection), time.time()
    if request.text_before is not None:
        # A time to come must not keep out what is yet to be written. It does take what a fast clock has stamped.
        times = connection.execute(select(func.max(_sessions.started), func.max(_sessions.last_active))).one()
        latest = max([now, *(moment.timestamp() + 1 for moment in times if moment)])
        requests.add_text_before(min(to_utc(request.text_before).timestamp(), latest))
        return requests
    if request.owner is not None:
        requests.add(Digested.OWNER, request.owner, until=now)
        named = [or_(_sessions.owner_id == request.owner, _sessions.user_id == request.owner)]
    else:
        named = _conversations(connection, requests, str(request.session))
    for condition in named:  # These go even if their host's clock is ahead of ours.
        for session in connection.execute(select(_sessions.id, _sessions.started).where(condition)).mappings():
            requests.add(Digested.SESSION, *identity(session))
    # A clone can lack the parent that shows whose it is, and have children of its own.
    known = None
    while known != len(requests):
        known = len(requests)
        for origin in _all_origins(connection):
            Censor.of(requests, stored_sessions(connection, origin))
    return requests


def _conversations(connection: Connection, requests: Requests, name: str) -> list[ColumnElement[bool]]:
    """``name`` is a session's id, for every origin, or ``ID@ORIGIN``."""
    found = select(_sessions.origin, _sessions.id, _sessions.conversation_id)
    rows = connection.execute(found.where(_sessions.id.in_([name, short_id(name)]))).all()
    for row in rows:
        requests.add(Digested.CONVERSATION, row.conversation_id or row.id)
    rows = rows or connection.execute(found.where(_sessions.id + "@" + _sessions.origin == name)).all()
    if not rows:
        raise BadInput(f"The warehouse has no session {name!r}. Give its whole id. If it is new, sync first.")
    return [
        (_sessions.origin == row.origin)
        & ((_sessions.id == row.id) | (_sessions.conversation_id == (row.conversation_id or row.id)))
        for row in rows
    ]


def _all_origins(connection: Connection) -> Sequence[str]:
    return connection.scalars(select(_origins.origin)).all()


def _go_through(connection: Connection, requests: Requests, *, write: bool) -> Extent:
    extent = Extent()
    for origin in _all_origins(connection):
        _note_openings(connection, origin, requests)
    for origin in _all_origins(connection):
        censor, before = Censor.of(requests, stored_sessions(connection, origin)), len(extent.sessions)
        for table in (table for table in TEXT if table is not tables.prompts):
            for cut in _cuts(connection, origin, table, censor):
                extent.sessions.add((origin, cut.session_id))
                if table in tables.MESSAGES:
                    extent.messages += cut.with_text
                    extent.messages_elsewhere += 0 if cut.session_id in censor.whole else cut.with_text
                if write:
                    _write(connection, origin, cut)
        if write and len(extent.sessions) > before:
            delete_unused_prompts(connection, origin)
            connection.execute(
                tables.origins.update().where(_origins.origin == origin).values(change=secrets.token_hex(16))
            )
    return extent


def _note_openings(connection: Connection, origin: str, requests: Requests) -> None:
    censor, c = Censor.of(requests, stored_sessions(connection, origin)), tables.openings.c
    ends = select(c.session_id, func.max(c.sent)).where(c.origin == origin, c.sent.is_not(None)).group_by(c.session_id)
    for key, end in connection.execute(ends):
        if key in censor.heirs and key not in censor.whole:
            requests.add(Digested.OPENING, *identity(censor.sessions[key]), until=end.timestamp())


def _row_key(table: Table) -> ColumnElement[Any]:
    return list(table.primary_key)[-1]


def _cuts(connection: Connection, origin: str, table: Table, censor: Censor) -> Iterator[_Cut]:
    """Ask the censor about each stored row that it can concern, without reading the text."""
    c, session_id = table.c, tables.session_key(table)
    has_text = or_(*(c[name].is_not(None) for name in TEXT[table]))
    is_personal = or_(False, *(c[name].is_not(None) for name in PERSONAL.get(table, ())))
    judged = [c[name] for name in (TIMES.get(table, ""), "sender", "origin_session", "title", "owner_id") if name in c]
    flags = has_text.label("with_text"), is_personal.label("is_personal")
    found = select(session_id.label("session"), _row_key(table).label("key"), *judged, *flags)
    found = found.where(c.origin == origin)

    concerned = {key for key in censor.sessions if censor.concerns(key)}
    singly: list[ColumnElement[bool]] = []  # The rows that can lose something although their session does not.
    if "sender" in c and censor.requests.has_any(Digested.SENDER):
        singly.append(c.sender.is_not(None))
    if table in TIMES and censor.requests.text_before > 0:
        singly.append(has_text)
    if table is tables.delegations:
        singly += [has_text, is_personal]
    if singly:
        concerned.update(connection.scalars(select(session_id).distinct().where(c.origin == origin, or_(*singly))))

    for some in chunks(sorted(concerned), 100):
        alike = defaultdict(list)
        for row in connection.execute(found.where(session_id.in_(some))).mappings():
            changes = censor.changes(table, row["session"], row)
            if _takes_something(table, row, changes):
                alike[row["session"], tuple(changes.items())].append(row)
        for (key, cells), rows in alike.items():
            yield _Cut(table, key, dict(cells), [row["key"] for row in rows], sum(row["with_text"] for row in rows))


def _takes_something(table: Table, row: Any, changes: dict[str, object]) -> bool:
    if "owner_id" in changes:
        return bool(row["with_text"] or row["owner_id"] != FORGOTTEN)
    takes_personal = not changes.keys().isdisjoint(PERSONAL.get(table, ()))
    return bool(changes and (row["with_text"] or (takes_personal and row["is_personal"])))


def _write(connection: Connection, origin: str, cut: _Cut) -> None:
    of_session = cut.table.update().where(cut.table.c.origin == origin, tables.session_key(cut.table) == cut.session_id)
    for keys in chunks(cut.keys):
        connection.execute(of_session.where(_row_key(cut.table).in_(keys)).values(cut.changes))
