"""Rows that Hermes wrote a second time by mistake, each beside a near miss that is really two messages."""

import pytest
from sqlalchemy import func, select

from hermes_orm import ToolCall, queries

from ..support import column, session
from ..talk import COMPACTED, SUMMARY, TO_DO, at, batch, history_ids, said, talk

TURN = "u:stir call:c result:c a:stirred"


def call_count(db):
    return column(db, select(func.count()).select_from(ToolCall))[0]


@pytest.mark.parametrize(
    ("first", "second", "gap", "expected"),
    [
        pytest.param("9", None, 1.6, [1, 3], id="receipt, then the agent"),
        pytest.param(None, "9", 1.6, [1, 3], id="the agent, then the receipt"),
        pytest.param(None, None, 0.004, [1, 3], id="two writers at once"),
        pytest.param("9", "10", 0.5, [1, 2, 3], id="really sent twice"),
        pytest.param(None, None, 40, [1, 2, 3], id="typed again"),
    ],
)
def test_a_request_stored_twice(opened, first, second, gap, expected):
    twice = at(0, "user", "ping", platform_message_id=first) + at(gap, "user", "ping", platform_message_id=second)
    assert history_ids(opened(session("a") + twice + at(60, "assistant", "pong"))) == expected


@pytest.mark.parametrize("version", [6, 22])
@pytest.mark.parametrize(
    ("script", "words", "calls"),
    [
        pytest.param(batch("a", TURN, 0) + batch("a", TURN, 0.4), "stir stirred", 1, id="a turn twice"),
        pytest.param(batch("a", "u:stir call:c", 0) + batch("a", TURN, 0.4), "stir stirred", 1, id="begun again"),
        pytest.param(
            batch("a", TURN, 0) + batch("a", f"{TURN} u:pour a:poured", 90),
            "stir stirred pour poured",
            1,
            id="the whole transcript",
        ),
        pytest.param(batch("a", TURN, 0) + batch("a", TURN, 240), "stir stirred stir stirred", 2, id="asked again"),
    ],
)
def test_turns_written_again(opened, version, script, words, calls):
    db = opened(session("a") + script, version)
    assert (said(db, queries.history("a")), call_count(db)) == (words, calls)


def test_a_compacted_context_written_again(opened):
    context = f"summary {TURN}"
    script = talk("a", f"u:one a:1 {TURN}", 0, **COMPACTED) + batch("a", context, 500) + batch("a", context, 530)
    db = opened(session("a") + script + talk("a", "u:stir a:again", 600))
    assert (history_ids(db), call_count(db)) == ([1, 2, 3, 4, 5, 6, 17, 18], 1)


def test_requests_fused_in_a_kept_tail(opened):
    old = talk("a", "u:one a:1 u:red u:large a:ordered", 0, **COMPACTED)
    new = at(100, "assistant", SUMMARY) + at(100.001, "user", "red\n\nlarge") + at(100.002, "assistant", "ordered")
    assert history_ids(opened(session("a") + old + new)) == [1, 2, 3, 4, 5]


@pytest.mark.parametrize(("parts", "expected"), [("u:red u:large", [1, 2, 4]), ("u:red", [1, 2, 3])])
def test_a_fused_row_counts_only_if_it_holds_words_that_no_other_row_has(opened, parts, expected):
    script = talk("a", parts, 0) + at(30, "user", "red\n\nlarge") + at(35, "assistant", "ordered")
    assert history_ids(opened(session("a") + script)) == expected


def test_a_to_do_list_is_no_message_and_no_part_of_one(opened):
    old = talk("a", "u:one a:1 u:two", 0, **COMPACTED)
    new = at(100, "assistant", SUMMARY) + at(100.001, "user", f"two\n\n{TO_DO}") + at(110, "assistant", "2")
    quoted = f"{TO_DO.splitlines()[0]} What is that?"
    db = opened(session("a") + old + new + at(200, "user", TO_DO) + at(300, "user", quoted))
    assert said(db, queries.history("a")) == f"one 1 two 2 {quoted}"
    assert [row.text for row in db.messages("a")][4] == "two"


def test_a_branch_after_a_retry_copies_only_the_second_attempt(opened):
    chats = session("a") + session("b", parent_session_id="a", model_config='{"_branched_from": "a"}')
    parent = talk("a", "u:one a:1 u:two call:c result:c a:bad u:two call:d result:d a:good", 0)
    db = opened(chats + parent + batch("b", "u:one a:1 u:two call:d result:d a:good", 500) + talk("b", "u:on a:3", 600))
    assert (said(db, queries.history()), call_count(db)) == ("one 1 two bad two good on 3", 2)
    assert said(db, queries.history("b")) == "one 1 two good on 3"
