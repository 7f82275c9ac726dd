"""Finds what a statement reads, and a file never recorded or no longer does."""

from __future__ import annotations

import sqlite3
from contextlib import closing

from sqlalchemy import Connection, Executable
from sqlalchemy.exc import DBAPIError

from ..engine.backends import contents_of
from ..statements.columns_read import Name, Reading
from ..statements.rehearsal import Rehearsal
from ..statements.sql_text import split


def missing(connection: Connection, statement: Executable | str) -> set[str]:
    """The columns, as ``table.column``, whose values a statement wants and the connection's snapshot lacks."""
    snapshot = contents_of(connection)
    found: set[Name] = set()
    direct: set[Name] = set()
    for reading in readings(connection, statement):
        direct |= reading.direct
        found |= reading.stored(with_hints=False) & snapshot.absent
        found |= {(old.table, old.name) for old in reading.retired(snapshot.shape.version)}
    return {".".join(name) for name in found} | snapshot.not_kept(connection, statement, direct)


def columns_read(connection: Connection, statement: Executable | str) -> set[Name]:
    """Return the stored columns that a statement needs, through views and derived attributes too."""
    return {name for reading in readings(connection, statement) for name in reading.stored(with_hints=False)}


def readings(connection: Connection, statement: Executable | str) -> list[Reading]:
    with closing(Rehearsal(connection, contents_of(connection).shape)) as rehearsal:
        try:
            if isinstance(statement, str):
                return [rehearsal.read_text(part.sql) for part in split(statement)]
            return [rehearsal.read(statement, with_hints=False)]
        except sqlite3.Error as error:  # As running it would raise.
            raise DBAPIError.instance(None, None, error, sqlite3.Error) from None
