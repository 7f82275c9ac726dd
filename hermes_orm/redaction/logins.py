"""Finds the passwords that programs take under a short option, as in ``curl -u ann:PASSWORD`` or ``mysql -pPASSWORD``.

Such an option means something else to other programs, as in ``docker run -u 1000:1000``, so it counts only within
a command of its own program.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from .found import Secret, is_opaque, stands_in
from .names import QUOTE

# A command ends at a line's end, a pipe, ";" or "&&", unless that is quoted or has a backslash or a caret before it.
_ARGUMENTS = r"""(?:'[^']*+'|\\{0,15}"[^"]*+"|[\\^`]\r?\n|\\.|&(?!&)|[^\n|;&])*+"""
_VALUE = rf"""(?:(?P<quote>{QUOTE})(?P<quoted>.{{1,1000}}?)(?P=quote)|(?P<bare>(?:[^\s"'`\\]|\\[^\snrt"'\\])++))"""
_NEXT_ITEM = rf"{QUOTE},(?:\s|\\{{1,8}}n){{0,40}}+"  # A command can be a list: ["curl", "-u", "ann:..."]
_SPACE = rf"(?:{_NEXT_ITEM}| +)"
_GAP = rf"(?:=|{_NEXT_ITEM}|(?:[ \t]|\\\r?\n|\\{{2,16}}n){{0,40}}+)"
_QUOTED_PASSWORD = re.compile(rf"{QUOTE}(?P<password>[^\n\"']{{1,1000}}?){QUOTE}")


class _Program(NamedTuple):
    name: str  # It also stands for longer names: mysql for mysqldump.
    option: str  # A pattern for what stands between the dash and the value.
    after_user: str = ""  # The sign between the user and the password, if the option takes both.


_PROGRAMS = (
    # Options without a value can stand before the u, as in -sSLu.
    _Program("curl", rf"(?:[fgGiIkLnNOqsSv46#]{{0,9}}[uU]|-(?:proxy-)?user(?![\w-])){_GAP}", ":"),
    *(_Program(name, rf"(?:a|-auth)(?=[ =]){_GAP}", ":") for name in ("http ", "https ")),
    _Program("smbclient", rf"(?:U|-user){_GAP}", "%"),
    *(_Program(name, "p") for name in ("mysql", "mariadb")),  # After a space comes the database, and no password.
    *(_Program(name, f"p{_SPACE}") for name in ("mongo", "docker login", "podman login")),
    _Program("redis-cli", f"a{_SPACE}"),
    _Program("sqlcmd", "P *"),
    _Program("sshpass", "(?<=sshpass -)p *"),  # A later -p is the port of ssh.
)


def login_passwords(text: str) -> Iterator[Secret]:
    if "-" in text:
        for program in _PROGRAMS:
            if program.name in text:
                for option in options_of(program.name, program.option + _VALUE, text):
                    if secret := _password(option, program.after_user):
                        yield secret


def options_of(program: str, option: str, text: str) -> Iterator[re.Match[str]]:
    """Where a program is given an option. ``option`` is a pattern for what follows the dash."""
    after_dash = re.compile(rf"-(?:(?<=[\s\"']-)|(?<=\\[nt]-)){option}")
    for command in re.finditer(rf"{program.rstrip()}[\w.-]{{0,20}}+(?=\s|{QUOTE},){_ARGUMENTS}", text):
        yield from after_dash.finditer(text, *command.span())


def _password(option: re.Match[str], after_user: str) -> Secret | None:
    text, (start, end) = option.string, option.span("quoted" if option["quote"] else "bare")
    if after_user:
        sign = text.find(after_user, start, end)
        if sign < 0:  # The program will ask for the password.
            return None
        if sign + 1 < end:
            start = sign + 1
        elif not option["quote"] and (quoted := _QUOTED_PASSWORD.match(text, end)):  # ann:'two words'
            start, end = quoted.span("password")
        elif is_opaque(text[start:sign]):  # Some services take a key as the user, with an empty password.
            end = sign
        else:
            return None
    value = text[start:end]
    return None if stands_in(value) or "[REDACTED" in value else Secret(start, end, "password")
