"""Turns, authors and failures where Hermes was reached by a gateway, a job, an import or another runtime."""

import pytest
from sqlalchemy import select

from hermes_orm import Message, ToolCall, Turn

from ..support import calls, column, rows, session
from ..talk import at, history_ids, ids_where, talk

STOP = {"finish_reason": "stop"}
NOT_PROCESSED = "Your request was not processed. Send it again if you still want me to carry it out."


def turns(db):
    return rows(
        db, select(Turn.message_id, Turn.author, Turn.reply_message_id, Turn.duration).order_by(Turn.message_id)
    )


def by_hermes(db):
    return ids_where(db, Message.author == "hermes")


@pytest.mark.parametrize(
    ("text", "marks", "is_reply"),
    [
        ("In other words.", {"display_kind": "failed_turn"}, False),
        (NOT_PROCESSED, {}, False),
        ("Operation interrupted.", {}, False),
        ("I apologize, but I encountered repeated errors: timeout", {}, False),
        ("I stopped retrying because I kept running ls 5 times without making progress.", {}, False),
        (NOT_PROCESSED, STOP, True),
        ("Operation interrupted means that a signal came.", {}, True),
    ],
)
def test_a_row_with_which_hermes_closes_a_turn_is_no_reply(opened, text, marks, is_reply):
    db = opened(session("a") + at(0, "user", "go") + at(3, "assistant", text, **marks), 31)
    assert turns(db) == [(1, "person", 2 if is_reply else None, 3)]
    assert (by_hermes(db), history_ids(db)) == ([] if is_reply else [2], [1, 2])


def test_messages_sent_to_the_chat_later_are_outside_the_turn(opened):
    sent = at(60, "assistant", "Backup done.") + at(90, "assistant", "Disk is full.")
    db = opened(session("a") + at(0, "user", "go") + at(2, "assistant", "gone", **STOP) + sent)
    assert (turns(db), by_hermes(db), history_ids(db)) == ([(1, "person", 2, 2)], [3, 4], [1, 2, 3, 4])


def test_a_message_can_be_sent_to_a_chat_before_anyone_has_spoken(opened):
    sent = at(0, "assistant", "Backup done.") + at(30, "assistant", "Disk is full.")
    db = opened(session("a") + sent + at(60, "user", "go") + at(62, "assistant", "gone", **STOP))
    assert (turns(db), by_hermes(db)) == ([(3, "person", 4, 2)], [1, 2])


def test_an_answer_that_opens_a_history_written_at_once_is_the_models(opened):
    history = at(0, "assistant", "How can I help?") + at(0.001, "user", "go")
    assert by_hermes(opened(session("a") + history + at(2, "assistant", "gone", **STOP))) == []


def test_a_message_sent_while_the_model_thinks_is_not_the_models(opened):
    db = opened(
        session("a") + at(0, "user", "go") + at(1, "assistant", "Backup done.") + at(5, "assistant", "gone", **STOP)
    )
    assert (turns(db), by_hermes(db)) == ([(1, "person", 3, 5)], [2])


@pytest.mark.parametrize(("finish_reason", "expected"), [("tool_calls", [3, 4]), (None, [])])
def test_a_message_sent_between_a_call_and_its_result_is_not_the_models(opened, finish_reason, expected):
    call = '[{"id": "c", "function": {"name": "send_message", "arguments": "{}"}}]'
    made = at(0, "user", "tell me") + at(2, "assistant", "", tool_calls=call, finish_reason=finish_reason)
    sent = at(3, "assistant", "Backup done.") + at(4, "assistant", "Disk is full.")
    db = opened(session("a") + made + sent + at(5, "tool", "{}", tool_call_id="c") + at(8, "assistant", "told"))
    assert (turns(db), by_hermes(db)) == ([(1, "person", 6, 8)], expected)


@pytest.mark.parametrize("text", ["[Cron delivery: tides]\nwho set this up?", "[System: down again]"])
def test_chatter_is_a_persons_whatever_it_says(opened, text):
    db = opened(session("a") + at(0, "user", text, observed=1))
    assert (by_hermes(db), history_ids(db), turns(db)) == ([], [1], [])


@pytest.mark.parametrize("hint", ["", "\n\n[Image attached at: /srv/1.png]"])
def test_the_codex_runtime_echoes_an_image_as_a_line_of_text(opened, hint):
    asked = at(0, "user", f"look{hint}\n[screenshot]") + at(40, "user", f"look{hint}\n\n[image attached]")
    db = opened(session("a") + asked + at(40.004, "assistant", "a gate"))
    assert [turn[:3] for turn in turns(db)] == [(1, "person", 3)]


def test_a_message_sent_long_after_a_turn_died_is_not_its_reply(opened):
    first = at(0, "user", "go") + at(2, "assistant", "gone", **STOP)
    db = opened(session("a") + first + at(50, "user", "again") + at(9000, "assistant", "Backup done."))
    assert (turns(db), by_hermes(db)) == ([(1, "person", 2, 2), (3, "person", None, None)], [4])


def test_a_delivery_that_arrives_while_the_model_thinks_is_no_request(opened):
    delivery = at(1, "user", "[Cron delivery: tides]\nHigh at six.\n\nLow at noon.")
    db = opened(session("a") + at(0, "user", "go") + delivery + at(2, "assistant", "gone", **STOP))
    assert (turns(db), by_hermes(db)) == ([(1, "person", 3, 2)], [2])


@pytest.mark.parametrize(("first", "second"), [("stop", "stop"), ("length", None), (None, None)])
def test_a_model_can_answer_twice(opened, first, second):
    answers = at(2, "assistant", "one", finish_reason=first) + at(7, "assistant", "two", finish_reason=second)
    assert turns(opened(session("a") + at(0, "user", "go") + answers)) == [(1, "person", 3, 7)]


@pytest.mark.parametrize(
    ("text", "observed", "author"), [("lunch?", 1, "person"), ("[Cron delivery: tides]\nHigh at six.", 0, "hermes")]
)
def test_what_arrives_during_a_call_does_not_take_over_the_turn(opened, text, observed, author):
    rest = at(20, "tool", '{"exit_code": 3}', tool_call_id="c") + at(25, "assistant", "down")
    db = opened(session("a") + talk("a", "u:up? call:c", 0) + at(15, "user", text, observed=observed) + rest)
    assert turns(db) == [(1, "person", 5, 25)]
    assert rows(db, select(ToolCall.result_message_id, ToolCall.failed)) == [(4, True)]
    assert [(row.id, row.author) for row in db.messages("a")][2] == (3, author)


@pytest.mark.parametrize(("text", "marks"), [("", {}), ("Look at the process.", {"display_kind": "hidden"})])
def test_an_unseen_prompt_begins_a_turn_of_hermes(opened, text, marks):
    db = opened(
        session("a") + talk("a", "u:go a:gone", 0) + at(500, "user", text, **marks) + talk("a", "a:back", 504), 31
    )
    assert turns(db) == [(1, "person", 2, 10), (3, "hermes", 4, 4)]
    assert history_ids(db) == [1, 2, 4]


@pytest.mark.parametrize(
    ("source", "prompt", "expected"),
    [
        ("kanban", "work kanban task t_1f", [1]),
        ("kanban", "in other words", [1]),
        ("cli", "work kanban task t_1f", [1]),
        ("cli", "work kanban task t_1f for me", []),
        ("webhook", "A build failed.", [1, 3]),
    ],
)
def test_prompts_that_a_program_sends(opened, source, prompt, expected):
    db = opened(session("a", source=source) + at(0, "user", prompt) + talk("a", "a:done u:why? a:because", 10))
    assert by_hermes(db) == expected


def test_marks_outrank_the_text_and_an_unknown_kind_is_no_persons(opened):
    marked = at(0, "user", "[System: hello]", display_kind="steer") + at(50, "user", "hello", display_kind="novel")
    db = opened(session("a") + marked + at(52, "assistant", "hi") + at(99, "critic", "too short"), 31)
    assert (by_hermes(db), turns(db)) == ([2, 4], [(1, "person", None, None), (2, "hermes", 3, 2)])


@pytest.mark.parametrize("cells", [{"source": "codex-cli"}, {"origin_json": '{"imported_from": {"tool": "other"}}'}])
def test_imported_turns_have_no_duration(opened, cells):
    imported = talk("a", "u:one a:1 u:two a:2", 0, pace=0.25)
    db = opened(session("a", **cells) + imported + at(2, "user", "three") + at(5, "assistant", "3", **STOP))
    assert [duration for *_, duration in turns(db)] == [None, None, 3]


@pytest.mark.parametrize(
    ("seconds", "marks", "expected"),
    [
        pytest.param(0.0625, {}, [(1, "person", 3, 40)], id="echo"),
        pytest.param(8, {}, [(1, "person", None, None), (2, "person", 3, 8)], id="asked-again"),
        pytest.param(0.125, STOP, [(1, "person", None, None), (2, "person", 3, 0.125)], id="quick-model"),
    ],
)
def test_the_codex_runtime_stores_the_request_again_with_its_answer(opened, seconds, marks, expected):
    again = at(40 - seconds, "user", "go") + at(40, "assistant", "gone", **marks)
    assert turns(opened(session("a") + at(0, "user", "go") + again)) == expected


def test_codex_calls_have_no_duration_and_its_events_are_no_reply(opened):
    call = at(30, "assistant", tool_calls=calls(("codex_exec_1", "exec_command")))
    rest = at(30.25, "tool", "ok", tool_call_id="codex_exec_1") + at(31, "assistant", "gone")
    db = opened(session("a") + at(0, "user", "go") + call + rest + at(31.25, "assistant", '[codex plan] {"id": 1}'))
    assert (turns(db), column(db, select(ToolCall.duration))) == ([(1, "person", 4, 31)], [None])


def test_failures_that_hermes_writes_in_plain_text(opened):
    results = {
        "Tool 'fly' does not exist. Available tools: walk": True,
        "Tool call rejected: the tool name was empty. If tool-call XML": True,
        "Error: Invalid JSON arguments. Expecting value.": True,
        "Skipped: another tool call in this turn used an invalid name.": True,
        "[Tool execution cancelled — ls was skipped due to user interrupt]": True,
        "\n[exit 127]\nnot found": True,
        "[exit -9]": True,
        '[error] {"message": "refused"}': True,
        "apply_patch status=failed, 1 change(s)": True,
        "success=False": True,
        "apply_patch status=completed, 1 change(s)": False,
        '{"exit_code": 1, "error": null, "exit_code_meaning": "No matches found (not an error)"}': False,
        '{"exit_code": 6, "error": null, "exit_code_meaning": "Could not resolve host"}': True,
        "[exit 0]\nfine": None,
        "[error] a line of the log that was asked for": None,
        "it printed [exit 1]": None,
    }
    answered = (
        talk("a", "call:c", 9 * n) + at(9 * n + 1, "tool", text, tool_call_id="c") for n, text in enumerate(results)
    )
    db = opened(session("a") + "".join(answered))
    assert column(db, select(ToolCall.failed).order_by(ToolCall.message_id)) == list(results.values())


def test_a_stopped_turn_can_be_closed_after_the_next_one(opened):
    late = at(40, "tool", '{"exit_code": 130}', tool_call_id="c") + at(41, "assistant", "Operation interrupted.")
    db = opened(session("a") + talk("a", "u:go call:c u:never_mind a:fine", 0) + late)
    assert turns(db) == [(1, "person", None, 41), (3, "person", 4, 10)]
    assert rows(db, select(ToolCall.turn_id, ToolCall.result_message_id)) == [(1, 5)]
