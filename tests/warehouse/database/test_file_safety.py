"""A SQLite warehouse is private, is never begun anew by mistake, and is checkpointed only while nobody can write."""

import errno
import os
import sqlite3
import stat
from contextlib import closing

import pytest
from sqlalchemy import StaticPool, create_engine

import hermes_orm
from hermes_orm import HermesError, warehouse

from ...support import cli
from ..plain import chat, requests, send


@pytest.mark.posix
@pytest.mark.parametrize("has_links", [True, False])
def test_a_new_file_is_private(build, tmp_path, monkeypatch, has_links):
    def refuse(*_paths):
        raise OSError(errno.EPERM, "Operation not permitted")

    file = build(chat("a"))
    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    (folder := tmp_path / "kept").mkdir()
    send(file, f"sqlite:///{folder}/w.db")
    assert [(each.name, stat.S_IMODE(each.stat().st_mode)) for each in folder.iterdir()] == [("w.db", 0o600)]


def test_a_file_of_no_bytes_is_refused(build, sqlite, tmp_path):
    (file := tmp_path / "warehouse.db").touch()
    assert "0 bytes" in cli("sync", sqlite, "--db", build(chat("a")), status=2).stderr
    with pytest.raises(HermesError, match="0 bytes"):
        send(build(chat("a")), create_engine(sqlite))
    assert file.read_bytes() == b""


@pytest.mark.posix
def test_a_first_sync_that_cannot_write_leaves_nothing(build, archive):
    import resource

    with hermes_orm.open(build(chat("a"))) as db:
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (0, limits[1]))
        try:
            with pytest.raises(HermesError, match="changed nothing"):
                warehouse.sync(db, origin="one")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert list(archive.parent.iterdir()) == []
        assert warehouse.sync(db, origin="one").added == 1


@pytest.mark.slow
def test_no_checkpoint_runs_while_another_connection_could_commit(build, sqlite, tmp_path):
    send(build(chat("a", user_id="u")), sqlite, content=True)
    ours = sqlite3.connect(tmp_path / "warehouse.db", check_same_thread=False)
    seen = []

    def watch(statement):
        if "wal_checkpoint" in statement:
            with closing(sqlite3.connect(tmp_path / "warehouse.db", timeout=0)) as rival:
                try:
                    rival.execute("BEGIN IMMEDIATE")
                    seen.append("a rival can write")
                except sqlite3.OperationalError:
                    seen.append("locked")
        elif statement == "COMMIT" or "wal_autocheckpoint=" in statement:
            seen.append(statement)

    with closing(ours):
        ours.set_trace_callback(watch)
        engine = create_engine(sqlite, creator=lambda: ours, poolclass=StaticPool)
        send(build(chat("b")), engine)
        warehouse.forget(engine, owner="u")
    assert (seen[0], seen[-1]) == ("PRAGMA wal_autocheckpoint=0", "PRAGMA wal_autocheckpoint=1000")
    assert ("locked" in seen, "a rival can write" in seen) == (True, False)


@pytest.mark.slow
def test_forgotten_bytes_leave_the_wal_while_another_program_is_connected(build, sqlite, tmp_path):
    send(build(chat("a", "Kept")), sqlite, content=True)
    with closing(sqlite3.connect(tmp_path / "warehouse.db")) as other:
        other.executescript("BEGIN; SELECT count(*) FROM hermes_spend")  # This keeps the next sync's pages in the WAL.
        send(build(chat("b", "My diagnosis", user_id="u")), sqlite)
        assert b"My diagnosis" in (tmp_path / "warehouse.db-wal").read_bytes()
        other.rollback()
        warehouse.forget(sqlite, owner="u")
        assert [b"My diagnosis" in (tmp_path / f"warehouse.db{end}").read_bytes() for end in ("", "-wal")] == [0, 0]
    assert requests(sqlite) == ["Kept"]
