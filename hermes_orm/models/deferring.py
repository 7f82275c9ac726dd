"""Derived attributes that ``undefer`` can load with their row."""

from __future__ import annotations

from typing import Any

from sqlalchemy import ColumnElement

from .loading import DeferredFact


def add_fact(model: Any, name: str, value: ColumnElement[Any]) -> None:
    """Map ``value`` as ``_name``, behind the hybrid attribute ``name``."""
    model.__mapper__.add_property(f"_{name}", DeferredFact(value.label(name)))
    # SQLAlchemy 2.1 ignores a hybrid in undefer(), unless it says which columns it stands for. Each has its own class.
    type(getattr(model, name))._column_strategy_attrs = lambda hybrid: (getattr(hybrid.class_, f"_{name}"),)
