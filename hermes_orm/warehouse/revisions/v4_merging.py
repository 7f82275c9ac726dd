"""Merges one origin's version of a session into the new tables.

The sync's own code merges the messages. This module merges the session's row and its spend.

Spend is not worked out again, because the totals of past days must not change. The shares of the version that counted
are copied. If a second version counted too, it adds only what it spent after the two diverged:

    Version   Monday   Tuesday   Wednesday
    laptop     1,000       700               It comes first, and is copied whole.
    server     1,000                   300   It was cloned on Monday evening, so it adds only the 300.
    merged     1,000       700         300   The old tables gave 2,000 for Monday.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from ...facts.usage_rows import spend_of
from ...models import stored_tables as tables
from ...rules.lineage import LINEAGE_COLUMNS
from ...rules.sameness import is_same_moment
from ...rules.spend import gains, ledger
from ...rules.spend.counters import Spend
from ..privacy.columns import columns_with_words
from ..stored_rows import Cells, StoredSession, is_left_over, only, row_of, without
from ..syncing.spend_rows import own_usage, put_priced_spend, share_of
from ..syncing.updating import SessionUpdate, SyncOptions
from .v3_spend import OldSpend
from .v3_tables import OldSession, seconds


class VersionMerge(SessionUpdate):
    """``found`` is one origin's version of a session. ``stored`` is the merge of the versions copied before it."""

    found: OldSession

    def __init__(
        self, found: OldSession, stored: StoredSession, last_seen: Cells, others: Sequence[Cells], options: SyncOptions
    ) -> None:
        self._old_points = ledger.from_json(found.old_row.get("checkpoints"))
        self._had_messages = bool(stored.entries)
        self._others_points = [point for row in others for point in ledger.from_json(row.get("checkpoints"))]
        super().__init__(found, stored, last_seen, others, options)

    @cached_property
    def is_behind_others(self) -> bool:
        return bool(self.before) and self.found.is_clone

    def put_row(self) -> None:
        """Take the session's row from the better of the two versions. The other only fills the NULL cells."""
        found, before, old = self.found.row, self.before, self.found.old_row
        is_better = self._has_better_row()
        first, second = (found, before) if is_better else (before, found)
        row = without(second, ["is_left_over"]) | first
        if second.get("has_text") and not first.get("has_text"):
            # Filling NULLs is not enough here: without text, ``model_config`` is not NULL but stripped of its words.
            row |= only(second, columns_with_words(tables.sessions))
        if "parent_id" in (with_parent := before if "parent_id" in before else found):
            row |= only(with_parent, LINEAGE_COLUMNS)
        if earlier_starts := [it for it in (found, before) if not is_left_over(it) and "began_at" in it]:
            row |= only(min(earlier_starts, key=lambda it: it["began_at"]), ("began_at", "started_at"))
        row |= only(before or self.last_seen, ("hermes_id", "number"))
        self.stored.row = row | {
            "origin": before.get("origin", self.found.counted_origin),
            "has_text": bool(found.get("has_text") or before.get("has_text")),
            "is_redacted": False,
            "revision": max(old.get("revision", 1), before.get("revision", 1)),
        }
        if self.found.model_usage and (is_better or not self.stored.model_usage):
            self.stored.model_usage = self.found.model_usage

    def _has_better_row(self) -> bool:
        """Whether this version's row is better than the stored one.

        A real row beats the placeholder of a left-over session, whose own row Hermes had deleted. Of two real rows,
        this version's wins if it counted and its last activity is no earlier.
        """
        found, before = self.found.row, self.before
        if not before:
            return True
        if is_left_over(before) != is_left_over(found):
            return is_left_over(before)
        return not self.found.is_clone and found.get("last_active_at", 0) >= before.get("last_active_at", 0)

    def replace_spend(self) -> None:
        self._put_spend(self.found.spend)

    def add_spend(self) -> None:
        """Add this version's spend, except for the part that it has in common with the stored version."""
        spend, additions = self.found.spend, []
        # If a chat continues after its session was deleted, Hermes recreates the session with a later start. If the
        # stored version knows only that later start, all that this version spent before that start is new.
        stored_start: float = self.before.get("began_at", 0)
        start: float = self.found.row.get("began_at", stored_start)
        if start < stored_start and not is_same_moment(start, stored_start):
            additions += [row.before(stored_start) for row in spend]
            spend = [row.since(stored_start) for row in spend]
        gained = gains.gain(self._spend_in_common(spend, max(start, stored_start)), [row.own for row in spend])
        by_route = {gains.route_of(gain): gain for gain in gained}
        for row in spend:
            if gain := by_route.pop(gains.route_of(row.own), None):
                additions.append(row.latest(gain))
        self._put_spend(_added_by_route(self._stored_spend(), additions))

    def _spend_in_common(self, spend: Sequence[OldSpend], start: float) -> list[Spend]:
        """Return the part of ``spend`` from before the two versions diverged. ``spend`` begins at ``start``."""
        said = {entry: entry.sent.timestamp() for entry in self.found.entries if entry.was_said and entry.sent}
        last_common_at = max((time for entry, time in said.items() if entry in self.recognition.known), default=0)
        first_own_at = min((time for time in said.values() if time > last_common_at), default=None)
        if first_own_at is None or (is_left_over(self.before) and not self._had_messages):
            # No message shows that this version diverged, so only what exceeds the stored total can be new.
            return own_usage(self.stored)
        # A checkpoint has the exact counters that a sync saw. Hermes resets the counters when it recreates a session,
        # so only checkpoints that began at ``start`` can be compared with ``spend``.
        at_last_common = [
            point.usage
            for point in (*self._old_points, *self._others_points)
            if point.until == last_common_at and is_same_moment(point.started, start)
        ]
        if at_last_common:
            return max(at_last_common, key=gains.tokens_in)
        # Revision 2 kept no checkpoints, and revision 3 only the last few. The shares are the next best record: they
        # are exact if this origin was synced just before it diverged, and otherwise an estimate.
        return [row.before(first_own_at).own for row in spend]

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
        """Fill in the origin's row of ``hermes_last_seen``, against which its next sync measures new spend."""
        found, old = self.found, self.found.old_row
        beyond = gains.tokens_in(own_usage(self.stored)) - gains.tokens_in(found.usage)
        points = [point._replace(beyond=beyond) for point in self._old_points or [self.checkpoint]]
        times = [entry.cells["timestamp"] for entry in found.entries if "timestamp" in entry.cells]
        self.last_seen |= row_of(
            **only(old, ("counters", "last_message_id", "rewind_count")),
            began_at=ledger.last_counted(points).started,
            checkpoints=ledger.to_json(points),
            latest_message_at=max(times, default=None),
            settled_at=old.get("settled_at", seconds(old.get("last_active"))),
        )


def _added_by_route(stored: Sequence[OldSpend], additions: Sequence[OldSpend]) -> list[OldSpend]:
    """Add each addition to the stored row of the same model, provider and task, or else make it a new row."""
    rows = list(stored)
    places = {gains.route_of(row.own): place for place, row in enumerate(rows)}
    for more in (addition for addition in additions if addition.shares):
        place = places.setdefault(gains.route_of(more.own), len(rows))
        if place == len(rows):
            rows.append(more)
            continue
        row = rows[place]
        (own,), (priced,) = gains.plus([row.own], [more.own]), gains.plus([row.priced], [more.priced])
        rows[place] = OldSpend(own, priced, sorted([*row.shares, *more.shares], key=lambda share: share.time or 0))
    return rows
