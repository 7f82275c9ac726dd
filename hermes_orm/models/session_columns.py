"""The stored columns of ``sessions``, as a mixin. The derived attributes and relationships are in ``session``."""

from __future__ import annotations

from sqlalchemy import ForeignKey
from sqlalchemy.orm import Mapped

from .base import about, during, since, stored
from .times import Epoch


class SessionColumns:
    # SQLite reports a key declared without NOT NULL as nullable; we mirror the file.
    id: Mapped[str] = stored(since(1), "Its id, which can be any text.", primary_key=True, nullable=True)
    runtime_revision: Mapped[int] = stored(about(31), "A revision counter of the runtime.", default="0")
    runtime_generation: Mapped[int] = stored(about(31), "A generation counter of the runtime.", default="0")
    source: Mapped[str] = stored(
        since(1), "Where it began: 'cli', 'cron', 'subagent', a messaging platform and others."
    )
    created_source: Mapped[str | None] = stored(about(30), "Where it really began, if `source` is only 'local'.")
    user_id: Mapped[str | None] = stored(
        since(1), "The platform's id for the user. Children have none: see `owner_id`."
    )
    session_key: Mapped[str | None] = stored(since(17), "The gateway's routing key for the chat.")
    chat_id: Mapped[str | None] = stored(since(17), "The platform's id for the chat.")
    chat_type: Mapped[str | None] = stored(since(17), "The kind of chat, such as 'dm' or 'group'.")
    thread_id: Mapped[str | None] = stored(since(17), "The platform's id for the thread.")
    display_name: Mapped[str | None] = stored(since(18), "The chat's name.")
    origin_json: Mapped[str | None] = stored(since(18), "The gateway's description of the chat.", json=True)
    expiry_finalized: Mapped[int | None] = stored(since(18), "1 once the gateway has handled its expiry.", default="0")
    model: Mapped[str | None] = stored(since(1), "One model, even if it used several: see `Usage`.")
    model_config: Mapped[str | None] = stored(since(1), "Settings and lineage markers; see `config`.", json=True)
    system_prompt: Mapped[str | None] = stored(since(1), "The prompt, before schema 25; see `prompt`.", deferred=True)
    system_prompt_hash: Mapped[str | None] = stored(since(25), "The prompt's key.", ForeignKey("system_prompts.hash"))
    parent_session_id: Mapped[str | None] = stored(
        since(1), "The session that it came from; `lineage_kind` says how.", ForeignKey("sessions.id")
    )
    started_at: Mapped[float] = stored(since(1), "Unix seconds of the start.", Epoch)
    ended_at: Mapped[float | None] = stored(since(1), "Unix seconds of the end; None also after a crash.", Epoch)
    end_reason: Mapped[str | None] = stored(since(1), "Why it ended, such as 'compression'. Resuming clears it.")
    message_count: Mapped[int | None] = stored(
        since(1), "Hermes' count of messages. It includes copies, and compaction resets it.", default="0"
    )
    tool_call_count: Mapped[int | None] = stored(
        since(1), "Hermes' count of tool calls. It includes copies, and compaction resets it.", default="0"
    )
    input_tokens: Mapped[int | None] = stored(since(1), "Main-loop prompt tokens, without the cache.", default="0")
    output_tokens: Mapped[int | None] = stored(since(1), "Main-loop completion tokens.", default="0")
    cache_read_tokens: Mapped[int | None] = stored(since(5), "Main-loop tokens read from the cache.", default="0")
    cache_write_tokens: Mapped[int | None] = stored(since(5), "Main-loop tokens written to the cache.", default="0")
    reasoning_tokens: Mapped[int | None] = stored(since(5), "The part of the output that was reasoning.", default="0")
    cwd: Mapped[str | None] = stored(during(14), "The working directory.")
    git_branch: Mapped[str | None] = stored(during(16), "The Git branch of `cwd`.")
    git_repo_root: Mapped[str | None] = stored(during(16), "The root of the repository of `cwd`.")
    git_metadata_generation: Mapped[int] = stored(about(26), "Orders updates of the Git columns.", default="0")
    billing_provider: Mapped[str | None] = stored(
        since(5), "Who bills for it. If it used several providers, this is only one: see `Usage`."
    )
    billing_base_url: Mapped[str | None] = stored(since(5), "The endpoint of `billing_provider`.")
    billing_mode: Mapped[str | None] = stored(since(5), "'subscription_included', or None.")
    estimated_cost_usd: Mapped[float | None] = stored(since(5), "Estimated main-loop cost. An unpriced call adds 0.")
    actual_cost_usd: Mapped[float | None] = stored(since(5), "Billed cost, which is rarely known.")
    cost_status: Mapped[str | None] = stored(
        since(5), "How the latest call was priced: 'estimated', 'included', 'unknown' or 'actual'."
    )
    cost_source: Mapped[str | None] = stored(since(5), "Where the latest price came from.")
    pricing_version: Mapped[str | None] = stored(since(5), "The version of the price list behind `cost_source`.")
    title: Mapped[str | None] = stored(since(4), "Its title, which is unique within the file.")
    title_source: Mapped[str | None] = stored(about(25), "Who chose the title: 'user', 'llm' or 'derived'.")
    last_activity_at: Mapped[float | None] = stored(
        during(23), "Unix seconds of a heartbeat; see `last_active`.", Epoch
    )
    last_activity_description: Mapped[str | None] = stored(during(23), "What it was doing at that heartbeat.")
    last_activity_provenance: Mapped[str | None] = stored(during(23), "What reported that activity.")
    api_call_count: Mapped[int | None] = stored(since(8), "Main-loop model calls.", default="0")
    handoff_state: Mapped[str | None] = stored(during(11), "How far a handoff to a messaging platform has come.")
    handoff_platform: Mapped[str | None] = stored(during(11), "The platform that it is handed to.")
    handoff_error: Mapped[str | None] = stored(during(11), "Why the handoff failed.")
    compression_failure_cooldown_until: Mapped[float | None] = stored(
        during(17), "Unix seconds until which compression is not tried again.", Epoch
    )
    compression_failure_error: Mapped[str | None] = stored(during(17), "Why compression last failed.")
    compression_fallback_streak: Mapped[int] = stored(during(21), "Fallback summaries in a row.", default="0")
    compression_ineffective_count: Mapped[int] = stored(during(23), "Compressions that freed too little.", default="0")
    compression_recovery_deadline: Mapped[float | None] = stored(
        about(30), "When compression may be tried again.", Epoch
    )
    compression_overload_streak: Mapped[int] = stored(about(30), "Overloaded compressions in a row.", default="0")
    profile_name: Mapped[str | None] = stored(during(21), "The profile; it can be None for the default one.")
    transport_profile: Mapped[str | None] = stored(about(30), "The profile whose transport carries the chat.")
    rewind_count: Mapped[int] = stored(during(14), "How often turns were undone.", default="0")
    archived: Mapped[int] = stored(during(14), "1 if archived, which hides it from Hermes' list.", default="0")
    auto_archived: Mapped[int] = stored(about(31), "1 if Hermes archived it by itself.", default="0")
    pinned: Mapped[int] = stored(during(23), "1 if pinned.", default="0")
    hidden: Mapped[int] = stored(about(26), "1 if hidden from Hermes' list.", default="0")
    last_read_at: Mapped[float | None] = stored(
        about(25), "Unix seconds when it was last read; 0 if marked unread, None if untracked.", Epoch
    )
    tool_names: Mapped[str | None] = stored(
        about(30), "A JSON list of tools, or a key of system_prompts.", deferred=True
    )
    transcript_revision: Mapped[int] = stored(about(33), "A revision counter of the transcript.", default="0")
    prompt_cache_clock: Mapped[str | None] = stored(about(33), "What Hermes notes of the provider's prompt cache.")
