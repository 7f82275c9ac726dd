"""Loads stored sessions without their messages' text, and writes back the rows that have changed."""

from __future__ import annotations

import sys
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence

from sqlalchemy import Connection, Table, select

from ...models import stored_tables as tables
from ...redaction import redact
from ...rules.rows import comparable
from ..database.batches import Writer, chunks, read, with_folded
from ..privacy.censor import Censor, Forgotten
from ..privacy.columns import PERSONAL, TEXT, redacted
from ..stored_rows import Cells, Entry, FileSession, Kind, MessageText, StoredSession, is_left_over, row_of, without
from ..stored_sessions import read_sessions, with_ids

_FLAGS = {
    Kind.HISTORY: {"is_copy": False, "in_history": True, "in_own_history": True},
    Kind.ASIDE: {"is_copy": False, "in_history": False, "in_own_history": False},
    Kind.OPENING: {"is_copy": True, "in_history": False, "in_own_history": True},
}
# A call or a turn repeats these from the message that made it.
_OF_CALLER = ("message_id", "called_at", "is_undone")
_OF_REQUEST = ("message_id", "started_at", "is_undone")
_OFTEN_REPEATED = ("session_id", "model", "provider", "cost_basis", "author", "name")  # Interned, to save memory.
_NO_TEXT = MessageText({}, {})


class Storage:
    def __init__(self, connection: Connection, censor: Censor | None = None) -> None:
        self.writer, self._connection, self._censor = Writer(connection), connection, censor
        self.has_removed_text = False

    def load(self, ids: Sequence[str]) -> dict[str, StoredSession]:
        """Load the stored sessions that have these ids, and lock them until the transaction ends."""
        found = self.load_messages(ids)
        self.load_spend(found)
        return found

    def load_messages(self, ids: Sequence[str], in_file: Iterable[FileSession] = ()) -> dict[str, StoredSession]:
        """Like ``load``, but leave out the sessions' spend.

        A stored message that is unchanged ``in_file`` reuses the file's cells, which halves a long session's memory.
        """
        of_file = {entry.id: entry for session in in_file for entry in session.entries} if ids else {}
        found: dict[str, StoredSession] = {}
        for some in chunks(ids):
            rows = read_sessions(self._connection, None, with_ids(some), lock=True)
            found |= {row["id"]: StoredSession(row) for row in rows}
            entries: dict[int, Entry] = {}
            for key, row in self._rows(tables.messages, some):
                flags = {name: row.pop(name) for name in _FLAGS[Kind.HISTORY]}
                kind = Kind.HISTORY if flags["in_history"] else Kind.OPENING if flags["is_copy"] else Kind.ASIDE
                stored_id, twin = row.pop("id"), of_file.get(row.get("hermes_id", 0))
                cells, sent = (twin.cells, twin.sent) if twin and twin.cells == row else (row, None)
                entry = Entry(key, stored_id, kind, cells, sent=sent)
                entries[entry.id] = entry
                found[key].entries.append(entry)
            for _, row in self._rows(tables.calls, some):
                entry = entries[row["message_id"]]
                entry.calls = [*entry.calls, without(row, _OF_CALLER)]
            for _, row in self._rows(tables.turns, some):
                entries[row["message_id"]].turn = without(row, _OF_REQUEST)
        return found

    def load_spend(self, found: Mapping[str, StoredSession]) -> None:
        """Add their spend to sessions from ``load_messages``. Their copies get it too, as those have the same lists."""
        for some in chunks(list(found)):
            for name, table in (
                ("usage", tables.usage),
                ("shares", tables.shares),
                ("model_usage", tables.model_usage),
            ):
                for key, row in self._rows(table, some):
                    getattr(found[key], name).append(without(row, ["ordinal"]) if "ordinal" in row else row)

    def _rows(self, table: Table, ids: Sequence[str]) -> Iterator[tuple[str, Cells]]:
        left_out = ("origin", *(TEXT[table] if table in (tables.messages, tables.calls) else ()))
        found = select(*(column for column in table.c if column.name not in left_out))
        for row in read(self._connection, found.where(table.c.session_id.in_(ids)).order_by(*table.primary_key)):
            row.update((name, sys.intern(row[name])) for name in _OFTEN_REPEATED if name in row)
            yield row.pop("session_id"), row

    def words_of(self, entries: Sequence[Entry], *, redacts: bool) -> dict[Entry, Hashable]:
        """Hash each message's text, so that messages in the file can be compared with stored ones."""

        def hashed(words: str | None) -> int:
            return hash(comparable(redact(words) if redacts else words))

        found = {entry: hashed(entry.read_text().cells.get("content")) for entry in entries if entry.read_text}
        stored, c = {entry.id: entry for entry in entries if not entry.read_text}, tables.messages.c
        for some in chunks(list(stored)):
            for key, words in self._connection.execute(select(c.id, c.content).where(c.id.in_(some))):
                found[stored[key]] = hashed(words)
        return dict(found)

    def write(self, session: StoredSession, before: StoredSession | None, *, redacts: bool) -> bool:
        """Write what differs from the session as it was loaded, and return whether anything did."""
        before, key = before or StoredSession(), session.row["id"]
        if self._censor:
            session.row = self._censor.censored(tables.sessions, key, session.row)
            session.model_usage = [self._censor.censored(tables.model_usage, key, row) for row in session.model_usage]
        place, count = {"origin": session.row["origin"], "session_id": key}, self.writer.changes
        self._write_own_row(session.row, before.row)
        self._write_messages(session, before, place, redacts=redacts)
        self._write_rows(tables.usage, session.usage, before.usage, place)
        self._write_rows(tables.shares, session.shares, before.shares, place)
        self._write_rows(tables.model_usage, _numbered(session.model_usage), _numbered(before.model_usage), place)
        return self.writer.changes != count

    def _write_own_row(self, row: Cells, before: Cells) -> None:
        self.has_removed_text |= before.get("has_text", False) and not row.get("has_text")
        for table in tables.SESSIONS:
            new, old = (
                [without(it, ["is_left_over"])]
                if it and is_left_over(it) == (table is tables.left_over_sessions)
                else []
                for it in (row, before)
            )
            self._write_rows(table, new, old, {})

    def _write_rows(self, table: Table, rows: Sequence[Cells], before: Sequence[Cells], place: Cells) -> None:
        names = [column.name for column in table.primary_key if column.name not in place] if before else []
        old = {tuple(row[name] for name in names): row for row in before}
        for row in rows:
            self._put(table, row, old.pop(tuple(row[name] for name in names), None) if old else None, place)
        for row in old.values():
            self.writer.delete(table, row | place)

    def _put(self, table: Table, row: Cells, old: Cells | None, place: Cells, text: Cells | None = None) -> None:
        """``text`` replaces all the text of a message or a call. None leaves that as it is."""
        characters = sum(map(len, text.values())) if text else 0
        if old is None:
            self.writer.insert(table, row | place | text if text else row | place, characters)
        elif row != old or text is not None:
            changes = {
                name: row.get(name) for name in sorted(row.keys() | old.keys()) if row.get(name) != old.get(name)
            }
            changes |= {} if text is None else dict.fromkeys(TEXT[table]) | text
            self.writer.update(table, row | place, changes, characters)

    def _write_messages(self, session: StoredSession, before: StoredSession, place: Cells, *, redacts: bool) -> None:
        stored = {entry.id: entry for entry in before.entries}
        for entry in session.entries:
            old = stored.pop(entry.id, None)
            text = self._new_text(entry, old, redacts=redacts)
            if old and text is None and _is_unchanged(entry, old):
                continue
            self._put(
                tables.messages, _message_row(entry), _message_row(old) if old else None, place, text and text.cells
            )
            old_calls = {call["position"]: call for call in _call_rows(old)} if old else {}
            for call in _call_rows(entry):
                arguments = text and row_of(arguments=text.arguments.get(call["position"]))
                self._put(tables.calls, call, old_calls.pop(call["position"], None), place, arguments)
            for call in old_calls.values():
                self.writer.delete(tables.calls, call)
            if entry.turn is not None or old:
                self._write_rows(tables.turns, _turn_rows(entry), _turn_rows(old) if old else [], place)
        for old in stored.values():
            self.has_removed_text |= "text_key" in old.cells
            self.writer.delete(tables.messages, {"id": old.id})
            self._write_rows(tables.calls, [], _call_rows(old), place)
            self._write_rows(tables.turns, [], _turn_rows(old), place)

    def _new_text(self, entry: Entry, old: Entry | None, *, redacts: bool) -> MessageText | None:
        """Return the text to write, or None to leave the stored text. Apply any request to forget to ``entry`` too."""
        self._forget(entry, sender=None)
        had, text = old and old.cells.get("text_key"), None
        is_new = entry.cells.get("text_key") != had or (old and len(entry.calls) > len(old.calls))
        if is_new and entry.read_text and "text_key" in entry.cells:
            text = entry.read_text()
            self._forget(entry, sender=text.cells.get("sender"))
        if "text_key" not in entry.cells:
            self.has_removed_text |= had is not None
            return None if had is None else _NO_TEXT
        if text and redacts:
            text = MessageText(redacted(tables.messages, text.cells), redact(dict(text.arguments)))
        return text and text._replace(cells=with_folded(self._connection, text.cells))

    def _forget(self, entry: Entry, sender: str | None) -> None:
        cells, level = entry.cells, entry.cells.get("forgotten", Forgotten.NOTHING)
        if self._censor:
            asked = self._censor.of_message(entry.session, cells.get("timestamp"), entry.kind is Kind.OPENING, sender)
            level = max(level, asked)
        if level:
            rest = without(cells, ("text_key", *(PERSONAL[tables.messages] if level == Forgotten.ALL else ())))
            entry.cells = cells if rest == cells else rest | {"forgotten": int(level)}


def _is_unchanged(entry: Entry, old: Entry) -> bool:
    return (entry.kind, entry.cells, entry.turn, list(entry.calls)) == (old.kind, old.cells, old.turn, list(old.calls))


def _message_row(entry: Entry) -> Cells:
    return {"id": entry.id, **entry.cells, **_FLAGS[entry.kind]}


def _call_rows(entry: Entry) -> list[Cells]:
    if not entry.calls:
        return []
    of_caller = row_of(message_id=entry.id, called_at=entry.cells.get("timestamp"), is_undone=entry.is_undone)
    return [call | of_caller for call in entry.calls]


def _turn_rows(entry: Entry) -> list[Cells]:
    if entry.turn is None:
        return []
    return [
        entry.turn | row_of(message_id=entry.id, started_at=entry.cells.get("timestamp"), is_undone=entry.is_undone)
    ]


def _numbered(rows: Sequence[Cells]) -> list[Cells]:
    return [row | {"ordinal": ordinal} for ordinal, row in enumerate(rows)]
