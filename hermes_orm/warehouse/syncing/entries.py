"""Builds a family's entries, by joining Hermes' rows of ``messages`` to the records that the rules made of them."""

from __future__ import annotations

import hashlib
import sqlite3
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from ...facts.digests import packed
from ...facts.families import FamilyFacts, blob_ids, select_rows
from ...facts.sqlite_files import rows_of
from ...models import stored_tables as tables
from ...rules.calls import calls
from ...rules.content import SUMMARY_HINT, is_summary, plain_text, read_message, split_summary, summary_in
from ...rules.lineage import Key
from ...rules.marks import AUTHORS
from ...rules.records import CallRecord, MessageId, MessageRecord, SessionRecords, TurnRecord
from ...rules.rows import COLUMNS, comparable
from ...rules.spend.shares import Timeline
from ...rules.unix_times import valid_seconds
from ..converting import converted, text
from ..stored_rows import Cells, Entry, FileSession, Kind, MessageText, old_if_equal, only, row_of

# Hermes' columns of ``messages`` that are kept as they are: always, and only with content.
_KEPT = (
    *("role", "tool_call_id", "tool_name", "finish_reason", "active", "compacted", "observed", "token_count"),
    *("display_kind", "effect_disposition", "message_uid", "platform_message_id"),
)
_KEPT_TEXT = (
    *("tool_calls", "display_metadata"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
)
_FOR_WORDS = "{content}, _compressed_summary, CASE WHEN coalesce(tool_calls, '') = '' THEN codex_message_items END"
_TEXT = f"SELECT role, {_FOR_WORDS.format(content='content')}, {', '.join(_KEPT_TEXT)} FROM messages WHERE rowid = ?"
_ORDINARY = MessageRecord(None, "", is_copy=False, is_undone=False, in_history=True, in_own_history=True)


class EntryReader:
    """Reads entries. With ``content``, each gets a ``text_key``: a digest by which a later sync sees edited text.

    ``salt`` goes into that digest. Change it whenever the same text would be stored differently, as with redaction.
    """

    def __init__(self, connection: sqlite3.Connection, *, content: bool, salt: str) -> None:
        self._connection, self._content, self._salt = connection, content, salt
        self._blob_ids = blob_ids(connection)
        kept = (*_KEPT, *(_KEPT_TEXT if content else ()))
        self.columns_beyond_key = tuple(name for name in kept if name not in COLUMNS)
        # Tool results are most of the file, so their text is read only if it is to be stored.
        words = _FOR_WORDS.format(content="content" if content else "CASE WHEN role IS NOT 'tool' THEN content END")
        self._columns = f"id, timestamp, {words}, {', '.join(kept)}"

    def add_entries(self, facts: FamilyFacts, sessions: list[FileSession]) -> None:
        """Fill in each session's entries, its timeline, its count of compactions and its last activity."""
        by_id: dict[MessageId, Entry] = {}
        summaries: set[int] = set()
        for session, segment, records in zip(sessions, facts.family, facts.records, strict=True):
            session.entries = self._entries(session.id, segment.key, records, by_id, summaries)
            session.timeline = Timeline(records.replies, records.compactions, segment.started)
            activity = records.activity
            session.row |= row_of(compaction_count=activity.compaction_count, last_active_at=activity.last_active_at)
        for records in facts.records:
            for record in records.messages:
                if record.original_id is not None:
                    by_id[record.id].original = by_id.get(record.original_id)
            for call in records.calls:
                entry = by_id[call.message_id]
                entry.calls = [*entry.calls, _call(call, by_id, facts.failures)]
            for turn in records.turns:
                by_id[turn.message_id].turn = _turn(turn, by_id)

    def _entries(
        self, session: str, key: Key, records: SessionRecords, by_id: dict[MessageId, Entry], summaries: set[int]
    ) -> list[Entry]:
        unusual = {record.id: record for record in records.messages}
        callers = {call.message_id for call in records.calls}
        entries = []
        rows = select_rows(self._connection, self._columns, key, self._blob_ids)
        # With content, each row can hold megabytes, so only one is fetched at a time.
        for rowid, own_id, time, *stored in rows if self._content else rows_of(rows):
            record, (content, flagged, items, *kept) = unusual.get(own_id, _ORDINARY), stored
            cells = converted(tables.messages, zip(_KEPT, kept, strict=False))
            if "role" in cells:  # All messages of a role share one string, to save memory.
                cells["role"] = sys.intern(cells["role"])
            role, kind = cells.get("role"), _kind_of(record)
            cells |= row_of(
                hermes_id=own_id if type(own_id) is int else rowid,
                timestamp=valid_seconds(time),
                author=record.author or AUTHORS.get(role or "", "hermes"),
                is_undone=record.is_undone,
                # A row that also makes calls is more than a summary.
                _compressed_summary=int(
                    kind is Kind.ASIDE and own_id not in callers and is_summary(role, content, flagged, None)
                ),
            )
            if record.unknown_kind is not None:
                cells["unknown_kind"] = text(record.unknown_kind)
            entry = by_id[own_id] = Entry(session, cells["hermes_id"], kind, cells)
            entries.append(entry)
            if kind is not Kind.COPY:
                self._offer_text(entry, rowid, record, stored)
            if role == "tool":
                continue
            whole = plain_text(content) or ""
            words = read_message(role, content, flagged, items, record.has_sender, record.follows_delivery)
            cells["size"] = len(comparable(whole if entry.is_summary else words.text))
            entry.has_summary = bool(flagged or SUMMARY_HINT in whole) and split_summary(role, whole, flagged)[0]
            if entry.has_summary and hash(whole) not in summaries:
                summaries.add(hash(whole))
                if not entry.counts:
                    entries.append(summary := _summary_of(entry, len(whole)))
                    self._offer_text(summary, rowid, record, stored)
        return sorted(entries, key=lambda entry: entry.id)

    def _offer_text(self, entry: Entry, rowid: int, record: MessageRecord, stored: list[Any]) -> None:
        if self._content:
            content, flagged, items, *kept = stored
            shown = self._salt, entry.is_summary, record.has_sender, record.follows_delivery
            found = hashlib.sha256(packed((shown, content, flagged, items, kept[len(_KEPT) :])))
            entry.cells["text_key"] = int.from_bytes(found.digest()[:8], signed=True)
            entry.read_text = _TextOfRow(self._connection, old_if_equal(rowid, entry.id), record, entry.is_summary)


@dataclass(slots=True)
class _TextOfRow:
    """Reads one message's text when it is called. It takes a third of the memory of a ``partial``."""

    connection: sqlite3.Connection
    rowid: int
    record: MessageRecord
    only_summary: bool

    def __call__(self) -> MessageText:
        role, content, flagged, items, *kept = self.connection.execute(_TEXT, (self.rowid,)).fetchone()
        whole, record = plain_text(content) or "", self.record
        if self.only_summary:
            return MessageText(row_of(content=text(summary_in(whole))), {})
        metadata = kept[_KEPT_TEXT.index("display_metadata")]
        words = read_message(text(role), content, flagged, items, record.has_sender, record.follows_delivery, metadata)
        summary = whole if split_summary(role, whole, flagged)[0] else None
        cells = converted(tables.messages, zip(_KEPT_TEXT, kept, strict=True))
        cells |= row_of(content=text(words.text), sender=text(words.sender), summary=text(summary))
        arguments = (text(call.arguments_text) for call in calls(kept[_KEPT_TEXT.index("tool_calls")]))
        return MessageText(cells, {place: given for place, given in enumerate(arguments) if given is not None})


def _kind_of(record: MessageRecord) -> Kind:
    if record.is_copy:
        return Kind.OPENING if record.in_own_history else Kind.COPY
    return Kind.HISTORY if record.in_history else Kind.ASIDE


def _summary_of(copy: Entry, size: int) -> Entry:
    """Hermes can merge a new summary into the copy of a message. The copy is not kept, but the summary is."""
    cells = only(copy.cells, ("hermes_id", "role", "timestamp", "is_undone", "active", "compacted"))
    cells |= {"author": "hermes", "size": size, "_compressed_summary": 1}
    return Entry(copy.session, copy.id, Kind.ASIDE, cells, has_summary=True)


def _id_of(own_id: MessageId, by_id: Mapping[MessageId, Entry]) -> int | None:
    return None if own_id is None else by_id[own_id].id


def _call(call: CallRecord, by_id: Mapping[MessageId, Entry], failures: Mapping[Any, bool]) -> Cells:
    result = by_id.get(call.result_message_id) if call.result_row is not None else None
    return row_of(
        position=call.position,
        call_id=text(call.call_id),
        name=text(call.name),
        skill=text(call.skill),
        result_message_id=result and result.id,
        failed=failures.get(call.result_row),
        duration=call.duration,
        turn_id=_id_of(call.turn_id, by_id),
    )


def _turn(turn: TurnRecord, by_id: Mapping[MessageId, Entry]) -> Cells:
    return row_of(
        author=turn.author,
        skill=text(turn.skill),
        ended_at=turn.ended_at,
        duration=turn.duration,
        reply_message_id=_id_of(turn.reply_message_id, by_id),
    )
