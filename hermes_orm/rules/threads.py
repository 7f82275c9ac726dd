"""Sessions that several people share, in which Hermes puts the sender's display name before each request."""

from __future__ import annotations

import re
from typing import NamedTuple

# These store a group's chatter too, and then write "[Name|id]" on a line of its own.
_OBSERVING_SOURCES = ("telegram", "yuanbao")
_NAME = r"(?P<name>(?:[^\[\]\n]|\[[^\[\]\n]*\]){1,400}?)"  # It can hold brackets of its own, as in "[ops] Ann".
_SPOKEN = r'(?P<spoken>(?s:".*?")\n\n)??'  # The transcript of a voice message stands before the name.
_NAME_WITH_ID = re.compile(rf"\s*{_SPOKEN}\[{_NAME}\|[^\s|\]]+\](?:\n|\Z)")
_NAME_ALONE = re.compile(rf"\s*{_SPOKEN}\[{_NAME}(?: \| Slack user <@\w+>)?\](?: |\Z|(?=\n\n))")


class Chat(NamedTuple):
    """The cells of a session that say where a gateway found it."""

    source: str | None
    session_key: str | None
    chat_type: str | None
    chat_id: str | None
    thread_id: str | None
    user_id: str | None


def is_shared(chat: Chat) -> bool | None:
    """Whether the session is for everyone in its chat or thread; None if it may be, and the file does not say.

    A key is ``agent:<profile>:<platform>:<chat type>:<chat>[:<thread>][:<person>]``, and a shared one has no person.
    """
    _, _, _, chat_type, place = [*(chat.session_key or "").split(":", 4), "", "", "", ""][:5]
    if (chat_type or chat.chat_type) == "dm":
        return False
    if not place:
        if chat.chat_type and chat.thread_id:  # Threads are shared unless Hermes is told otherwise.
            return True
        return None if chat.source in _OBSERVING_SOURCES else False
    # Some platforms put another id of the person in the key, so it is surer to look for the chat at its end.
    if last := chat.thread_id or (None if chat_type == "thread" else chat.chat_id):
        return f":{place}".endswith(f":{last}")
    return not place.endswith(f":{chat.user_id}")


def split_sender(text: str, shared: bool | None) -> tuple[str | None, str]:
    """Return the name that Hermes put before a request, and the text without it."""
    if shared is not None and not shared:
        return None, text
    found = _NAME_WITH_ID.match(text) or (_NAME_ALONE.match(text) if shared else None)
    if found is None:
        return None, text
    words = text[found.end() :]
    return found["name"], (found["spoken"] + words).strip() if found["spoken"] else words
