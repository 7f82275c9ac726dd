"""Reads the tables of revision 3, which held a session once for each origin.

It returns the same records that a sync makes from Hermes' file, so that the sync's code can merge them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any

from sqlalchemy import Connection, Double, Float, MetaData, Select, Table, bindparam, exists, or_, select

from ...models import stored_tables as tables
from ...rules.content import summary_in
from ...rules.marks import AUTHORS, unknown_kind
from ...rules.unix_times import to_datetime
from ..database.batches import chunks, read
from ..stored_rows import Cells, Entry, FileSession, Kind, MessageText, only, row_of, without, without_nulls
from .v3_spend import OldSpend, old_spend

_TABLE_NAMES = (
    *("sessions", "messages", "asides", "openings", "tool_calls", "turns", "usage", "shares", "model_usage"),
    *("delegations", "prompts", "origins", "clones"),
)
OLD_TABLES = [f"hermes_{name}" for name in _TABLE_NAMES]

_KINDS = {"messages": Kind.HISTORY, "asides": Kind.ASIDE, "openings": Kind.OPENING}
_TEXT_COLUMNS = (
    *("text", "tool_calls", "sender", "summary", "display_metadata"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
)
_ROW_KEY = ("origin", "session_id", "ordinal")
# The columns of a call that have the same name in the old table and the new.
_CALL_COLUMNS = ("position", "call_id", "name", "result_message_id", "failed", "duration", "turn_id")
_SESSION_IDS = ("id", "parent_session_id", "parent_id", "conversation_id", "task_root_id")
# Where a message's id in Hermes was not a number, revisions 1 and 2 stored NULL. Such messages are numbered from here.
_NO_ID = -(10**6)


@dataclass(eq=False)
class OldSession(FileSession):
    """A session as one origin had stored it."""

    old_row: Cells = field(default_factory=dict)
    spend: list[OldSpend] = field(default_factory=list)
    counted_origin: str = ""  # The origin whose version counted: its own, unless it was a clone.

    @property
    def is_clone(self) -> bool:
        return bool(self.counted_origin != self.old_row["origin"])


def seconds(moment: datetime | None) -> float | None:
    """Convert a stored time to Unix seconds. A time without a zone comes from SQLite, which kept it in UTC."""
    return moment and (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()  # type: ignore[return-value]


class OldTables:
    """Reads the old tables. A message's text can be megabytes, so it is read only when it is about to be written.

    A sync sees that a text has changed by its digest, ``text_key``. The old tables had none, so each text gets the key
    0. That matches no real digest, and so the next sync sends the text again if Hermes still has it.
    """

    def __init__(self, connection: Connection) -> None:
        self._connection, metadata = connection, MetaData()
        self._tables = {name: Table(f"hermes_{name}", metadata, autoload_with=connection) for name in _TABLE_NAMES}
        for table in self._tables.values():  # With the reflected type, PostgreSQL's floats would be read as Decimal.
            for column in table.c:
                if isinstance(column.type, Float):
                    column.type = Double()
        self._statements: dict[tuple[str, tuple[str, ...]], Select[*tuple[Any, ...]]] = {}
        # Maps each clone, as (origin, session id), to the origin whose version counted in its place.
        self.clones = {(row["origin"], row["session_id"]): row["counted_origin"] for row in self._read("clones")}

    def _read(self, name: str, *conditions: Any, leaving_out: Sequence[str] = ()) -> Iterator[Cells]:
        table = self._tables[name]
        found = select(*(column for column in table.c if column.name not in leaving_out))
        return read(self._connection, found.where(*conditions).order_by(*table.primary_key))

    def _is_from(self, name: str, origin: str) -> Any:
        return self._tables[name].c.origin == origin

    def origins(self) -> list[dict[str, Any]]:
        rows = self._connection.execute(select(self._tables["origins"])).mappings()
        times = "last_sync", "last_active"
        return [dict(row) | {name: to_datetime(seconds(row[name])) for name in times} for row in rows]

    def has_listed_costs(self, origin: str) -> bool:
        is_listed = self._tables["usage"].c.cost_basis == "listed"
        return bool(self._connection.scalar(select(exists().where(self._is_from("usage", origin), is_listed))))

    def has_text(self, origin: str) -> bool:
        has_text = self._tables["sessions"].c.has_text
        return bool(self._connection.scalar(select(exists().where(self._is_from("sessions", origin), has_text))))

    @property
    def shares(self) -> Table:
        return self._tables["shares"]

    def session_rows(self, origin: str) -> dict[str, Cells]:
        rows = self._read("sessions", self._is_from("sessions", origin))
        return {row["id"]: row for row in sorted(rows, key=lambda row: seconds(row.get("started")) or 0)}

    def message_times(self, origin: str, session_id: str) -> list[float]:
        c = self._tables["messages"].c
        said = select(c.sent).where(c.origin == origin, c.session_id == session_id, c.sent.is_not(None))
        return [seconds(sent) or 0 for sent in self._connection.scalars(said)]

    def delegations(self, origin: str) -> list[Cells]:
        return list(self._read("delegations", self._is_from("delegations", origin), leaving_out=["origin"]))

    def prompt(self, origin: str, key: str) -> str | None:
        c = self._tables["prompts"].c
        prompt: str | None = self._connection.scalar(select(c.prompt).where(c.origin == origin, c.hash == key))
        return prompt

    def sessions(self, origin: str, rows: Sequence[Cells], id_of: Callable[[str], str]) -> dict[str, OldSession]:
        """Load the whole session for each of ``rows``, which come from ``session_rows``. ``id_of`` gives new ids."""
        details: defaultdict[tuple[str, str], list[Cells]] = defaultdict(list)
        for some in chunks([row["id"] for row in rows]):
            for name in (*_KINDS, "tool_calls", "turns", "usage", "shares", "model_usage"):
                for row in self._details(name, origin, some):
                    details[name, row["session_id"]].append(row)
        found = {}
        for row in rows:
            own = {name: details.get((name, row["id"]), []) for name in _TABLE_NAMES}
            session = OldSession(new_row(origin, row, id_of), row.get("counters"), old_row=row)
            session.model_usage = [without(it, _ROW_KEY) for it in own["model_usage"]]
            session.entries = self._entries(session.id, own)
            session.counted_origin = self.clones.get((origin, row["id"]), origin)
            replies = sorted(entry.cells["timestamp"] for entry in session.entries if entry.is_reply)
            for usage in own["usage"]:
                shares = [share for share in own["shares"] if share["ordinal"] == usage["ordinal"]]
                session.spend.append(old_spend(usage, shares, replies, session.row.get("began_at")))
            session.usage = [spend.own for spend in session.spend]
            found[session.id] = session
        return found

    def _details(self, name: str, origin: str, ids: Sequence[str]) -> Iterator[Cells]:
        """Read these sessions' rows of one table. The text columns are left out, and ``has_text`` replaces them."""
        table = self._tables[name]
        text = [table.c[it] for it in (*_TEXT_COLUMNS, "folded", "arguments", "result") if it in table.c]
        found = select(*(column for column in table.c if not any(column is it for it in text)))
        found = found.add_columns(or_(*(it.is_not(None) for it in text)).label("has_text")) if text else found
        found = found.where(table.c.origin == origin, table.c.session_id.in_(ids))
        return read(self._connection, found.order_by(*table.primary_key))

    def _entries(self, session: str, rows: Mapping[str, list[Cells]]) -> list[Entry]:
        entries = [self._entry(session, name, row) for name in _KINDS for row in rows[name]]
        by_id = {entry.id: entry for entry in entries if entry.counts}
        for call in rows["tool_calls"]:
            if (caller := by_id.get(call.get("message_id", 0))) is None:
                caller = _add_placeholder(session, entries, call, "assistant", call.get("called"))
            caller.calls = [*caller.calls, only(call, _CALL_COLUMNS) | {"old_row": call}]
            if call["has_text"]:
                caller.cells["text_key"] = 0
                caller.read_text = partial(self._with_arguments, caller.read_text, call)
        for turn in rows["turns"]:
            request = by_id.get(turn.get("message_id", 0)) or _add_placeholder(
                session, entries, turn, "user", turn.get("started")
            )
            request.turn = only(turn, ("author", "duration", "reply_message_id")) | row_of(
                ended_at=seconds(turn.get("ended"))
            )
        return entries

    def _entry(self, session: str, name: str, row: Cells) -> Entry:
        cells = only(row, tables.messages.c.keys()) | row_of(
            hermes_id=row.get("id"),
            timestamp=seconds(row.get("sent")),
            author=row.get("author") or AUTHORS.get(row.get("role", ""), "hermes"),
            unknown_kind=unknown_kind(row.get("role"), row.get("display_kind")),
            is_undone=row.get("is_undone", False),
            active=0 if row.get("is_undone") else row.get("active", 1),
            compacted=row.get("compacted", 0),
            _compressed_summary=int(row.get("is_summary", False)),
        )
        entry = Entry(session, row.get("id", _NO_ID + row["ordinal"]), _KINDS[name], without(cells, ("id", *_ROW_KEY)))
        if row["has_text"]:
            entry.cells["text_key"] = 0
            entry.read_text = partial(self._text, name, row)
        return entry

    def _cells(self, name: str, row: Cells, names: tuple[str, ...]) -> Cells:
        """Read more columns of a row. This runs for every message, so each statement is built only once."""
        if (name, names) not in self._statements:
            c = self._tables[name].c
            self._statements[name, names] = select(*c[names]).where(*(c[it] == bindparam(it) for it in _ROW_KEY))
        found = self._connection.execute(self._statements[name, names], only(row, _ROW_KEY)).one()
        return {column: cell for column, cell in zip(names, found, strict=True) if cell is not None}

    def _text(self, name: str, row: Cells) -> MessageText:
        cells = self._cells(name, row, _TEXT_COLUMNS)
        if row.get("is_summary"):
            return MessageText(row_of(content=summary_in(cells.get("summary") or cells.get("text", ""))), {})
        return MessageText(without(cells, ["text"]) | row_of(content=cells.get("text")), {})

    def _with_arguments(self, read_text: Callable[[], MessageText] | None, call: Cells) -> MessageText:
        text = read_text() if read_text else MessageText({}, {})
        if (arguments := self._cells("tool_calls", call, ("arguments",)).get("arguments")) is None:
            return text
        return text._replace(arguments={**text.arguments, call["position"]: arguments})

    def add_lost_results(self, family: Sequence[OldSession]) -> None:
        """Make sure that the text of each call's result is in a message.

        An old call had its own copy of that text, even if the result's message was not kept, as with an undone turn in
        revision 2. A new call only refers to the message, so without a message the text would be lost.
        """
        by_id = {entry.id: entry for session in family for entry in session.entries}
        for session in family:
            for caller in [entry for entry in session.entries if entry.calls]:
                for call in caller.calls:
                    old, key = call.pop("old_row"), call.get("result_message_id")
                    if key is None or (key in by_id and ("text_key" in by_id[key].cells or not old["has_text"])):
                        continue
                    if key not in by_id:
                        by_id[key] = _add_placeholder(session.id, session.entries, old, "tool", None, key)
                        by_id[key].cells |= row_of(tool_call_id=call.get("call_id"))
                    if old["has_text"] and self._cells("tool_calls", old, ("result",)):
                        by_id[key].cells["text_key"] = 0
                        by_id[key].read_text = partial(self._result, old)
            session.entries.sort(key=lambda entry: entry.id)

    def _result(self, call: Cells) -> MessageText:
        return MessageText({"content": self._cells("tool_calls", call, ("result",))["result"]}, {})


def _add_placeholder(
    session: str, entries: list[Entry], row: Cells, role: str, sent: datetime | None, key: int | None = None
) -> Entry:
    """Add a placeholder for a message that a call or a turn refers to, but that the old tables did not keep."""
    key = min((entry.id for entry in entries), default=0) - 1 if key is None else key
    undone = row["is_undone"]
    cells = row_of(hermes_id=key, role=role, timestamp=seconds(sent), author=row.get("author", AUTHORS[role]))
    cells |= {"is_undone": undone, "active": int(not undone), "compacted": 0, "_compressed_summary": 0}
    entries.append(Entry(session, key, Kind.ASIDE, cells))
    return entries[-1]


def new_row(origin: str, old: Cells, id_of: Callable[[str], str]) -> Cells:
    """Convert a session's old row to the columns and ids of revision 4."""
    key, began = id_of(old["id"]), seconds(old.get("started"))
    row = without(only(old, tables.sessions.c.keys()), ("origin", "message_count", "source", "revision"))
    row |= {name: id_of(old[name]) for name in _SESSION_IDS if name in old}
    row |= {
        "surface": old.get("source"),
        "source": old.get("stored_source", old.get("source")),
        "message_count": old.get("stored_message_count"),
        "model_config": old.get("model_config", old.get("settings")),
        "began_at": old["started_at"] if began and abs(old.get("started_at", 0) - began) < 1e-5 else began,
        "started_at": old.get("started_at", began),
        "ended_at": old.get("ended_at", seconds(old.get("ended"))),
        "last_active_at": seconds(old.get("last_active")),
        "upgraded_until": seconds(old.get("upgraded_until")),
        "profile": old.get("profile_name") or _profile_in(origin),
    }
    if "lineage_kind" not in old:
        row |= {"is_left_over": True, "lineage_kind": "root"}
    return {"conversation_id": key, "task_root_id": key, "depth": 0} | without_nulls(row)


def _profile_in(origin: str) -> str:
    """Guess the profile from an origin, which the command names HOST/PROFILE or, outside a profile, HOST:PATH."""
    host, _, rest = origin.partition("/")
    return rest if rest and ":" not in host else "default"
