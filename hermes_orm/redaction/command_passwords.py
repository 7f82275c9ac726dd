"""Finds passwords in command lines, as in ``curl -u ann:PASSWORD`` or ``mysql -pPASSWORD``.

The same option means something else to other programs, as in ``docker run -u 1000:1000``. So each option is searched
for only in the commands of the program that takes a password with it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from .named_values import QUOTE
from .secret import Secret, is_placeholder, looks_random

# The rest of a command. It ends at a line break, "|", ";" or "&&", unless that is quoted or escaped.
_ARGUMENTS = r"""(?:'[^']*+'|\\{0,15}"[^"]*+"|[\\^`]\r?\n|\\.|&(?!&)|[^\n|;&])*+"""
_VALUE = rf"""(?:(?P<quote>{QUOTE})(?P<quoted>.{{1,1000}}?)(?P=quote)|(?P<bare>(?:[^\s"'`\\]|\\[^\snrt"'\\])++))"""
_NEXT_ITEM = rf"{QUOTE},(?:\s|\\{{1,8}}n){{0,40}}+"  # A command can be a list: ["curl", "-u", "ann:..."]
_SPACE = rf"(?:{_NEXT_ITEM}| +)"
_GAP = rf"(?:=|{_NEXT_ITEM}|(?:[ \t]|\\\r?\n|\\{{2,16}}n){{0,40}}+)"
_QUOTED_PASSWORD = re.compile(rf"{QUOTE}(?P<password>[^\n\"']{{1,1000}}?){QUOTE}")


class _Program(NamedTuple):
    # Longer names match too: "mysql" also finds mysqldump.
    name: str
    option: str  # A pattern for what stands between the dash and the value.
    # If the option takes a user and a password, the character between them.
    user_separator: str = ""


_PROGRAMS = (
    # Options without a value can stand before the u, as in -sSLu.
    _Program("curl", rf"(?:[fgGiIkLnNOqsSv46#]{{0,9}}[uU]|-(?:proxy-)?user(?![\w-])){_GAP}", ":"),
    *(_Program(name, rf"(?:a|-auth)(?=[ =]){_GAP}", ":") for name in ("http ", "https ")),
    _Program("smbclient", rf"(?:U|-user){_GAP}", "%"),
    # MySQL's password follows -p directly. In "-p shop", shop is the database.
    *(_Program(name, "p") for name in ("mysql", "mariadb")),
    *(_Program(name, f"p{_SPACE}") for name in ("mongo", "docker login", "podman login")),
    _Program("redis-cli", f"a{_SPACE}"),
    _Program("sqlcmd", "P *"),
    _Program("sshpass", "(?<=sshpass -)p *"),  # A later -p is the port of ssh.
)


def command_passwords(text: str) -> Iterator[Secret]:
    if "-" in text:
        for program in _PROGRAMS:
            if program.name in text:
                for option in options_of(program.name, program.option + _VALUE, text):
                    if secret := _password(option, program.user_separator):
                        yield secret


def options_of(program: str, option: str, text: str) -> Iterator[re.Match[str]]:
    """Find each use of an option in the commands of ``program``. ``option`` is a pattern for what follows the dash."""
    after_dash = re.compile(rf"-(?:(?<=[\s\"']-)|(?<=\\[nt]-)){option}")
    for command in re.finditer(rf"{program.rstrip()}[\w.-]{{0,20}}+(?=\s|{QUOTE},){_ARGUMENTS}", text):
        yield from after_dash.finditer(text, *command.span())


def _password(option: re.Match[str], user_separator: str) -> Secret | None:
    text, (start, end) = option.string, option.span("quoted" if option["quote"] else "bare")
    if user_separator:
        separator = text.find(user_separator, start, end)
        if separator < 0:  # The program will ask for the password.
            return None
        if separator + 1 < end:
            start = separator + 1
        elif not option["quote"] and (quoted := _QUOTED_PASSWORD.match(text, end)):  # ann:'two words'
            start, end = quoted.span("password")
        elif looks_random(text[start:separator]):  # Some services take a key as the user, with an empty password.
            end = separator
        else:
            return None
    value = text[start:end]
    return None if is_placeholder(value) or "[REDACTED" in value else Secret(start, end, "password")
