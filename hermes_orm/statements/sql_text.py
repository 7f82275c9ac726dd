"""Reads SQL as people write it: a file of several statements, with comments and parameters."""

from __future__ import annotations

import json
import re
import sqlite3
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput
from ..rules.cells import without_surrogates
from .sql_tokens import TOKEN, name_of, replace_tokens, token_triples

MAX_BYTES = 5_000_000

_SHELL_COMMAND = re.compile(r"\.[a-z][^\n]*")  # Such as ".mode column", for the sqlite3 shell. It ends with its line.
_TRIGGER = re.compile(r"CREATE\s+(TEMP\w*\s+)?TRIGGER\b", re.IGNORECASE)


class TextStatement(NamedTuple):
    """One statement of a script, and the number of the line on which it begins."""

    line: int
    sql: str


def read_file(path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        raise FileNotFoundError(f"The SQL file {path} does not exist. Check its path.") from None
    except OSError as error:
        raise BadInput(f"The SQL file {path} cannot be read: {error.strerror}. Give the path of one file.") from error
    if len(data) > MAX_BYTES:
        raise BadInput(f"The SQL file {path} is larger than the limit of {MAX_BYTES // 10**6} MB. Give only queries.")
    # Accept UTF-8 and UTF-16, as for a baseline. An invalid byte can be replaced, because Hermes' names are all ASCII.
    text = data.decode(json.detect_encoding(data), "replace")
    if "\0" in text:
        raise BadInput(f"The SQL file {path} is not text. Give a file of SQL statements.")
    return text


def split_statements(text: str) -> Iterator[TextStatement]:
    """Split a script into statements. Comments are removed, and each parameter is replaced by NULL."""
    text = re.sub(r"\r\n?", "\n", without_surrogates(text).replace("\0", " "))
    parts: list[str] = []
    position, line, first_line = 0, 1, 1
    while token := TOKEN.match(text, position):
        position = token.end()
        if not parts and (command := _SHELL_COMMAND.match(text, token.start())):
            position = command.end()
        elif token[0] == ";" and not _is_inside_trigger(parts):
            if parts:
                yield TextStatement(first_line, "".join(parts))
            parts = []
        elif parts or not token["blank"]:
            first_line = first_line if parts else line
            # With its parentheses, the NULL can also stand for a list, as in "IN :ids".
            parts.append(" " if token["blank"] else "(NULL)" if token["parameter"] else token[0])
        line += token[0].count("\n")
    if parts:
        yield TextStatement(first_line, "".join(parts))


def _is_inside_trigger(parts: list[str]) -> bool:
    """Whether ``parts`` are an unfinished CREATE TRIGGER, in whose body a semicolon does not end the statement."""
    if not _TRIGGER.match("".join(parts[:20])):
        return False
    return not ("END" in "".join(parts[-20:]).upper() and sqlite3.complete_statement("".join(parts) + ";"))


def mentions(sql: str) -> Counter[str]:
    """Count how often each name occurs in a statement, in lower case. An alias after AS is not counted."""
    names = (name_of(token) for token in TOKEN.finditer(sql) if token["name"])
    return Counter(name for before, name in pairwise(["", *names]) if before != "as")


def without_index_hints(sql: str, indexes: Collection[str]) -> str:
    """Take out each ``INDEXED BY`` that names one of ``indexes``."""
    hints = (
        run
        for run in token_triples(sql)
        if (name_of(run[0]), name_of(run[1])) == ("indexed", "by") and name_of(run[2]) in indexes
    )
    return replace_tokens(sql, ((token, "") for hint in hints for token in hint)) if "indexed" in sql.lower() else sql
