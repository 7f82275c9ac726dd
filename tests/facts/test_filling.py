"""Filling the fact tables: once for each snapshot, and the same in one process as in several."""

import os
import sqlite3
import sys

import pytest
from sqlalchemy import select, text

import hermes_orm
from hermes_orm import HermesError, Message, ToolCall, Turn, queries
from hermes_orm.facts import workers

from ..support import rows, session
from ..talk import COMPACTED, batch, talk


def test_each_group_is_filled_when_it_is_first_needed_and_never_again(db, copies):
    def filled():
        return {file.suffixes[0]: file.stat().st_ino for file in copies()[0].glob("copy.*.db")}

    assert filled() == {}
    assert rows(db, text("SELECT sum(total_tokens) FROM hermes_usage")) == [(2250,)]
    assert list(first := filled()) == [".sessions"]
    db.engine.dispose()
    assert len(rows(db, queries.tool_stats())) == 2
    assert (filled().keys(), filled()[".sessions"]) == ({".sessions", ".messages", ".results"}, first[".sessions"])


@pytest.mark.parametrize("processes_fail", [False, True])
@pytest.mark.slow
@pytest.mark.wine
def test_several_processes_find_the_same_facts(opened, monkeypatch, processes_fail):
    monkeypatch.setattr(workers, "ROWS_FOR_A_PROCESS", 1)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2}, raising=False)
    if processes_fail:
        monkeypatch.setattr(workers, "python_command", lambda *_: [sys.executable, "-c", "raise SystemExit(1)"])
    else:
        monkeypatch.setattr(workers, "worker_for", lambda *_: None)  # Only the processes can do the work.
    turn = "u:go call:c result:c a:done"
    db = opened("".join(session(c) + talk(c, turn, 0, **COMPACTED) + batch(c, f"summary {turn}", 99) for c in "abcde"))
    assert rows(db, select(Turn.message_id, Turn.duration)) == [(1, 30), (10, 30), (19, 30), (28, 30), (37, 30)]
    assert rows(db, select(ToolCall.session_id, ToolCall.duration)) == [(chat, 10) for chat in "abcde"]
    assert len(rows(db, select(Message.id).where(Message.is_copy))) == 20


def test_an_old_sqlite_is_refused_by_name(small, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(HermesError, match=r"SQLite 3\.31\.1.*needs 3\.33"):
        hermes_orm.open(small)
