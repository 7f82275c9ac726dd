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
from ..schema.relevance import Use
from ..schema.shape import Shape
from . import sql_text
from .columns_read import Reading
from .rehearsal import Rehearsal

Statement = Executable | str | os.PathLike[str]
Statements = Statement | Iterable[Statement] | Mapping[str, Statement]

_ACCEPTED = "Give a Select, SQL text, or the pathlib.Path of a SQL file."


class Given(NamedTuple):
    """One statement of SQLAlchemy's, or else those of one text by their labels."""

    label: str
    built: Executable | None = None
    typed: Sequence[tuple[str, str]] = ()


def gather(statements: Statements) -> list[Given]:
    """Read and check the argument, so that a fault shows before any work is done."""
    if isinstance(statements, Mapping):
        found = [_given(str(name), statement) for name, statement in statements.items()]
    else:
        several: Any = statements
        if isinstance(statements, str | bytes | Executable) or not isinstance(statements, Iterable):
            several = [statements]
        found = [_given(_label(number, statement), statement) for number, statement in enumerate(several, 1)]
    if not found:
        raise BadInput("statements is empty, so that no change could fail the check. Give some, or leave it out.")
    return found


def _label(number: int, statement: object) -> str:
    """Not its SQL, whose strings can be private."""
    return os.fspath(statement) if isinstance(statement, os.PathLike) else f"statement {number}"


def _given(label: str, statement: object) -> Given:
    if isinstance(statement, Executable):
        return Given(label, built=statement)
    if not isinstance(statement, str | os.PathLike):
        raise BadInput(f"The drift check cannot read {label}, of type {type(statement).__name__}. {_ACCEPTED}")
    is_text = isinstance(statement, str)
    if isinstance(statement, str) and re.fullmatch(r"\S+\.sql", statement, re.IGNORECASE):
        raise BadInput(f"The text of {label} is a file's name, and a string is read as SQL. Give it as a pathlib.Path.")
    parts = list(sql_text.split(statement if isinstance(statement, str) else sql_text.read_file(absolute(statement))))
    if not parts:
        raise BadInput(f"There is no SQL in {label}. Put a query in it, or leave it out.")
    is_alone = is_text and len(parts) == 1
    return Given(label, typed=[(label if is_alone else f"{label} (line {part.line})", part.sql) for part in parts])


def uses(connection: Connection, given: Sequence[Given], shape: Shape, baseline: Shape | None) -> list[Use]:
    """``shape`` is that of the connection's file."""
    found = _rehearsed(connection, given, shape)
    if baseline is not None:
        # A statement cannot be seen to read a column that is gone, unless the models or the baseline stand in for it.
        for use, earlier in zip(found, _rehearsed(connection, given, shape, baseline), strict=True):
            use.reads |= earlier.reads
    return found


def _rehearsed(connection: Connection, given: Sequence[Given], *shapes: Shape) -> list[Use]:
    found, version = [], shapes[0].version
    with closing(Rehearsal(connection, *shapes)) as rehearsal:
        for item in given:
            if item.built is not None:
                found.append(_use(item.label, partial(rehearsal.read, item.built), version))
            with rehearsal.script():
                found += [_use(label, partial(rehearsal.read_text, sql), version) for label, sql in item.typed]
    return found


def _use(label: str, read: Callable[[], Reading], version: int | None) -> Use:
    try:
        reading = read()
    except sqlite3.Error as error:
        return Use(label, failure=_without_strings(str(error)))
    names = {name for name in reading.direct if name[0] in Base.metadata.tables and reading.names(*name)}
    return Use(label, reading.stored(with_hints=True), names, reading.retired(version))


def _without_strings(cause: str) -> str:
    """SQLite quotes the token at which it stopped. A string can be private, and one that is left open is long."""
    if re.match(r"""unrecognized token: "['"`[]""", cause):
        return "a quotation mark is not closed"
    return re.sub(r"""near "'.*'":""", "near a string:", cause, flags=re.DOTALL)
