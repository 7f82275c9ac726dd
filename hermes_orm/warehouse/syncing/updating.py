"""Brings one stored session's row and spend up to date, by the verdict of ``judging``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...facts.pricing import Pricing
from ...models import stored_tables as tables
from ...rules.lineage import LINEAGE_COLUMNS
from ...rules.spend import gains, ledger
from ...rules.spend.closed_days import Gained, continued_shares
from ...rules.spend.counters import Spend
from ...rules.spend.ledger import Checkpoint
from ...rules.spend.shares import Timeline
from ..privacy.policy import TextPolicy
from ..stored_rows import Cells, FileSession, StoredSession, is_left_over, only, without, without_nulls
from .judging import Verdict, Versions
from .recognising import Recognition, WordsOf
from .spend_rows import own_shares, own_usage, put_spend

REVISION = 4

# Hermes sets these back to NULL in normal use, as when a session is resumed. If any other cell becomes NULL in a
# session that was made anew, its value was lost, so the stored value stays.
_CLEARED = (
    *("ended_at", "end_reason", "handoff_state", "handoff_platform", "handoff_error"),
    *("compression_failure_cooldown_until", "compression_failure_error", "compression_recovery_deadline"),
    *("last_activity_description", "last_activity_provenance"),
)
# The warehouse maintains these cells itself. They never come from a file.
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


class MergeOutcome(NamedTuple):
    """What the update of a session's row needs to know of the file's messages, once those have left memory."""

    has_every_row: bool  # See ``Recognition.has_every_row``.
    new_summaries: int
    last_message_id: int | None


class SessionUpdate:
    """One session as the file has it, ``found``, beside the ``stored`` one.

    ``last_seen`` is this origin's row of ``hermes_last_seen``, which the update replaces. ``others`` are those of the
    other origins that have sent the session.
    """

    # ``family_update.merge_messages`` sets these two.
    recognition: Recognition
    verdict: Verdict
    _merged: MergeOutcome  # ``release_messages`` sets it.

    def __init__(
        self, found: FileSession, stored: StoredSession, last_seen: Cells, others: Sequence[Cells], options: SyncOptions
    ) -> None:
        self.found, self.stored, self.last_seen, self.options = found, stored, last_seen, options
        self.before, self._others = stored.row, others
        self.versions = Versions(found, stored, last_seen, others)

    @property
    def is_behind_others(self) -> bool:
        return self.verdict.is_behind_others

    @property
    def lacks_an_undo(self) -> bool:
        """Whether another origin can have undone a turn that this file still has in its history."""
        if "former_checkpoints" in self.before:  # That origin is gone, so only the record has its count of undos.
            return bool(self.before.get("rewind_count"))
        return any(row.get("rewind_count") for row in self._others)

    @property
    def checkpoint(self) -> Checkpoint:
        return self.verdict.checkpoint

    def counted_already(self) -> list[Spend]:
        return self.verdict.counted_already

    def release_messages(self) -> None:
        """Free the file's entries after the merge. In a long session, the stored spend needs their memory."""
        entries, known = self.found.entries, self.recognition.known
        self._merged = MergeOutcome(
            has_every_row=self.recognition.has_every_row,
            new_summaries=sum(entry.has_summary and entry.counts and entry not in known for entry in entries),
            last_message_id=max((entry.id for entry in entries), default=self.last_seen.get("last_message_id")),
        )
        self.found.entries = []
        del self.recognition

    def update(self, *, has_lost_relatives: bool) -> None:
        """Update the stored session's row and spend. Call this after ``release_messages``.

        Say that the warehouse has 1,700 tokens. A session is *whole* if the file has everything that was ever stored.

        Case            The file                                                      Its tokens   New total
        older           is a restored backup, with no new message                          1,000       1,700
        fresh           is sent as a mirror, which replaces what is stored                 1,000       1,000
        whole           has had one more turn                                              2,000       2,000
        not whole       is a backup from 1,000, and has had a turn since                   1,200       1,900
        behind others   is a clone from 1,000, whose title was billed afterwards           1,050       1,750

        A session that is not stored yet is fresh too. One that is older or behind others keeps its stored row.
        """
        found, stored, options = self.found, self.stored, self.options
        total = own_usage(stored)
        if self.verdict.is_older and not options.mirror:
            self._note_checkpoint(total, is_older=True)
            return
        is_fresh = options.mirror or not self.before
        is_whole = is_fresh or (self._merged.has_every_row and not self.verdict.has_fallen)
        usage = found.usage
        if not is_fresh:
            usage = ledger.add_up(total, self.counted_already(), found.usage, is_whole=is_whole)
        if not self.is_behind_others:
            self._update_row(is_whole=is_whole and usage is found.usage, has_lost_relatives=has_lost_relatives)
        elif "parent_id" in found.row and "parent_id" not in self.before:  # The other origin never saw the parent.
            stored.row = self.before | only(found.row, ("parent_session_id", *LINEAGE_COLUMNS))
        # An upgrade from revision 1 had to guess the shares. Work them out again, unless the file has lost rows.
        were_guessed = self.before.get("revision") == 1 and is_whole and not has_lost_relatives
        keeps_days = self.before and not self.verdict.is_older and not were_guessed
        earlier, gained = (own_shares(stored), self._gained(total, usage)) if keeps_days else ({}, None)
        put_spend(stored, usage, list(continued_shares(usage, found.timeline, earlier, gained)), options.pricing)
        found.timeline = Timeline()  # A long session's takes much memory, and has now served its purpose.
        self._note_seen(usage, starts_afresh=is_fresh, is_whole=is_whole)

    def _update_row(self, *, is_whole: bool, has_lost_relatives: bool) -> None:
        """Take the file's row if the session is whole. Otherwise fill its gaps from the stored row.

        There are gaps because Hermes makes a deleted session anew with almost no cells, and an import leaves some out.
        """
        found, before, text = self.found.row, self.before, self.options.text
        # A clone without news can be from before the session got its title or its end, so it clears no cell.
        may_be_stale = bool(self._others) and not self.verdict.has_news
        if before and is_left_over(found) and not self.options.mirror:
            row = dict(before)
        elif is_whole and not may_be_stale:
            row = text.applied(tables.sessions, found, before)
        else:
            kept = without(before, ("is_left_over", *(() if may_be_stale else _CLEARED)))
            kept = kept if text.keeps else text.applied(tables.sessions, kept)
            row = kept | text.applied(tables.sessions, found, before)
            if "began_at" in before and before["began_at"] < found.get("began_at", before["began_at"]):
                row |= only(before, ("began_at", "started_at"))
            if found.get("surface") == "unknown":
                row |= only(before, ("surface",))
        row |= only(before, _OF_THE_RECORD) or only(self.last_seen, ("origin", "hermes_id", "number"))
        row |= {
            "has_text": text.sends or (before.get("has_text", False) and (text.keeps or self._has_message_text())),
            "is_redacted": (text.redacts or not text.sends) and before.get("is_redacted", True),
            "revision": REVISION,
            "upgraded_until": before.get("upgraded_until") if has_lost_relatives else None,
            "last_active_at": found.get("last_active_at"),
        }
        if self._others:
            row |= only(before, ["profile"])  # Like its origin, a session's profile is that of the first to send it.
            row["rewind_count"] = _highest(before.get("rewind_count"), found.get("rewind_count"))
        if not is_whole:
            row["last_active_at"] = _highest(before.get("last_active_at"), found.get("last_active_at"))
        if not self._merged.has_every_row and "compaction_count" in before:
            row["compaction_count"] = before["compaction_count"] + self._merged.new_summaries
        self.stored.row = without_nulls(row)
        self._update_model_usage(is_whole=is_whole)

    def _has_message_text(self) -> bool:
        """A message that Hermes has lost keeps its text when ``content`` is turned off."""
        return any("text_key" in entry.cells for entry in self.stored.entries)

    def _update_model_usage(self, *, is_whole: bool) -> None:
        """Take the file's ``session_model_usage``. Unless the session is whole, also keep rows that the file lost."""
        stored = {tuple(map(row.get, _ROUTE)): row for row in self.stored.model_usage}
        text, found = self.options.text, self.found.model_usage
        rows = [text.applied(tables.model_usage, row, stored.pop(tuple(map(row.get, _ROUTE)), None)) for row in found]
        self.stored.model_usage = rows if is_whole else [*stored.values(), *rows]

    def _gained(self, total: list[Spend], usage: list[Spend]) -> Gained | None:
        """Decide when the session's new spend happened. Say that it was last active at 10:00, and is synced at 12:00.

        Case            The file                                           The new spend is dated
        new activity    has higher counters, and replies at 11:00          at the replies after 10:00
        no activity     has higher counters, as for a title billed late    at 12:00, so that no closed day changes
        no new spend    has the same counters                              not at all: the result is None

        In the last case the usage can still differ from the stored total, if a release has corrected a rule.
        """
        seen, last_active = self.last_seen, self.found.row.get("last_active_at", 0)
        if "checkpoints" in seen and "counters" not in seen:  # Revision 1 kept none, so only activity shows a gain.
            is_as_before = last_active <= seen.get("settled_at", last_active)
        else:
            is_as_before = usage == total or (seen.get("counters") == self.found.counters and usage is self.found.usage)
        after = max(seen.get("settled_at", 0), self.verdict.fork, self.verdict.copies_until)
        return None if is_as_before else Gained(after, last_active if last_active > after else self.options.now)

    def _note_checkpoint(self, total: list[Spend], *, is_older: bool = False, starts_afresh: bool = False) -> None:
        now = self.checkpoint._replace(
            is_older=is_older, beyond=gains.tokens_in(total) - gains.tokens_in(self.found.usage)
        )
        points = ledger.with_checkpoint([] if starts_afresh else self.verdict.earlier_checkpoints, now)
        self.last_seen = self.last_seen | {"checkpoints": ledger.to_json(points)}

    def _note_seen(self, total: list[Spend], *, starts_afresh: bool, is_whole: bool) -> None:
        found, earlier = self.found, {} if is_whole else self.last_seen
        self._note_checkpoint(total, starts_afresh=starts_afresh)
        activity = found.row.get("last_active_at"), found.row.get("began_at"), *(it.last_seen for it in found.usage)
        self.last_seen = without_nulls(
            self.last_seen
            | {
                "began_at": found.row.get("began_at", self.last_seen.get("began_at")),
                "counters": found.counters,
                "rewind_count": found.row.get("rewind_count"),
                "last_message_id": self._merged.last_message_id,
                "latest_message_at": _highest(earlier.get("latest_message_at"), self.verdict.latest_message_at),
                "settled_at": _highest(earlier.get("settled_at"), *activity),
            }
        )


def _highest(*values: float | None) -> float | None:
    return max((value for value in values if value is not None), default=None)
