"""Reads a snapshot in the shape of the warehouse: sessions, prompts, delegations and the families that have changed."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Generator, Iterator
from contextlib import closing
from functools import cache, cached_property, partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, select

from ...engine.lending import snapshot_of
from ...errors import BadInput, HermesError
from ...facts.families import Job
from ...models import HermesSession, Message, ToolCall, Turn, Usage
from ...models import stored_tables as tables
from ...queries.missing import columns_read
from ...rules.sameness import Namesake
from ...rules.unix_times import valid_seconds
from ..converting import text
from ..stored_rows import Cells, FileSession, row_of
from .entries import EntryReader
from .listing import HermesTable, IdOf, Listing, starts

_SHARED_PROMPT = "SELECT prompt FROM system_prompts WHERE hash = ?"
_OWN_PROMPT = "SELECT system_prompt FROM sessions WHERE rowid = ?"


class FileFamily(NamedTuple):
    key: str  # A digest of its messages.
    sessions: list[FileSession]  # Parents first.


class SnapshotReader:
    """``salt`` goes into the digests of messages, so that a reader of the warehouse cannot use one to guess text."""

    def __init__(self, connection: Connection, *, content: bool, salt: str) -> None:
        self.snapshot = snapshot_of(connection)  # This pins the connection to one snapshot for the whole sync.
        self._connection, self._content, self.salt = connection, content, salt
        self._driver: Any = connection.connection.driver_connection
        if not self.snapshot.is_padded:
            raise BadInput("A sync needs the columns that pad=False leaves out. Open the database without that option.")
        self._prompts: dict[str, tuple[str, object]] = {}  # For each digest, a statement that reads its text.

    def refuse_lost_columns(self) -> None:
        if not self.snapshot.lost:
            return
        chat, row, call = HermesSession, Message, ToolCall
        needed: list[Any] = [Usage, Turn, chat.owner_id, chat.model, chat.duration, chat.end_reason, chat.last_active]
        needed += [row.sent, row.tool_call_id, row.tool_name, row.finish_reason, row.author, call.failed]
        needed += [chat.title, row.text, call.arguments] if self._content else []
        read = {".".join(name) for value in needed for name in columns_read(self._connection, select(value))}
        if gone := [name for name in self.snapshot.lost if name in read]:
            raise HermesError(
                f"{self.snapshot.source} has lost {', '.join(gone)}, so a sync would replace right figures with "
                "wrong ones. Run `hermes-orm drift` on it."
            )

    def starts(self) -> dict[bytes | None, Namesake]:
        """Each session's start and its messages' times, by which ``Identities`` matches it to a stored session."""
        return {key: Namesake(start, partial(self._message_times, key)) for key, start in starts(self._driver).items()}

    def _message_times(self, key: bytes | None) -> list[float]:
        rows = self._driver.execute("SELECT timestamp FROM messages WHERE session_id = CAST(? AS TEXT)", (key,))
        return [time for (cell,) in rows.fetchall() if (time := valid_seconds(cell)) is not None]

    def sessions(self, id_of: IdOf) -> Listing:
        listing = Listing(self._driver, id_of)
        if self._content:
            shared = cache(lambda key: key and self._digest_prompt(_SHARED_PROMPT, key))
            listed = "SELECT CAST(id AS BLOB), rowid, system_prompt_hash, tool_names FROM sessions WHERE id IS NOT NULL"
            for key, rowid, prompt, tools in self._driver.execute(listed).fetchall():
                listing.by_key[key].prompts = row_of(
                    system_prompt_hash=shared(text(prompt)) or self._digest_prompt(_OWN_PROMPT, rowid),
                    tool_names=shared(text(tools)) or None,
                )
        return listing

    def _digest_prompt(self, statement: str, parameter: object) -> str | None:
        found = self._driver.execute(statement, (parameter,)).fetchone()
        if found is None or (prompt := text(found[0])) is None:
            return None
        digest = hashlib.sha256(prompt.encode()).hexdigest()
        self._prompts[digest] = statement, parameter
        return digest

    def prompt(self, digest: str) -> str:
        """The text for one of a listed session's ``prompts``."""
        statement, parameter = self._prompts[digest]
        return text(self._driver.execute(statement, (parameter,)).fetchone()[0]) or ""

    def delegations(self, id_of: IdOf) -> Iterator[Cells]:
        table = HermesTable(self._driver, tables.delegations)
        for key, packed_row in table.packed_rows():
            yield table.unpack(packed_row) | ({} if key is None else {"parent_session_id": id_of(key)})

    @cached_property
    def highest_id(self) -> int | None:
        """The highest id that the file has ever given to a message, if it keeps count."""
        keeps_count = "SELECT 1 FROM sqlite_master WHERE name = 'messages' AND sql LIKE '%AUTOINCREMENT%'"
        if not self._driver.execute(keeps_count).fetchall():
            return None
        counted = (
            "SELECT seq AS id FROM main.sqlite_sequence WHERE name = 'messages' UNION ALL SELECT max(id) FROM messages"
        )
        return int(self._driver.execute(f"SELECT max(CAST(id AS INTEGER)) FROM ({counted})").fetchone()[0] or 0)

    def was_deleted(self, message_id: int) -> bool:
        """Whether the file has given out an id, and no longer has that row."""
        is_there = self._driver.execute("SELECT 1 FROM messages WHERE id = ?", (message_id,)).fetchall()
        return not is_there and message_id <= (self.highest_id or 0)

    def families(self, listing: Listing, known: Collection[str]) -> Generator[FileFamily, None, None]:
        """Yield the families whose key is not ``known``. Close the generator if you stop early, to end its workers."""
        entries = EntryReader(self._driver, content=self._content, salt=self.salt)
        job = Job(records=True, failures=True, known=frozenset(known), also=entries.columns_beyond_key, salt=self.salt)
        with closing(self.snapshot.facts.each_family(job)) as each:
            for facts in each:
                if facts.records and facts.family[0].key in listing.by_key:
                    sessions = [listing.unpack(listing.by_key[segment.key]) for segment in facts.family]
                    entries.add_entries(facts, sessions)
                    family = FileFamily(facts.key, sessions)
                    del facts  # Its memory is needed for the merge.
                    yield family
