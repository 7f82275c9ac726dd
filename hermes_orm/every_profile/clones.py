"""Merges the differing versions of a session as a sync would: it keeps all their messages, and counts each cost once.

Say that a chat of two turns was cloned, and that each clone then had one more. The merged session has four turns. Its
spend is that of the first version, plus what the second has spent since they diverged. ``rules.spend`` decides how much
that is and on which days it falls, as it does for a sync.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..facts.usage_rows import spend_of
from ..models import fact_tables
from ..rules.content import plain_text, split_summary
from ..rules.records import SessionRecords
from ..rules.rows import SAME_WRITE_SECONDS
from ..rules.spend import gains, ledger
from ..rules.spend.closed_days import Gained, continued_shares
from ..rules.spend.counters import Spend
from ..rules.spend.ledger import Checkpoint, Evidence
from ..rules.spend.shares import Share, Timeline
from ..rules.unix_times import valid_seconds
from .identities import SessionVersion, UniqueSession
from .profile import ID_STEP, Profile

# A tool result is recognised by its call's id. Its text is not read, because results make up most of a file.
_MESSAGE_CELLS = """
    rowid, id, timestamp, role, _compressed_summary,
    CASE WHEN role IS NOT 'tool' THEN content END, tool_call_id, tool_calls
"""


class MessageVersion(NamedTuple):
    """A message as one profile has it. The rules record flags only for unusual rows; other rows get the defaults."""

    profile: Profile
    rowid: int
    sent: float | None
    role: str
    content_hash: int
    has_summary: bool
    is_copy: bool = False
    is_undone: bool = False
    in_history: bool = True

    @property
    def was_said(self) -> bool:
        """Whether the message was really sent, even if it was undone later. A copy of another row was not."""
        return self.in_history or (self.is_undone and not self.is_copy)

    @property
    def is_reply(self) -> bool:
        return self.was_said and self.role == "assistant"

    @property
    def is_left_out(self) -> bool:
        return self.is_undone or self.is_copy


@dataclass(eq=False)
class MergedMessage:
    """One message of a merged session. Its first version gives its id and time, and ``chosen`` gives the rest."""

    versions: list[MessageVersion]
    chosen: MessageVersion

    @property
    def id(self) -> int:
        return self.versions[0].profile.number * ID_STEP + self.versions[0].rowid

    @property
    def sent(self) -> float | None:
        return self.versions[0].sent

    def add(self, version: MessageVersion, *, is_newest: bool) -> None:
        """Add a version, and choose it if it is better than the one chosen so far.

        A version that is undone or a copy is better, because its profile knows more: it has seen the undo, or still has
        the original row. Otherwise the version from the newest session is better.
        """
        self.versions.append(version)
        if version.sent == self.sent and (version.is_left_out, is_newest) > (self.chosen.is_left_out, False):
            self.chosen = version


KnownMessages = Mapping[
    MessageVersion, MergedMessage
]  # Maps a version's messages to the same ones in earlier versions.


@dataclass
class MergedSession:
    """A session whose versions differ, merged by calling ``add`` for each.

    ``usage`` has Hermes' own costs, before any price list. ``shares`` has a list for each row of ``usage``.
    """

    unique: UniqueSession
    chosen: SessionVersion  # The newest version, whose facts are copied.
    cells: dict[str, Any] = field(default_factory=dict)  # The merged row of ``sessions``.
    messages: list[MergedMessage] = field(default_factory=list)
    usage: list[Spend] = field(default_factory=list)
    shares: list[list[Share]] = field(default_factory=list)
    last_active: float | None = None
    compaction_count: int = 0
    _checkpoints: list[Checkpoint] = field(default_factory=list)

    @property
    def with_parent(self) -> SessionVersion:
        """The version that gives the session its place in its family. Some profiles may have pruned the parent."""
        return next((it for it in (self.chosen, *self.unique.versions) if it.parent is not None), self.chosen)

    def add(self, version: SessionVersion, records: SessionRecords) -> None:
        own = _messages_of(version, records)
        known = _recognise(own, self.messages)
        evidence, now = self._evidence(version, own, known), _checkpoint(version, own, known)
        self._add_spend(now, evidence, records, is_whole=len(known) == len(self.messages))

        is_newest = self._add_row(version, now, evidence)
        for message in own:
            if merged := known.get(message):
                merged.add(message, is_newest=is_newest)
            else:
                self.messages.append(MergedMessage([message], message))

        new_summaries = sum(message.has_summary and message not in known for message in own)
        self.compaction_count += min(new_summaries, records.activity.compaction_count)
        self.last_active = max(filter(None, (self.last_active, records.activity.last_active_at)), default=None)
        self._checkpoints.append(now._replace(beyond=gains.tokens_in(self.usage) - gains.tokens_in(now.usage)))

    def _evidence(self, version: SessionVersion, own: Sequence[MessageVersion], known: KnownMessages) -> Evidence:
        said = [message for message in own if message.was_said and message.sent]
        last_known = max((message.rowid for message in said if message in known), default=-ID_STEP)
        new = [message for message in said if message.rowid > last_known]
        shared = (known.get(message, message).sent for message in said if message.rowid <= last_known)
        return Evidence(
            went_on=bool(new),
            new_replies=sum(message.is_reply for message in new),
            reuses_ids=False,
            shared=set(filter(None, shared)),
            replies=[message.sent for message in self.messages if message.chosen.is_reply and message.sent],
            was_deleted=version.profile.was_deleted,
            order=[message.sent for message in self.messages if message.chosen.was_said and message.sent],
        )

    def _add_row(self, version: SessionVersion, now: Checkpoint, evidence: Evidence) -> bool:
        """Return whether this version is the newest so far and, if it is, take its row of ``sessions``.

        It is the newest if it has new messages or more undos, or if no earlier version got further.
        """
        cells, reached = version.cells(), (evidence.fork, sum(now.main))
        undos, earlier_undos = _undos_in(cells), _undos_in(self.cells)
        has_new_activity = evidence.went_on or undos > earlier_undos
        is_newest = has_new_activity or all((point.until, sum(point.main)) <= reached for point in self._checkpoints)
        if is_newest and version.started is not None:
            # A version without new activity may have been cloned before the session got its title or its end. So its
            # NULL cells must not clear those that an earlier version has.
            self.chosen, self.cells = version, cells if has_new_activity else self.cells | cells
            if earlier_undos > undos:
                self.cells["rewind_count"] = earlier_undos
        return is_newest

    def _add_spend(self, now: Checkpoint, evidence: Evidence, records: SessionRecords, *, is_whole: bool) -> None:
        """Add the version's new spend. ``is_whole`` says that it has every message of the earlier versions."""
        usage, gained = now.usage, None
        if self._checkpoints:
            counted = ledger.counted_already([], self._checkpoints, now, evidence)
            usage = ledger.add_up(self.usage, counted, now.usage, is_whole=is_whole)
            if usage != self.usage:
                gained = Gained(evidence.fork, max(records.activity.last_active_at or 0, evidence.fork))
        earlier: defaultdict[object, list[Share]] = defaultdict(list)
        for spend, parts in zip(self.usage, self.shares, strict=True):
            earlier[gains.route_of(spend)] += parts
        timeline = Timeline(records.replies, records.compactions, now.started)
        self.usage, self.shares = usage, list(continued_shares(usage, timeline, earlier, gained))


def merge(sessions: Iterable[UniqueSession]) -> list[MergedSession]:
    """Merge each session whose versions differ. The work goes by profile, so that each is read only once."""
    merged = [MergedSession(it, it.versions[0]) for it in sessions if len(it.distinct_versions) > 1]
    by_profile: defaultdict[Profile, list[tuple[MergedSession, SessionVersion]]] = defaultdict(list)
    for session in merged:
        for version in session.unique.distinct_versions:
            by_profile[version.profile].append((session, version))
    for profile in sorted(by_profile, key=lambda profile: profile.number):
        records = profile.records({version.key for _, version in by_profile[profile]})
        for session, version in by_profile[profile]:
            session.add(version, records[version.key])
    return merged


def _undos_in(cells: Mapping[str, Any]) -> int:
    return count if isinstance(count := cells.get("rewind_count"), int) else 0


def _messages_of(version: SessionVersion, records: SessionRecords) -> list[MessageVersion]:
    flags = {record.id: (record.is_copy, record.is_undone, record.in_history) for record in records.messages}

    def message(rowid: int, key: object, sent: object, role: str, flagged: object, *words: Any) -> MessageVersion:
        has_summary, _ = split_summary(role, plain_text(words[0]), flagged)
        return MessageVersion(
            version.profile, rowid, valid_seconds(sent), role, hash(words), has_summary, *flags.get(key, ())
        )

    return sorted((message(*row) for row in version.select(_MESSAGE_CELLS, "messages")), key=lambda it: it.rowid)


def _checkpoint(version: SessionVersion, own: Sequence[MessageVersion], known: KnownMessages) -> Checkpoint:
    names = fact_tables.usage.c.keys()
    rows = version.select(", ".join(names), fact_tables.usage.name)
    usage = [spend_of(dict(zip(names, row, strict=True))) for row in rows]
    # Drop a price list's costs. Its rates can depend on the time, so ``totals`` prices the shares after the merge.
    usage = [spend._replace(cost=None, basis="unknown") if spend.basis == "listed" else spend for spend in usage]
    # Find the version's last message. An undone one counts here, because the counters still hold what it spent.
    said = ((known.get(it, it).sent or 0, it.rowid) for it in reversed(own) if it.was_said and it.sent)
    until, until_id = next(said, (0, None))
    return Checkpoint(version.started, until, usage, until_id=until_id)


def _recognise(own: Sequence[MessageVersion], earlier: Sequence[MergedMessage]) -> KnownMessages:
    """Find which of a version's messages the earlier versions have too.

    Most match by time and role. Hermes can also rewrite a session's rows with new times. So the remaining messages are
    compared in order, by role and text, for as long as they match and look like such a rewrite.
    """
    by_time: defaultdict[object, deque[MergedMessage]] = defaultdict(deque)
    for merged in earlier:
        by_time[merged.sent, merged.chosen.role].append(merged)
    known = {message: waiting.popleft() for message in own if (waiting := by_time[message.sent, message.role])}

    found = set(known.values())
    ours, theirs = [it for it in own if it not in known], [it for it in earlier if it not in found]
    for message, merged, *at_once in zip(ours, theirs, _written_at_once(ours), _written_at_once(theirs), strict=False):
        if (message.role, message.content_hash) != (merged.chosen.role, merged.chosen.content_hash) or not any(at_once):
            break
        known[message] = merged
    return known


def _written_at_once(messages: Sequence[MessageVersion | MergedMessage]) -> Iterator[bool]:
    """Yield for each message whether a neighbour has nearly the same time, as when Hermes rewrites rows in bulk."""
    times = [message.sent or 0 for message in messages]
    for place, time in enumerate(times):
        neighbours = times[max(place - 1, 0) : place] + times[place + 1 : place + 2]
        yield any(abs(time - other) < SAME_WRITE_SECONDS for other in neighbours)
