"""Finds the families that have changed since an origin's last sync, and writes their rows, some families at a time."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial

from sqlalchemy import Connection

from ...facts.digests import RULES_DIGEST, digest, source_digest
from ...models import stored_tables as tables
from ..choices import Choices, remembered
from ..privacy.censor import Censor
from ..privacy.policy import TextPolicy
from ..stored_rows import Cells, StoredSession, is_left_over, row_of, without
from ..stored_sessions import other_senders
from .family_update import update_messages, update_rows_and_spend
from .kept_lineage import families, first_ancestors
from .listing import Listing
from .prompts import Prompts
from .snapshot_reader import FileFamily, SnapshotReader
from .storing import Storage
from .updating import SessionUpdate, SyncOptions

# A digest of the source code that decides what a sync stores. When it changes, the next sync reads every family.
SYNC_DIGEST = digest(RULES_DIGEST, source_digest("warehouse", "prices", "redaction"))

_ROWS_AT_ONCE = 2000
_KEYS = ("family_key", "family_size", "digest")
_NOTHING_SEEN = dict.fromkeys(column.name for column in tables.last_seen.c if column.name != "number")


@dataclass
class Transfer:
    """Sends one origin's changed families. ``outlines`` and ``last_seen`` describe the stored sessions, by id."""

    connection: Connection
    origin: str
    choices: Choices
    mirror: bool
    reader: SnapshotReader
    listing: Listing
    outlines: Mapping[str, Cells]
    last_seen: Mapping[str, Cells]
    censor: Censor | None

    def __post_init__(self) -> None:
        self.changed: set[str] = set()
        self.kept: set[str] = set()  # The sessions that are older in the file than in the warehouse.
        self.first_origins = {self.origin}  # For each changed session, the origin that first sent it.
        self.storage = Storage(self.connection, self.censor)
        self._prompts = Prompts(self.connection, self.reader.prompt)
        self._choices_of = cache(partial(remembered, self.connection))
        found = self.listing.by_id
        sent = {
            key: it.outline for key, it in found.items() if not is_left_over(it.outline) or key not in self.outlines
        }
        self._relatives, self._roots = families({**self.outlines, **sent}), first_ancestors({**self.outlines, **sent})
        # A family's key covers its messages. These digests cover everything else that a sync stores of a session.
        choices = repr((SYNC_DIGEST, self.reader.salt, self.choices.key, self.mirror))
        self._digests = {key: self.listing.digest_of(session, choices)[:20] for key, session in found.items()}

    def send_sessions(self) -> None:
        with closing(self.reader.families(self.listing, self._unchanged_keys())) as changed:
            for batch in self._batches(changed):
                self._send(batch)

    def _unchanged_keys(self) -> set[str]:
        """The stored keys of the families in which no session's digest has changed since the last sync."""
        alike = Counter(
            (row["family_key"], row["family_size"])
            for key, row in self.last_seen.items()
            if "digest" in row and row["digest"] == self._digests.get(key)
        )
        return {key for (key, size), count in alike.items() if count == size}

    def _members(self, family: FileFamily) -> list[str]:
        """The ids of the family's sessions, and then those of the stored relatives that the file lacks."""
        own = [session.id for session in family.sessions]
        related = {relatives[0]: relatives for relatives in map(self._relatives.__getitem__, own)}
        return list(dict.fromkeys([*own, *(key for keys in related.values() for key in keys if self._is_stored(key))]))

    def _is_stored(self, key: str) -> bool:
        return key in self.outlines or key in self.changed

    def _batches(self, changed: Iterator[FileFamily]) -> Iterator[list[FileFamily]]:
        """Group the families into batches of about ``_ROWS_AT_ONCE`` rows.

        Two families of the file are one in the warehouse if Hermes has deleted the session that joined them. They go
        in different batches, so that the second is merged into the result of the first.
        """
        batch: list[FileFamily] = []
        rows, stored_families = 0, set[str]()
        for family in changed:
            own = {self._relatives[session.id][0] for session in family.sessions}
            if rows > _ROWS_AT_ONCE or not stored_families.isdisjoint(own):
                yield batch
                batch, rows, stored_families = [], 0, set()
            batch.append(family)
            rows += sum(len(session.entries) + 1 for session in family.sessions)
            stored_families |= own
        yield batch

    def _send(self, batch: Sequence[FileFamily]) -> None:
        members = [self._members(family) for family in batch]
        stored_ids = sorted({key for keys in members for key in keys if self._is_stored(key)})
        before = self.storage.load_messages(stored_ids, (session for family in batch for session in family.sessions))
        others = other_senders(self.connection, self.origin, stored_ids)
        merged = []
        for family, keys in zip(batch, members, strict=True):
            options = self._options([row["origin"] for key in keys for row in others.get(key, ())])
            keys = keys[: len(family.sessions)] if options.mirror else keys
            after = {key: before[key].copy() if key in before else StoredSession() for key in keys}
            updates = []
            for found in family.sessions:
                for name, prompt in self.listing.by_id[found.id].prompts.items():
                    found.row[name] = self._prompts.hash_of(prompt, redacts=options.text.redacts)
                if self.choices.content and "system_prompt_hash" not in self.listing.by_id[found.id].prompts:
                    found.row.pop("system_prompt_hash", None)
                seen = self.last_seen[found.id]
                updates.append(SessionUpdate(found, after[found.id], seen, others.get(found.id, ()), options))
            update_messages(updates, after)
            merged.append((family, updates, after))
        self.storage.load_spend(before)  # Only now, so that it is not in memory together with the file's messages.
        for family, updates, after in merged:
            update_rows_and_spend(updates, after)
            for key, session in after.items():
                if key not in before:  # ``settle_families`` corrects these two where relatives change them.
                    session.row |= row_of(root_id=self._roots[key], task_cost_usd=session.row.get("cost_usd"))
                if self.storage.write(session, before.get(key), redacts=updates[0].options.text.redacts):
                    self.changed.add(key)
                    self.first_origins.add(session.row["origin"])
                self._prompts.store_for(session.row)
            self._note_seen(family, updates)
        self.storage.writer.flush()

    def _options(self, other_origins: Sequence[str]) -> SyncOptions:
        """Choose the options for a family that ``other_origins`` have sent too.

        A mirror deletes nothing of such a family, and an origin without a price list uses that of another origin.
        """
        every = [self.choices, *map(self._choices_of, dict.fromkeys(other_origins))]
        text = TextPolicy.of(self.choices, every)
        return SyncOptions(
            text=text,
            pricing=next((it.pricing for it in every if it.pricing), None),
            mirror=self.mirror and not other_origins,
            now=self.reader.snapshot.taken.timestamp(),
            highest_id=self.reader.highest_id,
            was_deleted=self.reader.was_deleted,
            words_of=partial(self.storage.words_of, redacts=text.redacts),
        )

    def _note_seen(self, family: FileFamily, updates: Sequence[SessionUpdate]) -> None:
        older = [update.found for update in updates if update.verdict.is_older and not update.options.mirror]
        self.kept.update(session.id for session in older if not is_left_over(session.row))
        for update in updates:
            key, row = update.found.id, _NOTHING_SEEN | without(update.last_seen, (*_KEYS, "number"))
            if not older:  # An older file gets no keys, so that each sync reads it again and reports it as kept.
                row |= {"family_key": family.key, "family_size": len(updates), "digest": self._digests[key]}
            self.storage.writer.update(tables.last_seen, update.last_seen, row)
