"""What a statement reads, and the file never recorded."""

import pytest
from sqlalchemy import func, select

from hermes_orm import AsyncDelegation, HermesSession, Message, ToolCall, Usage, queries

S = HermesSession


@pytest.mark.parametrize(
    ("version", "statement", "expected"),
    [
        (1, select(S.id, S.started, S.duration, Message.text).join(S.messages), []),
        (1, select(S.id).where(S.title == "a").order_by(S.pinned), ["sessions.pinned", "sessions.title"]),
        (1, "SELECT title FROM sessions", ["sessions.title"]),
        (13, select(Message.is_undone), ["messages.active", "messages.compacted"]),
        (22, select(S.last_active), ["sessions.last_activity_at"]),
        (22, select(S.prompt), ["sessions.system_prompt_hash", "system_prompts.hash", "system_prompts.prompt"]),
        (19, select(AsyncDelegation.task), ["async_delegations.task_json"]),
        (19, select(func.count()).select_from(AsyncDelegation), ["async_delegations.delegation_id"]),
        (16, select(S.conversation_id), ["sessions.session_key"]),
        (21, select(Usage.task), ["session_model_usage.task"]),
        (22, select(S.cost_usd, S.total_tokens), []),
        (25, select(ToolCall.name), ["messages._compressed_summary", "messages.message_uid"]),
    ],
)
def test_missing_sees_through_derived_attributes(opened, version, statement, expected):
    assert opened(version=version).missing(statement) == expected


@pytest.mark.parametrize(
    ("statement", "one_of_them"),
    [
        (queries.conversations(), "sessions.estimated_cost_usd"),
        (queries.history("a"), "messages.active"),
        (queries.context("a"), "messages.active"),
        (queries.message_counts(), "messages.compacted"),
        (queries.search("a"), "messages.display_kind"),
        (queries.usage_by("day", since="2026-06-01"), "sessions.cache_read_tokens"),
        (queries.tool_stats(), "messages.message_uid"),
        ("SELECT api_calls FROM hermes_usage", "sessions.api_call_count"),
        (select(S.id).where(S.id.in_(["a", "b"]), S.cost_usd > 1), "sessions.cost_status"),
    ],
)
@pytest.mark.slow
def test_missing_sees_through_builders(opened, statement, one_of_them):
    old = opened(version=1)
    assert one_of_them in old.missing(statement)
    assert one_of_them in old.missing(statement)  # Also when SQLite has the statement prepared already.
    assert opened(version=33).missing(statement) == []
