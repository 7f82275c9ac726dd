"""The record of a secret that a search has found, and the tests of a value that several searches share."""

from __future__ import annotations

import re
from typing import NamedTuple


class Secret(NamedTuple):
    """The span ``text[start:end]`` of a secret. ``kind``, such as ``openai-key``, goes into its marker."""

    start: int
    end: int
    kind: str


# Values that are written where a secret could be, but are not secret.
_PLACEHOLDER = re.compile(
    r"""
      \$[{(].* | \$[A-Z_][A-Z0-9_]* | \$[a-z_]+ | %\w+% | %s | %\(\w+\)s  # A variable.
    | \{[\w{\s].* | \{\} | <[^<>]*> | \[REDACTED.* | [*.\u2026]+           # A template's field, or a mask.
    | (~|\.\.?|/[a-z]+|/Users)/.* | [A-Z]:\\.*                             # The path of a secret's file.
    | [,)]\s.*                                                             # Code, as after input("Key:").
    | agent:\w+:.*                                                         # Hermes' session_key, an address.
    | (?i: none | null | nil | undefined | your[_-].* )
    | (?i: true | false | yes | no | on | off | enabled | disabled )       # A flag.
    """,
    re.VERBOSE | re.DOTALL,
)
_BASE64_LIKE_A_PATH = re.compile(r"/[A-Za-z0-9+/]{19,}=*")
_ALPHANUMERIC_RUN = re.compile(r"[A-Za-z0-9]+")
_WORDS_OR_NUMBER = re.compile(
    r"""
    (?!.*[b-df-hj-np-tv-xz]{6})                                       # No word has six consonants in a row.
    (?: (?:[a-z]{2,19}|[a-z](?![A-Z]))? \d{0,4} (?:[A-Z][a-z]{2,15}\d{0,2}){0,8}  # oauth2, Qwen2Tokenizer
      | [A-Z]{1,19}\d{0,4} | \d{1,15} )
    """,
    re.VERBOSE,
)
_UUID_OR_TIME = re.compile(r"(?P<uuid>[0-9a-f]{8}(-[0-9a-f]{4}){3}-)|\d{4}-\d\d-\d\dT")
# Only the start of a value is tested for randomness, so that a long value costs no more time.
_SAMPLE_LENGTH = 200


def looks_random(value: str) -> bool:
    """Whether a value is a UUID, or has at least eight letters and digits that are not part of a word or a number."""
    if form := _UUID_OR_TIME.match(value):
        return bool(form["uuid"])
    return (
        sum(
            len(run)
            for run in _ALPHANUMERIC_RUN.findall(value, 0, _SAMPLE_LENGTH)
            if not _WORDS_OR_NUMBER.fullmatch(run)
        )
        >= 8
    )


def is_placeholder(value: str) -> bool:
    """Whether a value, such as ``$TOKEN``, ``<your key>`` or ``null``, only takes the place of a secret."""
    if _BASE64_LIKE_A_PATH.fullmatch(value) and looks_random(value):
        return False
    return not value.strip() or _PLACEHOLDER.fullmatch(value) is not None


def marker(kind: str) -> str:
    return f"[REDACTED {kind}]"
