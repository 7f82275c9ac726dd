"""Finds the values of cookies. All of them count as secrets, because a cookie of any name can hold a login."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .command_passwords import options_of
from .named_values import QUOTE
from .secret import Secret, is_placeholder, looks_random

KIND = "cookie"
# The fields of a browser's JSON record of a cookie that describe the cookie, and are not secret.
ATTRIBUTES = ("name", "domain", "path", "url", "expires", "samesite", "priority")

# The name of a header, variable or field that holds cookies: Cookie, Set-Cookie, cookie_jar.
_COOKIE_HOLDER = re.compile(r"cookies?(?:[_-]?(?:header|jar|str|string|value))?\Z", re.IGNORECASE)
_COOKIE_HOLDER_END = r"(?:ookie(?<=[Cc]ookie)|OOKIE)(?i:s?(?:[_-]?(?:header|jar|str|string|value))?)"
_SEPARATOR = rf"(?:{QUOTE})?\]?[ \t]{{0,40}}[:=]\s{{0,40}}"
_COOKIE_NAME = r"[\w.%$!#*+|~\[\]-]{1,200}+"
# A value is quoted, or ends at a space, a semicolon, a quotation mark or an escape.
_COOKIE_VALUE = r"""(?:\\{0,15}"[^\s";\\,]++\\{0,15}"|[^\s;"'`\\]*+)"""
_PAIRS = rf"(?P<pairs>{_COOKIE_NAME}={_COOKIE_VALUE}(?:;[ ]?{_COOKIE_NAME}={_COOKIE_VALUE})*+)"
_VALUE = rf"(?:\[\s{{0,40}})?(?:{QUOTE})?(?:{_PAIRS}|(?P<single>[\w%.:+/|~-]{{8,}}+)(?![(\[]))"
# Matches `Cookie: a=1; b=2`, `--cookie a=1` and `("Cookie", "a=1")`.
_AFTER_NAME = re.compile(rf"{_COOKIE_HOLDER_END}(?:{_SEPARATOR}|(?<=--cookie) +|{QUOTE}, ?(?={QUOTE})){_VALUE}")
_CURL_OPTION = rf"b *\$?(?:{QUOTE})?{_PAIRS}"
# The last four columns of a line of cookies.txt: the "secure" flag, the expiry time, the name and the value.
_COOKIES_TXT_LINE = re.compile(
    r"(?:TRUE|FALSE)(?:\t|\\{1,8}t)\d+(?:\t|\\{1,8}t)[^\s\\]++(?:\t|\\{1,8}t)(?P<jar>[^\s\\]++)"
)
_COLLECTION = re.compile(rf"{_COOKIE_HOLDER_END}{_SEPARATOR}(?P<inside>\{{[^{{}}]*+|\[[^\[\]]*+)")
_ENTRY = re.compile(
    rf"(?P<quote>{QUOTE})(?P<key>{_COOKIE_NAME})(?P=quote)\s*+:\s*+"
    r"""(?P=quote)(?P<value>(?:[^\n"'\\]|\\{1,15}+"(?<!\\\\")(?![,}\s])|\\{1,15}+[^"'])*+)"""
)
_PAIR = re.compile(rf"{_COOKIE_NAME}=")


def is_cookie_name(name: str) -> bool:
    return _COOKIE_HOLDER.search(name[-30:]) is not None


def cookie_in_named_value(name: str, value: str) -> Secret | None:
    """Return the whole value as a secret if it holds cookies, as in ``{"Cookie": "sid=..."}``."""
    if is_cookie_name(name) and (_has_a_value(value) if _PAIR.match(value) else _is_bare_cookie_value(value)):
        return Secret(0, len(value), KIND)
    return None


def cookies(text: str) -> Iterator[Secret]:
    if "ookie" in text or "OOKIE" in text:
        for found in _AFTER_NAME.finditer(text):
            if _has_a_value(found["pairs"]) if found["pairs"] else _is_bare_cookie_value(found["single"]):
                yield Secret(*found.span("pairs" if found["pairs"] else "single"), KIND)
        yield from cookies_in_collections(text)
    if "curl" in text:
        for found in options_of("curl", _CURL_OPTION, text):
            if _has_a_value(found["pairs"]):
                yield Secret(*found.span("pairs"), KIND)
    if "TRUE" in text or "FALSE" in text:
        yield from (
            Secret(*line.span("jar"), KIND)
            for line in _COOKIES_TXT_LINE.finditer(text)
            if not is_placeholder(line["jar"])
        )


def cookies_in_collections(text: str) -> Iterator[Secret]:
    """The values in ``cookies={"sid": "..."}``, and in ``"cookies": [{"name": "sid", "value": "..."}]``."""
    for collection in _COLLECTION.finditer(text):
        for entry in _ENTRY.finditer(text, *collection.span("inside")):
            if entry["key"].lower() not in ATTRIBUTES and not is_placeholder(entry["value"]):
                yield Secret(*entry.span("value"), KIND)


def _has_a_value(pairs: str) -> bool:
    return not all(is_placeholder(pair.partition("=")[2]) for pair in pairs.split(";"))


def _is_bare_cookie_value(value: str) -> bool:
    """Whether a value is a cookie without a name, as in ``SESSION_COOKIE=...``, and not a word or an identifier."""
    return " " not in value and not is_placeholder(value) and looks_random(value)
