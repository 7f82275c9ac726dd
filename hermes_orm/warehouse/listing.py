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

from ..facts.digests import digest, packed
from ..facts.filling import as_sql
from ..facts.sqlite_files import quoted, records, rows_of
from ..facts.usage import read_usage
from ..models import HermesSession, SessionModelUsage
from ..models.sql import blob, number
from ..redaction import redact
from ..rules.cells import json_object
from ..rules.spend import COUNTERS, Spend
from ..rules.times import elapsed, to_datetime, valid_seconds
from . import tables
from .fitting import Fitting, session_id, settings, text
from .rows import Cells, FileSession, is_left_over, row_of, without

Spelling = Callable[[str], str]  # Makes an id short enough for the warehouse.

# Hermes' columns that have another name in the warehouse, or None where they are kept in another way.
_RENAMED: dict[Table, dict[str, str | None]] = {
    tables.sessions: {"source": "stored_source", "message_count": "stored_message_count"}
    | dict.fromkeys(("id", "parent_session_id", "system_prompt")),
    tables.model_usage: {"session_id": None},
    tables.delegations: {"parent_session_id": None},
}
_SOURCES = {
    tables.sessions: ("sessions", "id"),
    tables.model_usage: ("session_model_usage", "session_id"),
    tables.delegations: ("async_delegations", "parent_session_id"),
}
_IDS = ("parent_session_id", "parent_id", "conversation_id", "task_root_id")
_TEXTS = ("source", "lineage_kind", "owner_id", "cron_job", "project", "chat", "kanban_task", "job_name")
_NUMBERS = ("depth", "is_shared", "is_imported")
_FACTS = f"""
    SELECT CAST(s.id AS BLOB) AS id, s.model_config, f.started_at, f.task_cost_usd,
           {", ".join(f"CAST({name} AS BLOB) AS {name}" for name in _IDS)},
           {", ".join(f"f.{name}" for name in (*_TEXTS, *_NUMBERS))}
    FROM sessions AS s JOIN hermes_orm_sessions AS f ON f.id = CAST(s.id AS TEXT)
"""
_NAMED = "SELECT CAST(id AS BLOB) FROM hermes_orm_sessions UNION SELECT NULL FROM messages WHERE session_id IS NULL"


class HermesTable:
    """Every column of one of Hermes' tables, for the warehouse's ``table``."""

    def __init__(self, connection: sqlite3.Connection, table: Table, fitting: Fitting) -> None:
        self._connection, self._table, self._fitting = connection, table, fitting
        self._source, self._key = _SOURCES[table]
        renamed, declared = _RENAMED[table], HermesSession.metadata.tables[self._source].c.keys()
        present = [column[0] for column in connection.execute(f"SELECT * FROM {self._source} LIMIT 0").description]
        self._known = {name: kept for name in declared if (kept := renamed.get(name, name)) and kept in table.c}
        self.unknown = [name for name in present if name.lower() not in (*self._known, *renamed)]

    def packed_rows(self) -> Iterator[tuple[bytes | None, bytes]]:
        """Each row's session, and its cells as Hermes stored them."""
        listed = ", ".join(map(quoted, (*self._known, *self.unknown)))
        rows = self._connection.execute(f"SELECT CAST({self._key} AS BLOB), {listed} FROM {self._source}")
        return ((session, packed(cells)) for session, *cells in rows_of(rows))

    def unpack(self, packed_row: bytes) -> Cells:
        """The row as the warehouse takes it, still with all its text."""
        cells = marshal.loads(packed_row)
        row = self._fitting.cells(self._table, zip(self._known.values(), cells, strict=False))
        if "billing_base_url" in row:  # It always goes, and can hold a password or a key.
            row["billing_base_url"] = _without_secrets(row["billing_base_url"])
        if self.unknown:
            row |= self._fitting.unknown_cells(zip(self.unknown, cells[len(self._known) :], strict=True))
        return row


@dataclass(slots=True, eq=False)
class ListedSession:
    """A session whose own row is gone has only an id, and perhaps usage."""

    outline: Cells  # Its id and the facts about it, of which its lineage depends on other sessions.
    started: float | None = None
    branched_from: str | None = None  # Hermes leaves this mark when it deletes the parent.
    task_cost_usd: float | None = None
    counters: str = "[]"
    prompts: Cells | None = None  # With content, its references to ``hermes_prompts``.
    packed_row: bytes = b""
    packed_usage: bytes = packed([])
    packed_model_usage: list[bytes] = field(default_factory=list)

    @property
    def id(self) -> str:
        return str(self.outline["id"])

    @property
    def is_left_over(self) -> bool:
        return is_left_over(self.outline)


class Listing:
    def __init__(self, connection: sqlite3.Connection, fitting: Fitting, spelling: Spelling) -> None:
        self._connection, self._fitting, self._spelling = connection, fitting, spelling
        self._sessions = HermesTable(connection, tables.sessions, fitting)
        self._model_usage = HermesTable(connection, tables.model_usage, fitting)
        self.by_key = {key: ListedSession({"id": self._id(key)}) for (key,) in self._rows(_NAMED)}
        self._add_usage()
        self._add_counters()
        self._add_facts()
        for key, row in self._sessions.packed_rows():
            if key is not None:
                self.by_key[key].packed_row = row
        for key, row in self._model_usage.packed_rows():
            self.by_key[key].packed_model_usage.append(row)
        if b"" in self.by_key:  # Its id would be that of the rows which name no session.
            self.by_key.pop(None, None)

    def _rows(self, sql: str) -> Iterator[Any]:
        return rows_of(self._connection.execute(sql))

    def _id(self, key: bytes | None) -> str:
        return self._spelling(session_id(key))

    def _add_usage(self) -> None:
        for key, usage in read_usage(self._connection).items():
            if usage:
                session = self.by_key.setdefault(key, ListedSession({"id": self._id(key)}))
                session.packed_usage = packed(list(map(tuple, usage)))

    def _add_counters(self) -> None:
        """Hermes' own counters in three groups: the session's, those of its main rows, and those of its other rows."""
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
        known = {session.id: session.id for session in self.by_key.values()}  # Equal texts share one object.
        for facts in records(self._connection.execute(_FACTS)):
            session = self.by_key[facts["id"]]
            session.started, session.task_cost_usd = facts["started_at"], facts["task_cost_usd"]
            words = {name: self._id(facts[name]) for name in _IDS if facts[name] is not None}
            words |= {name: cell for name in _TEXTS if (cell := text(facts[name])) is not None}
            session.outline |= {name: known.setdefault(cell, cell) for name, cell in words.items()}
            session.outline |= {name: facts[name] for name in _NUMBERS if facts[name] is not None}
            if facts["lineage_kind"] == "root" and "_branched_from" in (config := text(facts["model_config"]) or ""):
                source = (json_object(config) or {}).get("_branched_from")
                session.branched_from = self._spelling(source) if isinstance(source, str) else None

    def digest_of(self, session: ListedSession, choices: str) -> str:
        """The cost of its task is left out, as that changes with other sessions and is brought up to date by itself."""
        facts = sorted(session.outline.items()), session.started, session.counters, session.prompts
        cells = session.packed_row, session.packed_usage, session.packed_model_usage
        return digest(choices, self._sessions.unknown, self._model_usage.unknown, facts, cells)

    def row(self, session: ListedSession) -> Cells:
        """The session's row of ``hermes_sessions``, as far as it does not depend on its messages."""
        row = session.outline | {"counters": session.counters}
        if session.is_left_over:
            return row
        own = self._sessions.unpack(session.packed_row)
        ended = valid_seconds(own.get("ended_at"))
        derived = row_of(
            started=to_datetime(session.started),
            ended=to_datetime(ended),
            duration=elapsed(session.started, ended),
            settings=settings(own.get("model_config")),
            task_cost_usd=session.task_cost_usd,
        )
        row = self._fitting.as_chosen(tables.sessions, own | row | derived)
        return row if session.prompts is None else without(row, ["system_prompt_hash"]) | session.prompts

    def unpack(self, session: ListedSession) -> FileSession:
        usage = (_fit_spend(Spend._make(cells)) for cells in marshal.loads(session.packed_usage))
        model_usage = map(self._model_usage.unpack, session.packed_model_usage)
        return FileSession(
            row=self.row(session),
            usage=sorted(usage, key=lambda spend: (spend.task, spend.model, spend.provider)),
            model_usage=[self._fitting.as_chosen(tables.model_usage, row) for row in model_usage],
            started=session.started,
        )


@lru_cache(maxsize=64)
def _without_secrets(url: str) -> str:
    return str(redact(url))


def _fit_spend(spend: Spend) -> Spend:
    return spend._replace(
        model=text(spend.model) or "", provider=text(spend.provider) or "", task=text(spend.task) or ""
    )
