"""Judges how one session of the file stands to the stored one, and brings that one's row and spend up to date."""

from __future__ import annotations

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from ...facts.pricing import Pricing
from ...models import stored_tables as tables
from ...rules import ledger
from ...rules.ledger import Checkpoint, Evidence
from ...rules.lineage import LINEAGE
from ...rules.spend import COUNTERS, TOKENS, Spend
from ...rules.times import to_datetime
from ..privacy.policy import TextPolicy
from ..rows import Cells, Entry, FileSession, Kind, StoredSession, is_left_over, only, seconds, without, without_nulls
from .closed_days import Gained, continued_shares
from .recognising import Recognition, WordsOf
from .spend_rows import own_shares, own_usage, put_spend

REVISION = 4

# Hermes clears these in its ordinary course. Where it has made a session anew, any other NULL is a loss.
_CLEARED = (
    *("ended_at", "end_reason", "handoff_state", "handoff_platform", "handoff_error"),
    *("compression_failure_cooldown_until", "compression_failure_error", "compression_recovery_deadline"),
    *("last_activity_description", "last_activity_provenance"),
)
# These belong to the stored record, and no file has them.
_OF_THE_RECORD = ("origin", "hermes_id", "number", "root_id", "former_checkpoints", "task_cost_usd", "is_redacted")
_ROUTE = ("model", "billing_provider", "billing_base_url", "billing_mode", "task")  # The key of Hermes' rows of usage.


@dataclass(frozen=True)
class SyncOptions:
    """How one family is to be stored, and what is known of the file that it comes from."""

    text: TextPolicy
    pricing: Pricing | None
    mirror: bool
    now: float
    highest_id: int | None  # The highest id that the file has given to a message.
    was_deleted: Callable[[int], bool]
    words_of: WordsOf


class SessionUpdate:
    """One session as the file has it, ``found``, beside the ``stored`` one.

    ``last_seen`` is this origin's row of ``hermes_last_seen``, which the update replaces. ``others`` are those of the
    other origins that have sent the session.
    """

    recognition: Recognition

    def __init__(
        self, found: FileSession, stored: StoredSession, last_seen: Cells, others: Sequence[Cells], options: SyncOptions
    ) -> None:
        self.found, self.stored, self.last_seen, self.options = found, stored, last_seen, options
        self.before, self._others = stored.row, others
        self._own_points = ledger.from_json(last_seen.get("checkpoints"))
        self._other_points = [
            point
            for cell in (self.before.get("former_checkpoints"), *(row.get("checkpoints") for row in others))
            for point in ledger.from_json(cell)
        ]
        self._earliest_stored = min((entry.sent for entry in stored.entries if entry.sent), default=None)
        self._counters: list[int] = json.loads(found.counters or "[]")

    @property
    def new_calls(self) -> int | None:
        """How many model calls it has made since the last sync. If its count has fallen, that began again."""
        latest = next((row["counters"] for row in (self.last_seen, *reversed(self._others)) if "counters" in row), "[]")
        calls, earlier = next(iter(self._counters), 0), next(iter(json.loads(latest)), 0)
        if not calls and latest != self.found.counters:
            return None  # It has spent tokens, and does not count its calls.
        return calls - earlier if calls >= earlier else calls

    @cached_property
    def _has_fallen(self) -> bool:
        """Whether Hermes' own counters are lower than this origin last saw. A corrected rule does not lower those."""
        if not self._own_points:
            return False
        if "counters" in self.last_seen:
            earlier = json.loads(self.last_seen["counters"])
            return any(now < then for now, then in zip(self._counters, earlier, strict=False))
        # Revision 1 kept only its own total, which it reckoned like this.
        own, main, others = (self._counters[group * len(COUNTERS) :] for group in range(3))
        tokens = sum(max(own[place], main[place]) + others[place] for place in range(1, 1 + len(TOKENS)))
        return tokens < ledger.tokens_in(self._own_points[-1].usage)

    @cached_property
    def _going_on(self) -> list[Entry]:
        """The file's new messages. An old backup can have unknown ones too, which were lost before the first sync."""
        entries, known, upgraded = self.found.entries, self.recognition.known, self.before.get("upgraded_until")
        last_known = max((entry.id for entry in entries if entry in known and entry.was_said), default=None)
        latest, last_id = to_datetime(self.last_seen.get("latest_message_at")), self.last_seen.get("last_message_id")

        def is_new(entry: Entry) -> bool:
            if entry.sent is None or (upgraded and entry.sent.timestamp() <= upgraded):
                return False
            follows_known = last_known is None or entry.id > last_known
            if self._own_points:  # Where the clock was set back, only its id shows that a row is new.
                return latest is None or entry.sent >= latest or (follows_known and entry.id > (last_id or entry.id))
            if last_known is None:
                return self._earliest_stored is None or entry.sent >= self._earliest_stored
            return follows_known

        return [entry for entry in entries if entry.was_said and entry not in known and is_new(entry)]

    @cached_property
    def is_older(self) -> bool:
        """Whether the file is behind what this origin has sent, and has not gone on, as after restoring a backup."""
        seen, highest_id = self.last_seen, self.options.highest_id
        if not self._own_points or (self._going_on and not self.options.mirror):
            return False
        if self._has_fallen:
            return True
        # Deleting a row never takes its id back.
        lacks_rows = highest_id is not None and highest_id < seen.get("last_message_id", 0)
        lacks_undo = self.found.row.get("rewind_count", 0) < seen.get("rewind_count", 0) and self.recognition.is_plain
        return seen.get("counters") == self.found.counters and (lacks_rows or lacks_undo)

    @cached_property
    def is_behind_others(self) -> bool:
        """Whether another origin has sent a later state, and this file has nothing new to say: it is an idle clone."""
        undos_seen = (self.last_seen if self._own_points else self.before).get("rewind_count", 0)
        if not self._other_points or self._going_on or self.found.row.get("rewind_count", 0) > undos_seen:
            return False
        until = max([self._evidence.fork, *(point.until for point in self._own_points)])
        reached = until, sum(self.checkpoint.main)
        return any((point.until, sum(point.main)) > reached for point in self._other_points)

    @property
    def lacks_an_undo(self) -> bool:
        return bool(self._others) and self.found.row.get("rewind_count", 0) < self.before.get("rewind_count", 0)

    @cached_property
    def _own_entries(self) -> list[tuple[Entry, Entry]]:
        """The file's rows that count in this session, each with the stored row, whose time is the one first seen."""
        known = self.recognition.known
        pairs = ((entry, known.get(entry, entry)) for entry in self.found.entries if entry.counts)
        return [(entry, kept) for entry, kept in pairs if kept.session == self.found.id and kept.counts]

    @cached_property
    def _evidence(self) -> Evidence:
        going_on, last_id = set(self._going_on), self.last_seen.get("last_message_id", 0)
        shared = (kept for entry, kept in self._own_entries if entry not in going_on and kept.was_said)
        return Evidence(
            went_on=bool(going_on),
            new_replies=sum(entry.is_reply for entry in going_on),
            reuses_ids=any(entry.id <= last_id for entry in going_on),
            shared={entry.sent.timestamp() for entry in shared if entry.sent},
            replies=[entry.sent.timestamp() for entry in self.stored.entries if entry.is_reply and entry.sent],
            was_deleted=self.options.was_deleted,
        )

    @cached_property
    def checkpoint(self) -> Checkpoint:
        said = ((kept.sent, entry.id) for entry, kept in self._own_entries if entry.kind is Kind.HISTORY and kept.sent)
        sent, until_id = max(said, default=(None, None))
        # A checkpoint's start is rounded, as earlier revisions stored it. A left-over session has none of its own.
        started = to_datetime(self.found.row.get("began_at"))
        earlier = self._own_points or self._other_points
        start = earlier[-1].started if is_left_over(self.found.row) and earlier else seconds(started)
        return Checkpoint(start, sent.timestamp() if sent else 0, self.found.usage, until_id=until_id)

    def weigh(self) -> None:
        """Draw all conclusions from the stored messages, before the merge changes them."""
        _ = self.checkpoint, self.is_older, self.is_behind_others, self.before and self._evidence

    def counted_already(self) -> list[Spend]:
        return ledger.counted_already(self._own_points, self._other_points, self.checkpoint, self._evidence)

    def update(self, *, has_lost_relatives: bool) -> None:
        """Call it after the merge of the messages."""
        found, stored, options = self.found, self.stored, self.options
        total = own_usage(stored)
        if self.is_older and not options.mirror:
            self._note_checkpoint(total, is_older=True)
            return
        is_fresh = options.mirror or not self.before
        is_whole = is_fresh or (self.recognition.is_plain and not self._has_fallen)
        usage = found.usage
        if not is_fresh:
            usage = ledger.add_up(total, self.counted_already(), found.usage, is_whole=is_whole)
        if not self.is_behind_others:
            self.update_row(is_whole=is_whole and usage is found.usage, has_lost_relatives=has_lost_relatives)
        elif "parent_id" in found.row and "parent_id" not in self.before:  # The other origin never saw the parent.
            stored.row = self.before | only(found.row, ("parent_session_id", *LINEAGE))
        # Shares that an upgrade from revision 1 guessed give way to the file's, unless it has lost rows.
        were_guessed = self.before.get("revision") == 1 and is_whole and not has_lost_relatives
        keeps_days = self.before and not self.is_older and not were_guessed
        earlier, gained = (own_shares(stored), self._gained(total, usage)) if keeps_days else ({}, None)
        put_spend(stored, usage, list(continued_shares(usage, found.timeline, earlier, gained)), options.pricing)
        self.note_seen(usage, starts_afresh=is_fresh, is_whole=is_whole)

    def update_row(self, *, is_whole: bool, has_lost_relatives: bool) -> None:
        """Hermes makes a deleted session anew with next to nothing, and an import leaves columns out."""
        found, before, text = self.found.row, self.before, self.options.text
        if before and is_left_over(found) and not self.options.mirror:
            row = dict(before)
        elif is_whole:
            row = text.applied(tables.sessions, found, before)
        else:
            kept = without(before, (*_CLEARED, "is_left_over"))
            kept = kept if text.keeps else text.applied(tables.sessions, kept)
            row = kept | text.applied(tables.sessions, found, before)
            if "began_at" in before and before["began_at"] < found.get("began_at", before["began_at"]):
                row |= only(before, ("began_at", "started_at"))
            if found.get("surface") == "unknown":
                row |= only(before, ("surface",))
        row |= only(before, _OF_THE_RECORD) or only(self.last_seen, ("origin", "hermes_id", "number"))
        row |= {
            "has_text": text.sends or (text.keeps and before.get("has_text", False)),
            "is_redacted": (text.redacts or not text.sends) and before.get("is_redacted", True),
            "revision": REVISION,
            "upgraded_until": before.get("upgraded_until") if has_lost_relatives else None,
            "last_active_at": found.get("last_active_at"),
        }
        if self._others:
            row["rewind_count"] = _highest(before.get("rewind_count"), found.get("rewind_count"))
        if not is_whole:
            row["last_active_at"] = _highest(before.get("last_active_at"), found.get("last_active_at"))
        if not self.recognition.is_plain and "compaction_count" in before:
            new = (entry for entry in self.found.entries if entry.counts and entry not in self.recognition.known)
            row["compaction_count"] = before["compaction_count"] + sum(entry.has_summary for entry in new)
        self.stored.row = without_nulls(row)
        self._update_model_usage(is_whole=is_whole)

    def _update_model_usage(self, *, is_whole: bool) -> None:
        """Hermes' own rows of usage, after those that it has lost."""
        stored = {tuple(map(row.get, _ROUTE)): row for row in self.stored.model_usage}
        text, found = self.options.text, self.found.model_usage
        rows = [text.applied(tables.model_usage, row, stored.pop(tuple(map(row.get, _ROUTE)), None)) for row in found]
        self.stored.model_usage = rows if is_whole else [*stored.values(), *rows]

    def _gained(self, total: list[Spend], usage: list[Spend]) -> Gained | None:
        """When it spent what it has gained, or None if only a rule can have changed its usage."""
        seen, last_active = self.last_seen, self.found.row.get("last_active_at", 0)
        if self._own_points and "counters" not in seen:  # Revision 1 kept none, so only later activity shows a gain.
            is_as_before = last_active <= seen.get("settled_at", last_active)
        else:
            is_as_before = usage == total or (seen.get("counters") == self.found.counters and usage is self.found.usage)
        after = max(seen.get("settled_at", 0), self._evidence.fork)
        return None if is_as_before else Gained(after, last_active if last_active > after else self.options.now)

    def _note_checkpoint(self, total: list[Spend], *, is_older: bool = False, starts_afresh: bool = False) -> None:
        now = self.checkpoint._replace(
            is_older=is_older, beyond=ledger.tokens_in(total) - ledger.tokens_in(self.found.usage)
        )
        points = ledger.with_checkpoint([] if starts_afresh else self._own_points, now)
        self.last_seen = self.last_seen | {"checkpoints": ledger.to_json(points)}

    def note_seen(self, total: list[Spend], *, starts_afresh: bool, is_whole: bool) -> None:
        found, earlier = self.found, {} if is_whole else self.last_seen
        self._note_checkpoint(total, starts_afresh=starts_afresh)
        activity = found.row.get("last_active_at"), found.row.get("began_at"), *(it.last_seen for it in found.usage)
        times = (kept.cells.get("timestamp") for _, kept in self._own_entries)
        self.last_seen = without_nulls(
            self.last_seen
            | {
                "began_at": found.row.get("began_at", self.last_seen.get("began_at")),
                "counters": found.counters,
                "rewind_count": found.row.get("rewind_count"),
                "last_message_id": max((entry.id for entry in found.entries), default=None),
                "latest_message_at": _highest(earlier.get("latest_message_at"), *times),
                "settled_at": _highest(earlier.get("settled_at"), *activity),
            }
        )


def _highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)
