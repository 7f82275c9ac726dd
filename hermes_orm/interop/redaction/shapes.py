"""Finds the secrets that their form gives away: private keys, passwords in URLs, and bots' and bearers' tokens."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .found import Secret, stands_in

# In both patterns, the group that holds the secret is named after its kind.
_AFTER_COLON = re.compile(
    r"""
    :(?: //(?: [^\s:/"\[]* : (?!\d+[?\#,\\'|)]) (?P<url_password> [^\s/"]+ ) @  # Digits would be a port.
             | (?=[\w-]*\d) (?P<url_token> [\w-]{20,} ) @
             | hooks\.slack\.com/(?:services|workflows|triggers)/ (?P<slack_webhook> [\w/]{20,} )
             | discord(?:app)?\.com/api/webhooks/\d+/ (?P<discord_webhook> [\w-]{20,} ) )
       | (?<=\d{8}:) (?P<telegram_token> [\w-]{34,35} ) (?![\w-]) )  # No hash or UUID has this length.
    """,
    re.VERBOSE | re.ASCII,
)
_BEARER = re.compile(
    r"Bearer +(?=[A-Za-z._~+/-]{0,40}\d|[A-Za-z]{24})(?P<bearer_token>[\w.~+/-]{11,}[\w=]=*)", re.ASCII
)
_DISCORD_END = re.compile(r"\.[\w-]{6}\.[\w-]{27,}", re.ASCII)
_DISCORD_START = re.compile(r"[MNO][A-Za-z0-9]{23,27}\Z")

_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_ENDS = re.compile(r"-----END [A-Z0-9 ]{0,30}-----")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{20,}={0,2}")
_NEXT_KEY_LINE = re.compile(r"(?:[^A-Za-z]|(?<=\\)[nr]){1,30}?[A-Za-z0-9+/]{16,}={0,2}")
_KEY_HEADERS = 200  # An encrypted key names its cipher before its first line.


def shaped_secrets(text: str) -> Iterator[Secret]:
    for sign, pattern in ((":", _AFTER_COLON), ("B", _BEARER)):
        if sign in text:
            for match in pattern.finditer(text):
                group = str(match.lastgroup)
                if not stands_in(match[group]):
                    yield Secret(*match.span(group), group.replace("_", "-"))
    if len(text) > 50 and "." in text:
        for end in _DISCORD_END.finditer(text):
            if start := _DISCORD_START.search(text, max(0, end.start() - 28), end.start()):
                yield Secret(start.start(), end.end(), "discord-token")


def private_keys(text: str) -> Iterator[Secret]:
    """Whatever is between the two lines of dashes goes, since a tool may have numbered or quoted each line."""
    for begins in _KEY_BEGINS.finditer(text):
        dashes = text.find("-----", begins.end())
        stop = len(text) if dashes < 0 else dashes
        line = _KEY_LINE.search(text, begins.end(), stop)
        if line is None or line.start() > begins.end() + _KEY_HEADERS:
            continue  # Code or prose that only names the format.
        if ends := _KEY_ENDS.match(text, stop):
            end = ends.end()
        else:  # The output was cut short.
            end = line.end()
            while line := _NEXT_KEY_LINE.match(text, end, stop):
                end = line.end()
        yield Secret(begins.start(), end, "private-key")
