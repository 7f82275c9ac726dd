"""Compares a file's shape with the models, or with a baseline."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from sqlalchemy.dialects import sqlite

from ..models.base import NEWEST_VERSION, Added, Base, added
from ..rules.admissions import TABLES_WITHOUT_MODELS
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

# Hermes added these columns and removed them from its code within a day. Files that got them still have them.
_WITHDRAWN = (("sessions", "handoff_pending"), ("messages", "anthropic_content_blocks"))
# Primary keys that Hermes used only briefly, by table and schema version. They are not drift at that version.
_EARLY_KEYS = {("session_model_usage", 20): {"session_id", "model", "billing_provider"}}


@dataclass(frozen=True)
class Change:
    """One difference between a file's schema and the expected one.

    ``name`` is the column's name or, if the whole table changed, the table's. For a statement that does not compile,
    ``table`` is empty and ``name`` is the statement's label.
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
    expectation = _ExpectedByModels(found.version) if baseline is None else _ExpectedByBaseline(baseline, found.version)
    return sorted_report(
        found.version, sorted(_changes(found, expectation), key=lambda change: (change.table, change.name))
    )


def sorted_report(version: int | None, changes: list[Change]) -> DriftReport:
    """Make a report with the worst changes first. Changes of the same severity keep their order."""
    return DriftReport(version, sorted(changes, key=lambda change: SEVERITIES.index(change.severity)))


def lost_columns(found: Shape) -> list[str]:
    """The columns, as ``table.column``, that a file of this version must have and this one lacks."""
    expected = _ExpectedByModels(found.version)
    return [
        f"{name}.{column}"
        for name, table in sorted(expected.shape.tables.items())
        for column in table.columns
        if expected.requires(name, column) and (name not in found.tables or column not in found.tables[name].columns)
    ]


def _when_added(table: str, column: str) -> Added | None:
    """Return when Hermes gained a column, or None if no model has the column."""
    modelled = Base.metadata.tables.get(table)
    return added(modelled.c[column]) if modelled is not None and column in modelled.c else None


class _ExpectedByModels:
    """The schema that the models expect of a file of one version. A file without a version counts as version 1."""

    name = "the models"
    advice_if_new = "Upgrade hermes-agent-orm, or read it with SQL."
    advice_if_broken = "Let Hermes open the file to repair it, and check the queries that use it."

    def __init__(self, version: int | None) -> None:
        self._version = version or 1
        self.shape = Shape(NEWEST_VERSION, {})
        for name, table in Base.metadata.tables.items():
            columns = {column.name: affinity(column.type.compile(sqlite.dialect())) for column in table.columns}
            self.shape.tables[name] = TableShape(columns, tuple(column.name for column in table.primary_key))

    def requires(self, table: str, column: str) -> bool:
        required_from = added(Base.metadata.tables[table].c[column]).required_from
        return required_from is not None and required_from <= self._version

    def primary_key(self, table: str, found: TableShape) -> list[str]:
        """Return the primary key that a file of this version should have.

        Columns that a later version added to the key are accepted too, because Hermes can change a table before it
        raises the file's version number.
        """
        if set(found.primary_key) == _EARLY_KEYS.get((table, self._version)):
            return list(found.primary_key)
        return [c for c in self.shape.tables[table].primary_key if self.requires(table, c) or c in found.primary_key]


class _ExpectedByBaseline:
    """The schema that a baseline expects. It has the same methods as ``_ExpectedByModels``."""

    name = "the baseline"
    advice_if_new = "Write the baseline again to accept it."
    advice_if_broken = "Check the queries that use it, then write the baseline again."

    def __init__(self, shape: Shape, version: int | None) -> None:
        self.shape, self._version = shape, version or 1

    def requires(self, table: str, column: str) -> bool:
        """Every column of the baseline is required, unless Hermes of this version adds it only on first use."""
        known = _when_added(table, column)
        return known is None or self._version >= known.lazy_until

    def primary_key(self, table: str, found: TableShape) -> list[str]:
        return list(self.shape.tables[table].primary_key)


def _changes(found: Shape, expected: _ExpectedByModels | _ExpectedByBaseline) -> Iterator[Change]:
    yield from _version_changes(found.version, expected)
    for name in found.tables.keys() - expected.shape.tables.keys():
        yield Change(
            "newer", "table_added", name, name, f"Table {name} is not in {expected.name}. {expected.advice_if_new}"
        )
    for name, table in expected.shape.tables.items():
        if name in found.tables:
            yield from _table_changes(name, found.tables[name], expected)
        elif not table.columns or any(expected.requires(name, column) for column in table.columns):
            yield Change("breaking", "table_missing", name, name, f"Table {name} is gone. {expected.advice_if_broken}")
        else:
            message = f"Table {name} is not in this file yet. It reads as empty until Hermes is upgraded."
            yield Change("older", "table_missing", name, name, message)
    yield from _further_changes(found, expected.shape)


def _further_changes(found: Shape, expected: Shape) -> Iterator[Change]:
    """Check the tables of ``Shape.further``. Each must exist if the baseline has it, with the columns that we read."""
    effect = "Scheduled runs and kanban workers can lose their job or task. Look for a newer hermes-agent-orm."
    for table in expected.further.keys() - found.further.keys():
        yield Change("breaking", "table_missing", table, table, f"Table {table} is gone. {effect}")
    for table, shape in found.further_in_use.items():
        for name in TABLES_WITHOUT_MODELS[table]:
            if name not in shape.columns:
                yield Change("breaking", "column_missing", table, name, f"Column {table}.{name} is gone. {effect}")


def _version_changes(version: int | None, expected: _ExpectedByModels | _ExpectedByBaseline) -> Iterator[Change]:
    """A lower version is a change only against a baseline, because the models read every older schema."""
    wanted, is_baseline = expected.shape.version, isinstance(expected, _ExpectedByBaseline)
    if version and wanted and version > wanted:
        advice = expected.advice_if_new if is_baseline else "Look for a newer hermes-agent-orm."
        message = f"Schema version {version} is higher than {wanted}, that of {expected.name}. {advice}"
        yield Change("newer", "version", "schema_version", "version", message)
    elif version and wanted and version < wanted and is_baseline:
        message = f"Schema version {version} is lower than {wanted}, that of the baseline. Check which Hermes wrote it."
        yield Change("older", "version", "schema_version", "version", message)


def _table_changes(
    table: str, found: TableShape, expected: _ExpectedByModels | _ExpectedByBaseline
) -> Iterator[Change]:
    columns = expected.shape.tables[table].columns
    for name in found.columns.keys() | columns.keys():
        subject, kind = f"Column {table}.{name}", found.columns.get(name)
        if (table, name) in _WITHDRAWN or kind == columns.get(name):
            continue
        if name not in columns:
            yield Change(
                "newer", "column_added", table, name, f"{subject} is not in {expected.name}. {expected.advice_if_new}"
            )
        elif kind is not None:
            message = f"{subject} is {kind}, not {columns[name]}. Check the queries that compare or add it."
            yield Change("breaking", "type", table, name, message)
        elif expected.requires(table, name):
            yield Change("breaking", "column_missing", table, name, f"{subject} is gone. {expected.advice_if_broken}")
        else:
            message = f"{subject} is not in this file yet. It reads as its default until Hermes adds it."
            yield Change("older", "column_missing", table, name, message)
    # If a column of the key is gone or renamed, the loop has reported it. Compare only the other columns of the key.
    key = expected.primary_key(table, found)
    shared = found.columns.keys() & columns.keys()
    renamed = any(name not in found.columns for name in key)
    if set(key) & shared != (set(found.primary_key) & shared if renamed else set(found.primary_key)):
        was, now = (f"({', '.join(names)})" for names in (key, found.primary_key))
        message = f"The primary key of {table} is {now}, not {was}. {expected.advice_if_broken}"
        yield Change("breaking", "primary_key", table, table, message)
