"""Helps ``DryRun`` with statements for PostgreSQL, whose syntax SQLite may not understand."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from .sql_tokens import TOKEN, name_of, replace_tokens

_OPTIONS = {"no_parameters": True, "hermes_takes_what_is_kept": True}
_SELECTS_ALL = re.compile(r"(\b(SELECT|DISTINCT)|[,.])\s*\*|\bTABLE\b", re.IGNORECASE)


def require_valid(server: Connection, sql: str) -> None:
    """Check a query by having the server plan it. Raise ``sqlite3.Error`` if it is invalid, as ``DryRun`` does."""
    parameters = (token for token in TOKEN.finditer(sql) if token["parameter"] and re.match(r":\D|\$\d", token[0]))
    planned = f"EXPLAIN {replace_tokens(sql, ((token, 'NULL') for token in parameters))}"
    try:
        with server.begin_nested():
            server.exec_driver_sql(planned, execution_options=_OPTIONS).close()
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        # The server's message can quote a string from the query, which may be private. Cut the message before it.
        raise sqlite3.OperationalError(re.sub(r'(: "|"\').*', "", cause)) from None


def simple_queries(sql: str, tables: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """Yield a query that SQLite understands for each of ``tables`` that ``sql`` names, with the columns that it names.

    This goes by names alone. So if two of the tables have a column of the same name, both count as read.
    """
    words = {name_of(token) for token in TOKEN.finditer(sql) if token["name"]}
    for table in sorted(words & tables.keys()):
        columns = [f'"{column}"' for column in tables[table] if column in words]
        yield f"SELECT {', '.join(['*'] if _SELECTS_ALL.search(sql) else columns or ['count(*)'])} FROM {table}"
