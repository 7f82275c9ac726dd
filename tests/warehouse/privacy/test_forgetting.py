"""Forgetting a person, a conversation or old text: it goes, it stays away, and no figure moves."""

import json
import re
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import pytest
from click.testing import CliRunner
from sqlalchemy import NullPool, create_engine, event, make_url, text

from hermes_orm import HermesError, warehouse
from hermes_orm.cli import main
from hermes_orm.models import stored_tables
from hermes_orm.warehouse.database import waiting

from ...support import calls, cli, cli_json, fixture_sql, insert, message, session
from ..support import TOTAL, by_day, continued, edit, noon, pruned, query, sync_file, turn
from .traces import traces

ID, NAME, CHAT, PATH, WORDS = "774411902", "Zoë Quill", "5550018", "/home/zquill/garden", "marmalade"
PRIVATE = ID, NAME, CHAT, PATH, WORDS
ROUTE = f"agent:main:telegram:dm:{CHAT}"
NO_LIMIT = text("SELECT pg_backend_pid(), :milliseconds")  # On how long a transaction may be silent.
LATER = time.time() + 3600


def of_person(key, started=None, **columns):
    described = {"platform": "telegram", "chat_id": CHAT, "user_id": ID, "user_name": NAME}
    return session(
        key,
        **{"source": "telegram", "started_at": started or noon(1), "user_id": ID, "session_key": ROUTE}
        | {"chat_id": CHAT, "chat_type": "dm", "display_name": NAME, "origin_json": json.dumps(described)}
        | {"cwd": PATH, "git_repo_root": PATH, "model_config": json.dumps({"cwd": PATH})}
        | {"title": f"{WORDS} {key}", "system_prompt": f"You talk to {NAME}."}
        | columns,
    )


def exchange(chat, words, at):
    """A request, a call, its result and a reply, which all hold ``words``."""
    made = calls((f"c{at}", "ls")).replace("{}", rf"{{\"q\": \"{words}\"}}")
    return (
        message(chat, "user", f"Ask {words} É", timestamp=at)
        + message(chat, "assistant", "", tool_calls=made, reasoning=words, timestamp=at + 10)
        + message(chat, "tool", f"Result {words}", tool_call_id=f"c{at}", timestamp=at + 20)
        + message(chat, "assistant", f"Answer {words}", timestamp=at + 30)
        + f"UPDATE sessions SET input_tokens = input_tokens + 100 WHERE id = '{chat}';"
    )


def delegation(key, parent, **columns):
    cells = {"state": "completed", "dispatched_at": noon(1), "updated_at": noon(1), "origin_session": ROUTE}
    task = json.dumps({"goal": WORDS})
    return insert(
        "async_delegations", {"delegation_id": key, "parent_session_id": parent, "task_json": task} | cells | columns
    )


def branch(key, parent, started):
    return session(
        key,
        started_at=started,
        parent_session_id=parent,
        title=f"{WORDS} {parent} #2",
        model_config=json.dumps({"_branched_from": parent}),
    ) + (
        "INSERT INTO messages (session_id, role, content, tool_calls, tool_call_id, timestamp) "
        f"SELECT '{key}', role, content, tool_calls, tool_call_id, {started} + id / 1e3 FROM messages "
        f"WHERE session_id = '{parent}' AND active ORDER BY id;"
    )


THREAD = {"source": "telegram", "user_id": "other", "chat_type": "group", "chat_id": "room", "thread_id": "t"}
PERSON = (
    of_person("own")
    + exchange("own", WORDS, noon(1))
    + message("own", "user", f"Undone {WORDS} É", timestamp=noon(1) + 40, active=0)
    + session("helper", source="subagent", parent_session_id="own", started_at=noon(1) + 5, input_tokens=7)
    + message("helper", "user", f"Find {WORDS} in {PATH}", timestamp=noon(1) + 6)
    + delegation("d1", "own")
    + delegation("d2", None)
)
OTHERS = (
    session("thread", session_key="agent:main:telegram:group:room:t", started_at=noon(2), input_tokens=20, **THREAD)
    + message("thread", "user", "[Member] Keep this", timestamp=noon(2))
    + message("thread", "user", f"[{NAME}] More {WORDS}", timestamp=noon(2) + 9)
)


def texts(url, chat):
    return [
        words for (words,) in query(url, f"SELECT text FROM hermes_messages WHERE session_id = '{chat}' ORDER BY id")
    ]


def test_a_forgotten_person_is_nowhere_whichever_host_syncs_again(build, url):
    first = build(PERSON + OTHERS)
    second = build(PERSON + of_person("elsewhere", noon(3)) + exchange("elsewhere", WORDS, noon(3)))
    sync_file(first, url, "one", content=True)
    days = by_day(url)
    assert (traces(url, *PRIVATE), days) == ([ID, NAME, CHAT, PATH, WORDS], {1: 107, 2: 20})

    warehouse.forget(url, owner=ID)
    assert (traces(url, *PRIVATE), by_day(url), texts(url, "thread")) == ([], days, ["Keep this", None])

    edit(first, exchange("own", WORDS, noon(4)) + message("thread", "user", "[Member] On", timestamp=noon(4)))
    sync_file(first, url, "one", content=True)
    sync_file(second, url, "two", content=True)
    assert (traces(url, *PRIVATE), by_day(url)) == ([], days | {3: 100, 4: 100})
    owners = query(url, "SELECT owner_id, sum(total_tokens) FROM hermes_spend GROUP BY 1 ORDER BY 1")
    assert (owners, texts(url, "thread")) == ([("forgotten", 307), ("other", 20)], ["Keep this", None, "On"])


@pytest.mark.slow
def test_a_request_holds_for_text_that_is_first_sent_after_it(build, sqlite):
    path = build(PERSON + OTHERS)
    sync_file(path, sqlite)
    warehouse.forget(sqlite, owner=ID)
    sync_file(path, sqlite, content=True)
    assert (traces(sqlite, *PRIVATE), texts(sqlite, "thread")) == ([], ["Keep this", None])


@pytest.mark.slow
def test_what_goes_on_from_a_forgotten_session_is_forgotten_and_a_new_one_is_not(build, sqlite):
    path = build(PERSON)
    sync_file(path, sqlite, content=True)
    warehouse.forget(sqlite, owner=ID)
    edit(
        path,
        branch("fork", "own", LATER)
        + turn("fork", "forked", LATER + 50)
        + continued("own", "next", LATER + 100)
        + exchange("next", WORDS, LATER + 200)
        + session("late", source="subagent", parent_session_id="next", started_at=LATER + 300)
        + message("late", "user", WORDS, timestamp=LATER + 300)
        + of_person("new", LATER, title="Fresh")
        + message("new", "user", "Fresh words", timestamp=LATER),
    )
    sync_file(path, sqlite, content=True)
    assert (traces(sqlite, WORDS), texts(sqlite, "new"), texts(sqlite, "fork")[0]) == (
        [],
        ["Fresh words"],
        "Ask forked",
    )
    owners = dict(query(sqlite, "SELECT id, owner_id FROM hermes_sessions"))
    assert owners == {"new": ID, "fork": ID} | dict.fromkeys(("own", "helper", "next", "late"), "forgotten")

    edit(path, pruned("helper") + pruned("own") + pruned("fork") + pruned("next"))
    sync_file(path, sqlite, content=True, mirror=True)
    assert traces(sqlite, WORDS) == []


@pytest.mark.slow
def test_a_clone_that_lacks_its_parent_is_forgotten_too_and_stays_so_under_another_name(build, url):
    script = of_person("own") + exchange("own", WORDS, noon(1)) + continued("own", "next", noon(2))
    whole, orphaned = build(script), build(script + pruned("own") + continued("next", "last", noon(3)))
    sync_file(whole, url, "one", content=True)
    sync_file(orphaned, url, "two", content=True)
    assert warehouse.forget(url, owner=ID) == 3
    assert traces(url, *PRIVATE) == []
    cli("origins", "rename", "two", "three", "--warehouse", url)
    cli("origins", "forget", "one", "--yes", "--warehouse", url)
    for origin in ("two", "three"):
        sync_file(orphaned, url, origin, content=True)
    assert traces(url, *PRIVATE) == []


@pytest.mark.slow
@pytest.mark.parametrize("name", ["own", "next", "next@one"])
def test_a_session_stands_for_its_conversation_and_subagents(build, sqlite, name):
    path = build(
        PERSON
        + "DELETE FROM async_delegations WHERE parent_session_id IS NULL;"
        + branch("fork", "own", noon(2))
        + turn("fork", "forked", noon(2) + 50)
        + continued("own", "next", noon(3))
        + of_person("another", noon(4), title="Another")
        + message("another", "user", "Stays", timestamp=noon(4))
    )
    sync_file(path, sqlite, "one", content=True)
    assert cli_json("forget", "--session", name, "--warehouse", sqlite, "-y")["sessions"] == 4
    sync_file(path, sqlite, "two", content=True)
    assert (traces(sqlite, WORDS), texts(sqlite, "another"), texts(sqlite, "fork")[0]) == (
        [],
        ["Stays"],
        "Ask forked",
    )


@pytest.mark.slow
def test_an_id_with_an_origin_spares_another_session_of_that_id(build, sqlite):
    for origin, day in (("one", 1), ("two", 2)):
        path = build(session("a", started_at=noon(day)) + message("a", "user", origin, timestamp=noon(day)))
        sync_file(path, sqlite, origin, content=True)
    warehouse.forget(sqlite, session="a@one")
    assert query(sqlite, "SELECT origin, text FROM hermes_messages ORDER BY 1") == [("one", None), ("two", "two")]


@pytest.mark.slow
def test_old_text_goes_and_does_not_come_back(build, url):
    path = build(PERSON + branch("fork", "own", noon(3)) + exchange("own", "recent", noon(4)))
    sync_file(path, url, "one", content=True)
    days = by_day(url)
    cli("forget", "--text-before", "2026-06-02", "--tz", "UTC", "--warehouse", url, "--yes")
    assert (traces(url, *PRIVATE), by_day(url)) == ([ID, CHAT, PATH], days)
    warehouse.forget(url, text_before=datetime(2026, 1, 1, tzinfo=UTC))  # An earlier time takes nothing back.
    edit(path, message("own", "user", "Latest", timestamp=noon(5)))
    for origin in ("one", "two"):
        sync_file(path, url, origin, content=True)
    assert traces(url, NAME, WORDS, "Result recent", "Latest") == ["Result recent", "Latest"]


@pytest.mark.slow
def test_a_time_to_come_keeps_out_nothing_that_is_written_later(build, sqlite):
    path = build(PERSON + message("own", "user", f"From a fast clock: {WORDS}", timestamp=LATER - 60))
    sync_file(path, sqlite, content=True)
    warehouse.forget(sqlite, text_before="2999-01")
    edit(path, message("own", "user", "Latest", timestamp=LATER))
    sync_file(path, sqlite, content=True)
    assert traces(sqlite, WORDS, "Latest") == ["Latest"]


@pytest.mark.slow
def test_text_that_earlier_writes_left_in_free_pages_goes_too(build, sqlite):
    sync_file(build(PERSON), sqlite, content=True)
    spill = (
        f"PRAGMA secure_delete=OFF; CREATE TABLE t AS SELECT replace(hex(zeroblob(9999)), '0', '{WORDS}'); DROP TABLE t"
    )
    edit(make_url(sqlite).database, spill)
    with closing(sqlite3.connect(make_url(sqlite).database)) as reader:
        reader.execute(TOTAL).fetchall()  # While it is open, SQLite keeps the WAL.
        warehouse.forget(create_engine(sqlite, poolclass=NullPool), owner=ID)
        assert traces(sqlite, *PRIVATE) == []


@pytest.mark.slow
def test_a_reader_that_keeps_the_bytes_in_the_file_is_named(build, sqlite, monkeypatch):
    sync_file(build(PERSON), sqlite, content=True)
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 0)
    with closing(sqlite3.connect(make_url(sqlite).database)) as reader:
        reader.executescript(f"BEGIN; {TOTAL}")
        with pytest.raises(HermesError, match=r"until you forget it again.*Another program"):
            warehouse.forget(sqlite, owner=ID)
    warehouse.forget(sqlite, owner=ID)
    assert traces(sqlite, *PRIVATE) == []


KILLED = """
import os, sys
from sqlalchemy import create_engine, event
from hermes_orm import warehouse
engine = create_engine(sys.argv[1])
event.listen(engine, "after_cursor_execute", lambda _a, _b, sql, *_: sql.startswith(sys.argv[3]) and os._exit(9))
warehouse.forget(engine, owner=sys.argv[2])
"""


@pytest.mark.slow
@pytest.mark.parametrize("after", ["UPDATE hermes_stored_messages", "INSERT INTO hermes_forgotten"])
def test_killed_halfway_it_has_done_nothing(build, url, after):
    sync_file(build(PERSON), url, content=True)
    tables = stored_tables.metadata.tables.values()
    before = [set(query(url, table.select())) for table in tables]
    assert subprocess.run([sys.executable, "-c", KILLED, url, ID, after], check=False).returncode == 9
    assert [set(query(url, table.select())) for table in tables] == before


@pytest.mark.slow
def test_no_sync_can_write_while_a_request_is_carried_out(build, postgres, monkeypatch):
    path = build(PERSON)
    sync_file(path, postgres, "one", content=True)
    engine, refusals = create_engine(postgres, poolclass=NullPool), []

    @event.listens_for(engine, "after_cursor_execute", named=True)
    def sync_meanwhile(statement, **_):
        if statement.startswith("UPDATE hermes_stored_sessions") and not refusals:
            monkeypatch.setattr(waiting, "WAIT_SECONDS", 0.05)
            monkeypatch.setattr("hermes_orm.warehouse.database.postgresql._LIMIT_SILENCE", NO_LIMIT)
            with pytest.raises(HermesError) as refusal:
                sync_file(path, postgres, "two", content=True)
            refusals.append(refusal)

    warehouse.forget(engine, owner=ID)
    assert (refusals[0].match("lock timeout"), traces(postgres, *PRIVATE)) == (True, [])


@pytest.mark.slow
def test_the_command_says_what_will_go_and_asks(build, archive):
    path = build(PERSON + OTHERS)
    original = path.read_bytes()
    sync_file(path, None, "one", content=True)
    refused = CliRunner().invoke(main, ["forget", "--owner", ID], input="n\n")
    assert "4 sessions of one: 7 messages with text. Of those, 1 are" in refused.stderr
    assert (refused.exit_code, traces(f"sqlite:///{archive}", WORDS)) == (1, [WORDS])
    assert CliRunner().invoke(main, ["forget", "--owner", ID], input="y\n").exit_code == 0
    assert (traces(f"sqlite:///{archive}", *PRIVATE), path.read_bytes()) == ([], original)
    assert "nothing of that owner" in cli("forget", "--owner", ID, "--yes").stderr


def test_an_owner_without_a_session_is_told_how_to_leave_shared_threads(build, sqlite):
    sync_file(build(OTHERS), sqlite, content=True)
    assert re.search(r"shared thread.*--session", cli("forget", "--owner", ID, "--warehouse", sqlite, "-y").stderr)


@pytest.mark.slow
def test_an_owners_id_that_stays_in_a_sessions_id_is_mentioned(build, sqlite):
    sync_file(build(of_person(f"api-{ID}")), sqlite)
    assert "part of the id of 1 session" in cli("forget", "--owner", ID, "--warehouse", sqlite, "-y").stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "exactly one"),
        (["--owner", ID, "--text-before", "7d"], "exactly one"),
        (["--owner", " "], "is empty"),
        (["--owner", "forgotten"], "forgotten already"),
        (["--session", "ow"], "no session 'ow'"),
        (["--text-before", "June"], "is not a time"),
    ],
)
def test_a_request_that_cannot_be_meant_is_refused(build, sqlite, options, cause):
    sync_file(build(PERSON), sqlite)
    assert cause in cli("forget", *options, "--warehouse", sqlite, "--yes", status=2).stderr
    assert query(sqlite, "SELECT * FROM hermes_forgotten") == []


def test_forgetting_makes_no_archive(archive):
    with pytest.raises(FileNotFoundError, match="no archive"):
        warehouse.forget(owner=ID)
    assert not archive.exists()


@pytest.mark.slow
def test_old_text_stays_away_when_hermes_writes_it_again_with_new_times(build, sqlite):
    path = build(session("a") + exchange("a", WORDS, noon(1)) + exchange("a", "recent", noon(3)))
    sync_file(path, sqlite, content=True)
    warehouse.forget(sqlite, text_before=datetime(2026, 6, 2, tzinfo=UTC))
    edit(path, f"UPDATE messages SET id = id + 100, timestamp = {noon(4)} + id / 1e3")
    for day in (5, 6):
        edit(path, exchange("a", f"day {day}", noon(day)))
        sync_file(path, sqlite, content=True)
    assert traces(sqlite, WORDS, "Result recent", "Result day 6") == ["Result recent", "Result day 6"]


@pytest.mark.slow
def test_rows_that_a_deleted_session_left_behind_do_not_make_it_old(build, sqlite):
    path = build(session("a", started_at=noon(3), title="Recent") + exchange("a", "recent", noon(3)))
    sync_file(path, sqlite, content=True)
    warehouse.forget(sqlite, text_before=datetime(2026, 6, 2, tzinfo=UTC))
    edit(path, "DELETE FROM sessions")
    sync_file(path, sqlite, content=True)
    assert query(sqlite, "SELECT title FROM hermes_sessions") == [("Recent",)]


@pytest.mark.slow
@pytest.mark.parametrize("revision", [1, 2, 3])
def test_a_warehouse_of_an_earlier_revision_forgets(sqlite, revision):
    edit(make_url(sqlite).database, fixture_sql(f"warehouse_{revision}"))
    query(sqlite, f"UPDATE hermes_messages SET text = 'É {WORDS}'")
    before = query(sqlite, "SELECT sum(total_tokens) FROM hermes_spend" if revision > 1 else TOTAL)
    assert traces(sqlite, WORDS) == [WORDS]
    warehouse.forget(sqlite, text_before=datetime.now(UTC))
    assert (traces(sqlite, WORDS), query(sqlite, TOTAL)) == ([], before)


@pytest.mark.slow
@pytest.mark.parametrize("later", [{"origin": "two"}, {"origin": "one", "mirror": True}], ids=["host", "mirror"])
@pytest.mark.parametrize("options", [{"session": "own"}, {"text_before": "2026-06-03"}], ids=["session", "text"])
def test_a_branchs_opening_stays_away_when_its_parent_is_gone(build, url, options, later):
    parent = of_person("own") + exchange("own", WORDS, noon(1))
    path = build(parent + branch("fork", "own", noon(5)) + turn("fork", "forked", noon(6)))
    sync_file(path, url, "one", content=True)
    warehouse.forget(url, **options)
    edit(path, pruned("own"))
    sync_file(path, url, content=True, **later)
    assert traces(url, WORDS, "forked") == ["forked"]


@pytest.mark.parametrize("asker", [{"user_id": ID}, {"user_name": NAME}])
@pytest.mark.parametrize("has_text_at_first", [True, False])
def test_a_delegation_that_a_forgotten_person_began_in_anothers_thread_loses_its_text(
    build, sqlite, asker, has_text_at_first
):
    theirs = delegation("d3", "thread", origin_session="room", task_json=json.dumps({"goal": WORDS} | asker))
    others = delegation("d4", "thread", origin_session="room", task_json='{"goal": "Stays", "user_id": "other"}')
    path = build(PERSON + OTHERS + theirs + others)
    sync_file(path, sqlite, "one", content=has_text_at_first)
    warehouse.forget(sqlite, owner=ID)
    assert traces(sqlite, *PRIVATE) == []
    sync_file(path, sqlite, "two", content=True)
    assert traces(sqlite, *PRIVATE, "Stays") == ["Stays"]
