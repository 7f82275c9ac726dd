"""The form in which a sync holds the warehouse's rows, whether they come from the file or from the warehouse."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from sqlalchemy import Table

from ..rules.spend import Spend
from . import tables

# Cells by the name of their column. NULLs are left out, and so are the origin, the session and the ordinal.
Cells = dict[str, Any]
SessionRows = dict[Table, list[Cells]]  # All of one session. Its own row is the only one under ``tables.sessions``.


def row_of(**cells: Any) -> Cells:
    return without_nulls(cells) if None in cells.values() else cells


def without_nulls(cells: Cells) -> Cells:
    return {name: cell for name, cell in cells.items() if cell is not None}


def without(row: Cells, names: Sequence[str]) -> Cells:
    rest = dict(row)
    for name in names:
        rest.pop(name, None)
    return rest


def is_left_over(session: Cells) -> bool:
    """Whether only messages or usage still name a session, and its own row in Hermes is gone."""
    return "lineage_kind" not in session


def seconds(moment: datetime | None) -> float | None:
    return moment.timestamp() if moment else None


@dataclass(slots=True, eq=False)
class Entry:
    """A message's row, with the calls that it made and the turn that it began."""

    session: str
    table: Table | None  # One of ``tables.MESSAGES``, or None for a copy, which is not kept.
    cells: Cells
    calls: Sequence[Cells] = ()
    turn: Cells | None = None
    # These two are known only of the file's rows.
    original: Entry | None = None  # The row that counts in the place of a copy or an opening.
    has_summary: bool = False
    # What identifies it is read from its cells.
    id: int = field(init=False)
    sent: datetime | None = field(init=False)
    role: str | None = field(init=False)

    def __post_init__(self) -> None:
        self.id, self.sent, self.role = self.cells.get("id", 0), self.cells.get("sent"), self.cells.get("role")

    @property
    def counts(self) -> bool:
        return self.table is tables.messages or self.table is tables.asides

    @property
    def is_undone(self) -> bool:
        return bool(self.cells.get("is_undone"))

    @property
    def is_summary(self) -> bool:
        return bool(self.cells.get("is_summary"))

    @property
    def is_reply(self) -> bool:
        """Whether usage is shared out to its time."""
        return self.role == "assistant" and self.counts and self.sent is not None and not self.is_summary


@dataclass(eq=False)
class FileSession:
    """A session as the file has it now. The last three come from its messages."""

    row: Cells
    usage: list[Spend] = field(default_factory=list)  # With Hermes' own costs.
    model_usage: list[Cells] = field(default_factory=list)
    started: float | None = None
    entries: list[Entry] = field(default_factory=list)  # In the order of their ids, copies included.
    replies: Sequence[float] = ()
    last_active: float | None = None

    @property
    def id(self) -> str:
        return str(self.row["id"])

    @property
    def is_left_over(self) -> bool:
        return is_left_over(self.row)
