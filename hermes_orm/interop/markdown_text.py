"""Makes a stranger's text safe to place in a Markdown document, and keeps it readable."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LINE_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029]")
# What a terminal would obey, what turns the direction of the text around, and what UTF-8 cannot encode.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}(?=[^`]*$)|~{3,})(?P<language>[\w+#-]{0,30})")
_HEADING = re.compile(r"^[-+*>\d.) \t]*+(?=#{1,6}(?:[ \t]|$))")
_UNDERLINE = re.compile(r"^[> \t]*+(?=(?:-++|=++)[ \t]*$)")
# A renderer that links bare addresses swallows the backticks in them, so no code span begins inside one.
_ADDRESS_OR_CODE = re.compile(r"(?:://|www\.|mailto:)\S*|(?<!`)(?P<code>(`{1,3})[^`]++\2)(?!`)")
# Without "](" and "]:" there is no link, no image and no definition of either.
_ACTIVE = re.compile(r"<(?! )|&(?=#?\w{1,32};)|`|~(?=~~)|\\(?![A-Za-z0-9 ])|(?<=\])[(:]")
_ACTIVE_IN_A_LABEL = re.compile(r"[<&`~\\\[\]*#|$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}  # Not every renderer honours a backslash before these.


def label(value: object) -> str:
    """A title or a name, as one line in which nothing is markup."""
    return _ACTIVE_IN_A_LABEL.sub(_escape, " ".join(_visible(str(value)).split()))


def verbatim(text: str) -> str:
    """A block of code. It is indented, so no line of it can end it, or pass for ours in plain text."""
    return "\n".join(f"    {line}" if line else "" for line in _lines(text))


def quoted(text: str) -> str:
    """A quotation that keeps lists, emphasis, tables and code. Headings, HTML, links and images show as typed."""
    return "\n".join(f"> {line}" if line else ">" for line in _tamed(_lines(text)))


def _visible(text: str) -> str:
    def symbol(control: re.Match[str]) -> str:
        return chr(0x2400 + ord(control[0])) if control[0] < " " else "\ufffd"

    return _CONTROL.sub(symbol, _LINE_BREAK.sub("\n", text))


def _lines(text: str) -> list[str]:
    return _visible(text).strip("\n").split("\n")


def _tamed(lines: list[str]) -> Iterator[str]:
    remaining, previous = iter(lines), ""
    for line in remaining:
        if fence := _FENCE.match(line):
            yield from _fenced(fence, remaining)
            previous = ""
            continue
        safe = _HEADING.sub(r"\g<0>\\", _inline(line)) if "#" in line else _inline(line)
        yield _UNDERLINE.sub(r"\g<0>\\", safe) if previous and line.rstrip().endswith(("-", "=")) else safe
        previous = line.strip(" \t")


def _fenced(fence: re.Match[str], remaining: Iterator[str]) -> list[str]:
    """Take a message's block of code, and give it fences that nothing in it can close."""
    code, indent, marks = [], len(fence["indent"]), fence["marks"]
    for line in remaining:
        bare, depth = line.strip(), len(line) - len(line.lstrip(" "))
        if bare.startswith(marks) and not bare.strip(marks[0]) and depth < indent + 4:
            break
        code.append(line[min(depth, indent) :])
    ours = "`" * (1 + max(map(len, re.findall("```+", "\n".join(code))), default=2))
    return [ours + fence["language"], *code, ours]


def _inline(line: str) -> str:
    if "`" not in line:
        return _ACTIVE.sub(_escape, line)
    # A table is cut at "|", and a definition is read, before code spans are. Either could lay a span open.
    cuts = ("]:", "|") if "<" in line or "](" in line or "&#" in line else ("]:",)
    pieces, done = [], 0
    for match in _ADDRESS_OR_CODE.finditer(line):
        if (code := match["code"]) and not any(cut in code for cut in cuts):
            pieces += [_ACTIVE.sub(_escape, line[done : match.start()]), code]
            done = match.end()
    return "".join([*pieces, _ACTIVE.sub(_escape, line[done:])])


def _escape(sign: re.Match[str]) -> str:
    return _ENTITIES.get(sign[0], f"\\{sign[0]}")
