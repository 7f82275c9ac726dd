"""What one statement reads: of the tables in it, and so of the columns that Hermes stored."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import Table

from ..facts.column_sources import ROWS, StoredColumn, sources
from ..models import Base, fact_tables
from ..schema.retired import Retired, retired_at

Name = tuple[str, str]  # A table and one of its columns.


@dataclass(frozen=True)
class Reading:
    direct: set[Name] = field(default_factory=set)  # With fact tables, and with ``ROWS`` for each table.
    mentions: Counter[str] = field(default_factory=Counter)  # Of each name in its SQL.
    references: Counter[Name] = field(default_factory=Counter)  # To each column, as SQLite resolved them.

    def stored(self, *, with_hints: bool) -> set[Name]:
        """The stored columns that the answer rests on, through facts too."""
        with_columns = {table for table, column in self.direct if column != ROWS}
        found: set[StoredColumn] = set()
        for table, column in self.direct:
            is_only_counted = table not in with_columns
            if table in fact_tables.metadata.tables:
                if column != ROWS or is_only_counted or with_hints:
                    found |= sources(table, column)
            elif is_only_counted and table in Base.metadata.tables:
                found |= {StoredColumn(table, key.name) for key in Base.metadata.tables[table].primary_key}
            else:
                found.add(StoredColumn(table, column))
        return {(source.table, source.column) for source in found if with_hints or not source.is_hint}

    def names(self, table: str, column: str, *, successor: Name | None = None) -> bool:
        """Whether it asks for this very column: not as part of a whole row, nor as the fallback for ``successor``."""
        if (table, column) not in self.direct:
            return False
        as_fallback = self.references[successor] if successor else 0
        return self.mentions[column] > self._whole_rows(Base.metadata.tables[table], column) + as_fallback

    def retired(self, version: int | None) -> list[Retired]:
        """The columns that it names, and that Hermes no longer fills at this schema version."""
        return [old for old in retired_at(version) if self.names(old.table, old.name, successor=old.successor)]

    def _whole_rows(self, table: Table, column: str) -> int:
        """How often SQLAlchemy has spelt out a row with this column in it. A model's row lacks the deferred ones."""
        deferred = _deferred(table)
        return min(self.mentions[c.name] for c in table.columns if column in deferred or c.name not in deferred)


@cache
def _deferred(table: Table) -> set[str]:
    (mapper,) = (mapper for mapper in Base.registry.mappers if mapper.local_table is table and not mapper.inherits)
    return {attribute.columns[0].name for attribute in mapper.column_attrs if attribute.deferred}
