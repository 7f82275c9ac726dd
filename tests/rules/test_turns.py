"""Turns, and how long they and their calls took."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from sqlalchemy import select, text

from hermes_orm import HermesSession, ToolCall, Turn

from ..support import calls, column, rows, session
from ..talk import COMPACTED, RETIRED, at, batch, talk

FIGURES = select(Turn.message_id, Turn.duration, Turn.call_count, Turn.reply_message_id, Turn.is_undone)


def test_a_turn_runs_from_its_request_to_its_last_row(opened):
    made = at(2, "assistant", "", tool_calls=calls(("x", "terminal"), ("y", "patch")))
    results = at(5, "tool", '{"exit_code": 1}', tool_call_id="x") + at(6.5, "tool", "ok", tool_call_id="y")
    db = opened(
        session("a") + at(0, "user", "fix") + made + results + at(9, "assistant", "fixed") + at(60, "user", "more")
    )
    with db.orm() as orm:
        first, second = orm.get(HermesSession, "a").turns
        assert (first.started, first.ended) == (
            datetime(2026, 6, 1, tzinfo=UTC),
            datetime(2026, 6, 1, 0, 0, 9, tzinfo=UTC),
        )
        assert (first.duration, first.call_count, first.failure_count, first.author) == (9.0, 2, 1, "person")
        assert (first.request.text, first.reply.text, first.session.id) == ("fix", "fixed", "a")
        assert [(call.duration, call.turn) for call in first.tool_calls] == [(3.0, first), (4.5, first)]
        assert (second.duration, second.reply, second.tool_calls) == (None, None, [])
    assert column(db, select(Turn.message_id).where(Turn.duration > timedelta(seconds=8))) == [1]
    assert rows(db, text("SELECT duration, failure_count FROM hermes_turns ORDER BY message_id")) == [
        (9.0, 1),
        (None, 0),
    ]


def test_a_turn_runs_on_across_a_compaction_into_another_session(opened):
    chats = session("a", end_reason="compression") + session("b", parent_session_id="a")
    script = talk("a", "u:one a:1 u:two call:c result:c", 0) + batch("b", "summary u:two call:c result:c", 50)
    db = opened(chats + script + talk("b", "call:d result:d a:2", 60))
    assert rows(db, FIGURES) == [(1, 10.0, 0, 2, False), (3, 60.0, 2, 12, False)]
    assert rows(db, select(ToolCall.session_id, ToolCall.turn_id)) == [("a", 3), ("b", 3)]


def test_undone_turns_are_there_and_flagged(opened):
    db = opened(session("a") + talk("a", "u:one call:c result:c a:1", 0, **RETIRED) + talk("a", "u:two a:2", 100))
    assert rows(db, FIGURES) == [(1, 30.0, 1, 4, True), (5, 10.0, 0, 6, False)]


@pytest.mark.parametrize(
    "script",
    [
        pytest.param(batch("a", "u:one call:c result:c a:1", 0), id="one batch"),
        pytest.param(talk("a", "u:one call:c result:c a:1", 100, pace=-10), id="backwards"),
        pytest.param(batch("a", "summary u:one call:c result:c a:1", 0), id="only copies left"),
    ],
)
def test_a_duration_that_the_times_cannot_tell_is_none(opened, script):
    db = opened(session("a") + script)
    assert (column(db, select(Turn.duration)), column(db, select(ToolCall.duration))) == ([None], [None])


def test_an_interruption_is_no_reply_and_no_batch(opened):
    db = opened(
        session("a")
        + talk("a", "u:one call:c result:c", 0, **COMPACTED)
        + at(20.004, "assistant", "Operation interrupted.")
    )
    assert (column(db, select(Turn.reply_message_id)), column(db, select(ToolCall.duration))) == ([None], [10.0])


@pytest.mark.parametrize(
    ("arguments", "path"), [('{"path": "a.txt"}', "a.txt"), ('["a.txt"]', None), ('{"path": "a', None)]
)
def test_arguments_as_json(opened, arguments, path):
    cell = json.dumps([{"id": "c", "function": {"name": "read_file", "arguments": arguments}}])
    db = opened(session("a") + at(0, "assistant", "", tool_calls=cell))
    assert column(db, select(ToolCall.args["path"].as_string())) == [path]
    with db.orm() as orm:
        assert orm.scalar(select(ToolCall)).args == (path and {"path": path})
