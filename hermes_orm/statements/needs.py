"""Works out what each of the user's statements needs of a file, for the drift check."""

from __future__ import annotations

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, Executable

from ..errors import BadInput
from ..models import Base
from ..profiles import absolute
from ..schema.relevance import StatementNeeds
from ..schema.shape import Shape
from . import sql_text
from .columns_read import ColumnsRead
from .dry_run import DryRun

Statement = Executable | str | os.PathLike[str]
Statements = Statement | Iterable[Statement] | Mapping[str, Statement]

_ACCEPTED = "Give a Select, SQL text, or the pathlib.Path of a SQL file."


class StatementSource(NamedTuple):
    """One item of the ``statements`` argument: a SQLAlchemy statement, or SQL text with one or more statements."""

    label: str
    executable: Executable | None = None
    # The label and the SQL of each statement in the text.
    texts: Sequence[tuple[str, str]] = ()


def read_statements(statements: Statements) -> list[StatementSource]:
    """Read and check the ``statements`` argument, so that a mistake is reported before the database is copied."""
    if isinstance(statements, Mapping):
        found = [_source(str(name), statement) for name, statement in statements.items()]
    else:
        several: Any = statements
        if isinstance(statements, str | bytes | Executable) or not isinstance(statements, Iterable):
            several = [statements]
        found = [_source(_label(number, statement), statement) for number, statement in enumerate(several, 1)]
    if not found:
        raise BadInput("statements is empty, so that no change could fail the check. Give some, or leave it out.")
    return found


def _label(number: int, statement: object) -> str:
    """Return what messages call a statement. That is never its SQL, which can contain private strings."""
    return os.fspath(statement) if isinstance(statement, os.PathLike) else f"statement {number}"


def _source(label: str, statement: object) -> StatementSource:
    if isinstance(statement, Executable):
        return StatementSource(label, executable=statement)
    if not isinstance(statement, str | os.PathLike):
        raise BadInput(f"The drift check cannot read {label}, of type {type(statement).__name__}. {_ACCEPTED}")
    is_text = isinstance(statement, str)
    if isinstance(statement, str) and re.fullmatch(r"\S+\.sql", statement, re.IGNORECASE):
        raise BadInput(f"The text of {label} is a file's name, and a string is read as SQL. Give it as a pathlib.Path.")
    parts = list(
        sql_text.split_statements(statement if isinstance(statement, str) else sql_text.read_file(absolute(statement)))
    )
    if not parts:
        raise BadInput(f"There is no SQL in {label}. Put a query in it, or leave it out.")
    is_alone = is_text and len(parts) == 1
    return StatementSource(
        label, texts=[(label if is_alone else f"{label} (line {part.line})", part.sql) for part in parts]
    )


def needs_of(
    connection: Connection, sources: Sequence[StatementSource], shape: Shape, baseline: Shape | None
) -> list[StatementNeeds]:
    """Return what each statement needs of the connection's file, whose schema is ``shape``."""
    found = _needs_on(connection, sources, shape)
    if baseline is not None:
        # Prepare the statements again with the baseline's columns added. Otherwise we would not see that they read a
        # column which has no model and is gone from the file.
        for needs, earlier in zip(found, _needs_on(connection, sources, shape, baseline), strict=True):
            needs.reads |= earlier.reads
    return found


def _needs_on(connection: Connection, sources: Sequence[StatementSource], *shapes: Shape) -> list[StatementNeeds]:
    found, version = [], shapes[0].version
    with closing(DryRun(connection, *shapes)) as dry_run:
        for item in sources:
            if item.executable is not None:
                found.append(_needs_of(item.label, partial(dry_run.read, item.executable), version))
            with dry_run.script():
                found += [_needs_of(label, partial(dry_run.read_text, sql), version) for label, sql in item.texts]
    return found


def _needs_of(label: str, read: Callable[[], ColumnsRead], version: int | None) -> StatementNeeds:
    try:
        reading = read()
    except sqlite3.Error as error:
        return StatementNeeds(label, failure=_without_private_text(str(error)))
    asks_for = {name for name in reading.direct if name[0] in Base.metadata.tables and reading.names(*name)}
    return StatementNeeds(label, reading.stored(with_hints=True), asks_for, reading.retired(version))


def _without_private_text(cause: str) -> str:
    """Remove the string that SQLite quotes in a syntax error, because it can be private."""
    if re.match(r"""unrecognized token: "['"`[]""", cause):
        return "a quotation mark is not closed"
    return re.sub(r"""near "'.*'":""", "near a string:", cause, flags=re.DOTALL)
