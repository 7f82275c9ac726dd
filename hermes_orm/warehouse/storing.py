"""Writes one origin's rows to the warehouse, and reads back what it holds."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, Select, Table, bindparam, select

from ..rules.lineage import LINEAGE
from . import tables
from .batches import chunks, insert
from .privacy import TEXT
from .rows import Cells, SessionRows, without
from .tables import DETAILS, session_key

# A session's delegations are not among its rows here, since Hermes drops them by rules of its own.
OF_A_SESSION = (tables.sessions, *(table for table in DETAILS if table is not tables.delegations))

_sessions = tables.sessions.c
_PROMPT_KEYS = _sessions.system_prompt_hash, _sessions.tool_names


def delete_sessions(connection: Connection, origin: str, ids: Sequence[str]) -> None:
    for table in (tables.sessions, *DETAILS):
        _delete(connection, table, origin, ids)


def _delete(connection: Connection, table: Table, origin: str, ids: Sequence[str]) -> None:
    for some in chunks(ids):
        connection.execute(table.delete().where(table.c.origin == origin, session_key(table).in_(some)))


def delete_unused_prompts(connection: Connection, origin: str) -> None:
    """An origin keeps each system prompt once, for as long as a session refers to it."""
    prompt = tables.prompts.c
    unused = (
        prompt.hash.not_in(select(key).where(_sessions.origin == origin, key.is_not(None))) for key in _PROMPT_KEYS
    )
    connection.execute(tables.prompts.delete().where(prompt.origin == origin, *unused))


def prompt_keys(session: Cells) -> list[str]:
    return [session[key.name] for key in _PROMPT_KEYS if key.name in session]


def no_rows() -> SessionRows:
    return {table: [] for table in OF_A_SESSION}


class Storage:
    def __init__(self, connection: Connection, origin: str) -> None:
        self._connection, self._origin = connection, origin

    def _read(self, table: Table, columns: Iterable[Any], *conditions: Any) -> Iterator[Cells]:
        found: Select[Any] = select(*columns).where(table.c.origin == self._origin, *conditions)
        names = found.selected_columns.keys()
        for cells in self._connection.execute(found.order_by(*table.primary_key)):
            yield {name: cell for name, cell in zip(names, cells, strict=True) if cell is not None}

    def outlines(self) -> dict[str, Cells]:
        """Each session's fingerprint and lineage."""
        names = "id", "fingerprint", "parent_session_id", "has_text", *LINEAGE
        return {row["id"]: row for row in self._read(tables.sessions, (_sessions[name] for name in names))}

    def load(
        self, ids: Sequence[str], only: Sequence[Table] = OF_A_SESSION, *, with_text: bool = True
    ) -> dict[str, SessionRows]:
        found = {key: no_rows() for key in ids}
        for table in only:
            left_out = ("origin",) if table is tables.shares else ("origin", "ordinal")
            unread = (*left_out, *(() if with_text else TEXT.get(table, ())))
            columns = [column for column in table.c if column.name not in unread]
            for some in chunks(ids):
                for row in self._read(table, columns, session_key(table).in_(some)):
                    found[row["id"] if table is tables.sessions else row.pop("session_id")][table].append(row)
        return found

    def write(self, sessions: Mapping[str, SessionRows], before: Mapping[str, SessionRows]) -> None:
        """Write the rows that differ from those ``before``."""
        for table in OF_A_SESSION:
            changed = [key for key in sessions if key not in before or sessions[key][table] != before[key][table]]
            _delete(self._connection, table, self._origin, [k for k in changed if k in before and before[k][table]])
            rows = [row for key in changed for row in self._placed(table, key, sessions[key][table])]
            insert(self._connection, table, rows)

    def _placed(self, table: Table, key: str, rows: Sequence[Cells]) -> list[Cells]:
        if table is tables.sessions:
            return [{"origin": self._origin, **row} for row in rows]
        first = -len(rows) if table is tables.openings else 0  # A share brings the ordinal of its row of usage.
        return [{"origin": self._origin, "session_id": key, "ordinal": n, **row} for n, row in enumerate(rows, first)]

    def prompt_hashes(self) -> set[str]:
        return {row["hash"] for row in self._read(tables.prompts, [tables.prompts.c.hash])}

    def add_prompt(self, row: Cells) -> None:
        insert(self._connection, tables.prompts, [{"origin": self._origin, **row}])

    def delegations(self, ids: Sequence[str] | None = None) -> dict[str, Cells]:
        """Those with these ids, or all."""
        table = tables.delegations
        conditions = [()] if ids is None else [(table.c.delegation_id.in_(some),) for some in chunks(ids)]
        rows = (row for condition in conditions for row in self._read(table, table.c, *condition))
        return {row["delegation_id"]: without(row, ["origin"]) for row in rows}

    def replace_delegations(self, old: Iterable[Cells], new: Iterable[Cells]) -> None:
        c = tables.delegations.c
        if keys := [{"session": row["session_id"], "key": row["delegation_id"]} for row in old]:
            same = c.origin == self._origin, c.session_id == bindparam("session"), c.delegation_id == bindparam("key")
            self._connection.execute(tables.delegations.delete().where(*same), keys)
        insert(self._connection, tables.delegations, [{"origin": self._origin, **row} for row in new])
