"""The columns that one statement reads, and the columns of Hermes' file that those are derived from."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cache

from sqlalchemy import Table

from ..facts.column_sources import ROWS, StoredColumn, sources
from ..models import Base, fact_tables
from ..schema.retired import Retired, retired_at

ColumnName = tuple[str, str]  # A table and one of its columns.


@dataclass(frozen=True)
class ColumnsRead:
    """What a statement reads. ``DryRun`` finds that out."""

    # The columns that SQLite would fetch, from Hermes' tables and from our fact tables. Each table that is read also
    # has the entry (table, ROWS).
    direct: set[ColumnName] = field(default_factory=set)
    # How often each name occurs in the SQL text.
    mentions: Counter[str] = field(default_factory=Counter)
    # How often SQLite resolved a name to each column.
    references: Counter[ColumnName] = field(default_factory=Counter)

    def stored(self, *, with_hints: bool) -> set[ColumnName]:
        """Return the columns of Hermes' file that the result depends on, also through fact tables.

        ``with_hints`` includes the columns that a rule uses if they are there, but can do without.
        """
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

    def names(self, table: str, column: str, *, successor: ColumnName | None = None) -> bool:
        """Whether the statement asks for this column in particular.

        Selecting a whole model does not count. Nor does using the column as a fallback for ``successor``, as in
        ``coalesce(system_prompts.prompt, sessions.system_prompt)``.
        """
        if (table, column) not in self.direct:
            return False
        as_fallback = self.references[successor] if successor else 0
        return self.mentions[column] > self._whole_rows(Base.metadata.tables[table], column) + as_fallback

    def retired(self, version: int | None) -> list[Retired]:
        """Return the columns that the statement asks for, and that Hermes no longer fills at this schema version."""
        return [old for old in retired_at(version) if self.names(old.table, old.name, successor=old.successor)]

    def _whole_rows(self, table: Table, column: str) -> int:
        """Estimate how often the statement selects a whole row that includes ``column``.

        A whole row mentions every column of its table once, so the least mentioned column gives the count. A model's
        row leaves out the deferred columns.
        """
        deferred = _deferred(table)
        return min(self.mentions[c.name] for c in table.columns if column in deferred or c.name not in deferred)


@cache
def _deferred(table: Table) -> set[str]:
    (mapper,) = (mapper for mapper in Base.registry.mappers if mapper.local_table is table and not mapper.inherits)
    return {attribute.columns[0].name for attribute in mapper.column_attrs if attribute.deferred}
