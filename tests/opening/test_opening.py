"""Opening: what is accepted, and what the readers return."""

import pickle
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pandas
import pytest
from sqlalchemy import NullPool, create_engine, func, inspect, select, text
from sqlalchemy.orm import Session, undefer

import hermes_orm
from hermes_orm import (
    Base,
    ErrBusy,
    ErrCorrupt,
    ErrNotHermes,
    ErrReadOnly,
    HermesError,
    HermesSession,
    Message,
    ToolCall,
    Usage,
    queries,
    testing,
)

from ..support import JUNE_1, fixture_sql, insert, message, rows, run_python, schema_sql, session, write_database

NIGHTLY = "cron_digest_20260602_060000"


def test_the_readers(db, small):
    assert (db.name, db.path, db.version, db.units()) == ("default", small, 22, 11)
    assert [chat.id for chat in db.sessions()] == ["chat", "helper", NIGHTLY]
    assert [row.id for row in db.messages("helper")] == [5, 6, 7]
    assert [(row.model, row.task) for row in db.model_usage("chat")] == [("large", ""), ("small", "compression")]
    assert [row.parent_session.id for row in db.delegations()] == ["chat"]
    assert (db.messages("nobody"), db.orphans(), db.strays(), db.system_prompt("none")) == ([], [], [], None)
    assert set(db.reflected.tables) == {"sessions", "messages", "session_model_usage", "async_delegations"}
    assert "pinned" not in db.reflected.tables["sessions"].c
    assert repr(db) == f"<HermesDB 'default' at {small}, schema 22>"


def test_messages_without_a_session_are_orphans(opened):
    db = opened(session("kept") + message("kept", "user") + message("gone", "user") + session(None))
    assert [(row.id, row.session) for row in db.orphans()] == [(2, None)]
    assert [chat.id for chat in db.sessions()] == ["kept"]


@pytest.mark.parametrize("version", [1, 4, 5, 13, 20, 21, 24, 25, 33])
def test_every_query_runs_on_every_schema(opened, version):
    db = opened(session("a", input_tokens=3, output_tokens=4) + message("a", "user", "hi"), version)
    with db.orm() as orm:
        for mapper in Base.registry.mappers:
            orm.scalars(select(mapper).options(undefer("*"))).all()
        assert orm.execute(queries.conversations()).one().total_tokens == 7
        assert [(row.text, row.active) for row in orm.scalars(queries.history("a"))] == [("hi", 1)]
        assert orm.execute(queries.tool_stats()).all() == []


def test_a_later_schema_with_unknown_columns_and_tables_opens(opened):
    later = "ALTER TABLE sessions ADD mood BLOB; CREATE TABLE dreams (x); UPDATE schema_version SET version = 40;"
    db = opened(later + session("a", mood=b"\xff"), 33)
    assert (db.version, [chat.id for chat in db.sessions()]) == (40, ["a"])


def test_the_identifying_columns_are_enough(opened):
    tables = "CREATE TABLE Sessions (ID, source, started_at); CREATE TABLE messages (id, session_id, role, timestamp);"
    db = opened(tables + session("a") + insert("messages", {"id": 1, "session_id": "a", "role": "user"}), None)
    assert (db.version, [len(chat.messages) for chat in db.sessions()]) == (None, [1])


def test_tables_with_the_names_of_our_views_give_way(opened):
    db = opened("CREATE TABLE hermes_usage (x);" + session("a", input_tokens=5))
    assert pandas.read_sql("SELECT total_tokens FROM hermes_usage", db.engine).values.tolist() == [[5]]


def test_without_padding_the_schema_is_as_found(small):
    with hermes_orm.open(small, pad=False) as db:
        assert "system_prompts" not in inspect(db.engine).get_table_names()
        assert inspect(db.engine).get_view_names() == []
        with pytest.raises(HermesError, match="pad=False"):
            db.missing(select(Message))


def test_rows_and_schema_that_are_only_in_the_wal_are_seen(tmp_path):
    path = tmp_path / "state.db"
    close = testing.fixture(path, schema_sql(22) + fixture_sql("small"))
    assert path.stat().st_size == 4096
    assert hermes_orm.probe(path)
    with hermes_orm.open(tmp_path) as db:
        assert db.units() == 11
    close()
    assert [file.name for file in tmp_path.iterdir()] == ["state.db"]


def test_a_fixture_never_replaces_a_file_or_leaves_half_of_one(small, tmp_path):
    with pytest.raises(FileExistsError, match="real database"):
        testing.fixture(small, "")
    with pytest.raises(sqlite3.OperationalError):
        testing.fixture(tmp_path / "new.db", "CREATE TABLE a (x); nonsense")
    assert not list(tmp_path.glob("new.db*"))


@pytest.mark.parametrize(
    "name",
    [pytest.param("what?mode=rw", marks=pytest.mark.posix), "a#b", "100%41", "two words", "données 数据", "it's"],
)
def test_awkward_paths_open(tmp_path, name):
    path = write_database(tmp_path / name / f"{name}.db", session("a"))
    assert hermes_orm.probe(str(path))
    with hermes_orm.open(str(path), snapshot_dir=tmp_path / f"{name} copies") as db:
        assert db.units() == 1


@pytest.mark.posix
def test_the_wal_is_found_beside_a_links_target(tmp_path):
    close = testing.fixture(tmp_path / "real" / "data.db", schema_sql(22) + session("a"))
    (tmp_path / "state.db").symlink_to(tmp_path / "real" / "data.db")
    with hermes_orm.open(tmp_path) as db:
        assert db.units() == 1
    close()


@pytest.mark.posix
def test_only_the_user_can_read_the_snapshot_and_its_facts(db, copies):
    assert len(rows(db, queries.tool_stats())) == 2
    (folder,) = copies()
    assert folder.stat().st_mode & 0o777 == 0o700
    assert {file.stat().st_mode & 0o777 for file in folder.iterdir()} == {0o600}


def test_closing_removes_the_copy_and_later_use_is_a_clear_error(small, copies):
    db = hermes_orm.open(small)
    assert len(copies()) == 1
    with db.engine.connect() as connection:
        db.close()
        db.close()
        assert copies() == []
        for use in (db.orm, db.sessions, db.strays, db.engine.connect, lambda: connection.execute(text("SELECT 1"))):
            with pytest.raises(HermesError, match="is closed"):
                use()


def test_an_engine_sees_one_instant_also_after_dispose(small):
    engine = hermes_orm.create_readonly_engine(small)
    with closing(sqlite3.connect(small)) as hermes:
        hermes.executescript(session("later"))
    engine.dispose()
    with Session(engine) as orm:
        assert orm.scalar(select(func.count(HermesSession.id))) == 3


def test_engine_options_are_passed_on_and_a_bad_one_leaves_no_copy(small, copies):
    with hermes_orm.open(small, poolclass=NullPool) as db:
        assert (type(db.engine.pool), db.units()) == (NullPool, 11)
    with pytest.raises(HermesError, match="no option 'pool_sise'"):
        hermes_orm.open(small, pool_sise=3)
    with pytest.raises(HermesError, match="timeout"):
        hermes_orm.open(small, timeout=-1)
    assert copies() == []


@pytest.mark.slow
def test_eight_threads_share_an_engine_and_two_engines_do_not_mix(small, build):
    other = build(session("chat", input_tokens=9, started_at=JUNE_1 + 1) + session("helper"))
    engines = [hermes_orm.create_readonly_engine(path) for path in (small, other)]

    def read(number):
        engine = engines[number % 2]
        with Session(engine) as orm:
            calls = len(pandas.read_sql(select(ToolCall), engine))
            kind = orm.get(HermesSession, "helper").lineage_kind
            days = pandas.read_sql(queries.usage_by("day"), engine).total_tokens.sum()
            return orm.scalar(select(func.sum(Usage.total_tokens))), days, calls, kind

    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(read, range(64))) == [(2250, 2250, 2, "delegate"), (9, 9, 0, "root")] * 32


def test_errors_survive_pickling(tmp_path):
    for error in (ErrBusy(tmp_path, 3), ErrCorrupt(tmp_path, "page 2"), ErrNotHermes(tmp_path, ["a"]), ErrReadOnly()):
        again = pickle.loads(pickle.dumps(error))
        assert (type(again), str(again)) == (type(error), str(error))


@pytest.mark.slow
def test_importing_loads_no_heavy_library():
    loaded = run_python("-c", "import sys; from hermes_orm import *; print(*sys.modules)").split()
    assert not {"alembic", "click", "rich", "pyarrow", "matplotlib", "xlsxwriter", "psycopg", "pandas"} & set(loaded)


@pytest.mark.slow
def test_a_url_works_without_importing_us(small):
    script = f"""if True:
        import sqlalchemy
        with sqlalchemy.create_engine({f"hermes:///{small}"!r}).connect() as connection:
            print(connection.exec_driver_sql("SELECT sum(total_tokens) FROM hermes_usage").scalar())
            print(connection.exec_driver_sql("SELECT sum(failed) FROM hermes_tool_calls").scalar())
    """
    assert run_python("-W", "error", "-c", script, python=sys.executable, cwd=small.parent).split() == ["2250", "1"]


def test_a_url_finds_profiles_and_takes_one_copy_for_each_engine(tmp_path, monkeypatch, copies):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    write_database(tmp_path / "state.db", session("at home"))
    write_database(tmp_path / "profiles/work/state.db", session("at work"))
    home, work = create_engine("hermes://"), create_engine("hermes://?profile=work&verify=false&timeout=5")
    with home.connect() as one, home.connect() as two, work.connect() as three:
        assert [link.scalar(select(HermesSession.id)) for link in (one, two, three)] == [
            "at home",
            "at home",
            "at work",
        ]
        assert len(copies()) == 2
        assert inspect(home).get_view_names() == [
            "hermes_messages",
            "hermes_sessions",
            "hermes_spend",
            "hermes_tool_calls",
            "hermes_turns",
            "hermes_usage",
        ]
        assert inspect(home).get_indexes("sessions") is not None
        with pytest.raises(ErrReadOnly):
            one.execute(text("DELETE FROM sessions"))


@pytest.mark.parametrize(
    ("url", "cause"),
    [("hermes://home/state.db", "no host"), ("hermes://?profil=a", "'profil'"), ("hermes://?timeout=soon", "'soon'")],
)
def test_a_bad_url_names_the_cause(url, cause):
    with pytest.raises(HermesError, match=cause):
        create_engine(url)
