"""The record that ``HermesSession.binding`` returns."""

from __future__ import annotations

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Binding:
    """A session's ties to a chat, a user and a profile. Empty strings read as None."""

    id: str
    source: str | None
    lineage_kind: str
    session_key: str | None
    chat_id: str | None
    chat_type: str | None
    thread_id: str | None
    user_id: str | None
    profile_name: str | None
    handoff_state: str | None
    handoff_platform: str | None
    handoff_error: str | None = field(repr=False)
    started_at: float | None
    ended_at: float | None
    end_reason: str | None
