"""Conversations, message counts and tool figures."""

from datetime import UTC, date, datetime

import pandas

from hermes_orm import HermesSession, queries

from ..support import JUNE_1, calls, column, message, rows, session


def test_a_conversation_covers_its_segments_and_the_newest_comes_first(opened):
    db = opened(
        session("a", title="First", end_reason="compression", input_tokens=1, estimated_cost_usd=0.5)
        + session("b", title="Second", parent_session_id="a", end_reason="compression", input_tokens=2)
        + session("c", parent_session_id="b", input_tokens=4, estimated_cost_usd=0.25)
        + session("other", source="cron", started_at=JUNE_1 + 60)
        + message("a", "user", "Hi")
        + message("c", "user", "Bye", timestamp=JUNE_1 + 120)
    )
    start, one, two = (datetime(2026, 6, 1, 0, minute, tzinfo=UTC) for minute in range(3))
    assert rows(db, queries.conversations()) == [
        ("a", "Second", "cli", "root", start, two, 2, 7, 2, 0.75, 0.75),
        ("other", None, "cron", "root", one, one, 0, 0, 0, None, None),
    ]
    assert column(db, queries.conversations().where(HermesSession.source == "cron")) == ["other"]


def test_message_counts(db):
    assert dict(rows(db, queries.message_counts())) == {"chat": 4, "helper": 3, "cron_digest_20260602_060000": 1}


def test_tool_stats(opened):
    db = opened(
        session("a")
        + session("b")
        + message("a", "assistant", tool_calls=calls(("1", "ls"), ("2", "ls"), ("3", "rm")))
        + message("a", "tool", '{"error": "no"}', tool_call_id="1")
        + message("a", "tool", "fine", tool_call_id="3")
        + message("b", "assistant", tool_calls=calls(("1", "ls")), timestamp=JUNE_1 - 1)
    )
    assert rows(db, queries.tool_stats()) == [("ls", 3, 1, 2, 2), ("rm", 1, 0, 0, 1)]
    assert rows(db, queries.tool_stats(until=date(2026, 6, 1))) == [("ls", 1, 0, 1, 1)]
    assert rows(db, queries.tool_stats(since=date(2026, 6, 1))) == [("ls", 2, 1, 1, 1), ("rm", 1, 0, 0, 1)]
    assert rows(db, queries.tool_stats(since=date(2026, 6, 1), tz="America/Lima")) == []


def test_every_builder_works_through_pandas(db):
    statements = [
        queries.conversations(),
        queries.history(),
        queries.history("chat"),
        queries.context("helper"),
        queries.message_counts(),
        queries.search("tide"),
        queries.usage_by("day", "model"),
        queries.tool_stats(),
        db.match("tide"),
    ]
    assert [len(pandas.read_sql(statement, db.engine)) for statement in statements] == [3, 8, 4, 3, 3, 1, 3, 2, 1]
