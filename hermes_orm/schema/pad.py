"""Pads a snapshot: adds the tables and columns that the models have and the file lacks, with Hermes' defaults."""

from __future__ import annotations

from typing import Any

from sqlalchemy import Column, Connection, DefaultClause, MetaData
from sqlalchemy.schema import CreateTable

from ..models import Base


def absent_columns(reflected: MetaData) -> list[Column[Any]]:
    """The models' columns that the file lacks."""
    present = {(table.name, column.name.lower()) for table in reflected.tables.values() for column in table.columns}
    modelled = (column for table in Base.metadata.tables.values() for column in table.columns)
    return [column for column in modelled if (column.table.name, column.name) not in present]


def pad(connection: Connection, reflected: MetaData) -> None:
    for table in Base.metadata.tables.values():
        if table.name not in reflected.tables:
            connection.execute(CreateTable(table, if_not_exists=True))
    for column in absent_columns(reflected):
        if column.table.name in reflected.tables:
            kind = column.type.compile(connection.dialect)
            default = column.server_default.arg if isinstance(column.server_default, DefaultClause) else "NULL"
            connection.exec_driver_sql(f"ALTER TABLE {column.table.name} ADD {column.name} {kind} DEFAULT {default}")
