"""Merges one origin's version of a session into the record. Messages merge as in a sync; this does the rest.

Spend is not worked out again: a session's shares are copied from the origin that counted. Where two clones had both
gone on, both counted, and their shared past twice. Then the second adds only its shares from after they parted.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ...facts.usage_rows import spend_of
from ...models import stored_tables as tables
from ...rules.lineage import LINEAGE
from ...rules.spend import ledger
from ...rules.spend.counters import Spend
from ..privacy.columns import columns_with_words
from ..stored_rows import Cells, StoredSession, is_left_over, only, row_of, without
from ..syncing.spend_rows import own_usage, put_priced_spend, share_of
from ..syncing.updating import SessionUpdate, SyncOptions
from .v3_spend import OldSpend
from .v3_tables import OldSession, seconds


class Version(SessionUpdate):
    """``found`` is what one origin had stored of a session, and ``stored`` the record of the origins before it."""

    found: OldSession

    def __init__(
        self, found: OldSession, stored: StoredSession, last_seen: Cells, others: Sequence[Cells], options: SyncOptions
    ) -> None:
        self._old_points = ledger.from_json(found.old_row.get("checkpoints"))
        self._had_messages = bool(stored.entries)
        if others:  # Either origin can be the one whose sync saw the moment at which the two parted.
            times = {entry.sent.timestamp() for entry in stored.entries if entry.sent}
            in_common = [point for point in self._old_points[:-1] if point.until in times]
            others = [*others, {"checkpoints": ledger.to_json(in_common)}]
        super().__init__(found, stored, last_seen, others, options)

    @cached_property
    def is_behind_others(self) -> bool:
        return bool(self.before) and self.found.is_clone

    def put_row(self) -> None:
        """The latest version that counted gives the session's row. Any other only fills its gaps."""
        found, before, old = self.found.row, self.before, self.found.old_row
        is_latest = not self.found.is_clone and found.get("last_active_at", 0) >= before.get("last_active_at", 0)
        leads = not before or (is_left_over(before) if is_left_over(before) != is_left_over(found) else is_latest)
        first, second = (found, before) if leads else (before, found)
        row = without(second, ["is_left_over"]) | first
        if second.get("has_text") and not first.get("has_text"):  # The first has ``model_config`` without its words.
            row |= only(second, columns_with_words(tables.sessions))
        if "parent_id" in (with_parent := before if "parent_id" in before else found):
            row |= only(with_parent, LINEAGE)
        if earlier_starts := [it for it in (found, before) if not is_left_over(it) and "began_at" in it]:
            row |= only(min(earlier_starts, key=lambda it: it["began_at"]), ("began_at", "started_at"))
        row |= only(before or self.last_seen, ("hermes_id", "number"))
        self.stored.row = row | {
            "origin": before.get("origin", self.found.counted_origin),
            "has_text": bool(found.get("has_text") or before.get("has_text")),
            "is_redacted": False,
            "revision": max(old.get("revision", 1), before.get("revision", 1)),
        }
        if self.found.model_usage and (leads or not self.stored.model_usage):
            self.stored.model_usage = self.found.model_usage

    def replace_spend(self) -> None:
        self._put_spend(self.found.spend)

    def add_spend(self) -> None:
        """Add its latest shares. The earlier ones stand for what it has in common with the record."""
        rows = self._stored_spend()
        places = {ledger.route_of(row.own): place for place, row in enumerate(rows)}
        gains = {ledger.route_of(gain): gain for gain in ledger.gain(self._spend_in_common(), self.found.usage)}
        for whole in self.found.spend:
            route = ledger.route_of(whole.own)
            if route not in gains or not (more := whole.latest(gains.pop(route))).shares:
                continue
            if route in places:
                row = rows[places[route]]
                (own,), (priced,) = ledger.plus([row.own], [more.own]), ledger.plus([row.priced], [more.priced])
                shares = sorted([*row.shares, *more.shares], key=lambda share: share.time or 0)
                rows[places[route]] = OldSpend(own, priced, shares)
            else:
                rows.append(more)
        self._put_spend(rows)

    def _spend_in_common(self) -> list[Spend]:
        """Of a session that left only usage behind, no message shows where two versions part. Only more is new."""
        is_only_usage = is_left_over(self.found.row) and not self.found.entries
        was_only_usage = is_left_over(self.before) and not self._had_messages
        return own_usage(self.stored) if is_only_usage or was_only_usage else self.counted_already()

    def _stored_spend(self) -> list[OldSpend]:
        stored = self.stored
        return [
            OldSpend(own, spend_of(row), [share_of(share) for share in stored.shares if share["id"] == row["id"]])
            for own, row in zip(own_usage(stored), stored.usage, strict=True)
        ]

    def _put_spend(self, rows: Sequence[OldSpend]) -> None:
        own, own_shares = [row.own for row in rows], [row.own_shares for row in rows]
        put_priced_spend(self.stored, own, own_shares, [row.priced for row in rows], [row.shares for row in rows])

    def note_last_sync(self) -> None:
        """Write down what the origin last saw, as its next sync needs it."""
        found, old = self.found, self.found.old_row
        beyond = ledger.tokens_in(own_usage(self.stored)) - ledger.tokens_in(found.usage)
        points = [point._replace(beyond=beyond) for point in self._old_points or [self.checkpoint]]
        times = [entry.cells["timestamp"] for entry in found.entries if "timestamp" in entry.cells]
        self.last_seen |= row_of(
            **only(old, ("counters", "last_message_id", "rewind_count")),
            began_at=ledger.last_counted(points).started,
            checkpoints=ledger.to_json(points),
            latest_message_at=max(times, default=None),
            settled_at=old.get("settled_at", seconds(old.get("last_active"))),
        )
