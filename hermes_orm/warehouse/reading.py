"""Reads a snapshot in the shape of the warehouse: sessions, prompts, delegations and the families that have changed."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import cache
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from ..engine.snapshot import Snapshot
from ..errors import BadInput, HermesError
from ..facts.families import Job
from ..models import HermesSession, Message, ToolCall, Turn, Usage
from ..queries.missing import columns_read
from ..redaction import redact
from . import tables
from .entries import EntryReader
from .fitting import Fitting, session_id, text
from .listing import HermesTable, Listing, Spelling
from .rows import Cells, FileSession, row_of


class FileFamily(NamedTuple):
    key: str
    sessions: list[FileSession]  # Parents first.


class Reader:
    def __init__(self, connection: Connection, *, content: bool, redacted: bool, salt: str = "") -> None:
        connection.begin()  # From here on it stays on one snapshot.
        self._connection, self.content, self.redacted = connection, content, redacted
        self.fitting, self.salt = Fitting(content, redacted), salt
        driver: Any = connection.connection.driver_connection
        self._driver = driver
        self.snapshot: Snapshot = driver.snapshot
        if not self.snapshot.is_padded:
            raise BadInput("A sync needs the columns that pad=False leaves out. Open the database without that option.")
        self._prompts: dict[str, tuple[str, object]] = {}  # For each hash, a statement that reads its text.

    def refuse_lost_columns(self) -> None:
        if not self.snapshot.lost:
            return
        chat, row, call = HermesSession, Message, ToolCall
        needed: list[Any] = [Usage, Turn, chat.owner_id, chat.model, chat.duration, chat.end_reason, chat.last_active]
        needed += [row.sent, row.tool_call_id, row.tool_name, row.finish_reason, row.author, call.failed]
        needed += [chat.title, row.text, call.arguments] if self.content else []
        read = {".".join(name) for value in needed for name in columns_read(self._connection, select(value))}
        if gone := [name for name in self.snapshot.lost if name in read]:
            raise HermesError(
                f"{self.snapshot.source} has lost {', '.join(gone)}, so a sync would replace right figures with "
                "wrong ones. Run `hermes-orm drift` on it."
            )

    def sessions(self, spelling: Spelling) -> Listing:
        listing = Listing(self._driver, self.fitting, spelling)
        if self.content:
            self._refer_to_prompts(listing)
        return listing

    def _refer_to_prompts(self, listing: Listing) -> None:
        """A prompt's hash is that of the text as it is kept, since Hermes' own would confirm a redacted secret."""
        shared, own = (
            "SELECT prompt FROM system_prompts WHERE hash = ?",
            "SELECT system_prompt FROM sessions WHERE rowid = ?",
        )
        kept: dict[bytes, str] = {}

        def hash_of(statement: str, parameter: object) -> str | None:
            if (prompt := self._prompt(statement, parameter)) is None:
                return None
            if (digest := hashlib.sha256(prompt.encode()).digest()) not in kept:
                kept[digest] = hashlib.sha256(redact(prompt).encode()).hexdigest() if self.redacted else digest.hex()
                self._prompts[kept[digest]] = statement, parameter
            return kept[digest]

        by_hash = cache(lambda key: key and hash_of(shared, key))
        listed = "SELECT CAST(id AS BLOB), rowid, system_prompt_hash, tool_names FROM sessions WHERE id IS NOT NULL"
        for key, rowid, prompt, tools in self._driver.execute(listed).fetchall():
            listing.by_key[key].prompts = row_of(
                system_prompt_hash=by_hash(text(prompt)) or hash_of(own, rowid), tool_names=by_hash(text(tools))
            )

    def _prompt(self, statement: str, parameter: object) -> str | None:
        found = self._driver.execute(statement, (parameter,)).fetchone()
        return text(found[0]) if found else None

    def prompt(self, its_hash: str) -> Cells | None:
        """The row of ``hermes_prompts`` for a hash that one of the sessions has, if the file has its text."""
        if its_hash not in self._prompts:
            return None
        prompt = self._prompt(*self._prompts[its_hash]) or ""
        return {"hash": its_hash, "prompt": redact(prompt) if self.redacted else prompt}

    def delegations(self, spelling: Spelling) -> Iterator[Cells]:
        table = HermesTable(self._driver, tables.delegations, self.fitting)
        for key, packed_row in table.packed_rows():
            row = table.unpack(packed_row)
            ids = {"session_id": spelling(session_id(key)), "delegation_id": spelling(row.get("delegation_id", ""))}
            yield self.fitting.as_chosen(tables.delegations, row) | ids

    def highest_id(self) -> int | None:
        """The highest id that the file has ever given to a message, if it keeps count."""
        keeps_count = "SELECT 1 FROM sqlite_master WHERE name = 'messages' AND sql LIKE '%AUTOINCREMENT%'"
        if not self._driver.execute(keeps_count).fetchall():
            return None
        counted = (
            "SELECT seq AS id FROM main.sqlite_sequence WHERE name = 'messages' UNION ALL SELECT max(id) FROM messages"
        )
        return int(self._driver.execute(f"SELECT max(CAST(id AS INTEGER)) FROM ({counted})").fetchone()[0] or 0)

    def families(self, listing: Listing, known: Collection[str]) -> Generator[FileFamily, None, None]:
        """Give the families whose key is not ``known``. Close the generator if you leave it."""
        entries = EntryReader(self._driver, self.fitting)
        job = Job(records=True, failures=True, known=frozenset(known), also=entries.columns_beyond_key, salt=self.salt)
        with closing(self.snapshot.facts.each_family(job)) as each:
            for facts in each:
                if facts.records and facts.family[0].key in listing.by_key:
                    sessions = [listing.unpack(listing.by_key[segment.key]) for segment in facts.family]
                    yield FileFamily(facts.key, entries.read(facts, sessions))
