"""Applies origins, prices and brought rows to a query on PostgreSQL, by putting a WITH clause in front of it.

A name in a WITH clause hides the table of that name. After ``WITH hermes_sessions AS (SELECT ... WHERE ...)``, the
user's query is unchanged but sees only some sessions. We call such a named query the table's *stand-in*.

Unlike temporary tables and views, this needs no privilege but SELECT, and leaves nothing on a pooler's connection.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from itertools import dropwhile, pairwise

from ...engine.store import SCRATCH
from ...errors import BadInput, ErrReadOnly
from ...statements.sql_text import split_statements
from ...statements.sql_tokens import TOKEN, Token, name_of, replace_tokens, token_triples

_QUERY_STARTS = ("with", "select", "values", "table")
_WRITES = ("insert", "update", "delete", "merge", "truncate", "create", "alter", "drop")
_OUR_NAMES = re.compile(r"\bhermes_\w+", re.IGNORECASE)


def with_stand_ins(statement: str, stand_ins: Mapping[str, str], materialized: Collection[str]) -> str:
    """Hide each table that the statement names behind the query of that name in ``stand_ins``.

    A stand-in may read earlier ones, which are then added too. Those in ``materialized`` are computed only once.
    """
    named = {name.lower() for name in _OUR_NAMES.findall(statement)} & stand_ins.keys()
    if not named:
        return statement
    if _bypasses_stand_ins(statement, stand_ins.keys()):
        raise BadInput("With origins or prices, give one query at a time, and name our tables without their schema.")
    for name in reversed(list(stand_ins)):
        named.update(_OUR_NAMES.findall(stand_ins[name]) if name in named else ())
    # Without NOT MATERIALIZED, PostgreSQL would copy a stand-in that the query names twice, and so use no index.
    parts = [
        f"{name} AS {'' if name in materialized else 'NOT '}MATERIALIZED ({sql})"
        for name, sql in stand_ins.items()
        if name in named
    ]
    return prepend_with(parts, statement)


def with_brought_rows(statement: str, brought: Mapping[str, str]) -> str:
    """Replace each table ``brought.NAME`` in the statement by the query ``brought[NAME]``, which lists its rows."""
    if not brought or SCRATCH not in statement.lower():
        return statement
    found = [
        (schema, dot, name)
        for schema, dot, name in token_triples(statement)
        if (name_of(schema), dot[0]) == (SCRATCH, ".") and name_of(name) in brought
    ]
    if not found:
        return statement
    bare = replace_tokens(statement, ((token, "") for schema, dot, _ in found for token in (schema, dot)))
    return prepend_with([f"{name} AS ({brought[name]})" for name in sorted({name_of(it[2]) for it in found})], bare)


def prepend_with(parts: list[str], statement: str) -> str:
    """Add ``parts`` to the start of the query's WITH clause, or give it one. Any EXPLAIN stays in front."""
    tokens = _without_explain(_without_blanks(statement))
    first, second = [*map(name_of, tokens[:2]), "", ""][:2]
    if first in _WRITES:
        raise ErrReadOnly
    if first not in (*_QUERY_STARTS, "("):
        raise BadInput("With origins, prices or brought rows, the statement must be a query. Begin it with SELECT.")
    if first == "with":
        last_keyword = tokens[1] if second == "recursive" else tokens[0]
        return replace_tokens(statement, [(last_keyword, f"{last_keyword[0]} {', '.join(parts)}, ")])
    return replace_tokens(statement, [(tokens[0], f"WITH {', '.join(parts)} {tokens[0][0]}")])


def _without_explain(tokens: list[Token]) -> list[Token]:
    """Drop EXPLAIN and its options, as in ``EXPLAIN ANALYZE`` or ``EXPLAIN (FORMAT JSON)``."""
    words = [name_of(token) for token in tokens]
    if words[:1] != ["explain"]:
        return tokens
    start = next((place for place, word in enumerate(words) if word in _QUERY_STARTS + _WRITES), len(words))
    while words[start - 1] == "(":  # The query itself is in parentheses.
        start -= 1
    return tokens[start:]


def _without_blanks(sql: str) -> list[Token]:
    """The tokens of some SQL, without spaces, comments and the semicolons of empty statements at its start."""
    tokens = (token for token in TOKEN.finditer(sql) if not token["blank"])
    return list(dropwhile(lambda token: token[0] == ";", tokens))


def _bypasses_stand_ins(sql: str, names: Collection[str]) -> bool:
    """Whether the SQL could read a real table and not its stand-in: by naming its schema, or in a second statement."""
    has_schema = any(one[0] == "." and name_of(other) in names for one, other in pairwise(_without_blanks(sql)))
    return has_schema or len(list(split_statements(sql))) > 1
