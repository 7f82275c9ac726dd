"""The text of a session that several origins send, and text that is redacted or forgotten after it was stored."""

import json

import pytest

from hermes_orm import Message, queries, warehouse

from ...support import calls, cli, insert, message, session
from ..plain import new_role, sql, tables_with_origin
from ..support import TOTAL, edit, noon, pruned, query, read, sync_file, turn
from .traces import traces

KEY = "sk-ant-api03-" + "zx81kqp0lmn4" * 8
REQUESTS = "SELECT text FROM hermes_messages WHERE role = 'user' ORDER BY id"
DELEGATION = insert(
    "async_delegations",
    {
        "delegation_id": "d",
        "parent_session_id": "a",
        "origin_session": "",
        "state": "",
        "dispatched_at": 1,
        "updated_at": 1,
    },
)


@pytest.fixture
def chat(build):
    return build(session("a", started_at=noon(1), title="Tides") + turn("a", "one", noon(1), 100))


def with_secrets(key):
    made = calls(("c", "ls")).replace("{}", rf"{{\"key\": \"{KEY}\"}}")
    return (
        session(key, title=f"{key} {KEY}", system_prompt=f"Use {KEY}")
        + message(key, "user", f"Ünïcode {KEY}")
        + message(key, "assistant", "", tool_calls=made, reasoning=KEY)
        + message(key, "tool", f"Got {KEY}", tool_call_id="c")
    )


@pytest.mark.slow
def test_text_stays_while_any_origin_of_the_session_has_content(chat, url):
    sync_file(chat, url, "x", content=True)
    sync_file(chat, url, "y", content=True)
    edit(chat, turn("a", "two", noon(2), 10))
    sync_file(chat, url, "x", content=False)
    assert (query(url, REQUESTS), traces(url, "Tides")) == ([("Ask one",), (None,)], ["Tides"])
    sync_file(chat, url, "y")
    assert query(url, REQUESTS) == [("Ask one",), ("Ask two",)]
    sync_file(chat, url, "y", content=False)
    assert traces(url, "Tides", "Ask one", "Result two") == []


@pytest.mark.slow
def test_forgetting_the_last_origin_with_content_takes_the_text_until_another_asks_for_it(chat, url):
    for origin, content in (("x", True), ("y", True), ("z", False)):
        sync_file(chat, url, origin, content=content)
    cli("origins", "forget", "x", "--yes", "--warehouse", url)
    assert query(url, REQUESTS) == [("Ask one",)]
    assert "the text of 1 session" in cli("origins", "forget", "y", "--yes", "--warehouse", url).stdout
    assert (traces(url, "Tides", "Ask one", "Result one"), query(url, TOTAL)) == ([], [(100,)])
    sync_file(chat, url, "z", content=True)
    assert query(url, REQUESTS) == [("Ask one",)]


@pytest.mark.slow
def test_a_session_is_redacted_if_any_of_its_origins_redacts(build, url):
    path = build(with_secrets("a"))
    sync_file(path, url, "open", content=True, redact=False)
    sync_file(path, url, "careful", redact=True)
    assert traces(url, KEY) == []
    edit(path, message("a", "user", f"Again {KEY}", timestamp=noon(2)))
    sync_file(path, url, "open")
    assert traces(url, KEY, "Again") == ["Again"]


def test_turning_redaction_on_reaches_pruned_sessions(build, url):
    path = build(with_secrets("a") + with_secrets("gone"))
    sync_file(path, url, content=True, redact=False)
    edit(path, pruned("gone"))
    assert traces(url, KEY) == [KEY]
    sync_file(path, url, redact=True)
    assert traces(url, KEY) == []
    assert (
        query(url, "SELECT substr(text, 1, 17) FROM hermes_messages WHERE role = 'user'")
        == [("Ünïcode [REDACTED",)] * 2
    )


def test_the_statistics_never_hold_text(build, postgres):
    sync_file(build(with_secrets("a") + with_secrets("b")), postgres, content=True, redact=False)
    sql(postgres, "ANALYZE")
    sampled = "SELECT attname FROM pg_stats WHERE concat(most_common_vals, histogram_bounds) LIKE '%{}%'"
    assert sql(postgres, sampled.format("assistant"))
    assert sql(postgres, sampled.format(KEY)) == []


@pytest.mark.slow
def test_text_after_the_forgotten_time_stays_readable_through_the_models(chat, url):
    edit(chat, turn("a", "two", noon(3)))
    sync_file(chat, url, content=True)
    warehouse.forget(url, text_before="2026-06-02")
    edit(chat, turn("a", "three", noon(4)))
    sync_file(chat, url)
    asked = queries.history("a").with_only_columns(Message.text).where(Message.role == "user")
    assert read(url, asked) == [(None,), ("Ask two",), ("Ask three",)]
    assert len(read(url, queries.search("Answer"))) == 2


def test_what_the_person_typed_is_kept_in_place_of_what_hermes_made_of_it(build, sqlite):
    typed = json.dumps({"typed_ask": "Sum it up"})
    path = build(session("a") + message("a", "user", "Long preamble. Sum it up", display_metadata=typed), 31)
    sync_file(path, sqlite, content=True)
    assert query(sqlite, REQUESTS) == [("Sum it up",)]


@pytest.mark.slow
def test_tenants_who_cannot_see_each_other_keep_sessions_of_one_id_apart(build, postgres):
    sync_file(build(), postgres, "admin")
    for table in tables_with_origin(postgres):
        sql(postgres, f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        sql(postgres, f"CREATE POLICY own ON {table} USING (origin = current_user)")
    for day, tokens in ((1, 100), (2, 20)):
        name, tenant = new_role(postgres, "tenant")
        sql(postgres, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
        path = build(session("a", started_at=noon(day)) + turn("a", name, noon(day), tokens) + DELEGATION)
        assert [sync_file(path, tenant, name, content=True).added for _ in range(2)] == [1, 0]
        assert (query(tenant, TOTAL), query(tenant, REQUESTS)) == ([(tokens,)], [(f"Ask {name}",)])
    assert query(postgres, "SELECT id, total_tokens FROM hermes_sessions ORDER BY 1") == [("a", 100), (f"a@{name}", 20)]
    delegations = "SELECT delegation_id, parent_session_id FROM hermes_stored_delegations ORDER BY 1"
    assert query(postgres, delegations) == [("d", "a"), (f"d@{name}", f"a@{name}")]


def test_a_delegation_of_a_session_that_is_stored_apart_is_stored_apart(build, sqlite):
    for origin, day in (("x", 1), ("y", 2)):
        sync_file(build(session("a", started_at=noon(day)) + DELEGATION), sqlite, origin)
    delegations = "SELECT delegation_id, parent_session_id FROM hermes_stored_delegations ORDER BY 1"
    assert query(sqlite, delegations) == [("d", "a"), ("d@y", "a@y")]


def test_an_origin_without_content_says_so_although_another_keeps_its_sessions_text(chat, sqlite, caplog, tmp_path):
    sync_file(chat, sqlite, "x", content=True)
    edit(chat, turn("a", "two", noon(2), 10))
    sync_file(chat, sqlite, "y")
    sync_file(chat, sqlite, "y")
    assert caplog.text.count("The new origin 'y' sends no text") == 1
    listed = cli("origins", "--warehouse", sqlite).stdout.splitlines()[2:]
    assert [line.split()[-1] for line in listed] == ["yes", "some"]
    assert cli("show", "a", "--warehouse", sqlite).stdout.count("(no text is stored)") == 4
    cli("export", "transcripts", tmp_path / "chat.md", "--warehouse", sqlite)
    assert (tmp_path / "chat.md").read_text("utf-8").count("(no text is stored)") == 3
