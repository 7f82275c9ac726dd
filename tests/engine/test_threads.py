"""Many threads on one engine, while it is refreshed or closed."""

import gc
import os
import sys
import threading
import time
import warnings
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from sqlalchemy import create_engine, text
from sqlalchemy.exc import OperationalError, TimeoutError

import hermes_orm
from hermes_orm import HermesError
from hermes_orm.engine.snapshot import Snapshot
from hermes_orm.snapshot import child

from ..snapshot.writer import BUMPS
from ..support import linux_only, wait_until
from .support import COMMITS, ENDLESS, TOKENS, gate_on_copying, gate_on_filling, run_script, scalar, snapshots

ENGINES = pytest.mark.parametrize(
    "make",
    [hermes_orm.create_readonly_engine, lambda path, **options: create_engine(f"hermes:///{path}", **options)],
    ids=["function", "url"],
)


@pytest.mark.slow
def test_16_threads_each_see_one_instant_through_many_refreshes(writer, copies, monkeypatch):
    copy, one_at_a_time, refreshes = child.copy, threading.Lock(), []

    def counted_copy(*arguments):
        assert one_at_a_time.acquire(blocking=False)
        copy(*arguments)
        refreshes.append(len(snapshots(copies)))
        one_at_a_time.release()

    def query():
        latest = 0
        while len(refreshes) < 25:
            with db.orm() as orm:
                commits = orm.scalar(COMMITS)
                assert orm.scalar(text("SELECT sum(token_count) FROM messages")) == BUMPS * commits
                assert orm.scalar(TOKENS) == commits >= latest
                latest = commits
        return latest

    monkeypatch.setattr(child, "copy", counted_copy)
    writer.do("every 0.005")
    with ThreadPoolExecutor(16) as threads, hermes_orm.open(writer.path, max_age=0.02) as db:
        assert min(reader.result() for reader in [threads.submit(query) for _ in range(16)]) > 0
        assert len(snapshots(copies)) == 1


@linux_only
@pytest.mark.slow
def test_refreshes_leave_no_descriptors_files_or_objects(writer, copies):
    def held_after_a_refresh():
        writer.do("commit")
        db.refresh()
        scalar(db.engine, TOKENS)
        db.sessions()
        files = sum(len(os.listdir(folder)) for folder in copies())
        descriptors = len(os.listdir("/proc/self/fd"))
        gc.collect()
        return files, descriptors, sum(type(found) is Snapshot for found in gc.get_objects())

    with hermes_orm.open(writer.path) as db:
        gc.collect()
        assert len({held_after_a_refresh() for _ in range(4)}) == 1


def test_threads_that_wait_for_a_refresh_share_it(writer, monkeypatch):
    with hermes_orm.open(writer.path, max_age=3600) as db, ThreadPoolExecutor(8) as threads:
        writer.do("commit")
        copying, clock = gate_on_copying(monkeypatch), time.time
        monkeypatch.setattr("time.time", lambda: clock() + 3601)
        with copying.shut():
            answers = [threads.submit(scalar, db.engine, COMMITS) for _ in range(8)]
            wait_until(lambda: db.engine.pool.checkedout() == 8)
        assert ([answer.result() for answer in answers], copying.calls) == ([1] * 8, 1)


def test_threads_share_one_filling(db, monkeypatch):
    filling = gate_on_filling(monkeypatch)
    with ThreadPoolExecutor(8) as threads, filling.shut():
        answers = [threads.submit(scalar, db.engine, TOKENS) for _ in range(8)]
        wait_until(lambda: db.engine.pool.checkedout() == 8)
    assert ([answer.result() for answer in answers], filling.calls) == ([2250] * 8, 1)


@ENGINES
@pytest.mark.slow
def test_the_pool_has_no_limit(small, make):
    engine = make(small, pool_timeout=0.01)
    engine.dispose()  # Which makes a new pool.
    with ExitStack() as held:
        assert {held.enter_context(engine.connect()).scalar(TOKENS) for _ in range(20)} == {2250}


@ENGINES
def test_the_pool_takes_a_limit(small, make):
    engine = make(small, pool_size=1, max_overflow=0, pool_timeout=0.01)
    with engine.connect(), pytest.raises(TimeoutError):
        engine.connect()


@ENGINES
@pytest.mark.parametrize(("options", "is_shown"), [({}, False), ({"hide_parameters": False}, True)])
def test_parameters_are_hidden_unless_asked_for(small, make, options, is_shown):
    with make(small, **options).connect() as connection, pytest.raises(OperationalError) as failure:
        connection.execute(text("SELECT nothing_there, :word"), {"word": "private"})
    assert ("private" in str(failure.value)) is is_shown


def test_opening_leaves_the_filters_of_warnings_alone(small):
    """Another thread would lose its warnings while they were changed, so they are checked at every call."""
    hermes_orm.open(small).close()  # Imports may add filters of their own.
    filters, content, changes = warnings.filters, list(warnings.filters), []
    sys.setprofile(lambda *_: changes.append(1) if warnings.filters is not filters or filters != content else None)
    try:
        hermes_orm.open(small).close()
    finally:
        sys.setprofile(None)
    assert changes == []


def test_closing_ends_another_threads_query(db, copies):
    running = threading.Event()

    def query():
        with db.orm() as orm:
            orm.connection().connection.create_function("report", 0, running.set)
            orm.execute(text(ENDLESS.text.replace("SELECT 1", "SELECT coalesce(report(), 1)")))

    with ThreadPoolExecutor() as threads:
        answer = threads.submit(query)
        wait_until(running.is_set)
        db.close()
        with pytest.raises(HermesError, match="is closed"):
            answer.result()
    assert copies() == []


def test_closing_ends_another_threads_filling(db, copies, monkeypatch):
    filling = gate_on_filling(monkeypatch)
    filling.function = lambda under_way: under_way.read(ENDLESS.text)
    with ThreadPoolExecutor() as threads:
        answers = [threads.submit(scalar, db.engine, TOKENS) for _ in range(2)]
        wait_until(lambda: filling.calls)
        db.close()
        assert copies() == []
        assert ["is closed" in str(answer.exception()) for answer in answers] == [True, True]


@pytest.mark.slow
def test_threads_that_query_during_a_close_get_their_answer_or_the_error(small, copies):
    """In a process of its own, since the failure is a crash."""
    code = """
        def query(db, answers):
            try:
                while True:
                    with db.orm() as orm:
                        answers.append(len(orm.execute(hermes_orm.queries.tool_stats()).all()))
                    answers.append(len(db.sessions()[0].usage))
            except Exception as error:
                endings.add((type(error).__name__, "is closed" in str(error)))

        sys.setswitchinterval(1e-5)
        endings, seen = set(), set()
        for round in range(12):
            db, answers = hermes_orm.open(path), []
            threads = [threading.Thread(target=query, args=(db, answers)) for _ in range(4)]
            [thread.start() for thread in threads]
            while len(answers) < round * 2:
                time.sleep(0.001)
            db.close()
            [thread.join() for thread in threads]
            seen.update(answers)
        print(seen, endings)
    """
    assert (run_script(code, small), copies()) == (["{2} {('HermesError', True)}"], [])
