"""Lists the columns of Hermes' file that each fact is computed from.

tests/facts/test_column_sources.py checks that the list agrees with what the rules read.
"""

from __future__ import annotations

from typing import NamedTuple

from ..models import fact_tables
from ..rules.admissions import ADMISSIONS, META, TABLES_WITHOUT_MODELS
from ..rules.rows import COLUMNS
from ..rules.spend.counters import TOKENS

ROWS = ""  # Used in place of a column's name, for whatever decides which rows a fact table has.


class StoredColumn(NamedTuple):
    """A column of Hermes' file that a fact rests on.

    A *hint* is a column that the rules use if it is there, such as ``message_uid``. A file from before Hermes added it
    still gives the fact, so the fact is not unknown there. But a file that has lost it can give other answers.
    """

    table: str
    column: str
    is_hint: bool = False


StoredColumns = set[StoredColumn]


def _of(table: str, *columns: str) -> StoredColumns:
    return {StoredColumn(table, column) for column in columns}


def _spend(*columns: str) -> StoredColumns:
    return _of("sessions", *columns) | _of("session_model_usage", *columns)


def _hints(sources: StoredColumns) -> StoredColumns:
    return {source._replace(is_hint=True) for source in sources}


_SESSION = _of("sessions", "id")
_MESSAGE = _of("messages", "id", "session_id", "role")
_START = _of("sessions", "started_at") | _of("messages", "session_id", "timestamp")
_CODEX = _hints(_of("messages", "session_id", "role", "timestamp", "finish_reason", "tool_calls", "message_uid"))
_ADMITTED = _hints(_of(ADMISSIONS, *TABLES_WITHOUT_MODELS[ADMISSIONS]))
_JOB = _ADMITTED | _hints(_of(META, *TABLES_WITHOUT_MODELS[META]) | _of("sessions", "user_id"))
_SURFACE = _of("sessions", "source") | _hints(_of("sessions", "created_source"))
_LINEAGE = (
    _of("sessions", "id", "parent_session_id", "session_key", "ended_at", "end_reason", "model_config")
    | _START
    | _SURFACE
    | _hints(_of("messages", "role", "content", "tool_call_id", "message_uid"))  # Some links show only in copied rows.
)
_SHARED = _LINEAGE | _of("sessions", "user_id", "chat_type", "chat_id", "thread_id")
_IMPORTED = _SURFACE | _of("sessions", "origin_json")

_SPENDER = _SESSION | _of("session_model_usage", "session_id")
_TASK = _of("session_model_usage", "task") | _hints(_SPENDER)
_SEEN = _of("session_model_usage", "first_seen", "last_seen")
_TOKENS = _spend(*TOKENS) | _TASK | _CODEX | _hints(_SEEN | _spend("billing_provider"))
_STORED_COST = _spend("actual_cost_usd", "estimated_cost_usd", "cost_status", "billing_mode") | _TASK
# A session gets an extra row of usage if any of its counters, or its cost, exceeds the sum of its rows in
# ``session_model_usage``. So all these columns decide which rows exist.
_USAGE_ROWS = _hints(_TOKENS | _spend("api_call_count", "reasoning_tokens", "actual_cost_usd", "estimated_cost_usd"))
# A price list chooses its rates by model, provider and time, so a cost rests on those too.
_COST = _STORED_COST | _USAGE_ROWS | _hints(_spend("model", "billing_provider") | _SEEN | _START)

# The rules for messages work together, so whatever one of them reads can change what any of them finds.
_RULES = _hints(_of("messages", "session_id", *COLUMNS) | _LINEAGE)
# These columns tell who wrote a request, and whether its times are true. They do not affect which calls and replies
# count.
_REQUESTS = _hints(_SHARED | _IMPORTED | _JOB)
_UNDONE = _of("messages", "active", "compacted") | _RULES
_COPIES = (
    _LINEAGE
    | _MESSAGE
    | _UNDONE
    | _of("messages", "content", "tool_calls", "tool_call_id", "message_uid", "_compressed_summary")
)
_TURNS = _COPIES | _REQUESTS
_HISTORY = _TURNS | _of("messages", "display_kind", "display_metadata")
_TIMELINE = _COPIES | _REQUESTS | _hints(_of("messages", "reasoning"))
_SPREAD = _TIMELINE | _hints(_SEEN)

_USAGE = {
    **{name: _spend(name) | _TASK for name in (*TOKENS, "reasoning_tokens", "model")},
    **dict.fromkeys(("cost_usd", "cost_basis", "lacks_rate", "has_unpriced_call"), _COST),
    **dict.fromkeys(("spent_at", "first_seen", "last_seen"), _hints(_SEEN | _START)),
    "input_tokens": _spend("input_tokens") | _TASK | _hints(_TOKENS),
    "id": _SPENDER | _hints(_spend("model", "billing_provider") | _TASK),  # The id is a digest of these columns.
    "task": _TASK,
    "provider": _spend("billing_provider"),
    "api_calls": _spend("api_call_count") | _TASK,
    "total_tokens": _TOKENS,
    ROWS: _SPENDER | _USAGE_ROWS,
}
_SHARES = _USAGE | {"spent_at": _SPENDER | _SPREAD, ROWS: _SPENDER | _USAGE_ROWS | _SPREAD}
_TURN_SPEND = {"total_tokens": _TOKENS | _USAGE_ROWS | _SPREAD, "cost_usd": _COST | _SPREAD}
_CALLS = dict.fromkeys(("turn_id", "duration", "is_undone"), _TURNS)
_SESSIONS = {
    **dict.fromkeys(("id", "origin", ROWS), _SESSION),
    "source": _SURFACE | _hints(_LINEAGE),
    "cron_job": _LINEAGE | _JOB,
    "started_at": _START,
    "heartbeat_at": _of("sessions", "last_activity_at"),
    "total_tokens": _TOKENS,
    "unpriced_tokens": _TOKENS | _COST,
    "cost_usd": _COST,
    "task_cost_usd": _COST | _LINEAGE,
    "owner_id": _LINEAGE | _of("sessions", "user_id"),
    "project": _LINEAGE | _of("sessions", "git_repo_root", "cwd"),
    "chat": _LINEAGE | _of("sessions", "chat_id") | _hints(_of("sessions", "user_id")),
    "kanban_task": _LINEAGE | _of("messages", "content") | _ADMITTED,
    "is_shared": _SHARED,
    "profile": _LINEAGE | _hints(_of("sessions", "profile_name")),
    "is_imported": _IMPORTED,
    "job_name": _LINEAGE | _of("sessions", "title") | _JOB,
}
_MESSAGES = {**dict.fromkeys(("id", ROWS), _RULES | _REQUESTS), "is_undone": _UNDONE, "is_copy": _COPIES}
_ACTIVITY = {
    **dict.fromkeys(("id", ROWS), _SESSION),
    "last_active_at": _START | _of("sessions", "last_activity_at"),
}


class _TableSources(NamedTuple):
    """The sources of one fact table. ``others`` are the sources of every column that ``by_column`` leaves out."""

    by_column: dict[str, StoredColumns]
    others: StoredColumns


_TABLES = {
    fact_tables.usage.name: _TableSources(_USAGE, _SPENDER),
    fact_tables.shares.name: _TableSources(_SHARES, _SPENDER),
    fact_tables.exact_shares.name: _TableSources(_SHARES, _SPENDER),
    fact_tables.turn_spend.name: _TableSources(_TURN_SPEND, _TURNS),
    fact_tables.sessions.name: _TableSources(_SESSIONS, _LINEAGE),
    fact_tables.messages.name: _TableSources(_MESSAGES, _HISTORY),
    fact_tables.activity.name: _TableSources(_ACTIVITY, _HISTORY),
    fact_tables.timelines.name: _TableSources({"timeline": _TIMELINE}, _SESSION),
    fact_tables.calls.name: _TableSources(_CALLS, _COPIES),
    fact_tables.unjudged_calls.name: _TableSources(_CALLS, _COPIES),
}
_OTHER_TABLES = _TableSources({}, _TURNS)


def sources(table: str, column: str) -> StoredColumns:
    """Return the stored columns that one column of a fact table is computed from.

    Pass ``ROWS`` as the column to get those that decide which rows the table has.
    """
    found = _TABLES.get(table, _OTHER_TABLES)
    return found.by_column.get(column, found.others)
