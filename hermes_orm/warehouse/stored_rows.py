"""The records in which a sync holds rows in memory, whether they come from Hermes' file or from the warehouse.

A message's text can be megabytes, so it is not among its cells. It is read only for writing, one message at a time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import Enum, auto
from typing import Any, NamedTuple, TypeVar

from ..rules.spend.counters import Spend
from ..rules.spend.shares import Timeline
from ..rules.unix_times import to_datetime

T = TypeVar("T")

Cells = dict[str, Any]  # A row's cells, by the names of their columns. NULLs are left out.

# The stored id of a message or a row of usage is ``n * ID_STEP + session.number``, where ``n`` is unique within the
# session. So ids are unique in the whole warehouse, and keep their order across the sessions of a conversation.
ID_STEP = 10**8


def row_of(**cells: Any) -> Cells:
    return without_nulls(cells)


def without_nulls(cells: Cells) -> Cells:
    """The row itself if it has no NULL, and otherwise a copy."""
    return {name: cell for name, cell in cells.items() if cell is not None} if None in cells.values() else cells


def without(row: Cells, names: Iterable[str]) -> Cells:
    rest = dict(row)
    for name in names:
        rest.pop(name, None)
    return rest


def only(row: Cells, names: Iterable[str]) -> Cells:
    return {name: row[name] for name in names if name in row}


def old_if_equal(new: T, old: T) -> T:
    """Return ``old`` if it equals ``new``, so that only one of the two objects stays in memory.

    A sync holds a session's rows twice, as stored and as merged, and most of them are unchanged.
    """
    return old if new == old else new


def is_left_over(session: Cells) -> bool:
    """Whether the session's own row is gone from Hermes' file, although messages or usage still refer to it."""
    return "is_left_over" in session


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


class Kind(Enum):
    """The part that a row of ``messages`` plays in its conversation."""

    HISTORY = auto()  # A message of the conversation's history.
    ASIDE = auto()  # An original outside the history: an undone row, a summary, or a row that Hermes hides.
    OPENING = auto()  # A copy that a branch begins with. It shows in the branch's history, but counts in the parent.
    COPY = auto()  # Any other copy. It is not stored.


class MessageText(NamedTuple):
    cells: Cells
    arguments: Mapping[int, str]  # The arguments of the message's tool calls, by each call's position.


@dataclass(slots=True, eq=False)
class Entry:
    """A message's row, with the calls that it made and the turn that it began."""

    session: str
    id: int  # The id in Hermes' file or, once the row is stored, in the warehouse. Calls and turns refer to this id.
    kind: Kind
    cells: Cells
    calls: Sequence[Cells] = ()
    turn: Cells | None = None
    read_text: Callable[[], MessageText] | None = None  # Loads the text, when it must be written.
    # The next two fields are set only on entries that come from Hermes' file.
    original: Entry | None = None  # For a copy or an opening, the row that it repeats.
    has_summary: bool = False
    # A sync matches the file's rows to stored rows by time and role. The time is rounded to the microsecond, because
    # earlier revisions stored it that way.
    sent: datetime | None = None
    role: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.sent, self.role = self.sent or to_datetime(self.cells.get("timestamp")), self.cells.get("role")

    @property
    def counts(self) -> bool:
        """Whether the row is an original, which the figures count, and not a copy."""
        return self.kind is Kind.HISTORY or self.kind is Kind.ASIDE

    @property
    def is_undone(self) -> bool:
        return bool(self.cells.get("is_undone"))

    @property
    def is_summary(self) -> bool:
        return bool(self.cells.get("_compressed_summary"))

    @property
    def is_reply(self) -> bool:
        return self.role == "assistant" and self.counts and self.sent is not None and not self.is_summary

    @property
    def was_said(self) -> bool:
        """Whether it is in the history, or was until it was undone."""
        return self.kind is Kind.HISTORY or self.is_undone


@dataclass(eq=False)
class FileSession:
    """A session as it was read from one origin's file."""

    row: Cells
    # Hermes' counters, as one JSON list in three groups: those in the session's row, the sum of its main-loop usage,
    # and the sum of its other usage.
    counters: str | None = None
    usage: list[Spend] = field(default_factory=list)  # No price list has been applied to these yet.
    model_usage: list[Cells] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # In the order of their ids, copies included.
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def id(self) -> str:
        return str(self.row["id"])


@dataclass(eq=False)
class StoredSession:
    """A session as it is stored in the warehouse, or is about to be. A new session's ``row`` is empty."""

    row: Cells = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)  # In the order of their ids.
    usage: list[Cells] = field(default_factory=list)
    shares: list[Cells] = field(default_factory=list)
    model_usage: list[Cells] = field(default_factory=list)

    def copy(self) -> StoredSession:
        """Return a copy for a merge to change. The cells are shared, because a merge replaces rows and edits none."""
        entries = [Entry(it.session, it.id, it.kind, it.cells, it.calls, it.turn, sent=it.sent) for it in self.entries]
        return StoredSession(self.row, entries, self.usage, self.shares, self.model_usage)
