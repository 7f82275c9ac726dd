"""Finds the secrets that only their name gives away, as in ``DB_PASSWORD=...`` or ``"api_key": "..."``."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from .found import Secret, is_opaque, stands_in
from .secret_names import KEYWORDS, LONGEST_NAME, Announced, Doubt, announced_by, is_secret

# The searches for names run over the reversed text, so that they too can start from the uncommon sign.
_REVERSED_KEYWORDS = "|".join(word[::-1] for word in ("api key", *KEYWORDS))
_HALF = rf"[\w.-]{{0,{LONGEST_NAME // 2}}}"
_REVERSED_NAME = rf"""[ \t]*(?:\]?["']\\*)?(?P<name>{_HALF}?(?i:{_REVERSED_KEYWORDS}){_HALF})"""
_NAME_BEFORE = tuple((sign, re.compile(sign + _REVERSED_NAME, re.ASCII)) for sign in ":=")
_FLAG = re.compile(r"--(?P<name>[a-z][a-z-]{1,40})(?= +[^\s-])")
_SET_COMMAND = re.compile(
    r"""set(?:(?<=config\ set)|(?<=configure\ set)|x|env|\ -[gxU]{1,3})\ +
        \\*["']?(?P<name>[\w./:-]{1,120})(?:\\*["'])?(?=\ +\S)""",
    re.VERBOSE | re.ASCII,
)
_ESCAPE = re.compile(r"[nrt]|u[0-9a-fA-F]{4}")
_LONG_VALUE = 300

# A quotation mark has backslashes before it where the text is inside JSON.
QUOTE = r"""\\{0,15}["'`]"""
_OPENING = re.compile(
    r"""(?:[=>](?= *\\*["']))?(?:[ \t]|\\+t|(?:\s|\\+[nr])(?=[\s\\nr]{0,40}")){0,80}"""
    rf"(?:(?P<list>\[(?:\s|\\+n){{0,40}})?[bBrR]?(?P<quote>{QUOTE}))?"
)
_NEXT_ITEM = re.compile(rf"{QUOTE},(?:\s|\\+n){{0,40}}{QUOTE}")
_QUOTE_OR_LINE_END = re.compile(rf"{QUOTE}|\n")
VALUE_ENDS = re.compile(
    rf"\s|(?<=[(\[,=:]){QUOTE}|{QUOTE}(?![A-Za-z0-9])|\\{{1,15}}[nrt]|[&;,][\w-]{{1,40}}=(?![=\s,]|\Z)|\Z"
)
_LINE_BEGINS = re.compile(r"(?:\A|\n|\\n)(?P<indent>[ \t]*(?:\d+[|:\t-][ \t]*)?(?:- )?)\Z")
_LINE_ENDS = re.compile(r"""[ \t]*(?:[\r\n"']|\\+[nr"]|(?<=\s)#|\Z)""")
_SCHEME = re.compile(r"(?P<known>(?i:bearer|basic|token|bot|key|apikey)) +|[A-Za-z][\w.+-]{1,19} +(?=\S)")
_CODE = re.compile(r"[(\[{=]|_[a-z_]+\Z|[A-Z_]+=[^=]|[A-Za-z_][\w.]*(?:[(\[]|\)[.,)])|[A-Za-z_]+(\.[A-Za-z_]+)+\Z")
_NAME_IN_CODE = re.compile(
    r"(?i:str|string|bytes|int|bool|any|required|optional|([a-z_]*_|api)?(key|token|secret|password))"
    r"|[a-z]+(Key|Token|Secret|Password)"
)
_WORD = re.compile(r"[a-z]{1,11}|[A-Z_]+")
_DIGIT_OR_SYMBOL = re.compile(r"[\d!@#$%^&+=]")


class Name(NamedTuple):
    text: str
    start: int
    end: int  # Where its value can begin.
    sign: str  # A command that sets a variable counts as "=", and a flag as " ".


def names_before_signs(text: str) -> Iterator[list[Name]]:
    """The names that hold a keyword: those before a colon, and then those before an equals sign."""
    if ":" in text or "=" in text:
        backwards = text[::-1]
        for sign, pattern in _NAME_BEFORE:
            if sign in text and (found := list(pattern.finditer(backwards))):
                yield [_name_before(text, match, sign) for match in reversed(found)]


def secrets_in_commands(text: str) -> Iterator[Secret]:
    for start, pattern, sign in (("--", _FLAG, " "), ("set", _SET_COMMAND, "=")):
        if start in text:
            yield from named_secrets(text, (Name(m["name"], m.start(), m.end(), sign) for m in pattern.finditer(text)))


def secret_under(name: str, value: str) -> Secret | None:
    """The secret in a value whose extent is known, such as one of a mapping."""
    announced = announced_by(name[-LONGEST_NAME:])
    return _secret_in(value, 0, len(value), announced, is_setting=name.isupper()) if announced else None


def _name_before(text: str, reversed_match: re.Match[str], sign: str) -> Name:
    name, start = reversed_match["name"][::-1], len(text) - reversed_match.end()
    before = text[start - 1 : start]
    if before == "\\" and (escape := _ESCAPE.match(name)):
        name, start = name[escape.end() :], start + escape.end()
    end = len(text) - reversed_match.start()
    if sign == "=" and (before in ("?", "&", "#") or "&" in text[end : end + 300].partition(" ")[0]):
        name = f"?{name}"
    return Name(name, start, end, sign)


def named_secrets(text: str, names: Iterable[Name]) -> Iterator[Secret]:
    """Read the value after each name. ``names`` are in the order of the text."""
    read_to = 0
    for name in names:
        if name.end <= read_to or not (announced := announced_by(name.text)):
            continue
        opening = _OPENING.match(text, name.end)
        assert opening  # Every part of it is optional.
        start, quote = opening.end(), opening["quote"]
        if quote and (spans := list(_quoted(text, start, quote, is_list=bool(opening["list"])))):
            for start, end in spans:
                if secret := _secret_in(text, start, end, announced, is_setting=name.sign == "="):
                    read_to = end
                    yield secret
            continue
        scheme = _scheme(text, start, len(text)) if announced.kind == "authorization" else None
        ends = VALUE_ENDS.search(text, scheme.end() if scheme else start)
        stop = ends.start() if ends else len(text)
        value = text[start:stop].rstrip(",;:.)}")
        end = start + len(value)
        is_literal = scheme or _is_literal(text, name, start, end)
        secret = _secret_in(text, start, end, announced, is_setting=name.sign == "=") if is_literal else None
        if secret:
            yield secret
        # A short value that is no secret can hold another name, as a URL does. To read a long one twice would be slow.
        if secret or stop - start > _LONG_VALUE:
            read_to = stop


def _quoted(text: str, start: int, quote: str, *, is_list: bool) -> Iterator[tuple[int, int]]:
    """Where the string that begins at ``start`` is, and in a list those after it."""
    while (end := closing(text, start, quote)) is not None:
        yield start, end
        if not (is_list and (following := _NEXT_ITEM.match(text, end))):
            return
        start = following.end()


def closing(text: str, start: int, quote: str) -> int | None:
    for mark in _QUOTE_OR_LINE_END.finditer(text, start):
        if mark[0] in (quote, "\n"):
            return mark.start() if mark[0] == quote else None
    return None


def _is_literal(text: str, name: Name, start: int, end: int) -> bool:
    """Whether a value without quotation marks is a secret, and neither code nor the next word of a sentence."""
    value, after = text[start:end], text[end : end + 20]
    is_spaced = name.sign == "=" and text[name.end - 1] == "=" and start > name.end
    if name.sign == "=" and name.text.isupper() and not is_spaced:  # A variable of the environment.
        return not value.startswith(("=", "os.", "process.env"))
    code = _CODE.match(value)
    if (code and ("." in code[0] or not is_opaque(code[0]))) or _NAME_IN_CODE.fullmatch(value):
        return False
    if _DIGIT_OR_SYMBOL.search(value) or is_opaque(value):
        return len(value) >= 4
    if name.sign == "=" and not is_spaced:  # Before a comma or a bracket, it is an argument of a call.
        return not after.startswith((",", ")"))
    if not _LINE_ENDS.match(after):
        return False
    line = _LINE_BEGINS.search(text, max(0, name.start - 60), name.start)
    if is_spaced:  # A plain word is a variable, unless the line is that of an INI file.
        return line is not None and not line["indent"] and "." not in name.text and "_" not in value
    return line is not None or name.text.lower().endswith(("password", "key", "_secret", "_token", "-token"))


def _scheme(text: str, start: int, end: int) -> re.Match[str] | None:
    """The word, such as Bearer, that comes before the secret in a header."""
    scheme = _SCHEME.match(text, start, end)
    return None if scheme is None or is_opaque(scheme[0]) else scheme


def _secret_in(text: str, start: int, end: int, announced: Announced, *, is_setting: bool) -> Secret | None:
    if announced.kind == "authorization":
        scheme = _scheme(text, start, end)
        if scheme and scheme["known"]:
            value = text[scheme.end() : end]
            return None if stands_in(value) or _WORD.fullmatch(value) else Secret(scheme.end(), end, "bearer-token")
        start, announced = scheme.end() if scheme else start, Announced("token", Doubt.SOME)
    return Secret(start, end, announced.kind) if is_secret(text[start:end], announced, is_setting=is_setting) else None
