"""Rows that Hermes wrote again count once; things that people said twice count twice."""

import pytest
from sqlalchemy import func, select

from hermes_orm import Message, ToolCall, queries

from ..support import JUNE_1, column, message, rows, session
from ..talk import COMPACTED, END, SUMMARY, batch, said, talk


def test_history_after_a_compaction_has_each_message_once_and_both_yes(opened):
    db = opened(
        session("a")
        + talk("a", "u:plan a:ready u:yes a:done", 0, **COMPACTED)
        + batch("a", "u:plan summary u:yes a:done", 100)
        + talk("a", "u:yes a:again", 200)
    )
    assert said(db, queries.history("a")) == "plan ready yes done yes again"
    assert said(db, queries.context("a")) == "plan yes done yes again"
    assert column(db, queries.context("a").with_only_columns(Message.content))[1] == SUMMARY
    assert column(db, select(Message.id).where(Message.is_copy)) == [5, 7, 8]
    assert column(db, select(Message.id).where(Message.is_summary)) == [6]


def test_a_call_carried_through_two_compactions_is_one_call(opened):
    db = opened(
        session("a")
        + talk("a", "u:one a:1 u:two call:c result:c", 0, **COMPACTED)
        + batch("a", "u:one summary:1 call:c result:c", 100, **COMPACTED)
        + talk("a", "a:2", 200, **COMPACTED)
        + batch("a", "u:one summary:2 call:c result:c a:2", 300)
    )
    assert column(db, select(ToolCall.result)) == ["result at 0"]
    assert said(db, queries.history()) == "one 1 two 2"


def test_a_rotation_copies_into_the_next_segment(opened):
    db = opened(
        session("a", end_reason="compression")
        + session("b", parent_session_id="a")
        + talk("a", "u:one a:1 u:two a:2 u:three a:3", 0)
        + batch("b", "u:one summary u:three a:3", 100)
        + talk("b", "u:three a:4", 200)
    )
    assert said(db, queries.history("a")) == said(db, queries.history("b")) == "one 1 two 2 three 3 three 4"
    assert rows(db, queries.message_counts()) == [("a", 6), ("b", 2)]


def test_a_continuation_without_a_summary_copies_nothing(opened):
    chats = session("a", end_reason="compression") + session("b", parent_session_id="a")
    db = opened(chats + talk("a", "u:yes a:ok", 0) + talk("b", "u:yes a:ok", 100))
    assert said(db, queries.history("b")) == "yes ok yes ok"


def test_a_branch_keeps_its_opening_but_totals_count_it_once(opened):
    db = opened(
        session("a")
        + session("b", parent_session_id="a", model_config='{"_branched_from": "a"}')
        + talk("a", "u:one call:c result:c a:1", 0)
        + batch("b", "u:one a:1", 100)  # Some branches keep only role and text.
        + talk("b", "u:other a:2", 200)
    )
    assert said(db, queries.history("b")) == said(db, queries.history()) == "one 1 other 2"
    assert said(db, queries.history("a")) == "one 1"


def test_a_copy_whose_original_is_gone_counts(opened):
    db = opened(session("b") + batch("b", "u:one summary call:c result:c", 100))
    assert column(db, select(func.count()).select_from(ToolCall)) == [1]


def test_a_compaction_without_a_summary_is_still_aligned(opened):
    db = opened(session("a") + talk("a", "u:one a:1 u:two a:2", 0, **COMPACTED) + batch("a", "u:one u:two a:2", 100))
    assert said(db, queries.history()) == "one 1 two 2"


def test_a_kept_tail_may_have_lost_a_row(opened):
    db = opened(
        session("a")
        + talk("a", "u:one a:1 u:two call:c result:c result:stray a:2", 0, **COMPACTED)
        + batch("a", "summary u:two call:c result:c a:2", 100)
    )
    assert column(db, select(Message.id).where(Message.is_copy)) == [9, 10, 11, 12]


@pytest.mark.parametrize(
    "merged",
    [
        f"{SUMMARY}\n{END}\ntwo",
        "[PRIOR CONTEXT — for reference only; not a new message]\ntwo\n"
        f"[END OF PRIOR CONTEXT — COMPACTION SUMMARY BELOW]\n{SUMMARY}",
    ],
    ids=["leading", "trailing"],
)
def test_a_message_with_a_summary_attached_is_that_message(opened, merged):
    carried = message("a", "user", merged, timestamp=JUNE_1 + 100) + batch("a", "a:2", 100.1)
    db = opened(session("a") + talk("a", "u:one a:1 u:two a:2", 0, **COMPACTED) + carried)
    assert said(db, queries.history()) == "one 1 two 2"
    assert column(db, select(Message.id).where(Message.is_summary)) == []


def test_a_retired_original_counts_in_place_of_the_copy_with_its_uid(opened):
    db = opened(
        session("a")
        + message("a", "user", "original", message_uid="u", active=0)
        + message("a", "user", "Anything", _compressed_summary=1, timestamp=JUNE_1 + 1)
        + message("a", "user", "kept", message_uid="u", timestamp=JUNE_1 + 2),
        33,
    )
    assert said(db, queries.history()) == "original"


def test_what_history_leaves_out(opened):
    nullable = "ALTER TABLE messages DROP active; ALTER TABLE messages ADD active INTEGER;"
    db = opened(
        nullable
        + session("a")
        + talk("a", "u:undone", 0, active=0)
        + talk("a", "u:null", 10, active=None)
        + talk("a", "u:hidden", 20, display_kind="hidden")
        + talk("a", "u:model", 30, display_metadata='{"model_only": true}')
        + talk("a", "u:liked", 40, display_metadata='{"reactions": []}')
        + message("a", "session_meta", "meta")
        + message("a", "system", "system"),
        25,
    )
    assert said(db, queries.history()) == "null liked"
    assert said(db, queries.context("a")) == "null hidden model liked system"
