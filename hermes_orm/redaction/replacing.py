"""Puts markers in the place of secrets, in values, in text, and in the strings of JSON text."""

from __future__ import annotations

import json
import re
from typing import Any

from ..rules.cells import without_surrogates
from ..rules.content import STRUCTURED
from . import cookies
from .found import Secret, marker, stands_in
from .logins import login_passwords
from .markup import markup_secrets
from .names import Name, named_secrets, names_before_signs, secret_under, secrets_in_commands
from .prefixes import prefixed_keys
from .settings import field_secret, settings
from .shapes import private_keys, shaped_secrets

_SHORTEST = 4  # The shortest text that can name a secret and hold it.
_SHORT = 100
# Most cells are short, and one search clears them sooner than all the others. Every secret holds one of these.
_ANY_SIGN = re.compile(
    r"[-_.:=+\\AJR](?:(?<=[:=+\\])|(?<=\s-)|-|\S{10}|[\w-]*[\t\r\n])|earer|set|</|TRUE|FALSE", re.ASCII
)
_MAX_ENCODINGS = 8  # JSON that is encoded more often than this is searched as plain text.

_JSON = json.JSONDecoder(parse_int=str, strict=False)  # Python refuses to convert very long numbers.
_JSON_BEGINS = re.compile(rf'(?:{STRUCTURED})?(?=\s*[\[{{"])')
# An escaped slash, plain character or invisible one hides a secret until its string is decoded.
_HIDING_ESCAPE = re.compile(r"\\(?:/|u00[2-7]|u(?:00[01].|200[b-f]|202[89a-f]|2060|feff)\w)")
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/=]+\s*")


def redact(value: Any) -> Any:
    """The value with a marker for each secret in its strings and bytes, however deep in dicts, lists and tuples."""
    if isinstance(value, str):
        if len(value) < _SHORTEST or (len(value) < _SHORT and not _ANY_SIGN.search(value)):
            return value
        return _redact_text(value)
    if value is None or type(value) in (int, float):
        return value
    if isinstance(value, dict):
        return _redact_dict(value)
    if isinstance(value, list):
        return [redact(item) for item in value]
    if isinstance(value, tuple):
        return tuple([redact(item) for item in value])
    if isinstance(value, bytes | bytearray | memoryview):
        text = str(value, "utf-8", "surrogateescape")  # One damaged byte must not shield the rest.
        clean = _redact_text(text)
        return value if clean == text else clean.encode("utf-8", "surrogateescape")
    return value


def _redact_dict(mapping: dict[Any, Any]) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in mapping.items():
        clean_key = redact(key)
        if clean_key in result:  # Two secrets have the same marker, and both entries must stay.
            clean_key = f"{clean_key} {len(result) + 1}"
        result[clean_key] = _redact_under(key, value) if isinstance(key, str) else redact(value)
    return result


def _redact_under(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_redact_under(name, item) for item in value]
    if isinstance(value, dict) and cookies.is_cookie_name(name):
        value = {key: _without_cookie(key, item) for key, item in value.items()}
    return _redact_named(name, value, 0) if isinstance(value, str) else redact(value)


def _without_cookie(name: object, value: Any) -> Any:
    is_secret = isinstance(value, str) and str(name).lower() not in cookies.ATTRIBUTES and not stands_in(value)
    return marker(cookies.KIND) if is_secret else value


def _redact_named(name: str, value: str, encodings: int) -> str:
    secret = cookies.cookie_under(name, value) or secret_under(name, value) or field_secret(name, value)
    if secret is None or _json_start(value) is not None:
        return _redact_text(value, encodings)
    return _replaced(value, [*_secrets(value, list(names_before_signs(value))), secret])


def _redact_text(text: str, encodings: int = 0) -> str:
    names = list(names_before_signs(text))
    secrets = _secrets(text, names)
    # Inside JSON, only the decoded string tells where a name stands and where its value ends.
    if not secrets and not names and not ("\\" in text and _HIDING_ESCAPE.search(text)):
        return text
    if encodings < _MAX_ENCODINGS and (start := _json_start(text)) is not None:
        return _redact_json(text, start, encodings + 1)
    return _replaced(text, secrets)


def _secrets(text: str, names: list[list[Name]]) -> list[Secret]:
    """Of two that cover the same text, the earlier in this list names the marker."""
    secrets = [*prefixed_keys(text), *private_keys(text), *cookies.cookies(text), *markup_secrets(text)]
    if ":" in text or "=" in text or " " in text or "." in text or "+" in text:
        secrets += shaped_secrets(text)
        secrets += secrets_in_commands(text)
        secrets += login_passwords(text)
    for search in (named_secrets, settings):
        for alike in names:
            secrets += search(text, alike)
    return secrets


def _replaced(text: str, secrets: list[Secret]) -> str:
    pieces, done = [], 0
    for start, end, kind in sorted(secrets, key=lambda secret: secret.start):
        if start >= done:
            pieces += [text[done:start], marker(kind)]
        done = max(done, end)
    return "".join([*pieces, text[done:]])


def _json_start(text: str) -> int | None:
    """Where the JSON begins, if the text is JSON."""
    if not (begins := _JSON_BEGINS.match(text)):
        return None
    try:
        _JSON.decode(text[begins.end() :])
    except (ValueError, RecursionError):
        return None
    return begins.end()


def _redact_json(text: str, position: int, encodings: int) -> str:
    """Only the strings that hold a secret are written anew, so layout and numbers stay as they were."""
    pieces, done, previous, name, in_list = [], 0, "", "", False
    keys = list(private_keys(text))[::-1]  # A notebook keeps each line of a key in a string of its own.
    cookie_starts = {cookie.start for cookie in cookies.collected_cookies(text)}
    logins = sorted(login_passwords(text), reverse=True)  # In a list, the option is in the string before.
    while (start := text.find('"', position)) >= 0:
        between = "".join(text[position:start].split())
        in_list = between == ":[" or (in_list and between == ",")
        name = previous if between.startswith(":") else name
        is_named = in_list or between == ":"
        value, position = _JSON.raw_decode(text, start)
        while keys and keys[-1].end <= start:
            keys.pop()
        while logins and logins[-1].end <= start:
            logins.pop()
        if keys and keys[-1].start < start and _BASE64_LINE.fullmatch(value):
            clean = marker("private-key")
        elif start + 1 in cookie_starts:
            clean = marker(cookies.KIND)
        elif between == "," and previous.startswith("-") and logins and logins[-1].end == position - 1:
            clean = marker("password")
        else:
            clean = _redact_named(name, value, encodings) if is_named else _redact_text(value, encodings)
        if clean != value:
            escaped = text[start:position].isascii() or without_surrogates(clean) != clean
            pieces += [text[done:start], json.dumps(clean, ensure_ascii=escaped)]
            done = position
        previous = value
    return "".join([*pieces, text[done:]])
