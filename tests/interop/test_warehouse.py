"""Syncing into real PostgreSQL and SQLite databases."""

import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import NullPool, create_engine, event, func, inspect, select, text
from sqlalchemy.orm import Session

import hermes_orm
from hermes_orm import HermesError, backup
from hermes_orm.warehouse import (
    SyncResult,
    WarehouseBase,
    WarehouseMessage,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseUsage,
    sync,
)

from ..postgres import PASSWORD
from ..support import calls, cli, cli_json, fixture_sql, message, session, usage, write_database
from ..warehouse_support import contents, query

TOTAL = select(func.sum(WarehouseUsage.total_tokens))


@pytest.fixture(params=["postgresql", "sqlite"])
def url(request, tmp_path):
    return (
        request.getfixturevalue("postgres") if request.param == "postgresql" else f"sqlite:///{tmp_path}/warehouse.db"
    )


def sync_file(path, url, origin="host/default", **options):
    with hermes_orm.open(path) as db:
        return sync(db, url, origin=origin, **options)


def edit(path, script):
    with closing(sqlite3.connect(path)) as hermes:
        hermes.executescript(script)


def test_it_has_the_oracles_figures(corpus, oracle, url):
    sync_file(corpus.path, url)
    for name, expected in oracle.expected_usage(corpus.expected).items():
        if expected is not None:
            ((found,),) = query(url, select(func.sum(getattr(WarehouseUsage, name))))
            assert float(found or 0) == pytest.approx(expected, abs=1e-6)
    by_name = select(WarehouseToolCall.name, func.count()).group_by(WarehouseToolCall.name)
    assert dict(query(url, by_name)) == oracle.expected_tool_calls(corpus.expected)


def test_the_rows_hold_derived_values_and_a_second_sync_does_nothing(db, url):
    engine = create_engine(url, poolclass=NullPool, isolation_level="AUTOCOMMIT")
    assert [sync(db, engine, origin="o") for _ in range(2)] == [SyncResult(3, 0, 0), SyncResult(0, 0, 0)]
    with Session(engine) as orm:
        helper = orm.get(WarehouseSession, ("o", "helper"))
        assert (helper.lineage_kind, helper.owner_id, helper.total_tokens) == ("delegate", "7", 300)
        assert (helper.started, repr(helper)) == (
            datetime(2026, 6, 1, 10, 1, 40, tzinfo=UTC),
            "<WarehouseSession ('o', 'helper')>",
        )
        assert orm.scalar(select(WarehouseToolCall.name).where(WarehouseToolCall.failed)) == "terminal"


def test_content_goes_only_when_asked_for_and_can_be_taken_back(small, url):
    private = ("Tide tables", "high tide", '"q"', "14:05")
    for content in (False, True, False):
        sync_file(small, url, "o", content=content)
        everything = str(contents(url, "o"))
        assert [words in everything for words in (*private, "Be brief")] == [content] * 4 + [False]


@pytest.mark.parametrize(
    ("change", "updated"),
    [
        ("UPDATE messages SET content = '{\"exit_code\": 0}' WHERE id = 7", 1),
        ("UPDATE messages SET active = 0 WHERE id = 4", 1),
        ("UPDATE messages SET id = 99 WHERE id = 8", 1),
        ("UPDATE session_model_usage SET model = 'other' WHERE task != ''", 1),
        ("UPDATE sessions SET user_id = '8' WHERE id = 'chat'", 2),
        ("DELETE FROM sessions WHERE id = 'helper'", 1),
    ],
)
def test_a_changed_session_is_replaced_whole(small, url, change, updated):
    sync_file(small, url, "twice")
    edit(small, change)
    assert sync_file(small, url, "twice", mirror=True) == SyncResult(0, updated, 0)
    sync_file(small, url, "once")
    assert contents(url, "twice") == contents(url, "once")


def test_what_a_deleted_session_leaves_behind_replaces_it_only_in_a_mirror(small, url):
    sync_file(small, url)
    before = contents(url, "host/default")
    edit(small, "DELETE FROM sessions WHERE id = 'chat'; DELETE FROM messages WHERE session_id = 'chat';")
    sync_file(small, url)
    assert {row for row in contents(url, "host/default") if row[1] == "chat"} == {r for r in before if r[1] == "chat"}
    sync_file(small, url, mirror=True)
    sync_file(small, url, origin="fresh")
    assert contents(url, "host/default") == contents(url, "fresh") != before


def test_rows_that_never_had_a_session_are_kept_up_to_date(build, url):
    path = build(usage("gone", "m", input_tokens=5))
    sync_file(path, url)
    edit(path, "UPDATE session_model_usage SET input_tokens = 7")
    assert (sync_file(path, url), query(url, TOTAL)) == (SyncResult(0, 1, 0), [(7,)])


def test_awkward_values_never_stop_a_sync(build, url):
    path = build(
        session("nul\0", title="a\0b", started_at=float("inf"), input_tokens="many", model=b"\xff")
        + session("x\udcfe", input_tokens=1)
        + session("x\udcff", input_tokens=2)
        + session(b"blob", input_tokens=4)
        + session(None, input_tokens=8)
        + usage("gone", "m", input_tokens=16)
        + message("nul\0", "user", "a\0b \udce2\udc9c", timestamp="soon")
        + message("x\udcff", "assistant", '\0json:["\\ud83d"]', tool_calls=calls(("c\0", "l\ud800s")))
    )
    assert sync_file(path, url, content=True).added == 6
    assert query(url, TOTAL) == [(31,)]
    assert sorted(query(url, select(WarehouseMessage.text))) == [("a␀b \ufffd",), ("\ufffd",)]
    assert query(url, select(WarehouseToolCall.call_id, WarehouseToolCall.name)) == [("c␀", "l\ufffds")]


def test_a_sync_killed_halfway_changes_nothing(small, url):
    sync_file(small, url, "o")
    before = contents(url, "o")
    edit(small, "UPDATE sessions SET end_reason = 'changed'")
    script = f"""if True:
        import os, hermes_orm, sqlalchemy
        engine = sqlalchemy.create_engine({url!r}, isolation_level="AUTOCOMMIT")
        @sqlalchemy.event.listens_for(engine, "after_cursor_execute")
        def die(connection, cursor, statement, *_):
            if statement.startswith("INSERT INTO hermes_usage"):
                hermes_orm.remove_copies()
                os.kill(os.getpid(), 9)
        hermes_orm.warehouse.sync(hermes_orm.open({str(small)!r}), engine, origin="o")
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == -9
    assert contents(url, "o") == before
    assert sync_file(small, url, "o") == SyncResult(0, 3, 0)


def test_four_origins_and_one_of_them_twice_sync_at_once_into_an_empty_database(small, url):
    script = (
        "import sys, alembic.script, psycopg, hermes_orm as h; db = h.open(sys.argv[1]); print(flush=True); input()\n"
    )
    script += "print(h.warehouse.sync(db, sys.argv[2], origin=sys.argv[3]).added)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    hosts = [subprocess.Popen([sys.executable, "-c", script, small, url, origin], **pipes) for origin in "abcdd"]
    for host in hosts:
        host.stdout.readline()
    for host in hosts:
        host.stdin.write(b"\n")
        host.stdin.flush()
    assert sorted(int(host.communicate()[0]) for host in hosts) == [0, 3, 3, 3, 3]
    assert query(url, TOTAL) == [(4 * 2250,)]


def test_the_revisions_match_the_models_and_leave_the_users_own_alone(db, url):
    engine = create_engine(url, poolclass=NullPool)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE alembic_version AS SELECT 'theirs' AS version_num"))
    sync(db, engine, origin="o")
    with engine.begin() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "hermes_orm_version"})
        assert [(kind, table.name) for kind, table in compare_metadata(context, WarehouseBase.metadata)] == [
            ("remove_table", "alembic_version")
        ]
        assert connection.scalar(text("SELECT version_num FROM alembic_version")) == "theirs"
        connection.execute(text("UPDATE hermes_orm_version SET version_num = '99'"))
    with pytest.raises(HermesError, match="version 99, from a later release"):
        sync(db, engine, origin="o")


def test_a_warehouse_of_version_1_still_takes_a_sync_and_keeps_its_rows(db, tmp_path):
    url = f"sqlite:///{write_database(tmp_path / 'old.db', fixture_sql('warehouse_1'), None)}"
    sync(db, url, origin="new")
    assert query(url, TOTAL.where(WarehouseUsage.origin == "old")) == [(2250,)]
    assert contents(url, "old") >= {row for row in contents(url, "new") if row[0] != "hermes_sessions"}


def test_a_table_of_the_users_with_one_of_our_names_is_left_alone(db, url):
    engine = create_engine(url, poolclass=NullPool)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE hermes_usage (theirs INTEGER)"))
    with pytest.raises(HermesError, match=r"changed nothing.*already exists"):
        sync(db, engine, origin="o")
    assert inspect(engine).get_table_names() == ["hermes_usage"]


def test_hermes_own_files_are_no_warehouse(db, small, tmp_path):
    other = backup(tmp_path / "other.db", small)
    before = small.read_bytes(), other.read_bytes()
    for target in (small, f"file:{small}?uri=true", other, f"{small}-wal"):
        with pytest.raises(HermesError, match="never written"):
            sync(db, f"sqlite:///{target}", origin="o")
    with pytest.raises(HermesError, match="not in hermes"):
        sync(db, db.engine, origin="o")
    assert ((small.read_bytes(), other.read_bytes()), list(small.parent.iterdir())) == (before, [small])


def test_bad_arguments_are_named(db, monkeypatch):
    with pytest.raises(HermesError, match="cannot be an origin"):
        sync(db, "sqlite:///unused.db", origin=" ")
    with pytest.raises(HermesError, match="names no file"):
        sync(db, "sqlite://", origin="o")
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(ImportError, match=r'pip install "hermes-agent-orm\[postgres\]"'):
        sync(db, "postgresql://unused/unused", origin="o")


def test_a_password_is_never_printed(small, postgres):
    wrong = postgres.replace(PASSWORD, f"{PASSWORD}x")
    for arguments, cause in (
        ([wrong], "password authentication failed"),
        ([f"{postgres}_none"], "does not exist"),
        ([postgres.replace(PASSWORD, f"a@{PASSWORD}")], "%40"),
        ([postgres.replace("://", " ")], "not a database URL"),
        ([postgres.replace("postgresql+psycopg", "mysql")], "not in mysql"),
        ([postgres, postgres], "extra argument"),
    ):
        output = cli("sync", *arguments, "--db", small, status=2).output
        assert cause in output
        assert PASSWORD not in output
    assert PASSWORD not in cli("sync", postgres.replace("+psycopg", ""), "--db", small).output


def test_the_command_takes_every_profile_and_names_a_bad_one(tmp_path, monkeypatch, small):
    monkeypatch.setenv("HERMES_HOME", str(home := tmp_path / "home"))
    for folder in (home, home / "profiles/work"):
        write_database(folder / "state.db", session("a", input_tokens=1))
    url, host, counts = f"sqlite:///{tmp_path}/w.db", socket.gethostname(), {"added": 1, "updated": 0, "removed": 0}
    assert cli_json("sync", url) == [{"origin": f"{host}/{name}", **counts} for name in ("default", "work")]
    assert cli_json("sync", url, "--profile", "work", "--host", "b") == [{"origin": "b/work", **counts}]
    assert cli_json("sync", url, "--db", small, "--mirror")[0]["origin"] == f"{host}:{small}"
    (home / "state.db").write_text("destroyed")
    result = cli("sync", url, status=2)
    assert result.stderr.startswith("Error: Profile default: ")
    assert result.stdout.splitlines()[-1].split() == [f"{host}/work", "0", "0", "0"]


def test_each_batch_of_sessions_is_read_through_an_index(opened, tmp_path):
    db, scans = opened("".join(session(f"s{number}") for number in range(200))), []

    @event.listens_for(db.engine, "before_cursor_execute")
    def explain(_connection, cursor, statement, parameters, *_):
        if len(parameters) >= 200:
            plan = cursor.connection.execute(f"EXPLAIN QUERY PLAN {statement}", parameters)
            scans.append([step for *_, step in plan if step.startswith("SCAN") and "each_call" not in step])

    sync(db, f"sqlite:///{tmp_path}/warehouse.db", origin="here")
    assert scans == [[]] * 6
