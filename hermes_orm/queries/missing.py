"""Finds the columns that a statement needs, but for which the database has no values. See ``HermesDB.missing``."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from ..engine.backends import contents_of
from ..statements.columns_read import ColumnName, ColumnsRead
from ..statements.dry_run import DryRun
from ..statements.sql_text import split_statements


def missing(connection: Connection, statement: Executable | str) -> set[str]:
    """Return each column, as ``table.column``, that a statement needs and the database has no values for.

    There are three causes: the file's Hermes was too old to have the column, it was so new that it no longer filled
    the column, or the database is a warehouse that did not keep the column.
    """
    snapshot = contents_of(connection)
    lacking: set[ColumnName] = set()
    direct: set[ColumnName] = set()
    for reading in _analyse(connection, statement):
        direct |= reading.direct
        lacking |= reading.stored(with_hints=False) & snapshot.absent
        lacking |= {(old.table, old.name) for old in reading.retired(snapshot.shape.version)}
    return {".".join(name) for name in lacking} | snapshot.not_kept(connection, statement, direct)


def columns_read(connection: Connection, statement: Executable | str) -> set[ColumnName]:
    """Return the stored columns that a statement needs, through views and derived attributes too."""
    return {name for reading in _analyse(connection, statement) for name in reading.stored(with_hints=False)}


def _analyse(connection: Connection, statement: Executable | str) -> list[ColumnsRead]:
    """Find out which columns a statement reads. SQL text can hold several statements, and each gets one entry."""
    with closing(DryRun(connection, contents_of(connection).shape)) as dry_run:
        try:
            if isinstance(statement, str):
                return [dry_run.read_text(part.sql) for part in split_statements(statement)]
            return [dry_run.read(statement, with_hints=False)]
        except sqlite3.Error as error:  # Raise the same class of error as executing the statement would.
            raise DBAPIError.instance(None, None, error, sqlite3.Error) from None
