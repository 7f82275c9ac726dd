"""The warehouse's database: what is refused, what is left alone, and how its failures are told."""

import sys

import pytest
from alembic import op
from alembic.operations import Operations
from alembic.runtime.migration import MigrationContext
from sqlalchemy import URL, Column, Integer, NullPool, StaticPool, create_engine, event, inspect, text
from sqlalchemy.exc import InternalError

import hermes_orm
from hermes_orm import ErrReadOnly, HermesError, HermesSession, backup, queries, testing
from hermes_orm.warehouse import sync

from ...postgres import PASSWORD
from ...support import cli, column, message, schema_sql, session
from ..support import TOTAL, edit, query, sync_file


def test_a_table_of_the_users_with_one_of_our_names_is_left_alone(db, url):
    engine = create_engine(url, poolclass=NullPool)
    with engine.begin() as connection:
        connection.execute(text("CREATE TABLE hermes_usage (theirs INTEGER)"))
    with pytest.raises(HermesError, match=r"changed nothing.*hermes_usage"):
        sync(db, engine, origin="o")
    assert inspect(engine).get_table_names() == ["hermes_usage"]


def test_hermes_own_files_are_no_warehouse(db, small, tmp_path):
    other = backup(tmp_path / "other.db", small)
    before = small.read_bytes(), other.read_bytes()
    for target in (small, f"file:{small.as_posix()}?uri=true", other, f"{small}-wal"):
        with pytest.raises(HermesError, match="never written"):
            sync(db, f"sqlite:///{target}", origin="o")
    with pytest.raises(HermesError, match="not in hermes"):
        sync(db, db.engine, origin="o")
    assert ((small.read_bytes(), other.read_bytes()), list(small.parent.iterdir())) == (before, [small])


@pytest.mark.slow
def test_a_hermes_database_is_refused_whatever_its_main_file_shows(db, tmp_path):
    in_wal, with_ours = tmp_path / "in-wal.db", backup(tmp_path / "with-ours.db", db.path)
    edit(with_ours, "CREATE TABLE hermes_sessions (id)")
    close = testing.fixture(in_wal, schema_sql(22))
    for file in (in_wal, with_ours):
        with pytest.raises(HermesError, match="is a Hermes database, which is never written"):
            sync(db, f"sqlite:///{file}", origin="o")
        with pytest.raises(HermesError, match="is a Hermes database, not a warehouse"):
            hermes_orm.open(warehouse=f"sqlite:///{file}")
    close()


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("spelling", ["file://{}", "file://localhost{}", "file:{}%00x"])
@pytest.mark.posix
def test_no_spelling_of_a_uri_leads_to_hermes_file(db, small, spelling):
    uri = spelling.format(small).replace("state.db", "st%61te.db")
    target = URL.create("sqlite", database=uri, query={"uri": "true"})
    with pytest.raises(HermesError, match="never written"):
        sync(db, target, origin="o")
    with pytest.raises(HermesError, match="is a Hermes database"):
        hermes_orm.open(warehouse=target)
    assert list(small.parent.iterdir()) == [small]


@pytest.mark.parametrize("name", ["file::memory:?uri=true", "file:w?mode=memory&uri=true", "file:?uri=true"])
def test_a_uri_of_no_file_is_refused(db, name):
    with pytest.raises(HermesError, match="names no file"):
        sync(db, f"sqlite:///{name}", origin="o")


@pytest.mark.slow
@pytest.mark.posix
@pytest.mark.parametrize("name", ["file:w.db?uri=true", "file:w.db"])
def test_what_was_synced_to_a_url_opens_by_that_url(db, name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sync(db, f"sqlite:///{name}", origin="o")
    with hermes_orm.open(warehouse=f"sqlite:///{name}") as opened:
        assert column(opened, text(TOTAL)) == [2250]


def test_opening_creates_nothing(archive, sqlite, tmp_path):
    with pytest.raises(FileNotFoundError, match=r"no archive at .* Run `hermes-orm sync`"):
        hermes_orm.open(archive=True)
    with pytest.raises(FileNotFoundError, match="no warehouse at"):
        hermes_orm.open(warehouse=sqlite)
    assert (archive.parent.exists(), list(tmp_path.iterdir())) == (False, [])


def test_a_database_without_the_tables_stays_without(url):
    query(url, "CREATE TABLE theirs (id INTEGER)")
    with pytest.raises(HermesError, match="holds no warehouse"):
        hermes_orm.open(warehouse=url)
    assert inspect(create_engine(url, poolclass=NullPool)).get_table_names() == ["theirs"]


def test_a_warehouse_is_read_only_and_the_engine_under_it_is_not(db, url):
    engine = create_engine(url, poolclass=StaticPool)
    sync(db, engine, origin="o")
    for target in (url, engine):
        with hermes_orm.open(warehouse=target) as opened, opened.orm() as orm:
            orm.get(HermesSession, "chat").model = "other"
            with pytest.raises(ErrReadOnly if target is url else (ErrReadOnly, InternalError), match="read-only"):
                orm.commit()
        with pytest.raises(HermesError, match="is closed"):
            opened.orm()
    with engine.begin() as connection:
        assert connection.execute(text("DELETE FROM hermes_stored_turns")).rowcount == 2
    engine.dispose()


def test_a_callers_engine_in_memory_can_be_synced_and_opened(db):
    engine = create_engine("sqlite://", poolclass=StaticPool)
    sync(db, engine, origin="o")
    with hermes_orm.open(warehouse=engine) as opened:
        assert column(opened, queries.usage_by("model")) == ["large", "local", "small"]
    assert sync(db, engine, origin="other").added == 3
    engine.dispose()


@pytest.mark.slow
@pytest.mark.parametrize("begins_itself", [False, True])
def test_a_callers_sqlite_connection_keeps_its_settings(db, sqlite, begins_itself):
    engine = create_engine(sqlite, poolclass=StaticPool, connect_args={"timeout": 1.5})
    if begins_itself:  # As SQLAlchemy's manual advises.
        event.listen(engine, "connect", lambda driver, _: setattr(driver, "isolation_level", None))
        event.listen(engine, "begin", lambda connection: connection.exec_driver_sql("BEGIN"))
    sync(db, engine, origin="o")
    with engine.connect() as connection:
        assert connection.exec_driver_sql("PRAGMA busy_timeout").scalar() == 1500
        assert connection.connection.driver_connection.isolation_level == (None if begins_itself else "")
    engine.dispose()


def test_a_callers_postgresql_connection_keeps_its_settings(db, postgres):
    engine = create_engine(postgres, pool_size=1, isolation_level="AUTOCOMMIT")
    sync(db, engine, origin="o")
    hermes_orm.open(warehouse=engine).close()
    with engine.connect() as connection:
        driver = connection.connection.driver_connection
        assert (driver.autocommit, bool(driver.read_only)) == (True, False)
        assert connection.scalar(text("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'")) == 0
    engine.dispose()


@pytest.mark.slow
def test_a_sync_inside_the_callers_migration_leaves_its_op_working(db, sqlite):
    with (
        create_engine("sqlite://", poolclass=NullPool).begin() as connection,
        Operations.context(MigrationContext.configure(connection)),
    ):
        sync(db, sqlite, origin="o")
        op.create_table("theirs", Column("id", Integer))
        assert inspect(connection).get_table_names() == ["theirs"]


@pytest.mark.slow
def test_a_full_disk_is_named_and_changes_nothing(small, sqlite):
    sync_file(small, sqlite)
    edit(small, message("chat", "user", "long " * 50_000))
    engine = create_engine(sqlite, poolclass=NullPool)
    # SQLite gives the same error at this limit as on a full disk. A limit below the file's size means that size.
    event.listen(engine, "connect", lambda driver, _: driver.execute("PRAGMA max_page_count=1").close())
    with pytest.raises(HermesError, match=r"changed nothing: the disk that holds .*warehouse\.db is full"):
        sync_file(small, engine, content=True)
    assert query(sqlite, "SELECT count(*), count(text) FROM hermes_messages") == [(8, 0)]


@pytest.mark.slow
def test_a_full_server_is_named(small, postgres):
    sync_file(small, postgres)
    query(
        postgres,
        """CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
           CREATE TRIGGER fail BEFORE INSERT ON hermes_last_seen EXECUTE FUNCTION fail()""",
    )
    with pytest.raises(HermesError, match="the disk of the warehouse's server is full"):
        sync_file(small, postgres, "other")


def test_a_file_that_is_no_database_is_named(small, sqlite, tmp_path):
    (tmp_path / "warehouse.db").write_text("A shopping list. " * 100)
    for arguments in (["sync", sqlite, "--db", small], ["report", "--warehouse", sqlite]):
        assert "warehouse.db is the warehouse" in cli(*arguments, status=2).stderr


@pytest.mark.slow
def test_a_server_with_another_encoding_takes_what_it_can_and_names_the_rest(build, postgres):
    path = build(session("a", input_tokens=5) + message("a", "user", "Grüße, 世界"))
    server = create_engine(postgres, poolclass=NullPool, isolation_level="AUTOCOMMIT")
    for encoding in ("sql_ascii", "latin1"):
        with server.connect() as connection:
            name = f"{server.url.database}_{encoding}"
            connection.exec_driver_sql(f"CREATE DATABASE {name} ENCODING '{encoding}' TEMPLATE template0")
        cli("sync", f"{postgres}_{encoding}", "--db", path)
        assert "5 tokens" in cli("report", "--warehouse", f"{postgres}_{encoding}").stdout
    cli("sync", f"{postgres}_sql_ascii", "--db", path, "--content")
    assert "Grüße, 世界" in cli("search", "世界", "--warehouse", f"{postgres}_sql_ascii").stdout
    refusal = cli("sync", f"{postgres}_latin1", "--db", path, "--content", status=2).stderr
    assert ("ENCODING 'UTF8'" in refusal, "Grüße" in refusal) == (True, False)
