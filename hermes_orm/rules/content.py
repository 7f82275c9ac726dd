"""What ``messages.content`` holds: text, structured parts, and the summaries that compaction writes."""

from __future__ import annotations

import unicodedata
from typing import Any, NamedTuple

from .cells import JsonObject, as_text, json_value, metadata_value, parse_json
from .templates import UserRowKind
from .unwrapping import UserText, read_user_row, request_after_delivery

STRUCTURED = "\0json:"  # Hermes puts this prefix before content that is JSON, such as text with an image.
SUMMARY_HINT = "[CONTEXT "  # Every summary contains this text, so a quick search can rule out other rows.
BOOKKEEPING_ROLES = ("session_meta", "system")  # Rows with these roles are not messages.

# A summary can share its row with a real message. The message then either follows _SUMMARY_END, or comes before the
# summary, between _PRIOR_START and _PRIOR_END.
_SUMMARY_STARTS = ("[CONTEXT COMPACTION — REFERENCE ONLY]", "[CONTEXT SUMMARY]:")
_SUMMARY_END = "--- END OF CONTEXT SUMMARY — respond to the message below, not the summary above ---"
_PRIOR_START = "[PRIOR CONTEXT — for reference only; not a new message]"
_PRIOR_END = "[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]"
_TEXT_PARTS = ("text", "input_text", "output_text", None)
_NON_REPLY_PHASES = ("commentary", "analysis")  # Responses API items in these phases are not part of the reply.


class ParsedContent(NamedTuple):
    """A message's text without Hermes' additions, and the sender's name if the thread is shared."""

    text: str | None
    sender: str | None = None


def _decoded(cell: object) -> Any:
    """Return plain content as text, and structured content as its parsed JSON."""
    text = as_text(cell)
    if text is None or not text.startswith(STRUCTURED):
        return text
    try:
        return parse_json(text[len(STRUCTURED) :])
    except ValueError:
        # Hermes treats malformed JSON as plain text, and so do we. We drop the leading NUL, because SQL's text
        # functions stop at it.
        return text[1:]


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
    """Return whether a row holds a summary, and the row's text without that summary.

    ``flagged`` is the row's ``_compressed_summary`` cell.
    """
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
    """Return only the summary from a row's text, without any message that shares the row."""
    if not text.lstrip().startswith(_SUMMARY_STARTS):
        text = text.partition(_PRIOR_END)[2] or text
    return text.partition(_SUMMARY_END)[0].strip()


def reply_in_items(cell: object) -> str:
    """Extract the reply from a ``codex_message_items`` cell. With the Responses API, ``content`` can be empty."""
    items = json_value(cell)
    replies = (
        "".join(part["text"] for part in _parts_of(item.get("content")) if _is_text(part)).strip()
        for item in (items if isinstance(items, list) else [items])
        if isinstance(item, dict)
        and (item.get("type", "message"), item.get("role", "assistant")) == ("message", "assistant")
        and str(item.get("phase")).strip().lower() not in _NON_REPLY_PHASES
    )
    return "\n".join(filter(None, replies))


def needs_session_facts(role: object, cell: object) -> bool:
    """Whether ``read_message`` needs ``shared`` and ``follows_delivery`` to read this row correctly.

    Those come from the session and the neighbouring rows. They matter only if the text begins like a sender's name or
    like a delivery.
    """
    if role != "user":
        return False
    parsed = read_user_row(split_summary(role, plain_text(cell), None)[1], shared=True)
    return parsed.sender is not None or parsed.kind is UserRowKind.DELIVERY


def needs_items(role: object, cell: object, tool_calls: object) -> bool:
    """Whether ``read_message`` needs ``items`` for this row, which is so for an assistant row that looks empty."""
    return role == "assistant" and not tool_calls and not (plain_text(cell) or "").strip()


def read_message(
    role: object,
    cell: object,
    flagged: object,
    items: object = None,
    shared: bool | None = False,
    follows_delivery: bool = False,
    metadata: object = None,
) -> ParsedContent:
    """Return the message's own text: without a summary, and without the wrappers around a request.

    - ``cell``, ``flagged`` and ``metadata`` are the row's ``content``, ``_compressed_summary`` and
      ``display_metadata``.
    - ``items`` is its ``codex_message_items``. Pass None if the row has tool calls.
    - ``shared`` says whether several people write in the session. See ``threads.is_shared``.
    - ``follows_delivery`` says that the text is a delivery followed by a request.
    """
    whole = plain_text(cell)
    if items and needs_items(role, cell, None):
        whole = reply_in_items(items) or whole
    if whole is None:
        return ParsedContent(None)
    holds_summary, text = split_summary(role, whole, flagged)
    if role != "user":
        return ParsedContent(text)
    parsed = request_after_delivery(text, shared) if follows_delivery else read_user_row(text, shared)
    if holds_summary and parsed.kind is UserRowKind.RESTATED:
        return ParsedContent("")
    # Hermes adds context to a request that has an image, and nothing in the text shows where. But it saves what the
    # person typed as ``typed_ask``.
    typed = metadata_value(metadata, "typed_ask")
    return ParsedContent(read_user_row(typed, shared).text if isinstance(typed, str) else parsed.text, parsed.sender)


def is_bare_summary(parsed: UserText, has_calls: object) -> bool:
    """Whether a row that holds a summary holds no message or call as well. ``parsed`` is the rest of its text."""
    return not has_calls and (parsed.kind is UserRowKind.RESTATED or not (parsed.text or parsed.has_attachment))


def is_summary(role: object, cell: object, flagged: object, tool_calls: object) -> bool:
    """Whether a stored row is a summary and nothing else."""
    holds_summary, rest = split_summary(role, plain_text(cell), flagged)
    parsed = read_user_row(rest) if holds_summary and role == "user" else UserText(UserRowKind.TYPED, rest)
    return holds_summary and is_bare_summary(parsed, json_value(tool_calls))


def fold_for_search(text: str) -> str:
    """Normalise case and Unicode composition, so that a search ignores both."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.casefold())
