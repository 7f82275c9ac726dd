"""What a sync keeps beyond the history and its figures, and what it keeps only with content."""

import hashlib
import json
import random

import pytest

import hermes_orm
from hermes_orm import HermesError, HermesSession, SessionModelUsage, warehouse
from hermes_orm.models import stored_tables as tables
from hermes_orm.warehouse import SyncResult
from hermes_orm.warehouse.syncing import sending

from ...support import insert, message, session, usage
from ..support import SUMMARY, contents, edit, noon, query, sync_file, turn

SECRET = "sk-ant-api03-" + "a1B2c3D4" * 6


def delegation(key, **columns):
    cells = {"origin_session": "route", "parent_session_id": "a", "state": "running", "dispatched_at": noon(1)}
    return insert("async_delegations", {"delegation_id": key, "updated_at": noon(1)} | cells | columns)


def test_every_column_that_a_model_knows_has_a_place():
    assert set(HermesSession.__table__.c.keys()) <= set(tables.sessions.c.keys())
    assert set(SessionModelUsage.__table__.c.keys()) <= set(tables.model_usage.c.keys())
    assert set(hermes_orm.AsyncDelegation.__table__.c.keys()) <= set(tables.delegations.c.keys())


def test_words_and_names_go_only_with_content_wherever_they_hide(build, url):
    config = {"max_tokens": 9, "cwd": "/work", "note": "HIDDEN", "reasoning_config": {"effort": "low", "x": ["HIDDEN"]}}
    described = {"display_name": "HIDDEN", "origin_json": '{"user_name": "HIDDEN"}', "system_prompt": "HIDDEN"}
    rows = session("a", chat_id="-5", cwd="/work", model_config=json.dumps(config), **described)
    rows += message("a", "assistant", "HIDDEN", reasoning="HIDDEN") + message("a", "user", f"{SUMMARY} HIDDEN")
    later = (
        "ALTER TABLE sessions ADD mood; ALTER TABLE sessions ADD level; UPDATE sessions SET mood = 'HIDDEN', level = 3;"
    )
    path = build(rows + delegation("d", task_json='{"goal": "HIDDEN"}'))
    edit(path, later)
    sync_file(path, url, "plain")
    assert "HIDDEN" not in str(contents(url, "plain"))
    ((settings, *always),) = query(url, "SELECT model_config, chat, project, other_numbers FROM hermes_stored_sessions")
    assert json.loads(settings) == {"max_tokens": 9, "cwd": "/work", "reasoning_config": {"effort": "low"}}
    assert always == ["-5", "/work", '{"level": 3}']
    sync_file(path, url, "plain", content=True)
    assert query(url, "SELECT other_text, model_config FROM hermes_stored_sessions") == [
        ('{"mood": "HIDDEN"}', json.dumps(config))
    ]
    assert query(url, "SELECT reasoning FROM hermes_stored_messages WHERE in_history") == [("HIDDEN",)]
    assert query(url, "SELECT content FROM hermes_stored_messages WHERE _compressed_summary = 1") == [
        (f"{SUMMARY} HIDDEN",)
    ]
    assert query(url, "SELECT task_json FROM hermes_stored_delegations") == [('{"goal": "HIDDEN"}',)]


@pytest.mark.slow
def test_a_prompt_is_kept_once_under_the_hash_of_what_is_kept(build, url):
    path = build(session("a", system_prompt=f"Use {SECRET}") + session("b", system_prompt=f"Use {SECRET}"))
    sync_file(path, url, content=True, redact=True)
    ((its_hash, prompt),) = query(url, "SELECT hash, prompt FROM hermes_stored_prompts")
    assert (SECRET in prompt, its_hash) == (False, hashlib.sha256(prompt.encode()).hexdigest())
    assert query(url, "SELECT system_prompt_hash FROM hermes_stored_sessions") == [(its_hash,)] * 2
    sync_file(path, url, content=False)
    assert query(url, "SELECT * FROM hermes_stored_prompts") == []


@pytest.mark.slow
def test_a_delegation_outlives_hermes_queue_and_never_goes_back(build, url):
    path = build(session("a") + delegation("one") + delegation("two", state="completed", updated_at=noon(2)))
    sync_file(path, url)
    edit(path, "DELETE FROM async_delegations;" + delegation("two"))
    sync_file(path, url)
    states = "SELECT delegation_id, state FROM hermes_stored_delegations ORDER BY 1"
    assert query(url, states) == [("one", "running"), ("two", "completed")]
    sync_file(path, url, mirror=True)
    assert query(url, states) == [("two", "running")]


@pytest.mark.slow
def test_hermes_own_cost_stays_beside_a_listed_one(build, sqlite):
    path = build(session("a") + usage("a", "m", input_tokens=1_000_000, estimated_cost_usd=0.5))
    with hermes_orm.open(path, prices=[{"model": "m", "input": 2, "output": 2}], reprice=True) as db:
        warehouse.sync(db, sqlite, origin="o")
    costs = "SELECT cost_usd, cost_basis, stored_cost_usd, stored_cost_basis FROM hermes_stored_usage"
    assert query(sqlite, costs) == [(2.0, "listed", 0.5, "estimated")]


@pytest.mark.slow
def test_a_cell_of_the_wrong_type_fits_its_column_or_is_left_out(build, url):
    sync_file(
        build(session("a", cwd=b"\xff", git_branch="a\0b", rewind_count="many", ended_at="2026-06-02 00:00Z")), url
    )
    cells = "SELECT cwd, git_branch, rewind_count, ended_at FROM hermes_stored_sessions"
    assert query(url, cells) == [("\\xff", "a␀b", None, 1780358400)]


@pytest.mark.slow
def test_only_the_families_that_changed_are_read(build, sqlite, monkeypatch):
    path = build("".join(session(key) + turn(key, key, noon(1), 5) for key in "abcd"))
    sync_file(path, sqlite, content=True)
    read, real = [], sending.update_messages
    monkeypatch.setattr(
        sending, "update_messages", lambda family, *rest: read.append(family[0].found.id) or real(family, *rest)
    )
    edit(
        path,
        """UPDATE messages SET content = 'Result B' WHERE content = 'Result b';
           UPDATE messages SET reasoning = 'Hm' WHERE content = 'Answer c';
           UPDATE sessions SET git_branch = 'main' WHERE id = 'd';""",
    )
    assert sync_file(path, sqlite, content=True) == SyncResult(0, 3, 0)
    assert sorted(read) == ["b", "c", "d"]


@pytest.mark.slow
def test_a_fingerprint_cannot_be_made_without_this_machines_secret(small, sqlite, monkeypatch):
    sync_file(small, sqlite, "here")
    monkeypatch.setattr("hermes_orm.warehouse.syncing.run.salt", lambda: "another")
    sync_file(small, sqlite, "there")
    here, there = query(sqlite, "SELECT family_key, digest FROM hermes_last_seen WHERE session_id = 'chat'")
    assert set(here).isdisjoint(there)
    assert sync_file(small, sqlite, "here") == SyncResult(0, 0, 0)


@pytest.mark.slow
def test_a_database_without_padding_is_refused_by_name(small, sqlite):
    with hermes_orm.open(small, pad=False) as db, pytest.raises(HermesError, match="pad=False"):
        warehouse.sync(db, sqlite, origin="o")


@pytest.mark.slow
def test_the_only_copy_of_a_message_is_redacted_when_asked_but_never_lost_in_silence(build, sqlite, caplog):
    path = build(session("a") + message("a", "user", f"Use {SECRET}"))
    sync_file(path, sqlite, content=True)
    edit(path, "DELETE FROM messages;" + message("a", "user", "Later", timestamp=noon(2)))
    sync_file(path, sqlite, content=True, redact=True)
    sync_file(path, sqlite, content=False)
    (lost,), (later,) = query(sqlite, "SELECT text FROM hermes_messages ORDER BY id")
    assert (lost[:4], SECRET in lost, later) == ("Use ", False, None)
    assert "1 of its sessions keep text" in caplog.text


@pytest.mark.slow
def test_an_id_too_long_for_an_index_is_shortened_and_stays_apart_from_its_like(build, url):
    key = random.Random(1).randbytes(1500).hex()
    path = build(
        session(f"{key}a") + session(f"{key}b", parent_session_id=f"{key}a") + turn(f"{key}b", "one", noon(1), 5)
    )
    assert (sync_file(path, url), sync_file(path, url)) == (SyncResult(2, 0, 0), SyncResult(0, 0, 0))
    linked = "SELECT c.message_count FROM hermes_sessions c JOIN hermes_sessions s ON s.id = c.parent_session_id"
    assert query(url, linked) == [(4,)]
