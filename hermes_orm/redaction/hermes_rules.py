"""Finds the named values that Hermes' own redactor hides (from Hermes 0.19 on), so that we hide no less than it does.

``named_values`` searches everywhere, and so must also ask whether a value looks like a secret. This module searches
only where Hermes does: in settings, headers, URL parameters and some JSON fields. There it hides every value, unless
the value is clearly harmless, like a number or a variable.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from .named_values import QUOTE, VALUE_ENDS, NameInText, closing_quote
from .secret import Secret, looks_random
from .secret_names import classify_name, words_of

# Words that contain a keyword by chance.
_ORDINARY_WORD = re.compile(r"author(?!i[sz])|secretar[iy]|tokeni[sz]", re.IGNORECASE)
_KEYWORD = re.compile(r"api[ _.-]?key|credential|passw(?:or)?d|secret|token")
_PASSWORD = re.compile(r"\b(?:pass|passwd|password|pw)s?\b")
_CERTAIN_NAME = re.compile(
    rf"{_PASSWORD.pattern}|\b(?:auth|bearer|credential|secret|key material)s?\b"
    r"|\b(?:access|api|auth|id|refresh|session) ?(?:key|token)"
)
_SECRET_SUFFIX = re.compile(r"_(?:auth|credential|key|pass|passwd|password|pw|secret|token)\Z")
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
_CONTEXT_LENGTH = 80
_BEFORE_VALUE = re.compile(rf"\s{{0,{_CONTEXT_LENGTH}}}(?:[bB]?(?P<quote>{QUOTE}))?")
_SCHEME = re.compile(r"[A-Za-z][\w.+-]{0,30} +(?=[^\s\"'])")
_TO_A_SPACE = re.compile(r"\S*")
_TO_AN_AMPERSAND = re.compile(r"[^\s&]*")
# The value of a URL's parameter. Where it ends depends on the character before the parameter's name.
_PARAMETER_ENDS = {"?": re.compile(r"[^\s&#]*"), ";": re.compile(r"[^\s&;]*")}
# Only the start of a value is tested. Reading every value to its end would take quadratic time.
_SAMPLE_LENGTH = 300
_LONGEST_FIELD = 4000
_PUNCTUATION = ",;:.)}\"'`\\"

_HARMLESS_VALUE = re.compile(
    r"""
      [-+]?\d[\d.,_]{0,14}(?:[kKmM%]|m?s|h|d)? | [-=*.\u2026|>(){}\[\]\s]*                   # A number, or symbols.
    | \$[A-Z_][A-Z0-9_]* | \$\{\w+\}? | \$[({]\{.* | \$\(.* | \$ENV\{.* | %\w+% | %s         # A variable.
    | (?:os\.(?:getenv|environ)|process\.env).* | \{\{.* | \{[A-Za-z_.]+\}?
    | \[REDACTED.* | \u00abredacted.*                                                        # A mask.
    | (?i: true | false | yes | no | on | off | enabled | disabled | none | null | nil | undefined )
    | str | string | bytes | int | bool | float | Any | (?:Optional|dict|list)\[.*                 # A type.
    """,
    re.VERBOSE | re.DOTALL,
)
_PLACEHOLDER = re.compile(r"<[A-Za-z_ -]+>?|(?i:your)[_-].*")
_PATH = re.compile(r"(?:\$\w+|\$\{\w+\}|~|\.\.?|/[a-z]+|/Users)(?:/[\w.$:/{}-]*)|\$[a-z_]+")
# The start of another setting, such as `PORT=80` or `host:`.
_NEXT_SETTING = re.compile(r"[\w.-]+(?:=(?!=|\Z)|=\Z(?<=[A-Z_]{3}=)|:\Z)")
_CALL = re.compile(r"""[A-Za-z_.]{2,80}[(\[](?:["')\n]|[a-z_.]+[,()\]])""")
_VARIABLE = re.compile(r"(?:[a-z_.]*[_.])?(?P<last>[a-z]{2,})(?:(?P<more>[,)])|\s|\Z)")
_KINDS_OF_CHARACTER = tuple(map(re.compile, ("[a-z]", "[A-Z]", "[0-9]")))


class _ValueRule(NamedTuple):
    """How to read and judge the value after a name."""

    unquoted_value: re.Pattern[str]  # Matches the value, if it has no quotation marks.
    # False for a name such as cache_key, whose value is a secret only if it is long or mixes kinds of characters.
    is_certain: bool = True


def secrets_by_hermes_rules(text: str, names: list[NameInText]) -> Iterator[Secret]:
    """``names`` must all have the same separator, and be in the order of the text."""
    read_to = 0
    for name in names:
        if name.end > read_to and (rule := _rule_for(text, name)) and (secret := _secret_after(text, name, rule)):
            read_to = secret.end
            yield secret


def secret_in_json_field(name: str, value: str) -> Secret | None:
    """Return the whole value as a secret if Hermes hides the JSON field of this name."""
    if _JSON_FIELD.fullmatch(name.lower()) and not _is_harmless(name, value):
        return Secret(0, len(value), _kind(name))
    return None


def _rule_for(text: str, name: NameInText) -> _ValueRule | None:
    """Return the rule for the value after a name, or None if Hermes hides no value in such a position."""
    spelling, context_start = name.text, max(0, name.start - _CONTEXT_LENGTH)
    lower, between = spelling.lower(), text[name.start + len(spelling) : name.end - 1].strip("\\ \t")
    if between:  # The name is in quotation marks.
        field = _PYTHON_FIELD if between == "'" else _JSON_FIELD
        return _ValueRule(_TO_A_SPACE) if name.separator == ":" and field.fullmatch(lower) else None
    if name.separator == ":":
        is_assignment = _holds_keyword(spelling, name.separator) and _begins_line(text, name)
        return _ValueRule(_TO_A_SPACE) if is_assignment or _HEADER.search(lower) else None

    parameter = _PARAMETER_BEFORE.search(text, context_start, name.end)
    in_url = parameter is not None and parameter.start() < parameter.start("name")
    if parameter and (in_url or name.is_url_parameter) and _is_secret_parameter(parameter["name"]):
        return _ValueRule(_PARAMETER_ENDS.get(parameter[0][0], _TO_AN_AMPERSAND))
    value = _TO_AN_AMPERSAND if in_url else _TO_A_SPACE
    capitals = re.sub("[a-z]", " ", spelling)
    if _holds_keyword(capitals, name.separator):
        return _ValueRule(value)
    has_no_spaces = name.start + len(spelling) + 1 == name.end and not text[name.end : name.end + 1].isspace()
    if has_no_spaces and _holds_keyword(spelling, name.separator) and ("." in spelling or _begins_line(text, name)):
        return _ValueRule(_TO_AN_AMPERSAND if "_" not in spelling else value)
    if _SECRET_SUFFIX.search(lower) or re.search(r"\b(?:key|pass|pw)s?\b", words_of(capitals)):
        return _ValueRule(value, is_certain=bool(_CERTAIN_NAME.search(words_of(spelling))))
    return None


def _is_secret_parameter(name: str) -> bool:
    return _PARAMETER.fullmatch(unquote(unquote(name)).lower().replace("-", "_")) is not None


@lru_cache(maxsize=4096)
def _holds_keyword(name: str, separator: str) -> bool:
    name = _ORDINARY_WORD.sub(" ", name).lower()
    return bool(_KEYWORD.search(name)) or (separator == "=" and "auth" in name)


def _begins_line(text: str, name: NameInText) -> bool:
    before = text[max(0, name.start - _CONTEXT_LENGTH) : name.start]
    return _LINE_BEFORE.search(before) is not None


def _secret_after(text: str, name: NameInText, rule: _ValueRule) -> Secret | None:
    opening = _BEFORE_VALUE.match(text, name.end)
    assert opening  # The pattern always matches, because all its parts are optional.
    start, quote = opening.end(), opening["quote"]
    is_field = text[name.end - 2] in "\"'"
    end = closing_quote(text, start, quote) if quote else None
    # The field's value may have several lines.
    if end is None and quote and is_field:
        end = found if (found := text.find(quote, start, start + _LONGEST_FIELD)) >= 0 else None
    if end is None and is_field:
        return None
    if name.text.lower().endswith("authorization") and (scheme := _SCHEME.match(text, start, end or len(text))):
        start = start if looks_random(scheme[0]) else scheme.end()

    if end is None:
        head = text[start : start + _SAMPLE_LENGTH]
        first = VALUE_ENDS.search(head, 0, _end_of(rule.unquoted_value, head, 0))
        value = head[: first.start() if first else None]
        # In "TOKEN= PORT=80", the token is empty, and the next setting is not its value.
        if not quote and start > name.end and _NEXT_SETTING.match(value):
            return None
        if not quote and name.separator == "=" and _is_code(name.text, head, has_space_before_value=start > name.end):
            return None
        value = value.rstrip(_PUNCTUATION)
    else:
        value = text[start:end]
    if _is_harmless(name.text, value, name.is_url_parameter) or not (rule.is_certain or _is_long_or_mixed(value)):
        return None
    if end is None:
        end = start + len(text[start : _end_of(rule.unquoted_value, text, start)].rstrip(_PUNCTUATION))
    return Secret(start, end, _kind(name.text, name.is_url_parameter))


def _end_of(value: re.Pattern[str], text: str, start: int) -> int:
    found = value.match(text, start)
    return found.end() if found else start


def _is_harmless(name: str, value: str, is_url_parameter: bool = False) -> bool:
    if _HARMLESS_VALUE.fullmatch(value) or (_PLACEHOLDER.fullmatch(value) and not looks_random(value)):
        return True
    # A short "token" is a piece of a word from a tokenizer.
    if name == "token" and not is_url_parameter and len(value.strip()) <= 3 and value.islower():
        return True
    return _PATH.fullmatch(value) is not None and not _PASSWORD.search(words_of(name))


def _is_code(name: str, rest: str, *, has_space_before_value: bool) -> bool:
    """Whether ``rest`` begins with a call, or with a variable named like ``name``, as in ``api_key=self.api_key,``."""
    if _CALL.match(rest):
        return not name.isupper() or has_space_before_value
    variable = _VARIABLE.match(rest)
    return (
        variable is not None and (has_space_before_value or bool(variable["more"])) and name.endswith(variable["last"])
    )


def _is_long_or_mixed(value: str) -> bool:
    return len(value) >= 20 or (len(value) >= 12 and sum(bool(kind.search(value)) for kind in _KINDS_OF_CHARACTER) > 1)


def _kind(name: str, is_url_parameter: bool = False) -> str:
    name_class = classify_name(name, is_url_parameter)
    return name_class.kind if name_class and name_class.kind != "authorization" else "secret"
