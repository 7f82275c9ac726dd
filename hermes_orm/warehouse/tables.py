"""Every table of the warehouse, with the tables and columns that no model maps."""

from __future__ import annotations

from typing import Any

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table, Text

from ..models.times import Instant
from .models import WarehouseBase

_metadata = WarehouseBase.metadata
sessions, usage, calls, messages, turns, origins = (
    _metadata.tables[f"hermes_{name}"] for name in ("sessions", "usage", "tool_calls", "messages", "turns", "origins")
)


def _of(kind: Any, names: str, **options: Any) -> list[Column[Any]]:
    return [Column(name, kind, **options) for name in names.split()]


def _extend(table: Table, *columns: Column[Any]) -> None:
    for column in columns:
        table.append_column(column)


def _like(table: Table, name: str, *more: Any) -> Table:
    columns = (Column(c.name, c.type, primary_key=c.primary_key, nullable=c.nullable) for c in table.c)
    return Table(name, _metadata, *columns, *more)


def _other_columns() -> list[Column[Any]]:
    """The cells of columns that Hermes added after this revision, as two JSON objects."""
    return _of(Text, "other_numbers other_text")


# Rows of usage cut into parts by the quarter of an hour. ``ordinal`` is the whole row's, and ``spent_at`` the part's.
shares = _like(
    usage, "hermes_shares", Column("part", BigInteger, primary_key=True), Index("hermes_shares_by_time", "spent_at")
)
_extend(
    usage,
    *_of(Double, "first_seen last_seen"),
    Column("stored_cost_usd", Double),  # Hermes' own cost, whatever a price list made of it.
    Column("stored_cost_basis", Text),
)
_extend(
    sessions,
    *_of(Boolean, "is_shared is_imported"),
    Column("has_text", Boolean),  # Whether it was last sent with content.
    Column("revision", BigInteger),  # That of the sync which last sent it. Before 3, the columns below are NULL.
    Column("parent_id", Text),  # Its parent in the lineage, which Hermes does not always store.
    Column("settings", Text),  # ``model_config`` without what may be somebody's words.
    Column("checkpoints", Text),  # See ``adding_up``.
    Column("upgraded_until", Instant),  # The last activity that revision 1 or 2 saw. They kept no record of copies.
    # Hermes' own columns. Two of their names were taken, with another meaning.
    Column("stored_source", Text),
    Column("stored_message_count", BigInteger),
    *_of(Text, "created_source session_key chat_id chat_type thread_id display_name origin_json model_config"),
    *_of(Text, "system_prompt_hash cwd git_branch git_repo_root billing_provider billing_base_url billing_mode"),
    *_of(Text, "cost_status cost_source pricing_version title_source last_activity_description"),
    *_of(Text, "last_activity_provenance handoff_state handoff_platform handoff_error"),
    *_of(Text, "compression_failure_error profile_name transport_profile tool_names prompt_cache_clock"),
    *_of(BigInteger, "runtime_revision runtime_generation expiry_finalized tool_call_count input_tokens output_tokens"),
    *_of(BigInteger, "cache_read_tokens cache_write_tokens reasoning_tokens git_metadata_generation api_call_count"),
    *_of(BigInteger, "compression_fallback_streak compression_ineffective_count compression_overload_streak"),
    *_of(BigInteger, "rewind_count archived auto_archived pinned hidden transcript_revision"),
    *_of(Double, "started_at ended_at estimated_cost_usd actual_cost_usd last_activity_at last_read_at"),
    *_of(Double, "compression_failure_cooldown_until compression_recovery_deadline"),
    *_other_columns(),
)
_extend(
    messages,
    Column("size", BigInteger),  # The length of its words, by which ``recognising`` knows it without them.
    Column("seen_again", Text),  # The times of its copies and rewritten rows, as JSON.
    Column("summary", Text),  # The whole text of a row that holds a compaction summary.
    *_of(BigInteger, "active compacted observed token_count"),
    *_of(Text, "display_kind effect_disposition message_uid platform_message_id display_metadata"),
    *_of(Text, "reasoning reasoning_content reasoning_details codex_reasoning_items"),
)
_extend(
    origins,
    Column("change", Text),  # A random value, which is new whenever a row of the origin has changed.
    Column("price_list", Text),  # See ``choices``.
    Column("reprice", Boolean),
    Column("absent_columns", Text),  # Hermes' columns that the file lacked, as a JSON list of "table.column".
)

# The messages that a branch took from its parent: in its own history, and counted in the parent. Ordinals are negative.
openings = _like(messages, "hermes_openings")
# The rows that are neither copies nor in the history: undone ones, summaries, and those that Hermes hides.
asides = _like(messages, "hermes_asides", *_of(Boolean, "is_undone is_summary"))
# Hermes' ``session_model_usage``, each row as it was last seen.
model_usage = Table(
    "hermes_model_usage",
    _metadata,
    *_of(Text, "origin session_id", primary_key=True),
    Column("ordinal", BigInteger, primary_key=True),
    *_of(Text, "model billing_provider billing_base_url billing_mode task cost_status cost_source"),
    *_of(BigInteger, "api_call_count input_tokens output_tokens cache_read_tokens cache_write_tokens reasoning_tokens"),
    *_of(Double, "estimated_cost_usd actual_cost_usd first_seen last_seen"),
    *_other_columns(),
)
# Hermes' ``async_delegations``. ``session_id`` is its ``parent_session_id``, or '' for none.
delegations = Table(
    "hermes_delegations",
    _metadata,
    *_of(Text, "origin session_id delegation_id", primary_key=True),
    *_of(Text, "origin_session origin_ui_session_id origin_session_id state delivery_state delivery_claim"),
    *_of(Text, "owner_execution_id task_json result_json event_json"),
    *_of(BigInteger, "delivery_attempts owner_pid owner_started_at"),
    *_of(Double, "dispatched_at completed_at updated_at delivered_at delivery_claimed_at"),
    *_other_columns(),
)
# The texts that a session's ``system_prompt_hash`` and ``tool_names`` refer to.
prompts = Table("hermes_prompts", _metadata, *_of(Text, "origin hash", primary_key=True), Column("prompt", Text))
# The sessions that do not count, because another origin has the same or more of them.
clones = Table(
    "hermes_clones",
    _metadata,
    *_of(Text, "origin session_id", primary_key=True),
    Column("counted_origin", Text, nullable=False),
)
# The requests to forget, which hold for every origin.
forgotten = Table(
    "hermes_forgotten", _metadata, *_of(Text, "kind digest", primary_key=True), Column("until", Double, nullable=False)
)

MESSAGES = (messages, asides, openings)
DETAILS = (usage, shares, model_usage, calls, *MESSAGES, turns, delegations)  # Each has a ``session_id``.


def session_key(table: Table) -> Column[str]:
    return table.c.id if table is sessions else table.c.session_id
