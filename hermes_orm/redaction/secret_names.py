"""Judges whether a name, such as ``DB_PASSWORD_PROD``, announces a secret, and whether its value then is one."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from .found import is_opaque, stands_in

# Every name that can announce a secret holds one of these.
KEYWORDS = ("auth", "bearer", "code", "cred", "jwt", "key", "pass", "pw", "secret", "session", "sig", "token")
LONGEST_NAME = 120


class Doubt(Enum):
    """The less a name proves, the more its value must look like a secret."""

    NONE = auto()  # password: any value.
    SLIGHT = auto()  # db_pass, password_prod: not a count, a short word or a sentence.
    SOME = auto()  # token: it has a digit or a symbol, or is long.
    MUCH = auto()  # token_url, openai_key: it looks random.


class Announced(NamedTuple):
    kind: str
    doubt: Doubt


_WORDS = re.compile(r"[A-Z]+s?(?![a-z])|[A-Z]?[a-z]+")
# Each is searched for among a name's words, and the first that is found decides. A word can have no space before it.
_RULES = tuple(
    (re.compile(rf"(?:{words})s?\b"), Announced(kind, doubt))
    for words, kind, doubt in (
        (r"pass ?(?:word|wd|phrase)|(?<= )pwd", "password", Doubt.NONE),
        (r"api ?key", "api-key", Doubt.NONE),
        (r"(?:secret|private|access|account|auth|encryption|signing|master) ?key|key material", "secret", Doubt.NONE),
        (r"(?:access|refresh|auth|api|bot|session|bearer|\bid) ?token", "token", Doubt.NONE),
        (r"secret(?: value| input)?", "secret", Doubt.NONE),
        (r"authorization", "authorization", Doubt.SOME),
        (r"(?<= )(?:pass|pw)|\b(?:db|pg|smtp)pass", "password", Doubt.SLIGHT),
        (r"\bbearer", "token", Doubt.SLIGHT),
        (r"(?<= )auth|credential|\bcred", "secret", Doubt.SLIGHT),
        (r"(?:page|next|public|cache|primary|foreign|sort|idempotency) ?(?:token|key)", "", Doubt.MUCH),
        (r"token|\bjwt", "token", Doubt.SOME),
        (r"^(?:pass|pw|pwd)", "password", Doubt.SOME),
        (r"^auth|subscription key|(?:amz|goog) signature", "secret", Doubt.SOME),
        (r"(?<=.)key|^key(?= )", "secret", Doubt.MUCH),
    )
)
_RUN_TOGETHER = re.compile(r"apikey|auth(?!or)|credential|passw|secret|token")
_ONLY_IN_A_URL = ("code", "key", "session", "sig", "signature")
# With these, a name is about a secret, or counts something.
_ABOUT = re.compile(
    r"^(?:has|is|use|needs?|requires?|num|tests|checks|total) |\b(?:max|min)\b"
    r"| (?:at|count|dir|enabled|endpoint|env|error|expires|expiry|field|file|format|hint|id|label|length|limit"
    r"|method|mode|name|path|policy|prefix|prompt|provider|required|scope|size|sock|source|status|timeout|ttl|type"
    r"|uri|url|usage|user|username|var|version)s?$"
)
_SPACES_IN_A_PASSPHRASE = 3  # With more, it is a sentence.
_NUMBER = re.compile(r"[\d.,_]+[kKmM%]?")
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&+=]|\w:\w")
_LONG = re.compile(r"[A-Za-z-]{20,}")


def words_of(name: str) -> str:
    return " ".join(_WORDS.findall(name)).lower()


@lru_cache(maxsize=4096)
def announced_by(name: str) -> Announced | None:
    """What a name says of its value. That of a parameter in a URL begins with ``?``."""
    words = words_of(name)
    in_environment = name.isupper()
    if name == "PWD":  # The shell's working directory.
        return None
    if words in _ONLY_IN_A_URL and (name.startswith("?") or name == "KEY"):
        return Announced("secret", Doubt.SOME if words in ("key", "sig") else Doubt.MUCH)
    for pattern, (kind, doubt) in _RULES:
        if not (found := pattern.search(words)):
            continue
        if not kind:  # In an API's answer these are random, and no secret.
            return Announced("secret", doubt) if in_environment else None
        if _ABOUT.search(words):
            return Announced(kind, Doubt.MUCH)
        is_last, can_count = found.end() == len(words), words.endswith("tokens")
        if doubt is Doubt.NONE:
            return Announced(kind, doubt if is_last and not can_count else Doubt.SLIGHT)
        if in_environment and doubt is Doubt.SOME and not can_count:
            return Announced(kind, Doubt.SLIGHT)
        return Announced(kind, Doubt.SOME if in_environment and doubt is Doubt.MUCH and is_last else doubt)
    return Announced("secret", Doubt.MUCH) if _RUN_TOGETHER.search(name.lower()) else None


def is_secret(value: str, announced: Announced, *, is_setting: bool = False) -> bool:
    """``is_setting`` is for ``NAME=value``, where a short word is less likely to be prose or a field's state."""
    kind, doubt = announced
    if stands_in(value):
        return False
    if doubt is Doubt.NONE:
        return True
    if value.count(" ") > (_SPACES_IN_A_PASSPHRASE if is_setting and doubt is Doubt.SLIGHT else 0):
        return False
    if _NUMBER.fullmatch(value):
        return value.isdigit() and len(value) >= (4 if kind == "password" and doubt is Doubt.SLIGHT else 16)
    if doubt is Doubt.SLIGHT:
        return len(value) >= (4 if is_setting else 6 if _DIGIT_OR_SYMBOL.search(value) else 8)
    if doubt is Doubt.SOME and (_DIGIT_OR_SYMBOL.search(value) or _LONG.fullmatch(value)):
        return len(value) >= (6 if is_setting else 8)
    return len(value) >= 12 and "://" not in value and is_opaque(value)
