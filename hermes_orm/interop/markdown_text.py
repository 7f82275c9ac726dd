"""Makes untrusted text safe to place in a Markdown document, and keeps it readable."""

from __future__ import annotations

import re
from collections.abc import Iterator

_LINE_BREAK = re.compile(r"\r\n?|[\x85\u2028\u2029]")
# Control characters that a terminal would obey, marks that change the text's direction, and lone surrogates, which
# UTF-8 cannot encode.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")

_FENCE = re.compile(r"(?P<indent> *)(?P<marks>`{3,}(?=[^`]*$)|~{3,})(?P<language>[\w+#-]{0,30})")
_HEADING = re.compile(r"^[-+*>\d.) \t]*+(?=#{1,6}(?:[ \t]|$))")
_UNDERLINE = re.compile(r"^[> \t]*+(?=(?:-++|=++)[ \t]*$)")
# Matches a bare web address or a code span. A renderer that links addresses takes any backticks in one as part of it,
# so we must not see a code span there either.
_ADDRESS_OR_CODE = re.compile(r"(?:://|www\.|mailto:)\S*|(?<!`)(?P<code>(`{1,3})[^`]++\2)(?!`)")
# The characters to escape: those that can begin HTML, an entity, code, a fence or an escape. The last case breaks up
# "](" and "]:", without which there can be no link, image or link definition.
_MARKUP = re.compile(r"<(?! )|&(?=#?\w{1,32};)|`|~(?=~~)|\\(?![A-Za-z0-9 ])|(?<=\])[(:]")
_MARKUP_IN_A_LABEL = re.compile(r"[<&`~\\\[\]*#|$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_ENTITIES = {"<": "&lt;", "&": "&amp;"}  # Not every renderer honours a backslash before these.


def label(value: object) -> str:
    """A title or a name, as one line in which nothing is markup."""
    return _MARKUP_IN_A_LABEL.sub(_escape, " ".join(_visible(str(value)).split()))


def verbatim(text: str) -> str:
    """A block of code. It is indented, not fenced, so that no line of it can end the block or pass for our heading."""
    return "\n".join(f"    {line}" if line else "" for line in _lines(text))


def quoted(text: str) -> str:
    """A quotation that keeps lists, emphasis, tables and code. Headings, HTML, links and images show as typed."""
    return "\n".join(f"> {line}" if line else ">" for line in _escaped_lines(_lines(text)))


def _visible(text: str) -> str:
    """Normalise line breaks, and replace each control character with a visible symbol."""

    def symbol(control: re.Match[str]) -> str:
        return chr(0x2400 + ord(control[0])) if control[0] < " " else "\ufffd"

    return _CONTROL.sub(symbol, _LINE_BREAK.sub("\n", text))


def _lines(text: str) -> list[str]:
    return _visible(text).strip("\n").split("\n")


def _escaped_lines(lines: list[str]) -> Iterator[str]:
    """Escape the markup in lines of Markdown, except inside fenced code."""
    remaining, previous = iter(lines), ""
    for line in remaining:
        if fence := _FENCE.match(line):
            yield from _fenced(fence, remaining)
            previous = ""
            continue
        safe = _HEADING.sub(r"\g<0>\\", _escaped_line(line)) if "#" in line else _escaped_line(line)
        yield _UNDERLINE.sub(r"\g<0>\\", safe) if previous and line.rstrip().endswith(("-", "=")) else safe
        previous = line.strip(" \t")


def _fenced(fence: re.Match[str], remaining: Iterator[str]) -> list[str]:
    """Consume the lines of a fenced block of code, and return them in a fence that none of them can close."""
    code, indent, marks = [], len(fence["indent"]), fence["marks"]
    for line in remaining:
        bare, depth = line.strip(), len(line) - len(line.lstrip(" "))
        if bare.startswith(marks) and not bare.strip(marks[0]) and depth < indent + 4:
            break
        code.append(line[min(depth, indent) :])
    safe_fence = "`" * (1 + max(map(len, re.findall("```+", "\n".join(code))), default=2))
    return [safe_fence + fence["language"], *code, safe_fence]


def _escaped_line(line: str) -> str:
    if "`" not in line:
        return _MARKUP.sub(_escape, line)
    # A renderer splits table rows at "|", and reads link definitions ("]:"), before it looks for code spans. That can
    # break a span apart and make its content live markup, so such a span is escaped like ordinary text.
    span_breakers = ("]:", "|") if "<" in line or "](" in line or "&#" in line else ("]:",)
    pieces, done = [], 0
    for match in _ADDRESS_OR_CODE.finditer(line):
        if (code := match["code"]) and not any(breaker in code for breaker in span_breakers):
            pieces += [_MARKUP.sub(_escape, line[done : match.start()]), code]
            done = match.end()
    return "".join([*pieces, _MARKUP.sub(_escape, line[done:])])


def _escape(sign: re.Match[str]) -> str:
    return _ENTITIES.get(sign[0], f"\\{sign[0]}")
