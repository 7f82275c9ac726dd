"""Merges one family of the file into its stored sessions: first all messages, then each session's row and spend."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence

from ...rules.unix_times import to_datetime
from ..stored_rows import Cells, FileSession, Kind, StoredSession, is_left_over
from .judging import judge, new_calls
from .merging import Merge, MergeOptions
from .recognising import Recognition
from .spend_rows import share_among_turns
from .updating import SessionUpdate


def update_messages(updates: Sequence[SessionUpdate], stored: Mapping[str, StoredSession]) -> None:
    """Update ``stored`` in place. It has the sessions of ``updates``, parents first, then relatives the file lacks."""
    if len(stored) > len(updates):
        for update in updates:
            _ignore_copies_of_earlier_revisions(update.found, update.stored)
    merge_messages(updates, stored)
    for update in updates:
        update.release_messages()


def update_rows_and_spend(updates: Sequence[SessionUpdate], stored: Mapping[str, StoredSession]) -> None:
    """Finish what ``update_messages`` began. Only this step needs the stored sessions' spend."""
    for update in updates:
        update.update(has_lost_relatives=len(stored) > len(updates))
    add_up_family(stored.values())


def merge_messages(updates: Sequence[SessionUpdate], stored: Mapping[str, StoredSession]) -> None:
    """Add the file's new messages to ``stored``, and give each update its ``recognition`` and its ``verdict``."""
    family, options = [update.found for update in updates], updates[0].options
    rows = {key: session.row for key, session in stored.items()}
    rows |= {it.id: it.row for it in family if not is_left_over(it.row) or not rows[it.id]}
    recognition = Recognition(family, [entry for session in stored.values() for entry in session.entries])
    for update in updates:
        update.recognition = recognition
        if not recognition.has_every_row and recognition.has_unknown(update.found):
            recognition.by_words(
                update.found, _ranks(update.found.id, rows), new_calls(update.versions), options.words_of
            )
    for update in updates:
        update.verdict = judge(
            update.versions,
            recognition,
            mirror=options.mirror,
            highest_id=options.highest_id,
            was_deleted=options.was_deleted,
        )
    older = {update.found.id for update in updates if update.verdict.is_older or update.is_behind_others}
    if options.mirror:
        recognition, older = Recognition(family, []), set()
        for session in stored.values():
            session.entries = []
    merge_options = MergeOptions(
        conversations={key: row["conversation_id"] for key, row in rows.items()},
        numbers={update.found.id: (update.before or update.last_seen)["number"] for update in updates},
        keeps_text=options.text.keeps,
        older=older,
        lacking_an_undo={update.found.id for update in updates if update.lacks_an_undo},
    )
    Merge({key: session.entries for key, session in stored.items()}, recognition, merge_options).add(family)


def add_up_family(family: Iterable[StoredSession]) -> None:
    """Work out the figures of sessions and turns that follow from other rows."""
    sessions = list(family)
    made: dict[object, list[Cells]] = {}
    for call in (call for session in sessions for entry in session.entries for call in entry.calls):
        made.setdefault(call.get("turn_id"), []).append(call)
    for session in sessions:
        session.row = session.row | {"history_count": sum(entry.kind is Kind.HISTORY for entry in session.entries)}
        for entry in session.entries:
            if entry.turn is not None:
                calls = made.get(entry.id, ())
                failures = sum(bool(call.get("failed")) for call in calls)
                entry.turn = entry.turn | {"call_count": len(calls), "failure_count": failures}
    share_among_turns(sessions)


def _ranks(key: str, rows: Mapping[str, Cells]) -> dict[str, int]:
    """A session and its ancestors in the family, each with a number that is higher than its parent's."""
    ranks: dict[str, int] = {}
    while key in rows and key not in ranks:
        ranks[key], key = -len(ranks), rows[key].get("parent_id", key)
    return ranks


def _ignore_copies_of_earlier_revisions(found: FileSession, stored: StoredSession) -> None:
    """Mark as copies the messages that a warehouse of revision 1 or 2 saw and did not store.

    Those revisions skipped copies without recording their times. Once the original is pruned, a copy would look new.
    """
    if until := to_datetime(stored.row.get("upgraded_until")):
        kept = {(entry.sent, entry.role) for entry in stored.entries}
        for entry in found.entries:
            is_counted = entry.kind is Kind.HISTORY or entry.calls or entry.turn is not None
            if is_counted and entry.sent and entry.sent <= until and (entry.sent, entry.role) not in kept:
                entry.kind, entry.calls, entry.turn = Kind.COPY, (), None
