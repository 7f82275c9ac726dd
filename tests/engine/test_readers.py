"""The plain readers, such as ``db.sessions()``, in a program that runs for long."""

import gc
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from sqlalchemy import event

import hermes_orm
from hermes_orm import HermesError

from ..support import JUNE_1, linux_only, session
from .support import change, gate_on_copying, snapshots


def test_readers_show_the_new_snapshot_and_leave_earlier_objects_as_they_were(writer, copies):
    with hermes_orm.open(writer.path) as db:
        (old,) = db.sessions()
        assert old.total_tokens == 0
        writer.do("commit")
        db.refresh()
        (new,) = db.sessions()
        assert [(chat.message_count, chat.total_tokens) for chat in (old, new)] == [(0, 0), (1, 1)]
        assert len(snapshots(copies)) == 1


def test_a_reader_takes_one_snapshot_at_most(writer, monkeypatch):
    with hermes_orm.open(writer.path, max_age=0) as db:
        copying = gate_on_copying(monkeypatch)
        writer.do("commit", "every 0.005")
        assert db.sessions()[0].message_count >= 1
        assert copying.calls == 1


def test_what_an_earlier_object_loads_after_a_refresh_is_its_own(db, small):
    chat, helper, nightly = db.sessions()
    held = chat.usage
    assert (chat.owner_id, helper.owner_id) == ("7", "7")
    child = session("child", parent_session_id="helper", input_tokens=5, started_at=JUNE_1 + 40000)
    change(small, "DELETE FROM session_model_usage; DELETE FROM sessions WHERE id = 'chat';" + child)
    db.refresh()
    assert [(row.session_id, row.total_tokens) for row in helper.usage] == [("helper", 300)]
    assert [row.total_tokens for row in nightly.usage] == [50]
    assert [(row.id, row.total_tokens) for row in helper.children] == [("child", 5)]
    assert [row.total_tokens for row in held] == [1500, 400]


def test_an_earlier_object_loads_its_deferred_columns(db, small):
    first = db.messages("chat")[0]
    change(small, "UPDATE messages SET reasoning = 'Hm.'")
    db.refresh()
    assert (first.reasoning, first.session.id) == ("Hm.", "chat")


def test_the_facts_of_a_session_that_was_deleted_since_are_an_error(db, small):
    nightly = db.sessions()[-1]
    change(small, "DELETE FROM sessions WHERE source = 'cron'; DELETE FROM messages WHERE id = 8")
    db.refresh()
    with pytest.raises(HermesError, match="Hermes has deleted"):
        _ = nightly.lineage_kind


def test_after_a_refresh_a_loaded_session_is_still_found_without_a_statement(db, small):
    db.sessions()
    change(small, "UPDATE sessions SET title = 'Ebb' WHERE id = 'chat'")
    db.refresh()
    chat, rows, statements = db.sessions()[0], db.messages("chat"), []
    event.listen(db.engine, "before_cursor_execute", lambda *details: statements.append(details[2]))
    assert ([row.session for row in rows], chat.title, statements) == ([chat] * 4, "Ebb", [])


def test_objects_can_be_shared_among_threads(db):
    rows = db.messages("chat") + db.messages("helper")
    with ThreadPoolExecutor(7) as threads:
        prompts = threads.map(lambda row: {row.session.prompt for _ in range(20)}, rows)
    assert list(prompts) == [{"Be brief."}] * 4 + [{None}] * 3


@linux_only
@pytest.mark.slow
def test_100_finished_threads_leave_no_connections(db):
    found, all_have_read = [], threading.Barrier(100)

    def read():
        found.append(db.sessions()[0])
        all_have_read.wait()

    gc.collect()
    before = len(os.listdir("/proc/self/fd"))
    threads = [threading.Thread(target=read) for _ in range(100)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    db.units()
    assert {len(chat.messages) for chat in found} == {4}
    assert db.engine.pool.checkedout() == 0
    db.engine.dispose()
    # SQLite keeps the descriptors of a file that it has locked, and uses them again. Here that is the scratch file.
    names = [os.path.realpath(f"/proc/self/fd/{number}") for number in os.listdir("/proc/self/fd")]
    assert [name for name in names if "copy." in os.path.basename(name)] == []
    assert len(names) < before + 100
