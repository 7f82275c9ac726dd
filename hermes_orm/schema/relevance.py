"""Judges the changes of a report by the user's own statements."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from ..models.base import Base, added
from .compare import Change, DriftReport, report
from .retired import Retired, retired_at

_LISTED = 5


@dataclass
class Use:
    """What one statement needs of a file. A column is a pair of its table and its name."""

    label: str
    reads: set[tuple[str, str]] = field(default_factory=set)
    names: set[tuple[str, str]] = field(default_factory=set)  # Those that it asks for, not through a rule or a row.
    retired: list[Retired] = field(default_factory=list)
    failure: str | None = None  # Why it does not compile.


def judge(found: DriftReport, uses: Sequence[Use], *, has_baseline: bool) -> DriftReport:
    judged = (_judged(change, uses, None if has_baseline else found.version) for change in found.changes)
    changes = [change for change in judged if change is not None]
    gone = {(change.table, change.name) for change in found.changes if change.kind == "column_missing"}
    changes += (change for change in _retired(found.version, uses) if (change.table, change.name) not in gone)
    changes += (
        Change("breaking", "statement", "", use.label, f"The SQL of {use.label} does not compile: {use.failure}.")
        for use in uses
        if use.failure
    )
    return report(found.version, changes)


def _judged(change: Change, uses: Sequence[Use], version: int | None) -> Change | None:
    """The change as it bears on the statements, or None if it is not worth a line.

    ``version`` is None where a baseline says which columns the file must have.
    """
    if change.severity == "newer":
        return change
    may_be_lost = change.severity == "older" and change.kind == "column_missing" and version is not None
    if may_be_lost and (readers := [use for use in uses if _counts_on(use, change, version or 0)]):
        message = f"Column {change.table}.{change.name} is not in this file, and so has only its default."
        return replace(change, severity="breaking", message=f"{message} It is read by {_listed(readers)}.")
    if change.kind != "version" and (readers := [use for use in uses if _reads(use, change)]):
        return replace(change, message=f"{change.message} It is read by {_listed(readers)}.")
    if change.severity == "older":
        return None
    what, _ = change.message.split(". ", 1)
    return replace(change, severity="unused", message=f"{what}. None of the statements reads it.")


def _reads(use: Use, change: Change) -> bool:
    if change.kind in ("table_missing", "primary_key"):
        return any(table == change.table for table, _ in use.reads)
    return (change.table, change.name) in use.reads


def _counts_on(use: Use, change: Change, version: int) -> bool:
    """Whether a statement suffers from the lack of a column that the models expect of this version, but cannot demand.

    Real files lack columns of their own version, which came under the same number. The rules do without those.
    """
    known = added(Base.metadata.tables[change.table].c[change.name])
    if version < max(known.version, known.lazy_until):
        return False
    return (change.table, change.name) in (use.names if version == known.version else use.reads)


def _retired(version: int | None, uses: Sequence[Use]) -> Iterator[Change]:
    for column in retired_at(version):
        if readers := [use for use in uses if column in use.retired]:
            what = f"Column {column.table}.{column.name} is no longer filled, from schema {column.version}."
            message = f"{what} {column.advice} It is read by {_listed(readers)}."
            yield Change("breaking", "column_retired", column.table, column.name, message)


def _listed(uses: Sequence[Use]) -> str:
    labels = list(dict.fromkeys(use.label for use in uses))
    return ", ".join(labels[:_LISTED]) + (f" and {len(labels) - _LISTED} more" if len(labels) > _LISTED else "")
