"""Opening while a writer runs freely, and what that writer notices: nothing."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from sqlalchemy import text

import hermes_orm

from ..support import rows, run_python, session
from .writer import BUMPS, STATE


# Only Linux can follow a journal. Elsewhere a whole copy must fit between two commits.
@pytest.mark.parametrize(
    ("journal", "pause"), [("WAL", 0), ("WAL", 0.005), ("DELETE", 0.2 if sys.platform == "linux" else 3)]
)
@pytest.mark.slow
@pytest.mark.wine
def test_snapshots_under_a_busy_writer_are_sound_and_fresh(start_writer, journal, pause):
    writer = start_writer(journal=journal, megabytes=20)
    for _ in range(5):
        acknowledged = writer.do("commit", f"every {pause}")
        with hermes_orm.open(writer.path) as db:
            ((commits, total),) = rows(db, text(STATE))
        assert total == BUMPS * commits
        assert commits >= acknowledged
    assert {file.name for file in writer.path.parent.iterdir()} <= {
        f"state.db{s}" for s in ("", "-wal", "-shm", "-journal")
    }


def test_a_writer_that_never_pauses_and_leaves_no_journal_is_busy(start_writer, copies):
    writer = start_writer(journal="DELETE", megabytes=40)
    writer.do("sql PRAGMA journal_mode=MEMORY", "every 0")
    with pytest.raises(hermes_orm.ErrBusy, match="longer timeout"):
        hermes_orm.open(writer.path, timeout=0.1)
    assert copies() == []


def test_commits_that_are_only_in_the_wal_are_seen_despite_an_old_main_file(start_writer):
    writer = start_writer()
    writer.do("commit", "commit")
    os.utime(writer.path, (0, 0))
    with hermes_orm.open(writer.path) as db:
        assert rows(db, text(STATE)) == [(2, 2 * BUMPS)]


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_half_read_result_blocks_neither_a_write_nor_a_checkpoint(start_writer, journal):
    writer = start_writer(journal=journal)
    writer.do("commit")
    with hermes_orm.open(writer.path) as db, db.engine.connect() as connection:
        with connection.exec_driver_sql("SELECT id FROM messages") as half_read:
            half_read.fetchone()
            assert writer.do("commit", "checkpoint TRUNCATE") == 2
            assert sum(file.stat().st_size for file in writer.path.parent.glob("*-wal")) == 0
        assert connection.exec_driver_sql(STATE).one() == (1, BUMPS)


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_process_that_has_the_database_open_keeps_its_locks(small, tmp_path, journal):
    other = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(small, isolation_level=None)) as hermes:
        hermes.executescript(f"PRAGMA journal_mode={journal}; BEGIN IMMEDIATE;" + session("pending"))
        with hermes_orm.open(small) as db:
            assert db.units() == 11
        assert hermes_orm.probe(small)
        assert hermes_orm.check_drift(small).ok
        hermes_orm.backup(tmp_path / "backup.db", small)
        assert b"database is locked" in subprocess.run([sys.executable, "-c", other, small], capture_output=True).stderr


@pytest.mark.parametrize("method", [pytest.param("fork", marks=pytest.mark.posix), "spawn"])
@pytest.mark.slow
@pytest.mark.wine
def test_it_works_in_multiprocessing_workers(small, tmp_path, copies, method):
    script = tmp_path / "job.py"
    script.write_text(f"""
import multiprocessing, hermes_orm
kept = []
def units(path):
    kept.append(hermes_orm.open(path))
    return kept[-1].units()
if __name__ == "__main__":
    db = hermes_orm.open({str(small)!r})
    db.units()
    pool = multiprocessing.get_context({method!r}).Pool(2)
    print(*pool.map(units, [db.path] * 3))
    pool.close()
    pool.join()
    print(db.units())
""")
    assert run_python(script).split() == ["11"] * 4
    assert copies() == []
