"""The origins that a reader has chosen, and what their last syncs recorded about the schemas of their files."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache
from sqlite3 import connect

from sqlalchemy import Connection, select
from sqlalchemy.schema import CreateTable

from ...errors import BadInput
from ...models import Base
from ...models import stored_tables as tables
from ...queries.strays import DataQuality
from ...schema.identify import reflecting_engine
from ...schema.shape import Shape, read_shape


def chosen_origins(origins: Iterable[str] | None) -> list[str] | None:
    """Check the argument ``origins``. None stands for all."""
    chosen = None if origins is None else sorted({origins} if isinstance(origins, str) else set(origins))
    if chosen == []:
        raise BadInput("origins is empty, so nothing would be read. Name some, or leave it out for all.")
    return chosen


@dataclass(frozen=True)
class OriginsSchema:
    """Takes the place of one file's schema, for ``db.version``, ``db.missing`` and the drift check."""

    shape: Shape  # It has every column of the models, and the highest schema version among the origins.
    absent: set[tuple[str, str]]  # The columns that some origin's file lacked.
    never_recorded: set[tuple[str, str]]  # The columns that every origin's file lacked.
    data_quality: dict[str, DataQuality]  # How far each origin's figures can be trusted.

    @classmethod
    def read(cls, connection: Connection, origins: Sequence[str] | None) -> OriginsSchema:
        c = tables.origins.c
        found = select(*c["origin", "version", "absent_columns", *DataQuality._fields]).order_by(c.origin)
        rows = connection.execute(found.where(c.origin.in_(origins)) if origins else found).all()
        absent = [
            {
                (table, column)
                for table, _, column in (name.partition(".") for name in json.loads(row.absent_columns or "[]"))
            }
            for row in rows
        ]
        return cls(
            shape=replace(_shape_of_models(), version=max((row.version for row in rows if row.version), default=None)),
            absent=set().union(*absent),
            never_recorded=set.intersection(*absent) if absent else set(),
            data_quality={
                row.origin: DataQuality(*(getattr(row, name) for name in DataQuality._fields)) for row in rows
            },
        )


@cache
def _shape_of_models() -> Shape:
    with closing(connect(":memory:")) as database, reflecting_engine(database).connect() as connection:
        for table in Base.metadata.tables.values():
            connection.execute(CreateTable(table))
        return read_shape(connection)
