"""Every session of a snapshot, as a sync holds it. Most have not changed, so their cells stay packed until needed."""

from __future__ import annotations

import json
import marshal
import sqlite3
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from sqlalchemy import Table, select

from ...facts.digests import digest, packed
from ...facts.filling import as_sql
from ...facts.sqlite_files import quoted, records, rows_of
from ...facts.usage_rows import read_usage
from ...models import HermesSession, SessionModelUsage
from ...models import stored_tables as tables
from ...models.sql import blob, number
from ...redaction import redact
from ...rules.cells import json_object
from ...rules.spend.counters import COUNTERS, Spend
from ..converting import converted, other_cells, text
from ..stored_rows import Cells, FileSession, is_left_over

IdOf = Callable[[bytes | None], str]  # Gives the id of one of the file's sessions in the warehouse.

# For each table of the warehouse: Hermes' table, its column for the session's id, and the columns not to copy as is.
_SOURCES = {
    tables.sessions: ("sessions", "id", ("id", "parent_session_id", "system_prompt")),
    tables.model_usage: ("session_model_usage", "session_id", ("session_id",)),
    tables.delegations: ("async_delegations", "parent_session_id", ("parent_session_id",)),
}
_IDS = ("parent_session_id", "parent_id", "conversation_id", "task_root_id")
_TEXTS = ("lineage_kind", "owner_id", "cron_job", "project", "chat", "kanban_task", "job_name", "profile")
_FLAGS = ("is_shared", "is_imported")
_FACTS = f"""
    SELECT CAST(f.id AS BLOB) AS id, s.id IS NULL AS is_left_over, f.source AS surface, f.started_at, f.depth,
           CASE WHEN f.lineage_kind = 'root' AND instr(s.model_config, '_branched_from') THEN s.model_config END
               AS marked_config,
           {", ".join(f"CAST({name} AS BLOB) AS {name}" for name in _IDS)},
           {", ".join(f"f.{name}" for name in (*_TEXTS, *_FLAGS))}
    FROM hermes_orm_sessions AS f LEFT JOIN sessions AS s ON s.id IN (f.id, CAST(f.id AS BLOB))
"""
_STARTS = """
    SELECT CAST(id AS BLOB), started_at FROM hermes_orm_sessions
    UNION ALL SELECT NULL, NULL WHERE EXISTS (SELECT 1 FROM messages WHERE session_id IS NULL)
                                   OR EXISTS (SELECT 1 FROM hermes_orm_usage WHERE session_id IS NULL)
    ORDER BY 2
"""


def starts(connection: sqlite3.Connection) -> dict[bytes | None, float | None]:
    """When each of the file's sessions began, the earliest first. None stands for the rows that name no session."""
    found = dict(connection.execute(_STARTS).fetchall())
    if b"" in found:  # Its id would be that of the rows which name no session.
        found.pop(None, None)
    return found


class HermesTable:
    """Reads the table of Hermes that fills the warehouse's ``table``. ``unknown`` lists the columns that are new."""

    def __init__(self, connection: sqlite3.Connection, table: Table) -> None:
        self._connection, self._table = connection, table
        self._source, self._key, kept_otherwise = _SOURCES[table]
        declared = HermesSession.metadata.tables[self._source].c.keys()
        present = [column[0] for column in connection.execute(f"SELECT * FROM {self._source} LIMIT 0").description]
        self._known = [name for name in declared if name in table.c and name not in kept_otherwise]
        self.unknown = [name for name in present if name.lower() not in (*self._known, *kept_otherwise)]

    def packed_rows(self) -> Iterator[tuple[bytes | None, bytes]]:
        """Each row's session, and its cells as Hermes stored them."""
        listed = ", ".join(map(quoted, (*self._known, *self.unknown)))
        rows = self._connection.execute(f"SELECT CAST({self._key} AS BLOB), {listed} FROM {self._source}")
        return ((session, packed(cells)) for session, *cells in rows_of(rows))

    def unpack(self, packed_row: bytes) -> Cells:
        """The row as the warehouse takes it, still with all its text."""
        cells = marshal.loads(packed_row)
        row = converted(self._table, zip(self._known, cells, strict=False))
        if "billing_base_url" in row:  # It is stored even without content, and can hold a password or a key.
            row["billing_base_url"] = _without_secrets(row["billing_base_url"])
        if self.unknown:
            row |= other_cells(zip(self.unknown, cells[len(self._known) :], strict=True))
        return row


@dataclass(slots=True, eq=False)
class ListedSession:
    outline: Cells  # Its id, its lineage, and the other facts that the rules derived, such as its start.
    branched_from: str | None = None  # A branch's deleted parent, which ``model_config`` still names.
    counters: str = json.dumps([0] * 3 * len(COUNTERS))
    prompts: dict[str, str] = field(default_factory=dict)  # With content: digests of its prompts, by their column.
    packed_row: bytes = b""
    packed_usage: bytes = packed([])
    packed_model_usage: list[bytes] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.outline["id"])


class Listing:
    """``by_key`` has the sessions by their ids as Hermes stored them, and ``by_id`` by those in the warehouse."""

    def __init__(self, connection: sqlite3.Connection, id_of: IdOf) -> None:
        self._connection, self._id_of = connection, id_of
        self._sessions = HermesTable(connection, tables.sessions)
        self._model_usage = HermesTable(connection, tables.model_usage)
        self.by_key = {key: ListedSession(_left_over(id_of(key))) for key in starts(connection)}
        self.by_id = {session.id: session for session in self.by_key.values()}
        for key, usage in read_usage(connection).items():
            if key in self.by_key:
                self.by_key[key].packed_usage = packed(list(map(tuple, usage)))
        self._add_counters()
        self._add_facts()
        for key, row in self._sessions.packed_rows():
            if key is not None:
                self.by_key[key].packed_row = row
        for key, row in self._model_usage.packed_rows():
            if key in self.by_key:
                self.by_key[key].packed_model_usage.append(row)

    def _rows(self, sql: str) -> Iterator[Any]:
        return rows_of(self._connection.execute(sql))

    def _add_counters(self) -> None:
        """Read Hermes' raw counters in three groups: the session's, its usage rows' without a task, and with one."""
        own, split = HermesSession.__table__.c, SessionModelUsage.__table__.c
        names = "api_call_count", *COUNTERS[1:]
        found: defaultdict[bytes | None, list[int]] = defaultdict(lambda: [0] * 3 * len(COUNTERS))

        def add(key: bytes | None, group: int, values: list[int | None]) -> None:
            for place, value in enumerate(values, group * len(COUNTERS)):
                found[key][place] += value or 0

        for key, *values in self._rows(as_sql(select(blob(own.id), *(number(own[n]) for n in names)))):
            add(key, 0, values)
        of_rows = select(blob(split.session_id), split.task, *(number(split[name]) for name in names))
        for key, task, *values in self._rows(as_sql(of_rows)):
            add(key, 2 if task else 1, values)
        for key in found.keys() & self.by_key.keys():
            self.by_key[key].counters = json.dumps(found[key])

    def _add_facts(self) -> None:
        known = {key: key for key in self.by_id}  # Equal texts share one object.
        for facts in records(self._connection.execute(_FACTS)):
            session = self.by_key[facts["id"]]
            words = {name: self._id_of(facts[name]) for name in _IDS if facts[name] is not None}
            words |= {name: cell for name in ("surface", *_TEXTS) if (cell := text(facts[name])) is not None}
            outline = session.outline | {name: known.setdefault(cell, cell) for name, cell in words.items()}
            outline |= {name: bool(facts[name]) for name in _FLAGS if facts[name] is not None}
            outline["depth"] = facts["depth"]
            if facts["started_at"] is not None:
                outline["began_at"] = facts["started_at"]
            if not facts["is_left_over"]:
                del outline["is_left_over"]
            session.outline = outline
            source = (json_object(facts["marked_config"]) or {}).get("_branched_from")
            if isinstance(source, str):
                session.branched_from = self._id_of(source.encode("utf-8", "replace"))

    def digest_of(self, session: ListedSession, choices: str) -> str:
        """A digest of everything that a sync stores of a session, except its messages."""
        facts = sorted(session.outline.items()), session.counters, sorted(session.prompts.items())
        cells = session.packed_row, session.packed_usage, session.packed_model_usage
        return digest(choices, self._sessions.unknown, self._model_usage.unknown, facts, cells)

    def row(self, session: ListedSession) -> Cells:
        """The session's row, with all its text, as far as it does not depend on its messages."""
        if is_left_over(session.outline):
            return dict(session.outline)
        return self._sessions.unpack(session.packed_row) | session.outline

    def unpack(self, session: ListedSession) -> FileSession:
        usage = (_converted(Spend._make(cells)) for cells in marshal.loads(session.packed_usage))
        return FileSession(
            row=self.row(session),
            counters=session.counters,
            usage=sorted(usage, key=lambda spend: (spend.task, spend.model, spend.provider)),
            model_usage=list(map(self._model_usage.unpack, session.packed_model_usage)),
        )


def _left_over(key: str) -> Cells:
    lineage = {"lineage_kind": "root", "conversation_id": key, "task_root_id": key, "depth": 0}
    return {"id": key, "is_left_over": True, **lineage}


@lru_cache(maxsize=64)
def _without_secrets(url: str) -> str:
    return str(redact(url))


def _converted(spend: Spend) -> Spend:
    return spend._replace(
        model=text(spend.model) or "", provider=text(spend.provider) or "", task=text(spend.task) or ""
    )
