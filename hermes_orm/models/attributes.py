"""The kinds of derived attribute that several models have. Each works on an instance and in SQL."""

from __future__ import annotations

from collections.abc import Callable
from datetime import datetime
from functools import wraps
from typing import Any, TypeVar

from sqlalchemy import Column, ColumnElement
from sqlalchemy.ext.hybrid import Comparator, hybrid_property

from ..rules.cells import JsonObject, json_object
from ..rules.unix_times import to_datetime
from . import sql
from .loading import DeferredFact, fact_of, loaded_once
from .times import instant

T = TypeVar("T")


def _with_name_and_doc(name: str, doc: str, getter: Callable[[Any], T]) -> Callable[[Any], T]:
    getter.__name__, getter.__doc__ = name, doc
    return getter


def time_attribute(name: str, column: str, doc: str) -> hybrid_property[datetime | None]:
    """A column of Unix seconds, as a time in UTC."""
    getter = _with_name_and_doc(name, doc, lambda row: to_datetime(getattr(row, column)))
    return hybrid_property(getter, expr=lambda model: instant(getattr(model, column)).label(name))


def json_attribute(name: str, column: str, doc: str) -> hybrid_property[JsonObject | None]:
    """A column of JSON text, as the object that it holds."""
    getter = _with_name_and_doc(name, doc, lambda row: json_object(getattr(row, column)))
    return hybrid_property(getter, expr=lambda model: sql.json_object(getattr(model, column)).label(name))


class _DeferredComparator(Comparator[Any]):
    """The SQL side of a deferred attribute, which forwards to the mapped property ``_name``.

    It labels the expression ``name``, so that a subquery or a union has a column without the underscore.
    """

    def __init__(self, model: Any, name: str) -> None:
        self._mapped = getattr(model, f"_{name}")
        super().__init__(self._mapped.label(name))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._mapped, name)

    @property
    def property(self) -> Any:
        """The mapped property, which SQLAlchemy asks for when the attribute is passed to ``undefer``."""
        return self._mapped.property

    def operate(self, op: Any, *other: Any, **options: Any) -> Any:
        return op(self.expression, *other, **options)

    def reverse_operate(self, op: Any, other: Any, **options: Any) -> Any:
        return op(other, self.expression, **options)


def deferred_attribute(read: Callable[[Any], T]) -> hybrid_property[T]:
    """Make an attribute that calls ``read`` on first use, and keeps the value on the instance.

    ``read`` is not called if ``undefer`` has loaded the value with the row. Call ``add_fact`` to give the attribute its
    SQL expression.
    """
    mapped = f"_{read.__name__}"
    getter = wraps(read)(lambda row: loaded_once(row, mapped, lambda: read(row)))
    return hybrid_property(getter).comparator(lambda model: _DeferredComparator(model, read.__name__))


def fact_attribute(column: Column[Any], doc: str) -> hybrid_property[Any]:
    """Make a deferred attribute that reads one column of a fact table, and is named after that column."""
    return deferred_attribute(_with_name_and_doc(column.name, doc, lambda row: fact_of(row, column)))


def add_fact(model: Any, name: str, value: ColumnElement[Any]) -> None:
    """Map ``value`` as ``_name``, behind the hybrid attribute ``name``."""
    model.__mapper__.add_property(f"_{name}", DeferredFact(value.label(name)))
    # SQLAlchemy 2.1 ignores a hybrid in undefer(), unless it says which columns it stands for.
    # SQLAlchemy makes a class for each hybrid, so this touches no other attribute.
    type(getattr(model, name))._column_strategy_attrs = lambda hybrid: (getattr(hybrid.class_, f"_{name}"),)
