"""Damage outside the five tables' own pages never changes an answer silently."""

import random
import sqlite3
from contextlib import closing, suppress

import pytest

import hermes_orm
from hermes_orm import ErrCorrupt, queries

from ..support import cli, fixture_sql, rows, session, usage
from ..talk import history_ids, talk

CHAT = session("a", input_tokens=9) + talk("a", "u:one a:1 u:two a:2", 0)
STALE = """
    CREATE INDEX stale ON {0} ({1}) WHERE {2};
    PRAGMA writable_schema = ON;
    UPDATE sqlite_master SET sql = 'CREATE INDEX stale ON {0} ({1})' WHERE name = 'stale';
"""
LISTED_TWICE = (
    "PRAGMA writable_schema = ON; INSERT INTO sqlite_master SELECT * FROM sqlite_master WHERE name LIKE '{}';"
)


def integrity(path):
    with closing(sqlite3.connect(path)) as database:
        return database.execute("PRAGMA integrity_check").fetchall()


@pytest.mark.parametrize("pad", [True, False])
def test_a_stale_index_gives_the_right_rows(opened, pad):
    db = opened(CHAT + STALE.format("messages", "session_id, role", "id < 2"), pad=pad)
    with db.engine.connect() as connection:
        found = connection.exec_driver_sql("SELECT id FROM messages WHERE session_id = 'a' AND role = 'user'")
        assert found.scalars().all() == [1, 3]
        assert connection.exec_driver_sql("PRAGMA main.integrity_check").all() == [("ok",)]


def test_a_stale_index_of_sessions_loses_no_child(opened):
    db = opened(CHAT + session("b", parent_session_id="a") + STALE.format("sessions", "parent_session_id", "id = 'a'"))
    assert [child.id for child in db.sessions()[0].children] == ["b"]


@pytest.mark.slow
def test_a_flipped_bit_in_any_index_gives_the_right_rows_or_an_error(build):
    chats = "".join(
        session(f"s{n}") + usage(f"s{n}", "m", input_tokens=n) + talk(f"s{n}", "u:q a:r", n * 99) for n in range(20)
    )
    path = build(chats + "CREATE INDEX by_session ON messages (session_id, timestamp)")
    with closing(sqlite3.connect(path)) as database:
        listed = "SELECT rootpage FROM sqlite_master WHERE type = 'index' AND tbl_name != 'async_delegations'"
        pages = [page for (page,) in database.execute(listed)]
    sound, chance, answered = path.read_bytes(), random.Random(1), 0
    for _ in range(20):
        damaged = bytearray(sound)
        damaged[chance.choice(pages) * 4096 - chance.randint(1, 140)] ^= 1 << chance.randrange(8)
        path.write_bytes(damaged)
        with suppress(ErrCorrupt), hermes_orm.open(path) as db:
            assert [history_ids(db, f"s{n}") for n in range(20)] == [[2 * n + 1, 2 * n + 2] for n in range(20)]
            assert sorted(row[6:8] for row in rows(db, queries.conversations())) == [(2, n) for n in range(20)]
            answered += 1
    assert answered > 5


def test_a_tables_page_on_the_list_of_free_pages_is_not_written_over(build):
    path = build(CHAT + "CREATE TABLE spare AS SELECT zeroblob(20000); DROP TABLE spare;")
    with closing(sqlite3.connect(path)) as database:
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = 'messages'").fetchone()
    data = bytearray(path.read_bytes())
    start = (int.from_bytes(data[32:36], "big") - 1) * 4096
    data[start + 8 : start + 12] = page.to_bytes(4, "big")
    path.write_bytes(data)
    with hermes_orm.open(path) as db:
        assert history_ids(db) == [1, 2, 3, 4]


@pytest.mark.parametrize("names", ["messages_fts", "messages_fts%"])
def test_a_search_table_that_is_listed_twice_does_not_stop_the_open(opened, names):
    db = opened(fixture_sql("search_index") + CHAT + LISTED_TWICE.format(names))
    assert (history_ids(db), rows(db, queries.usage_by())[0][-4]) == ([1, 2, 3, 4], 9)
    with pytest.raises(ErrCorrupt, match="listed twice"):
        db.match("one")


def test_one_of_the_five_tables_listed_twice_is_damage(build):
    with pytest.raises(ErrCorrupt, match="already exists"):
        hermes_orm.open(build(CHAT + LISTED_TWICE.format("messages")))


@pytest.mark.parametrize(
    "damage",
    [STALE.format("messages", "role", "id < 2"), fixture_sql("search_index") + LISTED_TWICE.format("messages_fts")],
    ids=["stale", "listed twice"],
)
def test_a_backup_repairs_what_it_can_and_says_so(build, tmp_path, damage):
    assert "is damaged" in cli("backup", tmp_path / "out.db", "--db", build(CHAT + damage)).stderr
    assert integrity(tmp_path / "out.db") == [("ok",)]


def test_a_backup_says_when_its_file_is_not_sound(build, tmp_path):
    path = build(
        CHAT + "CREATE TABLE notes (x); PRAGMA writable_schema = ON; DELETE FROM sqlite_master WHERE name = 'notes'"
    )
    assert "is not sound" in cli("backup", tmp_path / "out.db", "--db", path).stderr
    assert cli("backup", tmp_path / "sound.db", "--db", build(CHAT)).stderr == ""
