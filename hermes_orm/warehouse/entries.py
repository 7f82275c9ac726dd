"""Joins a family's records to its rows, which gives its messages, calls and turns as the warehouse keeps them."""

from __future__ import annotations

import sqlite3
from array import array
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sqlalchemy import Table

from ..facts.families import FamilyFacts, blob_ids, select_rows
from ..rules.calls import Call, calls
from ..rules.content import SUMMARY_HINT, is_summary, plain_text, read_message, split_summary
from ..rules.lineage import Key
from ..rules.marks import AUTHORS
from ..rules.records import CallRecord, MessageId, MessageRecord, SessionRecords, TurnRecord
from ..rules.rows import COLUMNS, comparable
from ..rules.times import to_datetime
from . import tables
from .fitting import Fitting, text
from .privacy import TEXT
from .rows import Cells, Entry, FileSession, row_of

# Hermes' columns of ``messages`` that are kept as they are.
_KEPT = (
    *("role", "tool_call_id", "tool_name", "finish_reason", "active", "compacted", "observed", "token_count"),
    *("display_kind", "effect_disposition", "message_uid", "platform_message_id", "tool_calls", "display_metadata"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
)
_FOR_WORDS = "{content}, _compressed_summary, CASE WHEN coalesce(tool_calls, '') = '' THEN codex_message_items END"
_ORDINARY = MessageRecord(None, "", is_copy=False, is_undone=False, in_history=True, in_own_history=True)


class EntryReader:
    def __init__(self, connection: sqlite3.Connection, fitting: Fitting) -> None:
        self._connection, self._fitting, self._blob_ids = connection, fitting, blob_ids(connection)
        self._kept = [name for name in _KEPT if fitting.content or name not in TEXT[tables.messages]]
        self.columns_beyond_key = tuple(name for name in self._kept if name not in COLUMNS)
        self._calls: list[Call] = []  # Those of the message whose arguments were last read.
        # The text of results is most of the file.
        content = "content" if fitting.content else "CASE WHEN role IS NOT 'tool' THEN content END"
        self._columns = f"id, timestamp, {_FOR_WORDS.format(content=content)}, {', '.join(self._kept)}"

    def read(self, facts: FamilyFacts, sessions: list[FileSession]) -> list[FileSession]:
        """Return the family's sessions with their entries."""
        by_id: dict[MessageId, Entry] = {}
        summaries: set[str] = set()
        filled = [
            replace(
                session,
                entries=self._entries(session.id, segment.key, records, by_id, summaries),
                row=session.row | {"compaction_count": records.activity.compaction_count},
                replies=array("d", records.activity.reply_times),
                last_active=records.activity.last_active_at,
            )
            for session, segment, records in zip(sessions, facts.family, facts.records, strict=True)
        ]
        for records in facts.records:
            for record in records.messages:
                if record.original_id is not None:
                    by_id[record.id].original = by_id.get(record.original_id)
            for call in records.calls:
                entry = by_id[call.message_id]
                entry.calls = [*entry.calls, self._call(call, by_id, facts.failures)]
                if entry.is_summary:  # A row that also makes calls is more than a summary.
                    entry.cells["is_summary"] = False
            for turn in records.turns:
                by_id[turn.message_id].turn = _turn(turn, by_id)
        return filled

    def _entries(
        self, session: str, key: Key, records: SessionRecords, by_id: dict[MessageId, Entry], summaries: set[str]
    ) -> list[Entry]:
        unusual = {record.id: record for record in records.messages}
        entries = []
        rows = select_rows(self._connection, self._columns, key, self._blob_ids).fetchall()
        for rowid, own_id, time, content, flagged, items, *kept in rows:
            record = unusual.get(own_id, _ORDINARY)
            cells = self._fitting.cells(tables.messages, zip(self._kept, kept, strict=False))
            role = cells.get("role")
            cells["id"] = own_id if type(own_id) is int else rowid
            cells["author"] = record.author or AUTHORS.get(role or "", "hermes")
            if sent := to_datetime(time):
                cells["sent"] = sent
            entry = by_id[own_id] = Entry(session, _table_of(record), cells)
            entries.append(entry)
            if entry.table is tables.asides:
                cells |= {"is_undone": record.is_undone, "is_summary": is_summary(role, content, flagged, None)}
            if role != "tool" or self._fitting.content:
                whole = self._add_words(entry, record, content, flagged, items)
                if entry.has_summary and whole not in summaries:
                    summaries.add(whole)
                    if not entry.counts:
                        entries.append(self._summary_of(entry, whole, record))
        return sorted(entries, key=lambda entry: entry.id)

    def _add_words(self, entry: Entry, record: MessageRecord, content: object, flagged: object, items: object) -> str:
        """Return the whole text of the row, with any summary."""
        role, whole = entry.role, plain_text(content) or ""
        words = read_message(role, content, flagged, items, record.has_sender, record.follows_delivery)
        if flagged or SUMMARY_HINT in whole:
            entry.has_summary = split_summary(role, whole, flagged)[0]
        if role != "tool":
            entry.cells["size"] = len(comparable(whole if entry.is_summary else words.text))
        if self._fitting.content and entry.table is not None:
            summary = whole if entry.has_summary else None
            entry.cells |= row_of(text=text(words.text), sender=text(words.sender), summary=text(summary))
            entry.cells = self._fitting.as_chosen(tables.messages, entry.cells)
        return whole

    def _summary_of(self, copy: Entry, whole: str, record: MessageRecord) -> Entry:
        """Hermes can merge a new summary into the copy of a message. The copy is not kept, but the summary is."""
        cells = row_of(id=copy.id, role=copy.role, sent=copy.sent, author="hermes", size=len(whole))
        cells |= {"text": "", "summary": text(whole), "is_summary": True, "is_undone": record.is_undone}
        return Entry(copy.session, tables.asides, self._fitting.as_chosen(tables.asides, cells), has_summary=True)

    def _call(self, call: CallRecord, by_id: Mapping[MessageId, Entry], failures: Mapping[Any, bool]) -> Cells:
        result = by_id.get(call.result_message_id) if call.result_row is not None else None
        row = row_of(
            position=call.position,
            call_id=text(call.call_id),
            name=text(call.name),
            result_message_id=result and result.id,
            failed=failures.get(call.result_row),
            duration=call.duration,
            turn_id=_id_of(call.turn_id, by_id),
        )
        if self._fitting.content:
            row |= self._fitting.as_chosen(tables.calls, row_of(arguments=text(self._arguments(call))))
            row |= row_of(result=result and result.cells.get("text"))
        return row

    def _arguments(self, call: CallRecord) -> str | None:
        if call.position == 0:  # A message's calls come in a row, and their cell is read once.
            (cell,) = self._connection.execute(
                "SELECT tool_calls FROM messages WHERE rowid = ?", (call.message_row,)
            ).fetchone()
            self._calls = calls(cell)
        return self._calls[call.position].arguments_text


def _table_of(record: MessageRecord) -> Table | None:
    if record.is_copy:
        return tables.openings if record.in_own_history else None
    return tables.messages if record.in_history else tables.asides


def _id_of(own_id: MessageId, by_id: Mapping[MessageId, Entry]) -> int | None:
    return None if own_id is None else by_id[own_id].id


def _turn(turn: TurnRecord, by_id: Mapping[MessageId, Entry]) -> Cells:
    reply = _id_of(turn.reply_message_id, by_id)
    return row_of(author=turn.author, ended=to_datetime(turn.ended_at), duration=turn.duration, reply_message_id=reply)
