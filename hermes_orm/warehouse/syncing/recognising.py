"""Finds which of the file's rows the warehouse has seen, although Hermes changes ids and times when it rewrites them.

It tries three methods in turn: the same id and time (``_by_row``), the same time (``_by_time``), and a run of similar
rows (``by_words``). A digest would be simpler, but a sync without content stores none: it could confirm guessed text.
"""

from __future__ import annotations

import json
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from itertools import pairwise

from ...rules.rows import SAME_WRITE_SECONDS
from ..stored_rows import Entry, FileSession, Kind, seconds

_ONE_STATEMENT_SECONDS = 2e-5  # Rows that Hermes inserts without their times get new ones, a microsecond apart.
_LEAST_VARIETY = 4  # With fewer different lengths and calls, two runs of messages can be alike by chance.
_PLACES_TRIED = 50  # A run is looked for at this many of the first matching rows, and as many of the last.

Likeness = Callable[[Entry], Hashable]  # Gives equal values for two rows that can be of one message.
WordsOf = Callable[[Sequence[Entry]], Mapping[Entry, Hashable]]  # Gives a hash of each row's text, if it has any.


def times_seen_again(entry: Entry) -> list[float]:
    return list(json.loads(entry.cells["seen_again"])) if "seen_again" in entry.cells else []


class Recognition:
    """Matches one family of the file to the ``stored`` entries of its sessions and of their deleted relatives."""

    def __init__(self, family: Sequence[FileSession], stored: Sequence[Entry]) -> None:
        self.known: dict[Entry, Entry] = {}  # For an entry of the file, the stored one of the same message.
        self.moved: set[Entry] = set()  # The known entries that Hermes has written again, with another id or time.
        self.copies: dict[Entry, Entry] = {}  # Maps a stored entry that turns out to be a copy to its row in the file.
        self._stored = stored
        self._unclaimed: set[Entry] = set()  # The stored entries that no entry of the file has matched so far.
        if stored:
            entries = [entry for session in family for entry in session.entries]
            self._by_row(entries)
            self._by_time([entry for entry in entries if self._is_unknown(entry)])

    @property
    def vanished(self) -> list[Entry]:
        return [entry for entry in self._stored if entry in self._unclaimed]

    @property
    def has_every_row(self) -> bool:
        """Whether the file still has every stored row under its id and time. Then it can simply be trusted."""
        return len(self.known) - len(self.moved) + len(self.copies) == len(self._stored)

    def has_unknown(self, session: FileSession) -> bool:
        return any(map(self._is_unknown, session.entries))

    def _is_unknown(self, entry: Entry) -> bool:
        return entry.kind is not Kind.COPY and entry not in self.known

    def _claim(self, entry: Entry, stored: Entry) -> None:
        self.known[entry] = stored
        self.moved.add(entry)
        self._unclaimed.discard(stored)

    def _by_row(self, entries: Sequence[Entry]) -> None:
        rows: dict[tuple[object, ...], Entry] = {}
        for stored in reversed(self._stored):
            key = stored.session, stored.cells.get("hermes_id"), stored.sent, stored.role, stored.is_summary
            if rows.setdefault(key, stored) is not stored:  # Two clones can each have stored a row like this.
                self._unclaimed.add(stored)
        for entry in sorted(entries, key=lambda entry: not entry.counts):
            place = entry.session, entry.id, entry.sent, entry.role
            # An earlier release may have stored as a message what today's rules call a summary.
            old = rows.pop((*place, entry.is_summary), None) or rows.pop((*place, False), None)
            # Of an undone result, revisions 1 and 2 kept the id and not the time.
            old = old or rows.pop((entry.session, entry.id, None, "tool", False) if entry.role == "tool" else (), None)
            if old is not None and (entry.counts or entry.kind is old.kind):
                self.known[entry] = old
            elif old is not None:
                self.copies[old] = entry
        self._unclaimed.update(rows.values())

    def _by_time(self, entries: Sequence[Entry]) -> None:
        """Match rows by time. Most rewrites and copies keep it, and ``seen_again`` has the times of the others."""
        if not entries or self.has_every_row:
            return
        timed: defaultdict[Hashable, list[Entry]] = defaultdict(list)
        for old in reversed(self._stored):
            if old in self._unclaimed:
                for time in (seconds(old.sent), *times_seen_again(old)):
                    for key in _marks(old, time, old.cells.get("size")):
                        timed[key].append(old)
        for entry in entries:
            sizes = entry.cells.get("size"), None  # Revisions 1 and 2 kept none.
            for key in (key for size in sizes for key in _marks(entry, seconds(entry.sent), size)):
                waiting = timed.get(key, [])
                while waiting and waiting[-1] not in self._unclaimed and waiting[-1].sent == entry.sent:
                    waiting.pop()
                if waiting and (entry.counts or waiting[-1].kind is Kind.OPENING):
                    self._claim(entry, waiting.pop())
                    break

    def by_words(
        self, session: FileSession, earlier: Mapping[str, int], new_calls: int | None, words_of: WordsOf
    ) -> None:
        """Recognise rows that were written again with new times, by their order and by what they are like.

        ``earlier`` numbers the session and its ancestors, oldest lowest. ``new_calls`` is the number of model calls
        that the session has made since the last sync, or None if that is unknown.
        """
        waiting = [entry for entry in session.entries if self._is_unknown(entry)]
        candidates = [old for old in self.vanished if old.session in earlier]
        if not candidates:
            return
        candidates.sort(key=lambda old: (earlier[old.session], old.id))
        likeness, has_words = _likeness([*waiting, *candidates], words_of)
        are_distinctive = has_words or len(set(map(likeness, waiting))) >= _LEAST_VARIETY
        replies, hurried = {entry for entry in waiting if entry.is_reply}, _close_in_time(waiting, SAME_WRITE_SECONDS)
        # More replies than new calls means that some replies are old. Where calls are not counted, a reply that
        # was not written in a burst with other rows is taken to explain the new tokens.
        has_spare_replies = bool(replies - hurried) if new_calls is None else len(replies) > new_calls
        # Rows a microsecond apart come from one statement, so they were surely written again. But an older Hermes
        # appends such rows one by one, and a later one can keep only the requests' times. To take those rows for old
        # ones, they must be distinctive, and there must be spare replies.
        sure = rewritten = _close_in_time(session.entries, _ONE_STATEMENT_SECONDS) & set(waiting)
        if not sure and are_distinctive and has_spare_replies:
            after_moved = (b for a, b in pairwise(session.entries) if a in self.moved)
            sure = {entry for entry in after_moved if entry.role != "user"}  # A request with a new time is asked anew.
            rewritten = sure | hurried
        if are_distinctive or has_spare_replies:
            self._align([entry for entry in waiting if entry in rewritten], sure, candidates, likeness)

    def _align(
        self, entries: Sequence[Entry], sure: set[Entry], candidates: Sequence[Entry], likeness: Likeness
    ) -> None:
        summaries = {likeness(old): old for old in candidates if old.is_summary}  # Summaries match in any order.
        for entry in entries:
            if entry.is_summary and (summary := summaries.pop(likeness(entry), None)):
                self._claim(entry, summary)
        with_undone = any(entry.is_undone for entry in entries)
        candidates = [old for old in candidates if not old.is_summary and (with_undone or not old.is_undone)]
        for entry, old in _runs(entries, sure, candidates, likeness):
            if entry.counts or old.kind is Kind.OPENING:
                self._claim(entry, old)


def _marks(entry: Entry, time: float | None, size: int | None) -> Iterator[Hashable]:
    """Yield keys that two rows of one message share, the surest first. An opening matches only in its own session."""
    is_opening = entry.kind is Kind.OPENING
    if uid := entry.cells.get("message_uid"):
        yield "uid", uid, entry.role, entry.is_summary, entry.session
    if time is not None:
        mark = time, entry.role, entry.cells.get("tool_call_id"), entry.is_summary
        # A platform's clock gives whole seconds, which two messages can share. Otherwise a copy may be cut or joined.
        for detail in (size, "any size") if time % 1 else (size,):
            yield mark, detail, entry.session
            if not is_opening:
                yield mark, detail


def _likeness(entries: Sequence[Entry], words_of: WordsOf) -> tuple[Likeness, bool]:
    """Return a function that gives what all these rows can be compared by, and whether that includes their words.

    A tool's result is compared only by its call's id, because a compaction can replace its text by a stub.
    """
    spoken = [entry for entry in entries if entry.role != "tool" and not entry.is_summary]
    has_text = all("text_key" in entry.cells or not entry.cells.get("size") for entry in spoken)
    words = words_of([entry for entry in spoken if "text_key" in entry.cells]) if has_text else {}
    has_words = bool(words)
    has_sizes = all("size" in entry.cells for entry in spoken)
    has_calls = all(entry.kind is not Kind.OPENING for entry in entries)

    def likeness(entry: Entry) -> Hashable:
        cells = entry.cells
        if entry.role == "tool":
            return entry.role, entry.is_undone, cells.get("tool_call_id")
        size = cells.get("size") if has_sizes or entry.is_summary else None
        made = tuple(call.get("call_id") for call in entry.calls) if has_calls else None
        return entry.role, entry.is_undone, entry.is_summary, words.get(entry), size, made

    return likeness, has_words


def _close_in_time(entries: Sequence[Entry], limit: float) -> set[Entry]:
    """The entries within ``limit`` seconds of another. Equal times do not count, as a coarse clock gives those too."""
    times = sorted({entry.sent for entry in entries if entry.sent})
    close = {time for pair in pairwise(times) if (pair[1] - pair[0]).total_seconds() < limit for time in pair}
    return {entry for entry in entries if entry.sent in close}


def _runs(
    entries: Sequence[Entry], sure: set[Entry], candidates: Sequence[Entry], likeness: Likeness
) -> Iterator[tuple[Entry, Entry]]:
    """Pair runs of like rows, in order. A rewrite keeps the start and the end of a conversation, or one of them."""
    new, old = list(map(likeness, entries)), list(map(likeness, candidates))
    places: defaultdict[Hashable, list[int]] = defaultdict(list)
    for place, key in enumerate(old):
        places[key].append(place)

    def run(start: int, place: int) -> int:
        length = 0
        while start + length < len(new) and place + length < len(old) and new[start + length] == old[place + length]:
            length += 1
        return length

    start, last, is_after_summary = 0, -1, False
    while start < len(new):
        options = places[new[start]]
        first = bisect_right(options, last)
        tried = {*options[first : first + _PLACES_TRIED], *options[max(first, len(options) - _PLACES_TRIED) :]}
        runs = {place: run(start, place) for place in tried}
        # One row alone can be alike by chance, unless it stands where it is expected. What follows a summary is a tail.
        expected = {len(old) - 1 if is_after_summary else last + 1} if entries[start] in sure else ()
        fitting = [place for place, length in runs.items() if length > 1 or place in expected]
        if not fitting:
            is_after_summary |= entries[start].has_summary
            start += 1
            continue
        place = max(fitting, key=lambda at: (is_after_summary and at + runs[at] == len(old), runs[at], -at))
        yield from zip(entries[start : start + runs[place]], candidates[place:], strict=False)
        start, last, is_after_summary = start + runs[place], place + runs[place] - 1, False
