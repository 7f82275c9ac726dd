"""The form in which a sync holds a warehouse's rows, whether they come from Hermes' file or from the warehouse.

A message's text can be megabytes, so it is not among its cells. It is read when it must be written, one at a time.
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

# The id of a message or a row of usage is a number that is unique in its session, times this, plus the session's
# ``number``. So ids are unique in the whole warehouse, and keep their order across the sessions of a conversation.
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
    """A long session's rows are in memory as stored and as merged. Those that are the same then take room only once."""
    return old if new == old else new


def is_left_over(session: Cells) -> bool:
    """Whether only messages or usage still name a session, and its own row in Hermes is gone."""
    return "is_left_over" in session


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


class Kind(Enum):
    HISTORY = auto()  # A message of the conversation's history.
    ASIDE = auto()  # No copy, but not in the history: an undone row, a summary, or one that Hermes hides.
    OPENING = auto()  # A copy with which a branch begins. It is in the branch's own history, and counts in the parent.
    COPY = auto()  # Any other copy. It is not stored.


class MessageText(NamedTuple):
    cells: Cells
    arguments: Mapping[int, str]  # Those of its calls, by their position.


@dataclass(slots=True, eq=False)
class Entry:
    """A message's row, with the calls that it made and the turn that it began."""

    session: str
    id: int  # In the file or, once it is stored, in the warehouse. Calls and turns refer to it by this.
    kind: Kind
    cells: Cells
    calls: Sequence[Cells] = ()
    turn: Cells | None = None
    read_text: Callable[[], MessageText] | None = None  # Reads the text that its ``text_key`` stands for.
    # These two are known only of the file's rows.
    original: Entry | None = None  # The row that counts in the place of a copy or an opening.
    has_summary: bool = False
    # Rows are compared by these. Times are rounded to the microsecond, as earlier revisions stored them.
    sent: datetime | None = None
    role: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.sent, self.role = self.sent or to_datetime(self.cells.get("timestamp")), self.cells.get("role")

    @property
    def counts(self) -> bool:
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
    """A session as one origin has it."""

    row: Cells
    counters: str | None = None  # Hermes' own, as a JSON list: the session's, its main rows' and its other rows'.
    usage: list[Spend] = field(default_factory=list)  # With Hermes' own costs.
    model_usage: list[Cells] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # In the order of their ids, copies included.
    timeline: Timeline = field(default_factory=Timeline)

    @property
    def id(self) -> str:
        return str(self.row["id"])


@dataclass(eq=False)
class StoredSession:
    """A session as the warehouse has it, or is to have it. A new one has no cells yet."""

    row: Cells = field(default_factory=dict)
    entries: list[Entry] = field(default_factory=list)  # In the order of their ids.
    usage: list[Cells] = field(default_factory=list)
    shares: list[Cells] = field(default_factory=list)
    model_usage: list[Cells] = field(default_factory=list)

    def copy(self) -> StoredSession:
        """One that a merge can change. It replaces rows, and changes none in place."""
        entries = [Entry(it.session, it.id, it.kind, it.cells, it.calls, it.turn, sent=it.sent) for it in self.entries]
        return StoredSession(self.row, entries, self.usage, self.shares, self.model_usage)
