"""Statements about whole stored sessions: finding them, deleting them, and passing them to another origin."""

from __future__ import annotations

import hashlib
from collections.abc import Callable, Container, Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, literal, select, union
from sqlalchemy.dialects import postgresql, sqlite

from ..models import stored_tables as tables
from ..rules.spend import ledger
from .database.batches import Writer, chunks, read
from .stored_rows import Cells, is_left_over

_seen = tables.last_seen.c
_TABLES_BY_SESSION = (*tables.SESSIONS, *tables.DETAILS, tables.delegations)
PROMPT_KEYS = ("system_prompt_hash", "tool_names")  # The columns of a session that can refer to a prompt.


def sent_by(*origins: Any) -> Select[str]:
    """Select the ids of the sessions that any of these origins has sent, whether or not it was the first to."""
    return select(_seen.session_id).where(_seen.origin.in_(origins))


def read_sessions(
    connection: Connection, names: Iterable[str] | None, condition: Callable[[Table], Any], *, lock: bool = False
) -> Iterator[Cells]:
    """Yield the matching sessions, both ordinary and left-over ones, which lie in two tables.

    ``names`` are the columns to read, or None for all. ``condition`` takes a table and returns its WHERE clause. With
    ``lock=True``, no other sync can change those sessions until this transaction ends.
    """
    for table in tables.SESSIONS:
        found = select(table) if names is None else select(*(table.c[name] for name in names))
        found = found.where(condition(table))
        rows = read(connection, found.order_by(table.c.id).with_for_update() if lock else found)
        yield from rows if table is tables.sessions else (row | {"is_left_over": True} for row in rows)


def with_ids(ids: Sequence[str]) -> Callable[[Table], ColumnElement[bool]]:
    return lambda table: table.c.id.in_(ids)


def relatives(connection: Connection, origin: str, names: Sequence[str], also: Sequence[str] = ()) -> dict[str, Cells]:
    """Return by id the sessions that ``origin`` has sent, those in ``also``, and all that share a root with them.

    Only the columns in ``names`` are read.
    """
    named = [(table, table.c.id.in_(sent_by(origin))) for table in tables.SESSIONS]
    named.append((tables.sessions, tables.sessions.c.id.in_(also)))
    roots = union(*(select(table.c.root_id).where(is_named).correlate(None) for table, is_named in named))
    return {row["id"]: row for row in read_sessions(connection, names, lambda table: table.c.root_id.in_(roots))}


def other_senders(connection: Connection, origin: str, ids: Sequence[str]) -> dict[str, list[Cells]]:
    """For each of some sessions, the rows of ``hermes_last_seen`` of the other origins that have sent it."""
    found: dict[str, list[Cells]] = {}
    others = select(tables.last_seen).where(_seen.origin != origin).order_by(_seen.number)
    for some in chunks(ids):
        for row in read(connection, others.where(_seen.session_id.in_(some))):
            found.setdefault(row["session_id"], []).append(row)
    return found


def delete_sessions(connection: Connection, ids: Sequence[str]) -> None:
    for table in _TABLES_BY_SESSION:
        for some in chunks(ids):
            connection.execute(table.delete().where(tables.session_key(table).in_(some)))


def _change_origin(connection: Connection, ids: Sequence[str], old: str, new: str) -> None:
    """Move some sessions from the origin ``old`` to ``new``, and give ``new`` the prompts that they refer to."""
    prompt, other, session = tables.prompts.c, tables.prompts.alias().c, tables.sessions.c
    for some in chunks(ids):
        for table in _TABLES_BY_SESSION:
            connection.execute(table.update().where(tables.session_key(table).in_(some)).values(origin=new))
        is_used = prompt.hash.in_(union(*(select(session[key]).where(session.id.in_(some)) for key in PROMPT_KEYS)))
        is_there = exists().where(other.hash == prompt.hash, other.origin == new)
        lacking = select(literal(new), prompt.hash, prompt.prompt).where(prompt.origin == old, is_used, ~is_there)
        connection.execute(tables.prompts.insert().from_select(["origin", "hash", "prompt"], lacking))


def delete_unused_prompts(connection: Connection, origins: Iterable[str]) -> None:
    """Delete the prompts of these origins to which none of the same origin's sessions refers any more."""
    prompt, session = tables.prompts.c, tables.sessions.c
    for origin in sorted(origins):
        used = (select(session[key]).where(session.origin == origin, session[key].is_not(None)) for key in PROMPT_KEYS)
        connection.execute(tables.prompts.delete().where(prompt.origin == origin, *map(prompt.hash.not_in, used)))


def prompt_hash(prompt: str) -> str:
    return hashlib.sha256(prompt.encode()).hexdigest()


def store_prompt(connection: Connection, origin: str, prompt: str, key: str) -> None:
    insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(tables.prompts)
    connection.execute(insert.on_conflict_do_nothing(), {"origin": origin, "hash": key, "prompt": prompt})


def withdraw(connection: Connection, origin: str, ids: Sequence[str]) -> list[str]:
    """Make it as if ``origin`` had not sent these sessions, and return the ids of those that were deleted.

    A session is deleted if no other origin has sent it. Otherwise it stays and, if ``origin`` was the first to send it,
    passes to the origin that sent it next.
    """
    others = other_senders(connection, origin, ids)
    retire_last_seen(connection, origin, ids, shared=others)
    heirs: dict[str, list[str]] = {}
    for some in chunks(list(others)):
        for row in read_sessions(connection, ("id", "origin"), with_ids(some)):
            if row["origin"] == origin:
                heirs.setdefault(others[row["id"]][0]["origin"], []).append(row["id"])
    for heir, inherited in heirs.items():
        _change_origin(connection, inherited, origin, heir)
    delete_sessions(connection, alone := [key for key in ids if key not in others])
    delete_unused_prompts(connection, [origin])
    return alone


def retire_last_seen(connection: Connection, origin: str, ids: Sequence[str], shared: Container[str]) -> None:
    """Delete an origin's rows of ``hermes_last_seen`` for some sessions.

    ``shared`` names the sessions that other origins have sent too. For those, the origin's checkpoints move to the
    session's ``former_checkpoints``. Without them, another origin's next sync could count the same spend again.
    """
    writer = Writer(connection)
    for some in chunks(ids):
        own = _seen.origin == origin, _seen.session_id.in_(some)
        points = dict(connection.execute(select(_seen.session_id, _seen.checkpoints).where(*own)).all())
        staying = with_ids([key for key in points if key in shared])
        for row in list(read_sessions(connection, ("id", "former_checkpoints"), staying)):
            both = ledger.from_json(row.get("former_checkpoints")) + ledger.from_json(points[row["id"]])
            writer.update(table_of(row), row, {"former_checkpoints": ledger.to_json(both)})
        connection.execute(tables.last_seen.delete().where(*own))
    writer.flush()


def table_of(session: Cells) -> Table:
    return tables.left_over_sessions if is_left_over(session) else tables.sessions
