"""Syncing a file, changing it as Hermes would, and reading a warehouse back."""

import sqlite3
from collections import Counter
from contextlib import closing

from sqlalchemy import NullPool, create_engine, select, text

import hermes_orm
from hermes_orm import warehouse
from hermes_orm.models import stored_tables as tables

from ..support import DAY, JUNE_1, calls, message, rows

TOTAL = "SELECT sum(total_tokens) FROM hermes_usage"
_ONLY_FOR_THE_SYNC = ("origin", "former_checkpoints")
SUMMARY = "[CONTEXT COMPACTION — REFERENCE ONLY] What came before."


def sync_file(path, url, origin="host/default", *, prices=None, **options):
    with hermes_orm.open(path, prices=prices) as db:
        return warehouse.sync(db, url, origin=origin, **options)


def edit(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(f"PRAGMA synchronous=OFF; {script}")


def query(url, statement):
    """Run a statement, or SQL text, on a plain engine such as a user makes."""
    with create_engine(url, poolclass=NullPool).begin() as connection:
        result = connection.execute(text(statement) if isinstance(statement, str) else statement)
        return [tuple(row) for row in result] if result.returns_rows else None


def contents(url, origin):
    """Every row about the sessions that one origin sent first, as its table's name, its session's id and its cells."""
    with create_engine(url, poolclass=NullPool).connect() as connection:
        prompts = select(*tables.prompts.c["hash", "prompt"]).where(tables.prompts.c.origin == origin)
        return {(tables.prompts.name, *row) for row in connection.execute(prompts)} | {
            (table.name, *row)
            for table in (*tables.SESSIONS, *tables.DETAILS, tables.delegations)
            for row in connection.execute(
                select(tables.session_key(table), *(c for c in table.c if c.name not in _ONLY_FOR_THE_SYNC)).where(
                    table.c.origin == origin
                )
            )
        }


def figures(url):
    """The rows of the six views, without the ids that a warehouse gives, so that two warehouses can be compared."""
    columns = {
        "sessions": "id, model, source, message_count, lineage_kind, conversation_id, owner_id, total_tokens, cost_usd",
        "messages": "session_id, role, author, text, tool_call_id",
        "turns": "session_id, author, call_count, failure_count, is_undone, total_tokens",
        "tool_calls": "session_id, call_id, name, failed, is_undone, arguments, result",
        "usage": "session_id, model, task, total_tokens, cost_usd",
        "spend": "session_id, CAST(day AS TEXT), model, task, total_tokens",
    }
    return {view: Counter(query(url, f"SELECT {names} FROM hermes_{view}")) for view, names in columns.items()}


def read(url, statement):
    """Run a statement on the usual models, through ``hermes_orm.open``."""
    with hermes_orm.open(warehouse=url) as db:
        return rows(db, statement)


def by_day(url, figure="total_tokens"):
    """One figure for each day of the month, in UTC."""
    found = query(url, f"SELECT CAST(day AS TEXT), sum({figure}) FROM hermes_spend GROUP BY 1")
    return {int(day[-2:]): value and round(float(value), 9) for day, value in found}


def noon(day):
    """Unix seconds of noon on a day of June 2026."""
    return JUNE_1 + (day - 1) * DAY + DAY // 2


def turn(chat, word, time, tokens=0, cost=0.0):
    """SQL for a request, a call, its result and a reply, ten seconds apart, and for what they spent."""
    return (
        message(chat, "user", f"Ask {word}", timestamp=time)
        + message(chat, "assistant", "", tool_calls=calls((word, "ls")), timestamp=time + 10)
        + message(chat, "tool", f"Result {word}", tool_call_id=word, timestamp=time + 20)
        + message(chat, "assistant", f"Answer {word}", timestamp=time + 30)
        + f"""UPDATE sessions SET input_tokens = input_tokens + {tokens},
              estimated_cost_usd = coalesce(estimated_cost_usd, 0) + {cost} WHERE id = '{chat}';"""
    )


def carried_over(source, target, time):
    """SQL for a compaction: a summary in ``target``, then a copy of the last turn of ``source``, written at once."""
    cells = "role, content, tool_calls, tool_call_id"
    return f"""
        CREATE TEMP TABLE tail AS SELECT * FROM messages WHERE session_id = '{source}' ORDER BY id DESC LIMIT 4;
        UPDATE messages SET active = 0, compacted = 1 WHERE session_id = '{target}' AND active;
        {message(target, "user", f"{SUMMARY} {time}", timestamp=time)}
        INSERT INTO messages (session_id, timestamp, {cells})
        SELECT '{target}', {time} + row_number() OVER (ORDER BY id) / 1e3, {cells} FROM tail ORDER BY id;
        DROP TABLE tail;
    """


def continued(parent, child, time):
    """SQL for a compaction that ends a session, and goes on in a new one."""
    return f"""
        UPDATE sessions SET ended_at = {time}, end_reason = 'compression' WHERE id = '{parent}';
        INSERT INTO sessions (id, source, started_at, parent_session_id) VALUES ('{child}', 'cli', {time}, '{parent}');
        {carried_over(parent, child, time)}
    """


def pruned(chat):
    """SQL for what Hermes' ``prune_sessions`` does to one session."""
    return f"""
        UPDATE sessions SET parent_session_id = NULL WHERE parent_session_id = '{chat}';
        DELETE FROM messages WHERE session_id = '{chat}';
        DELETE FROM session_model_usage WHERE session_id = '{chat}';
        DELETE FROM sessions WHERE id = '{chat}';
    """
