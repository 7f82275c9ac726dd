"""What a sync stores, and how the next one follows a change."""

import json
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from sqlalchemy import NullPool, create_engine, select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall
from hermes_orm.warehouse import SyncResult, sync

from ...support import calls, message, session, usage
from ..support import TOTAL, contents, edit, figures, query, read, sync_file


def test_the_rows_hold_derived_values_and_a_second_sync_does_nothing(db, url):
    engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
    assert [sync(db, engine, origin="o") for _ in range(2)] == [SyncResult(3, 0, 0), SyncResult(0, 0, 0)]
    with hermes_orm.open(warehouse=engine) as opened, opened.orm() as orm:
        helper = orm.get(HermesSession, "helper")
        assert (helper.lineage_kind, helper.owner_id, helper.total_tokens) == ("delegate", "7", 300)
        assert (helper.started, helper.origin) == (datetime(2026, 6, 1, 10, 1, 40, tzinfo=UTC), "o")
        assert orm.scalar(select(ToolCall.name).where(ToolCall.failed)) == "terminal"


@given(st.lists(st.floats(0, 4.2e9), max_size=20))
@example([1780272000.9999996, 1780272000.0078125, 1780272000.0234375, 1780272000.1234564, 0.0])  # Two are halves.
def test_stored_times_are_rounded_as_python_rounds_them(build, tmp_path, times):
    path = build(session("a") + "".join(message("a", "user", f"Text {n}", timestamp=t) for n, t in enumerate(times)))
    sync_file(path, url := f"sqlite:///{tmp_path}/warehouse.db", mirror=True)
    with closing(sqlite3.connect(path)) as file:  # SQLite can read the last digit of a literal otherwise than Python.
        expected = [(datetime.fromtimestamp(t, UTC),) for (t,) in file.execute("SELECT timestamp FROM messages")]
    assert read(url, select(Message.sent).order_by(Message.id)) == expected


def test_content_goes_only_when_asked_for_and_can_be_taken_back(small, url):
    private = ("Tide tables", "high tide", '"q"', "14:05")
    for content in (False, True, False):
        sync_file(small, url, "o", content=content)
        everything = str(contents(url, "o"))
        assert [words in everything for words in (*private, "Be brief")] == [content] * 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "updated"),
    [
        ("UPDATE messages SET content = '{\"exit_code\": 0}' WHERE id = 7", 1),
        ("UPDATE messages SET active = 0 WHERE id = 4", 1),
        ("UPDATE messages SET id = 99 WHERE id = 8", 1),
        ("UPDATE session_model_usage SET model = 'other' WHERE task != ''", 1),
        ("UPDATE sessions SET user_id = '8' WHERE id = 'chat'", 2),
        ("DELETE FROM sessions WHERE id = 'helper'", 1),
    ],
)
def test_a_changed_session_is_replaced_whole(small, sqlite, second, change, updated):
    sync_file(small, sqlite, "twice")
    edit(small, change)
    assert sync_file(small, sqlite, "twice", mirror=True) == SyncResult(0, updated, 0)
    sync_file(small, second, "twice")
    assert figures(sqlite) == figures(second)


@pytest.mark.slow
def test_what_a_deleted_session_leaves_behind_replaces_it_only_in_a_mirror(small, url, second):
    sync_file(small, url)
    before = contents(url, "host/default")
    edit(small, "DELETE FROM sessions WHERE id = 'chat'; DELETE FROM messages WHERE session_id = 'chat';")
    sync_file(small, url)
    assert {row for row in contents(url, "host/default") if row[1] == "chat"} == {r for r in before if r[1] == "chat"}
    sync_file(small, url, mirror=True)
    sync_file(small, second)
    assert figures(url) == figures(second)
    assert contents(url, "host/default") != before


@pytest.mark.slow
def test_rows_that_never_had_a_session_are_kept_up_to_date(build, url):
    path = build(usage("gone", "m", input_tokens=5))
    sync_file(path, url)
    edit(path, "UPDATE session_model_usage SET input_tokens = 7")
    assert (sync_file(path, url), query(url, TOTAL)) == (SyncResult(0, 1, 0), [(7,)])


@pytest.mark.slow
def test_awkward_values_never_stop_a_sync(build, url):
    path = build(
        session("nul\0", title="a\0b", started_at=float("inf"), input_tokens="many", model=b"\xff")
        + session("x\udcfe", input_tokens=1)
        + session("x\udcff", input_tokens=2)
        + session(b"blob", input_tokens=4)
        + session(None, input_tokens=8)
        + usage("gone", "m", input_tokens=16)
        + message("nul\0", "user", "a\0b \udce2\udc9c", timestamp="soon")
        + message("x\udcff", "assistant", '\0json:["\\ud83d"]', tool_calls=calls(("c\0", "l\ud800s")))
    )
    assert sync_file(path, url, content=True).added == 6
    assert query(url, TOTAL) == [(31,)]
    assert sorted(read(url, select(Message.text))) == [("a␀b \ufffd",), ("\ufffd",)]
    assert read(url, select(ToolCall.call_id, ToolCall.name)) == [("c␀", "l\ufffds")]


@pytest.mark.slow
def test_a_sync_killed_halfway_changes_nothing(small, url):
    sync_file(small, url, "o")
    before = contents(url, "o")
    edit(small, "UPDATE sessions SET end_reason = 'changed'")
    script = f"""if True:
        import os, hermes_orm, sqlalchemy
        engine = sqlalchemy.create_engine({url!r}, isolation_level="AUTOCOMMIT")
        @sqlalchemy.event.listens_for(engine, "after_cursor_execute")
        def die(connection, cursor, statement, *_):
            if statement.startswith("UPDATE hermes_stored_sessions"):
                hermes_orm.remove_copies()
                os.kill(os.getpid(), 9)
        hermes_orm.warehouse.sync(hermes_orm.open({str(small)!r}), engine, origin="o")
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == (-9 if os.name == "posix" else 9)
    assert contents(url, "o") == before
    assert sync_file(small, url, "o") == SyncResult(0, 3, 0)


@pytest.mark.slow
def test_two_origins_and_one_of_them_twice_sync_at_once_into_an_empty_database(small, url):
    script = "import sys, alembic.operations, hermes_orm as h; db = h.open(sys.argv[1]); print(flush=True); input()\n"
    script += "print(h.warehouse.sync(db, sys.argv[2], origin=sys.argv[3]).added)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hosts = [subprocess.Popen([sys.executable, "-c", script, small, url, origin], **pipes) for origin in "abb"]
    for host in hosts:
        host.stdout.readline()
    for host in hosts:
        host.stdin.write(b"\n")
        host.stdin.flush()
    assert sorted(int(host.communicate()[0]) for host in hosts) == [0, 3, 3]
    assert query(url, TOTAL) == [(2250,)]
    assert query(url, "SELECT sum(total_tokens) FROM hermes_spend") == [(2250,)]


@pytest.mark.slow
def test_a_sync_from_a_file_with_a_stale_index_is_healed_by_the_next(build, sqlite):
    index = "CREATE INDEX idx_messages_session ON messages (session_id)"
    path = build(
        session("chat")
        + "".join(message("chat", role, f"Text {n}", timestamp=n) for n, role in enumerate(["user", "assistant"] * 2))
        + f"DROP INDEX IF EXISTS idx_messages_session; {index} WHERE id < 3; PRAGMA writable_schema = ON;"
        + f"UPDATE sqlite_master SET sql = '{index}' WHERE name = 'idx_messages_session';"
    )
    sync_file(path, sqlite)
    edit(path, "REINDEX")
    sync_file(path, sqlite)
    assert query(sqlite, "SELECT hermes_id FROM hermes_stored_messages ORDER BY id") == [(1,), (2,), (3,), (4,)]


@pytest.mark.slow
def test_each_sessions_rows_are_read_through_an_index(db, sqlite):
    statements = []
    sync(db, sqlite, origin="o")  # This fills the facts, which is not what is looked at here.
    with db.engine.connect() as connection:
        driver = connection.connection.driver_connection
    driver.set_trace_callback(statements.append)
    sync(db, sqlite, origin="other")
    driver.set_trace_callback(None)
    for_one = [statement for statement in statements if b"helper".hex() in statement]
    steps = [step for statement in for_one for *_, step in driver.execute(f"EXPLAIN QUERY PLAN {statement}")]
    assert for_one
    assert [step for step in steps if step.startswith("SCAN")] == []


def test_a_file_that_has_lost_a_column_is_refused(small, sqlite):
    edit(small, "ALTER TABLE sessions DROP COLUMN user_id")
    with pytest.raises(hermes_orm.HermesError, match=r"has lost sessions\.user_id"):
        sync_file(small, sqlite)


@pytest.mark.slow
def test_redaction_covers_titles_text_arguments_and_results(build, url):
    key = "sk-" + "q7Zk2" * 10
    call = json.dumps([{"id": "c", "function": {"name": "ls", "arguments": json.dumps({"key": key})}}])
    path = build(
        session("a", title=f"Use {key}")
        + message("a", "user", f"Ünïcode {key}")
        + message("a", "assistant", "", tool_calls=call)
        + message("a", "tool", f"Got {key}", tool_call_id="c")
    )
    sync_file(path, url, "o", content=True, redact=False)
    assert key in str(contents(url, "o"))
    assert sync_file(path, url, "o", content=True, redact=True) == SyncResult(0, 1, 0)
    assert "q7zk2" not in str(contents(url, "o")).lower()
    ((arguments, result),) = query(url, "SELECT arguments, result FROM hermes_tool_calls")
    assert (json.loads(arguments), result) == ({"key": "[REDACTED openai-key]"}, "Got [REDACTED openai-key]")
    if url.startswith("sqlite"):
        with open(url.removeprefix("sqlite:///"), "rb") as file:
            assert key.encode() not in file.read()
