"""The tables of a warehouse. Each row has both Hermes' columns and our facts, so a query computes no facts.

These definitions are the stored format, revision 4. A test compares them with ``fixtures/warehouse_4.sql``, so any
change needs a new revision. Times are Unix seconds, except in ``hermes_origins``. A row's ``origin`` is the first
origin that sent its session.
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
_LONG_TEXT_COLUMNS = (
    *("content", "tool_calls"),
    *("reasoning", "reasoning_content", "reasoning_details", "codex_reasoning_items"),
)


def _columns(kind: Any, *names: str) -> list[Column[Any]]:
    return [Column(name, kind) for name in names]


def _hermes_columns(model: Any) -> list[Column[Any]]:
    """Return a column for each of Hermes' columns in a model.

    Long text comes last, because SQLite must read through a cell to reach the ones behind it.
    """
    known = (column for column in model.__table__.c if added(column).version <= NEWEST_STORED_VERSION)
    return [
        Column(column.name, _TYPES[getattr(column.type, "impl_instance", column.type).python_type])
        for column in sorted(known, key=lambda column: column.name in _LONG_TEXT_COLUMNS)
    ]


def _table(name: str, key: tuple[str, ...], *items: Any, **options: Any) -> Table:
    origin = Column("origin", Text, nullable=False)
    return Table(name, metadata, origin, *items, PrimaryKeyConstraint(*key, name=f"{name}_key"), **options)


def _add_indexes(table: Table, **indexes: tuple[str, ...]) -> None:
    for name, columns in indexes.items():
        Index(f"{table.name}_{name}", *(table.c[column] for column in columns))


def _sessions_table(name: str) -> Table:
    table = _table(
        name,
        ("id",),
        # The facts. Hermes' own columns have the names ``source`` and ``started_at``, so those two facts are renamed.
        *_columns(Text, "surface", "lineage_kind", "parent_id", "conversation_id", "task_root_id", "owner_id"),
        *_columns(Text, "cron_job", "project", "chat", "kanban_task", "job_name", "profile"),
        *_columns(BigInteger, "depth", "total_tokens", "unpriced_tokens", "history_count", "compaction_count"),
        *_columns(Double, "began_at", "last_active_at", "cost_usd", "task_cost_usd"),
        *_columns(Boolean, "is_shared", "is_imported"),
        # The next eight columns are the sync's bookkeeping.
        #
        # The session's id in Hermes. ``id`` is the same, or ID@ORIGIN if a different session already had that id.
        Column("hermes_id", Text),
        Column("number", BigInteger),  # Unique to the session. The ids of its messages and usage end in it.
        Column("root_id", Text),  # Its first ancestor, by which a sync finds all its relatives.
        Column("has_text", Boolean),
        Column("is_redacted", Boolean),  # True if all its stored text is known to be redacted.
        Column("revision", BigInteger),  # The warehouse's revision when a sync last sent the session.
        # For a session upgraded from revision 1 or 2, the last activity stored then. Those revisions did not record
        # copies.
        Column("upgraded_until", Double),
        # The spend checkpoints of origins that sent the session, and have since been merged or forgotten.
        Column("former_checkpoints", Text),
        *_hermes_columns(HermesSession),
        *_columns(Text, "other_numbers", "other_text"),
    )
    _add_indexes(table, by_conversation=("conversation_id",), by_task=("task_root_id",), by_root=("root_id",))
    return table


def _spend_columns() -> list[Column[Any]]:
    return [
        Column("id", BigInteger, autoincrement=False),
        *_columns(Text, "session_id", "model", "provider", "task", "cost_basis"),
        *_columns(BigInteger, *COUNTERS, "total_tokens"),
        *_columns(Double, "cost_usd", "spent_at"),
        *_columns(Boolean, "from_counters", "lacks_rate", "has_unpriced_call"),
        Column("stored_cost_usd", Double),  # Hermes' own cost, where a price list has replaced it.
    ]


sessions = _sessions_table("hermes_stored_sessions")
# Sessions whose own row is gone from Hermes, although messages or usage still refer to them. They need facts, but must
# not show as a ``HermesSession``, so they have a separate table.
left_over_sessions = _sessions_table("hermes_stored_left_over_sessions")

messages = _table(
    "hermes_stored_messages",
    ("id",),
    *_columns(Text, "author", "unknown_kind"),
    *_columns(Boolean, "is_copy", "is_undone", "in_history", "in_own_history"),
    Column("hermes_id", BigInteger),  # Its id in the file that first sent it.
    # The length of its words. It helps a sync to recognise a message whose text is not stored.
    Column("size", BigInteger),
    Column("seen_again", Text),  # The times of its copies and rewritten rows, as a JSON list.
    Column("text_key", BigInteger),  # A salted digest of its text, by which a sync sees a change. NULL without text.
    Column("forgotten", BigInteger),  # See ``warehouse.privacy.censor.Forgotten``.
    Column("sender", Text),
    *_hermes_columns(Message),  # ``content`` is the message's own words, or a summary.
    Column("summary", Text),  # The whole text of a row that holds both a summary and a message.
    Column("folded", Text),  # On PostgreSQL, the case-folded words for searching. NULL where lower() gives the same.
)
# In SQLite an INTEGER key is the rowid, which needs no separate index.
messages.c.id.type = BigInteger().with_variant(Integer, "sqlite")
messages.c.id.autoincrement = False

# A call's result is the ``content`` of the message that ``result_message_id`` names.
calls = _table(
    "hermes_stored_calls",
    ("message_id", "position"),
    *_columns(Text, "session_id", "call_id", "name", "skill"),
    *_columns(BigInteger, "message_id", "position", "result_message_id", "turn_id"),
    *_columns(Double, "called_at", "duration"),
    *_columns(Boolean, "is_undone", "failed"),
    Column("arguments", Text),
)
turns = _table(
    "hermes_stored_turns",
    ("message_id",),
    Column("message_id", BigInteger().with_variant(Integer, "sqlite"), autoincrement=False),
    *_columns(Text, "session_id", "author", "skill"),
    *_columns(BigInteger, "call_count", "failure_count", "reply_message_id", "total_tokens"),
    *_columns(Double, "started_at", "ended_at", "duration", "cost_usd"),
    Column("is_undone", Boolean),
)
usage = _table(
    "hermes_stored_usage",
    ("id",),
    *_spend_columns(),
    *_columns(Double, "first_seen", "last_seen"),
    *_columns(Text, "stored_cost_basis"),
)
# Rows of usage cut into parts, each at the time of one reply. ``id`` is that of the whole row.
shares = _table("hermes_stored_shares", ("id", "part"), *_spend_columns(), *_columns(BigInteger, "part", "turn_id"))
model_usage = _table(
    "hermes_stored_model_usage",
    ("session_id", "ordinal"),
    Column("ordinal", BigInteger),
    *_hermes_columns(SessionModelUsage),
    *_columns(Text, "other_numbers", "other_text"),
)
delegations = _table(
    "hermes_stored_delegations",
    ("delegation_id",),
    *_hermes_columns(AsyncDelegation),
    *_columns(Text, "other_numbers", "other_text"),
)
# The texts that a session's ``system_prompt_hash`` and ``tool_names`` refer to.
prompts = _table("hermes_stored_prompts", ("hash", "origin"), *_columns(Text, "hash", "prompt"))

# The sync state: what each origin last saw of each session that it has sent. Unlike in the other tables, ``origin`` is
# any origin that sent the session, and not only the first.
last_seen = _table(
    "hermes_last_seen",
    ("number",),
    Column("number", BigInteger().with_variant(Integer, "sqlite"), Identity()),
    *_columns(Text, "session_id", "hermes_id"),
    # The session's start in this origin's file. It is later than the stored start if Hermes has recreated the session.
    Column("began_at", Double),
    # A sync skips a family if its messages still give ``family_key``, and each of its sessions still gives ``digest``.
    *_columns(Text, "family_key", "digest"),
    Column("family_size", BigInteger),
    Column("counters", Text),  # Hermes' counters, as a JSON list. NULL if they come from revision 1, which had none.
    Column("checkpoints", Text),  # See ``rules.spend.ledger``.
    *_columns(BigInteger, "last_message_id", "rewind_count"),
    Column("latest_message_at", Double),
    Column("settled_at", Double),  # The session's usage has been cut into shares up to this time.
    sqlite_autoincrement=True,
)
origins = _table(
    "hermes_origins",
    ("origin",),
    *_columns(Instant, "last_sync", "last_active"),
    Column("version", BigInteger),  # Hermes' schema version.
    *_columns(Boolean, "content", "redact", "reprice"),
    Column("price_list", Text),
    # These three record the file's data quality at the last sync. See ``queries.strays.DataQuality``.
    *_columns(BigInteger, "unreadable_rows", "too_dear_sessions"),
    Column("has_lost_columns", Boolean),
    Column("absent_columns", Text),  # Hermes' columns that the file lacked, as a JSON list of "table.column".
    Column("stamp", Text),  # If the file and the choices still give this stamp, the command skips the sync.
)
# The requests to forget, which apply to every origin. See ``warehouse.privacy.requests``.
forgotten = Table(
    "hermes_forgotten",
    metadata,
    *(Column(name, Text, primary_key=True) for name in ("kind", "digest")),
    Column("until", Double, nullable=False),
    Column("salt", Text),  # What the digests were salted with. Every row has the same.
)

_add_indexes(messages, by_session=("session_id",))
_add_indexes(calls, by_session=("session_id",), by_turn=("turn_id",))
_add_indexes(turns, by_session=("session_id",))
_add_indexes(usage, by_session=("session_id",))
_add_indexes(shares, by_session=("session_id",), by_time=("spent_at",))
_add_indexes(last_seen, by_session=("session_id",), by_hermes_id=("hermes_id",))
Index("hermes_last_seen_once", last_seen.c.origin, last_seen.c.session_id, unique=True)

SESSIONS = (sessions, left_over_sessions)
DETAILS = (messages, calls, turns, usage, shares, model_usage)  # The other rows of a session, by ``session_id``.


def session_key(table: Table) -> Column[str]:
    """The column that names the session to which a row belongs."""
    return table.c["id" if table in SESSIONS else "parent_session_id" if table is delegations else "session_id"]


def _facts_in(facts: Table, tables: tuple[Table, ...], /, *conditions: Any, **renamed: str) -> StoredAs:
    """Describe how a warehouse supplies a table of facts, which it stores as columns of the rows in ``tables``.

    ``renamed`` maps a fact's name to its stored name. Facts that only serve to compute others are not stored, and read
    as NULL.
    """

    def cells(table: Table) -> list[Any]:
        names = {name: renamed.get(name, name) for name in facts.c.keys()}  # noqa: SIM118
        special = {"has_sender": table.c.sender.is_not(None)} if table is messages else {}
        return [special.get(name, table.c.get(stored, null())).label(name) for name, stored in names.items()]

    return StoredAs(tables[0], union_all(*(select(*cells(table)).where(*conditions) for table in tables)), renamed)


def _each_prompt_once() -> StoredAs:
    """Each origin stores its own copy of a prompt, but the model needs one row for each hash."""
    other = prompts.alias("hermes_orm_other").c
    is_repeated = exists().where(other.hash == prompts.c.hash, other.origin < prompts.c.origin)
    return StoredAs(prompts, select(prompts.c.hash, prompts.c.prompt).where(~is_repeated))


# As in a snapshot, an ordinary message has no row of facts. This condition selects the other messages.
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
