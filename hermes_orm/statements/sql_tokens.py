"""Splits SQL text into tokens, so that a name can be found or changed while comments and strings stay as they are."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator

Token = re.Match[str]

# SQLite's tokens, as far as they matter here. As in SQLite, a comment or a quotation that is left open runs to the end.
TOKEN = re.compile(
    r"""
      (?P<blank> [\s\ufeff]+ | --[^\n]* | /\*.*?(?:\*/|\Z) )
    | (?P<string> '[^']*'? )
    | (?P<name> \w[\w$]* | "[^"]*"? | `[^`]*`? | \[[^\]]*\]? )
    | (?P<parameter> \?\d* | (?<!:)[:@$]\w[\w$]* )
    | .
    """,
    re.VERBOSE | re.DOTALL,
)


def name_of(token: Token) -> str:
    """Return a token in lower case and without quotes. That includes single quotes: SQLite accepts 'name' as a name."""
    return token[0].strip("'\"`[]").lower()


def token_triples(sql: str) -> Iterator[tuple[Token, Token, Token]]:
    """Yield every three consecutive tokens, such as ``main``, ``.`` and ``sessions``, skipping spaces and comments."""
    tokens = [token for token in TOKEN.finditer(sql) if not token["blank"]]
    return zip(tokens, tokens[1:], tokens[2:], strict=False)


def replace_tokens(sql: str, replacements: Iterable[tuple[Token, str]]) -> str:
    """Replace some tokens of ``sql`` by other text. The tokens must be given in the order in which they occur."""
    parts, position = [], 0
    for token, text in replacements:
        parts += [sql[position : token.start()], text]
        position = token.end()
    return "".join(parts) + sql[position:]


def with_other_schema(sql: str, names: Collection[str], *, to: str) -> str:
    """Turn ``main.NAME`` into the same name in the schema ``to``, for each of ``names``."""
    if "main" not in sql.lower():
        return sql
    schemas = (
        schema
        for schema, dot, name in token_triples(sql)
        if (name_of(schema), dot[0]) == ("main", ".") and name_of(name) in names
    )
    return replace_tokens(sql, ((schema, f'"{to}"') for schema in schemas))
