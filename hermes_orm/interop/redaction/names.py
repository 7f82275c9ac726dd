"""Finds the secrets that only their name gives away, as in ``DB_PASSWORD=...`` or ``"api_key": "..."``."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .found import Secret, stands_in

_LAST_WORDS = (
    *("authorization", "credential", "credentials", "key", "pass", "passphrase", "passwd", "password", "pwd"),
    *("secret", "sig", "signature", "token"),
)
_LONGEST_NAME = 60
# A name has to end in one of these. "Unsure" ones also name harmless things, so their value must look random.
_KIND_OF_NAME = re.compile(
    r"""
    (?: (?P<password> (?i: pass(?:word|wd|phrase) | [_.]pwd ) | _PASS | Pwd )
      | (?P<api_key> (?i: api[ _.-]?key ) )
      | (?P<secret> (?i: secret | (?:secret|private|access|account|encryption|signing|master)[_.-]?key ) )
      | (?P<authorization> (?i: authorization ) )
      | (?P<token> (?i: (?:access|refresh|auth|api|bot|session|bearer)[_.-]?token ) )
      | (?P<harmless> (?i: (?:page|next|public|cache|primary|foreign|sort|idempotency|session)_?(?:token|key) ) )
      | (?P<unsure_token> (?i: token ) )
      | (?P<unsure_secret> _KEY | (?i: credentials? | -(?:subscription|auth)-key | [?&](?:key|sig) | amz-signature ) )
    )\Z
    """,
    re.VERBOSE,
)

# The searches for names run over the reversed text, so that they too can start from the uncommon sign.
_REVERSED_WORDS = "|".join(word[::-1] for word in ("api key", *_LAST_WORDS))
_REVERSED_NAME = rf"""[ \t]*(?:\]?["']\\*)?(?P<name>(?i:{_REVERSED_WORDS})[\w.-]{{0,{_LONGEST_NAME}}}[?&]?)"""
_NAME_BEFORE = tuple((sign, re.compile(sign + _REVERSED_NAME, re.ASCII)) for sign in ":=")
_FLAG = re.compile(r"--(?P<name>(?:[a-z]{1,20}-){0,2}(?:password|api-key|token|secret))(?= +[^\s-])")

# A quotation mark has backslashes before it where the text is inside JSON.
_OPENING = re.compile(
    r"""(?:[=>](?= *\\*["']))?(?:[ \t]|\\+t|(?:\s|\\+[nr])(?=[\s\\nr]{0,40}")){0,80}(\\{0,15}["'`])?"""
)
_QUOTE_OR_LINE_END = re.compile(r"""\\{0,15}["'`]|\n""")
_VALUE_ENDS = re.compile(r"""[\s"'`]|\\{1,15}[nrt"']|[&;,][\w-]{1,40}=|\Z""")
_LINE_ENDS = re.compile(r"""[ \t]*(?:[\r\n"]|\\+[nr"]|\Z)""")
_SCHEME = re.compile(r"(?i:bearer|basic|token|bot|key|apikey) +")
_CODE = re.compile(r"[(\[{=]|_[a-z_]+\Z|[A-Z_]+=[^=]|[A-Za-z_][\w.]*[(\[]|[A-Za-z_]+(\.[A-Za-z_]+)+\Z")
_NAME_IN_CODE = re.compile(r"(?i:str|string|bytes|int|bool|any|required|optional|[a-z_]*(key|token|secret|password))")
_WORD = re.compile(r"[a-z]{1,11}|[A-Z_]+")
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&+=]")


def named_secrets(text: str) -> Iterator[Secret]:
    if ":" in text or "=" in text:
        backwards = text[::-1]
        for sign, pattern in _NAME_BEFORE:
            if sign in text and (names := [(len(text) - m.start(), m["name"]) for m in pattern.finditer(backwards)]):
                yield from _values(text, ((end, name[::-1]) for end, name in reversed(names)))
    if "-" in text and "--" in text:
        yield from _values(text, ((flag.end(), flag["name"]) for flag in _FLAG.finditer(text)))


def secret_under(name: str, value: str) -> Secret | None:
    """The secret in a value whose extent is known, such as one of a mapping."""
    kind = _kind_of(name) if name[-13:].lower().endswith(_LAST_WORDS) else None
    return _secret_in(value, 0, len(value), kind) if kind else None


def _kind_of(name: str) -> str | None:
    match = _KIND_OF_NAME.search(name[-_LONGEST_NAME:])
    return None if match is None or match.lastgroup == "harmless" else match.lastgroup


def _values(text: str, names: Iterator[tuple[int, str]]) -> Iterator[Secret]:
    """Read the value after each name. ``names`` gives where it can begin, in ascending order."""
    read_to = 0
    for position, name in names:
        if position <= read_to or not (kind := _kind_of(name)) or not (opening := _OPENING.match(text, position)):
            continue
        start = opening.end()
        joint = text[position - 1 : start]
        if kind == "unsure_token" and joint == "=" and name.isupper():
            kind = "token"
        end = _closing(text, start, opening[1]) if opening[1] else None
        if end is None:
            scheme = _SCHEME.match(text, start) if kind == "authorization" else None
            ends = _VALUE_ENDS.search(text, scheme.end() if scheme else start)
            read_to = ends.start() if ends else len(text)
            value = text[start:read_to].rstrip(",;:.)}")
            end = start + len(value)
            if not (scheme or _is_literal(name, joint, value, text[end : end + 20])):
                continue
        if secret := _secret_in(text, start, end, kind):
            read_to = end
            yield secret


def _closing(text: str, start: int, quote: str) -> int | None:
    for mark in _QUOTE_OR_LINE_END.finditer(text, start):
        if mark[0] in (quote, "\n"):
            return mark.start() if mark[0] == quote else None
    return None


def _is_literal(name: str, joint: str, value: str, after: str) -> bool:
    """Whether a value without quotation marks is a secret, and neither code nor the next word of a sentence."""
    if joint == "=" and name.isupper():  # A variable of the environment.
        return not value.startswith(("=", "os.", "process.env"))
    if _CODE.match(value) or _NAME_IN_CODE.fullmatch(value):
        return False
    if _DIGIT_OR_SYMBOL.search(value):
        return len(value) >= 4
    if joint == "=":  # Before a comma or a bracket, it is an argument of a call.
        return not after.startswith((",", ")"))
    if joint.startswith("="):  # With spaces around the sign, a plain word is a variable.
        return False
    return name.lower().endswith(("password", "key", "_secret", "_token")) and bool(_LINE_ENDS.match(after))


def _secret_in(text: str, start: int, end: int, kind: str) -> Secret | None:
    if kind == "authorization":
        scheme = _SCHEME.match(text, start, end)
        start, kind = (scheme.end(), "bearer-token") if scheme else (start, "unsure_token")
    value = text[start:end]
    if stands_in(value) or (kind == "bearer-token" and _WORD.fullmatch(value)):
        return None
    if kind.startswith("unsure_") and not _looks_random(value):
        return None
    return Secret(start, end, kind.removeprefix("unsure_").replace("_", "-"))


def _looks_random(value: str) -> bool:
    if len(value) < 8 or " " in value:
        return False
    return bool(_DIGIT_OR_SYMBOL.search(value)) or (len(value) >= 20 and value.isalpha())
