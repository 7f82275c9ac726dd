"""Reassesses a drift report by the user's statements, so that a change is breaking only if one of them reads it."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..models.base import Base, added
from .compare import Change, DriftReport, sorted_report
from .retired import Retired, retired_at

_MAX_LABELS = 5


@dataclass
class StatementNeeds:
    """What one statement needs of a file. Each column is given as ``(table, column)``."""

    label: str
    # Every stored column that can affect the result, also through a derived attribute or a view.
    reads: set[tuple[str, str]] = field(default_factory=set)
    # The columns that the statement names itself. Selecting a whole model does not count.
    asks_for: set[tuple[str, str]] = field(default_factory=set)
    retired: list[Retired] = field(default_factory=list)
    # The error message, if the statement does not compile.
    failure: str | None = None


def reassess(found: DriftReport, needs: Sequence[StatementNeeds], *, has_baseline: bool) -> DriftReport:
    """Reassess each change, and add changes for retired columns that are read and statements that do not compile."""
    judged = (_reassessed(change, needs, None if has_baseline else found.version) for change in found.changes)
    changes = [change for change in judged if change is not None]
    gone = {(change.table, change.name) for change in found.changes if change.kind == "column_missing"}
    changes += (change for change in _retired_changes(found.version, needs) if (change.table, change.name) not in gone)
    changes += (
        Change(
            "breaking",
            "statement",
            "",
            statement.label,
            f"The SQL of {statement.label} does not compile: {statement.failure}.",
        )
        for statement in needs
        if statement.failure
    )
    return sorted_report(found.version, changes)


def _reassessed(change: Change, needs: Sequence[StatementNeeds], version: int | None) -> Change | None:
    """Return the change with its severity for these statements, or None for an "older" change that none reads.

    ``version`` is the file's schema version. It is None if the file has none, or is compared with a baseline.
    """
    if change.severity == "newer":
        return change
    may_be_lost = change.severity == "older" and change.kind == "column_missing" and version is not None
    if may_be_lost and (
        readers := [statement for statement in needs if _depends_on_missing_column(statement, change, version or 0)]
    ):
        message = f"Column {change.table}.{change.name} is not in this file, and so has only its default."
        return replace(change, severity="breaking", message=f"{message} It is read by {_labels_of(readers)}.")
    if change.kind != "version" and (readers := [statement for statement in needs if _reads(statement, change)]):
        return replace(change, message=f"{change.message} It is read by {_labels_of(readers)}.")
    if change.severity == "older":
        return None
    what, _ = change.message.split(". ", 1)
    return replace(change, severity="unused", message=f"{what}. None of the statements reads it.")


def _reads(statement: StatementNeeds, change: Change) -> bool:
    if change.kind in ("table_missing", "primary_key"):
        return any(table == change.table for table, _ in statement.reads)
    return (change.table, change.name) in statement.reads


def _depends_on_missing_column(statement: StatementNeeds, change: Change, version: int) -> bool:
    """Whether a missing column breaks a statement, although not every file of this version has that column.

    Hermes often adds a column without raising the version. Suppose that it added one during version 20. A file of
    version 19 never breaks a statement. A file of version 20 may be from before the column, and our rules cope with
    that, so it breaks only a statement that names the column. A later file should have the column, so it breaks every
    statement that reads it, even through a derived attribute.
    """
    known = added(Base.metadata.tables[change.table].c[change.name])
    if version < max(known.version, known.lazy_until):
        return False
    return (change.table, change.name) in (statement.asks_for if version == known.version else statement.reads)


def _retired_changes(version: int | None, needs: Sequence[StatementNeeds]) -> Iterator[Change]:
    for column in retired_at(version):
        if readers := [statement for statement in needs if column in statement.retired]:
            what = f"Column {column.table}.{column.name} is no longer filled, from schema {column.version}."
            message = f"{what} {column.advice} It is read by {_labels_of(readers)}."
            yield Change("breaking", "column_retired", column.table, column.name, message)


def _labels_of(needs: Sequence[StatementNeeds]) -> str:
    labels = list(dict.fromkeys(statement.label for statement in needs))
    return ", ".join(labels[:_MAX_LABELS]) + (
        f" and {len(labels) - _MAX_LABELS} more" if len(labels) > _MAX_LABELS else ""
    )
