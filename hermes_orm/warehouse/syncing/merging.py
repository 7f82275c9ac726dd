"""Merges a family's messages, calls and turns into the stored ones. A message that the file has lost stays stored."""

from __future__ import annotations

import json
from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate
from operator import attrgetter

from ...errors import HermesError
from ...rules.unix_times import to_datetime
from ..stored_rows import ID_STEP, Cells, Entry, FileSession, Kind, old_if_equal, only, seconds, without, without_nulls
from .recognising import Recognition, times_seen_again

# How many of a message's former times are remembered. In a session that runs in a code editor, Hermes rewrites all
# messages with new times at every turn, and a restored backup can have any of the last few.
_FORMER_TIMES = 8
_LARGEST_OWN_ID = 2**63 // ID_STEP - 1
_ID = attrgetter("id")
_OF_ASIDES = ("is_undone", "_compressed_summary")
_NOT_FROM_THE_FILE = ("hermes_id", "seen_again", "text_key", "forgotten")


@dataclass(frozen=True)
class MergeOptions:
    """What a merge must know of a family's sessions, each given by its id."""

    conversations: Mapping[str, str]  # Each session's ``conversation_id``.
    numbers: Mapping[str, int]  # Each session's ``number``, which is the low part of its messages' ids.
    keeps_text: bool  # Otherwise the rows that the file has lose their text.
    older: Collection[str] = ()  # The file is behind the warehouse for these, so they only gain what they lack.
    lacking_an_undo: Collection[str] = ()  # Another origin has undone turns of these, and the file has not seen that.


class Merge:
    """Changes ``stored``, the entries of each session of one family of the warehouse."""

    def __init__(self, stored: Mapping[str, list[Entry]], recognition: Recognition, options: MergeOptions) -> None:
        self._stored, self._recognition, self._options = stored, recognition, options
        self._has_every_row = recognition.has_every_row
        self._conversations = options.conversations
        self._kept: dict[Entry, Entry] = dict(recognition.known)  # Maps each entry of the file to its stored entry.
        self._ids: dict[int | None, int] = {}  # Maps each id in the file to the stored id.

    def add(self, family: Sequence[FileSession]) -> None:
        entries = [entry for session in family for entry in session.entries if entry.kind is not Kind.COPY]
        self._drop_copies()
        self._add_new(entries)
        self._ids = {entry.id: self._kept[entry].id for entry in entries}
        for entry in entries:
            kept = self._kept[entry]
            if entry not in self._recognition.known:
                self._take_calls_and_turn(entry, kept)
                continue
            if entry.session not in self._options.older:
                self._update(entry, kept)
            if entry.session == kept.session:
                self._update_text(entry, kept)
        for own in self._stored.values():
            own.sort(key=_ID)
        if not self._has_every_row:
            self._continue_turns(entries)
        self._note_times(entry for session in family for entry in session.entries)

    def _drop_copies(self) -> None:
        """Delete stored messages that turn out to be copies, and promote stored openings that turn out to be originals.

        In a file that has lost rows, an opening can look like an original only because the real original is gone.
        It is then promoted only if a stored message has turned out to be a copy of it.
        """
        recognition = self._recognition
        for own in self._stored.values() if recognition.copies else ():
            own[:] = [entry for entry in own if entry not in recognition.copies]
        successors = {copy.original for copy in recognition.copies.values()}
        for entry, old in recognition.known.items():
            if entry.counts and old.kind is Kind.OPENING and (self._has_every_row or entry in successors):
                old.kind, old.cells = entry.kind, _renewed(old, entry.cells) | only(old.cells, ["timestamp"])

    def _add_new(self, entries: Sequence[Entry]) -> None:
        """Store the new entries. Each gets the id ``key * ID_STEP + number``, where ``key`` is normally Hermes' id.

        The key is raised if it is taken, or if the message would sort before an earlier one. Both happen when a
        restored file, or a clone, has given the same ids to other messages.
        """
        recognition = self._recognition
        taken = {entry.id // ID_STEP for own in self._stored.values() for entry in own}
        # The stored messages that the file does not have under their stored keys.
        elsewhere = recognition.vanished + [
            old
            for entry, old in recognition.known.items()
            if entry in recognition.moved or entry.id != old.id // ID_STEP
        ]
        moved = sorted((old.sent, old.id // ID_STEP) for old in elsewhere if old.sent)
        times, highest = [sent for sent, _ in moved], list(accumulate((key for _, key in moved), max))
        floors: dict[str, int] = {}  # For each session, the id of the file's latest row so far.
        raised: int | None = None  # The latest id that had to be raised. All later ones must stay above it.
        for entry in entries:
            if entry in self._kept:
                floors[entry.session] = self._kept[entry].id // ID_STEP
                continue
            key = max(entry.id, floors.get(entry.session, entry.id))
            if moved and entry.sent and (earlier := bisect_right(times, entry.sent)):
                key = max(key, highest[earlier - 1] + 1)
            key = key if raised is None else max(key, raised + 1)
            while key in taken:
                key += 1
            if abs(key) > _LARGEST_OWN_ID:
                raise HermesError(f"A message has the id {key}, and a warehouse takes none above {_LARGEST_OWN_ID:,}.")
            taken.add(key)
            raised = raised if key == entry.id else key
            new_id = key * ID_STEP + self._options.numbers[entry.session]
            self._kept[entry] = Entry(
                entry.session, new_id, entry.kind, entry.cells, read_text=entry.read_text, sent=entry.sent
            )
            self._stored[entry.session].append(self._kept[entry])

    def _take_calls_and_turn(self, entry: Entry, kept: Entry) -> None:
        if entry.calls:
            kept.calls = [self._renumbered(call, "result_message_id", "turn_id") for call in entry.calls]
        if entry.turn is not None:
            kept.turn = self._renumbered(entry.turn, "reply_message_id")

    def _renumbered(self, row: Cells, *references: str) -> Cells:
        return without_nulls(row | {name: self._ids.get(row.get(name)) for name in references})

    def _update(self, entry: Entry, old: Entry) -> None:
        """Trust the file if it has the row under its id and time, since Hermes can edit a row and take back an undo.

        A copy or a rewritten row can have been cut short, so it only fills gaps.
        """
        is_same, calls, turn = entry not in self._recognition.moved, old.calls, old.turn
        if old.is_undone and entry.session in self._options.lacking_an_undo:
            return
        if Kind.OPENING in (old.kind, entry.kind):
            if old.session == entry.session:
                self._update_cells(entry.cells | only(old.cells, _OF_ASIDES), old, is_same=is_same)
            return
        if is_same:
            old.kind, old.calls, old.turn = entry.kind, (), None
        elif self._conversations[old.session] == self._conversations[entry.session]:
            if entry.is_undone or (old.is_undone and old.session == entry.session):
                old.kind, old.cells = entry.kind, old.cells | only(entry.cells, _OF_ASIDES)
        else:
            return
        if old.session == entry.session:
            self._update_cells(entry.cells, old, is_same=is_same)
        self._take_calls_and_turn(entry, old)
        if not self._has_every_row:
            old.calls = _merged_calls(calls, old.calls, is_same=is_same)
            if turn is not None and old.turn is not None:  # Only ``_continue_turns`` may move the turn's end.
                old.turn = without(turn, ["skill"]) | only(old.turn, ["author", "skill"]) if is_same else turn
        old.calls = old_if_equal(old.calls, calls)

    def _update_cells(self, cells: Cells, old: Entry, *, is_same: bool) -> None:
        old.cells = _renewed(old, cells) if is_same else without(cells, ("timestamp", *_NOT_FROM_THE_FILE)) | old.cells

    def _update_text(self, entry: Entry, old: Entry) -> None:
        """An unchanged row's text replaces the stored text. A copy may be cut short, so it only fills a gap."""
        if not self._options.keeps_text:
            old.cells = old_if_equal(without(old.cells, ["text_key"]), old.cells)
        elif "text_key" in entry.cells and "forgotten" not in old.cells:
            is_trusted = entry not in self._recognition.moved and entry.session not in self._options.older
            # A message's calls can be new although its text is not, and their arguments are read with the text.
            may_be_needed = entry.calls or entry.cells["text_key"] != old.cells.get("text_key")
            if may_be_needed and (is_trusted or "text_key" not in old.cells):
                old.cells = old_if_equal(old.cells | only(entry.cells, ["text_key"]), old.cells)
                old.read_text = entry.read_text

    def _continue_turns(self, entries: Sequence[Entry]) -> None:
        """New rows belong to the last request before them, which the file may have lost, or hold only as a copy."""
        requests: defaultdict[object, list[Entry]] = defaultdict(list)
        for session, own in self._stored.items():
            requests[self._conversations[session]] += [entry for entry in own if entry.turn is not None]
        for own in requests.values():
            own.sort(key=_ID)
        by_id = {entry.id: entry for entry in entries}
        ends = {entry.sent: entry for entry in entries if entry.counts}

        def request_before(entry: Entry, otherwise: Entry) -> Entry:
            """The stored request of ``entry``. The file says ``otherwise``, which is right unless it was rewritten."""
            own = requests[self._conversations[entry.session]]
            place = bisect_left(own, self._kept[entry].id, key=_ID)
            return own[place - 1] if place and otherwise in self._recognition.moved else self._kept[otherwise]

        for entry in entries:
            is_new_call = entry.calls and entry not in self._recognition.known
            if is_new_call and (request := by_id.get(entry.calls[0].get("turn_id", 0))):
                kept = self._kept[entry]
                kept.calls = [call | {"turn_id": request_before(entry, request).id} for call in kept.calls]
            last = ends.get(to_datetime(entry.turn.get("ended_at"))) if entry.turn is not None else None
            if entry.turn is not None and last is not None and last not in self._recognition.moved:
                self._lengthen(request_before(last, entry), entry, entry.turn, last)

    def _lengthen(self, request: Entry, entry: Entry, found: Cells, last: Entry) -> None:
        """Extend the stored turn of ``request`` to ``last``. That message ends ``found``, the turn of ``entry``."""
        if request.turn is None or last.sent is None:
            return
        if (ended := to_datetime(request.turn.get("ended_at"))) and last.sent <= ended:
            return
        turn = without(self._renumbered(found, "reply_message_id"), ["skill"]) | only(request.turn, ["author", "skill"])
        if "duration" in turn and request.sent and request.sent != entry.sent:
            turn["duration"] = (last.sent - request.sent).total_seconds()
        request.turn = turn

    def _note_times(self, entries: Iterable[Entry]) -> None:
        """Record the times of a message's copies, to recognise them after Hermes has deleted the original."""
        times: defaultdict[Entry, set[float]] = defaultdict(set)
        for entry in entries:
            if entry.original is not None or entry in self._recognition.known:
                for kept in (self._kept.get(entry), self._kept.get(entry.original or entry)):
                    if kept is not None and entry.sent != kept.sent and (time := seconds(entry.sent)) is not None:
                        times[kept].add(time)
        for kept, present in times.items():
            former = sorted(set(times_seen_again(kept)) - present)[-_FORMER_TIMES:]
            kept.cells = kept.cells | {"seen_again": json.dumps(sorted([*former, *present]))}


def _renewed(old: Entry, cells: Cells) -> Cells:
    """Replace a stored row's cells by the file's, except for those that the warehouse itself maintains."""
    return old_if_equal(without(cells, _NOT_FROM_THE_FILE) | only(old.cells, _NOT_FROM_THE_FILE), old.cells)


def _merged_calls(stored: Sequence[Cells], found: Sequence[Cells], *, is_same: bool) -> list[Cells]:
    """Merge a message's calls cell by cell, because the file may have lost a call's result or its turn's request."""
    merged = {call["position"]: call for call in stored}
    for call in found:
        earlier = merged.get(call["position"], {})
        merged[call["position"]] = (
            earlier | call | only(earlier, ("turn_id", "duration")) if is_same else call | earlier
        )
    return list(merged.values())
