"""Sessions that several people share, in which Hermes puts the sender's display name before each request."""

from __future__ import annotations

import re
from typing import NamedTuple

# These platforms also store group messages that are not addressed to the agent. They then name each sender as
# "[Name|id]" on a line of its own.
_OBSERVING_SOURCES = ("telegram", "yuanbao")
_NAME = r"(?P<name>(?:[^\[\]\n]|\[[^\[\]\n]*\]){1,400}?)"  # A name can contain brackets, as in "[ops] Ann".
_TRANSCRIPT = r'(?P<transcript>(?s:".*?")\n\n)??'  # The transcript of a voice message stands before the name.
_NAME_WITH_ID = re.compile(rf"\s*{_TRANSCRIPT}\[{_NAME}\|[^\s|\]]+\](?:\n|\Z)")
_NAME_ALONE = re.compile(rf"\s*{_TRANSCRIPT}\[{_NAME}(?: \| Slack user <@\w+>)?\](?: |\Z|(?=\n\n))")


class Chat(NamedTuple):
    """The columns of a session that say which chat and user the gateway opened it for."""

    source: str | None
    session_key: str | None
    chat_type: str | None
    chat_id: str | None
    thread_id: str | None
    user_id: str | None


def is_shared(chat: Chat) -> bool | None:
    """Whether everyone in the chat or thread writes to this one session. None if the file does not say.

    A session key is ``agent:<profile>:<platform>:<chat type>:<chat>[:<thread>][:<person>]``. The key of a shared
    session has no person at its end.
    """
    _, _, _, chat_type, key_end = [*(chat.session_key or "").split(":", 4), "", "", "", ""][:5]
    if (chat_type or chat.chat_type) == "dm":
        return False
    if not key_end:
        if chat.chat_type and chat.thread_id:  # Hermes shares threads by default.
            return True
        return None if chat.source in _OBSERVING_SOURCES else False
    # We prefer to test whether the key ends with the chat or thread. Testing for ``user_id`` is less reliable, because
    # some platforms put a different id for the person in the key.
    if last := chat.thread_id or (None if chat_type == "thread" else chat.chat_id):
        return f":{key_end}".endswith(f":{last}")
    return not key_end.endswith(f":{chat.user_id}")


def split_sender(text: str, shared: bool | None) -> tuple[str | None, str]:
    """Return the name that Hermes put before a request, and the text without it: "[Ann] hi" gives ("Ann", "hi").

    If ``shared`` is None, only "[Name|id]" counts as a name, because a person could well have typed "[Ann]".
    """
    if shared is not None and not shared:
        return None, text
    found = _NAME_WITH_ID.match(text) or (_NAME_ALONE.match(text) if shared else None)
    if found is None:
        return None, text
    words = text[found.end() :]
    return found["name"], (found["transcript"] + words).strip() if found["transcript"] else words
