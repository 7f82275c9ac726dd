"""Runs all searches for secrets over a value, a text or the strings of JSON text, and puts markers in their place."""

from __future__ import annotations

import json
import re
from typing import Any

from ..rules.cells import without_surrogates
from ..rules.content import STRUCTURED
from . import cookies
from .command_passwords import command_passwords
from .formats import private_keys, secrets_by_format
from .hermes_rules import secret_in_json_field, secrets_by_hermes_rules
from .markup import markup_secrets
from .named_values import NameInText, named_secrets, names_before_separators, secret_in_named_value, secrets_in_commands
from .prefixes import prefixed_keys
from .secret import Secret, is_placeholder, marker

_MIN_SECRET_LENGTH = 4  # No shorter text has room for both a name and its value.
_QUICK_CHECK_LENGTH = 100
# Every text with a secret matches this pattern. Most cells are short and do not, so they skip all the searches.
_MAY_HOLD_SECRET = re.compile(
    r"[-_.:=+\\AJR](?:(?<=[:=+\\])|(?<=\s-)|-|\S{10}|[\w-]*[\t\r\n])|earer|set|</|TRUE|FALSE", re.ASCII
)
# A JSON string can itself hold JSON text. Beyond this depth, such a string is searched as plain text.
_MAX_JSON_DEPTH = 8

_JSON = json.JSONDecoder(parse_int=str, strict=False)  # Python refuses to convert very long numbers.
_JSON_BEGINS = re.compile(rf'(?:{STRUCTURED})?(?=\s*[\[{{"])')
# JSON can escape a slash, an ASCII character or an invisible one. The searches then miss a secret until its string is
# decoded.
_HIDING_ESCAPE = re.compile(r"\\(?:/|u00[2-7]|u(?:00[01].|200[b-f]|202[89a-f]|2060|feff)\w)")
_BASE64_LINE = re.compile(r"[A-Za-z0-9+/=]+\s*")


def redact(value: Any) -> Any:
    """Return the value with each secret in its strings and bytes replaced, at any depth of dicts, lists and tuples."""
    if isinstance(value, str):
        if len(value) < _MIN_SECRET_LENGTH or (len(value) < _QUICK_CHECK_LENGTH and not _MAY_HOLD_SECRET.search(value)):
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
        # Invalid bytes are carried through, so that the rest of the value is still searched.
        text = str(value, "utf-8", "surrogateescape")
        clean = _redact_text(text)
        return value if clean == text else clean.encode("utf-8", "surrogateescape")
    return value


def _redact_dict(mapping: dict[Any, Any]) -> dict[Any, Any]:
    result: dict[Any, Any] = {}
    for key, value in mapping.items():
        clean_key = redact(key)
        # Two keys that were secrets can get the same marker. Number the later key, so that no entry is lost.
        if clean_key in result:
            clean_key = f"{clean_key} {len(result) + 1}"
        result[clean_key] = _redact_dict_value(key, value) if isinstance(key, str) else redact(value)
    return result


def _redact_dict_value(name: str, value: Any) -> Any:
    if isinstance(value, list):
        return [_redact_dict_value(name, item) for item in value]
    if isinstance(value, dict) and cookies.is_cookie_name(name):
        value = {key: _without_cookie(key, item) for key, item in value.items()}
    return _redact_named_string(name, value, 0) if isinstance(value, str) else redact(value)


def _without_cookie(name: object, value: Any) -> Any:
    is_secret = isinstance(value, str) and str(name).lower() not in cookies.ATTRIBUTES and not is_placeholder(value)
    return marker(cookies.KIND) if is_secret else value


def _redact_named_string(name: str, value: str, json_depth: int) -> str:
    secret = (
        cookies.cookie_in_named_value(name, value)
        or secret_in_named_value(name, value)
        or secret_in_json_field(name, value)
    )
    if secret is None or _json_start(value) is not None:
        return _redact_text(value, json_depth)
    return _replaced(value, [*_secrets(value, list(names_before_separators(value))), secret])


def _redact_text(text: str, json_depth: int = 0) -> str:
    names = list(names_before_separators(text))
    secrets = _secrets(text, names)
    # JSON text with a suspicious name or escape is decoded even if no secret was found, because escapes can hide where
    # a name or a value ends.
    if not secrets and not names and not ("\\" in text and _HIDING_ESCAPE.search(text)):
        return text
    if json_depth < _MAX_JSON_DEPTH and (start := _json_start(text)) is not None:
        return _redact_json(text, start, json_depth + 1)
    return _replaced(text, secrets)


def _secrets(text: str, names: list[list[NameInText]]) -> list[Secret]:
    """Run every search. If two secrets start at the same position, the earlier one in this list gives the kind."""
    secrets = [*prefixed_keys(text), *private_keys(text), *cookies.cookies(text), *markup_secrets(text)]
    if ":" in text or "=" in text or " " in text or "." in text or "+" in text:
        secrets += secrets_by_format(text)
        secrets += secrets_in_commands(text)
        secrets += command_passwords(text)
    for search in (named_secrets, secrets_by_hermes_rules):
        for same_separator in names:
            secrets += search(text, same_separator)
    return secrets


def _replaced(text: str, secrets: list[Secret]) -> str:
    """Put a marker in place of each secret. Secrets that overlap share one marker."""
    pieces, copied_to = [], 0
    for start, end, kind in sorted(secrets, key=lambda secret: secret.start):
        if start >= copied_to:
            pieces += [text[copied_to:start], marker(kind)]
        copied_to = max(copied_to, end)
    return "".join([*pieces, text[copied_to:]])


def _json_start(text: str) -> int | None:
    """Where the JSON begins, if the text is JSON."""
    if not (begins := _JSON_BEGINS.match(text)):
        return None
    try:
        _JSON.decode(text[begins.end() :])
    except (ValueError, RecursionError):
        return None
    return begins.end()


def _redact_json(text: str, position: int, json_depth: int) -> str:
    """Redact the strings of JSON text one by one. Only changed strings are rewritten, so layout and numbers stay."""
    pieces, copied_to, previous, name, in_list = [], 0, "", "", False
    # These three kinds of secret span several strings, so they are found in the whole text first. A notebook has a
    # string for each line of a private key, and ["curl", "-u", "ann:..."] has the option in the string before.
    key_spans = list(private_keys(text))[::-1]
    cookie_starts = {cookie.start for cookie in cookies.cookies_in_collections(text)}
    passwords = sorted(command_passwords(text), reverse=True)
    while (start := text.find('"', position)) >= 0:
        # The punctuation since the previous string tells whether this string is the value of a field.
        between = "".join(text[position:start].split())
        in_list = between == ":[" or (in_list and between == ",")
        name = previous if between.startswith(":") else name
        is_named = in_list or between == ":"
        value, position = _JSON.raw_decode(text, start)
        while key_spans and key_spans[-1].end <= start:
            key_spans.pop()
        while passwords and passwords[-1].end <= start:
            passwords.pop()
        if key_spans and key_spans[-1].start < start and _BASE64_LINE.fullmatch(value):
            clean = marker("private-key")
        elif start + 1 in cookie_starts:
            clean = marker(cookies.KIND)
        elif between == "," and previous.startswith("-") and passwords and passwords[-1].end == position - 1:
            clean = marker("password")
        else:
            clean = _redact_named_string(name, value, json_depth) if is_named else _redact_text(value, json_depth)
        if clean != value:
            ascii_only = text[start:position].isascii() or without_surrogates(clean) != clean
            pieces += [text[copied_to:start], json.dumps(clean, ensure_ascii=ascii_only)]
            copied_to = position
        previous = value
    return "".join([*pieces, text[copied_to:]])
