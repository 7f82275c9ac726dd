"""What ``messages.content`` holds: text, structured parts, and the summaries that compaction writes."""

from __future__ import annotations

import unicodedata
from typing import Any, NamedTuple

from .cells import JsonObject, as_text, json_value, metadata_value, parse_json
from .forms import Kind
from .unwrapping import Said, read_user_row, request_after_delivery

STRUCTURED = "\0json:"
SUMMARY_HINT = "[CONTEXT "  # Every summary holds this, so SQL can pass over other rows.
BOOKKEEPING_ROLES = ("session_meta", "system")

_SUMMARY_STARTS = ("[CONTEXT COMPACTION — REFERENCE ONLY]", "[CONTEXT SUMMARY]:")
_SUMMARY_END = "--- END OF CONTEXT SUMMARY — respond to the message below, not the summary above ---"
_PRIOR_START = "[PRIOR CONTEXT — for reference only; not a new message]"
_PRIOR_END = "[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]"
_TEXT_PARTS = ("text", "input_text", "output_text", None)
_ASIDES = ("commentary", "analysis")  # The phases of a Responses API item that are not the reply.


class Words(NamedTuple):
    text: str | None
    sender: str | None = None


def _decoded(cell: object) -> Any:
    text = as_text(cell)
    if text is None or not text.startswith(STRUCTURED):
        return text
    try:
        return parse_json(text[len(STRUCTURED) :])
    except ValueError:
        return text[1:]  # Hermes keeps the raw string. We drop its NUL, at which SQL's text functions stop.


def _parts_of(value: Any) -> list[JsonObject]:
    if isinstance(value, dict):
        inner = value.get("content")
        value = inner if isinstance(inner, list | str) else [value]
    items = value if isinstance(value, list) else [value]
    return [i if isinstance(i, dict) else {"type": "text", "text": str(i)} for i in items if i not in (None, "")]


def _is_text(part: JsonObject) -> bool:
    return part.get("type") in _TEXT_PARTS and isinstance(part.get("text"), str)


def parts(cell: object) -> list[JsonObject]:
    """The content as a list of parts. Plain text is one part of type ``text``."""
    return _parts_of(_decoded(cell))


def plain_text(cell: object) -> str | None:
    """The content's text, without images and other attachments."""
    value = _decoded(cell)
    if value is None or isinstance(value, str):
        return value
    texts = [p["text"] for p in _parts_of(value) if _is_text(p)]
    if not texts and isinstance(value, dict) and isinstance(value.get("text_summary"), str):
        return str(value["text_summary"])
    return "\n".join(texts)


def split_summary(role: object, text: str | None, flagged: object) -> tuple[bool, str]:
    """Return whether a row holds a compaction summary, and the text of the real message in it."""
    text = text or ""
    if role not in ("user", "assistant") or not (flagged or SUMMARY_HINT in text):
        return False, text
    prior, delimiter, rest = text.partition(_PRIOR_END)
    if delimiter and rest.lstrip().startswith(_SUMMARY_STARTS) and not text.lstrip().startswith(_SUMMARY_STARTS):
        return True, prior.strip().removeprefix(_PRIOR_START).strip()
    if flagged == 1 or text.lstrip().startswith(_SUMMARY_STARTS):
        return True, text.partition(_SUMMARY_END)[2].strip()
    return False, text


def summary_in(text: str) -> str:
    """The summary in the text of a row that holds one, without the message that it may be merged into."""
    if not text.lstrip().startswith(_SUMMARY_STARTS):
        text = text.partition(_PRIOR_END)[2] or text
    return text.partition(_SUMMARY_END)[0].strip()


def reply_in_items(cell: object) -> str:
    """The reply in ``codex_message_items``. With the Responses API it can be stored nowhere else."""
    items = json_value(cell)
    replies = (
        "".join(part["text"] for part in _parts_of(item.get("content")) if _is_text(part)).strip()
        for item in (items if isinstance(items, list) else [items])
        if isinstance(item, dict)
        and (item.get("type", "message"), item.get("role", "assistant")) == ("message", "assistant")
        and str(item.get("phase")).strip().lower() not in _ASIDES
    )
    return "\n".join(filter(None, replies))


def needs_neighbours(role: object, cell: object) -> bool:
    """Whether a row's words can depend on its session or on the next row, which ``read_message`` must then be told."""
    if role != "user":
        return False
    said = read_user_row(split_summary(role, plain_text(cell), None)[1], shared=True)
    return said.sender is not None or said.kind is Kind.DELIVERY


def needs_items(role: object, cell: object, tool_calls: object) -> bool:
    """Whether a row's words can be in its ``codex_message_items``."""
    return role == "assistant" and not tool_calls and not (plain_text(cell) or "").strip()


def read_message(
    role: object,
    cell: object,
    flagged: object,
    items: object = None,
    shared: bool | None = False,
    follows_delivery: bool = False,
    metadata: object = None,
) -> Words:
    """The message's own words: its text without a summary, and without what Hermes put around a request.

    ``items`` is its ``codex_message_items``, unless it has calls. ``metadata`` is its ``display_metadata``.
    """
    whole = plain_text(cell)
    if items and needs_items(role, cell, None):
        whole = reply_in_items(items) or whole
    if whole is None:
        return Words(None)
    holds_summary, text = split_summary(role, whole, flagged)
    if role != "user":
        return Words(text)
    said = request_after_delivery(text, shared) if follows_delivery else read_user_row(text, shared)
    if holds_summary and said.kind is Kind.RESTATED:
        return Words("")
    # In a request with an image, Hermes adds context with no mark, and keeps what was typed beside it.
    typed = metadata_value(metadata, "typed_ask")
    return Words(read_user_row(typed, shared).text if isinstance(typed, str) else said.text, said.sender)


def is_bare_summary(said: Said, has_calls: object) -> bool:
    """Whether a row with a summary has nothing else. One that also carries a message or calls is that message."""
    return not has_calls and (said.kind is Kind.RESTATED or not (said.text or said.has_attachment))


def is_summary(role: object, cell: object, flagged: object, tool_calls: object) -> bool:
    """Whether a stored row is a summary and nothing else."""
    holds_summary, rest = split_summary(role, plain_text(cell), flagged)
    said = read_user_row(rest) if holds_summary and role == "user" else Said(Kind.TYPED, rest)
    return holds_summary and is_bare_summary(said, json_value(tool_calls))


def folded(text: str) -> str:
    """The form in which a search compares text."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())
