"""What the searches for secrets have in common."""

from __future__ import annotations

import re
from typing import NamedTuple


class Secret(NamedTuple):
    start: int
    end: int
    kind: str


# Values that stand in for a secret.
_STAND_IN = re.compile(
    r"""
      \$[{(].* | \$[A-Z_][A-Z0-9_]* | \$[a-z_]+ | %\w+% | %s | %\(\w+\)s  # A variable.
    | \{[\w{\s].* | \{\} | <[^<>]*> | \[REDACTED.* | [*.\u2026]+           # A blank to fill in, or a mask.
    | (~|\.\.?|/[a-z]+|/Users)/.* | [A-Z]:\\.*                             # The path of a file that holds it.
    | (?i: none | null | nil | true | false | undefined | your[_-].* )
    """,
    re.VERBOSE | re.DOTALL,
)


def stands_in(value: str) -> bool:
    return not value.strip() or _STAND_IN.fullmatch(value) is not None


def marker(kind: str) -> str:
    return f"[REDACTED {kind}]"
