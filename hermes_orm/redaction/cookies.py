"""Finds cookies. Any of them can be a login, whatever its name, so every value goes."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .found import Secret, is_opaque, stands_in
from .logins import options_of
from .names import QUOTE

KIND = "cookie"
# In a browser's record of a cookie, these describe it.
ATTRIBUTES = ("name", "domain", "path", "url", "expires", "samesite", "priority")

_NAME = re.compile(r"cookies?(?:[_-]?(?:header|jar|str|string|value))?\Z", re.IGNORECASE)
_NAME_ENDS = r"(?:ookie(?<=[Cc]ookie)|OOKIE)(?i:s?(?:[_-]?(?:header|jar|str|string|value))?)"
_SIGN = rf"(?:{QUOTE})?\]?[ \t]{{0,40}}[:=]\s{{0,40}}"
_COOKIE_NAME = r"[\w.%$!#*+|~\[\]-]{1,200}+"
# A value is quoted, or ends at a space, a semicolon, a quotation mark or an escape.
_COOKIE_VALUE = r"""(?:\\{0,15}"[^\s";\\,]++\\{0,15}"|[^\s;"'`\\]*+)"""
_PAIRS = rf"(?P<pairs>{_COOKIE_NAME}={_COOKIE_VALUE}(?:;[ ]?{_COOKIE_NAME}={_COOKIE_VALUE})*+)"
_VALUE = rf"(?:\[\s{{0,40}})?(?:{QUOTE})?(?:{_PAIRS}|(?P<single>[\w%.:+/|~-]{{8,}}+)(?![(\[]))"
_AFTER_NAME = re.compile(rf"{_NAME_ENDS}(?:{_SIGN}|(?<=--cookie) +|{QUOTE}, ?(?={QUOTE})){_VALUE}")
_CURL_OPTION = rf"b *\$?(?:{QUOTE})?{_PAIRS}"
# The last columns of a line of cookies.txt: whether it is secure, when it ends, its name and its value.
_IN_A_JAR = re.compile(r"(?:TRUE|FALSE)(?:\t|\\{1,8}t)\d+(?:\t|\\{1,8}t)[^\s\\]++(?:\t|\\{1,8}t)(?P<jar>[^\s\\]++)")
_COLLECTION = re.compile(rf"{_NAME_ENDS}{_SIGN}(?P<inside>\{{[^{{}}]*+|\[[^\[\]]*+)")
_ENTRY = re.compile(
    rf"(?P<quote>{QUOTE})(?P<key>{_COOKIE_NAME})(?P=quote)\s*+:\s*+"
    r"""(?P=quote)(?P<value>(?:[^\n"'\\]|\\{1,15}+"(?<!\\\\")(?![,}\s])|\\{1,15}+[^"'])*+)"""
)
_PAIR = re.compile(rf"{_COOKIE_NAME}=")


def is_cookie_name(name: str) -> bool:
    return _NAME.search(name[-30:]) is not None


def cookie_under(name: str, value: str) -> Secret | None:
    """The secret in a string of a mapping, such as the headers of a request."""
    if is_cookie_name(name) and (_has_a_value(value) if _PAIR.match(value) else _is_single(value)):
        return Secret(0, len(value), KIND)
    return None


def cookies(text: str) -> Iterator[Secret]:
    if "ookie" in text or "OOKIE" in text:
        for found in _AFTER_NAME.finditer(text):
            if _has_a_value(found["pairs"]) if found["pairs"] else _is_single(found["single"]):
                yield Secret(*found.span("pairs" if found["pairs"] else "single"), KIND)
        yield from collected_cookies(text)
    if "curl" in text:
        for found in options_of("curl", _CURL_OPTION, text):
            if _has_a_value(found["pairs"]):
                yield Secret(*found.span("pairs"), KIND)
    if "TRUE" in text or "FALSE" in text:
        yield from (Secret(*line.span("jar"), KIND) for line in _IN_A_JAR.finditer(text) if not stands_in(line["jar"]))


def collected_cookies(text: str) -> Iterator[Secret]:
    """The values in ``cookies={"sid": "..."}``, and in ``"cookies": [{"name": "sid", "value": "..."}]``."""
    for collection in _COLLECTION.finditer(text):
        for entry in _ENTRY.finditer(text, *collection.span("inside")):
            if entry["key"].lower() not in ATTRIBUTES and not stands_in(entry["value"]):
                yield Secret(*entry.span("value"), KIND)


def _has_a_value(pairs: str) -> bool:
    return not all(stands_in(pair.partition("=")[2]) for pair in pairs.split(";"))


def _is_single(value: str) -> bool:
    """Whether it is the value of one cookie, as in ``SESSION_COOKIE=...``, and no word or name in code."""
    return " " not in value and not stands_in(value) and is_opaque(value)
