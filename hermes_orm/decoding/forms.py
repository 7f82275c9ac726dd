"""The user rows that Hermes writes itself, and the wrappers that it puts around what a person typed.

The table follows Hermes' source, releases 0.19 to 0.22. To teach the library a new form, add a line to it.
"""

from __future__ import annotations

import re
from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    TYPED = "a request, as far as its text shows"
    NOTICE = "Hermes' own message, which begins a turn"
    NUDGE = "Hermes' own message inside a turn"
    RESTATED = "an earlier request, said again after a compaction"
    REVIEW = "the prompt of a background review, which is no part of the conversation, nor is its reply"
    FILLER = "something that only keeps the model's context in order"


class Form(NamedTuple):
    """A row that begins with ``start``. Where ``wrapper`` matches there, its text is only what comes after that."""

    start: str
    kind: Kind
    wrapper: str | None = None


class Said(NamedTuple):
    kind: Kind
    text: str


_TO_DO = "[Your active task list was preserved across context compression]"
_SKILL = '[IMPORTANT: The user has invoked the "'
_REVIEW = "Review the conversation above and "
_BRACKETED = r"[^\]]*\]\s*"
_PARAGRAPH = r".*?\]\n+"

FORMS = (
    Form(_TO_DO + "<end>", Kind.FILLER, r".*"),
    Form("[Planning state preserved", Kind.FILLER, r".*"),
    Form("Continue from the compressed conversation context above. This marker exists because", Kind.FILLER),
    Form(_REVIEW + "consider saving to memory", Kind.REVIEW),
    Form(_REVIEW + "update the skill library", Kind.REVIEW),
    Form(_REVIEW + "update two things:", Kind.REVIEW),
    Form("[STILL IN PROGRESS", Kind.RESTATED, _BRACKETED),
    # Notices of work that ended elsewhere, and prompts that a schedule or a goal sends.
    Form("[ASYNC DELEGATION", Kind.NOTICE),
    Form("[IMPORTANT: Background process ", Kind.NOTICE),
    Form("[IMPORTANT: <number> background processes", Kind.NOTICE),
    Form("[IMPORTANT: <number> subagent delegations", Kind.NOTICE),
    Form("[IMPORTANT: MCP servers have been reloaded.", Kind.NOTICE),
    Form("[IMPORTANT: You are running as a scheduled cron job.", Kind.NOTICE, r".*?\]\n\n"),
    Form("[Background process ", Kind.NOTICE),
    Form("[INTERNAL NOTIFICATION —", Kind.NOTICE),
    Form("[Continuing toward your standing goal", Kind.NOTICE),
    Form("[Continuing toward this kanban task", Kind.NOTICE),
    Form("[The work looks complete, but the task is still open]", Kind.NOTICE),
    Form("[Goal set] Continue", Kind.NOTICE),
    Form("[Heartbeat — recurring instruction", Kind.NOTICE),
    Form("[/loop wakeup #", Kind.NOTICE),
    Form("[Session was just handed off from CLI (", Kind.NOTICE),
    Form("[Cron delivery: ", Kind.NOTICE),
    Form('[Cronjob "', Kind.NOTICE),
    Form("Cronjob Response:", Kind.NOTICE),
    Form("[Webhook delivery: ", Kind.NOTICE),
    Form("[CRITICAL — MESSAGE RECALLED]", Kind.NOTICE),
    # What Hermes tells a model that stopped short.
    Form("[System: ", Kind.NUDGE),
    Form("[SYSTEM NOTICE —", Kind.NUDGE),
    Form("You've reached the maximum number of tool-calling iterations", Kind.NUDGE),
    Form("Your previous turn indicated a tool call but none was included.", Kind.NUDGE),
    Form("You just executed tool calls but returned an empty response.", Kind.NUDGE),
    # Notes in front of a person's words. With no words after it, a note is a notice.
    Form("[System note: ", Kind.TYPED, _PARAGRAPH),
    Form("[Note: model was just switched from ", Kind.TYPED, _PARAGRAPH),
    Form("[Note: the user interrupted your previous spoken reply", Kind.TYPED, _BRACKETED),
    Form("[Note: this message came from HUD mode", Kind.TYPED, _PARAGRAPH),
    Form("[USER INITIATED SKILLS RELOAD:", Kind.TYPED, r".*?catalog\.\]\s*"),
    Form('[IMPORTANT: The "<name>" skill is auto-loaded', Kind.TYPED, r".*tool using the absolute path\.\s*"),
    Form("[Triggering message id: ", Kind.TYPED, _PARAGRAPH),
    Form('[Replying to: "', Kind.TYPED, r'.*?"\]\n\n'),
    Form('[Replying to your previous message: "', Kind.TYPED, r'.*?"\]\n\n'),
    Form("[Voice input —", Kind.TYPED, _BRACKETED),
    Form("[The user reacted ", Kind.TYPED, _PARAGRAPH),
    Form("[Observed Telegram group context", Kind.TYPED, r".*\[Current addressed message - [^\]\n]{,200}\]\s*"),
    Form("[Context from the interrupted assistant response]", Kind.TYPED, r".*\n\n"),
    Form("[OUT-OF-BAND USER MESSAGE", Kind.TYPED, _BRACKETED),
)
# From schema 23 a column marks some rows, whatever their text.
DISPLAY_KINDS = {
    "async_delegation_complete": Kind.NOTICE,
    "process_complete": Kind.NOTICE,
    "internal_notification": Kind.NOTICE,
    "auto_continue": Kind.NOTICE,
    "model_switch": Kind.NUDGE,
    "personality_switch": Kind.NUDGE,
}

INTERRUPTED = "Operation interrupted"  # With this, Hermes itself closes a turn that a person cut short.

_MOST_WRAPPERS = 20
_CHANNEL_END = "\n\n[New message]\n"
_STEER_END = "[/OUT-OF-BAND USER MESSAGE]"
_SKILL_WORDS = "The user has provided the following instruction alongside the skill invocation: "
_BUNDLE_WORDS = "\nUser instruction: "
_LINES = r"(?:\n[^\n]+)*"
_TO_DO_LIST = re.compile(rf"(?:^|\n){re.escape(_TO_DO)}\n- \[[^\n]*{_LINES}(?:\n\n\[Skills pruned [^\n]*{_LINES})?")
_START = re.compile(
    "|".join(f"({re.escape(form.start)})" for form in FORMS)
    .replace("<number>", r"\d+")
    .replace("<name>", r'[^"\n]*')
    .replace("<end>", r"[ \r]*(?:\n|$)")
)


def read_user_row(text: str) -> Said:
    """Say what kind of row has this text, and give the text without what Hermes attached to it."""
    if "[" not in text and not _START.match(text):
        return Said(Kind.TYPED, text)
    if _TO_DO in text and (rest := _TO_DO_LIST.sub("", text)) != text and not (text := rest.strip()):
        return Said(Kind.FILLER, "")
    kind = Kind.TYPED
    for _ in range(_MOST_WRAPPERS):  # Wrappers nest: a restated request can be a skill, sent as a reply.
        found, inner = _unwrap(text)
        kind = found if kind is Kind.TYPED else kind
        if inner == text:
            break
        text = inner
    return Said(kind, text)


def _unwrap(text: str) -> Said:
    if text.startswith(_SKILL):
        return _skill_as_typed(text)
    start = _START.match(text)
    if start is None:
        context, found, words = text.rpartition(_CHANNEL_END)
        return Said(Kind.TYPED, words if found and context else text)
    form = FORMS[(start.lastindex or 1) - 1]
    if form.wrapper is None:
        return Said(form.kind, text)
    wrapper = re.match(form.wrapper, text, re.DOTALL)
    inner = text[wrapper.end() :] if wrapper else text
    if inner.endswith(_STEER_END):
        inner = inner.removesuffix(_STEER_END).rstrip()
    if form.kind is Kind.TYPED and (not inner or (wrapper is None and text.rstrip().endswith("]"))):
        return Said(Kind.NOTICE, text)
    return Said(form.kind, inner)


def _skill_as_typed(text: str) -> Said:
    """Hermes replaces ``/name words`` with the whole text of the skill. Give back the command."""
    name, _, rest = text.removeprefix(_SKILL).partition('"')
    if rest.startswith(" skill bundle,"):
        words = rest.partition("\n\n[Loaded as part of the ")[0].partition(_BUNDLE_WORDS)[2]
    else:
        words = rest.rpartition(_SKILL_WORDS)[2].partition("\n\n[Runtime note:")[0] if _SKILL_WORDS in rest else ""
    if start := _START.match(words):  # A job that has skills puts its own prompt in the place of the words.
        return Said(FORMS[(start.lastindex or 1) - 1].kind, words)
    return Said(Kind.TYPED, f"/{name.removeprefix('/')} {words.strip()}".rstrip())
