"""The library finds in a database that Hermes wrote what write.py knows to have happened."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Usage, queries

from ..support import column, rows, run_python

SCRIPT = Path(__file__).with_name("write.py")
COUNTERS = ("api_calls", "input_tokens", "output_tokens", "cache_read_tokens", "reasoning_tokens", "total_tokens")


@pytest.fixture(scope="module")
def home(hermes_python, tmp_path_factory):
    folder = tmp_path_factory.mktemp("known")
    run_python(SCRIPT, python=hermes_python, env=os.environ | {"HERMES_HOME": str(folder)})
    return folder


@pytest.fixture
def answers(home):
    return json.loads((home / "answers.json").read_text())


@pytest.fixture
def db(home):
    with hermes_orm.open(home) as database:
        yield database


def said(db, statement):
    return [(role, text or "") for role, text in rows(db, statement.with_only_columns(Message.role, Message.text))]


def noted(messages):
    return [(message["role"], message["text"]) for message in messages]


def test_tokens_are_counted_once_by_model_and_task(db, answers):
    sums = select(Usage.model, Usage.task, *(func.sum(getattr(Usage, name)) for name in COUNTERS))
    found = {f"{model}/{task}": rest for model, task, *rest in rows(db, sums.group_by(Usage.model, Usage.task))}
    assert found == {key: [totals[name] for name in COUNTERS] for key, totals in answers["usage"].items()}


def test_cost_is_known_for_the_models_that_have_a_price(db, answers):
    statement = queries.usage_by("model", "task")
    columns = statement.selected_columns
    costs = rows(db, statement.with_only_columns(columns.model, columns.task, columns.cost_usd))
    expected = {key: totals.get("cost_usd") for key, totals in answers["usage"].items()}
    assert {f"{model}/{task}": cost for model, task, cost in costs} == pytest.approx(expected)


def test_each_session_has_its_kind_parent_and_conversation(orm, answers):
    found = {s.id: (s.lineage_kind, s.parent_session_id, s.conversation_id) for s in orm.scalars(select(HermesSession))}
    assert found == {id: (s["kind"], s["parent"], s["conversation"]) for id, s in answers["sessions"].items()}


def test_a_continuation_is_no_conversation_of_its_own(db, answers):
    expected = {session["conversation"] for session in answers["sessions"].values()}
    assert sorted(column(db, queries.conversations())) == sorted(expected)


def test_each_history_has_what_was_said_in_order(db, answers):
    for id, session in answers["sessions"].items():
        assert said(db, queries.history(id)) == noted(session["history"]), session["kind"]


def test_the_history_of_all_has_each_message_once(db, answers):
    assert said(db, queries.history()) == noted(m for m in answers["messages"] if not m["undone"])


def test_only_typed_requests_are_by_a_person(db, answers):
    typed = [m for m in answers["messages"] if m["author"] == "person" and not m["undone"]]
    assert said(db, queries.history().where(Message.author == "person")) == noted(typed)


def test_only_the_turn_taken_back_is_undone(db, answers):
    undone = select(Message).where(Message.is_undone).order_by(Message.id)
    assert said(db, undone) == noted(m for m in answers["messages"] if m["undone"])


def test_each_call_counts_once_with_its_whole_result(orm, answers):
    calls = orm.scalars(select(ToolCall).order_by(ToolCall.message_id, ToolCall.position))
    found = [(c.name, json.loads(c.arguments), c.result, c.failed, c.is_undone) for c in calls]
    assert found == [(c["name"], c["arguments"], c["result"], c["failed"], c["undone"]) for c in answers["calls"]]


def refusal(**environment):
    """Run the script on this Python, which has no Hermes, and return why it stopped."""
    done = subprocess.run([sys.executable, SCRIPT], env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 1
    return done.stderr


@pytest.mark.parametrize("place", ["", "~/.hermes", "~/.hermes/profiles/new", "~/used", "~/absent"])
def test_the_script_refuses_a_home_that_is_not_scratch(tmp_path, place):
    (tmp_path / ".hermes/profiles/new").mkdir(parents=True)
    (tmp_path / "used").mkdir()
    (tmp_path / "used/state.db").touch()
    before = set(tmp_path.rglob("*"))
    assert refusal(HOME=str(tmp_path), HERMES_HOME=place).startswith("Set HERMES_HOME to an empty scratch folder")
    assert set(tmp_path.rglob("*")) == before


def test_the_script_names_the_call_that_hermes_has_renamed(tmp_path):
    for folder in ("agent", "home"):
        (tmp_path / folder).mkdir()
    (tmp_path / "agent/usage_pricing.py").write_text("def fetch_prices(): ...")
    message = refusal(PYTHONPATH=str(tmp_path), HERMES_HOME=str(tmp_path / "home"))
    assert message.startswith("This Hermes has no agent.usage_pricing:fetch_model_metadata ")
