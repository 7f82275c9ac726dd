"""Where a session began, and which of its routing columns name a real person and a real chat.

Under the unified runtime, terminals, editors, jobs and workers go through the gateway, and so have such columns too.
"""

from __future__ import annotations

from collections.abc import Mapping

from .admissions import SCHEDULER
from .lineage import Key, Lineage
from .threads import Chat

_LOCAL = "local"
_NO_SURFACE = (None, "", "unknown", _LOCAL)
_API_SERVER, _API_USER = "api_server", "api"  # Every session of the API server has this user, hosted rooms included.


def source_of(source: str | None, created_source: str | None) -> str | None:
    """Late builds write 'local' as the source of most sessions, and the real one beside it."""
    found = created_source if source in _NO_SURFACE and created_source not in _NO_SURFACE else source
    return "desktop" if found == "gui" else found


def known_sources(sources: Mapping[Key, str | None], lineages: Mapping[Key, Lineage]) -> dict[Key, str | None]:
    """Give a session that has no surface that of its continuation, else of the one it goes on from. Parents first."""
    found = dict(sources)
    links = [(key, own.kind, own.parent) for key, own in lineages.items() if own.parent is not None]
    upwards = [(parent, key) for key, kind, parent in reversed(links) if kind == "compression"]
    downwards = [(key, parent) for key, kind, parent in links if kind != "delegate"]
    for taker, giver in (*upwards, *downwards):
        if found[taker] in _NO_SURFACE and found[giver] not in _NO_SURFACE:
            found[taker] = found[giver]
    return found


def has_person(chat: Chat) -> bool:
    """Whether its ``user_id`` is a person's, and not that of the scheduler or the API server."""
    is_scheduler = chat.user_id == SCHEDULER and _platform(chat) in ("", _LOCAL)
    is_api = chat.user_id == _API_USER and _API_SERVER in (chat.source, _platform(chat))
    return not (is_scheduler or is_api)


def has_chat(chat: Chat, session_id: str) -> bool:
    """Whether its ``chat_id`` is a chat on a platform, and not just the id of its own first session."""
    return _platform(chat) != _LOCAL and has_person(chat) and chat.chat_id != session_id


def _platform(chat: Chat) -> str:
    """A key is ``agent:<profile>:<platform>:...``."""
    return [*(chat.session_key or "").split(":", 3), "", ""][2]
