"""What compaction writes from schema 26, when a copy keeps its message's time."""

import pytest
from sqlalchemy import select

from hermes_orm import Message, ToolCall, queries

from ..support import calls, column, rows, session
from ..talk import COMPACTED, END, RETIRED, SUMMARY, at, history_ids, ids_where, said, talk

pytestmark = pytest.mark.parametrize("version", [26, 31])

FLAGGED = {"_compressed_summary": 1}
RESTATED = "[STILL IN PROGRESS — the request below is not finished]\n"


def test_a_retired_tail_is_not_undone(opened, version):
    before = talk("a", "u:one a:1", 0, **COMPACTED) + talk("a", "u:two a:2", 20, **RETIRED)
    db = opened(session("a") + before + at(100, "user", SUMMARY, **FLAGGED) + talk("a", "u:two a:2", 20), version)
    assert (history_ids(db), ids_where(db, Message.is_undone), ids_where(db, Message.is_copy)) == (
        [1, 2, 3, 4],
        [],
        [6, 7],
    )


def test_a_stub_never_takes_the_place_of_its_result(opened, version):
    def exchange(result, **flags):
        made = at(10, "assistant", "", tool_calls=calls(("c", "terminal")), **flags)
        return at(0, "user", "build it", **flags) + made + at(12, "tool", result, tool_call_id="c", **flags)

    full = '{"output": "missing rivet", "exit_code": 2}'
    db = opened(session("a") + exchange(full, **COMPACTED) + exchange("[terminal] ran, 1 line"), version)
    assert rows(db, select(ToolCall.result, ToolCall.failed, ToolCall.duration)) == [(full, True, 2.0)]
    assert [column(db, queries.search(word).with_only_columns(Message.id)) for word in ("rivet", "ran")] == [[3], []]


@pytest.mark.parametrize("seconds", [0, 101], ids=["its own time", "a new time"])
def test_a_restated_request_counts_once_and_loses_its_header(opened, version, seconds):
    compacted = talk("a", "u:weed call:c result:c", 0, **COMPACTED) + at(100, "assistant", SUMMARY, **FLAGGED)
    db = opened(
        session("a") + compacted + at(seconds, "user", f"{RESTATED}weed") + at(110, "assistant", "done"), version
    )
    assert history_ids(db) == [1, 2, 3, 6]
    assert column(db, select(Message.text).where(Message.role == "user")) == ["weed", "weed"]


def test_a_restated_request_counts_when_it_is_all_that_is_left(opened, version):
    script = (
        at(100, "assistant", SUMMARY, **FLAGGED) + at(101, "user", f"{RESTATED}weed") + at(110, "assistant", "done")
    )
    assert said(opened(session("a") + script, version), queries.history("a")) == "weed done"


def test_a_summary_is_in_no_text_and_no_search(opened, version):
    carried = at(20, "user", f"{SUMMARY}\n{END}\ntwo", **FLAGGED)
    db = opened(session("a") + talk("a", "u:one a:1", 0, **COMPACTED) + carried + at(30, "assistant", "2"), version)
    assert (said(db, select(Message)), rows(db, queries.search("came before"))) == ("one 1 two 2", [])


def test_requests_that_micro_compaction_joined_are_no_message(opened, version):
    old = talk("a", "u:one a:1 u:two a:2", 0, **COMPACTED)
    db = opened(session("a") + old + at(0, "user", "one\n\ntwo") + at(30, "assistant", "2"), version)
    assert history_ids(db) == [1, 2, 3, 4]


def test_an_undo_after_a_compaction_takes_back_the_first_rows_too(opened, version):
    old = talk("a", "u:one a:1 u:two a:2", 0, **COMPACTED) + at(100, "user", SUMMARY, **FLAGGED)
    db = opened(session("a") + old + talk("a", "u:two a:2", 20, **RETIRED) + talk("a", "u:two a:2", 200), version)
    assert (history_ids(db), ids_where(db, Message.is_undone)) == ([1, 2, 8, 9], [3, 4, 6, 7])


def test_in_a_branch_a_new_time_is_a_new_message(opened, version):
    chats = session("a") + session("b", parent_session_id="a", model_config='{"_branched_from": "a"}')
    script = talk("a", "u:one a:1 u:two a:2", 0) + talk("b", "u:one a:1", 0) + talk("b", "u:two a:2", 200)
    db = opened(chats + script, version)
    assert (history_ids(db, "b"), ids_where(db, Message.is_copy)) == ([5, 6, 7, 8], [5, 6])
