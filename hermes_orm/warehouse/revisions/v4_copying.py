"""Copies the sessions of revision 3 into the tables of revision 4, one origin after another, as if each were synced."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import partial

from sqlalchemy import Connection

from ...models import stored_tables as tables
from ...rules.sameness import Namesake
from ..converting import short_id
from ..database.batches import chunks
from ..privacy.censor import Censor
from ..privacy.policy import TextPolicy
from ..stored_rows import Cells, StoredSession, only, row_of, without
from ..stored_sessions import PROMPT_KEYS, other_senders, relatives, store_prompt
from ..syncing.delegations import store_delegations
from ..syncing.family_update import add_up_family, merge_messages
from ..syncing.identifying import Identities
from ..syncing.kept_lineage import OUTLINE, families, first_ancestors, settle_families
from ..syncing.storing import Storage
from ..syncing.updating import SyncOptions
from .v3_tables import OldTables, new_row
from .v4_totals import SessionKey
from .v4_versions import Version

_FAMILIES_AT_ONCE = 50
_KEEPS_TEXT = TextPolicy(sends=True, keeps=True, redacts=False)


class Copier:
    """Call ``copy_all`` once. Then ``diverged_before`` and ``diverged_after`` name the sessions that had counted under
    several origins, in the old tables and in the new. Only their totals can have moved.
    """

    def __init__(self, connection: Connection, old: OldTables) -> None:
        self._connection, self._old = connection, old
        self.diverged_after: set[SessionKey] = set()
        # For each new session, the old ones that counted, and whose spend it has from them or from their clones.
        self._spend_from: defaultdict[str, set[SessionKey]] = defaultdict(set)
        self._copied_prompts: set[tuple[str, str]] = set()

    @property
    def diverged_before(self) -> set[SessionKey]:
        return {old for _, key in self.diverged_after for old in self._spend_from[key]}

    def copy_all(self) -> None:
        """Origins with fewer clones go first, so that most sessions are first stored as they counted."""
        clones = Counter(origin for origin, _ in self._old.clones)
        for origin in sorted((row["origin"] for row in self._old.origins()), key=lambda it: (clones[it], it)):
            self._copy_origin(origin)

    def _copy_origin(self, origin: str) -> None:
        connection, old_rows = self._connection, self._old.session_rows(origin)
        identities = self._identify(origin, old_rows)

        def id_of(old_id: str) -> str:
            return identities.id_of(short_id(old_id))

        old_rows = {id_of(key): row for key, row in old_rows.items()}
        rows = {key: new_row(origin, row, id_of) for key, row in old_rows.items()}
        stored = relatives(connection, origin, OUTLINE)
        outlines = rows | {key: row for key, row in stored.items() if "parent_id" in row or key not in rows}
        roots, family_of = first_ancestors(outlines), families(outlines)
        sent = (row | {"hermes_id": identities.last_seen[key]["hermes_id"]} for key, row in rows.items())
        censor = Censor.for_sync(connection, origin, sent)
        storage = Storage(connection, censor)
        options = _options(storage)

        each_family_once = {family_of[key][0]: family_of[key] for key in rows}
        for batch in chunks(list(each_family_once.values()), _FAMILIES_AT_ONCE):
            members = [key for family in batch for key in family]
            old = self._old.sessions(origin, [old_rows[key] for key in members if key in rows], id_of)
            before, others = storage.load(members), other_senders(connection, origin, members)
            for family in batch:
                after = {key: before[key].copy() if key in before else StoredSession() for key in family}
                found = sorted((old[key] for key in family if key in old), key=lambda it: it.row["depth"])
                self._old.add_lost_results(found)
                versions = [
                    Version(it, after[it.id], identities.last_seen[it.id], others.get(it.id, ()), options)
                    for it in found
                ]
                self._merge(versions, after)
                for key, session in after.items():
                    session.row = {"root_id": roots[key]} | session.row
                    storage.write(session, before.get(key), redacts=False)
                    self._copy_prompts(origin, session.row)
                for version in versions:
                    storage.writer.update(tables.last_seen, version.last_seen, without(version.last_seen, ["number"]))
            storage.writer.flush()

        delegations = [
            without(row, ["session_id"]) | row_of(parent_session_id=id_of(row["session_id"]) or None)
            for row in self._old.delegations(origin)
        ]
        policy = TextPolicy(sends=self._old.has_text(origin), keeps=True, redacts=False)
        store_delegations(connection, origin, delegations, {None: policy}, censor)
        settle_families(connection, origin)

    def _identify(self, origin: str, old_rows: Mapping[str, Cells]) -> Identities:
        namesakes = {
            short_id(key): Namesake(
                new_row(origin, row, str).get("began_at"), partial(self._old.message_times, origin, key)
            )
            for key, row in old_rows.items()
        }
        return Identities(self._connection, origin, namesakes)

    def _merge(self, versions: Sequence[Version], stored: Mapping[str, StoredSession]) -> None:
        merge_messages(versions, stored)
        for version in versions:
            version.put_row()
            self._merge_spend(version)
            version.note_last_sync()
        add_up_family(stored.values())

    def _merge_spend(self, version: Version) -> None:
        """A clone's spend stands in for that of the version which counted, until that one comes and replaces it."""
        found = version.found
        sources, counted = self._spend_from[found.id], (found.counted_origin, found.old_row["id"])
        if found.is_clone and counted in sources:
            return
        sources.add(counted)
        if len(sources) == 1:
            version.replace_spend()
        else:
            version.add_spend()
            self.diverged_after.add((version.stored.row["origin"], found.id))

    def _copy_prompts(self, origin: str, session: Cells) -> None:
        for key in only(session, PROMPT_KEYS).values():
            place = session["origin"], key
            if place not in self._copied_prompts and (prompt := self._old.prompt(origin, key)) is not None:
                store_prompt(self._connection, session["origin"], prompt, key)
                self._copied_prompts.add(place)


def _options(storage: Storage) -> SyncOptions:
    """The old tables cannot tell which ids Hermes had given out or deleted."""
    return SyncOptions(
        text=_KEEPS_TEXT,
        pricing=None,
        mirror=False,
        now=0,
        highest_id=None,
        was_deleted=lambda _: False,
        words_of=partial(storage.words_of, redacts=False),
    )
