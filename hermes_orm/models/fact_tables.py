"""The tables of facts, which are what no single row of Hermes' shows, such as whether a message is a copy.

Each table belongs to a group. The ``facts`` package fills a group when a statement first names one of its tables. The
tables hold ids, names, flags, numbers and times, and no conversation text. Times are Unix seconds.
"""

from __future__ import annotations

from collections import namedtuple
from typing import Any

from sqlalchemy import BLOB, Boolean, Column, Index, MetaData, Table, Text

from .stores import FLOAT, WHOLE, model_table

metadata = MetaData()


def _table(name: str, group: str, *items: Any, **options: Any) -> Table:
    return model_table(f"hermes_orm_{name}", metadata, *items, info={"group": group}, **options)


def _row_type(table: Table) -> Any:
    """Make a named tuple of the table's columns, so that the code that fills it need not know their order."""
    return namedtuple("Row", table.c.keys())


def _columns(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _usage_columns() -> list[Column[Any]]:
    return [
        Column("session_id", Text, doc="The session that spent it."),
        Column("model", Text, doc="The model, or 'unknown'."),
        Column("provider", Text, doc="Who bills for it, or ''."),
        Column("task", Text, doc="'' for the main loop; else a side task, such as 'compression'."),
        Column("api_calls", WHOLE, doc="Model calls. Hermes counts them from schema 8."),
        Column("input_tokens", WHOLE, doc="Prompt tokens, without cache reads and writes."),
        Column("output_tokens", WHOLE, doc="Completion tokens, reasoning included."),
        Column("cache_read_tokens", WHOLE, doc="Prompt tokens read from the cache."),
        Column("cache_write_tokens", WHOLE, doc="Prompt tokens written to the cache."),
        Column("reasoning_tokens", WHOLE, doc="The part of the output that was reasoning."),
        Column("total_tokens", WHOLE, doc="Input, output, cache reads and cache writes."),
        Column("cost_usd", FLOAT, doc="The billed cost, else Hermes' estimate or your price; None when unknown."),
        Column("cost_basis", Text, doc="'actual', 'estimated', 'included', 'listed' or 'unknown'."),
        Column(
            "from_counters",
            Boolean,
            doc="True if it comes from the session's counters, and not from Hermes' split by model.",
        ),
    ]


def _incomplete_cost_columns() -> list[Column[Any]]:
    return [
        Column("lacks_rate", Boolean),  # The price list has the model, but lacks a rate that this row needs.
        Column("has_unpriced_call", Boolean),  # Hermes stored a cost, but had no price for the latest call.
    ]


# A row for every session id in the file, also for one that only messages or usage still name.
sessions = _table(
    "sessions",
    "sessions",
    Column("id", Text, primary_key=True),
    *_columns(Text, "source", "lineage_kind", "parent_id", "conversation_id", "task_root_id", "owner_id", "cron_job"),
    *_columns(WHOLE, "depth", "total_tokens", "unpriced_tokens"),
    *_columns(FLOAT, "started_at", "cost_usd", "task_cost_usd", "heartbeat_at"),
    *_columns(Text, "project", "chat", "kanban_task"),
    Column("job_name", Text),  # The name of its scheduled job, as the session's own title gives it.
    Column("is_shared", Boolean),  # Whether several people write in it; NULL where the file does not say.
    Column("is_imported", Boolean),
    Column("origin", Text),
    Column("profile", Text),  # The profile that it ran for. A gateway can store several profiles in one file.
    Index("hermes_orm_sessions_by_conversation", "conversation_id"),
    Index("hermes_orm_sessions_by_task", "task_root_id"),
    sqlite_with_rowid=False,
)
usage = _table(
    "usage",
    "sessions",
    Column("id", WHOLE, primary_key=True, doc="An arbitrary key, which stays the same after a refresh."),
    *_usage_columns(),
    Column("spent_at", FLOAT),  # Its session's start; if that is unknown, the time of the row's first call.
    *_columns(FLOAT, "first_seen", "last_seen"),
    *_incomplete_cost_columns(),
    Index("hermes_orm_usage_by_session", "session_id"),
)
INTERNAL_USAGE_COLUMNS = ("spent_at", "first_seen", "last_seen", "lacks_rate", "has_unpriced_call")
SessionRow, UsageRow = _row_type(sessions), _row_type(usage)

# Most messages are ordinary: they are in the history, and their role gives their author. Only the other messages have a
# row here.
messages = _table(
    "messages",
    "messages",
    Column("id", WHOLE, primary_key=True),
    Column("author", Text),
    *_columns(Boolean, "is_copy", "is_undone", "in_history", "in_own_history"),
    # ``Message.text`` needs these two flags: whether the content begins with a sender's name, and whether it is a
    # delivery followed by a request. The message's own row cannot tell.
    *_columns(Boolean, "has_sender", "follows_delivery"),
    Column("unknown_kind", Text),  # A role or display_kind that the rules do not know.
    Column("original_id", WHOLE),
    sqlite_with_rowid=False,  # In a converted file an id can be text.
)
activity = _table(
    "activity",
    "messages",
    Column("id", Text, primary_key=True),
    Column("messages", WHOLE),
    Column("last_active_at", FLOAT),
    Column("compaction_count", WHOLE),
)
# When each session called a model, which is needed to split its usage over time. ``facts.timelines`` packs it.
timelines = _table("timelines", "messages", Column("id", Text, primary_key=True), Column("timeline", BLOB))


def _call_columns() -> list[Column[Any]]:
    return [
        *_columns(Text, "session_id", "call_id", "name"),
        *_columns(WHOLE, "message_id", "position", "message_row", "result_message_id", "result_row", "turn_id"),
        *_columns(FLOAT, "called_at", "duration"),
        Column("is_undone", Boolean),
        Column("skill", Text, doc="The skill that the model loaded with this call; else None."),
    ]


def _turn_columns() -> list[Column[Any]]:
    return [
        *_columns(Text, "session_id", "author"),
        *_columns(WHOLE, "message_id", "call_count", "reply_message_id"),
        *_columns(FLOAT, "started_at", "ended_at", "duration"),
        Column("is_undone", Boolean),
        Column("skill", Text, doc="The skill that its request invoked, as 'notes' for `/notes`; else None."),
    ]


# To tell whether a call failed we must read its result, and results are most of the file. So calls and turns are first
# written to the "unjudged" tables, which lack failures but are enough for counting. The full tables are filled only
# when a statement needs them.
unjudged_calls = _table("unjudged_calls", "messages", *_call_columns())
unjudged_turns = _table("unjudged_turns", "messages", *_turn_columns())
calls = _table(
    "calls",
    "results",
    *_call_columns(),
    Column("failed", Boolean),
    Index("hermes_orm_calls_by_message", "message_id", "position"),
    Index("hermes_orm_calls_by_session", "session_id"),
    Index("hermes_orm_calls_by_turn", "turn_id", "failed"),
    Index("hermes_orm_calls_by_name", "name", "session_id", "called_at", "failed", "result_message_id"),
)
turns = _table(
    "turns",
    "results",
    *_turn_columns(),
    Column("failure_count", WHOLE),
    Index("hermes_orm_turns_by_message", "message_id"),
    Index("hermes_orm_turns_by_session", "session_id"),
)


def _shares(name: str) -> Table:
    """Make a table of shares. A share is the part of a row of usage that was spent at one time, ``spent_at``.

    A share's ``id`` is that of the row of usage, so it is not unique.
    """
    return _table(
        name, name, Column("id", WHOLE), *_usage_columns(), Column("spent_at", FLOAT), *_incomplete_cost_columns()
    )


# ``shares`` splits usage by quarter of an hour, which is enough for days and hours in any time zone. ``exact_shares``
# splits it by reply, for a period that begins or ends inside a quarter of an hour.
shares = _shares("shares")
exact_shares = _shares("exact_shares")

# This is a separate table from ``turns``, because spend depends on prices, and most statements about turns do not need
# it.
turn_spend = _table(
    "turn_spend",
    "turn_spend",
    Column("id", WHOLE, primary_key=True),  # The id of the message that began the turn.
    Column("total_tokens", WHOLE),
    Column("cost_usd", FLOAT),
    sqlite_with_rowid=False,
)
