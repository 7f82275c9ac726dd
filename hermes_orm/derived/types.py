"""What our dialect uses in place of two of SQLAlchemy's types."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

from sqlalchemy import Boolean, ColumnElement, Dialect, Integer, Uuid, type_coerce
from sqlalchemy.sql import functions


class DashedUuid(Uuid[Any]):
    """Stores a UUID with its dashes, as it is spelt when it stands in one of Hermes' text columns."""

    def bind_processor(self, dialect: Dialect) -> Callable[[Any], str | None]:
        return lambda value: None if value is None else str(uuid.UUID(str(value)))


class CountableBoolean(Boolean):
    """SQLAlchemy gives a sum the type of its terms, and would read six failures as True."""

    def column_expression(self, column: ColumnElement[Any]) -> ColumnElement[Any]:
        is_sum = isinstance(getattr(column, "element", column), functions.sum)
        return type_coerce(column, Integer) if is_sum else column

    def result_processor(self, dialect: Dialect, coltype: object) -> Callable[[Any], Any]:
        return lambda value: bool(value) if value in (0, 1) else value  # A sum can also stand deeper inside.
