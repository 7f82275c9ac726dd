"""Decides whether a name, such as ``DB_PASSWORD_PROD``, suggests a secret, and whether its value then is one."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from .secret import is_placeholder, looks_random

# Every name that can suggest a secret contains one of these.
KEYWORDS = ("auth", "bearer", "code", "cred", "jwt", "key", "pass", "pw", "secret", "session", "sig", "token")
LONGEST_NAME = 120


class Confidence(Enum):
    """How surely a name means a secret. The lower the confidence, the more the value itself must look like one."""

    CERTAIN = auto()  # As for password: any value is a secret.
    HIGH = auto()  # As for db_pass: any value but a count, a short word or a sentence.
    MEDIUM = auto()  # As for token: the value must be long, or have a digit or a symbol.
    LOW = auto()  # As for token_url or openai_key: the value must look random.


class NameClass(NamedTuple):
    """The kind of secret that a name suggests, and how surely."""

    kind: str
    confidence: Confidence


_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
# The first pattern that is found in a name's words decides. A pattern can match the end of a word, so that "dbpassword"
# counts. The empty kind is for names such as next_page_token, which are usually harmless.
_RULES = tuple(
    (re.compile(rf"(?:{words})s?\b"), NameClass(kind, confidence))
    for words, kind, confidence in (
        (r"pass ?(?:word|wd|phrase)|(?<= )pwd", "password", Confidence.CERTAIN),
        (r"api ?key", "api-key", Confidence.CERTAIN),
        (
            r"(?:secret|private|access|account|auth|encryption|signing|master) ?key|key material",
            "secret",
            Confidence.CERTAIN,
        ),
        (r"(?:access|refresh|auth|api|bot|session|bearer|\bid) ?token", "token", Confidence.CERTAIN),
        (r"secret(?: value| input)?", "secret", Confidence.CERTAIN),
        (r"authorization", "authorization", Confidence.MEDIUM),
        (r"(?<= )(?:pass|pw)|\b(?:db|pg|smtp)pass", "password", Confidence.HIGH),
        (r"\bbearer", "token", Confidence.HIGH),
        (r"(?<= )auth|credential|\bcred", "secret", Confidence.HIGH),
        (r"(?:page|next|public|cache|primary|foreign|sort|idempotency) ?(?:token|key)", "", Confidence.LOW),
        (r"token|\bjwt", "token", Confidence.MEDIUM),
        (r"^(?:pass|pw|pwd)", "password", Confidence.MEDIUM),
        (r"^auth|subscription key|(?:amz|goog) signature", "secret", Confidence.MEDIUM),
        (r"(?<=.)key|^key(?= )", "secret", Confidence.LOW),
    )
)
_RUN_TOGETHER = re.compile(r"apikey|auth(?!or)|credential|passw|secret|token")
_ONLY_IN_A_URL = ("code", "key", "session", "sig", "signature")
# Names such as has_password, token_url and max_tokens describe a secret or count something, and rarely hold one.
_DESCRIBES_A_SECRET = re.compile(
    r"^(?:has|is|use|needs?|requires?|num|tests|checks|total) |\b(?:max|min)\b"
    r"| (?:at|count|dir|enabled|endpoint|env|error|expires|expiry|field|file|format|hint|id|label|length|limit"
    r"|method|mode|name|path|policy|prefix|prompt|provider|required|scope|size|sock|source|status|timeout|ttl|type"
    r"|uri|url|usage|user|username|var|version)s?$"
)
# A value with more spaces is taken for a sentence.
_SPACES_IN_A_PASSPHRASE = 3
_NUMBER = re.compile(r"[\d.,_]+[kKmM%]?")
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&+=]|\w:\w")
_LONG = re.compile(r"[A-Za-z-]{20,}")


def words_of(name: str) -> str:
    return " ".join(_WORDS.findall(name)).lower()


@lru_cache(maxsize=4096)
def classify_name(name: str, is_url_parameter: bool = False) -> NameClass | None:
    """Return what a name suggests about its value, or None if it suggests no secret."""
    words = words_of(name)
    is_environment_variable = name.isupper()
    if name == "PWD" and not is_url_parameter:  # The shell's working directory.
        return None
    if words in _ONLY_IN_A_URL and (is_url_parameter or name == "KEY"):
        return NameClass("secret", Confidence.MEDIUM if words in ("key", "sig") else Confidence.LOW)
    for pattern, (kind, confidence) in _RULES:
        if not (found := pattern.search(words)):
            continue
        # A value such as an API's next_page_token looks random, but is harmless.
        if not kind:
            return NameClass("secret", confidence) if is_environment_variable else None
        if _DESCRIBES_A_SECRET.search(words):
            return NameClass(kind, Confidence.LOW)
        is_last, may_be_a_count = found.end() == len(words), words.endswith("tokens")
        if confidence is Confidence.CERTAIN:
            return NameClass(kind, confidence if is_last and not may_be_a_count else Confidence.HIGH)
        if is_environment_variable and confidence is Confidence.MEDIUM and not may_be_a_count:
            return NameClass(kind, Confidence.HIGH)
        return NameClass(
            kind,
            Confidence.MEDIUM if is_environment_variable and confidence is Confidence.LOW and is_last else confidence,
        )
    return NameClass("secret", Confidence.LOW) if _RUN_TOGETHER.search(name.lower()) else None


def is_secret(value: str, name_class: NameClass, *, is_assignment: bool = False) -> bool:
    """Whether a value looks enough like a secret, given what its name suggests.

    ``is_assignment`` is true for ``NAME=value``. Shorter values count there, because after a colon a short word is
    often prose or a status, as in "token: expired".
    """
    kind, confidence = name_class
    if is_placeholder(value):
        return False
    if confidence is Confidence.CERTAIN:
        return True
    if value.count(" ") > (_SPACES_IN_A_PASSPHRASE if is_assignment and confidence is Confidence.HIGH else 0):
        return False
    if _NUMBER.fullmatch(value):
        return value.isdigit() and len(value) >= (4 if kind == "password" and confidence is Confidence.HIGH else 16)
    if confidence is Confidence.HIGH:
        return len(value) >= (4 if is_assignment else 6 if _DIGIT_OR_SYMBOL.search(value) else 8)
    if confidence is Confidence.MEDIUM and (_DIGIT_OR_SYMBOL.search(value) or _LONG.fullmatch(value)):
        return len(value) >= (6 if is_assignment else 8)
    return len(value) >= 12 and "://" not in value and looks_random(value)
