"""Finding the session that an editor forked. Over ACP, Hermes copies the history and stores no link to its source."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from .lineage import Key
from .rows import SAME_WRITE_SECONDS

EDITOR = "acp"  # The source of a fork, and of every session that can be forked.
COMPARED_BYTES = 200

_MOST_CANDIDATES = 50  # Bounds the work on thousands of sessions that all say the same.


class Glimpse(NamedTuple):
    """Enough of a row to know it again, since this is needed before any other rule has read the rows."""

    role: object
    mark: object  # A result's call id; of another row, the first ``COMPARED_BYTES`` of its content.
    time: float | None
    uid: object

    @property
    def likeness(self) -> Hashable:
        return self.role, self.mark

    @property
    def identities(self) -> list[Hashable]:
        """What a copy keeps: from schema 31 its uid, and from 26 its time."""
        timed: list[Hashable] = [(self.likeness, self.time)] if self.time is not None else []
        return [self.uid, *timed] if self.uid else timed


def find_forks(sessions: Iterable[tuple[Key, Sequence[Glimpse]]]) -> dict[Key, Key]:
    """Map each session that opens with copies of an earlier one's rows to that one. The earliest must come first."""
    forks: dict[Key, Key] = {}
    first_holder: dict[Hashable, Key] = {}
    alike: dict[Hashable, list[tuple[Key, Sequence[Glimpse]]]] = {}

    def holder(row: Glimpse) -> Key | None:
        return next((first_holder[identity] for identity in row.identities if identity in first_holder), None)

    for key, rows in sessions:
        # The last of the copies tells a fork of a fork from a second fork of the same session.
        if holders := list(filter(None, takewhile(bool, map(holder, rows)))):
            forks[key] = holders[-1]
        elif opening := _written_at_once(rows):
            candidates = min((alike.get(row.likeness, []) for row in opening), key=len)[:_MOST_CANDIDATES]
            if parent := next((other for other, its in candidates if _is_copied_from(opening, its)), None):
                forks[key] = parent
        for row in rows:
            for identity in row.identities:
                first_holder.setdefault(identity, key)
        for likeness in {row.likeness for row in rows}:
            alike.setdefault(likeness, []).append((key, rows))
    return forks


def _written_at_once(rows: Sequence[Glimpse]) -> Sequence[Glimpse]:
    """The opening rows, up to an answer, that no model had the time to write."""
    end = 0
    for place, (before, row) in enumerate(pairwise(rows), 2):
        if before.time is None or row.time is None or abs(row.time - before.time) >= SAME_WRITE_SECONDS:
            break
        end = end if row.role == "user" else place
    return rows[:end]


def _is_copied_from(opening: Sequence[Glimpse], source: Sequence[Glimpse]) -> bool:
    # Through 0.16 every turn is written at once, and so two chats that both began with "hello" look the same.
    if len(opening) == 2 and _written_at_once(source):
        return False
    remaining = (row.likeness for row in source)
    return all(row.likeness in remaining for row in opening)
