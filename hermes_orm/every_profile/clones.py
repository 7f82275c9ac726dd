"""Makes one session of clones that differ, as syncing them in turn would: the messages of all, and their spend once."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from ..facts.usage_rows import spend_of
from ..models import fact_tables
from ..rules.records import SessionRecords
from ..rules.rows import SAME_WRITE_SECONDS
from ..rules.spend import ledger
from ..rules.spend.counters import Spend
from ..rules.spend.ledger import Checkpoint, Evidence
from ..rules.spend.shares import Timeline
from ..rules.unix_times import valid_seconds
from .identities import HeldSession, Identity
from .profile import ID_STEP, Profile

_ORDINARY = False, False, True  # A message without a record is no copy, is not undone, and is in the history.


class HeldMessage(NamedTuple):
    """A message as one profile holds it."""

    profile: Profile
    rowid: int
    sent: float | None
    role: str
    words: int  # A hash.
    is_copy: bool
    is_undone: bool
    in_history: bool

    @property
    def was_said(self) -> bool:
        return self.in_history or (self.is_undone and not self.is_copy)

    @property
    def is_reply(self) -> bool:
        return self.was_said and self.role == "assistant"


@dataclass(eq=False)
class MergedMessage:
    """It has the id and the time that its first holder gives it, and the cells and flags of the ``chosen`` one."""

    holders: list[HeldMessage]
    chosen: HeldMessage

    @property
    def id(self) -> int:
        return self.holders[0].profile.number * ID_STEP + self.holders[0].rowid

    @property
    def sent(self) -> float | None:
        return self.holders[0].sent


class Gain(NamedTuple):
    """What one clone has spent beyond the earlier ones, on the calls of its ``timeline`` that came ``after``."""

    usage: list[Spend]
    timeline: Timeline
    after: float | None


@dataclass
class MergedSession:
    identity: Identity
    chosen: HeldSession  # The clone whose row of ``sessions`` is shown: the last that is not behind the others.
    messages: list[MergedMessage] = field(default_factory=list)
    usage: list[Spend] = field(default_factory=list)
    gains: list[Gain] = field(default_factory=list)
    last_active: float | None = None
    compaction_count: int = 0
    _checkpoints: list[Checkpoint] = field(default_factory=list)
    _undos: int = 0

    @property
    def with_parent(self) -> HeldSession:
        """The clone that gives its place in its family. Some may have pruned its parent."""
        return next((held for held in (self.chosen, *self.identity.holders) if held.parent is not None), self.chosen)

    def add(self, held: HeldSession, records: SessionRecords) -> None:
        own = _messages_of(held, records)
        known = _recognise(own, self.messages)
        evidence = self._evidence(held, own, known)
        now = _checkpoint(held, own, known)
        self._add_spend(now, evidence, Timeline(records.replies, records.compactions, held.started))

        undos = sum(message.is_undone for message in own)
        reached = evidence.fork, sum(now.main)
        is_behind = any((point.until, sum(point.main)) > reached for point in self._checkpoints)
        leads = evidence.went_on or undos > self._undos or not is_behind
        if leads and held.started is not None:
            self.chosen = held
        for message in own:
            if merged := known.get(message):
                merged.holders.append(message)
                # One clone can have seen an undo that the other missed, or still have the row that this one copies.
                told, was_told = (it.is_undone or it.is_copy for it in (message, merged.chosen))
                if message.sent == merged.sent and (told > was_told or (leads and told == was_told)):
                    merged.chosen = message
            else:
                self.messages.append(MergedMessage([message], message))
        self._checkpoints.append(now._replace(beyond=ledger.tokens_in(self.usage) - ledger.tokens_in(now.usage)))
        self._undos = max(self._undos, undos)
        self.last_active = max(filter(None, (self.last_active, records.activity.last_active_at)), default=None)
        self.compaction_count = max(self.compaction_count, records.activity.compaction_count)

    def _evidence(
        self, held: HeldSession, own: Sequence[HeldMessage], known: dict[HeldMessage, MergedMessage]
    ) -> Evidence:
        said = [message for message in own if message.was_said and message.sent]
        last_known = max((message.rowid for message in said if message in known), default=-ID_STEP)
        new = [message for message in said if message.rowid > last_known]
        shared = (known[message].sent if message in known else message.sent for message in said[: len(said) - len(new)])
        return Evidence(
            went_on=bool(new),
            new_replies=sum(message.is_reply for message in new),
            reuses_ids=False,
            shared=set(filter(None, shared)),
            replies=[message.sent for message in self.messages if message.chosen.is_reply and message.sent],
            was_deleted=held.profile.was_deleted,
        )

    def _add_spend(self, now: Checkpoint, evidence: Evidence, timeline: Timeline) -> None:
        if not self._checkpoints:
            self.usage, self.gains = now.usage, [Gain(now.usage, timeline, None)]
            return
        gained = ledger.gain(ledger.counted_already([], self._checkpoints, now, evidence), now.usage)
        self.usage = ledger.plus(self.usage, gained)
        self.gains.append(Gain(gained, timeline, evidence.fork))


def merge(identities: Iterable[Identity]) -> list[MergedSession]:
    """Merge each session that several profiles hold, unless all but the first only repeat it."""
    merged = [MergedSession(it, it.holders[0]) for it in identities if len(it.distinct_holders) > 1]
    by_profile: defaultdict[Profile, list[tuple[MergedSession, HeldSession]]] = defaultdict(list)
    for session in merged:
        for held in session.identity.distinct_holders:
            by_profile[held.profile].append((session, held))
    for profile in sorted(by_profile, key=lambda profile: profile.number):
        records = profile.records({held.key for _, held in by_profile[profile]})
        for session, held in by_profile[profile]:
            session.add(held, records[held.key])
    return merged


def _messages_of(held: HeldSession, records: SessionRecords) -> list[HeldMessage]:
    unusual = {record.id: (record.is_copy, record.is_undone, record.in_history) for record in records.messages}
    # A result is told by its call's id, since the text of results is most of a file.
    columns = "rowid, id, timestamp, role, CASE WHEN role IS NOT 'tool' THEN content END, tool_call_id, tool_calls"
    return [
        HeldMessage(held.profile, rowid, valid_seconds(sent), role, hash(tuple(words)), *unusual.get(key, _ORDINARY))
        for rowid, key, sent, role, *words in sorted(held.select(columns, "messages"), key=lambda row: row[0])
    ]


def _checkpoint(held: HeldSession, own: Sequence[HeldMessage], known: dict[HeldMessage, MergedMessage]) -> Checkpoint:
    names = fact_tables.usage.c.keys()
    usage = [spend_of(dict(zip(names, row, strict=True))) for row in held.select(", ".join(names), "hermes_orm_usage")]
    said = (((known.get(message) or message).sent or 0, message.rowid) for message in own if message.in_history)
    until, until_id = max(said, default=(0, None))
    return Checkpoint(held.started, until, usage, until_id=until_id)


def _recognise(own: Sequence[HeldMessage], earlier: Sequence[MergedMessage]) -> dict[HeldMessage, MergedMessage]:
    """Find the messages that earlier clones have: by time and role or, where Hermes wrote them again, by words."""
    by_time: defaultdict[object, deque[MergedMessage]] = defaultdict(deque)
    for merged in earlier:
        by_time[merged.sent, merged.chosen.role].append(merged)
    known = {message: waiting.popleft() for message in own if (waiting := by_time[message.sent, message.role])}

    found = set(known.values())
    ours, theirs = [it for it in own if it not in known], [it for it in earlier if it not in found]
    for message, merged, *at_once in zip(ours, theirs, _written_at_once(ours), _written_at_once(theirs), strict=False):
        if (message.role, message.words) != (merged.chosen.role, merged.chosen.words) or not any(at_once):
            break
        known[message] = merged
    return known


def _written_at_once(messages: Sequence[HeldMessage | MergedMessage]) -> Iterator[bool]:
    """For each message, whether its neighbour has nearly its time, which shows a rewrite rather than a new request."""
    times = [message.sent or 0 for message in messages]
    for place, time in enumerate(times):
        neighbours = times[max(place - 1, 0) : place] + times[place + 1 : place + 2]
        yield any(abs(time - other) < SAME_WRITE_SECONDS for other in neighbours)
