"""Files that are not Hermes', or are damaged."""

import re
import sqlite3
from contextlib import closing

import pytest

import hermes_orm
from hermes_orm import (
    Base,
    ErrCorrupt,
    ErrNotHermes,
    HermesError,
    queries,
    testing,
)

from ..support import fixture_sql, message, schema_sql, session, write_database


def _utf16(path):
    with closing(sqlite3.connect(path)) as database:
        database.executescript("PRAGMA encoding='UTF-16';" + schema_sql(1))


@pytest.mark.parametrize(
    ("write", "missing"),
    [
        pytest.param(lambda path: path.write_text("Dear diary, " * 50), "a SQLite header", id="text"),
        pytest.param(lambda path: path.touch(), "the file is empty", id="empty"),
        pytest.param(lambda path: path.write_bytes(bytes(8192)), "a SQLite header", id="zeros"),
        pytest.param(
            lambda path: write_database(path, "CREATE TABLE notes (x)", None),
            "table sessions, table messages",
            id="other-database",
        ),
        pytest.param(
            lambda path: write_database(path, fixture_sql("other_agent"), None),
            "column sessions.source, column sessions.started_at, column messages.timestamp",
            id="other-agent",
        ),
    ],
)
def test_other_files_are_not_hermes(tmp_path, copies, write, missing):
    write(path := tmp_path / "state.db")
    with pytest.raises(ErrNotHermes, match=missing):
        hermes_orm.create_readonly_engine(path)
    assert not hermes_orm.probe(path)
    assert (copies(), list(tmp_path.iterdir())) == ([], [path])


def test_a_utf16_database_is_refused(tmp_path):
    _utf16(tmp_path / "state.db")
    with pytest.raises(ErrNotHermes, match="UTF-8"):
        hermes_orm.open(tmp_path)


def test_another_database_with_a_wal_is_not_hermes(tmp_path, copies):
    close = testing.fixture(tmp_path / "state.db", fixture_sql("other_agent"))
    assert (hermes_orm.probe(tmp_path), copies()) == (False, [])
    close()


@pytest.mark.parametrize("name", ["typo.db", "no/such/folder", ".", "nul\0"])
def test_a_missing_file_names_the_place_and_creates_nothing(tmp_path, copies, name):
    with pytest.raises(FileNotFoundError, match=re.escape(f"tried {tmp_path}")):
        hermes_orm.open(f"{tmp_path}/{name}")
    assert not hermes_orm.probe(f"{tmp_path}/{name}")
    assert (list(tmp_path.iterdir()), copies()) == ([], [])


def _page_of(path, table):
    with closing(sqlite3.connect(f"{path.as_uri()}?immutable=1", uri=True)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", (table,)).fetchone()
    return (page - 1) * 4096


def _overwrite(path, offset, data):
    with path.open("rb+") as file:
        file.seek(offset)
        file.write(data)


@pytest.mark.parametrize("cut", [100, 4096, 3 * 4096 + 1])
def test_a_truncated_file_is_corrupt(small, copies, cut):
    small.write_bytes(small.read_bytes()[:-cut])
    with pytest.raises(ErrCorrupt, match="is damaged"):
        hermes_orm.open(small)
    assert copies() == []


@pytest.mark.parametrize("table", list(Base.metadata.tables))
def test_a_damaged_page_in_any_of_the_five_tables_is_corrupt(build, copies, table):
    path = build(fixture_sql("small"), 25)
    _overwrite(path, _page_of(path, table), b"\xa5" * 4096)
    with pytest.raises(ErrCorrupt):
        hermes_orm.open(path)
    assert copies() == []


def test_a_file_that_vacuums_itself_opens_and_is_checked(build):
    path = build(fixture_sql("small") + "PRAGMA auto_vacuum=FULL; VACUUM")
    assert path.read_bytes()[52:56] != bytes(4)
    with hermes_orm.open(path) as db:
        assert db.units() == 11
    _overwrite(path, _page_of(path, "async_delegations"), b"\xa5" * 4096)
    with pytest.raises(ErrCorrupt):
        hermes_orm.open(path)


@pytest.mark.parametrize("garbage", [b"CREATE TABLE \xff\xfe", b"CREATE TABEL"])
def test_a_damaged_schema_is_corrupt(small, garbage):
    sound = b"CREATE TABLE messages"  # Without secure_delete, freed space may hold it too.
    small.write_bytes(small.read_bytes().replace(sound, garbage + sound[len(garbage) :]))
    with pytest.raises(ErrCorrupt):
        hermes_orm.open(small)


def test_unverified_damage_is_an_error_and_not_an_empty_result(build):
    path = build(fixture_sql("small"))
    _overwrite(path, _page_of(path, "async_delegations"), b"\xa5" * 4096)
    with hermes_orm.open(path, verify=False) as db, pytest.raises(ErrCorrupt):
        db.delegations()


def test_a_null_where_none_belongs_is_a_stray_and_not_damage(opened):
    relax = "PRAGMA writable_schema=ON; UPDATE sqlite_master SET sql = replace(sql, '{}', '{}');"
    relax += "PRAGMA writable_schema=RESET;"
    strict, lax = "timestamp REAL NOT NULL", "timestamp REAL /**/"
    db = opened(
        relax.format(strict, lax) + session("a") + message("a", "user", timestamp=None) + relax.format(lax, strict)
    )
    assert db.strays() == [("messages", 1, "timestamp is not a valid time")]


def test_a_damaged_search_index_spoils_only_match(small):
    _overwrite(small, _page_of(small, "messages_fts_data"), b"\xa5" * 4096)
    with hermes_orm.open(small) as db, db.orm() as orm:
        assert [row.id for row in orm.scalars(queries.search("tide"))] == [1]
        with pytest.raises(HermesError, match="search index"):
            db.match("tide")
