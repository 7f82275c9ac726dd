"""Which of the warehouse's columns hold text, and which hold personal data. Every other column is always kept.

A sync, a request to forget, a reader's errors and the manual's table all read this one declaration.
"""

from __future__ import annotations

from functools import lru_cache
from typing import Any

from sqlalchemy import Table

from ...models import stored_tables as tables
from ...redaction import redact
from ...rules.cells import json_object, to_json
from ..stored_rows import Cells, row_of, without

_TEXT_IN_SESSIONS = (
    *("title", "job_name", "display_name", "origin_json", "system_prompt_hash"),
    *("last_activity_description", "handoff_error", "compression_failure_error", "other_text"),
)
# The columns that may hold what a person or a model wrote, or a display name. A sync stores them only with ``content``.
TEXT: dict[Table, tuple[str, ...]] = {
    **dict.fromkeys(tables.SESSIONS, _TEXT_IN_SESSIONS),
    tables.messages: (
        *("content", "folded", "tool_calls", "sender", "summary", "display_metadata"),
        *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
    ),
    tables.calls: ("arguments",),
    tables.model_usage: ("other_text",),
    tables.delegations: ("task_json", "result_json", "event_json", "other_text"),
    tables.prompts: ("hash", "prompt"),
}

_PERSONAL_IN_SESSIONS = (
    *("user_id", "owner_id", "session_key", "chat", "chat_id", "thread_id"),
    *("project", "cwd", "git_branch", "git_repo_root", "model_config", "other_numbers"),
)
# The columns with ids of people and chats, and paths. Every sync stores them. Forgetting a person or a session clears
# them along with the text.
PERSONAL: dict[Table, tuple[str, ...]] = {
    **dict.fromkeys(tables.SESSIONS, _PERSONAL_IN_SESSIONS),
    tables.messages: ("platform_message_id",),
    tables.model_usage: ("other_numbers",),
    tables.delegations: ("origin_session", "origin_ui_session_id", "origin_session_id", "other_numbers"),
}

# The keys of ``model_config`` whose strings are ids, paths or names of models. Its other strings count as text.
SETTINGS_WITHOUT_WORDS = frozenset(
    ("_branched_from", "_delegate_from", "_reset_from", "model", "provider", "api_mode", "effort", "cwd")
)


def columns_with_words(table: Table) -> tuple[str, ...]:
    """Return the table's ``TEXT`` columns and, for sessions, ``model_config``, which mixes words with settings."""
    return (*TEXT[table], "model_config") if table in tables.SESSIONS else TEXT[table]


def without_text(table: Table, row: Cells) -> Cells:
    return without(row, columns_with_words(table)) | row_of(model_config=_settings(row.get("model_config")))


def redacted(table: Table, row: Cells) -> Cells:
    names = (name for name in columns_with_words(table) if name in row and name != "system_prompt_hash")
    return row | {name: redact(row[name]) for name in names}


@lru_cache(maxsize=256)
def _settings(model_config: str | None) -> str | None:
    """``model_config`` without the strings that may be somebody's words."""

    def plain(config: dict[str, Any]) -> dict[str, Any]:
        return {
            key: plain(value) if isinstance(value, dict) else value
            for key, value in config.items()
            if key in SETTINGS_WITHOUT_WORDS or not isinstance(value, str | list)
        }

    if (config := json_object(model_config)) is None:
        return None
    return model_config if (kept := plain(config)) == config else to_json(kept)
