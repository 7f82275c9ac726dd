"""Finds the session that an editor's session was forked from.

Editors talk to Hermes over the Agent Client Protocol (ACP). When one forks a session, Hermes copies the history into a
new session and stores no link to the old one.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Sequence
from itertools import pairwise, takewhile
from typing import NamedTuple

from .lineage import Key
from .rows import SAME_WRITE_SECONDS

EDITOR = "acp"  # The ``source`` of an editor's sessions.
COMPARED_BYTES = 200

_MOST_CANDIDATES = 50  # Bounds the work on thousands of sessions that all say the same.


class RowPreview(NamedTuple):
    """Just enough of a row to recognise its copies. Forks decide the families, so no ``Row`` has been made yet."""

    role: object
    content_start: object  # The first ``COMPARED_BYTES`` of the content. For a result, its call id instead.
    time: float | None
    uid: object

    @property
    def role_and_content(self) -> Hashable:
        return self.role, self.content_start

    @property
    def identities(self) -> list[Hashable]:
        """The values that a copy shares with its original: the uid from schema 31, and the time from schema 26."""
        timed: list[Hashable] = [(self.role_and_content, self.time)] if self.time is not None else []
        return [self.uid, *timed] if self.uid else timed


def find_forks(sessions: Iterable[tuple[Key, Sequence[RowPreview]]]) -> dict[Key, Key]:
    """Map each fork to the session that it was copied from. ``sessions`` must be in the order in which they began."""
    forks: dict[Key, Key] = {}
    first_holder: dict[Hashable, Key] = {}
    sessions_with: dict[Hashable, list[tuple[Key, Sequence[RowPreview]]]] = {}

    def holder(row: RowPreview) -> Key | None:
        return next((first_holder[identity] for identity in row.identities if identity in first_holder), None)

    for key, rows in sessions:
        # The parent is the session that first had the last copied row. If C was forked from B, and B from A, then C
        # begins with rows from A, but its last copied row is from B.
        if holders := list(filter(None, takewhile(bool, map(holder, rows)))):
            forks[key] = holders[-1]
        elif opening := _written_at_once(rows):  # Before schema 26, copies have new times, so compare the content.
            candidates = min((sessions_with.get(row.role_and_content, []) for row in opening), key=len)[
                :_MOST_CANDIDATES
            ]
            if parent := next(
                (other for other, other_rows in candidates if _is_copied_from(opening, other_rows)), None
            ):
                forks[key] = parent
        for row in rows:
            for identity in row.identities:
                first_holder.setdefault(identity, key)
        for role_and_content in {row.role_and_content for row in rows}:
            sessions_with.setdefault(role_and_content, []).append((key, rows))
    return forks


def _written_at_once(rows: Sequence[RowPreview]) -> Sequence[RowPreview]:
    """Return the opening rows that were written in one batch, without any user rows at the end of that batch."""
    end = 0
    for index, (before, row) in enumerate(pairwise(rows), 2):
        if before.time is None or row.time is None or abs(row.time - before.time) >= SAME_WRITE_SECONDS:
            break
        end = end if row.role == "user" else index
    return rows[:end]


def _is_copied_from(opening: Sequence[RowPreview], source: Sequence[RowPreview]) -> bool:
    """Whether the rows of ``opening`` all occur in ``source``, in the same order."""
    # Through 0.16 Hermes writes every turn in one batch. Two unrelated chats that begin with the same greeting and
    # reply would then look like a fork, so one such turn is not enough evidence.
    if len(opening) == 2 and _written_at_once(source):
        return False
    remaining = (row.role_and_content for row in source)
    return all(row.role_and_content in remaining for row in opening)
