"""testing.Builder writes what Hermes would, and names a test's mistakes."""

import re
import sqlite3
from contextlib import closing
from datetime import UTC, date, datetime

import pytest
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, ToolCall, Turn, Usage, check_drift, queries, testing

from ..support import ROOT, column, rows, run_python

S = HermesSession
NOON = datetime(2026, 6, 1, 12, tzinfo=UTC)
DF = ("terminal", {"command": "df"}, '{"exit_code": 0}')


@pytest.fixture
def hermes(tmp_path):
    with testing.Builder(tmp_path / "state.db") as builder:
        yield builder


@pytest.fixture
def read(tmp_path):
    def run(statement):
        with hermes_orm.open(tmp_path) as db:
            return rows(db, statement)

    return run


def test_a_chat_with_a_call_and_a_subagent(hermes, read, tmp_path):
    chat = hermes.session(source="slack", user_id="u1", started=NOON)
    chat.turn("Is the disk full?", "Half full.", input_tokens=900, output_tokens=100, cost_usd=0.02, calls=[DF])
    helper = chat.subagent().turn("Find the large files.", "Two logs.", input_tokens=700)
    assert read(select(S.id, S.lineage_kind, S.owner_id, S.cost_usd).order_by(S.started)) == [
        (chat.id, "root", "u1", 0.02),
        (helper.id, "delegate", "u1", None),
    ]
    totals = queries.usage_by().subquery().c
    assert read(select(totals.api_calls, totals.total_tokens, totals.unpriced_tokens)) == [(3, 1700, 700)]
    assert read(select(ToolCall.name, ToolCall.arguments, ToolCall.failed)) == [
        ("terminal", '{"command": "df"}', False)
    ]
    assert read(select(Turn.started, Turn.call_count).where(Turn.session_id == chat.id)) == [(NOON, 1)]
    with hermes_orm.open(tmp_path) as db:
        assert (db.strays(), check_drift(db).changes) == ([], [])


@pytest.mark.parametrize("source", ["cli", "slack", "api_server", "acp", "cron"])
@pytest.mark.parametrize("at", [None, NOON])
@pytest.mark.slow
def test_repeated_words_are_never_copies(hermes, read, source, at):
    for _ in range(2):
        chat = hermes.session(source=source, started=at)
        for _ in range(3):
            chat.turn("Again", "Done", at=at, calls=[DF, DF]).turn("Again", "Done", at=at).turn("Again", "Done", at=at)
            chat.subagent().turn("Again", "Done", at=at)
    assert read(select(Message.is_copy, func.count()).group_by(Message.is_copy)) == [(False, 2 * 3 * (5 + 2 + 2 + 2))]
    assert dict(read(select(S.lineage_kind, func.count()).group_by(S.lineage_kind))) == {"root": 2, "delegate": 6}


def test_each_model_has_its_own_usage_and_a_cost_of_zero_is_known(hermes, read):
    chat = hermes.session(model="large", billing_provider="acme")
    chat.turn("a", "b", input_tokens=100, cost_usd=0.25).turn("c", "d", cache_read_tokens=50, cost_usd=0.125)
    chat.turn("e", "f", model="small", output_tokens=7, cost_usd=0)
    assert read(select(Usage.model, Usage.provider, Usage.total_tokens, Usage.cost_usd).order_by(Usage.model)) == [
        ("large", "acme", 150, 0.375),
        ("small", "acme", 7, 0),
    ]


def test_a_session_without_a_start_begins_with_its_first_turn(hermes, read):
    hermes.session().turn("a", "b", at=date(2025, 3, 1)).turn("c", "d").turn("e", "f", at="2025-03-02T08:00Z")
    assert read(select(S.started)) == [(datetime(2025, 3, 1, tzinfo=UTC),)]
    assert [f"{started:%F %H:%M}" for (started,) in read(select(Turn.started).order_by(Turn.message_id))] == [
        "2025-03-01 00:00",
        "2025-03-01 00:00",
        "2025-03-02 08:00",
    ]


def test_a_prompt_and_settings_are_stored_as_the_newest_hermes_stores_them(hermes, read):
    hermes.session(system_prompt="Be brief.").subagent(system_prompt="Be brief.", model_config={"max_tokens": 5})
    assert read(select(S.prompt, S.system_prompt, S.lineage_kind).order_by(S.started)) == [
        ("Be brief.", None, "root"),
        ("Be brief.", None, "delegate"),
    ]


@pytest.mark.slow
def test_a_test_can_go_on_writing_after_it_has_opened_the_file(tmp_path):
    with testing.Builder(tmp_path) as hermes:
        chat = hermes.session().turn("a", "b")
    with hermes_orm.open(tmp_path) as db:
        chat.turn("c", "d")
        db.refresh()
        assert column(db, queries.history().with_only_columns(Message.text)) == ["a", "b", "c", "d"]
    with pytest.raises(FileExistsError, match="may be a real database"):
        testing.Builder(tmp_path)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"userid": "u"}, "no column userid. Did you mean user_id"),
        ({"cost_usd": 1}, r"cost_usd is worked out .* go to turn\(\)"),
        ({"user_id": 7}, "user_id must be a str, not int"),
        ({"started": "soon"}, "started must be a time"),
        ({"started": NOON, "started_at": 5}, "given twice"),
        ({"id": "taken"}, "Another session has this id"),
        ({"title": "Taken"}, "Another session has this title"),
    ],
)
def test_a_mistake_in_a_session_is_named(hermes, read, columns, cause):
    hermes.session(id="taken", title="Taken")
    with pytest.raises(HermesError, match=cause):
        hermes.session(**columns)
    assert read(select(S.id)) == [("taken",)]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"input_tokens": -1}, "input_tokens must be a whole number"),
        ({"output_tokens": "5"}, "output_tokens must be a whole number"),
        ({"cost_usd": float("nan")}, "cost_usd must be a number of dollars"),
        ({"at": date(2026, 5, 1)}, "before this session's start"),
        ({"calls": DF}, r"list of \(name, arguments, result\)"),
        ({"calls": [("terminal", {"at": NOON}, "")]}, "arguments cannot be written as JSON"),
    ],
)
def test_a_mistake_in_a_turn_is_named_and_writes_nothing(hermes, read, options, cause):
    chat = hermes.session(started=NOON)
    with pytest.raises(HermesError, match=cause):
        chat.turn("a", "b", **options)
    assert read(select(Message.id)) == []


def test_the_manuals_unit_test_passes(tmp_path):
    (example,) = re.findall(r"```python\n([^`]*Builder[^`]*)```", (ROOT / "docs/drift.md").read_text("utf-8"))
    exec(example, names := {})
    names["test_a_subagent_is_billed_to_the_person_who_asked"](tmp_path)


WITH_HERMES = """
import pathlib, sys
from hermes_state import SessionDB
db = SessionDB(pathlib.Path(sys.argv[1]))
db.create_session("s", "slack", user_id="u1", model="m")
for cost, status in (0.5, "estimated"), (None, "unknown"):
    call = {"id": "c", "type": "function", "function": {"name": "terminal", "arguments": '{"command": "df"}'}}
    db.append_message("s", "user", "a")
    db.update_token_counts("s", model="m", api_call_count=1)
    db.append_message("s", "assistant", "", tool_calls=[call], finish_reason="tool_calls")
    db.append_message("s", "tool", '{"exit_code": 0}', tool_name="terminal", tool_call_id="c")
    db.update_token_counts(
        "s", 90, 10, "m", 5, estimated_cost_usd=cost, cost_status=status, cost_source="none", api_call_count=1
    )
    db.append_message("s", "assistant", "b", finish_reason="stop")
db.close()
"""


def test_the_rows_are_those_that_hermes_writes(hermes, hermes_python, tmp_path):
    run_python("-c", WITH_HERMES, tmp_path / "real.db", python=hermes_python)
    chat = hermes.session(id="s", source="slack", user_id="u1", model="m")
    for cost in 0.5, None:
        chat.turn("a", "b", calls=[DF], input_tokens=90, output_tokens=10, cache_read_tokens=5, cost_usd=cost)
    chosen = {"started_at", "timestamp", "first_seen", "last_seen", "tool_call_id", "tool_calls"}
    with (
        closing(sqlite3.connect(tmp_path / "real.db")) as real,
        closing(sqlite3.connect(tmp_path / "state.db")) as ours,
    ):
        for table in "sessions", "messages", "session_model_usage":
            names = sorted({name for _, name, *_ in real.execute(f"PRAGMA table_info({table})")} - chosen)
            query = f"SELECT {', '.join(names)} FROM {table} ORDER BY rowid"
            assert ours.execute(query).fetchall() == real.execute(query).fetchall()
