"""Paths as SQLite's URIs, with SQLite itself as the judge of which file one names."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

import hermes_orm
from hermes_orm.snapshot.uris import path_of_uri, sqlite_uri

from ..support import as_share, windows_only


def create(uri):
    with closing(sqlite3.connect(uri, uri=True)) as database:
        database.execute("CREATE TABLE t (x)")


@pytest.mark.parametrize(
    "name",
    [
        "plain.db",
        "a b#c%41&d=é雪.db",
        pytest.param("what?mode=ro\n\\.db", marks=pytest.mark.posix),
    ],
)
def test_sqlite_opens_the_file_that_was_named(tmp_path, name):
    create(f"{sqlite_uri(tmp_path / name)}?mode=rwc")
    assert os.listdir(tmp_path) == [name]
    assert path_of_uri(f"{sqlite_uri(tmp_path / name)}?mode=rwc") == tmp_path / name


@pytest.mark.parametrize(
    "form",
    [
        "file:b.db",
        "file:%62.db?mode=rwc",
        "file:b.db#part",
        "file:b.db%00c",
        "file:{}/b.db",
        "file:///{bare}/b.db",
        "file://localhost/{bare}/b.db",
    ],
)
def test_a_uri_names_the_file_that_sqlite_opens(tmp_path, monkeypatch, form):
    monkeypatch.chdir(tmp_path)
    create(uri := form.format(tmp_path.as_posix(), bare=tmp_path.as_posix().lstrip("/")))
    assert list(tmp_path.iterdir()) == [path_of_uri(uri).absolute()] == [tmp_path / "b.db"]


def test_a_plain_path_is_no_uri():
    with pytest.raises(hermes_orm.HermesError, match="Begin it with 'file:'"):
        path_of_uri("/data/state.db")


@windows_only
@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"C:\t\a b.db", "file:///C:/t/a%20b.db"),
        (r"\\srv\share\state.db", "file:////srv/share/state.db"),
        (r"\\wsl$\Ubuntu\home\state.db", "file:////wsl%24/Ubuntu/home/state.db"),
        (r"\\?\C:\t\b.db", "file:////%3F/C:/t/b.db"),
    ],
)
def test_drives_and_shares_go_there_and_back(path, uri):
    assert (sqlite_uri(Path(path)), path_of_uri(uri)) == (uri, Path(path))


@windows_only
def test_sqlite_opens_a_file_on_a_share(tmp_path):
    create(sqlite_uri(as_share(tmp_path) / "b.db"))
    assert os.listdir(tmp_path) == ["b.db"]


@windows_only
def test_a_database_on_a_share_is_probed_and_opened(small):
    shared = as_share(small.parent) / "state.db"
    assert hermes_orm.probe(shared)
    with hermes_orm.open(shared) as db:
        assert db.units() == 11
