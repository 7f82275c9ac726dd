"""Compares a file's shape with the models, or with a baseline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.dialects import sqlite

from ..models.base import NEWEST_VERSION, Added, Base, added
from ..rules.admissions import FURTHER_TABLES
from .shape import Shape, TableShape, affinity

Severity = Literal["breaking", "newer", "older", "unused"]
ChangeKind = Literal[
    "table_missing",
    "table_added",
    "column_missing",
    "column_added",
    "type",
    "primary_key",
    "version",
    "column_retired",
    "statement",
]
SEVERITIES: tuple[Severity, ...] = ("breaking", "newer", "older", "unused")

# Declared and withdrawn within a day, but never dropped from a file that got them.
_WITHDRAWN = (("sessions", "handoff_pending"), ("messages", "anthropic_content_blocks"))
# Keys that Hermes declared for a short while, by table and version.
_EARLY_KEYS = {("session_model_usage", 20): {"session_id", "model", "billing_provider"}}


@dataclass(frozen=True)
class Change:
    """One difference. ``name`` is the column or, for a change to a whole table, the table.

    For a statement that does not compile, ``table`` is empty and ``name`` says which statement it is.
    """

    severity: Severity
    kind: ChangeKind
    table: str
    name: str
    message: str


@dataclass(frozen=True)
class DriftReport:
    """How a file differs from what was expected, the worst changes first."""

    version: int | None
    changes: list[Change]

    @property
    def ok(self) -> bool:
        """Whether no change is breaking."""
        return all(change.severity != "breaking" for change in self.changes)


def compare(found: Shape, baseline: Shape | None) -> DriftReport:
    expectation = _Models(found.version) if baseline is None else _Baseline(baseline, found.version)
    return report(found.version, sorted(_changes(found, expectation), key=lambda change: (change.table, change.name)))


def report(version: int | None, changes: list[Change]) -> DriftReport:
    return DriftReport(version, sorted(changes, key=lambda change: SEVERITIES.index(change.severity)))


def lost(found: Shape) -> list[str]:
    """The columns, as ``table.column``, that a file of this version must have and this one lacks."""
    expected = _Models(found.version)
    return [
        f"{name}.{column}"
        for name, table in sorted(expected.shape.tables.items())
        for column in table.columns
        if expected.requires(name, column) and (name not in found.tables or column not in found.tables[name].columns)
    ]


def _added(table: str, column: str) -> Added | None:
    modelled = Base.metadata.tables.get(table)
    return added(modelled.c[column]) if modelled is not None and column in modelled.c else None


class _Models:
    """What the models expect of a file of one version. A file without a version need only have the oldest columns."""

    name = "the models"
    if_new = "Upgrade hermes-agent-orm, or read it with SQL."
    if_broken = "Let Hermes open the file to repair it, and check the queries that use it."

    def __init__(self, version: int | None) -> None:
        self._version = version or 1
        self.shape = Shape(NEWEST_VERSION, {})
        for name, table in Base.metadata.tables.items():
            columns = {column.name: affinity(column.type.compile(sqlite.dialect())) for column in table.columns}
            self.shape.tables[name] = TableShape(columns, tuple(column.name for column in table.primary_key))

    def requires(self, table: str, column: str) -> bool:
        first = added(Base.metadata.tables[table].c[column]).required_from
        return first is not None and first <= self._version

    def key(self, table: str, found: TableShape) -> list[str]:
        """The key that this version has. It may already be a later one, since the number can lag."""
        if set(found.primary_key) == _EARLY_KEYS.get((table, self._version)):
            return list(found.primary_key)
        return [c for c in self.shape.tables[table].primary_key if self.requires(table, c) or c in found.primary_key]


class _Baseline:
    name = "the baseline"
    if_new = "Write the baseline again to accept it."
    if_broken = "Check the queries that use it, then write the baseline again."

    def __init__(self, shape: Shape, version: int | None) -> None:
        self.shape, self._version = shape, version or 1

    def requires(self, table: str, column: str) -> bool:
        """All of it, but for a column that a fresh file of this version gets only on first use."""
        known = _added(table, column)
        return known is None or self._version >= known.lazy_until

    def key(self, table: str, found: TableShape) -> list[str]:
        return list(self.shape.tables[table].primary_key)


def _changes(found: Shape, expected: _Models | _Baseline) -> Iterator[Change]:
    ours, theirs = found.version, expected.shape.version
    if ours and theirs and ours > theirs:
        message = f"Schema version {ours} is higher than {theirs}, that of {expected.name}. {_advice(expected)}"
        yield Change("newer", "version", "schema_version", "version", message)
    elif ours and theirs and ours < theirs and isinstance(expected, _Baseline):
        message = f"Schema version {ours} is lower than {theirs}, that of the baseline. Check which Hermes wrote it."
        yield Change("older", "version", "schema_version", "version", message)
    for name in found.tables.keys() - expected.shape.tables.keys():
        yield Change("newer", "table_added", name, name, f"Table {name} is not in {expected.name}. {expected.if_new}")
    for name, table in expected.shape.tables.items():
        if name in found.tables:
            yield from _table_changes(name, found.tables[name], expected)
        elif not table.columns or any(expected.requires(name, column) for column in table.columns):
            yield Change("breaking", "table_missing", name, name, f"Table {name} is gone. {expected.if_broken}")
        else:
            message = f"Table {name} is not in this file yet. It reads as empty until Hermes is upgraded."
            yield Change("older", "table_missing", name, name, message)
    yield from _further_changes(found, expected.shape)


def _further_changes(found: Shape, expected: Shape) -> Iterator[Change]:
    """A table that only the rules read must be there if the baseline has it, and must have the columns they read."""
    effect = "Scheduled runs and kanban workers can lose their job or task. Look for a newer hermes-agent-orm."
    for table in expected.further.keys() - found.further.keys():
        yield Change("breaking", "table_missing", table, table, f"Table {table} is gone. {effect}")
    for table, shape in found.further_in_use.items():
        for name in FURTHER_TABLES[table]:
            if name not in shape.columns:
                yield Change("breaking", "column_missing", table, name, f"Column {table}.{name} is gone. {effect}")


def _advice(expected: _Models | _Baseline) -> str:
    return expected.if_new if isinstance(expected, _Baseline) else "Look for a newer hermes-agent-orm."


def _table_changes(table: str, found: TableShape, expected: _Models | _Baseline) -> Iterator[Change]:
    columns = expected.shape.tables[table].columns
    for name in found.columns.keys() | columns.keys():
        subject, kind = f"Column {table}.{name}", found.columns.get(name)
        if (table, name) in _WITHDRAWN or kind == columns.get(name):
            continue
        if name not in columns:
            yield Change(
                "newer", "column_added", table, name, f"{subject} is not in {expected.name}. {expected.if_new}"
            )
        elif kind is not None:
            message = f"{subject} is {kind}, not {columns[name]}. Check the queries that compare or add it."
            yield Change("breaking", "type", table, name, message)
        elif expected.requires(table, name):
            yield Change("breaking", "column_missing", table, name, f"{subject} is gone. {expected.if_broken}")
        else:
            message = f"{subject} is not in this file yet. It reads as its default until Hermes adds it."
            yield Change("older", "column_missing", table, name, message)
    # A key column that is gone or renamed has been reported already.
    key = expected.key(table, found)
    shared = found.columns.keys() & columns.keys()
    renamed = any(name not in found.columns for name in key)
    if set(key) & shared != (set(found.primary_key) & shared if renamed else set(found.primary_key)):
        was, now = (f"({', '.join(names)})" for names in (key, found.primary_key))
        message = f"The primary key of {table} is {now}, not {was}. {expected.if_broken}"
        yield Change("breaking", "primary_key", table, table, message)
