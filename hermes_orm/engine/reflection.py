"""Decides what tools see when they reflect a padded snapshot.

Internal tables are left out of the lists, and the columns of our views get their proper types.
"""

from __future__ import annotations

from datetime import UTC
from typing import Any

from sqlalchemy import ColumnElement, Connection, Dialect, TypeDecorator
from sqlalchemy.dialects.sqlite import DATETIME
from sqlalchemy.types import TypeEngine

from ..facts.views import VIEWS
from ..models.times import Instant
from ..schema.identify import QuietReflection
from ..schema.shape import search_index_tables
from .store import Store


class Reflection(QuietReflection):
    """The dialect's methods for reflection. A table that is not listed can still be reflected and queried by name."""

    store: Store

    def _shown(self, connection: Connection, names: list[str]) -> list[str]:
        hidden = {*search_index_tables(connection), *self.store.snapshot.hidden_names} if self.store.options.pad else ()
        return [name for name in names if name not in hidden]

    def get_table_names(self, connection: Connection, *args: Any, **options: Any) -> list[str]:
        return self._shown(connection, super().get_table_names(connection, *args, **options))  # type: ignore[no-untyped-call]

    def get_view_names(self, connection: Connection, *args: Any, **options: Any) -> list[str]:
        return self._shown(connection, super().get_view_names(connection, *args, **options))  # type: ignore[no-untyped-call]

    def get_temp_view_names(self, *args: Any, **options: Any) -> list[str]:
        return []  # The only temporary views are ours, and ``get_view_names`` already lists them.

    def get_materialized_view_names(self, *args: Any, **options: Any) -> list[str]:
        return []  # SQLite has none. SQLAlchemy's dialect raises instead, which stops LangChain from listing views.

    def get_schema_names(self, *args: Any, **options: Any) -> list[str]:
        names = super().get_schema_names(*args, **options)  # type: ignore[no-untyped-call]
        return ["main"] if self.store.options.pad else list(names)

    def get_columns(self, connection: Connection, table_name: str, schema: str | None = None, **options: Any) -> Any:
        columns = super().get_columns(connection, table_name, schema, **options)  # type: ignore[no-untyped-call]
        if not self.store.options.pad or table_name not in VIEWS:
            return columns
        ours = VIEWS[table_name].selected_columns
        return [column | {"type": _plain(selected)} for column, selected in zip(columns, ours, strict=True)]


class _UtcDateTime(DATETIME):
    """Converts an aware datetime to UTC when it is bound. SQLAlchemy's own type would just drop the offset."""

    __visit_name__ = "DATETIME"

    def bind_processor(self, dialect: Dialect) -> Any:
        spell = super().bind_processor(dialect)
        return lambda value: spell(value.astimezone(UTC) if getattr(value, "tzinfo", None) else value)  # type: ignore[misc]


def _plain(column: ColumnElement[Any]) -> TypeEngine[Any]:
    """Return a column's type as one of SQLAlchemy's own, or a subclass, because other tools do not know ours."""
    kind = column.type
    if isinstance(kind, Instant):  # SQLite compares times as text, and hermes_spend has whole seconds.
        return _UtcDateTime(timezone=True, truncate_microseconds=column.key == "spent")  # type: ignore[no-untyped-call]
    return kind.impl_instance if isinstance(kind, TypeDecorator) else kind
