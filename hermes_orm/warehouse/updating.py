"""Brings the stored rows of one family up to date with the file: its messages, its sessions, and what they spent."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property

from ..facts.pricing import Pricing
from ..facts.usage import spend_of, totals
from ..rules.spend import COUNTERS, TOKENS, Spend
from ..rules.times import to_datetime
from . import tables
from .adding_up import Checkpoint, Story, add_up, read_checkpoints, with_checkpoint
from .closed_days import Spending, settled_at, share_out
from .fitting import Fitting
from .merging import Merge, entries_of, put_entries
from .recognising import Recognition
from .rows import Cells, Entry, FileSession, SessionRows, is_left_over, seconds, without, without_nulls
from .usage_rows import share_among_turns, share_rows, usage_rows

REVISION = 3

# Hermes clears these in its ordinary course. Where it has made a session anew, any other NULL is a loss.
_CLEARED = (
    *("ended", "ended_at", "end_reason", "duration", "handoff_state", "handoff_platform", "handoff_error"),
    *("compression_failure_cooldown_until", "compression_failure_error", "compression_recovery_deadline"),
    *("last_activity_description", "last_activity_provenance"),
)
_ROUTE = ("model", "billing_provider", "billing_base_url", "billing_mode", "task")  # The key of Hermes' rows of usage.


@dataclass(frozen=True)
class Terms:
    """What holds for a whole sync."""

    fitting: Fitting
    pricing: Pricing | None
    mirror: bool
    now: float
    highest_id: int | None  # The highest id that the file has given to a message.


def update_family(family: Sequence[FileSession], stored: dict[str, SessionRows], terms: Terms) -> set[str]:
    """Change ``stored``, which has the family's sessions and their lost relatives, without changing any row in place.

    Return the sessions that are older in the file than in the warehouse, and so were kept as they were.
    """
    before = {key: rows[tables.sessions][0] for key, rows in stored.items() if rows[tables.sessions]}
    lineage = before | {s.id: s.row for s in family if not s.is_left_over or s.id not in before}
    entries = {key: entries_of(key, rows) for key, rows in stored.items()}
    has_lost_relatives = len(stored) > len(family)
    if has_lost_relatives:
        _ignore_copies_of_earlier_revisions(family, before, entries)
    seen = Recognition(family, [entry for own in entries.values() for entry in own])
    sessions = [_Session(found, stored[found.id], entries[found.id], seen, terms) for found in family]
    for session in sessions:
        if not seen.is_plain and seen.has_unknown(session.found):
            seen.by_words(session.found, _ranks(session.found.id, lineage), session.new_calls)
    older = {session.found.id for session in sessions if session.is_older}
    if terms.mirror:
        entries, seen, older = {key: [] for key in stored}, Recognition(family, []), set()
    conversations = {key: row.get("conversation_id", key) for key, row in lineage.items()}
    Merge(entries, conversations, seen, older, terms.fitting).add(family)
    for session in sessions:
        session.update(entries[session.found.id], has_lost_relatives=has_lost_relatives)
    put_entries(entries, stored)
    for rows in stored.values():
        rows[tables.sessions] = [rows[tables.sessions][0] | {"message_count": len(rows[tables.messages])}]
    replies = {session.found.id: session.replies for session in sessions if session.found.id not in older}
    share_among_turns(stored, entries, replies, terms.pricing)
    return {session.found.id for session in sessions if session.found.id in older and not session.found.is_left_over}


def _ranks(key: str, lineage: dict[str, Cells]) -> dict[str, int]:
    """A session and its ancestors in the family, each with a number that is higher than its parent's."""
    ranks: dict[str, int] = {}
    while key in lineage and key not in ranks:
        ranks[key], key = -len(ranks), lineage[key].get("parent_id", key)
    return ranks


def _ignore_copies_of_earlier_revisions(
    family: Sequence[FileSession], before: dict[str, Cells], entries: dict[str, list[Entry]]
) -> None:
    """Revisions 1 and 2 noted no copies. A message that is older than their last sync, and was not kept, was one."""
    for session in family:
        if until := before.get(session.id, {}).get("upgraded_until"):
            kept = {(entry.sent, entry.role) for entry in entries[session.id]}
            for entry in session.entries:
                is_counted = entry.table is tables.messages or entry.calls or entry.turn is not None
                if is_counted and entry.sent and entry.sent <= until and (entry.sent, entry.role) not in kept:
                    entry.table, entry.calls, entry.turn = None, (), None


class _Session:
    """One session as the file has it, ``found``, beside its stored ``rows`` and ``entries``."""

    def __init__(
        self, found: FileSession, rows: SessionRows, entries: list[Entry], seen: Recognition, terms: Terms
    ) -> None:
        self.found, self._rows, self._seen, self._terms = found, rows, seen, terms
        self._before: Cells = next(iter(rows[tables.sessions]), {})
        self._stored_until = max((entry.sent for entry in entries if entry.sent), default=None)
        self._latest_in_history = _latest(entry for entry in entries if entry.table is tables.messages)
        self._counters: list[int] = json.loads(found.row["counters"]) or [0] * 3 * len(COUNTERS)
        self.replies: Sequence[float] = found.replies

    @property
    def new_calls(self) -> int | None:
        """How many model calls it has made since the last sync. If its count has fallen, that began again."""
        calls, earlier = self._counters[0], next(iter(json.loads(self._before.get("counters", "[]"))), 0)
        if not calls and self._before.get("counters") != self.found.row["counters"]:
            return None  # It has spent tokens, and does not count its calls.
        return calls - earlier if calls >= earlier else calls

    @cached_property
    def _has_fallen(self) -> bool:
        """Whether Hermes' own counters are lower than at the last sync. A corrected rule does not lower those."""
        if "counters" in self._before:
            earlier = json.loads(self._before["counters"])
            return any(now < then for now, then in zip(self._counters, earlier, strict=False))
        # Revision 1 kept only its own total, which it reckoned like this.
        own, main, others = (self._counters[group * len(COUNTERS) :] for group in range(3))
        tokens = sum(max(own[place], main[place]) + others[place] for place in range(1, 1 + len(TOKENS)))
        return bool(tokens < self._before.get("total_tokens", 0))

    @cached_property
    def _going_on(self) -> list[Entry]:
        """The file's messages that come after all that the warehouse has seen."""
        upgraded, latest = self._before.get("upgraded_until"), self._stored_until
        return [
            entry
            for entry in self.found.entries
            if (entry.table is tables.messages or entry.is_undone) and entry not in self._seen.known and entry.sent
            if not (latest and entry.sent < latest) and not (upgraded and entry.sent <= upgraded)
        ]

    @cached_property
    def is_older(self) -> bool:
        """Whether the file is behind the warehouse, and has not gone on. Deleting a row never takes its id back."""
        before, row, highest_id = self._before, self.found.row, self._terms.highest_id
        if not before or (self._going_on and not self._terms.mirror):
            return False
        if self._has_fallen:
            return True
        lacks_rows = highest_id is not None and highest_id < before.get("last_message_id", 0)
        lacks_an_undo = row.get("rewind_count", 0) < before.get("rewind_count", 0) and self._seen.is_plain
        return before.get("counters") == row["counters"] and (lacks_rows or lacks_an_undo)

    def update(self, entries: Sequence[Entry], *, has_lost_relatives: bool) -> None:
        """``entries`` are its messages after the merge."""
        found, before, rows, mirror = self.found, self._before, self._rows, self._terms.mirror
        total = [spend_of(row, stored_cost=True) for row in rows[tables.usage]]
        usage, checkpoints = found.usage, None
        is_plain = mirror or not before or (self._seen.is_plain and not self._has_fallen)
        if before and not mirror:
            usage, checkpoints = self._add_up(total, entries, is_plain=is_plain)
            if self.is_older:
                rows[tables.sessions] = [before | {"checkpoints": checkpoints}]
                return
        if not is_plain:
            self.replies = self._replies(entries)
        row = self._own_row(is_whole=is_plain and usage is found.usage)
        last_active, was_active = found.last_active, before.get("last_active")
        if not is_plain and was_active and was_active > (to_datetime(last_active or 0) or was_active):
            last_active = seconds(was_active)
        started = found.started if row.get("started") == found.row.get("started") else seconds(row.get("started"))
        spending = Spending(usage, self.replies, started, last_active)
        # Shares that an upgrade from revision 1 guessed give way to the file's, unless it has lost rows.
        keeps_days = before and not self.is_older and ("counters" in before or not is_plain or has_lost_relatives)
        since = self._gained_since(total, usage, to_datetime(last_active)) if keeps_days else None
        priced, parts = share_out(
            spending, rows[tables.shares] if keeps_days else [], since, self._terms.now, self._terms.pricing
        )
        rows[tables.usage], rows[tables.shares] = usage_rows(usage, priced, started), share_rows(priced, parts)
        rows[tables.model_usage] = self._model_usage(is_whole=usage is found.usage)
        settled = max(settled_at(spending) or 0, 0 if is_plain else before.get("settled_at", 0)) or None
        row |= {
            "checkpoints": checkpoints,
            "settled_at": settled,
            "last_message_id": max((entry.id for entry in found.entries), default=None),
            "upgraded_until": before.get("upgraded_until") if has_lost_relatives else None,
            "has_text": self._terms.fitting.content,
            "revision": REVISION,
            "fingerprint": before.get("fingerprint", ""),
        }
        if not is_left_over(row):
            row |= totals(priced) | {"last_active": to_datetime(last_active)}
            # The cost of its task changes with other sessions, and is brought up to date after them all.
            row["task_cost_usd"] = (before or row).get("task_cost_usd")
        if not is_plain and "compaction_count" in before:
            new = (entry for entry in found.entries if entry.counts and entry not in self._seen.known)
            row["compaction_count"] = before["compaction_count"] + sum(entry.has_summary for entry in new)
        rows[tables.sessions] = [without_nulls(row)]

    def _add_up(
        self, total: list[Spend], entries: Sequence[Entry], *, is_plain: bool
    ) -> tuple[list[Spend], str | None]:
        before, known, going_on = self._before, self._seen.known, set(self._going_on)
        first = Checkpoint(seconds(before.get("started")), self._latest_in_history, total)
        earlier = read_checkpoints(before["checkpoints"]) if "checkpoints" in before else [first]
        own = [known.get(entry, entry) for entry in self.found.entries if entry.counts]
        own = [entry for entry in own if entry.session == self.found.id and entry.counts]
        until = _latest(entry for entry in own if entry.table is tables.messages)
        started = earlier[-1].started if self.found.is_left_over else seconds(self.found.row.get("started"))
        now = Checkpoint(started, until, self.found.usage, self.is_older)
        shared = [
            entry for entry in own if entry not in going_on and (entry.table is tables.messages or entry.is_undone)
        ]
        story = Story(
            went_on=bool(going_on),
            new_replies=sum(entry.is_reply for entry in going_on),
            reuses_ids=any(entry.id <= before.get("last_message_id", 0) for entry in going_on),
            shared={entry.sent.timestamp() for entry in shared if entry.sent},
            replies=[entry.sent.timestamp() for entry in entries if entry.is_reply and entry.sent],
        )
        usage = total if self.is_older else add_up(total, earlier, now, story, is_plain=is_plain)
        if earlier == [first] == [now]:  # That follows from the stored rows, and need not be stored again.
            return usage, None
        return usage, with_checkpoint(earlier, now)

    def _replies(self, entries: Sequence[Entry]) -> list[float]:
        """The times of its replies: exactly the file's where that has the same rows, and else the stored ones."""
        exact = {to_datetime(time): time for time in self.found.replies}
        return sorted(exact.get(e.sent) or seconds(e.sent) or 0 for e in entries if e.is_reply)

    def _own_row(self, *, is_whole: bool) -> Cells:
        """Hermes makes a deleted session anew with next to nothing, and an import leaves columns out."""
        found, before = self.found.row, self._before
        if self.found.is_left_over and not self._terms.mirror:
            return self._terms.fitting.as_chosen(tables.sessions, before) | found
        if is_whole:
            return dict(found)
        row = self._terms.fitting.as_chosen(tables.sessions, without(before, _CLEARED)) | found
        if "started" in before and before["started"] < found.get("started", before["started"]):
            row |= {"started": before["started"], "started_at": before.get("started_at")}
            row["duration"] = (row["ended"] - row["started"]).total_seconds() if "duration" in row else None
        if found.get("source") == "unknown":
            row["source"] = before.get("source", "unknown")
        return row

    def _gained_since(self, total: list[Spend], usage: list[Spend], last_active: datetime | None) -> float | None:
        """The time after which it spent what it has gained, or None if only rules or prices can have changed."""
        before = self._before
        if "counters" in before:
            is_as_before = before["counters"] == self.found.row["counters"] and usage is self.found.usage
            return None if is_as_before or usage == total else before.get("settled_at", 0)
        # Revision 1 kept no counters, so only later activity shows that it went on.
        earlier = before.get("last_active")
        return seconds(earlier) if earlier and last_active and earlier < last_active else None

    def _model_usage(self, *, is_whole: bool) -> list[Cells]:
        """Hermes' own rows of usage, after those that it has lost."""
        routes = {tuple(map(row.get, _ROUTE)) for row in self.found.model_usage}
        stored = [] if is_whole else self._rows[tables.model_usage]
        return [row for row in stored if tuple(map(row.get, _ROUTE)) not in routes] + self.found.model_usage


def _latest(entries: Iterable[Entry]) -> float:
    return max((entry.sent.timestamp() for entry in entries if entry.sent), default=0)
