"""Finds the secrets that have a known format: private keys, passwords in URLs, some tokens, and phone numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from .secret import Secret, is_placeholder

# In the patterns of _PATTERNS_BY_ANCHOR, the name of the group that matches the secret becomes the marker's kind.
_AFTER_COLON = re.compile(
    r"""
    :(?: //(?: [^\s:/"\[]* : (?!\d+[?\#,\\'|)]) (?P<url_password> [^\s/"]+ ) @  # Not host:8080, a port.
             | (?P<url_token> [^\s:@/"]{8,} ) @
             | hooks\.slack\.com/(?:services|workflows|triggers)/ (?P<slack_webhook> [\w/]{20,} )
             | discord(?:app)?\.com/api/webhooks/\d+/ (?P<discord_webhook> [\w-]{20,} ) )
       | (?<=\d{8}:) (?![0-9a-f]{8}-[0-9a-f-]{27}(?![\w-])) (?P<telegram_token> [\w-]{30,} ) )  # Not a UUID.
    """,
    re.VERBOSE | re.ASCII,
)
# What follows "user:" up to the last @ that comes before the URL's parameters, or before the next URL.
_UP_TO_THE_HOST = re.compile(r"""://[^\s:/"\[]*+:(?P<password>(?:(?!://|[?;&][\w.-]{1,40}=)[^\s"]){1,1000})@""")
# URLs with these schemes often have an @ in their path, as in http://localhost:3000/@ann, which is not a password. A
# URL with any other scheme is taken for a database's.
_WEB_SCHEME = re.compile(r"(?<![a-z])(?:https?|wss?|s?ftps?|file|git|ssh|docker|oci)\Z", re.IGNORECASE)
_PORT = re.compile(r"(?:\d*|[$%{<*].*?|\w*port)[/?#,)'\\|]", re.IGNORECASE)
_VARIABLE = re.compile(r"\$[{(]|\$[A-Z_]+[@/]|\{[\w{]|<[\w -]+>|\[REDACTED")
_ORACLE_JDBC_URL = re.compile(r"oracle:(?:thin|oci):\w++/(?P<database_password>[^\s@:]++)@")
_BEARER = re.compile(
    r"earer(?<=[Bb]earer) +(?=[A-Za-z._~+/-]{0,40}\d|[A-Za-z._~+/-]{20})(?P<bearer_token>[\w.~+/-]{11,}[\w=]=*)",
    re.ASCII,
)
_ZAI_KEY = re.compile(r"\.(?<=[0-9a-f]{32}\.)[A-Za-z0-9]{16,}")
_PHONE = re.compile(r"\+(?:(?<![\w+/]\+)|(?<=\\[nt]\+))(?P<phone_number>[1-9]\d{6,14})(?![A-Za-z0-9]|\.\d)", re.ASCII)
_WITHOUT_SCHEME = re.compile(r"""//(?<![:/]//)[^\s:/"@]*:(?P<url_password>[^\s/"?#]+)@""")
_PATTERNS_BY_ANCHOR = (
    (":", _AFTER_COLON),
    ("//", _WITHOUT_SCHEME),
    ("oracle:", _ORACLE_JDBC_URL),
    ("earer", _BEARER),
    ("+", _PHONE),
)
_DISCORD_END = re.compile(r"\.[\w-]{6}\.[\w-]{27,}", re.ASCII)
_DISCORD_START = re.compile(r"[MNO][A-Za-z0-9]{23,27}\Z")

_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_ENDS = re.compile(r"-----END [A-Z0-9 ]{0,30}-----")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/]{20,}={0,2}")
_NEXT_KEY_LINE = re.compile(r"(?:[^A-Za-z]|(?<=\\)[nr]){1,30}?[A-Za-z0-9+/]{16,}={0,2}")
# An encrypted key has headers, which name its cipher, between its BEGIN line and its first line of base64.
_MAX_KEY_HEADER_LENGTH = 200


def secrets_by_format(text: str) -> Iterator[Secret]:
    if "@" in text:
        yield from _passwords_with_slashes(text)
    for anchor, pattern in _PATTERNS_BY_ANCHOR:
        if anchor in text:
            for match in pattern.finditer(text):
                group = str(match.lastgroup)
                if not is_placeholder(match[group]):
                    yield Secret(*match.span(group), group.replace("_", "-"))
    for key in _ZAI_KEY.finditer(text):
        yield Secret(key.start() - 32, key.end(), "zai-key")
    if len(text) > 50 and "." in text:
        for end in _DISCORD_END.finditer(text):
            if start := _DISCORD_START.search(text, max(0, end.start() - 28), end.start()):
                yield Secret(start.start(), end.end(), "discord-token")


def _passwords_with_slashes(text: str) -> Iterator[Secret]:
    """Find passwords with an unescaped slash in URLs. Such a URL is invalid, but database drivers accept it."""
    for url in _UP_TO_THE_HOST.finditer(text):
        password = url["password"]
        if "/" not in password or _VARIABLE.match(password):
            continue
        if not _WEB_SCHEME.search(text, max(0, url.start() - 10), url.start()):
            yield Secret(*url.span("password"), "database-password")
        elif not _PORT.match(password) and "@" not in password.partition("/")[0]:
            yield Secret(*url.span("password"), "url-password")


def private_keys(text: str) -> Iterator[Secret]:
    """Find PEM keys. A key is all the text from BEGIN to END, because a tool may have numbered or quoted each line."""
    for begins in _KEY_BEGINS.finditer(text):
        dashes = text.find("-----", begins.end())
        stop = len(text) if dashes < 0 else dashes
        line = _KEY_LINE.search(text, begins.end(), stop)
        if line and line.start() > begins.end() + _MAX_KEY_HEADER_LENGTH:
            line = None
        if (ends := _KEY_ENDS.match(text, stop)) and (line or text.startswith(("\n", "\r", "\\"), begins.end())):
            end = ends.end()
        elif line is None:
            continue  # Code or prose that only names the format.
        else:  # The key has no END line, because the tool's output was cut short.
            end = line.end()
            while line := _NEXT_KEY_LINE.match(text, end, stop):
                end = line.end()
        yield Secret(begins.start(), end, "private-key")
