"""Runs of the whole agent, against the ledger of the server that played the model."""

from collections import Counter
from statistics import median, quantiles

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import Message, ToolCall, Turn, queries

pytestmark = pytest.mark.slow


@pytest.fixture
def db(agent_run):
    with hermes_orm.open(agent_run.path) as database:
        yield database


def turns_of(run, *, without=()):
    return [turn for chat in run.expected["conversations"] if chat["name"] not in without for turn in chat["turns"]]


def test_tokens_by_model(agent_run, orm):
    found = {row.model: row._asdict() for row in orm.execute(queries.usage_by("model"))}
    assert found.keys() == agent_run.expected["tokens"].keys()
    for model, counters in agent_run.expected["tokens"].items():
        assert {name: found[model][name] for name in counters} == counters


def test_each_call_is_there_once_with_its_arguments_its_full_result_and_its_time(agent_run, orm):
    ours = orm.scalars(select(ToolCall).order_by(ToolCall.called, ToolCall.position)).all()
    theirs = sorted((call for turn in turns_of(agent_run) for call in turn["tool_calls"]), key=lambda c: c["issued_at"])
    assert [(call.name, call.args) for call in ours] == [(call["name"], call["arguments"]) for call in theirs]
    for call, expected in zip(ours, theirs, strict=True):
        assert (expected["marker"] or "") in call.result
        assert expected["failed"] in (None, bool(call.failed))
        assert call.called.timestamp() == pytest.approx(expected["issued_at"], abs=0.5)
        assert call.duration >= expected["slept"]
    assert any(expected["slept"] >= 2 for expected in theirs)


def test_the_history_has_what_was_typed_and_what_was_replied(agent_run, db, orm):
    # Hermes 0.19 leaves a retried turn in the context, and does not store the words of /steer.
    fates = ("kept", "retried") if db.version < 26 else ("kept",)
    turns = [turn for turn in turns_of(agent_run, without=["subagent"]) if turn["fate"] in fates]
    stored = [turn for turn in turns if db.version >= 26 or not (turn["keys"] or "").startswith("/steer")]
    typed = Counter(turn["request"] for turn in stored if turn["request"])
    history = orm.scalars(queries.history()).all()
    assert Counter(row.text for row in history if row.author == "person") == typed
    replies = Counter(turn["reply"] for turn in turns_of(agent_run) if turn["fate"] in fates and turn["reply"])
    said = Counter(row.text for row in history if row.author == "model")
    assert {reply: said[reply] for reply in replies} == replies
    assert not [text for text in orm.scalars(select(Message.text)) if text and "task list was preserved" in text]


def test_there_is_one_turn_for_each_of_the_ledgers(agent_run, orm):
    interrupted = next(chat for chat in agent_run.expected["conversations"] if chat["name"] == "interruptions")
    aside = orm.scalars(queries.search(interrupted["turns"][0]["request"])).first().session.conversation_id
    ours = [turn for turn in orm.scalars(select(Turn).order_by(Turn.ended)) if turn.session.conversation_id != aside]
    theirs = sorted(turns_of(agent_run, without=["interruptions"]), key=lambda turn: turn["replied_at"])
    assert [turn.reply and turn.reply.text for turn in ours] == [turn["reply"] for turn in theirs]
    for turn, expected in zip(ours, theirs, strict=True):
        assert [call.name for call in turn.tool_calls] == [call["name"] for call in expected["tool_calls"]]
        assert turn.call_count == len(expected["tool_calls"])
        assert turn.request.text == expected["request"] or turn.author == "hermes"
        assert turn.is_undone == (expected["fate"] == "undone") or expected["fate"] == "retried"
        assert turn.ended.timestamp() == pytest.approx(expected["replied_at"], abs=0.5)
        assert turn.duration >= max((call["slept"] for call in expected["tool_calls"]), default=0)
        assert turn.duration <= expected["replied_at"] - (expected["typed_at"] or 0) + 0.5


def test_a_turns_tokens_are_near_those_of_its_calls_in_the_ledger(agent_run, orm):
    turns, errors = orm.scalars(select(Turn)).all(), []
    for turn in turns:
        true = sum(
            call["input_tokens"] + call["output_tokens"] + call["cache_read_tokens"]
            for call in agent_run.expected["requests"]
            if call["recorded"]
            and (call["purpose"] == "subagent") == (turn.session.lineage_kind == "delegate")
            and turn.started.timestamp() <= call["received_at"] <= turn.ended.timestamp() + 0.02
        )
        if true:
            errors.append(abs(turn.total_tokens - true) / true)
    print(f"{len(errors)} turns: median {median(errors):.0%}, 90th percentile {quantiles(errors, n=10)[-1]:.0%}")
    assert len(errors) > 0.9 * len(turns)
    assert median(errors) <= 0.05
    assert quantiles(errors, n=10)[-1] <= 0.2
    assert sum(turn.total_tokens for turn in turns) <= orm.execute(queries.usage_by()).one().total_tokens
