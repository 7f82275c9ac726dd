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
    | [,)]\s.*                                                             # The code that follows a prompt.
    | agent:\w+:.*                                                         # What Hermes calls a session's key.
    | (?i: none | null | nil | undefined | your[_-].* )
    | (?i: true | false | yes | no | on | off | enabled | disabled )       # Whether there is one.
    """,
    re.VERBOSE | re.DOTALL,
)
_BASE64_LIKE_A_PATH = re.compile(r"/[A-Za-z0-9+/]{19,}=*")
_PIECE = re.compile(r"[A-Za-z0-9]+")
_WORDS_OR_NUMBER = re.compile(
    r"""
    (?!.*[b-df-hj-np-tv-xz]{6})                                       # Nobody could say this.
    (?: (?:[a-z]{2,19}|[a-z](?![A-Z]))? \d{0,4} (?:[A-Z][a-z]{2,15}\d{0,2}){0,8}  # oauth2, Qwen2Tokenizer
      | [A-Z]{1,19}\d{0,4} | \d{1,15} )
    """,
    re.VERBOSE,
)
_UUID_OR_TIME = re.compile(r"(?P<uuid>[0-9a-f]{8}(-[0-9a-f]{4}){3}-)|\d{4}-\d\d-\d\dT")
_ENOUGH = 200  # So many characters tell whether a value is random.


def is_opaque(value: str) -> bool:
    """Whether a value looks random: eight or more of its letters and digits make no word or number."""
    if form := _UUID_OR_TIME.match(value):
        return bool(form["uuid"])
    return sum(len(piece) for piece in _PIECE.findall(value, 0, _ENOUGH) if not _WORDS_OR_NUMBER.fullmatch(piece)) >= 8


def stands_in(value: str) -> bool:
    if _BASE64_LIKE_A_PATH.fullmatch(value) and is_opaque(value):
        return False
    return not value.strip() or _STAND_IN.fullmatch(value) is not None


def marker(kind: str) -> str:
    return f"[REDACTED {kind}]"
