"""Where a session began (its *surface*), and whether ``user_id`` and ``chat_id`` name a real person and chat.

Under the unified runtime, terminals, editors, jobs and workers all go through the gateway. The gateway fills these
columns for them too, with placeholders.
"""

from __future__ import annotations

from collections.abc import Mapping

from .admissions import SCHEDULER
from .lineage import Key, Lineage
from .threads import Chat

_LOCAL = "local"
_PLACEHOLDER_SOURCES = (None, "", "unknown", _LOCAL)
_API_SERVER, _API_USER = "api_server", "api"  # The API server stores this user for all its sessions.


def source_of(source: str | None, created_source: str | None) -> str | None:
    """Return where a session began.

    The unified runtime stores "local" as the ``source`` of most sessions, and the real source in ``created_source``.
    """
    found = created_source if source in _PLACEHOLDER_SOURCES and created_source not in _PLACEHOLDER_SOURCES else source
    return "desktop" if found == "gui" else found


def known_sources(sources: Mapping[Key, str | None], lineages: Mapping[Key, Lineage]) -> dict[Key, str | None]:
    """Replace each placeholder source with the source of a related session.

    A session takes its continuation's source if that is known. Otherwise it takes its parent's, unless it is a
    delegate. In ``lineages``, parents must come before their children.
    """
    found = dict(sources)
    links = [(key, own.kind, own.parent) for key, own in lineages.items() if own.parent is not None]
    upwards = [(parent, key) for key, kind, parent in reversed(links) if kind == "compression"]
    downwards = [(key, parent) for key, kind, parent in links if kind != "delegate"]
    for session, relative in (*upwards, *downwards):
        if found[session] in _PLACEHOLDER_SOURCES and found[relative] not in _PLACEHOLDER_SOURCES:
            found[session] = found[relative]
    return found


def has_person(chat: Chat) -> bool:
    """Whether ``user_id`` names a person, and not the scheduler or the API server."""
    is_scheduler = chat.user_id == SCHEDULER and _platform(chat) in ("", _LOCAL)
    is_api = chat.user_id == _API_USER and _API_SERVER in (chat.source, _platform(chat))
    return not (is_scheduler or is_api)


def has_chat(chat: Chat, session_id: str) -> bool:
    """Whether ``chat_id`` names a chat on a platform. The unified runtime otherwise stores a session's id there."""
    return _platform(chat) != _LOCAL and has_person(chat) and chat.chat_id != session_id


def _platform(chat: Chat) -> str:
    """The platform in the session key, which has the form ``agent:<profile>:<platform>:...``."""
    return [*(chat.session_key or "").split(":", 3), "", ""][2]
