"""Finds the values that Hermes' own redactor hides for their name and place alone, whatever they look like.

``names`` weighs a value, so that it can look everywhere. In the places here we go by Hermes, from 0.19 on, and
leave only what can be no secret.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from .found import Secret, is_opaque
from .names import QUOTE, VALUE_ENDS, Name, closing
from .secret_names import announced_by, words_of

_ORDINARY_WORD = re.compile(r"author(?!i[sz])|secretar[iy]|tokeni[sz]", re.IGNORECASE)
_KEYWORD = re.compile(r"api[ _.-]?key|credential|passw(?:or)?d|secret|token")
_PASSWORD = re.compile(r"\b(?:pass|passwd|password|pw)s?\b")
_CERTAIN = re.compile(
    rf"{_PASSWORD.pattern}|\b(?:auth|bearer|credential|secret|key material)s?\b"
    r"|\b(?:access|api|auth|id|refresh|session) ?(?:key|token)"
)
_LAST_PART = re.compile(r"_(?:auth|credential|key|pass|passwd|password|pw|secret|token)\Z")
_HEADER = re.compile(r"(?:api-?key|x-(?:access|api|auth)-token|authorization)\Z")
_JSON_FIELD = re.compile(
    r"api_?key|(?:access_|auth_|refresh_)?token|password|bearer|(?:raw_)?secret|secret_(?:input|value)|key_material"
)
_PYTHON_FIELD = re.compile(
    rf"{_JSON_FIELD.pattern}|\w*(?:api_?key|credentials?|passw(?:or)?d|secret|token)|authorization|private_key"
)
_PARAMETER = re.compile(
    r"(?:access_|id_|refresh_)?token|api_?key|(?:client_)?secret|auth|code|jwt|key|password|session|sig"
    r"|(?:x_amz_|x_goog_)?signature"
)

_PARAMETER_BEFORE = re.compile(r"(?:[?&#;]|\A)(?P<name>[\w%-]+)=\Z")
_LINE_BEFORE = re.compile(r"(?:\A|[\r\n]|\\n)[ \t]*+(?:\d+[|:\t-][ \t]*+)?(?:export[ \t]+)?\Z")
_NEAR = 80
_OPENING = re.compile(rf"\s{{0,{_NEAR}}}(?:[bB]?(?P<quote>{QUOTE}))?")
_SCHEME = re.compile(r"[A-Za-z][\w.+-]{0,30} +(?=[^\s\"'])")
_TO_A_SPACE = re.compile(r"\S*")
_TO_AN_AMPERSAND = re.compile(r"[^\s&]*")
_PARAMETER_ENDS = {"?": re.compile(r"[^\s&#]*"), ";": re.compile(r"[^\s&;]*")}  # By the sign before its name.
_JUDGED = 300  # So many characters tell whether a value is a secret. Reading each to its end would not be linear.
_LONGEST_FIELD = 4000
_PUNCTUATION = ",;:.)}\"'`\\"

_NO_SECRET = re.compile(
    r"""
      [-+]?\d[\d.,_]{0,14}(?:[kKmM%]|m?s|h|d)? | [-=*.\u2026|>(){}\[\]\s]*                   # A number, or only signs.
    | \$[A-Z_][A-Z0-9_]* | \$\{\w+\}? | \$[({]\{.* | \$\(.* | \$ENV\{.* | %\w+% | %s         # A variable.
    | (?:os\.(?:getenv|environ)|process\.env).* | \{\{.* | \{[A-Za-z_.]+\}?
    | \[REDACTED.* | \u00abredacted.*                                                        # A mask.
    | (?i: true | false | yes | no | on | off | enabled | disabled | none | null | nil | undefined )
    | str | string | bytes | int | bool | float | Any | (?:Optional|dict|list)\[.*                 # A type.
    """,
    re.VERBOSE | re.DOTALL,
)
_BLANK = re.compile(r"<[A-Za-z_ -]+>?|(?i:your)[_-].*")
_PATH = re.compile(r"(?:\$\w+|\$\{\w+\}|~|\.\.?|/[a-z]+|/Users)(?:/[\w.$:/{}-]*)|\$[a-z_]+")
_NEXT_SETTING = re.compile(r"[\w.-]+(?:=(?!=|\Z)|=\Z(?<=[A-Z_]{3}=)|:\Z)")
_CALL = re.compile(r"""[A-Za-z_.]{2,80}[(\[](?:["')\n]|[a-z_.]+[,()\]])""")
_VARIABLE = re.compile(r"(?:[a-z_.]*[_.])?(?P<last>[a-z]{2,})(?:(?P<more>[,)])|\s|\Z)")
_KINDS_OF_CHARACTER = tuple(map(re.compile, ("[a-z]", "[A-Z]", "[0-9]")))


class _Place(NamedTuple):
    value: re.Pattern[str]  # How far a value without quotation marks goes.
    is_certain: bool = True  # Otherwise, as under cache_key, a short or plain value stays.


def settings(text: str, names: list[Name]) -> Iterator[Secret]:
    """``names`` stand before one sign, and are in the order of the text."""
    read_to = 0
    for name in names:
        if name.end > read_to and (place := _place_of(text, name)) and (secret := _value(text, name, place)):
            read_to = secret.end
            yield secret


def field_secret(name: str, value: str) -> Secret | None:
    """The secret in a string of a JSON object."""
    if _JSON_FIELD.fullmatch(name.lower()) and not _is_ordinary(name, value):
        return Secret(0, len(value), _kind(name))
    return None


def _place_of(text: str, name: Name) -> _Place | None:
    spelling, near = name.text.lstrip("?"), max(0, name.start - _NEAR)
    lower, between = spelling.lower(), text[name.start + len(spelling) : name.end - 1].strip("\\ \t")
    if between:  # The name is in quotation marks.
        field = _PYTHON_FIELD if between == "'" else _JSON_FIELD
        return _Place(_TO_A_SPACE) if name.sign == ":" and field.fullmatch(lower) else None
    if name.sign == ":":
        is_setting = _holds_keyword(spelling, name.sign) and _begins_line(text, name)
        return _Place(_TO_A_SPACE) if is_setting or _HEADER.search(lower) else None

    parameter = _PARAMETER_BEFORE.search(text, near, name.end)
    in_url = parameter is not None and parameter.start() < parameter.start("name")
    if parameter and (in_url or name.text.startswith("?")) and _is_secret_parameter(parameter["name"]):
        return _Place(_PARAMETER_ENDS.get(parameter[0][0], _TO_AN_AMPERSAND))
    value = _TO_AN_AMPERSAND if in_url else _TO_A_SPACE
    capitals = re.sub("[a-z]", " ", spelling)
    if _holds_keyword(capitals, name.sign):
        return _Place(value)
    is_tight = name.start + len(spelling) + 1 == name.end and not text[name.end : name.end + 1].isspace()
    if is_tight and _holds_keyword(spelling, name.sign) and ("." in spelling or _begins_line(text, name)):
        return _Place(_TO_AN_AMPERSAND if "_" not in spelling else value)
    if _LAST_PART.search(lower) or re.search(r"\b(?:key|pass|pw)s?\b", words_of(capitals)):
        return _Place(value, is_certain=bool(_CERTAIN.search(words_of(spelling))))
    return None


def _is_secret_parameter(name: str) -> bool:
    return _PARAMETER.fullmatch(unquote(unquote(name)).lower().replace("-", "_")) is not None


@lru_cache(maxsize=4096)
def _holds_keyword(name: str, sign: str) -> bool:
    name = _ORDINARY_WORD.sub(" ", name).lower()
    return bool(_KEYWORD.search(name)) or (sign == "=" and "auth" in name)


def _begins_line(text: str, name: Name) -> bool:
    before = text[max(0, name.start - _NEAR) : name.start]
    return _LINE_BEFORE.search(before) is not None


def _value(text: str, name: Name, place: _Place) -> Secret | None:
    opening = _OPENING.match(text, name.end)
    assert opening  # Every part of it is optional.
    start, quote = opening.end(), opening["quote"]
    is_field = text[name.end - 2] in "\"'"
    end = closing(text, start, quote) if quote else None
    if end is None and quote and is_field:  # Its value has several lines.
        end = found if (found := text.find(quote, start, start + _LONGEST_FIELD)) >= 0 else None
    if end is None and is_field:
        return None
    if name.text.lower().endswith("authorization") and (scheme := _SCHEME.match(text, start, end or len(text))):
        start = start if is_opaque(scheme[0]) else scheme.end()

    if end is None:
        head = text[start : start + _JUDGED]
        first = VALUE_ENDS.search(head, 0, _end_of(place.value, head, 0))
        value = head[: first.start() if first else None]
        if not quote and start > name.end and _NEXT_SETTING.match(value):  # This one was left blank.
            return None
        if not quote and name.sign == "=" and _is_code(name.text, head, is_spaced=start > name.end):
            return None
        value = value.rstrip(_PUNCTUATION)
    else:
        value = text[start:end]
    if _is_ordinary(name.text, value) or not (place.is_certain or _is_long_or_mixed(value)):
        return None
    if end is None:
        end = start + len(text[start : _end_of(place.value, text, start)].rstrip(_PUNCTUATION))
    return Secret(start, end, _kind(name.text))


def _end_of(value: re.Pattern[str], text: str, start: int) -> int:
    found = value.match(text, start)
    return found.end() if found else start


def _is_ordinary(name: str, value: str) -> bool:
    if _NO_SECRET.fullmatch(value) or (_BLANK.fullmatch(value) and not is_opaque(value)):
        return True
    if name == "token" and len(value.strip()) <= 3 and value.islower():  # What a tokenizer puts out.
        return True
    return _PATH.fullmatch(value) is not None and not _PASSWORD.search(words_of(name))


def _is_code(name: str, rest: str, *, is_spaced: bool) -> bool:
    """A call, or a variable that is named alike, as in ``api_key=self.api_key,``. Hermes too spares known code."""
    if _CALL.match(rest):
        return not name.isupper() or is_spaced
    variable = _VARIABLE.match(rest)
    return variable is not None and (is_spaced or bool(variable["more"])) and name.endswith(variable["last"])


def _is_long_or_mixed(value: str) -> bool:
    return len(value) >= 20 or (len(value) >= 12 and sum(bool(kind.search(value)) for kind in _KINDS_OF_CHARACTER) > 1)


def _kind(name: str) -> str:
    announced = announced_by(name)
    return announced.kind if announced and announced.kind != "authorization" else "secret"
