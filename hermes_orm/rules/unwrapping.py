"""Reading a user row's text by the tables of ``forms.py``: what kind of row it is, and which words are its own."""

from __future__ import annotations

import re
from typing import NamedTuple

from .forms import (
    ATTACHMENT_LINES,
    COMMANDS,
    CONTEXT_ENDS,
    CONTEXT_STARTS,
    EDITOR_NOTES,
    FORMS,
    PLACEHOLDERS,
    SKILL,
    TO_DO,
    Form,
    Kind,
)
from .threads import split_sender


class Said(NamedTuple):
    kind: Kind
    text: str
    sender: str | None = None
    has_attachment: bool = False
    skill: str | None = None


def _pattern(start: str) -> str:
    return re.sub("<[a-z]+>", lambda placeholder: PLACEHOLDERS[placeholder[0]], re.escape(start))


_MOST_WRAPPERS = 100  # Each attachment has one.
_STEER_END = "[/OUT-OF-BAND USER MESSAGE]"
_SKILL_WORDS = "The user has provided the following instruction alongside the skill invocation: "
_BUNDLE_WORDS = "\nUser instruction: "
_LINES = r"(?:\n[^\n]+)*"
_TO_DO_LIST = re.compile(rf"(?:^|\n){re.escape(TO_DO)}\n- \[[^\n]*{_LINES}(?:\n\n\[Skills pruned [^\n]*{_LINES})?")
_START = re.compile("|".join(f"{_pattern(form.start)}()" for form in FORMS))
_SKILL = re.compile(_pattern(SKILL))
_ATTACHMENT_LINE = re.compile("|".join(ATTACHMENT_LINES))
_EDITOR_NOTE = re.compile(rf"^(?:{'|'.join(EDITOR_NOTES)})(?:\n|\Z)", re.MULTILINE)
_TRANSCRIPT = re.compile(r'".*?"\n\n(?=\[)', re.DOTALL)
# Every other form, and everything that Hermes puts after the words, has a bracket.
_SIGNS = ("[", "@image:", *(sign for sign in (*CONTEXT_ENDS, *CONTEXT_STARTS) if "[" not in sign))
_BARE_STARTS = tuple(form.start.partition("<")[0] for form in FORMS if not form.start.startswith("["))


def is_plain(text: str) -> bool:
    """A quick test that most requests pass: Hermes has added nothing to this one."""
    return not any(map(text.__contains__, _SIGNS)) and not text.lstrip().startswith(_BARE_STARTS)


def read_user_row(text: str, shared: bool | None = False) -> Said:
    """Say what kind of row has this text, and give the text without what Hermes attached to it."""
    if is_plain(text):
        return Said(Kind.TYPED, text)
    if TO_DO in text and (rest := _TO_DO_LIST.sub("", text)) != text and not (text := rest.strip()):
        return Said(Kind.FILLER, "")
    kind, sender, skill, has_attachment = Kind.TYPED, None, None, False
    for _ in range(_MOST_WRAPPERS):  # Wrappers nest: a restated request can be a skill, sent as a reply.
        inner = _unwrap(text)
        kind = inner.kind if kind is Kind.TYPED else kind
        has_attachment |= inner.has_attachment
        skill = skill or inner.skill
        if inner.text != text:
            text = inner.text
            continue
        if sender is not None or inner.kind is not Kind.TYPED:
            break
        sender, text = split_sender(text, shared)  # Only once: a bracket after the name is the person's own.
        if sender is None:
            break
    words = _without_appendix(text) if kind in (Kind.TYPED, Kind.RESTATED) else text
    return Said(kind, words, sender, has_attachment or words != text, skill)


def request_after_delivery(text: str, shared: bool | None) -> Said:
    """Read the request that Hermes has joined to a delivery. Only a blank line parts them, so it is a guess.

    It begins at the last paragraph that opens with a note or a sender's name; without one, it is the last paragraph.
    """
    paragraphs = text.rstrip().split("\n\n")[-_MOST_WRAPPERS:]
    for start in range(len(paragraphs) - 1, 0, -1):
        opening = paragraphs[start].lstrip()
        form = _form_of(opening)
        if form is not None and form.kind is Kind.DELIVERY:
            break
        if form is not None or _SKILL.match(opening) or split_sender(opening, shared)[0] is not None:
            return read_user_row("\n\n".join(paragraphs[start:]), shared)
    return read_user_row(paragraphs[-1] if len(paragraphs) > 1 else text, shared)


def _form_of(text: str) -> Form | None:
    found = _START.match(text)
    return found and FORMS[(found.lastindex or 1) - 1]


def _unwrap(whole: str) -> Said:
    """Take off the outermost wrapper. Without one, the text comes back as it was."""
    text = whole.lstrip()
    if skill := _SKILL.match(text):
        return _skill_as_typed(text[skill.end() :])
    if spoken := _TRANSCRIPT.match(text):  # A gateway puts what was said in a voice message before its other notes.
        rest = text[spoken.end() :]
        behind = _unwrap(rest)
        if behind.text != rest and (behind.has_attachment or behind.text == _without_context(rest)):
            return behind._replace(text=(spoken[0] + behind.text).rstrip())
    form = _form_of(text)
    if form is None:
        return Said(Kind.TYPED, _command_as_typed(text) or _without_context(whole))
    wrapper = form.wrapper and re.match(form.wrapper, text, re.DOTALL)
    if not wrapper:
        is_note_alone = form.kind is Kind.TYPED and text.rstrip().endswith("]")
        return Said(form.alone if is_note_alone else form.kind, whole)
    inner = text[wrapper.end() :]
    if words := wrapper.groupdict().get("words"):
        inner = f"{words}\n\n{inner}".rstrip()
    if inner.rstrip().endswith(_STEER_END):
        inner = inner.rstrip().removesuffix(_STEER_END).rstrip()
    if form.kind is Kind.TYPED and form.alone is not Kind.TYPED and not inner:
        return Said(form.alone, whole)
    return Said(form.kind, inner, has_attachment=form.alone is Kind.TYPED)


def _without_context(text: str) -> str:
    for delimiter in CONTEXT_ENDS:
        context, found, words = text.rpartition(delimiter)
        if found and context:
            return words
    return text


def _without_appendix(text: str) -> str:
    for delimiter in CONTEXT_STARTS:
        text = text.partition(delimiter)[0]
    if "[Attached " in text and (rest := _EDITOR_NOTE.sub("", text)) != text:
        text = rest.strip()
    lines = text.split("\n")
    end = len(lines)
    for place in reversed(range(len(lines))):
        if _ATTACHMENT_LINE.fullmatch(lines[place]):
            end = place
        elif lines[place] not in ("", "[screenshot]"):
            break
    return text if end == len(lines) else "\n".join(lines[:end]).rstrip()


def _command_as_typed(text: str) -> str | None:
    if text.startswith("[/"):
        for command, pattern in COMMANDS.items():
            if found := re.match(pattern, text, re.DOTALL):
                return f"{command} {found['words'] or ''}".rstrip()
    return None


def _skill_as_typed(text: str) -> Said:
    """Hermes replaces ``/name words`` with the whole text of the skill. Give back the command."""
    name, _, rest = text.partition('"')
    if rest.startswith((" skill bundle,", " stacked skill bundle,")):
        words = rest.partition("\n\n[Loaded as part of the ")[0].partition(_BUNDLE_WORDS)[2]
    else:
        words = rest.rpartition(_SKILL_WORDS)[2].partition("\n\n[Runtime note:")[0] if _SKILL_WORDS in rest else ""
    skill = name.removeprefix("/").partition(" /")[0].strip() or None  # Of several stacked skills, the first.
    if form := _form_of(words):  # A job that has skills puts its own prompt in the place of the words.
        return Said(form.kind, words, skill=skill)
    return Said(Kind.TYPED, f"/{name.removeprefix('/')} {words.strip()}".rstrip(), skill=skill)
