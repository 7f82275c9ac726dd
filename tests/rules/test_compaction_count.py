"""Each compaction counts once, in the session where its summary first appears."""

import json

import pytest
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesSession

from ..support import column, session
from ..talk import COMPACTED, END, RETIRED, SUMMARY, at, batch, talk

COUNTS = select(HermesSession.compaction_count).order_by(HermesSession.id)
BRANCH = session("b", parent_session_id="a", model_config=json.dumps({"_branched_from": "a"}))


def merged(summary, words):
    return f"{SUMMARY}{summary}\n\n{END}\n\n{words}"


def test_a_branch_that_copies_a_summary_has_had_no_compaction(opened):
    db = opened(
        session("a")
        + talk("a", "u:one a:done", 0, **COMPACTED)
        + batch("a", "summary:1 a:done", 100)
        + BRANCH
        + batch("b", "summary:1 a:done", 200)
        + session("c")
    )
    assert column(db, COUNTS) == [1, 0, 0]
    assert {chat.id: chat.compaction_count for chat in db.sessions()} == {"a": 1, "b": 0, "c": 0}


def test_two_summaries_that_were_merged_into_copies_of_one_message_both_count(opened):
    script = at(0, "user", "go", **COMPACTED) + at(0, "user", merged(1, "go"), **COMPACTED)
    assert column(opened(session("a") + script + at(0, "user", merged(2, "go")), version=31), COUNTS) == [2]


def test_a_summary_that_an_undo_writes_again_counts_once(opened):
    script = at(0, "user", "go", **COMPACTED) + at(0, "user", merged(1, "go"), **RETIRED)
    again = at(0, "user", f"{SUMMARY}1\n\n{END}", display_kind="hidden")
    assert column(opened(session("a") + script + again, version=31), COUNTS) == [1]


def test_a_summary_is_the_same_without_the_line_at_its_end(opened):
    script = at(0, "user", "go", **COMPACTED) + at(0, "user", merged(1, "go"), **RETIRED)
    assert column(opened(session("a") + script + at(0, "user", f"{SUMMARY}1"), version=31), COUNTS) == [1]


def test_two_compactions_with_the_same_words_both_count(opened):
    first = talk("a", "u:one a:done summary: u:two a:again", 0, **COMPACTED)
    second = at(100, "user", SUMMARY, _compressed_summary=1)
    assert column(opened(session("a") + first + second, version=31), COUNTS) == [2]


@pytest.mark.slow
def test_they_add_up_to_the_summaries_in_a_runs_ledger(agent_run):
    assert_as_in_ledger(agent_run)


@pytest.mark.slow
def test_they_add_up_to_the_summaries_in_a_gateways_ledger(gateway_run):
    assert_as_in_ledger(gateway_run)


def assert_as_in_ledger(run):
    asked_for = [call for call in run.expected["requests"] if call["purpose"] == "compression"]
    with hermes_orm.open(run.path) as db:
        assert column(db, select(func.sum(HermesSession.compaction_count))) == [len(asked_for)]
