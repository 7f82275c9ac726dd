"""Stores delegations. Hermes deletes them within days, whatever becomes of their sessions, so they sync separately."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import cache, partial

from sqlalchemy import Connection, exists, select

from ...models import stored_tables as tables
from ..choices import Choices, remembered
from ..converting import short_id
from ..database.batches import Writer, chunks, read
from ..database.roles import taken_keys
from ..privacy.censor import Censor
from ..privacy.policy import TextPolicy
from ..stored_rows import Cells
from ..stored_sessions import other_senders, read_sessions, with_ids

_table = tables.delegations


def send_delegations(
    connection: Connection, origin: str, choices: Choices, found: list[Cells], censor: Censor | None, *, mirror: bool
) -> None:
    others = other_senders(connection, origin, sorted({row.get("parent_session_id", "") for row in found}))
    choices_of = cache(partial(remembered, connection))
    text: dict[str | None, TextPolicy] = {
        key: TextPolicy.of(choices, [choices_of(row["origin"]) for row in rows]) for key, rows in others.items()
    }
    if mirror:
        c, seen = tables.delegations.c, tables.last_seen.c
        is_shared = exists().where(seen.session_id == c.parent_session_id, seen.origin != origin)
        connection.execute(tables.delegations.delete().where(c.origin == origin, ~is_shared))
    store_delegations(connection, origin, found, text | {None: TextPolicy.of(choices, [])}, censor)


def store_delegations(
    connection: Connection,
    origin: str,
    found: Iterable[Cells],
    text: Mapping[str | None, TextPolicy],
    censor: Censor | None,
) -> None:
    """Add new delegations and later states of known ones.

    ``text`` has the policy for each session, and under None that for all others. A different delegation that comes
    later with the same id gets ID@ORIGIN, as does one whose id is taken by a row that row-level security hides.
    """
    rows = {short_id(row.get("delegation_id", "")): row for row in found}
    names = {key: (key, short_id(f"{key}@{origin}")) for key in rows}
    stored = _stored(connection, [name for both in names.values() for name in both])
    origins = _first_origins(connection, sorted({row.get("parent_session_id", "") for row in rows.values()}))
    unseen = chunks([key for key in rows if stored.keys().isdisjoint(names[key])])
    hidden = {key for some in unseen for key in taken_keys(connection, _table.c.delegation_id, some, origin)}
    writer = Writer(connection)
    for key, row in rows.items():
        own, with_origin = names[key]
        is_anothers = own in stored and stored[own]["origin"] != origin and not _is_same(stored[own], row)
        key = with_origin if with_origin in stored or own in hidden or is_anothers else own
        old, session = stored.get(key), row.get("parent_session_id")
        if old and old.get("updated_at", 0) > row.get("updated_at", 0):
            continue
        row = text.get(session, text[None]).applied(_table, row, old) | {"delegation_id": key}
        row["origin"] = origins.get(session) or (old["origin"] if old else origin)
        row = censor.censored(_table, session, row) if censor else row
        if row != old:
            if old:
                writer.delete(_table, old)
            writer.insert(_table, row)
    writer.flush()


def _is_same(stored: Cells, found: Cells) -> bool:
    """Whether two delegations with one id are one. They are not if their sessions are stored apart."""
    sessions = {row["parent_session_id"] for row in (stored, found) if "parent_session_id" in row}
    return stored.get("dispatched_at") == found.get("dispatched_at") and len(sessions) < 2


def _stored(connection: Connection, ids: list[str]) -> dict[str, Cells]:
    found = (read(connection, select(_table).where(_table.c.delegation_id.in_(some))) for some in chunks(ids))
    return {row["delegation_id"]: row for rows in found for row in rows}


def _first_origins(connection: Connection, ids: list[str]) -> dict[str | None, str]:
    found: dict[str | None, str] = {}
    for some in chunks(ids):
        found |= {row["id"]: row["origin"] for row in read_sessions(connection, ("id", "origin"), with_ids(some))}
    return found
