"""Pieces from which derived attributes are built, in SQL and on instances.

The ``hermes_*`` functions are defined in ``derived.functions``.
"""

from __future__ import annotations

from typing import Any, TypeVar

from sqlalchemy import BLOB, JSON, ColumnElement, Select, Text, case, cast, func, inspect, literal_column, select
from sqlalchemy.orm import Session, object_session
from sqlalchemy.orm.exc import DetachedInstanceError

T = TypeVar("T")

USAGE_TABLE = "hermes_orm_usage"


def constant(value: int | str) -> ColumnElement[Any]:
    """One of our own constants, spelt out. SQLite uses an index on an expression only if it has no parameter."""
    return literal_column(repr(value))


def blob(column: Any) -> ColumnElement[bytes]:
    """Text goes to Python functions as bytes, since ``sqlite3`` fails the query on an argument of invalid UTF-8."""
    return cast(column, BLOB)


def lineage(field: str, session_id: Any) -> ColumnElement[Any]:
    return cast(getattr(func, f"hermes_{field}")(blob(session_id)), Text)


def json_object(column: Any) -> ColumnElement[Any]:
    return func.hermes_object(blob(column), type_=JSON(none_as_null=True))


def per_row(key: Any, query: Select[T]) -> ColumnElement[T]:
    """A correlated subquery that also names its outer table, so that it can be selected all by itself."""
    return case((key.is_not(None), query.scalar_subquery()))


def session_of(instance: object) -> Session:
    session = object_session(instance)
    if session is None:
        raise DetachedInstanceError(
            f"{instance!r} is not in a Session, and this attribute needs other rows. Read it before the Session closes."
        )
    return session


def call(instance: object, function: str, argument: object) -> Any:
    """Call one of our SQL functions directly, on the snapshot that an instance came from."""
    dialect: Any = session_of(instance).get_bind(type(instance)).dialect
    return dialect.store.call(function, argument)


def fetch(instance: Any, attribute: str) -> Any:
    """Read a derived attribute of one instance through its SQL expression."""
    model = type(instance)
    (key,) = inspect(model).primary_key
    return session_of(instance).scalar(select(getattr(model, attribute)).where(key == getattr(instance, key.name)))
