"""What a rehearsal needs for a statement that is meant for PostgreSQL, and that SQLite may not understand."""

from __future__ import annotations

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence

from sqlalchemy import Connection
from sqlalchemy.exc import DBAPIError

from .sql_tokens import TOKEN, name_of, replace_tokens

_OPTIONS = {"no_parameters": True, "hermes_takes_what_is_kept": True}
_STAR = re.compile(r"(\b(SELECT|DISTINCT)|[,.])\s*\*|\bTABLE\b", re.IGNORECASE)


def require_valid(server: Connection, sql: str) -> None:
    """Have the server plan a query, without running it. Raises ``sqlite3.Error``, as a rehearsal does."""
    parameters = (token for token in TOKEN.finditer(sql) if token["parameter"] and re.match(r":\D|\$\d", token[0]))
    planned = f"EXPLAIN {replace_tokens(sql, ((token, 'NULL') for token in parameters))}"
    try:
        with server.begin_nested():
            server.exec_driver_sql(planned, execution_options=_OPTIONS).close()
    except DBAPIError as error:
        cause = str(error.orig).partition("\n")[0]
        raise sqlite3.OperationalError(re.sub(r'(: "|"\').*', "", cause)) from None  # A string can be private.


def plain_reads(sql: str, tables: Mapping[str, Sequence[str]]) -> Iterator[str]:
    """For each of ``tables`` that some SQL names, a plain query of those of its columns that it names too.

    This can find more than the statement reads, where two of its tables have a column of one name.
    """
    words = {name_of(token) for token in TOKEN.finditer(sql) if token["name"]}
    for table in sorted(words & tables.keys()):
        columns = [f'"{column}"' for column in tables[table] if column in words]
        yield f"SELECT {', '.join(['*'] if _STAR.search(sql) else columns or ['count(*)'])} FROM {table}"
