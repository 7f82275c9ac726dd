"""Equal stamps prove that nothing was committed in between."""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing

import pytest

from hermes_orm.snapshot import stamp
from hermes_orm.snapshot.stamp import stamp_of

from ..support import wait_until

COMMITS = [
    ["commit"],
    ["commit", "checkpoint RESTART"],
    ["commit"],  # It overwrites the start of the WAL, which keeps its size.
    ["commit", "checkpoint TRUNCATE"],
    ["commit", "checkpoint TRUNCATE"],
    ["commit", "reopen"],
    ["commit", "reopen"],
]


def settled(path):
    return wait_until(lambda: stamp_of(path))


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_every_commit_changes_the_stamp_and_reading_does_not(start_writer, journal):
    writer = start_writer(journal=journal)
    writer.do("count")
    for orders in COMMITS:
        before = settled(writer.path)
        writer.do("count")
        assert stamp_of(writer.path) == before
        writer.do(*orders)
        assert stamp_of(writer.path) != before
        assert settled(writer.path) != before


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_where_times_stand_still_the_headers_show_every_commit(start_writer, monkeypatch, journal):
    monkeypatch.setattr(stamp, "TIMES_SHOW_WRITES", False)
    monkeypatch.setattr(stamp, "_described", lambda *_: "the same")
    writer, stamps = start_writer(journal=journal), []
    for orders in COMMITS[:5]:
        writer.do(*orders)
        stamps += [stamp_of(writer.path), stamp_of(writer.path)]
    assert None not in stamps
    assert len(set(stamps)) == 5


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_where_times_stand_still_a_writer_that_keeps_no_count_leaves_no_stamp(start_writer, monkeypatch, journal):
    monkeypatch.setattr(stamp, "TIMES_SHOW_WRITES", False)
    monkeypatch.setattr(stamp, "_described", lambda *_: "the same")
    writer = start_writer(journal="DELETE")
    writer.do("sql PRAGMA locking_mode=EXCLUSIVE", f"sql PRAGMA journal_mode={journal}", "commit")
    assert stamp_of(writer.path) is None


@pytest.mark.parametrize(
    ("fraction_ns", "age_ms", "trusted"),
    [(5, -50, False), (5, 15, False), (5, 200, True), (0, 1900, False), (0, 2200, True)],
)
def test_a_time_that_another_write_could_share_is_not_trusted(small, monkeypatch, fraction_ns, age_ms, trusted):
    modified = (int(time.time()) + 60) * 10**9 + fraction_ns * 10**6
    os.utime(small, ns=(modified, modified))
    monkeypatch.setattr(time, "time_ns", lambda: modified + age_ms * 10**6)
    assert (stamp_of(small) is not None) == trusted


@pytest.mark.posix
def test_a_link_has_the_stamp_of_its_target_with_the_wal(start_writer, tmp_path):
    writer = start_writer()
    writer.do("commit")
    (tmp_path / "link.db").symlink_to(writer.path)
    assert settled(writer.path) == stamp_of(tmp_path / "link.db")


@pytest.mark.posix
def test_a_file_that_is_rewritten_and_given_its_old_time_has_another_stamp(small):
    before, status = settled(small), small.stat()
    small.write_bytes(bytes(status.st_size))
    os.utime(small, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert settled(small) != before


def test_a_missing_file_has_no_stamp(tmp_path):
    assert stamp_of(tmp_path / "state.db") is None


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_the_caller_keeps_its_locks(small, journal):
    other = "import sqlite3, sys; sqlite3.connect(sys.argv[1], timeout=0).execute('BEGIN IMMEDIATE')"
    with closing(sqlite3.connect(small, isolation_level=None)) as hermes:
        hermes.executescript(f"PRAGMA journal_mode={journal}; BEGIN IMMEDIATE")
        settled(small)
        assert b"database is locked" in subprocess.run([sys.executable, "-c", other, small], capture_output=True).stderr
