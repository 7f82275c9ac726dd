"""``taken``, ``refresh()`` and ``max_age``, while another process writes."""

import logging
import os
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import get_ident

import pytest
from sqlalchemy import create_engine, func, select

import hermes_orm
from hermes_orm import ErrNotHermes, HermesError, HermesSession, Message, Usage

from ..support import column, wait_until
from .support import COMMITS, TOKENS, change, gate_on_copying, gate_on_filling, scalar, settled, snapshots


@pytest.fixture
def later(monkeypatch):
    """A function that moves the wall clock on by some seconds."""

    def move(seconds):
        clock = time.time
        monkeypatch.setattr(time, "time", lambda: clock() + seconds)

    return move


def test_without_max_age_only_a_refresh_shows_new_rows(writer, later):
    before = datetime.now(UTC)
    with hermes_orm.open(writer.path) as db:
        engine, first = db.engine, db.taken
        writer.do("commit")
        later(10**6)
        assert (scalar(engine, COMMITS), scalar(engine, TOKENS)) == (0, 0)
        db.refresh()
        assert (scalar(engine, COMMITS), scalar(engine, TOKENS)) == (1, 1)
        assert before <= first < db.taken <= datetime.now(UTC)
        assert db.taken.tzinfo is UTC


def test_a_refresh_of_an_unchanged_file_copies_nothing_and_keeps_the_facts(small, monkeypatch):
    copying, filling = gate_on_copying(monkeypatch), gate_on_filling(monkeypatch)
    with hermes_orm.open(settled(small), max_age=0) as db:
        first = db.taken
        for _ in range(3):
            assert scalar(db.engine, TOKENS) == 2250
            db.refresh()
        assert (copying.calls, filling.calls, db.taken) == (1, 1, first)


@pytest.mark.parametrize(
    "make",
    [
        pytest.param(lambda path: hermes_orm.create_readonly_engine(path, max_age=3600), id="argument"),
        pytest.param(lambda path: create_engine(f"hermes:///{path}?max_age=3600"), id="url"),
    ],
)
@pytest.mark.slow
def test_a_snapshot_serves_until_it_is_max_age_old(writer, later, make):
    engine = make(writer.path)
    writer.do("commit")
    later(3000)
    assert scalar(engine, COMMITS) == 0
    later(601)
    assert scalar(engine, COMMITS) == 1
    writer.do("commit")
    assert scalar(engine, COMMITS) == 1


def test_a_clock_that_is_set_back_does_not_make_a_snapshot_young(writer, later):
    with hermes_orm.open(writer.path, max_age=3600) as db:
        writer.do("commit")
        later(-86400)
        assert scalar(db.engine, COMMITS) == 1


@pytest.mark.parametrize("max_age", [-1, float("nan"), "60"])
def test_max_age_must_be_seconds(small, max_age):
    with pytest.raises(HermesError, match="Give a number of seconds"):
        hermes_orm.open(small, max_age=max_age)


@pytest.mark.parametrize("hold", [lambda db: db.engine.connect(), lambda db: db.orm()], ids=["connection", "session"])
@pytest.mark.parametrize("max_age", [None, 0])
def test_a_transaction_keeps_its_instant_and_the_next_one_moves_on(writer, copies, hold, max_age):
    with hermes_orm.open(writer.path, max_age=max_age) as db, hold(db) as held:
        assert held.scalar(COMMITS) == 0
        writer.do("commit")
        db.refresh() if max_age is None else scalar(db.engine, COMMITS)
        assert (held.scalar(COMMITS), held.scalar(TOKENS)) == (0, 0)  # The facts are filled from the old snapshot.
        assert len(snapshots(copies)) == 2
        held.commit()
        assert (held.scalar(COMMITS), held.scalar(TOKENS)) == (1, 1)
        assert len(snapshots(copies)) == 1


def test_a_connection_that_has_not_begun_moves_on(writer, monkeypatch):
    monkeypatch.setattr("hermes_orm.engine.lending._AT_ONCE_SECONDS", 3600)
    with hermes_orm.open(writer.path) as db, db.engine.connect() as held:
        writer.do("commit")
        db.refresh()
        with held.begin():
            assert held.scalar(COMMITS) == 1


def test_a_raw_connection_is_fresh_when_it_is_taken(writer):
    with hermes_orm.open(writer.path, max_age=0) as db:
        writer.do("commit")
        raw = db.engine.raw_connection()
        assert raw.cursor().execute(COMMITS.text).fetchall() == [(1,)]
        raw.close()


def test_the_objects_of_a_session_follow_it_to_the_next_snapshot(writer):
    with hermes_orm.open(writer.path, max_age=0) as db, db.orm() as orm:
        chat = orm.get(HermesSession, "s")
        writer.do("commit")
        assert (chat.message_count, chat.total_tokens) == (0, 0)
        orm.commit()
        assert (chat.message_count, chat.total_tokens) == (1, 1)


def test_a_failed_refresh_leaves_the_old_snapshot(small, copies):
    with hermes_orm.open(small) as db:
        first = db.taken
        small.write_bytes(b"not a database")
        with pytest.raises(ErrNotHermes):
            db.refresh()
        assert (scalar(db.engine, TOKENS), db.taken, len(copies())) == (2250, first, 1)


@pytest.mark.parametrize("hold", [lambda db: db.engine.connect(), lambda db: db.orm()], ids=["connection", "session"])
@pytest.mark.slow
def test_with_max_age_every_query_fails_until_a_refresh_succeeds(small, hold):
    aside = small.with_name("aside")
    with hermes_orm.open(small, max_age=0) as db, hold(db) as held:
        assert held.scalar(TOKENS) == 2250
        held.commit()
        small.rename(aside)
        for read in [lambda: held.scalar(TOKENS), lambda: scalar(db.engine, TOKENS), db.sessions] * 2:
            with pytest.raises(FileNotFoundError, match="Could not copy"):
                read()
        change(aside, "UPDATE sessions SET input_tokens = 140 WHERE source = 'cron'")
        aside.rename(small)
        assert (held.scalar(TOKENS), scalar(db.engine, TOKENS), len(db.sessions())) == (2350, 2350, 3)


def test_threads_that_wait_for_a_refresh_share_its_failure(small, monkeypatch):
    with hermes_orm.open(small) as db, ThreadPoolExecutor(4) as threads:
        small.write_bytes(b"not a database")
        copying, looks, look = gate_on_copying(monkeypatch), set(), hermes_orm.engine.snapshot.Snapshot.is_current_at
        monkeypatch.setattr(
            "hermes_orm.engine.snapshot.Snapshot.is_current_at",
            lambda *args, **options: looks.add(get_ident()) or look(*args, **options),
        )
        with copying.shut():
            refreshes = [threads.submit(db.refresh) for _ in range(4)]
            wait_until(lambda: len(looks) == 4)
        assert [type(refresh.exception()) for refresh in refreshes] == [ErrNotHermes] * 4
        assert copying.calls == 1


def test_queries_go_on_during_a_refresh(writer, monkeypatch):
    with hermes_orm.open(writer.path) as db, ThreadPoolExecutor() as threads:
        writer.do("commit")
        copying = gate_on_copying(monkeypatch)
        with copying.shut():
            refresh = threads.submit(db.refresh)
            wait_until(lambda: copying.calls)
            db.engine.dispose()
            assert scalar(db.engine, COMMITS) == 0
        refresh.result()
        assert scalar(db.engine, COMMITS) == 1


def test_closing_during_a_refresh_leaves_nothing(writer, monkeypatch, copies):
    with hermes_orm.open(writer.path) as db, ThreadPoolExecutor() as threads:
        writer.do("commit")
        copying = gate_on_copying(monkeypatch)
        with copying.shut():
            refresh = threads.submit(db.refresh)
            wait_until(lambda: copying.calls)
            db.close()
        with pytest.raises(HermesError, match="is closed"):
            refresh.result()
        assert copies() == []


@pytest.mark.slow
def test_brought_tables_outlive_refreshes(writer, copies):
    with hermes_orm.open(writer.path) as db:
        tables = []
        for price in (10, 20, 30):
            tables.append(db.bring([{"session_id": "s", "price": price}]))
            writer.do("commit")
            db.refresh()
        costs = [select(t.c.price * Usage.total_tokens).join(t, t.c.session_id == Usage.session_id) for t in tables]
        assert [scalar(db.engine, cost) for cost in costs] == [30, 60, 90]
        assert len(snapshots(copies)) == 1
    assert copies() == []


def test_a_refresh_follows_an_upgrade_of_hermes(build):
    path = build(version=13)
    with hermes_orm.open(path) as db:
        assert (db.version, db.missing(select(Message.active))) == (13, ["messages.active"])
        os.replace(build(version=22), path)
        db.refresh()
        assert (db.version, db.missing(select(Message.active))) == (22, [])


def test_lost_columns_are_logged_once(small, caplog):
    change(small, "ALTER TABLE sessions RENAME COLUMN title TO name")
    with caplog.at_level(logging.WARNING), hermes_orm.open(small) as db:
        change(small, "DELETE FROM messages")
        db.refresh()
        assert column(db, select(func.count(Message.id))) == [0]
    assert ["sessions.title" in message for message in caplog.messages] == [True]
