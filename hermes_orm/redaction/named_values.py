"""Finds values whose name suggests a secret, as in ``DB_PASSWORD=...`` or ``"api_key": "..."``."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .secret import Secret, is_placeholder, looks_random
from .secret_names import KEYWORDS, LONGEST_NAME, Confidence, NameClass, classify_name, is_secret

# A name stands before its ":" or "=". Names are searched for in the reversed text, so that the pattern can begin with
# that separator as its anchor.
_REVERSED_KEYWORDS = "|".join(word[::-1] for word in ("api key", *KEYWORDS))
_HALF_NAME = rf"[\w.-]{{0,{LONGEST_NAME // 2}}}"
_REVERSED_NAME = rf"""[ \t]*(?:\]?["']\\*)?(?P<name>{_HALF_NAME}?(?i:{_REVERSED_KEYWORDS}){_HALF_NAME})"""
_NAME_BEFORE = tuple((separator, re.compile(separator + _REVERSED_NAME, re.ASCII)) for separator in ":=")
# Matches `--api-key VALUE`.
_FLAG = re.compile(r"--(?P<name>[a-z][a-z-]{1,40})(?= +[^\s-])")
# Matches `config set NAME VALUE`, `aws configure set ...`, `setx ...`, `setenv ...` and fish's `set -x ...`.
_SET_COMMAND = re.compile(
    r"""set(?:(?<=config\ set)|(?<=configure\ set)|x|env|\ -[gxU]{1,3})\ +
        \\*["']?(?P<name>[\w./:-]{1,120})(?:\\*["'])?(?=\ +\S)""",
    re.VERBOSE | re.ASCII,
)
_ESCAPE = re.compile(r"[nrt]|u[0-9a-fA-F]{4}")
_LONG_VALUE = 300

# A quotation mark has backslashes before it where the text is inside JSON.
QUOTE = r"""\\{0,15}["'`]"""
# What can stand between a separator and its value: the rest of "=>", spaces, a list's "[", and the opening quote.
_BEFORE_VALUE = re.compile(
    r"""(?:[=>](?= *\\*["']))?(?:[ \t]|\\+t|(?:\s|\\+[nr])(?=[\s\\nr]{0,40}")){0,80}"""
    rf"(?:(?P<list>\[(?:\s|\\+n){{0,40}})?[bBrR]?(?P<quote>{QUOTE}))?"
)
_NEXT_ITEM = re.compile(rf"{QUOTE},(?:\s|\\+n){{0,40}}{QUOTE}")
_QUOTE_OR_LINE_END = re.compile(rf"{QUOTE}|\n")
# An unquoted value ends at a space, a quote, an escaped line break, or the next parameter of a URL.
VALUE_ENDS = re.compile(
    rf"\s|(?<=[(\[,=:]){QUOTE}|{QUOTE}(?![A-Za-z0-9])|\\{{1,15}}[nrt]|[&;,][\w-]{{1,40}}=(?![=\s,]|\Z)|\Z"
)
# Indentation, with the line number that a tool may have printed, or the dash of a YAML list.
_LINE_BEGINS = re.compile(r"(?:\A|\n|\\n)(?P<indent>[ \t]*(?:\d+[|:\t-][ \t]*)?(?:- )?)\Z")
_LINE_ENDS = re.compile(r"""[ \t]*(?:[\r\n"']|\\+[nr"]|(?<=\s)#|\Z)""")
# The word before the secret in an Authorization header, such as Bearer.
_SCHEME = re.compile(r"(?P<known>(?i:bearer|basic|token|bot|key|apikey)) +|[A-Za-z][\w.+-]{1,19} +(?=\S)")
# The start of an expression in source code, such as `get_key(`, `config["key"]` or `self.token`.
_CODE_EXPRESSION = re.compile(
    r"[(\[{=]|_[a-z_]+\Z|[A-Z_]+=[^=]|[A-Za-z_][\w.]*(?:[(\[]|\)[.,)])|[A-Za-z_]+(\.[A-Za-z_]+)+\Z"
)
# A type or a variable, as in `password: str` or `key=apiKey`.
_NAME_IN_CODE = re.compile(
    r"(?i:str|string|bytes|int|bool|any|required|optional|([a-z_]*_|api)?(key|token|secret|password))"
    r"|[a-z]+(Key|Token|Secret|Password)"
)
_WORD = re.compile(r"[a-z]{1,11}|[A-Z_]+")
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&+=]")


class NameInText(NamedTuple):
    """A name that may have a secret as its value."""

    text: str
    start: int
    # The position after the separator, from which the value is read.
    end: int
    # ":" or "=". It is "=" after a command such as setenv, and " " after an option such as --token.
    separator: str
    is_url_parameter: bool = False


def names_before_separators(text: str) -> Iterator[list[NameInText]]:
    """Find the names that contain one of ``KEYWORDS``. Yield one list for those before ":", and one for "="."""
    if ":" in text or "=" in text:
        backwards = text[::-1]
        for separator, pattern in _NAME_BEFORE:
            if separator in text and (found := list(pattern.finditer(backwards))):
                yield [_name_before(text, match, separator) for match in reversed(found)]


def secrets_in_commands(text: str) -> Iterator[Secret]:
    for start, pattern, separator in (("--", _FLAG, " "), ("set", _SET_COMMAND, "=")):
        if start in text:
            yield from named_secrets(
                text, (NameInText(m["name"], m.start(), m.end(), separator) for m in pattern.finditer(text))
            )


def secret_in_named_value(name: str, value: str) -> Secret | None:
    """Find the secret in a value that is already separate from its name, such as a string in a dict."""
    name_class = classify_name(name[-LONGEST_NAME:])
    return _secret_in(value, 0, len(value), name_class, is_assignment=name.isupper()) if name_class else None


def _name_before(text: str, reversed_match: re.Match[str], separator: str) -> NameInText:
    """Turn a match in the reversed text into a name and its position in ``text``."""
    name, start = reversed_match["name"][::-1], len(text) - reversed_match.end()
    before = text[start - 1 : start]
    # In JSON text, the "n" of an escaped line break is not the first letter of the name.
    if before == "\\" and (escape := _ESCAPE.match(name)):
        name, start = name[escape.end() :], start + escape.end()
    end = len(text) - reversed_match.start()
    is_in_url = before in ("?", "&", "#") or "&" in text[end : end + _LONG_VALUE].partition(" ")[0]
    return NameInText(name, start, end, separator, is_url_parameter=separator == "=" and is_in_url)


def named_secrets(text: str, names: Iterable[NameInText]) -> Iterator[Secret]:
    """Find the secret, if any, in the value after each name. ``names`` must be in the order of the text."""
    read_to = 0
    for name in names:
        if name.end <= read_to or not (name_class := classify_name(name.text, name.is_url_parameter)):
            continue
        opening = _BEFORE_VALUE.match(text, name.end)
        assert opening  # The pattern always matches, because all its parts are optional.
        start, quote = opening.end(), opening["quote"]
        if quote and (spans := list(_quoted_spans(text, start, quote, is_list=bool(opening["list"])))):
            for start, end in spans:
                if secret := _secret_in(text, start, end, name_class, is_assignment=name.separator == "="):
                    read_to = end
                    yield secret
            continue
        scheme = _scheme(text, start, len(text)) if name_class.kind == "authorization" else None
        ends = VALUE_ENDS.search(text, scheme.end() if scheme else start)
        stop = ends.start() if ends else len(text)
        value = text[start:stop].rstrip(",;:.)}")
        end = start + len(value)
        is_literal = scheme or _is_literal(text, name, start, end)
        secret = _secret_in(text, start, end, name_class, is_assignment=name.separator == "=") if is_literal else None
        if secret:
            yield secret
        # A harmless value, such as a URL, can contain further names, so it is searched again. A long value is skipped,
        # because reading it again for each name in it would take quadratic time.
        if secret or stop - start > _LONG_VALUE:
            read_to = stop


def _quoted_spans(text: str, start: int, quote: str, *, is_list: bool) -> Iterator[tuple[int, int]]:
    """Yield the span of the quoted string that begins at ``start`` and, in a list, the spans of the later strings."""
    while (end := closing_quote(text, start, quote)) is not None:
        yield start, end
        if not (is_list and (following := _NEXT_ITEM.match(text, end))):
            return
        start = following.end()


def closing_quote(text: str, start: int, quote: str) -> int | None:
    """Return the position of the quote that closes a string, or None if the line ends first."""
    for mark in _QUOTE_OR_LINE_END.finditer(text, start):
        if mark[0] in (quote, "\n"):
            return mark.start() if mark[0] == quote else None
    return None


def _is_literal(text: str, name: NameInText, start: int, end: int) -> bool:
    """Whether an unquoted value is literal data, and not source code or the next word of a sentence."""
    value, after = text[start:end], text[end : end + 20]
    has_space_before_value = name.separator == "=" and text[name.end - 1] == "=" and start > name.end
    if name.separator == "=" and name.text.isupper() and not has_space_before_value:  # A variable of the environment.
        return not value.startswith(("=", "os.", "process.env"))
    code = _CODE_EXPRESSION.match(value)
    if (code and ("." in code[0] or not looks_random(code[0]))) or _NAME_IN_CODE.fullmatch(value):
        return False
    if _DIGIT_OR_SYMBOL.search(value) or looks_random(value):
        return len(value) >= 4
    if name.separator == "=" and not has_space_before_value:
        # A word before a comma or a bracket is a variable in a call, as in connect(password=word).
        return not after.startswith((",", ")"))
    if not _LINE_ENDS.match(after):
        return False
    line = _LINE_BEGINS.search(text, max(0, name.start - 60), name.start)
    # In "password = word", the word is a variable, unless the line looks like one of an INI file.
    if has_space_before_value:
        return line is not None and not line["indent"] and "." not in name.text and "_" not in value
    return line is not None or name.text.lower().endswith(("password", "key", "_secret", "_token", "-token"))


def _scheme(text: str, start: int, end: int) -> re.Match[str] | None:
    """Match the word, such as Bearer, that comes before the secret in an Authorization header."""
    scheme = _SCHEME.match(text, start, end)
    return None if scheme is None or looks_random(scheme[0]) else scheme


def _secret_in(text: str, start: int, end: int, name_class: NameClass, *, is_assignment: bool) -> Secret | None:
    if name_class.kind == "authorization":
        scheme = _scheme(text, start, end)
        if scheme and scheme["known"]:
            value = text[scheme.end() : end]
            return (
                None if is_placeholder(value) or _WORD.fullmatch(value) else Secret(scheme.end(), end, "bearer-token")
            )
        start, name_class = scheme.end() if scheme else start, NameClass("token", Confidence.MEDIUM)
    return (
        Secret(start, end, name_class.kind)
        if is_secret(text[start:end], name_class, is_assignment=is_assignment)
        else None
    )
