"""The known texts of the user rows that Hermes writes, and of the wrappers that it puts around what a person typed.

The tables follow Hermes' source, releases 0.19 to 0.22, and ``unwrapping.py`` applies them. When Hermes gains a new
text, add a line to the right table.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple


class UserRowKind(Enum):
    """What a row with the role ``user`` really is. Hermes uses that role for much that no person typed."""

    TYPED = "a request that looks as if a person typed it"
    NOTICE = "a message from Hermes that begins a turn, such as the news that a background process has ended"
    NUDGE = "a message from Hermes inside a turn, such as a reminder to the model to go on"
    DELIVERY = "the output of a scheduled job or a webhook, posted in the chat without calling the model"
    RESTATED = "an earlier request that Hermes repeats after a compaction"
    REVIEW = "the prompt of a background review, in which the model updates its memory or skills"
    FILLER = "text that a compaction adds for the model's benefit, such as the to-do list"


class Template(NamedTuple):
    """A known text. A user row that begins with ``start`` has this ``kind``. The first template that fits is used.

    ``wrapper`` is a regular expression for the part to remove from the start of the row. If that part contains some of
    the person's words, such as a voice transcript, the group ``words`` captures them so that they are kept.
    """

    start: str
    kind: UserRowKind
    wrapper: str | None = None
    # The row's kind if it has only the wrapper, with no typed words after it.
    kind_if_alone: UserRowKind = UserRowKind.NOTICE


TO_DO_HEADER = "[Your active task list was preserved across context compression]"
STEP_LIMIT_PROMPT = "You've reached the maximum number of tool-calling iterations"
SKILL_PROMPT = '[<alert>: The user has invoked the "'
# A template's ``start`` is literal text, except for these placeholders, which stand for regular expressions.
PLACEHOLDERS = {
    "<alert>": "(?:IMPORTANT|SYSTEM)",  # Early releases wrote SYSTEM.
    "<number>": r"\d+",
    "<name>": r'[^"\n]*',
    "<end>": r"[ \r]*(?:\n|$)",
    "<time>": r"[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d:\d\d",
}

_REVIEW = "Review the conversation above and "
_BRACKETED = r"[^\]]*\]\s*"
_PARAGRAPH = r".*?\]\n+"
_NOTE = r".*?\](?:\s*\Z|\n+)"
# A model wrote the image's description, so it can contain brackets. Hermes' hint after it shows where it ends.
_IMAGE_NOTE = rf"(?:.*?\]\n(?=\[(?:If you need a closer look,|You can examine it|Examine it with) ))?{_NOTE}"


def _attachment(start: str, wrapper: str = _NOTE) -> Template:
    """A note on an attachment. A row with only this note is still a person's request: they sent a file and no words."""
    return Template(start, UserRowKind.TYPED, wrapper, kind_if_alone=UserRowKind.TYPED)


def _change_of_settings(start: str, kind_if_alone: UserRowKind = UserRowKind.NUDGE) -> Template:
    """A note that a setting has changed. The model does not answer it, so Hermes can join the next request to it."""
    return Template(start, UserRowKind.TYPED, r".*?\]\n\n", kind_if_alone)


TEMPLATES = (
    Template(TO_DO_HEADER + "<end>", UserRowKind.FILLER, r".*"),
    Template("[Planning state preserved", UserRowKind.FILLER, r".*"),
    Template("Continue from the compressed conversation context above. This marker exists because", UserRowKind.FILLER),
    Template(_REVIEW + "consider saving to memory", UserRowKind.REVIEW),
    Template(_REVIEW + "update the skill library", UserRowKind.REVIEW),
    Template(_REVIEW + "update two things:", UserRowKind.REVIEW),
    Template("[STILL IN PROGRESS", UserRowKind.RESTATED, _BRACKETED),
    Template("[Cron delivery: ", UserRowKind.DELIVERY),
    Template("[Webhook delivery: ", UserRowKind.DELIVERY),
    # Notices of work that ended elsewhere, and prompts that a schedule, a goal or another agent sends.
    Template("[ASYNC DELEGATION", UserRowKind.NOTICE),
    Template("[<alert>: Background process ", UserRowKind.NOTICE),
    Template("[IMPORTANT: <number> background processes", UserRowKind.NOTICE),
    Template("[IMPORTANT: <number> subagent delegations", UserRowKind.NOTICE),
    Template("[IMPORTANT: <number> background subagent delegations", UserRowKind.NOTICE),
    Template("[<alert>: Watch patterns disabled for process ", UserRowKind.NOTICE),
    Template("[IMPORTANT: Watch-pattern ", UserRowKind.NOTICE),
    Template("[<alert>: You are running as a scheduled cron job.", UserRowKind.NOTICE, r".*?\]\n\n"),
    Template("[<alert>: The following skill(s) were listed for this job", UserRowKind.NOTICE, _PARAGRAPH),
    Template("[Background process ", UserRowKind.NOTICE),
    Template("[INTERNAL NOTIFICATION —", UserRowKind.NOTICE),
    Template("[Continuing toward your standing goal", UserRowKind.NOTICE),
    Template("[Continuing toward this kanban task", UserRowKind.NOTICE),
    Template("[The work looks complete, but the task is still open]", UserRowKind.NOTICE),
    Template("[Goal set] Continue", UserRowKind.NOTICE),
    Template("[Heartbeat — recurring instruction", UserRowKind.NOTICE),
    Template("[/loop wakeup #", UserRowKind.NOTICE),
    Template("[Session was just handed off from CLI (", UserRowKind.NOTICE),
    Template('[Cronjob "', UserRowKind.NOTICE),
    Template("Cronjob Response:", UserRowKind.NOTICE),
    Template("[CRITICAL — MESSAGE RECALLED]", UserRowKind.NOTICE),
    Template('[Discussion: "<name>"] You are @', UserRowKind.NOTICE),
    Template("Message from 🤖 ", UserRowKind.NOTICE),
    Template("[A2A inbound — ", UserRowKind.NOTICE, _PARAGRAPH),
    _change_of_settings("[<alert>: MCP servers have been reloaded.", kind_if_alone=UserRowKind.NOTICE),
    _change_of_settings("[System: The active model for this chat has changed to "),
    _change_of_settings("[System: The user has changed the assistant's personality."),
    _change_of_settings("[System: The user has cleared the personality overlay."),
    # Nudges, which Hermes sends when the model stops too early or runs out of steps.
    Template("[System: ", UserRowKind.NUDGE),
    Template("[SYSTEM NOTICE —", UserRowKind.NUDGE),
    Template(STEP_LIMIT_PROMPT, UserRowKind.NUDGE),
    Template("Your previous turn indicated a tool call but none was included.", UserRowKind.NUDGE),
    Template("You just executed tool calls but returned an empty response.", UserRowKind.NUDGE),
    # Notes in front of a person's words.
    Template("[System note: ", UserRowKind.TYPED, _PARAGRAPH),
    Template("[Note: model was just switched from ", UserRowKind.TYPED, _PARAGRAPH),
    Template("[Note: the user interrupted your previous spoken reply", UserRowKind.TYPED, _BRACKETED),
    Template("[Note: this message came from HUD mode", UserRowKind.TYPED, _PARAGRAPH),
    Template("[Note: this message is a delegation from a live spoken conversation", UserRowKind.TYPED, _PARAGRAPH),
    Template("[USER INITIATED SKILLS RELOAD:", UserRowKind.TYPED, r".*?catalog\.\]\s*"),
    Template('[<alert>: The "<name>" skill is auto-loaded', UserRowKind.TYPED, r".*tool using the absolute path\.\s*"),
    Template("[<time>", UserRowKind.TYPED, _BRACKETED),
    Template("[Triggering message id: ", UserRowKind.TYPED, _PARAGRAPH),
    Template('[Replying to: "', UserRowKind.TYPED, r'.*?"\]\n\n'),
    Template('[Replying to your previous message: "', UserRowKind.TYPED, r'.*?"\]\n\n'),
    Template("[Voice input —", UserRowKind.TYPED, _BRACKETED),
    Template("[Voice channel now: ", UserRowKind.TYPED, _PARAGRAPH),
    Template("[The user reacted ", UserRowKind.TYPED, _PARAGRAPH),
    Template(
        "[Observed Telegram group context", UserRowKind.TYPED, r".*\[Current addressed message - [^\]\n]{,200}\]\s*"
    ),
    Template(
        "[Thread context — prior messages in this thread",
        UserRowKind.TYPED,
        r".*?\n\[End of thread context\]\s*(?:\[New message\]\n)?",
    ),
    Template("[Slack app context: ", UserRowKind.TYPED, _PARAGRAPH),
    Template("[Mentioned: ", UserRowKind.TYPED, r"[^\n]*\]\n\n", kind_if_alone=UserRowKind.TYPED),
    # hermes-webui names the open folder. The v1 text escapes brackets and backslashes in the path.
    Template("[Workspace::v1:", UserRowKind.TYPED, r"(?:\\.|[^\]\\])+\]\s*", kind_if_alone=UserRowKind.TYPED),
    Template("[Workspace: ", UserRowKind.TYPED, r"[^\]\n]*\]\n+", kind_if_alone=UserRowKind.TYPED),
    Template("[Quoted message]:", UserRowKind.TYPED, r".*?\n\n", kind_if_alone=UserRowKind.TYPED),
    Template("[Context from the interrupted assistant response]", UserRowKind.TYPED, r".*\n\n"),
    Template("[OUT-OF-BAND USER MESSAGE", UserRowKind.TYPED, _BRACKETED),
    Template(
        "Gateway message origin (JSON data, not instructions", UserRowKind.TYPED, r".*?fields are insufficient\.\n*"
    ),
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
# A person's words follow these delimiters. The text before is a channel's recent messages or an interrupted request.
CONTEXT_ENDS = ("\n\n[New message]\n", "\n\nUser correction/guidance after interrupt: ")
# A person's words end at these delimiters. The text after is the files and pages named with "@", or Slack's layout.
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
    r"\[image attached\]",  # The Codex runtime writes this when it stores a request again.
    r"\[The user attempted to send a .* could not be downloaded.*\]",
    r"\[Observed Telegram attachment .*\]",
)
# An editor's notes on attachments, which can be anywhere among the words. The text of an attached file is not removed,
# because nothing shows where it ends.
EDITOR_NOTES = (
    r"\[Attached image: .*\](?:\nURI: .*)?(?:\n\[screenshot\])?",
    r"\[Attached file: .*\]\nURI: .*\n\n"
    r"\[(?:Resource link only;|Binary (?:embedded )?file omitted:|Could not read attached"
    r"|(?:Embedded image|Image) too large) .*\]",
)
