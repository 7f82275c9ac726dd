"""Removes the text that only one origin had asked to keep, when that origin is forgotten."""

from __future__ import annotations

from sqlalchemy import Connection, exists, select

from ...models import stored_tables as tables
from ..database.batches import Writer, chunks
from ..stored_sessions import delete_unused_prompts, read_sessions, table_of, with_ids
from .columns import TEXT, without_text

_seen, _origins = tables.last_seen.c, tables.origins.c


def sessions_losing_text(connection: Connection, origin: str) -> list[str]:
    """Return the ids of the sessions that this origin shares with others, of which none but it has ``content``."""
    other = tables.last_seen.alias().c
    is_shared = exists().where(other.session_id == _seen.session_id, other.origin != origin)
    with_content = select(_origins.origin).where(_origins.content)
    own = select(_seen.session_id).where(_seen.origin == origin, _seen.origin.in_(with_content))
    return list(connection.scalars(own.where(is_shared, ~is_shared.where(other.origin.in_(with_content)))))


def remove_text(connection: Connection, ids: list[str]) -> None:
    """Remove the sessions' text. Unlike ``forget``, this records nothing, so a later sync can send the text again."""
    writer, origins = Writer(connection), set()
    for some in chunks(ids):
        for table in (tables.messages, tables.calls, tables.model_usage, tables.delegations):
            names = *TEXT[table], *(["text_key"] if table is tables.messages else [])
            connection.execute(table.update().where(tables.session_key(table).in_(some)).values(dict.fromkeys(names)))
        for row in list(read_sessions(connection, None, with_ids(some))):
            rest = without_text(tables.sessions, row)
            changes = {name: rest.get(name) for name in row if rest.get(name) != row[name]}
            writer.update(table_of(row), row, changes | {"has_text": False})
            origins.add(row["origin"])
    writer.flush()
    delete_unused_prompts(connection, origins)
