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
        """Only the key: the other columns hold private text."""
        return f"<{type(self).__name__} {', '.join(map(repr, inspect(self).identity or ('(new)',)))}>"


def derived_mapping(**arguments: Any) -> Any:
    """The ``__mapper_args__`` of a derived model. SQLAlchemy would not pass a plain mapping on to a subclass."""
    return declared_attr.directive(lambda _model: arguments)


@dataclass(frozen=True)
class Added:
    """The schema version that brought a column, and the first at which every file is sure to have it."""

    version: int
    required_from: int | None
    lazy_until: int = 0


def since(version: int) -> Added:
    return Added(version, version)


def during(version: int) -> Added:
    """Added without a new version number, so a file of this very version may lack it."""
    return Added(version, version + 1)


def about(version: int) -> Added:
    """First seen at this version, in code that no release confirms."""
    return Added(version, None)


def lazily(version: int, *, until: int) -> Added:
    """Added on first use, by a tool and not by Hermes' upgrade."""
    return Added(version, None, until)


def stored(
    added: Added, doc: str, *args: Any, default: str | None = None, json: bool = False, **options: Any
) -> MappedColumn[Any]:
    """Map one of Hermes' columns. ``default`` is SQL text, as Hermes declares it."""
    server_default = None if default is None else text(default)
    return mapped_column(*args, doc=doc, info={"added": added, "json": json}, server_default=server_default, **options)


def added(column: Column[Any]) -> Added:
    found: Added = column.info["added"]
    return found
