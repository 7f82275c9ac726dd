"""Copies the sessions of revision 3 into the tables of revision 4, one origin after another, as if each were synced."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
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
from .v4_merging import VersionMerge
from .v4_totals import SessionKey

_FAMILIES_AT_ONCE = 50
_KEEPS_TEXT = TextPolicy(sends=True, keeps=True, redacts=False)


class Copier:
    """Copies all origins, with one call of ``copy_all``.

    A session has *diverged* if several of its versions counted, as when a chat was copied to a second host and
    continued on both. Merging those lowers the totals, because their shared past had counted twice. Afterwards,
    ``diverged_before`` names such sessions in the old tables and ``diverged_after`` in the new, so that the check of
    the totals can leave them out.

    With ``merges_only_clones``, diverged versions stay separate sessions. That is for hosts that row-level security
    keeps apart: a merged session would show one host's messages to another, and hide them from the host that sent them.
    """

    def __init__(self, connection: Connection, old: OldTables, *, merges_only_clones: bool) -> None:
        self._connection, self._old, self._merges_only_clones = connection, old, merges_only_clones
        self.diverged_after: set[SessionKey] = set()
        # For the id of each new session, the versions that counted and whose spend it now holds.
        self._spend_from: defaultdict[str, set[SessionKey]] = defaultdict(set)
        self._copied_prompts: set[tuple[str, str]] = set()

    @property
    def diverged_before(self) -> set[SessionKey]:
        return {old for _, key in self.diverged_after for old in self._spend_from[key]}

    def copy_all(self) -> None:
        """Origins with fewer clones go first, so that a version that counted is usually stored before its clones."""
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
        # Sessions are merged a family at a time. An origin that was copied earlier may know a parent that this one
        # had lost. So if the row that is already stored has a parent, that row decides the family.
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
                    VersionMerge(it, after[it.id], identities.last_seen[it.id], others.get(it.id, ()), options)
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

        self._copy_delegations(origin, id_of, censor)
        settle_families(connection, origin)

    def _copy_delegations(self, origin: str, id_of: Callable[[str], str], censor: Censor | None) -> None:
        delegations = [
            without(row, ["session_id"]) | row_of(parent_session_id=id_of(row["session_id"]) or None)
            for row in self._old.delegations(origin)
        ]
        policy = TextPolicy(sends=self._old.has_text(origin), keeps=True, redacts=False)
        store_delegations(self._connection, origin, delegations, {None: policy}, censor)

    def _identify(self, origin: str, old_rows: Mapping[str, Cells]) -> Identities:
        namesakes = {
            short_id(key): Namesake(
                new_row(origin, row, str).get("began_at"), partial(self._old.message_times, origin, key)
            )
            for key, row in old_rows.items()
        }

        def may_merge(old_id: str, stored_id: str) -> bool:
            counted = self._old.clones.get((origin, old_id), origin), old_id
            return not self._merges_only_clones or counted in self._spend_from[stored_id]

        return _RestrictedIdentities(self._connection, origin, namesakes, may_merge)

    def _merge(self, versions: Sequence[VersionMerge], stored: Mapping[str, StoredSession]) -> None:
        merge_messages(versions, stored)
        for version in versions:
            version.put_row()
            self._merge_spend(version)
            version.note_last_sync()
        add_up_family(stored.values())

    def _merge_spend(self, version: VersionMerge) -> None:
        """Give the session the spend of each version that counted, and never the same version's twice.

        A clone can be copied before the version that counted in its place. Its spend then stands in until that
        version comes and replaces it. A clone that comes afterwards adds nothing.
        """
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


class _RestrictedIdentities(Identities):
    """Identifies sessions as a sync does, but matches a stored session only if ``may_merge`` allows it."""

    def __init__(
        self, connection: Connection, origin: str, found: Mapping[str, Namesake], may_merge: Callable[[str, str], bool]
    ) -> None:
        self._may_merge = may_merge
        super().__init__(connection, origin, found)

    def _namesakes(self, keys: Sequence[str]) -> dict[str, list[tuple[str, Namesake]]]:
        return {
            key: [(stored_id, stored) for stored_id, stored in namesakes if self._may_merge(key, stored_id)]
            for key, namesakes in super()._namesakes(keys).items()
        }


def _options(storage: Storage) -> SyncOptions:
    """Return the options of a sync that keeps text and costs as they are.

    The old tables do not say which messages Hermes had deleted, so ``was_deleted`` always answers no.
    """
    return SyncOptions(
        text=_KEEPS_TEXT,
        pricing=None,
        mirror=False,
        now=0,
        highest_id=None,
        was_deleted=lambda _: False,
        words_of=partial(storage.words_of, redacts=False),
    )
