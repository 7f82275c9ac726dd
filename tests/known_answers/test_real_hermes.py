"""With the real hermes-agent writing."""

import json
import os
import subprocess

import pytest
from sqlalchemy import NullPool, create_engine, func, select

import hermes_orm
from hermes_orm import Message, ToolCall, Usage, queries, warehouse

from ..hermes import OFFLINE
from ..support import column, rows
from ..warehouse.support import contents, figures

SERVE = """
import json, sys
from hermes_state import SessionDB
db = SessionDB()
for line in sys.stdin:
    print(json.dumps(eval(line), default=str), flush=True)
"""


@pytest.fixture
def start_hermes(hermes_python, tmp_path):
    """Start Hermes' storage on a home. Returns a function that calls one of its methods."""
    running = []

    def start(home):
        home.mkdir(exist_ok=True)
        environment = os.environ | {"HERMES_HOME": str(home)}
        process = subprocess.Popen(
            [hermes_python, "-c", OFFLINE + SERVE],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env=environment,
        )
        running.append(process)

        def call(method, *arguments, **options):
            print(f"db.{method}(*{arguments!r}, **{options!r})", file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        return call

    yield start
    for process in running:
        process.communicate()


def converse(hermes, chat):
    call = {"id": "c1", "type": "function", "function": {"name": "terminal", "arguments": "{}"}}
    hermes("create_session", chat, "cli", model="m")
    hermes("append_message", chat, "user", "Find the lighthouse")
    hermes("append_message", chat, "assistant", "", tool_calls=[call])
    hermes("append_message", chat, "tool", '{"exit_code": 0}', tool_call_id="c1")
    hermes("append_message", chat, "assistant", [{"type": "text", "text": "Found it"}])
    hermes("update_token_counts", chat, input_tokens=100, output_tokens=20, model="m", estimated_cost_usd=0.5)


def test_we_read_its_wal_and_it_goes_on_writing(start_hermes, tmp_path):
    hermes = start_hermes(home := tmp_path / "home")
    converse(hermes, "one")
    assert b"lighthouse" not in (home / "state.db").read_bytes()
    files = set(home.rglob("*"))
    with hermes_orm.open(home) as db:
        assert [row.text for row in db.messages("one")] == ["Find the lighthouse", "", '{"exit_code": 0}', "Found it"]
        assert rows(db, select(func.sum(Usage.total_tokens), func.sum(Usage.cost_usd))) == [(120, 0.5)]
        assert rows(db, select(ToolCall.name, ToolCall.failed)) == [("terminal", False)]
        assert column(db, db.match("lighthouse")) == [1]
        converse(hermes, "two")
        assert (db.units(), set(home.rglob("*"))) == (5, files)
    with hermes_orm.open(home) as db:
        assert db.units() == 10


def test_it_can_be_restored_from_a_backup_taken_while_it_wrote(start_hermes, tmp_path):
    hermes = start_hermes(tmp_path / "home")
    converse(hermes, "one")
    converse(hermes, "two")
    busy = "import itertools; from hermes_state import SessionDB; db = SessionDB()\n"
    busy += "for n in itertools.count(): db.append_message('two', 'user', 'more'); n or print(flush=True)"
    environment = os.environ | {"HERMES_HOME": str(tmp_path / "home")}
    (tmp_path / "restored").mkdir()
    python = os.environ["HERMES_ORM_HERMES_PYTHON"]
    with subprocess.Popen([python, "-c", OFFLINE + busy], stdout=subprocess.PIPE, env=environment) as writer:
        try:
            writer.stdout.readline()
            hermes_orm.backup(tmp_path / "restored" / "state.db", tmp_path / "home")
            assert writer.poll() is None
        finally:
            writer.kill()
    restored = start_hermes(tmp_path / "restored")
    assert {chat["id"] for chat in restored("list_sessions_rich")} == {"one", "two"}
    assert {hit["session_id"] for hit in restored("search_messages", "lighthouse")} == {"one", "two"}
    assert restored("get_session", "two")["message_count"] == len(restored("get_messages", "two")) > 4
    restored("append_message", "one", "user", "After the restore")
    with hermes_orm.open(tmp_path / "restored") as db:
        assert column(db, queries.history("one").with_only_columns(Message.text))[-1] == "After the restore"


@pytest.mark.parametrize("content", [False, True], ids=["figures", "content"])
def test_a_second_sync_follows_whatever_it_did(start_hermes, tmp_path, postgres, content):
    hermes = start_hermes(home := tmp_path / "home")
    for chat in ("same", "appended", "compacted", "rewound", "renamed", "deleted"):
        converse(hermes, chat)

    # Each way of syncing gets its own warehouse, because origins in one warehouse would share these sessions.
    urls = {name: f"{postgres}_{name}" for name in ("mirrored", "kept", "fresh")}
    with create_engine(postgres, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        for url in urls.values():
            connection.exec_driver_sql(f"CREATE DATABASE {url.rpartition('/')[2]}")

    def sync(name, mirror):
        with hermes_orm.open(home) as db:
            return warehouse.sync(db, urls[name], origin="here", content=content, mirror=mirror)

    sync("mirrored", True)
    sync("kept", False)
    before = contents(urls["kept"], "here")
    hermes("append_message", "appended", "user", "One more thing")
    kept = [{"role": "user", "content": "[CONTEXT SUMMARY]: so far"}, {"role": "assistant", "content": "Found it"}]
    hermes("archive_and_compact", "compacted", kept)
    hermes("rewind_to_message", "rewound", hermes("get_messages", "rewound")[0]["id"])
    hermes("set_session_title", "renamed", "A new name")
    hermes("delete_session", "deleted")
    converse(hermes, "new")

    assert sync("mirrored", True) == warehouse.SyncResult(added=1, updated=3 + content, removed=1)
    assert sync("kept", False) == warehouse.SyncResult(added=1, updated=3 + content, removed=0)
    assert sync("fresh", True) == warehouse.SyncResult(added=6, updated=0, removed=0)
    mirrored, fresh = contents(urls["mirrored"], "here"), contents(urls["fresh"], "here")
    assert contents(urls["kept"], "here") == mirrored | {row for row in before if row[1] == "deleted"}
    # Only the session "new" has other ids in the fresh warehouse, where it arrived sixth and not seventh.
    assert {row[1] for row in mirrored ^ fresh} <= {"new"}
    assert figures(urls["mirrored"]) == figures(urls["fresh"])
