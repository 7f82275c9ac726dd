"""``open(warehouse=...)`` on PostgreSQL as people run it: with few rights, a pooler, schemas and policies."""

import csv
import json
import os
from decimal import Decimal

import pytest
from sqlalchemy import NullPool, column, create_engine, func, make_url, select, table, text
from sqlalchemy.exc import DBAPIError

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, Usage, queries
from hermes_orm.models import stored_tables

from ...postgres import PASSWORD
from ...support import column as cells
from ...support import message, rows, session
from ..support import edit, noon, query, sync_file, turn
from .conftest import reader_of

pytestmark = pytest.mark.slow

TOKENS = select(func.sum(Usage.total_tokens))
TEXTS = select(Message.text).where(Message.role == "user").order_by(Message.sent)
RATES = [{"model": "*", "input": 1_000_000, "output": 0, "cache_read": 0, "cache_write": 0}]


@pytest.fixture
def elsewhere(build):
    return build(session("far", started_at=noon(3)) + turn("far", "kale", noon(3), 400))


def assert_everything_works(target, tmp_path):
    """On the origin of the fixture ``file``."""
    with hermes_orm.open(warehouse=target, origins=["100%'s/a\\b"], prices=RATES, reprice=True) as db:
        teams = db.bring([{"user_id": 7, "team": "Shop"}, {"user_id": 8, "team": "Office"}])
        by_team = queries.usage_by(teams.c.team).join(teams, teams.c.user_id == HermesSession.owner_id)
        for _ in range(7):  # psycopg would now prepare it.
            assert [(row[0], row[8]) for row in rows(db, by_team)] == [("Office", 20), ("Shop", 10)]
        assert cells(db, TEXTS) == ["Ask peas", "Ask beans"]
        assert hermes_orm.export(db, by_team, tmp_path / "teams.csv") == 2
        assert [row["cost_usd"] for row in csv.DictReader((tmp_path / "teams.csv").read_text().splitlines())] == [
            "20.0",
            "10.0",
        ]
        sql = f"""SELECT team, sum(total_tokens) AS tokens FROM hermes_spend JOIN brought.{teams.name}
                  ON user_id::text = owner_id WHERE team ILIKE 's%' GROUP BY 1"""
        hermes_orm.export(db, sql, tmp_path / "teams.json")
        assert json.loads((tmp_path / "teams.json").read_text()) == [{"team": "Shop", "tokens": 10}]
        assert hermes_orm.check_drift(db, statements=[by_team, sql]).ok
        assert db.missing(by_team) == db.missing(sql) == []
        assert PASSWORD not in f"{db!r} {db.engine!r} {db.path}"


def fill(target, file, elsewhere):
    sync_file(file, target, "100%'s/a\\b", content=True)
    sync_file(elsewhere, target, "elsewhere", content=True)


def test_select_is_enough_and_no_transaction_stays(file, elsewhere, postgres, tmp_path):
    fill(postgres, file, elsewhere)
    assert_everything_works(reader := reader_of(postgres), tmp_path)
    with hermes_orm.open(warehouse=reader) as db:
        assert cells(db, TOKENS) == [430]
        busy = f"SELECT 1 FROM pg_stat_activity WHERE usename = '{reader.username}' AND state LIKE '%transaction%'"
        assert query(postgres, busy) == []


def test_a_poolers_connection_is_left_as_it_was(file, elsewhere, postgres, pooled, tmp_path):
    fill(postgres, file, elsewhere)
    state = """SELECT current_setting('jit'), current_setting('TimeZone'), current_setting('transaction_read_only'),
               (SELECT count(*) FROM pg_prepared_statements), (SELECT count(*) FROM pg_cursors WHERE name <> '')"""
    reader_of(postgres, "reader")  # The pooler knows that name.
    pooled = make_url(pooled).set(username="reader")
    before = query(pooled, state)
    for target in (pooled, engine := create_engine(pooled)):
        assert_everything_works(target, tmp_path)
    engine.dispose()
    assert query(pooled, state) == before


@pytest.mark.parametrize("how", ["search_path", "schema_translate_map"])
def test_another_schema(file, elsewhere, postgres, tmp_path, how):
    query(postgres, 'CREATE SCHEMA "Our Agents"')
    if how == "search_path":
        query(postgres, f'ALTER DATABASE {make_url(postgres).database} SET search_path = "Our Agents"')
    options = {how: {None: "Our Agents"}} if how != "search_path" else {}
    engine = create_engine(postgres, poolclass=NullPool, execution_options=options)
    fill(engine, file, elsewhere)
    assert_everything_works(engine, tmp_path)
    with engine.connect() as connection:
        assert connection.scalars(TEXTS).all() == ["Ask peas", "Ask beans", "Ask kale"]
        assert connection.scalars(select(HermesSession.config).where(HermesSession.cost_usd.is_(None))).first() == {}
        for builder in (queries.conversations, queries.history):
            assert connection.execute(builder()).first()
        assert [row.total_tokens for row in connection.execute(queries.usage_by("day"))] == [10, 20, 400]


def test_row_level_security_narrows_every_way_of_reading(file, elsewhere, postgres):
    tenant = f"tenant_{make_url(postgres).database}"
    sync_file(file, postgres, f"{tenant}/default", content=True)
    sync_file(elsewhere, postgres, "rival/default", content=True)
    for name in (it.name for it in stored_tables.metadata.tables.values() if "origin" in it.c):
        query(postgres, f"ALTER TABLE {name} ENABLE ROW LEVEL SECURITY")
        query(postgres, f"CREATE POLICY own ON {name} USING (split_part(origin, '/', 1) = current_user)")
    reader = reader_of(postgres, tenant)
    assert query(reader, TOKENS) == query(reader, "SELECT sum(total_tokens) FROM hermes_spend") == [(30,)]
    for options in ({}, {"prices": RATES}):
        with hermes_orm.open(warehouse=reader, **options) as db:
            assert (cells(db, TOKENS), cells(db, TEXTS)) == ([30], ["Ask peas", "Ask beans"])
            assert cells(db, queries.conversations()) == ["new", "old"]
    with pytest.raises(HermesError, match="no origin 'rival/default'"):
        hermes_orm.open(warehouse=reader, origins=["rival/default"])


def test_a_transaction_sees_one_instant(file, postgres):
    sync_file(file, postgres)
    with hermes_orm.open(warehouse=postgres) as db, db.orm() as orm:
        assert orm.scalar(TOKENS) == 30
        edit(file, turn("new", "kale", noon(3), 5))
        sync_file(file, postgres)
        assert (orm.scalar(TOKENS), cells(db, TOKENS)) == (30, [35])


def test_the_next_transaction_knows_what_a_sync_has_kept_or_removed(file, postgres):
    sync_file(file, postgres)
    with hermes_orm.open(warehouse=postgres) as db:
        for _ in range(2):
            with pytest.raises(HermesError, match="sync --content"):
                rows(db, TEXTS)
            sync_file(file, postgres, content=True)
            assert cells(db, TEXTS) == ["Ask peas", "Ask beans"]
            sync_file(file, postgres, content=False)


@pytest.mark.posix
def test_a_forked_child_has_a_connection_of_its_own(file, postgres):
    sync_file(file, postgres)
    process = select(func.pg_backend_pid())
    with hermes_orm.open(warehouse=postgres) as db:
        ours = cells(db, process)
        if (child := os.fork()) == 0:
            os._exit(cells(db, process) == ours)
        assert (os.waitpid(child, 0)[1], cells(db, process)) == (0, ours)


def test_sql_text_cannot_get_past_origins(file, elsewhere, postgres):
    fill(postgres, file, elsewhere)
    with hermes_orm.open(warehouse=postgres, origins="elsewhere") as db:
        for sql in (
            "/* All. */ SELECT sum(total_tokens) FROM HERMES_USAGE;",
            'WITH RECURSIVE own AS (TABLE "hermes_spend") SELECT sum(total_tokens) FROM own',
            "(SELECT sum(total_tokens) FROM hermes_sessions)",
        ):
            assert cells(db, text(sql)) == [400]
        for explain in ("EXPLAIN", "explain analyze verbose", "EXPLAIN (COSTS OFF)", "; EXPLAIN /* it */"):
            for sql in ("SELECT * FROM hermes_usage", "(TABLE hermes_usage) UNION ALL (TABLE hermes_usage)"):
                assert "elsewhere" in " ".join(cells(db, text(f"{explain} {sql}")))
        for sql in ("SELECT * FROM public.hermes_usage", "SELECT 1; SELECT * FROM hermes_usage"):
            with pytest.raises(HermesError, match="one query at a time"):
                rows(db, text(sql))
        with pytest.raises(hermes_orm.ErrReadOnly):
            rows(db, text("DELETE FROM hermes_stored_usage"))


def test_missing_and_drift_understand_postgresqls_own_sql(build, postgres):
    sync_file(build(session("s", input_tokens=5), 6), postgres)
    query(postgres, "CREATE TABLE teams (user_id text)")
    teams = table("teams", column("user_id"))
    calls = func.percentile_cont(0.5).within_group(Usage.api_calls)
    with hermes_orm.open(warehouse=postgres) as db:
        for statement in (
            "SELECT percentile_cont(0.5) WITHIN GROUP (ORDER BY api_calls::float8) FROM hermes_usage",
            text("SELECT DISTINCT ON (model) api_calls FROM hermes_usage, teams WHERE user_id = :user"),
            select(calls).join(teams, teams.c.user_id == Usage.session_id),
        ):
            assert "sessions.api_call_count" in db.missing(statement)
            assert hermes_orm.check_drift(db, statements=statement).ok
        assert db.missing("SELECT date_trunc('day', started) FROM hermes_sessions WHERE title ~* 'x'") == [
            *db.missing("SELECT started, title FROM hermes_sessions")
        ]
        assert db.missing("SELECT title::text FROM hermes_sessions") == ["sessions.title"]
        with pytest.raises(DBAPIError, match='column "tokens" does not exist'):
            db.missing("SELECT tokens FROM hermes_usage")
        report = hermes_orm.check_drift(db, statements=["SELECT id FROM sessions", "SELECT 1 'private' 'x'", TOKENS])
        assert [change.severity for change in report.changes].count("breaking") == 2
        assert "private" not in repr(report)


def test_an_error_quotes_neither_a_cell_nor_a_brought_row(build, postgres):
    sync_file(build(session("s") + message("s", "user", "confidential")), postgres, content=True)
    for target in (postgres, create_engine(postgres, poolclass=NullPool)):
        with hermes_orm.open(warehouse=target, origins=["host/default"]) as db:
            brought = db.bring([{"text": "confidential"}])
            for source in ("hermes_messages", f"brought.{brought.name}"):
                for kind in ("INTEGER", "JSON", "DATE"):
                    sql = f"SELECT CAST(text AS {kind}) FROM {source}"
                    with pytest.raises(DBAPIError, match="not shown") as caught:
                        rows(db, text(sql))
                    assert "confidential" not in f"{caught.value} {caught.value.orig}"
            with pytest.raises(DBAPIError, match="SQL is PostgreSQL's, and our tables are hermes_sessions"):
                rows(db, text("SELECT * FROM sessions"))


def test_the_users_own_table_of_sessions_is_not_taken_for_ours(file, postgres):
    sync_file(file, postgres)
    query(postgres, "CREATE TABLE sessions AS SELECT 'old' AS id, 'Shop' AS title")
    with hermes_orm.open(warehouse=postgres) as db:
        joined = "SELECT title, total_tokens FROM sessions JOIN hermes_usage ON session_id = sessions.id"
        assert rows(db, text(joined)) == [("Shop", 10)]


def test_no_error_shows_a_password(postgres):
    address = make_url(postgres)
    for attempt in (
        lambda: hermes_orm.open(warehouse=postgres),  # It holds no warehouse.
        lambda: hermes_orm.open(warehouse=address.set(database="absent")),
        lambda: hermes_orm.open(warehouse=address.set(username="nobody")),
        lambda: create_engine(f"hermes://?warehouse={postgres}"),
    ):
        with pytest.raises(HermesError) as refusal:
            attempt()
        assert PASSWORD not in f"{refusal.value} {refusal.value!r}"


def test_an_old_revision_that_may_not_be_upgraded_gets_a_remedy(postgres):
    query(postgres, "CREATE TABLE hermes_orm_version (version_num TEXT PRIMARY KEY)")
    query(postgres, "INSERT INTO hermes_orm_version VALUES ('2')")
    with pytest.raises(HermesError, match=r"earlier revision.*Run `hermes-orm sync`"):
        hermes_orm.open(warehouse=reader_of(postgres))


def test_a_hundred_thousand_rows_can_be_brought(file, postgres):
    sync_file(file, postgres)
    with hermes_orm.open(warehouse=postgres) as db:
        users = db.bring({"user_id": n, '50% "off"': Decimal(n) / 100} for n in range(100_000))
        joined = select(users.c['50% "off"']).join(HermesSession, users.c.user_id == HermesSession.owner_id)
        assert sorted(cells(db, joined)) == [Decimal("0.07"), Decimal("0.08")]
