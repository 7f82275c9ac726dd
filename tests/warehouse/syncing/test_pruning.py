"""Pruning changes no answer."""

import os
import shutil
from pathlib import Path

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import Conversation, Message, queries
from hermes_orm.warehouse import SyncResult

from ...corpus import named
from ...hermes import OFFLINE
from ...support import column, message, run_python, session
from ..support import by_day, carried_over, contents, continued, edit, noon, pruned, query, read, sync_file, turn

LINEAGE = "SELECT id, lineage_kind, conversation_id, owner_id FROM hermes_sessions ORDER BY started"
COUNTS = "SELECT " + ", ".join(f"(SELECT count(*) FROM hermes_{name})" for name in ("messages", "tool_calls", "turns"))
# Prunes in steps, the oldest first, and keeps a backup after each. So every parent goes before its child.
PRUNE = """
import sqlite3, sys
from hermes_state import SessionDB
db = SessionDB()
starts = [row[0] for row in db._conn.execute("SELECT started_at FROM sessions WHERE parent_session_id NOT NULL")]
for number, start in enumerate(sorted(starts)):
    if db.prune_sessions(started_before=start):
        db._conn.backup(sqlite3.connect(f"{sys.argv[1]}/pruned-{number:03}.db"))
"""


def said(url, chat=None):
    with hermes_orm.open(warehouse=url) as opened:
        texts = column(opened, queries.history(chat).with_only_columns(Message.text))
    return [text.removeprefix("Ask ") for text in texts if text.startswith("Ask ")]


def assert_pruning_changes_nothing(path, python, url, folder):
    shutil.copyfile(path, folder / "state.db")
    run_python("-c", OFFLINE + PRUNE, folder, python=python, env=os.environ | {"HERMES_HOME": str(folder)})
    sync_file(path, url, "o", content=True)
    before = contents(url, "o")
    assert (steps := sorted(folder.glob("pruned-*.db")))
    for step in steps:
        assert sync_file(step, url, "o", content=True) == SyncResult(0, 0, 0)
    assert contents(url, "o") == before


@pytest.mark.slow
def test_hermes_own_pruning_changes_no_row(hermes_python, sqlite, tmp_path):
    path = Path(named("HERMES_ORM_CORPUS"), "schema-22", "state.db")  # The installed Hermes' own schema.
    assert_pruning_changes_nothing(path, hermes_python, sqlite, tmp_path)


@pytest.mark.slow
def test_hermes_own_pruning_changes_no_row_of_a_run(agent_run, hermes_python, postgres, tmp_path):
    assert_pruning_changes_nothing(agent_run.path, hermes_python, postgres, tmp_path)


@pytest.fixture
def orphaned(build):
    """Sync a conversation of two segments, let Hermes prune the first, and return the file."""

    def make(url):
        path = build(
            session("first", started_at=noon(1), user_id="7")
            + turn("first", "one", noon(1), 100)
            + turn("first", "two", noon(1) + 60, 100)
            + continued("first", "second", noon(2))
            + turn("second", "three", noon(3), 30)
        )
        sync_file(path, url, content=True)
        edit(path, pruned("first"))
        return path

    return make


def test_a_child_that_keeps_growing_keeps_its_lineage_and_its_copies_stay_copies(orphaned, url):
    path = orphaned(url)
    assert sync_file(path, url, content=True) == SyncResult(0, 0, 0)
    for day, word in ((4, "four"), (5, "five")):
        edit(path, turn("second", word, noon(day), day))
        assert sync_file(path, url, content=True) == SyncResult(0, 1, 0)
    assert query(url, LINEAGE) == [("first", "root", "first", "7"), ("second", "compression", "first", "7")]
    assert said(url, "second") == ["one", "two", "three", "four", "five"]
    assert (query(url, COUNTS), by_day(url)) == ([(20, 5, 5)], {1: 200, 3: 30, 4: 4, 5: 5})


@pytest.mark.slow
def test_a_child_that_is_compacted_after_the_prune_counts_each_message_once(orphaned, sqlite):
    path = orphaned(sqlite)
    edit(path, carried_over("second", "second", noon(4)) + turn("second", "four", noon(5), 5))
    sync_file(path, sqlite, content=True)
    edit(path, continued("second", "third", noon(6)) + turn("third", "five", noon(7), 7))
    sync_file(path, sqlite, content=True)
    assert query(sqlite, LINEAGE)[-1] == ("third", "compression", "first", "7")
    assert said(sqlite) == ["one", "two", "three", "four", "five"]
    assert (query(sqlite, COUNTS), by_day(sqlite)) == ([(20, 5, 5)], {1: 200, 3: 30, 5: 5, 7: 7})
    assert read(sqlite, select(Conversation.message_count, Conversation.total_tokens)) == [(20, 242)]


@pytest.mark.slow
def test_an_undo_after_the_prune_still_gets_through(orphaned, sqlite):
    path = orphaned(sqlite)
    edit(path, f"UPDATE messages SET active = 0 WHERE timestamp >= {noon(3)}")
    sync_file(path, sqlite, content=True)
    assert (said(sqlite), query(sqlite, COUNTS)) == (["one", "two"], [(8, 3, 3)])


@pytest.mark.slow
def test_rows_that_hermes_writes_anew_after_the_prune_count_as_before(orphaned, sqlite):
    path = orphaned(sqlite)
    edit(path, "UPDATE messages SET id = id + 100;" + turn("second", "four", noon(4)))
    sync_file(path, sqlite, content=True)
    assert (said(sqlite), query(sqlite, COUNTS)) == (["one", "two", "three", "four"], [(16, 4, 4)])


@pytest.mark.slow
def test_a_branch_keeps_its_opening_and_a_task_its_cost(build, sqlite):
    path = build(
        session("trunk", started_at=noon(1), ended_at=noon(2), end_reason="branched", user_id="7")
        + turn("trunk", "one", noon(1), 10, 0.5)
        + session("helper", started_at=noon(1) + 5, parent_session_id="trunk", source="subagent")
        + message("helper", "user", "Look")
        + session("twig", started_at=noon(2), parent_session_id="trunk")
        + f"""INSERT INTO messages (session_id, timestamp, role, content, tool_calls, tool_call_id)
              SELECT 'twig', {noon(2)} + id / 1e3, role, content, tool_calls, tool_call_id
              FROM messages WHERE session_id = 'trunk';"""
        + turn("twig", "two", noon(3), 10, 1.0)
    )
    sync_file(path, sqlite, content=True)
    edit(path, pruned("trunk") + turn("twig", "three", noon(4)) + turn("helper", "four", noon(5), 10, 0.25))
    sync_file(path, sqlite, content=True)
    assert (said(sqlite), said(sqlite, "twig")) == (["one", "two", "three", "four"], ["one", "two", "three"])
    assert query(sqlite, "SELECT id, owner_id, task_cost_usd FROM hermes_stored_sessions ORDER BY began_at") == [
        ("trunk", "7", 0.75),
        ("helper", "7", 0.25),
        ("twig", "7", 1.0),
    ]


@pytest.mark.slow
def test_a_mirror_forgets_what_hermes_forgot(orphaned, sqlite):
    assert sync_file(orphaned(sqlite), sqlite, mirror=True) == SyncResult(0, 1, 1)
    assert query(sqlite, LINEAGE) == [("second", "root", "second", None)]
