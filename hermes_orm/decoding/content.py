"""What ``messages.content`` holds: text, structured parts, and the summaries that compaction writes."""

from __future__ import annotations

import unicodedata
from typing import Any

from .cells import JsonObject, as_text, json_object, json_value, parse_json
from .forms import Kind, read_user_row

STRUCTURED = "\0json:"
SUMMARY_HINT = "[CONTEXT "  # Every summary holds this, so SQL can pass over other rows.
BOOKKEEPING_ROLES = ("session_meta", "system")

_SUMMARY_STARTS = ("[CONTEXT COMPACTION — REFERENCE ONLY]", "[CONTEXT SUMMARY]:")
_SUMMARY_END = "--- END OF CONTEXT SUMMARY — respond to the message below, not the summary above ---"
_PRIOR_START = "[PRIOR CONTEXT — for reference only; not a new message]"
_PRIOR_END = "[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]"
_TEXT_PARTS = ("text", "input_text", "output_text", None)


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


def parts(cell: object) -> list[JsonObject]:
    """The content as a list of parts. Plain text is one part of type ``text``."""
    return _parts_of(_decoded(cell))


def plain_text(cell: object) -> str | None:
    """The content's text, without images and other attachments."""
    value = _decoded(cell)
    if value is None or isinstance(value, str):
        return value
    texts = [p["text"] for p in _parts_of(value) if p.get("type") in _TEXT_PARTS and isinstance(p.get("text"), str)]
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


def message_text(role: object, cell: object, flagged: object) -> str | None:
    """The message's own words: its text without a summary, and without what Hermes put around a request."""
    whole = plain_text(cell)
    if whole is None:
        return None
    holds_summary, text = split_summary(role, whole, flagged)
    if role != "user":
        return text
    kind, text = read_user_row(text)
    return "" if holds_summary and kind is Kind.RESTATED else text


def is_summary(role: object, cell: object, flagged: object, tool_calls: object) -> bool:
    """Whether a row is a summary and nothing else. One that also carries a message or calls is that message."""
    holds_summary, _ = split_summary(role, plain_text(cell), flagged)
    return holds_summary and not message_text(role, cell, flagged) and not json_value(tool_calls)


def is_hidden(display_kind: object, display_metadata: object) -> bool:
    """Whether Hermes keeps a row for the model alone."""
    return display_kind == "hidden" or bool((json_object(display_metadata) or {}).get("model_only"))


def folded(text: str) -> str:
    """The form in which a search compares text."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())
