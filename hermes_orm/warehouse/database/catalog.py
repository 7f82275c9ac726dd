"""Small helpers for asking PostgreSQL's catalog about tables and views, and for changing them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, text

# A FROM clause: the rows of ``pg_class``, aliased ``c``, for the tables and views in the parameter :names. A name that
# the search path does not find is left out.
NAMED = "pg_class c JOIN unnest(CAST(:names AS text[])) AS named (name) ON c.oid = to_regclass(quote_ident(named.name))"


def is_postgresql(connection: Connection) -> bool:
    return connection.dialect.name == "postgresql"


def ask(
    connection: Connection, query: str, names: Iterable[str], **parameters: object
) -> Sequence[Row[*tuple[Any, ...]]]:
    """Run a query that selects from ``NAMED``."""
    return connection.execute(text(query), {"names": list(names), **parameters}).all()


def run(connection: Connection, statement: str) -> None:
    """Run SQL text as it is. A role's name or a policy can hold ``%`` or ``:``, which must not become a parameter."""
    connection.exec_driver_sql(statement, execution_options={"no_parameters": True}).close()


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(words: str) -> str:
    """A string constant, which means the same whatever the server's ``standard_conforming_strings``."""
    return "E'" + words.replace("\\", "\\\\").replace("'", "''") + "'"
