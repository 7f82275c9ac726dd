"""Parses the text of a user row with the tables of ``templates.py``, to find its kind and what the person typed."""

from __future__ import annotations

import re
from typing import NamedTuple

from .templates import (
    ATTACHMENT_LINES,
    COMMANDS,
    CONTEXT_ENDS,
    CONTEXT_STARTS,
    EDITOR_NOTES,
    PLACEHOLDERS,
    SKILL_PROMPT,
    TEMPLATES,
    TO_DO_HEADER,
    Template,
    UserRowKind,
)
from .threads import split_sender


class UserText(NamedTuple):
    """A user row's parsed text. ``text`` is what remains when the wrappers are removed."""

    kind: UserRowKind
    text: str
    sender: str | None = None
    has_attachment: bool = False
    skill: str | None = None


def _pattern(start: str) -> str:
    """Turn a template's ``start`` into a regular expression."""
    return re.sub("<[a-z]+>", lambda placeholder: PLACEHOLDERS[placeholder[0]], re.escape(start))


_MOST_WRAPPERS = 100  # Bounds the work on one row. It is high because each attachment adds a wrapper.
_STEER_END = "[/OUT-OF-BAND USER MESSAGE]"
_SKILL_WORDS = "The user has provided the following instruction alongside the skill invocation: "
_BUNDLE_WORDS = "\nUser instruction: "
_LINES = r"(?:\n[^\n]+)*"
_TO_DO_LIST = re.compile(
    rf"(?:^|\n){re.escape(TO_DO_HEADER)}\n- \[[^\n]*{_LINES}(?:\n\n\[Skills pruned [^\n]*{_LINES})?"
)
# Each alternative ends in an empty group, so the number of the group that matched identifies the template.
_START = re.compile("|".join(f"{_pattern(template.start)}()" for template in TEMPLATES))
_SKILL = re.compile(_pattern(SKILL_PROMPT))
_ATTACHMENT_LINE = re.compile("|".join(ATTACHMENT_LINES))
_EDITOR_NOTE = re.compile(rf"^(?:{'|'.join(EDITOR_NOTES)})(?:\n|\Z)", re.MULTILINE)
_TRANSCRIPT = re.compile(r'".*?"\n\n(?=\[)', re.DOTALL)
# Any text that Hermes has added to either contains one of these signs or has one of these starts.
_SIGNS_OF_ADDITIONS = ("[", "@image:", *(sign for sign in (*CONTEXT_ENDS, *CONTEXT_STARTS) if "[" not in sign))
_STARTS_WITHOUT_BRACKET = tuple(
    template.start.partition("<")[0] for template in TEMPLATES if not template.start.startswith("[")
)


def _is_plain(text: str) -> bool:
    """Whether Hermes has certainly added nothing to the text. This quick test spares most requests the full parse."""
    return not any(map(text.__contains__, _SIGNS_OF_ADDITIONS)) and not text.lstrip().startswith(
        _STARTS_WITHOUT_BRACKET
    )


def read_user_row(text: str, shared: bool | None = False) -> UserText:
    """Find a user row's kind from its text, and remove the wrappers. ``shared`` is as in ``threads.is_shared``."""
    if _is_plain(text):
        return UserText(UserRowKind.TYPED, text)
    if TO_DO_HEADER in text and (rest := _TO_DO_LIST.sub("", text)) != text and not (text := rest.strip()):
        return UserText(UserRowKind.FILLER, "")
    kind, sender, skill, has_attachment = UserRowKind.TYPED, None, None, False
    # Wrappers nest. For example, a restated request can invoke a skill and quote a message.
    for _ in range(_MOST_WRAPPERS):
        inner = _unwrap(text)
        kind = inner.kind if kind is UserRowKind.TYPED else kind
        has_attachment |= inner.has_attachment
        skill = skill or inner.skill
        if inner.text != text:
            text = inner.text
            continue
        if sender is not None or inner.kind is not UserRowKind.TYPED:
            break
        # Only one name is removed. If more bracketed text follows the name, the person typed it.
        sender, text = split_sender(text, shared)
        if sender is None:
            break
    words = _without_trailing_notes(text) if kind in (UserRowKind.TYPED, UserRowKind.RESTATED) else text
    return UserText(kind, words, sender, has_attachment or words != text, skill)


def request_after_delivery(text: str, shared: bool | None) -> UserText:
    """Extract the request from a row that holds a delivery followed by a request.

    Only a blank line separates the two, so this is a guess. We take the request to begin at the last paragraph that
    starts with a wrapper or a sender's name. If no paragraph does, we take the last paragraph.
    """
    paragraphs = text.rstrip().split("\n\n")[-_MOST_WRAPPERS:]
    for start in range(len(paragraphs) - 1, 0, -1):
        opening = paragraphs[start].lstrip()
        template = _template_of(opening)
        if template is not None and template.kind is UserRowKind.DELIVERY:
            break
        if template is not None or _SKILL.match(opening) or split_sender(opening, shared)[0] is not None:
            return read_user_row("\n\n".join(paragraphs[start:]), shared)
    return read_user_row(paragraphs[-1] if len(paragraphs) > 1 else text, shared)


def _template_of(text: str) -> Template | None:
    found = _START.match(text)
    return found and TEMPLATES[(found.lastindex or 1) - 1]


def _unwrap(whole: str) -> UserText:
    """Remove the outermost wrapper. If there is none, return the text unchanged."""
    text = whole.lstrip()
    if skill := _SKILL.match(text):
        return _skill_as_typed(text[skill.end() :])
    # A gateway puts a voice message's transcript, in quotes, before its notes. Keep the transcript and unwrap the rest.
    if transcript := _TRANSCRIPT.match(text):
        rest = text[transcript.end() :]
        unwrapped_rest = _unwrap(rest)
        if unwrapped_rest.text != rest and (
            unwrapped_rest.has_attachment or unwrapped_rest.text == _without_leading_context(rest)
        ):
            return unwrapped_rest._replace(text=(transcript[0] + unwrapped_rest.text).rstrip())
    template = _template_of(text)
    if template is None:
        return UserText(UserRowKind.TYPED, _command_as_typed(text) or _without_leading_context(whole))
    wrapper = template.wrapper and re.match(template.wrapper, text, re.DOTALL)
    if not wrapper:
        is_note_alone = template.kind is UserRowKind.TYPED and text.rstrip().endswith("]")
        return UserText(template.kind_if_alone if is_note_alone else template.kind, whole)
    inner = text[wrapper.end() :]
    if words := wrapper.groupdict().get("words"):
        inner = f"{words}\n\n{inner}".rstrip()
    if inner.rstrip().endswith(_STEER_END):
        inner = inner.rstrip().removesuffix(_STEER_END).rstrip()
    if template.kind is UserRowKind.TYPED and template.kind_if_alone is not UserRowKind.TYPED and not inner:
        return UserText(template.kind_if_alone, whole)
    return UserText(template.kind, inner, has_attachment=template.kind_if_alone is UserRowKind.TYPED)


def _without_leading_context(text: str) -> str:
    for delimiter in CONTEXT_ENDS:
        context, found, words = text.rpartition(delimiter)
        if found and context:
            return words
    return text


def _without_trailing_notes(text: str) -> str:
    for delimiter in CONTEXT_STARTS:
        text = text.partition(delimiter)[0]
    if "[Attached " in text and (rest := _EDITOR_NOTE.sub("", text)) != text:
        text = rest.strip()
    lines = text.split("\n")
    end = len(lines)
    for index in reversed(range(len(lines))):
        if _ATTACHMENT_LINE.fullmatch(lines[index]):
            end = index
        elif lines[index] not in ("", "[screenshot]"):
            break
    return text if end == len(lines) else "\n".join(lines[:end]).rstrip()


def _command_as_typed(text: str) -> str | None:
    """If the text is the long prompt for a command, return what was typed, such as "/plan a trip"."""
    if text.startswith("[/"):
        for command, pattern in COMMANDS.items():
            if found := re.match(pattern, text, re.DOTALL):
                return f"{command} {found['words'] or ''}".rstrip()
    return None


def _skill_as_typed(text: str) -> UserText:
    """Recover ``/name words`` from the skill's full text, which Hermes stores instead. ``text`` begins at the name."""
    name, _, rest = text.partition('"')
    if rest.startswith((" skill bundle,", " stacked skill bundle,")):
        words = rest.partition("\n\n[Loaded as part of the ")[0].partition(_BUNDLE_WORDS)[2]
    else:
        words = rest.rpartition(_SKILL_WORDS)[2].partition("\n\n[Runtime note:")[0] if _SKILL_WORDS in rest else ""
    skill = name.removeprefix("/").partition(" /")[0].strip() or None  # If several skills were invoked, take the first.
    if template := _template_of(words):  # For a scheduled job that uses skills, the words are the job's own prompt.
        return UserText(template.kind, words, skill=skill)
    return UserText(UserRowKind.TYPED, f"/{name.removeprefix('/')} {words.strip()}".rstrip(), skill=skill)
