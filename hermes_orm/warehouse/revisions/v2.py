"""Revision 2 adds the times of spend, and tables for turns, origins and clones.

An upgrade cannot read Hermes' file, so it fills the new columns only as far as the rows of revision 1 allow.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from alembic.operations import Operations

TIME = sa.DateTime(timezone=True)
COUNTERS = ("api_calls", "input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
ADDED: dict[str, dict[str, Any]] = {
    "hermes_sessions": {
        **dict.fromkeys(("depth", "message_count", "unpriced_tokens"), sa.BigInteger),
        **{"task_cost_usd": sa.Double, "counters": sa.Text, "last_message_id": sa.BigInteger, "settled_at": sa.Double},
    },
    "hermes_usage": {"spent_at": sa.Double, "lacks_rate": sa.Boolean},
    "hermes_tool_calls": {"duration": sa.Double, "turn_id": sa.BigInteger},
    "hermes_messages": dict.fromkeys(("author", "tool_calls", "folded"), sa.Text),
}
INDEXES = {
    "hermes_sessions_by_id": ["id"],
    "hermes_sessions_by_conversation": ["origin", "conversation_id"],
    "hermes_tool_calls_by_turn": ["turn_id"],
    "hermes_messages_by_id": ["id"],
    "hermes_turns_by_message": ["message_id"],
    "hermes_shares_by_time": ["spent_at"],
}
# These fill the new columns, and the table of origins, from the rows that are already stored.
_FILLING = (
    "UPDATE hermes_messages SET author = CASE role WHEN 'assistant' THEN 'model' ELSE 'tool' END"
    " WHERE role IN ('assistant', 'tool')",
    """UPDATE hermes_sessions AS s SET
        message_count = (SELECT count(*) FROM hermes_messages m WHERE m.origin = s.origin AND m.session_id = s.id),
        unpriced_tokens = (SELECT coalesce(sum(u.total_tokens), 0) FROM hermes_usage u
                           WHERE u.origin = s.origin AND u.session_id = s.id AND u.cost_usd IS NULL)""",
    """INSERT INTO hermes_origins
        SELECT origin, NULL, max(last_active), NULL,
               EXISTS (SELECT 1 FROM hermes_messages m WHERE m.origin = s.origin AND m.text IS NOT NULL),
               FALSE, 0, 0, FALSE, NULL
        FROM hermes_sessions s GROUP BY origin""",
)


def spend_query(dialect: str) -> str:
    """Return the query of the view ``hermes_spend``."""
    times = (
        "datetime(CAST(u.spent_at AS INTEGER), 'unixepoch') AS spent, date(CAST(u.spent_at AS INTEGER), 'unixepoch')"
        if dialect == "sqlite"
        else "to_timestamp(floor(u.spent_at)) AS spent, "
        "CAST(to_timestamp(floor(u.spent_at)) AT TIME ZONE 'UTC' AS DATE)"
    )
    return f"""
        SELECT {times} AS day, u.origin, u.session_id, s.conversation_id, s.owner_id, s.source, s.cron_job,
               u.model, u.provider, u.task, {", ".join(f"u.{name}" for name in COUNTERS)}, u.total_tokens, u.cost_usd,
               u.cost_basis, CASE WHEN u.cost_usd IS NULL THEN u.total_tokens ELSE 0 END AS unpriced_tokens
        FROM hermes_shares u LEFT JOIN hermes_sessions s ON s.origin = u.origin AND s.id = u.session_id
        WHERE NOT EXISTS (SELECT 1 FROM hermes_clones c WHERE c.origin = u.origin AND c.session_id = u.session_id)
    """


def upgrade(op: Operations) -> None:
    for table, columns in ADDED.items():
        for name, kind in columns.items():
            op.add_column(table, sa.Column(name, kind))
    _create_tables(op)
    connection = op.get_bind()
    for statement in _FILLING:
        connection.exec_driver_sql(statement)
    for origin in connection.exec_driver_sql("SELECT origin FROM hermes_origins").scalars().all():
        _fill_depths(connection, origin)
        _fill_shares(connection, origin)
        _fill_folded(connection, origin)
    for name, indexed in INDEXES.items():
        op.create_index(name, name.partition("_by_")[0], indexed)
    connection.exec_driver_sql(f"CREATE VIEW hermes_spend AS {spend_query(connection.dialect.name)}")


def _columns(kind: Any, *names: str, **options: Any) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, **options) for name in names]


def _create_tables(op: Operations) -> None:
    def key() -> list[sa.Column[Any]]:
        return [
            *_columns(sa.Text, "origin", "session_id", primary_key=True),
            sa.Column("ordinal", sa.BigInteger, primary_key=True),
        ]

    op.create_table(
        "hermes_turns",
        *key(),
        sa.Column("message_id", sa.BigInteger),
        sa.Column("author", sa.Text, nullable=False),
        *_columns(TIME, "started", "ended"),
        sa.Column("duration", sa.Double),
        *_columns(sa.BigInteger, "call_count", "failure_count", nullable=False),
        sa.Column("reply_message_id", sa.BigInteger),
        sa.Column("is_undone", sa.Boolean, nullable=False),
    )
    op.create_table(
        "hermes_shares",
        *key(),
        *_columns(sa.Text, "model", "provider", "task", nullable=False),
        *_columns(sa.BigInteger, *COUNTERS, "total_tokens", nullable=False),
        sa.Column("cost_usd", sa.Double),
        sa.Column("cost_basis", sa.Text, nullable=False),
        sa.Column("from_counters", sa.Boolean, nullable=False),
        sa.Column("spent_at", sa.Double),
        sa.Column("lacks_rate", sa.Boolean),
        sa.Column("part", sa.BigInteger, primary_key=True),
    )
    op.create_table(
        "hermes_openings",
        *key(),
        sa.Column("id", sa.BigInteger),
        sa.Column("role", sa.Text),
        sa.Column("sent", TIME),
        *_columns(sa.Text, "tool_call_id", "tool_name", "finish_reason", "text", "author", "tool_calls", "folded"),
    )
    op.create_table("hermes_clones", *key()[:2], sa.Column("counted_origin", sa.Text, nullable=False))
    op.create_table(
        "hermes_origins",
        sa.Column("origin", sa.Text, primary_key=True),
        *_columns(TIME, "last_sync", "last_active"),
        sa.Column("version", sa.BigInteger),
        *_columns(sa.Boolean, "content", "redact", nullable=False),
        *_columns(sa.BigInteger, "unreadable_rows", "too_dear_sessions", nullable=False),
        sa.Column("has_lost_columns", sa.Boolean, nullable=False),
        sa.Column("stamp", sa.Text),
    )


def _read(connection: sa.Connection, query: str, origin: str, **types: Any) -> Any:
    return connection.execute(sa.text(query).columns(**types), {"origin": origin})


def _update(connection: sa.Connection, statement: str, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(sa.text(statement), rows)


def _seconds(moment: datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _fill_depths(connection: sa.Connection, origin: str) -> None:
    query = "SELECT id, parent_session_id, lineage_kind FROM hermes_sessions WHERE origin = :origin"
    sessions = _read(connection, query, origin).all()
    known, children = {row.id for row in sessions}, defaultdict(list)
    for key, parent, kind in sessions:
        children[parent if parent in known and kind != "root" else None].append(key)
    depths, queue = dict.fromkeys(known, 0), list(children[None])
    for key in queue:
        depths.update(dict.fromkeys(children[key], depths[key] + 1))
        queue += children[key]
    rows = [{"origin": origin, "id": key, "depth": depth} for key, depth in depths.items()]
    _update(connection, "UPDATE hermes_sessions SET depth = :depth WHERE origin = :origin AND id = :id", rows)


def _fill_shares(connection: sa.Connection, origin: str) -> None:
    """Divide each row of usage equally among its session's replies. With no replies, date it at the session's start."""
    query = "SELECT id, started FROM hermes_sessions WHERE origin = :origin AND started IS NOT NULL"
    starts = {key: _seconds(started) for key, started in _read(connection, query, origin, started=TIME)}
    query = "SELECT session_id, sent FROM hermes_messages WHERE origin = :origin AND role = 'assistant'"
    replies: defaultdict[str, list[float]] = defaultdict(list)
    for key, sent in _read(connection, query, origin, sent=TIME):
        replies[key] += [_seconds(sent)] if sent else []
    parts: list[dict[str, Any]] = []
    for row in _read(connection, "SELECT * FROM hermes_usage WHERE origin = :origin", origin).mappings():
        parts += _parts(dict(row), sorted(replies[row["session_id"]]) or [starts.get(row["session_id"])])
    if parts:
        connection.execute(sa.table("hermes_shares", *map(sa.column, parts[0])).insert(), parts)
    rows = [{"origin": origin, "id": key, "start": start} for key, start in starts.items()]
    _update(connection, "UPDATE hermes_usage SET spent_at = :start WHERE origin = :origin AND session_id = :id", rows)


# Gives one share for each quarter of an hour (900 seconds), in proportion to the replies in it. ``COUNTERS[1:5]`` are
# the tokens that make up the total.
def _parts(whole: dict[str, Any], times: Sequence[Any]) -> Iterator[dict[str, Any]]:
    start, count = 0, len(times)
    for part, size in enumerate(Counter(time and time // 900 for time in times).values()):
        counters = {name: whole[name] * (start + size) // count - whole[name] * start // count for name in COUNTERS}
        tokens, cost = (
            sum(counters[name] for name in COUNTERS[1:5]),
            whole["cost_usd"] and whole["cost_usd"] * size / count,
        )
        yield whole | counters | {"total_tokens": tokens, "cost_usd": cost, "spent_at": times[start], "part": part}
        start += size


# Stores each text in case-folded form for searches, but only where lowering its ASCII letters would not give that form.
def _fill_folded(connection: sa.Connection, origin: str) -> None:
    query = "SELECT DISTINCT session_id FROM hermes_messages WHERE origin = :origin AND text IS NOT NULL"
    where = "WHERE origin = :origin AND session_id = :session_id"
    for session_id in _read(connection, query, origin).scalars().all():
        key = {"origin": origin, "session_id": session_id}
        texts = connection.execute(sa.text(f"SELECT ordinal, text FROM hermes_messages {where}"), key)
        rows = [
            key | {"ordinal": ordinal, "folded": folded}
            for ordinal, text in texts
            if text and (folded := unicodedata.normalize("NFC", text.casefold())).encode() != text.encode().lower()
        ]
        _update(connection, f"UPDATE hermes_messages SET folded = :folded {where} AND ordinal = :ordinal", rows)
