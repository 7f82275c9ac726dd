"""What only a large file meets: child processes, and several batches of rows."""

import os
import subprocess

import pytest

from hermes_orm import HermesError
from hermes_orm.facts import workers
from hermes_orm.warehouse import SyncResult
from hermes_orm.warehouse.syncing import sending

from ...support import message, session
from ..support import TOTAL, contents, edit, noon, query, sync_file, turn


@pytest.fixture
def large(build):
    """Six sessions, with much text. One has a BLOB for an id in one of its rows."""
    chats = (session(c) + turn(c, c, noon(1), 10) + message(c, "user", c, timestamp=noon(2)) for c in "abcdef")
    path = build("".join(chats) + message(b"f", "assistant", "Last", timestamp=noon(3)))
    edit(path, "UPDATE messages SET content = hex(zeroblob(300000)) WHERE length(content) = 1")
    return path


@pytest.fixture
def with_children(monkeypatch):
    def use():
        monkeypatch.setattr(workers, "ROWS_FOR_A_PROCESS", 1)
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)

    return use


@pytest.mark.slow
def test_children_and_batches_change_nothing(large, sqlite, second, with_children, monkeypatch):
    sync_file(large, second, "alone", content=True)
    with_children()
    monkeypatch.setattr(sending, "_ROWS_AT_ONCE", 8)
    assert sync_file(large, sqlite, "ahead", content=True) == SyncResult(6, 0, 0)
    assert contents(sqlite, "ahead") == contents(second, "alone")
    counts = "SELECT message_count FROM hermes_sessions WHERE origin = 'ahead' ORDER BY id"
    assert (query(sqlite, counts), query(sqlite, TOTAL)) == ([(5,)] * 5 + [(6,)], [(60,)])


@pytest.mark.slow
def test_a_sync_that_fails_leaves_no_child_behind(large, build, sqlite, with_children, monkeypatch):
    sync_file(build(), sqlite)
    query(sqlite, "CREATE TRIGGER no BEFORE INSERT ON hermes_stored_messages BEGIN SELECT RAISE(ABORT, 'refused'); END")
    with_children()
    real, started = subprocess.Popen, []
    monkeypatch.setattr(subprocess, "Popen", lambda *a, **options: started.append(real(*a, **options)) or started[-1])
    with pytest.raises(HermesError, match="changed nothing: refused") as _still_held:
        sync_file(large, sqlite, content=True)
    assert [child.returncode is not None for child in started if workers.__name__ in child.args] == [True, True]
    assert query(sqlite, TOTAL) == [(None,)]


def test_every_row_arrives_with_a_cell_that_only_the_last_has(build, url):
    count = 50
    rows = "".join(message("a", "user", f"Text {n}", timestamp=noon(n)) for n in range(1, count))
    sync_file(build(session("a") + rows + message("a", "assistant", "End", finish_reason="stop")), url)
    stored = query(url, "SELECT hermes_id, role, finish_reason FROM hermes_stored_messages ORDER BY id")
    assert stored == [(n, "user", None) for n in range(1, count)] + [(count, "assistant", "stop")]
