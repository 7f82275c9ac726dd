"""The copier among files that behave as on Windows. The behaviour is imitated, so these tests run everywhere."""

import os
from io import FileIO

import pytest

from hermes_orm.snapshot import copier, sidecars, tail, token
from hermes_orm.snapshot.copier import Copier
from hermes_orm.snapshot.folder import folder_for

from .test_copier import copy_while
from .writer import commits_in

GIB = 1 << 30


def refusing(action, every):
    """Like ``action``, but only each ``every``-th use on a sidecar is allowed."""
    uses = 0

    def refuse(path, **options):
        nonlocal uses
        if str(path).endswith(("state.db-wal", "state.db-journal")) and (uses := uses + 1) % every:
            raise PermissionError(13, "Permission denied")
        return action(path, **options)

    return refuse


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_a_sidecar_that_is_being_deleted_is_waited_for(start_writer, tmp_path, monkeypatch, journal):
    writer = start_writer(journal=journal)
    writer.do("commit")
    monkeypatch.setattr(os, "stat", refusing(os.stat, 2))
    monkeypatch.setattr(sidecars, "FileIO", refusing(FileIO, 2))
    monkeypatch.setattr(tail, "FileIO", refusing(FileIO, 2))
    folder_for(writer.path, tmp_path).remove()
    copy_while(writer, tmp_path / "copy.db", [["commit"]])
    assert commits_in(tmp_path / "copy.db") == 2


def test_a_wal_that_stays_unreadable_is_an_error_and_not_a_stale_copy(start_writer, tmp_path, monkeypatch):
    writer = start_writer()
    writer.do("commit")
    monkeypatch.setattr(sidecars, "FileIO", refusing(FileIO, 10**9))
    with pytest.raises(PermissionError):
        copy_while(writer, tmp_path / "copy.db", [])


def test_the_bytes_that_sqlite_locks_are_never_read(tmp_path):
    with FileIO(tmp_path / "source", "w+") as source, FileIO(tmp_path / "copy", "w+") as copy:
        source.seek(GIB - 100)
        source.write(b"x" * 1000)
        Copier(str(source.name), str(copy.name), print)._transfer(source, copy, GIB - 100, 1000)
        copy.seek(GIB - 100)
        assert copy.read() == b"x" * 100 + bytes(512) + b"x" * 388


@pytest.fixture
def times_stand_still(monkeypatch):
    """No write changes the times that a token sees."""

    class Status:
        st_mtime_ns = st_ctime_ns = 1

        def __init__(self, path):
            status = os.stat(path)
            self.st_dev, self.st_ino, self.st_size = status.st_dev, status.st_ino, status.st_size

    monkeypatch.setattr(token, "os", type("System", (), {"stat": Status}))
    monkeypatch.setattr(copier, "TIMES_SHOW_WRITES", False)


@pytest.mark.usefixtures("times_stand_still")
def test_a_wal_that_came_and_went_is_noticed_without_file_times(start_writer, tmp_path):
    writer = start_writer()
    copy_while(writer, tmp_path / "copy.db", [[], [], [*["commit"] * 9, "reopen"]])
    assert commits_in(tmp_path / "copy.db") == 9


@pytest.mark.usefixtures("times_stand_still")
def test_pages_that_were_rolled_back_are_noticed_without_file_times(start_writer, tmp_path, monkeypatch):
    writer, transfer, spills = start_writer(journal="DELETE"), Copier._transfer, iter([False, True])

    def amid_a_transaction(*arguments):
        if next(spills, False):
            writer.do("spill")
            transfer(*arguments)
            writer.do("rollback")
        else:
            transfer(*arguments)

    monkeypatch.setattr(Copier, "_transfer", amid_a_transaction)
    copy_while(writer, tmp_path / "copy.db", [])
    assert commits_in(tmp_path / "copy.db") == 0
