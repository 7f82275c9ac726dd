"""Conversations as one Markdown document, to be read as plain text or rendered."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from datetime import date, datetime
from pathlib import Path

from ..rules.cells import JsonObject, json_object, to_json
from .markdown_text import label, quoted, verbatim

_SPEAKERS = {"person": "Person", "model": "Model", "hermes": "Hermes"}
_ATTACHMENTS = ("image", "audio", "video", "file", "document")


def write_markdown(conversations: Iterable[JsonObject], path: Path) -> int:
    """Write each record of ``transcripts`` as it comes, and return how many there were."""
    count = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        separator = ""
        for conversation in conversations:
            for block in _blocks(conversation):
                file.writelines((separator, block, "\n"))
                separator = "\n"
            count += 1
    return count


def _blocks(conversation: JsonObject) -> Iterator[str]:
    yield f"# {label(conversation['title'] or '') or 'Untitled conversation'}"
    started = conversation["started"]
    facts = [f"Session {label(conversation['id'])}", label(conversation["source"] or "")]
    if started:
        facts.append(f"{started.date()} {started:%H:%M} {label(started.tzname())}")
    yield " · ".join(filter(None, facts))
    day, speaker = started.date() if started else None, None
    for message in conversation["messages"]:
        author, text = message["author"], _text_of(message.get("content"))
        if author == "tool":
            yield from _result(message, text)
            continue
        # Tool calls in a row, with no text between them, stay under one heading.
        if text or author != speaker:
            sent = message.get("sent")
            if sent and started:
                sent = sent.astimezone(started.tzinfo)
            name = f" ({label(message['sender'])})" if author == "person" and message.get("sender") else ""
            yield f"## {_SPEAKERS[author]}{name}{_time_of(sent, day)}"
            day, speaker = sent.date() if sent else day, author
        if text:
            yield quoted(text)
        elif message.get("content") is None and not message.get("tool_calls"):
            yield "(no text is stored)"
        for call in message.get("tool_calls") or ():
            yield from _call(call["function"])


def _time_of(sent: datetime | None, day: date | None) -> str:
    if sent is None:
        return ""
    return f" · {sent:%H:%M}" if sent.date() == day else f" · {sent.date()} {sent:%H:%M}"


def _text_of(content: str | list[JsonObject] | None) -> str:
    text = "\n\n".join(map(_part_text, content)) if isinstance(content, list) else content or ""
    return text if text.strip() else ""


def _part_text(part: JsonObject) -> str:
    if isinstance(text := part.get("text"), str):
        return text
    kind = str(part.get("type"))
    return f"[{next((name for name in _ATTACHMENTS if name in kind), 'attachment')}]"


def _call(function: JsonObject) -> Iterator[str]:
    yield f"Call to {_tool(function.get('name'))}"
    if (arguments := _json_as_lines(function.get("arguments") or "")).strip():
        yield verbatim(arguments)


def _result(message: JsonObject, text: str) -> Iterator[str]:
    outcome = "Failure" if message.get("failed") else "Result"
    yield f"{outcome} of {_tool(message.get('name'))}{'' if text else ' (empty)'}"
    if text:
        yield verbatim(_json_as_lines(text) or text)


def _tool(name: object) -> str:
    return f"**{shown}**" if (shown := label(name or "")) else "an unnamed tool"


def _json_as_lines(text: str) -> str:
    """Show a JSON object as ``name: value`` lines, so that a file or a command's output has real line breaks."""
    entries = json_object(text)
    if entries is None:
        return text
    lines = []
    for name, value in entries.items():
        shown = value if isinstance(value, str) and value.strip() else to_json(value)
        lines.append(f"{name}:" + (("\n" + shown.rstrip("\n")).replace("\n", "\n  ") if "\n" in shown else f" {shown}"))
    return "\n".join(lines)
