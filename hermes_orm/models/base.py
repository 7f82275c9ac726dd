"""The declarative base, and how a model says when Hermes gained each column."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar

from sqlalchemy import Column, Text, inspect, text
from sqlalchemy.orm import DeclarativeBase, MappedColumn, declared_attr, mapped_column

from .guards.flushes import GuardedMapper
from .stores import BYTES, FLOAT, WHOLE, model_table

NEWEST_VERSION = 33


class Base(DeclarativeBase):
    """Base of the models. Its ``metadata`` holds Hermes' five tables and nothing else."""

    __mapper_cls__ = GuardedMapper
    __table_cls__ = staticmethod(model_table)
    type_annotation_map: ClassVar[dict[Any, Any]] = {str: Text, int: WHOLE, float: FLOAT, bytes: BYTES}

    def __repr__(self) -> str:
        """Show only the primary key, because the other columns can hold private text."""
        return f"<{type(self).__name__} {', '.join(map(repr, inspect(self).identity or ('(new)',)))}>"


def derived_mapping(**arguments: Any) -> Any:
    """Make the ``__mapper_args__`` of a derived model in a form that subclasses inherit, unlike a plain dict."""
    return declared_attr.directive(lambda _model: arguments)


@dataclass(frozen=True)
class Added:
    """When Hermes added a column. Make one with ``since``, ``during``, ``about`` or ``lazily``."""

    version: int  # The first schema version in which the column can occur.
    required_from: int | None  # The first version in which every file has it; None if we know of no such version.
    lazy_until: int = 0  # Before this version, Hermes adds the column only when it first needs it.


def since(version: int) -> Added:
    """The column came with this schema version, so every file of that version has it."""
    return Added(version, version)


def during(version: int) -> Added:
    """Hermes added the column without a new version number, so a file of this version may lack it."""
    return Added(version, version + 1)


def about(version: int) -> Added:
    """The column was first seen at this version, in unreleased code, so no file is required to have it."""
    return Added(version, None)


def lazily(version: int, *, until: int) -> Added:
    """Before version ``until``, a tool adds the column on first use, and Hermes' upgrade does not."""
    return Added(version, None, until)


def stored(
    added: Added, doc: str, *args: Any, default: str | None = None, json: bool = False, **options: Any
) -> MappedColumn[Any]:
    """Map one of Hermes' columns. ``default`` is SQL text, as Hermes declares it."""
    server_default = None if default is None else text(default)
    return mapped_column(*args, doc=doc, info={"added": added, "json": json}, server_default=server_default, **options)


def added(column: Column[Any]) -> Added:
    """Return when Hermes added a column that was mapped with ``stored``."""
    found: Added = column.info["added"]
    return found
