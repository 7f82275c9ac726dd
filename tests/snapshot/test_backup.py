"""A backup is Hermes' database, whole, with nothing of ours in it."""

import os
import sqlite3
from contextlib import closing

import pytest

from hermes_orm import ErrNotHermes, HermesError, backup, testing

from ..support import fixture_sql, schema_sql


def dump(path):
    with closing(sqlite3.connect(path)) as database:
        return list(database.iterdump())


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "backups").mkdir()
    return tmp_path / "backups"


@pytest.mark.parametrize("links", [True, False], ids=["links", "no-links"])
def test_a_backup_is_one_private_file_that_equals_the_source(tmp_path, folder, monkeypatch, links):
    def refuse(*_):
        raise PermissionError

    if not links:
        monkeypatch.setattr(os, "link", refuse)
    close = testing.fixture(tmp_path / "state.db", schema_sql(22) + fixture_sql("small"))
    assert backup(folder / "one.db", tmp_path) == folder / "one.db"
    close()
    mode = 0o600 if os.name == "posix" else 0o666  # Windows has no modes.
    assert [(file.name, file.stat().st_mode & 0o777) for file in folder.iterdir()] == [("one.db", mode)]
    assert dump(folder / "one.db") == dump(tmp_path / "state.db")


@pytest.mark.parametrize("existing", ["one.db", "one.db-wal"])
def test_a_backup_never_overwrites(small, folder, existing):
    (folder / existing).write_text("precious")
    with pytest.raises(FileExistsError, match=existing):
        backup(folder / "one.db", small)
    assert [file.read_text() for file in folder.iterdir()] == ["precious"]


def test_a_failed_backup_leaves_nothing(small, folder, build):
    with pytest.raises(ErrNotHermes):
        backup(folder / "one.db", build(fixture_sql("other_agent"), None))
    with pytest.raises(FileNotFoundError, match="Create it first"):
        backup(folder / "missing" / "one.db", small)
    with pytest.raises(HermesError, match="Hermes' own files"):
        backup(f"{small}-wal", small)
    assert (list(folder.iterdir()), list(small.parent.iterdir())) == ([], [small])
