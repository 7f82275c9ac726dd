"""Reads a snapshot in the shape of the warehouse, one session at a time."""

from __future__ import annotations

from array import array
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import Connection, Select, Table, Text, case, cast, func, literal_column, null, select

from ..decoding.content import folded
from ..decoding.spend import COUNTERS, Spend
from ..errors import HermesError
from ..facts.filling import as_sql
from ..interop.redaction import redact
from ..interop.values import without_nul
from ..models import HermesSession, Message, SessionModelUsage, ToolCall, Turn, fact_tables
from ..models.sql import Fact, blob, constant, number
from ..prepared import Snapshot
from ..queries._missing import columns_read
from ..queries._source import SNAPSHOT
from . import tables
from .tables import CONTENT, NAMED, Details, Row

Record = dict[str, Any]  # A row of ``hermes_sessions``.

_SESSION_IDS = ("id", "parent_session_id", "conversation_id", "task_root_id")
_FACTS = (
    "source",
    "owner_id",
    "lineage_kind",
    "conversation_id",
    "task_root_id",
    "cron_job",
    "last_active",
    "depth",
    "total_tokens",
    "cost_usd",
    "unpriced_tokens",
    "task_cost_usd",
)
_STORED = ("id", "model", "user_id", "parent_session_id", "started", "ended", "duration", "end_reason", "title")
_ROW_IDS = ("id", "message_id", "result_message_id", "reply_message_id", "turn_id")


class Spending(NamedTuple):
    """What it takes to share out one session's usage."""

    usage: list[Spend]
    replies: Sequence[float]
    started: float | None
    last_active: float | None


def session_id(key: bytes | None) -> str:
    """Spell an id so that any server takes it, and no two become one."""
    return (key or b"").decode("utf-8", "backslashreplace").replace("\0", "\\x00")


def _fitting(table: Table, name: str, value: Any) -> Any:
    """Any SQLite cell can hold anything, and a column of PostgreSQL only its own type."""
    if isinstance(table.c[name].type, Text):
        in_hex = literal_column(r"'\x'", Text) + func.lower(func.hex(value))
        return case((func.typeof(value) == constant("blob"), in_hex), else_=cast(value, Text))
    return case((func.typeof(value) == constant("integer"), value)) if name in _ROW_IDS else value


class Reader:
    def __init__(self, connection: Connection, *, content: bool, redacted: bool, titles: bool = False) -> None:
        connection.begin()  # From here on it stays on one snapshot.
        self._connection, self.content, self.redacted = connection, content, redacted
        self._titles = titles or content
        raw: Any = connection.connection.driver_connection
        self.snapshot: Snapshot = raw.snapshot
        self._raw = raw
        self._keys: dict[str, bytes | None] = {}
        self._queries = {table: self._by_session(*found) for table, found in self._selects().items()}

    def _shown(self, table: Table, name: str, value: Any) -> Any:
        if name not in CONTENT or (name == "title" and self._titles):
            return _fitting(table, name, value)
        return cast(value, Text) if self.content else null()

    def _selects(self) -> dict[Table, tuple[Select[*tuple[Any, ...]], Any]]:
        """For each table, what selects its rows, and the column that names their session."""

        def columns(table: Table, model: Any) -> Select[*tuple[Any, ...]]:
            return select(*(self._shown(table, name, getattr(model, name, null())) for name in NAMED[table]._fields))

        usage, marks = fact_tables.usage.c, fact_tables.messages.c
        messages = columns(tables.messages, Message).order_by(Message.id)
        is_opening = Fact(marks.in_own_history, Message.id) > Fact(marks.in_history, Message.id)
        spent = columns(tables.usage, usage).add_columns(usage.first_seen, usage.last_seen)
        return {
            tables.usage: (spent.order_by(usage.task, usage.model, usage.provider, usage.id), usage.session_id),
            tables.calls: (
                columns(tables.calls, ToolCall).order_by(ToolCall.message_id, ToolCall.position),
                ToolCall.session_id,
            ),
            tables.messages: (messages.where(*SNAPSHOT.in_history()), Message.session_id),
            tables.openings: (messages.where(is_opening), Message.session_id),
            tables.turns: (columns(tables.turns, Turn).order_by(Turn.message_id), Turn.session_id),
        }

    @staticmethod
    def _by_session(statement: Select[*tuple[Any, ...]], session: Any) -> tuple[str, str]:
        """The statement for the rows of one id, be it stored as text or as a BLOB, and for those of no session."""
        key: Any = literal_column("?1")
        return as_sql(statement.where(session.in_([cast(key, Text), key]))), as_sql(statement.where(session.is_(key)))

    def _sessions_select(self) -> Select[*tuple[Any, ...]]:
        values = {name: getattr(HermesSession, name) for name in _STORED}
        values |= {name: SNAPSHOT.fact(HermesSession, name) for name in _FACTS}
        shown = (
            (blob(v) if n in _SESSION_IDS else self._shown(tables.sessions, n, v)).label(n) for n, v in values.items()
        )
        return select(*shown).where(HermesSession.id.is_not(None))

    def refuse_lost_columns(self) -> None:
        if not self.snapshot.lost:
            return
        statements = [self._sessions_select(), *(statement for statement, _ in self._selects().values())]
        read = {".".join(name) for statement in statements for name in columns_read(self._connection, statement)}
        if gone := [name for name in self.snapshot.lost if name in read]:
            raise HermesError(
                f"{self.snapshot.source} has lost {', '.join(gone)}, so a sync would replace right figures with "
                "wrong ones. Run `hermes-orm drift` on it."
            )

    def _rows(self, statement: Select[*tuple[Any, ...]]) -> Any:
        return self._raw.execute(as_sql(statement)).fetchall()

    def sessions(self) -> dict[str, Record]:
        """Every session's record, by id. Rows whose session is gone get a record that has little more than its id."""
        statement, blank = self._sessions_select(), dict.fromkeys(tables.sessions.c.keys()[1:])
        names = statement.selected_columns.keys()
        found: dict[bytes | None, Record] = {
            row[0]: blank | dict(zip(names, self.fit(row, names), strict=True)) for row in self._rows(statement)
        }
        for key, counters in self._counters().items():
            found.setdefault(key, dict(blank))["counters"] = counters
        last_id = func.max(_fitting(tables.messages, "id", Message.id))
        for key, last in self._rows(select(blob(Message.session_id), last_id).group_by(Message.session_id)):
            found.setdefault(key, dict(blank))["last_message_id"] = last
        for key, record in found.items():
            record.update(
                {name: record[name] and session_id(record[name]) for name in _SESSION_IDS}, id=session_id(key)
            )
            self._keys[record["id"]] = key
        self.snapshot.fill("results")  # Better now than while the warehouse is locked.
        return {record["id"]: record for record in found.values()}

    def _counters(self) -> dict[bytes | None, list[int]]:
        """Hermes' own counters, which no rule of ours touches: the session's, its main rows' and its other rows'."""
        names, split = ["api_call_count", *COUNTERS[1:]], SessionModelUsage.__table__.c
        stored = HermesSession.__table__.c
        found: defaultdict[bytes | None, list[int]] = defaultdict(lambda: [0] * 3 * len(names))
        part_of_row = case((func.coalesce(split.task, constant("")) == constant(""), constant(1)), else_=constant(2))
        for columns, key, part in ((stored, stored.id, constant(0)), (split, split.session_id, part_of_row)):
            for session, group, *values in self._rows(select(blob(key), part, *(number(columns[n]) for n in names))):
                for place, value in enumerate(values, group * len(names)):
                    found[session][place] += value or 0
        return found

    def details(self, record: Record) -> tuple[Details, Spending]:
        key = self._keys[record["id"]]
        found: Details = {}
        for table, queries in self._queries.items():
            is_empty = table is tables.openings and not record["depth"]  # Only a child can have an opening.
            found[table] = [] if is_empty else self._raw.execute(queries[key is None], (key,)).fetchall()
        usage = [
            Spend(*row[:3], row[3:9], *row[10:13], *row[15:], row[14])  # type: ignore[call-arg]
            for row in found[tables.usage]
        ]
        found[tables.usage] = [row[:-2] for row in found[tables.usage]]
        if self.content:
            for table in (tables.calls, tables.messages, tables.openings):
                found[table] = [self.with_content(table, row) for row in found[table]]
        times = self._raw.execute(_TIMES, (key,)).fetchone() or (b"", None, None)
        return found, Spending(usage, array("d", times[0]), *times[1:])

    def fit(self, row: Row, names: Any) -> Row:
        """Replace secrets if that is wanted, and the NULs that PostgreSQL refuses."""
        pairs = zip(names, row, strict=True)
        cells = (redact(cell) if self.redacted and name in CONTENT else cell for name, cell in pairs)
        return tuple([without_nul(cell) if type(cell) is str else cell for cell in cells])

    def with_content(self, table: Table, row: Row) -> Row:
        """A row with as much content as this sync sends."""
        names = NAMED[table]._fields
        if not self.content:
            return tuple([None if name in CONTENT else cell for name, cell in zip(names, row, strict=True)])
        named = NAMED[table]._make(self.fit(row, names))
        if table is tables.calls or not named.text or named.text.isascii():
            return tuple(named)
        form = folded(named.text)
        return tuple(named._replace(folded=None if form.encode() == named.text.encode().lower() else form))


_TIMES = """
    SELECT reply_times, started_at, last_active_at FROM hermes_orm_activity JOIN hermes_orm_sessions USING (id)
    WHERE id = CAST(? AS TEXT)
"""
