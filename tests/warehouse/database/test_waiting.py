"""A SQLite warehouse that another program has locked."""

import logging
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from hermes_orm.warehouse.database import waiting

from ...support import cli, cli_json, message, session
from ..support import TOTAL, edit, query, sync_file

WRITING, ABOUT_TO_WRITE = "BEGIN EXCLUSIVE", "BEGIN IMMEDIATE"
READING = "BEGIN; SELECT * FROM hermes_usage"


@pytest.fixture
def other(small, sqlite, tmp_path):
    """Another program's connection to a warehouse that has the origin "first", in an earlier release's mode."""
    sync_file(small, sqlite, "first")
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as connection:
        connection.execute("PRAGMA journal_mode=DELETE")
        yield connection


@pytest.fixture
def lets_go_when_told(other, monkeypatch):
    """The other program ends its transaction as soon as we say that we are waiting. Gives what was said."""
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0)
    said, log = [], logging.getLogger("hermes_orm")
    monkeypatch.setattr(log, "filters", [lambda record: said.append(record.getMessage()) or other.rollback()])
    return said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("doing", "own_engine"),
    [(WRITING, False), (ABOUT_TO_WRITE, False), (READING, False), (ABOUT_TO_WRITE, True), (READING, True)],
)
def test_a_sync_waits_for_writers_and_readers(other, lets_go_when_told, small, sqlite, doing, own_engine):
    other.executescript(doing)
    assert sync_file(small, create_engine(sqlite, poolclass=NullPool) if own_engine else sqlite, "second").added == 3
    assert (len(lets_go_when_told), query(sqlite, TOTAL)) == (1, [(2250,)])


@pytest.mark.slow
@pytest.mark.wine
def test_a_sync_that_outgrows_the_cache_still_waits_aloud_for_a_reader(other, lets_go_when_told, build, sqlite):
    """SQLite holds 2 MB of changes, and then wants the reader gone in the middle of a statement."""
    path = build(session("a") + message("a", "user", "Short") * 12)
    edit(path, "UPDATE messages SET content = hex(zeroblob(300000)), timestamp = timestamp + id")
    other.executescript(READING)
    assert sync_file(path, sqlite, "second", content=True).added == 1
    lengths = query(sqlite, "SELECT length(text) FROM hermes_messages WHERE origin = 'second'")
    assert (len(lets_go_when_told), lengths) == (1, [(600_000,)] * 12)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "sidecar"), [("DELETE", "journal"), ("WAL", "wal")])
def test_a_report_shows_nothing_of_a_write_that_is_under_way(other, sqlite, mode, sidecar):
    other.executescript(
        f"PRAGMA journal_mode={mode}; BEGIN; DELETE FROM hermes_stored_usage; DELETE FROM hermes_stored_shares"
    )
    other.execute("CREATE TABLE theirs AS SELECT zeroblob(5000000)")
    assert Path(f"{make_url(sqlite).database}-{sidecar}").stat().st_size
    assert cli_json("report", "--warehouse", sqlite)["total"]["total_tokens"] == 2250


def test_the_wait_ends_with_its_cause_and_nothing_changed(other, small, sqlite, monkeypatch):
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 0)
    for doing, command in (
        (READING, ["sync", sqlite, "--db", small]),
        (WRITING, ["origins", "rename", "first", "x", "--warehouse", sqlite]),
    ):
        other.executescript(doing)
        assert "Another program has kept it locked" in cli(*command, status=2).stderr
        other.rollback()
    assert query(sqlite, TOTAL) == [(2250,)]


@pytest.mark.posix
@pytest.mark.slow
def test_a_signal_ends_the_wait(other, sqlite):
    other.executescript(WRITING)
    command = [sys.executable, "-m", "hermes_orm", "origins", "rename", "first", "x", "--warehouse", sqlite]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as waiter:
        try:
            assert "Waiting for another program" in waiter.stderr.readline()
            waiter.terminate()
            assert waiter.wait(60) == 128 + signal.SIGTERM
        finally:
            waiter.kill()
