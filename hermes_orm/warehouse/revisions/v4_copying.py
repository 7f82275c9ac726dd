"""Copies each origin's sessions of revision 3 into the one record of revision 4, merging messages as a sync does.

Spend is not worked out again. A session's shares are copied from the origin that counted. Where two clones had both
gone on, and so both counted, the second adds only its shares from after they parted.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial

from sqlalchemy import Connection

from ...facts.usage import spend_of
from ...models import stored_tables as tables
from ...rules import ledger
from ...rules.lineage import LINEAGE
from ...rules.sameness import Namesake
from ...rules.shares import Share
from ...rules.spend import Spend, tokens_of
from ..converting import short_id
from ..database.batches import chunks
from ..privacy.censor import Censor
from ..privacy.policy import TextPolicy
from ..rows import Cells, StoredSession, only, row_of, without
from ..sessions import PROMPT_KEYS, other_senders, relatives, store_prompt
from ..syncing.delegations import store_delegations
from ..syncing.families import add_up_family, merge_messages
from ..syncing.identifying import Identities
from ..syncing.lineage import OUTLINE, families, first_ancestors, settle_families
from ..syncing.spend_rows import own_usage, put_priced_spend, share_of
from ..syncing.storing import Storage
from ..syncing.updating import SessionUpdate, SyncOptions
from .v3_tables import DayTotals, OldSession, OldTables, new_row, seconds

_SESSIONS_AT_ONCE = 50
_KEEPS_TEXT = TextPolicy(sends=True, keeps=True, redacts=False)


class Copier:
    def __init__(self, connection: Connection, old: OldTables) -> None:
        self._connection, self._old, self._clones = connection, old, old.clones()
        self.counted_twice = DayTotals()
        self._with_spend: set[str] = set()  # The sessions that have the spend of an origin that counted.
        self._prompts: set[tuple[str, str]] = set()

    def copy_all(self) -> None:
        """Origins with fewer clones go first, so that most sessions are first stored as they counted."""
        clones = [origin for origin, _ in self._clones]
        for origin in sorted((row["origin"] for row in self._old.origins()), key=lambda it: (clones.count(it), it)):
            self._copy_origin(origin)

    def _copy_origin(self, origin: str) -> None:
        connection, rows = self._connection, self._old.session_rows(origin)
        namesakes = {
            short_id(key): Namesake(
                new_row(origin, row, str).get("began_at"), partial(self._old.message_times, origin, key)
            )
            for key, row in rows.items()
        }
        identities = Identities(connection, origin, namesakes)

        def id_of(key: str) -> str:
            return identities.id_of(short_id(key))

        by_id = {id_of(key): row for key, row in rows.items()}
        own = {key: new_row(origin, row, id_of) for key, row in by_id.items()}
        stored = relatives(connection, origin, OUTLINE)
        outlines = own | {key: row for key, row in stored.items() if "parent_id" in row or key not in own}
        roots = first_ancestors(outlines)
        sent = (row | {"hermes_id": identities.last_seen[key]["hermes_id"]} for key, row in own.items())
        censor = Censor.for_sync(connection, origin, sent)
        storage = Storage(connection, censor)
        for batch in _batches(families(outlines), by_id):
            members = [key for family in batch for key in family]
            old = {it.id: it for it in self._old.sessions(origin, [by_id[k] for k in members if k in by_id], id_of)}
            before, others = storage.load(members), other_senders(connection, origin, members)
            for family in batch:
                after = {key: before[key].copy() if key in before else StoredSession() for key in family}
                found = sorted((old[key] for key in family if key in old), key=lambda it: it.row["depth"])
                self._old.add_lost_results(found)
                options = SyncOptions(
                    _KEEPS_TEXT, None, False, 0, None, lambda _: False, partial(storage.words_of, redacts=False)
                )
                copies = [
                    _Copy(it, after[it.id], identities.last_seen[it.id], others.get(it.id, ()), options) for it in found
                ]
                self._merge(origin, copies, after)
                for key, session in after.items():
                    session.row = {"root_id": roots[key]} | session.row
                    storage.write(session, before.get(key), redacts=False)
                    self._copy_prompts(origin, session.row)
                for copy in copies:
                    storage.writer.update(tables.last_seen, copy.last_seen, without(copy.last_seen, ["number"]))
            storage.writer.flush()
        delegations = [
            without(row, ["session_id"]) | row_of(parent_session_id=id_of(row["session_id"]) or None)
            for row in self._old.delegations(origin)
        ]
        store_delegations(connection, origin, delegations, {None: _KEEPS_TEXT}, censor)
        settle_families(connection, origin)

    def _merge(self, origin: str, copies: Sequence[_Copy], stored: Mapping[str, StoredSession]) -> None:
        for copy in copies:
            copy.counted_origin = self._clones.get((origin, copy.found.old_row["id"]))
        merge_messages(copies, stored)
        for copy in copies:
            copy.put_row()
            if copy.found.id not in self._with_spend and (not copy.counted_origin or not copy.before):
                copy.replace_spend()
            elif not copy.counted_origin:
                copy.add_spend(self.counted_twice)
            if not copy.counted_origin:
                self._with_spend.add(copy.found.id)
            copy.note_last_sync()
        add_up_family(stored.values())

    def _copy_prompts(self, origin: str, session: Cells) -> None:
        for key in only(session, PROMPT_KEYS).values():
            if (session["origin"], key) not in self._prompts and (prompt := self._old.prompt(origin, key)) is not None:
                store_prompt(self._connection, session["origin"], prompt, key)
                self._prompts.add((session["origin"], key))


def _batches(related: Mapping[str, list[str]], own: Mapping[str, Cells]) -> Iterator[Sequence[list[str]]]:
    return chunks(list({related[key][0]: related[key] for key in own}.values()), _SESSIONS_AT_ONCE)


class _Copy(SessionUpdate):
    """One origin's version of a session, beside the record so far."""

    found: OldSession
    counted_origin: str | None = None  # If it was a clone, the origin that counted in its place.

    @cached_property
    def is_behind_others(self) -> bool:
        return bool(self.before and self.counted_origin)

    def put_row(self) -> None:
        """The version that counted gives the row, and any other only fills its gaps."""
        found, old, before = self.found.row, self.found.old_row, self.before
        is_first = bool(self.counted_origin) or found.get("last_active_at", 0) < before.get("last_active_at", 0)
        is_first = is_first and "is_left_over" not in before
        row = found | before if is_first else before | found
        if "is_left_over" not in found or (before and "is_left_over" not in before):
            row.pop("is_left_over", None)
        if "parent_id" in (lineage := before if "parent_id" in before else found):
            row |= only(lineage, LINEAGE)
        row |= only(before, ("origin", "number")) or only(self.last_seen, ("origin", "hermes_id", "number"))
        self.stored.row = row | {
            "origin": before.get("origin") or self.counted_origin or row["origin"],
            "has_text": bool(old.get("has_text") or before.get("has_text")),
            "is_redacted": False,
            "revision": max(old.get("revision", 1), before.get("revision", 1)),
        }
        if self.found.model_usage and not (is_first and self.stored.model_usage):
            self.stored.model_usage = self.found.model_usage

    def replace_spend(self) -> None:
        self._put_spend(self.found.usage, self.found.priced, self.found.shares)

    def add_spend(self, counted_twice: DayTotals) -> None:
        """Add its shares but for the earliest, which stand for what it has in common with the record."""
        found, stored = self.found, self.stored
        gains = {ledger.route_of(spend): spend for spend in ledger.gain(self.counted_already(), found.usage)}
        usage, priced = own_usage(stored), [spend_of(row) for row in stored.usage]
        shares = [[share_of(it) for it in stored.shares if it["id"] == row["id"]] for row in stored.usage]
        for own, spend, parts in zip(found.usage, found.priced, found.shares, strict=True):
            later = _latest_part(parts, gains.pop(ledger.route_of(own), None))
            for sign, some in ((1, parts), (-1, later)):
                for part in some:
                    counted_twice.add(part.time, sign * part.total_tokens, part.cost and sign * part.cost)
            if not later:
                continue
            counters = [sum(column) for column in zip(*(part.counters for part in later), strict=True)]
            cost = None if spend.cost is None else sum(part.cost or 0 for part in later)
            own_cost = (
                cost if spend.basis != "listed" else _part_of(own.cost, sum(tokens_of(counters)), sum(own.tokens))
            )
            usage.append(own._replace(counters=counters, cost=own_cost))
            priced.append(spend._replace(counters=counters, cost=cost))
            shares.append(later)
        self._put_spend(usage, priced, shares)

    def _put_spend(self, usage: Sequence[Spend], priced: Sequence[Spend], shares: Sequence[Sequence[Share]]) -> None:
        """A share had only the cost that counted. Where that was a list's, Hermes' own goes by the tokens."""
        own_shares = [
            [part._replace(cost=_part_of(own.cost, part.total_tokens, sum(own.tokens))) for part in parts]
            for own, parts in zip(usage, shares, strict=True)
        ]
        put_priced_spend(self.stored, usage, own_shares, priced, shares)

    def note_last_sync(self) -> None:
        """Write down what the origin last saw, as its next sync needs it."""
        found, old = self.found, self.found.old_row
        beyond = ledger.tokens_in(own_usage(self.stored)) - ledger.tokens_in(found.usage)
        points = [it._replace(beyond=beyond) for it in ledger.from_json(old.get("checkpoints")) or [self.checkpoint]]
        times = [entry.cells["timestamp"] for entry in found.entries if "timestamp" in entry.cells]
        self.last_seen |= row_of(
            **only(old, ("counters", "last_message_id", "rewind_count")),
            began_at=ledger.last_counted(points).started,
            checkpoints=ledger.to_json(points),
            latest_message_at=max(times, default=None),
            settled_at=old.get("settled_at", seconds(old.get("last_active"))),
        )


def _part_of(cost: float | None, tokens: int, all_tokens: int) -> float | None:
    return cost and cost * tokens / (all_tokens or 1)


def _latest_part(parts: Sequence[Share], gain: Spend | None) -> list[Share]:
    """The latest of some shares, as many as hold ``gain``. The earliest of those can be cut."""
    wanted, later = list(gain.counters) if gain else [], []
    for part in sorted(parts, key=lambda part: part.time or 0, reverse=True):
        if not any(wanted):
            break
        taken = list(map(min, part.counters, wanted))
        wanted = [rest - used for rest, used in zip(wanted, taken, strict=True)]
        cost = (
            part.cost if taken == list(part.counters) else _part_of(part.cost, sum(tokens_of(taken)), part.total_tokens)
        )
        later.append(Share(part.time, taken, cost))
    return later[::-1]
