"""Redacts text that is already stored, including that of sessions which Hermes no longer has."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from sqlalchemy import Connection, Table, or_, select, tuple_

from ...models import stored_tables as tables
from ...redaction import redact
from ..database.batches import Writer, chunks, read, with_folded
from ..stored_rows import Cells, without
from ..stored_sessions import (
    PROMPT_KEYS,
    delete_unused_prompts,
    prompt_hash,
    read_sessions,
    sent_by,
    store_prompt,
    table_of,
)
from .columns import columns_with_words, redacted

_TEXTS_AT_ONCE = 10  # One row's text can be megabytes, so only a few rows are read at a time.


def redact_stored(connection: Connection, origin: str) -> bool:
    """Redact those of an origin's sessions that are not known to be redacted. Return whether any text changed."""
    rows = read_sessions(connection, ["id"], lambda table: table.c.id.in_(sent_by(origin)) & ~table.c.is_redacted)
    redactor = _Redactor(connection)
    for some in chunks(sorted(row["id"] for row in rows)):
        redactor.redact_sessions(some)
    c = tables.delegations.c
    without_session = or_(c.parent_session_id.is_(None), c.parent_session_id.not_in(sent_by(origin)))
    redactor.redact_rows(tables.delegations, c.origin == origin, without_session)
    redactor.writer.flush()
    delete_unused_prompts(connection, redactor.origins_with_new_prompts)
    return redactor.has_changed_text


class _Redactor:
    def __init__(self, connection: Connection) -> None:
        self.writer, self._connection = Writer(connection), connection
        self.has_changed_text = False
        self.origins_with_new_prompts: set[str] = set()
        self._hashes: dict[tuple[str, str], str] = {}

    def redact_sessions(self, ids: Sequence[str]) -> None:
        for table in (tables.messages, tables.calls, tables.model_usage, tables.delegations):
            self.redact_rows(table, tables.session_key(table).in_(ids))
        for row in list(read_sessions(self._connection, None, lambda table: table.c.id.in_(ids), lock=True)):
            prompts = {name: self._redact_prompt(row["origin"], row[name]) for name in PROMPT_KEYS if name in row}
            changes = self._changes(row, redacted(tables.sessions, row) | prompts)
            self.writer.update(table_of(row), row, changes | {"is_redacted": True})

    def redact_rows(self, table: Table, *conditions: Any) -> None:
        key, words = list(table.primary_key), [table.c[name] for name in columns_with_words(table)]
        with_words = select(*key).where(*conditions, or_(*(column.is_not(None) for column in words)))
        for some in chunks(self._connection.execute(with_words).all(), _TEXTS_AT_ONCE):
            has_key = key[0].in_({row[0] for row in some}), tuple_(*key).in_(some)
            for row in list(read(self._connection, select(*key, *words).where(*has_key))):
                plain = without(row, ["folded"])
                if changes := self._changes(plain, cleaned := redacted(table, plain)):
                    if table is tables.messages:
                        changes["folded"] = with_folded(self._connection, cleaned).get("folded")
                    self.writer.update(table, row, changes, sum(len(cell or "") for cell in changes.values()))

    def _changes(self, row: Cells, cleaned: Cells) -> Cells:
        changes = {name: cell for name, cell in cleaned.items() if cell != row[name]}
        self.has_changed_text |= bool(changes)
        return changes

    def _redact_prompt(self, origin: str, key: str) -> str:
        """Store a redacted copy of the prompt with the hash ``key``, if it needs one. Return the hash to refer to."""
        if (origin, key) not in self._hashes:
            c = tables.prompts.c
            prompt = self._connection.scalar(select(c.prompt).where(c.origin == origin, c.hash == key))
            self._hashes[origin, key] = key
            if prompt is not None and (cleaned := redact(prompt)) != prompt:
                self._hashes[origin, key] = prompt_hash(cleaned)
                store_prompt(self._connection, origin, cleaned, prompt_hash(cleaned))
                self.origins_with_new_prompts.add(origin)
        return self._hashes[origin, key]
