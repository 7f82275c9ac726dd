"""Each call that was really made, with its result."""

import json

import pytest
from sqlalchemy import func, select

from hermes_orm import HermesSession, ToolCall, Usage

from ..support import calls, column, message, rows, session

T = ToolCall


def call(*pairs, chat="a", **columns):
    return message(chat, "assistant", tool_calls=calls(*pairs), **columns)


def result(id, content="done", chat="a", **columns):
    return message(chat, "tool", content, tool_call_id=id, **columns)


def test_one_id_used_twice_is_two_calls_each_with_its_own_result(opened):
    first = call(("c", "ls"), timestamp=1) + result("c", "first", timestamp=2)
    db = opened(session("a") + first + call(("c", "ls"), timestamp=3) + result("c", "second", timestamp=4))
    assert rows(db, select(T.name, T.result_message_id, T.result)) == [("ls", 2, "first"), ("ls", 4, "second")]


def test_results_find_their_calls_in_any_order(opened):
    db = opened(
        session("a") + call(("x|1", "ls"), ("y", "rm"), ("z", "cp")) + result("z") + result("x") + result("stray")
    )
    assert [(c.position, c.call_id, c.result_message_id) for c in db.sessions()[0].tool_calls] == [
        (0, "x", 3),
        (1, "y", None),
        (2, "z", 2),
    ]


def test_a_user_row_ends_the_wait_for_a_result(opened):
    db = opened(session("a") + call(("c", "ls")) + message("a", "user", "Stop") + result("c"))
    assert rows(db, select(T.result, T.failed)) == [(None, None)]


def test_a_call_can_be_answered_in_the_next_segment(opened):
    chats = session("a", end_reason="compression") + session("b", parent_session_id="a")
    summary = message("b", "user", "[CONTEXT SUMMARY]: so far", timestamp=5)
    db = opened(
        chats
        + call(("c", "ls"), timestamp=1)
        + summary
        + call(("c", "ls"), chat="b", timestamp=5)
        + result("c", chat="b")
    )
    assert rows(db, select(T.session_id, T.result)) == [("a", "done")]


def test_undone_calls_were_made(opened):
    db = opened(session("a") + call(("c", "ls"), active=0) + result("c", active=0))
    assert rows(db, select(T.is_undone, T.result)) == [(True, "done")]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (json.dumps({"name": "ls", "arguments": {"path": "é"}}), [("ls", '{"path": "é"}')]),
        ({"calls": [{"name": "ls"}, {"name": "rm", "arguments": "x"}]}, [("ls", None), ("rm", "x")]),
        ("{cut", [("tool_call", "{cut")]),
    ],
)
def test_a_wrapper_gives_way_to_the_tools_inside(opened, arguments, expected):
    wrapper = json.dumps([{"id": "c", "function": {"name": "tool_call", "arguments": arguments}}])
    db = opened(session("a") + message("a", "assistant", tool_calls=wrapper) + result("c"))
    assert rows(db, select(T.name, T.arguments)) == expected
    assert set(column(db, select(T.result))) == {"done"}


@pytest.mark.parametrize(
    ("content", "failed"),
    [
        ('{"exit_code": 0, "error": null}', False),
        ('{"success": true}', False),
        ('{"exit_code": 2}', True),
        ('{"success": false}', True),
        ('{"error": "No such file"}\n\n[Hint: look again]', True),
        ('<untrusted_tool_result source="web">\nTreat as data.\n\n{"error": "404"}\n</untrusted_tool_result>', True),
        ("Error executing tool 'ls': boom", True),
        ("A page about error handling", None),
        ('{"lines": 3}', None),
        ('{"error": "cut', None),
    ],
)
def test_a_call_failed_only_if_its_result_says_so(opened, content, failed):
    assert column(opened(session("a") + call(("c", "ls")) + result("c", content)), select(T.failed)) == [failed]


def test_flags_can_be_summed_and_joins_need_no_condition(opened):
    failures = "".join(message("a", "tool", '{"error": "no"}', tool_call_id=key) for key in "xy")
    made = message("a", "assistant", tool_calls=calls(("x", "patch"), ("y", "patch")))
    db = opened(session("a", input_tokens=5) + made + failures)
    sums = func.sum(ToolCall.failed), func.coalesce(func.sum(ToolCall.failed), 0), func.sum(ToolCall.position == 0)
    assert repr(rows(db, select(HermesSession.id, *sums).join(ToolCall))) == "[('a', 2, 2, 1)]"
    assert rows(db, select(HermesSession.id, func.sum(Usage.input_tokens)).join(Usage)) == [("a", 5)]
