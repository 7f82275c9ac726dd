"""Decides whether a session in the file is ahead of the stored one or behind it. ``updating`` acts on the verdict.

    The file's session                                        Verdict            The stored one gets
    has new messages, or nobody has sent a later state        (neither)          its row, its messages and its gain
    has none, and is behind what this origin sent before      is_older           only the messages that it lacks
    has none, and is behind what another origin has sent      is_behind_others   missing messages, and any gain

Say that a laptop has synced a chat of three turns. A backup with two turns is then older if the laptop restores it,
and behind others if a server was set up from it. Once either has a new turn, it has gone on, and that turn is added.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import dropwhile
from typing import NamedTuple

from ...rules.spend import gains, ledger
from ...rules.spend.counters import COUNTERS, TOKENS, Spend
from ...rules.spend.ledger import Checkpoint, Evidence
from ...rules.unix_times import to_datetime
from ..stored_rows import Cells, Entry, FileSession, StoredSession, is_left_over, row_of, seconds
from .recognising import Recognition


class Versions(NamedTuple):
    """One session as the file has it, as the warehouse has it, and as each origin last saw it."""

    found: FileSession
    stored: StoredSession
    last_seen: Cells  # This origin's row of ``hermes_last_seen``.
    others: Sequence[Cells]  # The rows of the other origins that have sent the session.


class Verdict(NamedTuple):
    """The table at the top of this file explains ``is_older`` and ``is_behind_others``."""

    has_news: bool  # The file has a new message, or a new undo.
    is_older: bool
    is_behind_others: bool
    has_fallen: bool  # Hermes' raw counters, which no change to our rules affects, are lower than at the last sync.
    counted_already: list[Spend]  # The part of the file's usage that the stored total holds.
    fork: float  # The time of the last message that the file and the stored session have in common.
    copies_until: float  # The time of the last copy whose original the file has lost. New spend is dated after it.
    latest_message_at: float | None  # The time of the file's latest message, as the warehouse first stored it.
    checkpoint: Checkpoint  # The file's usage now.
    earlier_checkpoints: list[Checkpoint]  # This origin's checkpoints from earlier syncs.


def new_calls(versions: Versions) -> int | None:
    """Count the session's model calls since the last sync, or return None if that is unknown.

    A count that has fallen has restarted from 0, so all its calls are new.
    """
    rows, counters = (versions.last_seen, *reversed(versions.others)), versions.found.counters
    latest = next((row["counters"] for row in rows if "counters" in row), "[]")
    calls, earlier = (next(iter(json.loads(cell or "[]")), 0) for cell in (counters, latest))
    if not calls and latest != counters:
        return None  # It has spent tokens, and does not count its calls.
    return calls - earlier if calls >= earlier else calls


def judge(
    versions: Versions,
    recognition: Recognition,
    *,
    mirror: bool,
    highest_id: int | None,
    was_deleted: Callable[[int], bool],
) -> Verdict:
    """Compare the file's session with the stored one. Call this before the merge changes the stored messages.

    ``highest_id`` and ``was_deleted`` are those of ``SnapshotReader``.
    """
    found, stored, last_seen, others = versions
    own_points = ledger.from_json(last_seen.get("checkpoints"))
    of_others = stored.row.get("former_checkpoints"), *(row.get("checkpoints") for row in others)
    other_points = [point for cell in of_others for point in ledger.from_json(cell)]
    messages = partial(_own_messages, found, recognition)
    times = (kept.cells["timestamp"] for _, kept in messages() if "timestamp" in kept.cells)
    latest, now = max(times, default=None), _checkpoint(found, messages(), own_points or other_points)
    if not stored.row:
        return Verdict(True, False, False, False, [], 0, 0, latest, now, own_points)

    in_file = (kept.sent.timestamp() for _, kept in messages() if kept.sent)
    went_on_from = last_seen
    if own_points and other_points and ledger.is_another_file(own_points, set(in_file), was_deleted):
        went_on_from = {}  # It is a clone's file, so what this origin last saw does not tell what is new in it.
    elif own_points and own_points[-1].is_older:  # It is a restored backup, which gives out lost ids again.
        went_on_from = last_seen | row_of(last_message_id=own_points[-1].until_id)
    has_new_start = all(point.started != now.started for point in (*own_points, *other_points))
    new = _new_messages(found, stored, went_on_from, recognition, has_new_start=has_new_start)
    shared = (kept for entry, kept in messages() if entry not in new and kept.was_said)
    evidence = Evidence(
        went_on=bool(new),
        new_replies=sum(entry.is_reply for entry in new),
        reuses_ids=any(entry.id <= last_seen.get("last_message_id", 0) for entry in new),
        shared={entry.sent.timestamp() for entry in shared if entry.sent},
        replies=[entry.sent.timestamp() for entry in stored.entries if entry.is_reply and entry.sent],
        was_deleted=was_deleted,
        order=[entry.sent.timestamp() for entry in stored.entries if entry.was_said and entry.sent],
    )
    has_fallen = bool(own_points) and _has_fallen(versions, own_points[-1])
    is_behind_itself = has_fallen or (bool(own_points) and _lacks_a_write(versions, recognition, highest_id))
    if own_points and _was_made_anew(own_points, now):
        is_behind_itself = False

    undos_seen = (last_seen if own_points else stored.row).get("rewind_count", 0)
    has_news = bool(new) or found.row.get("rewind_count", 0) > undos_seen
    reached = max([evidence.fork, *(point.until for point in own_points)]), sum(now.main)
    return Verdict(
        has_news=has_news,
        is_older=is_behind_itself and (mirror or not new),
        is_behind_others=not has_news and any((point.until, sum(point.main)) > reached for point in other_points),
        has_fallen=has_fallen,
        counted_already=ledger.counted_already(own_points, other_points, now, evidence),
        fork=evidence.fork,
        copies_until=_end_of_copies(found, recognition),
        latest_message_at=latest,
        checkpoint=now,
        earlier_checkpoints=own_points,
    )


def _own_messages(found: FileSession, recognition: Recognition) -> Iterator[tuple[Entry, Entry]]:
    """Pair each of the session's messages, copies excepted, with its stored entry, or with itself if it has none."""
    pairs = ((entry, recognition.known.get(entry, entry)) for entry in found.entries if entry.counts)
    return ((entry, kept) for entry, kept in pairs if kept.session == found.id and kept.counts)


def _end_of_copies(found: FileSession, recognition: Recognition) -> float:
    """The time of the last copy that looks like a new message in the file, because Hermes deleted its original."""
    pairs = ((entry, recognition.known.get(entry)) for entry in found.entries if entry.counts)
    copies = (entry for entry, kept in pairs if kept and (kept.session != found.id or not kept.counts))
    return max((entry.sent.timestamp() for entry in copies if entry.sent), default=0)


def _checkpoint(
    found: FileSession, messages: Iterable[tuple[Entry, Entry]], earlier: Sequence[Checkpoint]
) -> Checkpoint:
    # An undone message counts here, because the counters still hold what it spent.
    said = ((entry.id, kept.sent) for entry, kept in messages if entry.was_said and kept.sent)
    until_id, sent = max(said, default=(None, None))
    # A checkpoint's start is rounded, as earlier revisions stored it. A left-over session has none of its own.
    started = seconds(to_datetime(found.row.get("began_at")))
    started = earlier[-1].started if is_left_over(found.row) and earlier else started
    return Checkpoint(started, sent.timestamp() if sent else 0, found.usage, until_id=until_id)


def _new_messages(
    found: FileSession, stored: StoredSession, last_seen: Cells, recognition: Recognition, *, has_new_start: bool
) -> set[Entry]:
    """Find the messages written since the last sync: the first unknown one that is new, and all later unknown ones.

    An unknown message is not always new. An old backup can hold one that /retry deleted before the first sync.
    """
    known, upgraded = recognition.known, stored.row.get("upgraded_until")
    last_known = max((entry.id for entry in found.entries if entry in known and entry.was_said), default=None)
    latest, last_id = to_datetime(last_seen.get("latest_message_at")), last_seen.get("last_message_id")
    earliest_stored = min((entry.sent for entry in stored.entries if entry.sent), default=None)

    def is_new(entry: Entry) -> bool:
        if entry.sent is None or (upgraded and entry.sent.timestamp() <= upgraded):
            return False
        if has_new_start and last_known is None:  # Hermes has made the session anew, whatever its clock says.
            return True
        follows_known = last_known is None or entry.id > last_known
        if "checkpoints" in last_seen:  # Where the clock was set back, only its id shows that a row is new.
            return latest is None or entry.sent >= latest or (follows_known and entry.id > (last_id or entry.id))
        if last_known is None:
            return earliest_stored is None or entry.sent >= earliest_stored
        return follows_known

    unknown = (entry for entry in found.entries if entry.was_said and entry not in known)
    return set(dropwhile(lambda entry: not is_new(entry), unknown))


def _was_made_anew(own_points: Sequence[Checkpoint], now: Checkpoint) -> bool:
    """Whether the session has messages, and a later start than its origin has seen. Lower counters are then no backup.

    Its messages need not be new, because a clone can have sent them first.
    """
    return bool(now.until) and all(it.started and now.started and it.started < now.started for it in own_points)


def _has_fallen(versions: Versions, last: Checkpoint) -> bool:
    """Whether any of Hermes' raw counters is lower than at this origin's last sync."""
    counters: list[int] = json.loads(versions.found.counters or "[]")
    if "counters" in versions.last_seen:
        return any(now < then for now, then in zip(counters, json.loads(versions.last_seen["counters"]), strict=False))
    if not counters:
        return False
    # Revision 1 stored no raw counters, only a total. So we compute the file's total as that revision did.
    own, main, others = (counters[group * len(COUNTERS) :] for group in range(3))
    tokens = sum(max(own[place], main[place]) + others[place] for place in range(1, 1 + len(TOKENS)))
    return tokens < gains.tokens_in(last.usage)


def _lacks_a_write(versions: Versions, recognition: Recognition, highest_id: int | None) -> bool:
    """Whether the file is a backup with the counters of the last sync, but from before a message or an undo."""
    found, _, last_seen, _ = versions
    # Deleting a row never lowers the highest id that a file has given out. Only a restore does.
    lacks_rows = highest_id is not None and highest_id < last_seen.get("last_message_id", 0)
    lacks_undo = found.row.get("rewind_count", 0) < last_seen.get("rewind_count", 0) and recognition.has_every_row
    return last_seen.get("counters") == found.counters and (lacks_rows or lacks_undo)
