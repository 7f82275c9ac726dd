"""The tables of a warehouse. A row has Hermes' own columns and the facts about it, so the models read it as it is.

These definitions are the stored format, revision 4. A test holds them to ``fixtures/warehouse_4.sql``, so any change
needs a new revision. Times are Unix seconds. Every row has an ``origin``: the first that sent its session.
"""

from __future__ import annotations

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Identity,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    PrimaryKeyConstraint,
    Table,
    Text,
    exists,
    null,
    or_,
    select,
    union_all,
)

from ..rules.spend.counters import COUNTERS
from . import fact_tables
from .base import added
from .delegation import AsyncDelegation
from .message import Message
from .model_usage import SessionModelUsage
from .prompt import SystemPrompt
from .session import HermesSession
from .stores import STORED_AS, StoredAs
from .times import Instant

# A column that Hermes added after this version has no column here. Its cells go in ``other_numbers`` or ``other_text``.
NEWEST_STORED_VERSION = 33

metadata = MetaData()

_TYPES: dict[type, Any] = {str: Text, int: BigInteger, float: Double, bytes: LargeBinary}
_LONG = ("content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items")


def _of(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _of_hermes(model: Any) -> list[Column[Any]]:
    """Long text comes last, since SQLite must read through a cell to reach the ones behind it."""
    known = (column for column in model.__table__.c if added(column).version <= NEWEST_STORED_VERSION)
    return [
        Column(column.name, _TYPES[getattr(column.type, "impl_instance", column.type).python_type])
        for column in sorted(known, key=lambda column: column.name in _LONG)
    ]


def _table(name: str, key: tuple[str, ...], *items: Any, **options: Any) -> Table:
    origin = Column("origin", Text, nullable=False)
    return Table(name, metadata, origin, *items, PrimaryKeyConstraint(*key, name=f"{name}_key"), **options)


def _indexed(table: Table, **indexes: tuple[str, ...]) -> None:
    for name, columns in indexes.items():
        Index(f"{table.name}_{name}", *(table.c[column] for column in columns))


def _sessions(name: str) -> Table:
    table = _table(
        name,
        ("id",),
        # The facts. Hermes' own columns have the names ``source`` and ``started_at``, so those two facts are renamed.
        *_of(Text, "surface", "lineage_kind", "parent_id", "conversation_id", "task_root_id", "owner_id", "cron_job"),
        *_of(Text, "project", "chat", "kanban_task", "job_name", "profile"),
        *_of(BigInteger, "depth", "total_tokens", "unpriced_tokens", "history_count", "compaction_count"),
        *_of(Double, "began_at", "last_active_at", "cost_usd", "task_cost_usd"),
        *_of(Boolean, "is_shared", "is_imported"),
        # These serve the sync.
        Column("hermes_id", Text),  # Its id in Hermes. ``id`` is ID@ORIGIN if another session had taken that.
        Column("number", BigInteger),  # The last digits of the ids of its messages and its usage.
        Column("root_id", Text),  # Its first ancestor, by which a sync finds all its relatives.
        Column("has_text", Boolean),
        Column("is_redacted", Boolean),  # Whether all its text is known to be.
        Column("revision", BigInteger),  # That of the sync which last sent it.
        Column("upgraded_until", Double),  # The last activity that revision 1 or 2 saw. They kept no record of copies.
        Column("former_checkpoints", Text),  # Those of origins that sent it, and have since been merged or forgotten.
        *_of_hermes(HermesSession),
        *_of(Text, "other_numbers", "other_text"),
    )
    _indexed(table, by_conversation=("conversation_id",), by_task=("task_root_id",), by_root=("root_id",))
    return table


def _spend() -> list[Column[Any]]:
    return [
        Column("id", BigInteger, autoincrement=False),
        *_of(Text, "session_id", "model", "provider", "task", "cost_basis"),
        *_of(BigInteger, *COUNTERS, "total_tokens"),
        *_of(Double, "cost_usd", "spent_at"),
        *_of(Boolean, "from_counters", "lacks_rate", "has_unpriced_call"),
        Column("stored_cost_usd", Double),  # Hermes' own cost, where a price list has replaced it.
    ]


sessions = _sessions("hermes_stored_sessions")
# The sessions that only messages or usage still name. They have facts, but no row of Hermes', so they are kept apart.
left_over_sessions = _sessions("hermes_stored_left_over_sessions")

messages = _table(
    "hermes_stored_messages",
    ("id",),
    *_of(Text, "author", "unknown_kind"),
    *_of(Boolean, "is_copy", "is_undone", "in_history", "in_own_history"),
    Column("hermes_id", BigInteger),  # Its id in the file that first sent it.
    Column("size", BigInteger),  # The length of its words, by which a sync knows it without them.
    Column("seen_again", Text),  # The times of its copies and rewritten rows, as a JSON list.
    Column("text_key", BigInteger),  # A salted digest of its text, by which a sync sees a change. NULL without text.
    Column("forgotten", BigInteger),  # See ``warehouse.privacy.censor.Forgotten``.
    Column("sender", Text),
    *_of_hermes(Message),  # ``content`` is the message's own words, or a summary.
    Column("summary", Text),  # The whole text of a row that holds both a summary and a message.
    Column("folded", Text),  # On PostgreSQL, the words as a search compares them, where lower() would not do.
)
messages.c.id.type = BigInteger().with_variant(Integer, "sqlite")  # So that it is the rowid, and needs no index.
messages.c.id.autoincrement = False

# A call's result is the ``content`` of the message that ``result_message_id`` names.
calls = _table(
    "hermes_stored_calls",
    ("message_id", "position"),
    *_of(Text, "session_id", "call_id", "name", "skill"),
    *_of(BigInteger, "message_id", "position", "result_message_id", "turn_id"),
    *_of(Double, "called_at", "duration"),
    *_of(Boolean, "is_undone", "failed"),
    Column("arguments", Text),
)
turns = _table(
    "hermes_stored_turns",
    ("message_id",),
    Column("message_id", BigInteger().with_variant(Integer, "sqlite"), autoincrement=False),
    *_of(Text, "session_id", "author", "skill"),
    *_of(BigInteger, "call_count", "failure_count", "reply_message_id", "total_tokens"),
    *_of(Double, "started_at", "ended_at", "duration", "cost_usd"),
    Column("is_undone", Boolean),
)
usage = _table(
    "hermes_stored_usage", ("id",), *_spend(), *_of(Double, "first_seen", "last_seen"), *_of(Text, "stored_cost_basis")
)
# Rows of usage cut into parts, each at the time of one reply. ``id`` is that of the whole row.
shares = _table("hermes_stored_shares", ("id", "part"), *_spend(), *_of(BigInteger, "part", "turn_id"))
model_usage = _table(
    "hermes_stored_model_usage",
    ("session_id", "ordinal"),
    Column("ordinal", BigInteger),
    *_of_hermes(SessionModelUsage),
    *_of(Text, "other_numbers", "other_text"),
)
delegations = _table(
    "hermes_stored_delegations",
    ("delegation_id",),
    *_of_hermes(AsyncDelegation),
    *_of(Text, "other_numbers", "other_text"),
)
# The texts that a session's ``system_prompt_hash`` and ``tool_names`` refer to.
prompts = _table("hermes_stored_prompts", ("hash", "origin"), *_of(Text, "hash", "prompt"))

# What each origin last saw of each session that it has sent. Here ``origin`` is that origin, and not the first.
last_seen = _table(
    "hermes_last_seen",
    ("number",),
    Column("number", BigInteger().with_variant(Integer, "sqlite"), Identity()),
    *_of(Text, "session_id", "hermes_id"),
    Column("began_at", Double),  # The start in that file, which is later if Hermes has made the session anew.
    # A sync skips a family whose messages still have this key, and whose sessions still have their digests.
    *_of(Text, "family_key", "digest"),
    Column("family_size", BigInteger),
    Column("counters", Text),  # Hermes' own, as a JSON list. Revision 1 kept none.
    Column("checkpoints", Text),  # See ``rules.spend.ledger``.
    *_of(BigInteger, "last_message_id", "rewind_count"),
    Column("latest_message_at", Double),
    Column("settled_at", Double),  # The time up to which its usage has been shared out.
    sqlite_autoincrement=True,
)
origins = _table(
    "hermes_origins",
    ("origin",),
    *_of(Instant, "last_sync", "last_active"),
    Column("version", BigInteger),  # Hermes' schema version.
    *_of(Boolean, "content", "redact", "reprice"),
    Column("price_list", Text),
    *_of(BigInteger, "unreadable_rows", "too_dear_sessions"),
    Column("has_lost_columns", Boolean),
    Column("absent_columns", Text),  # Hermes' columns that the file lacked, as a JSON list of "table.column".
    Column("stamp", Text),  # By this the command sees that the file has not changed.
)
# The requests to forget, which hold for every origin.
forgotten = Table(
    "hermes_forgotten",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("kind", "digest")),
    Column("until", Double, nullable=False),
)

_indexed(messages, by_session=("session_id",))
_indexed(calls, by_session=("session_id",), by_turn=("turn_id",))
_indexed(turns, by_session=("session_id",))
_indexed(usage, by_session=("session_id",))
_indexed(shares, by_session=("session_id",), by_time=("spent_at",))
_indexed(last_seen, by_session=("session_id",), by_hermes_id=("hermes_id",))
Index("hermes_last_seen_once", last_seen.c.origin, last_seen.c.session_id, unique=True)

SESSIONS = (sessions, left_over_sessions)
DETAILS = (messages, calls, turns, usage, shares, model_usage)  # The other rows of a session, by ``session_id``.


def session_key(table: Table) -> Column[str]:
    """The column that names the session to which a row belongs."""
    return table.c["id" if table in SESSIONS else "parent_session_id" if table is delegations else "session_id"]


def _facts_in(facts: Table, tables: tuple[Table, ...], /, *conditions: Any, **renamed: str) -> StoredAs:
    """Facts that lie in the rows that they are about. Those that only serve to work out others are not kept."""

    def cells(table: Table) -> list[Any]:
        names = {name: renamed.get(name, name) for name in facts.c.keys()}  # noqa: SIM118
        special = {"has_sender": table.c.sender.is_not(None)} if table is messages else {}
        return [special.get(name, table.c.get(stored, null())).label(name) for name, stored in names.items()]

    return StoredAs(tables[0], union_all(*(select(*cells(table)).where(*conditions) for table in tables)), renamed)


def _each_prompt_once() -> StoredAs:
    other = prompts.alias("hermes_orm_other").c
    is_repeated = exists().where(other.hash == prompts.c.hash, other.origin < prompts.c.origin)
    return StoredAs(prompts, select(prompts.c.hash, prompts.c.prompt).where(~is_repeated))


# As in a file, only the messages that are not ordinary have a row of facts.
_is_unusual = or_(
    ~messages.c.in_history,
    messages.c.author == "hermes",
    messages.c.sender.is_not(None),
    messages.c.unknown_kind.is_not(None),
)
STORED_AS.update(
    {
        HermesSession.__tablename__: StoredAs(sessions),
        Message.__tablename__: StoredAs(messages),
        SessionModelUsage.__tablename__: StoredAs(model_usage),
        AsyncDelegation.__tablename__: StoredAs(delegations),
        SystemPrompt.__tablename__: _each_prompt_once(),
        fact_tables.sessions.name: _facts_in(fact_tables.sessions, SESSIONS, source="surface", started_at="began_at"),
        fact_tables.activity.name: _facts_in(fact_tables.activity, SESSIONS, messages="history_count"),
        fact_tables.messages.name: _facts_in(fact_tables.messages, (messages,), _is_unusual),
        fact_tables.turn_spend.name: _facts_in(fact_tables.turn_spend, (turns,), id="message_id"),
        fact_tables.usage.name: StoredAs(usage),
        **dict.fromkeys((fact_tables.shares.name, fact_tables.exact_shares.name), StoredAs(shares)),
        **dict.fromkeys((fact_tables.calls.name, fact_tables.unjudged_calls.name), StoredAs(calls)),
        **dict.fromkeys((fact_tables.turns.name, fact_tables.unjudged_turns.name), StoredAs(turns)),
    }
)
