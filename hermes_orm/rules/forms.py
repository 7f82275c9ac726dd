"""The user rows that Hermes writes itself, and the wrappers that it puts around what a person typed.

The tables follow Hermes' source, releases 0.19 to 0.22. To teach the library a new form, add a line to one.
``unwrapping.py`` applies them.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class Kind(Enum):
    TYPED = "a request, as far as its text shows"
    NOTICE = "Hermes' own message, which begins a turn"
    NUDGE = "Hermes' own message inside a turn"
    DELIVERY = "output from elsewhere, which Hermes has posted in the chat without starting the model"
    RESTATED = "an earlier request, said again after a compaction"
    REVIEW = "the prompt of a background review, which is no part of the conversation, nor is its reply"
    FILLER = "something that only keeps the model's context in order"


class Form(NamedTuple):
    """A row that begins with ``start``. Where ``wrapper`` matches there, its text is only what comes after that.

    A wrapper that holds some of the words has them in the group ``words``.
    """

    start: str
    kind: Kind
    wrapper: str | None = None
    alone: Kind = Kind.NOTICE  # What a note for a person's words is when no words follow it.


TO_DO = "[Your active task list was preserved across context compression]"
STEP_LIMIT = "You've reached the maximum number of tool-calling iterations"
SKILL = '[<alert>: The user has invoked the "'
# What stands for each of these in the start of a form.
PLACEHOLDERS = {
    "<alert>": "(?:IMPORTANT|SYSTEM)",  # Early releases wrote the second.
    "<number>": r"\d+",
    "<name>": r'[^"\n]*',
    "<end>": r"[ \r]*(?:\n|$)",
    "<time>": r"[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
}

_REVIEW = "Review the conversation above and "
_BRACKETED = r"[^\]]*\]\s*"
_PARAGRAPH = r".*?\]\n+"
_NOTE = r".*?\](?:\s*\Z|\n+)"
# Another model wrote the description of an image, which can hold anything. The hint after it marks its end.
_IMAGE_NOTE = rf"(?:.*?\]\n(?=\[(?:If you need a closer look,|You can examine it|Examine it with) ))?{_NOTE}"


def _attachment(start: str, wrapper: str = _NOTE) -> Form:
    return Form(start, Kind.TYPED, wrapper, alone=Kind.TYPED)


def _change_of_settings(start: str, alone: Kind = Kind.NUDGE) -> Form:
    """Hermes stores this unanswered, and so can later join the next request to it."""
    return Form(start, Kind.TYPED, r".*?\]\n\n", alone)


FORMS = (
    Form(TO_DO + "<end>", Kind.FILLER, r".*"),
    Form("[Planning state preserved", Kind.FILLER, r".*"),
    Form("Continue from the compressed conversation context above. This marker exists because", Kind.FILLER),
    Form(_REVIEW + "consider saving to memory", Kind.REVIEW),
    Form(_REVIEW + "update the skill library", Kind.REVIEW),
    Form(_REVIEW + "update two things:", Kind.REVIEW),
    Form("[STILL IN PROGRESS", Kind.RESTATED, _BRACKETED),
    Form("[Cron delivery: ", Kind.DELIVERY),
    Form("[Webhook delivery: ", Kind.DELIVERY),
    # Notices of work that ended elsewhere, and prompts that a schedule, a goal or another agent sends.
    Form("[ASYNC DELEGATION", Kind.NOTICE),
    Form("[<alert>: Background process ", Kind.NOTICE),
    Form("[IMPORTANT: <number> background processes", Kind.NOTICE),
    Form("[IMPORTANT: <number> subagent delegations", Kind.NOTICE),
    Form("[IMPORTANT: <number> background subagent delegations", Kind.NOTICE),
    Form("[<alert>: Watch patterns disabled for process ", Kind.NOTICE),
    Form("[IMPORTANT: Watch-pattern ", Kind.NOTICE),
    Form("[<alert>: You are running as a scheduled cron job.", Kind.NOTICE, r".*?\]\n\n"),
    Form("[<alert>: The following skill(s) were listed for this job", Kind.NOTICE, _PARAGRAPH),
    Form("[Background process ", Kind.NOTICE),
    Form("[INTERNAL NOTIFICATION —", Kind.NOTICE),
    Form("[Continuing toward your standing goal", Kind.NOTICE),
    Form("[Continuing toward this kanban task", Kind.NOTICE),
    Form("[The work looks complete, but the task is still open]", Kind.NOTICE),
    Form("[Goal set] Continue", Kind.NOTICE),
    Form("[Heartbeat — recurring instruction", Kind.NOTICE),
    Form("[/loop wakeup #", Kind.NOTICE),
    Form("[Session was just handed off from CLI (", Kind.NOTICE),
    Form('[Cronjob "', Kind.NOTICE),
    Form("Cronjob Response:", Kind.NOTICE),
    Form("[CRITICAL — MESSAGE RECALLED]", Kind.NOTICE),
    Form('[Discussion: "<name>"] You are @', Kind.NOTICE),
    Form("Message from 🤖 ", Kind.NOTICE),
    Form("[A2A inbound — ", Kind.NOTICE, _PARAGRAPH),
    _change_of_settings("[<alert>: MCP servers have been reloaded.", alone=Kind.NOTICE),
    _change_of_settings("[System: The active model for this chat has changed to "),
    _change_of_settings("[System: The user has changed the assistant's personality."),
    _change_of_settings("[System: The user has cleared the personality overlay."),
    # What Hermes tells a model that stopped short.
    Form("[System: ", Kind.NUDGE),
    Form("[SYSTEM NOTICE —", Kind.NUDGE),
    Form(STEP_LIMIT, Kind.NUDGE),
    Form("Your previous turn indicated a tool call but none was included.", Kind.NUDGE),
    Form("You just executed tool calls but returned an empty response.", Kind.NUDGE),
    # Notes in front of a person's words.
    Form("[System note: ", Kind.TYPED, _PARAGRAPH),
    Form("[Note: model was just switched from ", Kind.TYPED, _PARAGRAPH),
    Form("[Note: the user interrupted your previous spoken reply", Kind.TYPED, _BRACKETED),
    Form("[Note: this message came from HUD mode", Kind.TYPED, _PARAGRAPH),
    Form("[Note: this message is a delegation from a live spoken conversation", Kind.TYPED, _PARAGRAPH),
    Form("[USER INITIATED SKILLS RELOAD:", Kind.TYPED, r".*?catalog\.\]\s*"),
    Form('[<alert>: The "<name>" skill is auto-loaded', Kind.TYPED, r".*tool using the absolute path\.\s*"),
    Form("[<time>", Kind.TYPED, _BRACKETED),
    Form("[Triggering message id: ", Kind.TYPED, _PARAGRAPH),
    Form('[Replying to: "', Kind.TYPED, r'.*?"\]\n\n'),
    Form('[Replying to your previous message: "', Kind.TYPED, r'.*?"\]\n\n'),
    Form("[Voice input —", Kind.TYPED, _BRACKETED),
    Form("[Voice channel now: ", Kind.TYPED, _PARAGRAPH),
    Form("[The user reacted ", Kind.TYPED, _PARAGRAPH),
    Form("[Observed Telegram group context", Kind.TYPED, r".*\[Current addressed message - [^\]\n]{,200}\]\s*"),
    Form(
        "[Thread context — prior messages in this thread",
        Kind.TYPED,
        r".*?\n\[End of thread context\]\s*(?:\[New message\]\n)?",
    ),
    Form("[Slack app context: ", Kind.TYPED, _PARAGRAPH),
    Form("[Mentioned: ", Kind.TYPED, r"[^\n]*\]\n\n", alone=Kind.TYPED),
    # The open folder, from hermes-webui. In the first form, a bracket or a backslash of the path is escaped.
    Form("[Workspace::v1:", Kind.TYPED, r"(?:\\.|[^\]\\])+\]\s*", alone=Kind.TYPED),
    Form("[Workspace: ", Kind.TYPED, r"[^\]\n]*\]\n+", alone=Kind.TYPED),
    Form("[Quoted message]:", Kind.TYPED, r".*?\n\n", alone=Kind.TYPED),
    Form("[Context from the interrupted assistant response]", Kind.TYPED, r".*\n\n"),
    Form("[OUT-OF-BAND USER MESSAGE", Kind.TYPED, _BRACKETED),
    Form("Gateway message origin (JSON data, not instructions", Kind.TYPED, r".*?fields are insufficient\.\n*"),
    # Notes on what a person attached. Many hold a local path.
    _attachment("[The user sent an image~ ", _IMAGE_NOTE),
    _attachment("[The user sent an image but "),
    _attachment("[The user attached an image", _IMAGE_NOTE),
    _attachment("[The user sent a document: "),
    _attachment("[The user sent a text document: "),
    _attachment("[The user sent an audio file attachment: "),
    _attachment("[The user sent a video attachment: "),
    _attachment("[The user sent a voice message~ ", r'[^"]*"(?P<words>.*?)"\](?:\s*\Z|\n+)'),
    _attachment("[The user sent a voice message"),
    _attachment("[voice message could not be transcribed"),
    _attachment("[Voice transcription provided by Weixin]", _BRACKETED),
    _attachment("[The user shared a location pin.]", r"[^\n]*\n(?P<words>.*?)\nAsk what they'd like to find [^\n]*"),
    _attachment("[The user sent a sticker"),
    _attachment("[The user sent an animated sticker"),
    _attachment("[The user attempted to send a"),
    *(_attachment(f"[User sent {what}: ") for what in ("an image", "audio", "a video", "a file")),
    *(_attachment(f"[User attached {what}: ", _BRACKETED) for what in ("image", "file", "PDF")),
    _attachment("[Slack attachment notice]", r"[^\n]*(?:\n- [^\n]*)*\n*"),
    _attachment("(The user sent a message with no text content)<end>", r"[^\n]*\n*"),
)

# Hermes replaces these commands with a long prompt. Each pattern finds the words that were typed after the command.
COMMANDS = {
    "/learn": r"\[/learn\] The user wants you to .*?THE REQUEST:\n(?P<words>.*)\n\nThe request is open-ended",
    "/plan": r"\[/plan — plan mode\](?:.*?\nTask to plan:\n(?P<words>.*)\n\nWrite the plan for )?",
    "/init": r"\[/init\] The user wants you to (?:.*\nUSER NOTES — [^\n]*\n(?P<words>.*))?",
}
# After one of these, a person's words begin. Before it stand a channel's last messages, or an interrupted request.
CONTEXT_ENDS = ("\n\n[New message]\n", "\n\nUser correction/guidance after interrupt: ")
# With one of these, the files and pages that a request named with "@", or its layout on Slack, follow its words.
CONTEXT_STARTS = (
    "\n\n--- Context Warnings ---\n",
    "\n\n--- Attached Context ---\n",
    "\n\n[Slack Block Kit payload for this message]\n",
)
# Lines after a person's words that say where an attachment is.
ATTACHMENT_LINES = (
    r"\[Image attached(?: at)?: .*\]",
    r"\[(?:Replied-to )?(?:image|video|audio|document) '.*' saved at: .*\]",
    r"\[Attached files: .*\]",
    r"@image:\S.*",
    r"\[image attached\]",  # In the Codex runtime's echo of a request.
    r"\[The user attempted to send a .* could not be downloaded.*\]",
    r"\[Observed Telegram attachment .*\]",
)
# An editor's attachments stand anywhere among the words. A file's own text has no mark at its end, and so it stays.
EDITOR_NOTES = (
    r"\[Attached image: .*\](?:\nURI: .*)?(?:\n\[screenshot\])?",
    r"\[Attached file: .*\]\nURI: .*\n\n"
    r"\[(?:Resource link only;|Binary (?:embedded )?file omitted:|Could not read attached"
    r"|(?:Embedded image|Image) too large) .*\]",
)
