"""Puts a WITH clause in front of a query, whose names stand for tables: narrowed or priced ones, or brought rows.

Unlike temporary tables and views, that needs no right but SELECT, and leaves nothing on a pooler's connection.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import pairwise

from ...engine.store import SCRATCH
from ...errors import BadInput, ErrReadOnly
from ...statements.sql_tokens import TOKEN, name_of, replace_tokens, runs_of_three

_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
# What stands before the place for our clause, and then the query's own WITH, the start of the query, or a write.
_START = re.compile(
    rf"""(?P<lead>(?:{_GAP};)*+{_GAP}
           (?:EXPLAIN\b{_GAP}(?:\([^()]*\)|(?:(?:ANALY[SZ]E|VERBOSE)\b{_GAP})*){_GAP})?)
         (?:(?P<own>WITH\b(?:{_GAP}RECURSIVE\b)?)|(?=\(|(?:SELECT|VALUES|TABLE)\b)
           |(?P<write>(?:INSERT|UPDATE|DELETE|MERGE|TRUNCATE|CREATE|ALTER|DROP)\b))""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_OUR_NAMES = re.compile(r"\bhermes_\w+", re.IGNORECASE)


def with_stand_ins(statement: str, stand_ins: Mapping[str, str], once: Collection[str]) -> str:
    """Each stand-in is a query that reads only earlier ones. Those named in ``once`` are worked out just once."""
    named = {name.lower() for name in _OUR_NAMES.findall(statement)} & stand_ins.keys()
    if not named:
        return statement
    if _escapes(statement, stand_ins.keys()):
        raise BadInput("With origins or prices, give one query at a time, and name our tables without their schema.")
    for name in reversed(list(stand_ins)):
        named.update(_OUR_NAMES.findall(stand_ins[name]) if name in named else ())
    # Without the hint, a table that a query names twice is first copied whole, and loses its indexes.
    parts = [
        f"{name} AS {'' if name in once else 'NOT '}MATERIALIZED ({sql})"
        for name, sql in stand_ins.items()
        if name in named
    ]
    return _after_clause(parts, statement)


def with_brought_rows(statement: str, brought: Mapping[str, str]) -> str:
    """``brought`` has the query for each table, by its name. A statement calls it ``brought.NAME``."""
    if not brought or SCRATCH not in statement.lower():
        return statement
    found = [
        (schema, dot, name)
        for schema, dot, name in runs_of_three(statement)
        if (name_of(schema), dot[0]) == (SCRATCH, ".") and name_of(name) in brought
    ]
    if not found:
        return statement
    bare = replace_tokens(statement, ((token, "") for schema, dot, _ in found for token in (schema, dot)))
    return _after_clause([f"{name} AS ({brought[name]})" for name in sorted({name_of(it[2]) for it in found})], bare)


def _after_clause(parts: list[str], statement: str) -> str:
    if (start := _START.match(statement)) is None:
        raise BadInput("With origins, prices or brought rows, the statement must be a query. Begin it with SELECT.")
    if start["write"]:
        raise ErrReadOnly
    clause = f"{start['own']} {', '.join(parts)}," if start["own"] else f"WITH {', '.join(parts)}"
    return f"{start['lead']}{clause} {statement[start.end() :]}"


def _escapes(sql: str, names: Collection[str]) -> bool:
    """Whether SQL text reaches a table past the WITH clause: by its schema, or in a second statement."""
    tokens = [token for token in TOKEN.finditer(sql.lstrip("; \n")) if not token["blank"]]
    return any(
        (one[0] == "." and name_of(other) in names) or (one[0] == ";" and other[0] != ";")
        for one, other in pairwise(tokens)
    )
