"""Runs through the gateway, the scheduler, the API server and an editor, against the model server's ledger."""

from collections import Counter

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Turn, queries

from ..support import cli, cli_json

pytestmark = pytest.mark.slow


@pytest.fixture
def db(gateway_run):
    with hermes_orm.open(gateway_run.path) as database:
        yield database


@pytest.fixture
def ledger(gateway_run):
    """The turns of the ledger, as Hermes stores them: it joins two queued messages, and through 0.19 loses a steer."""
    turns = []
    for turn in gateway_run.expected["turns"]:
        if turn["note"] == "second of two queued":
            turns[-1] = turn | {"typed": f"{turns[-1]['typed']}\n{turn['typed']}"}
        elif turn["note"] == "steer" and gateway_run.expected["schema"] < 26:
            turns[-1] = turns[-1] | {"reply": turn["reply"]}
        else:
            turns.append(turn)
    return turns


def kept(ledger):
    """The turns that Hermes neither took back nor, by a retry, deleted with others."""
    return [turn for turn in ledger if turn["fate"] == "kept" and turn["conversation"] != "retry after /compress"]


def assert_between(least, found, most):
    assert (least - found, found - most) == (Counter(), Counter())


def test_people_said_just_what_they_typed_and_the_model_what_it_replied(ledger, orm):
    history = orm.scalars(queries.history()).all()
    for author, field in (("person", "typed"), ("model", "reply")):
        least, most = (Counter(filter(None, (turn[field] for turn in turns))) for turns in (kept(ledger), ledger))
        assert_between(least, Counter(row.text for row in history if row.author == author and not row.calls), most)
    assert all(row.text for row in history if row.role == "user")


def test_each_turn_has_its_own_request_and_reply(ledger, orm):
    def pairs(turns):
        return Counter((turn["typed"] or None, turn["reply"]) for turn in turns if turn["reply"])

    answered = orm.scalars(select(Turn).where(Turn.reply_message_id.is_not(None))).all()
    found = Counter((turn.request.text if turn.author == "person" else None, turn.reply.text) for turn in answered)
    assert_between(pairs(kept(ledger)), found, pairs(ledger))


def test_each_call_is_there_once_and_says_whether_it_failed(gateway_run, ledger, orm):
    made = {call["call_id"]: call for turn in gateway_run.expected["turns"] for call in turn["tool_calls"]}
    stored = {call["call_id"] for turn in kept(ledger) for call in turn["tool_calls"] if call["why"] != "broken JSON"}
    ours = orm.scalars(select(ToolCall)).all()
    assert_between(Counter(stored), Counter(call.call_id for call in ours), Counter(list(made)))
    assert [call.call_id for call in ours if made[call.call_id]["failed"] not in (None, bool(call.failed))] == []


def test_a_transcript_has_each_reply_after_its_request(ledger, db, orm):
    turns = [turn for turn in ledger if turn["conversation"] == "stateless client compacted into a child"]
    chat = orm.scalars(queries.search(turns[0]["typed"])).one().session_id
    said = [row.text for row in orm.scalars(queries.history(chat))]
    assert said == [turn[field] for turn in turns for field in ("typed", "reply")]
    cli("sync", "--content", "--db", db.path)
    with hermes_orm.open(archive=True) as archive, archive.orm() as kept_orm:
        assert [row.text for row in kept_orm.scalars(queries.history(chat))] == said


def test_an_editors_fork_is_a_branch(orm):
    editors = select(HermesSession.lineage_kind).where(HermesSession.source == "acp").order_by(HermesSession.started)
    assert orm.scalars(editors).all() == ["root", "branch"]


def test_only_the_shared_thread_has_senders_and_each_person_has_one_name(ledger, orm):
    named = select(Message.text, Message.sender).where(Message.sender.is_not(None), Message.author == "person")
    senders = dict(orm.execute(named).all())
    people = {turn["typed"]: turn["person"] for turn in ledger if turn["conversation"] == "shared thread"}
    assert senders.keys() == set(filter(None, people))
    assert len({(people[text], name) for text, name in senders.items()}) == len(set(senders.values())) == 3


def test_the_commands_read_a_run(gateway_run):
    notes = cli_json("report", "--details", "--by", "owner_id", "--db", gateway_run.path)["notes"]
    assert [note for note in notes if "1 shared thread" in note]
    assert cli_json("info", "--db", gateway_run.path)["unknown_kinds"] == {}
    assert "vision_analyze" not in cli("search", "please", "--limit", 500, "--db", gateway_run.path).stdout
