"""PostgreSQL as people run it: behind PgBouncer, with few rights, with other settings, and in another schema."""

import hashlib
from datetime import UTC, datetime

import pytest
from sqlalchemy import NullPool, create_engine, make_url, select, text

import hermes_orm
from hermes_orm import HermesError, HermesSession, queries, warehouse

from ...postgres import PASSWORD
from ...support import cli, cli_json, column, session
from ..support import TOTAL, by_day, edit, noon, query, sync_file, turn

SPENT = "SELECT CAST(sum(total_tokens) AS INTEGER) AS n FROM hermes_spend"
LEFT_BEHIND = """
    SELECT relname FROM pg_class WHERE relpersistence = 't' UNION ALL SELECT name FROM pg_prepared_statements
    UNION ALL SELECT locktype FROM pg_locks WHERE locktype = 'advisory'
    UNION ALL SELECT name FROM pg_settings WHERE source = 'session' AND setting <> reset_val
    AND name <> 'application_name'
"""


@pytest.fixture
def chat(build):
    return build(session("a", started_at=noon(2)) + turn("a", "one", noon(2), 100, 0.1234567890123456))


@pytest.fixture
def two_origins(build, chat):
    def fill(target):
        sync_file(chat, target, "one")
        sync_file(build(session("b") + turn("b", "two", noon(3), 20)), target, "two")

    return fill


def alter_database(url, setting):
    query(url, f"ALTER DATABASE {make_url(url).database} SET {setting}")


@pytest.mark.slow
def test_a_narrowed_reader_leaves_nothing_for_the_poolers_next_client(two_origins, pooled):
    two_origins(pooled)
    assert cli_json("query", SPENT, "--warehouse", pooled, "--origin", "two") == [{"n": 20}]
    assert cli_json("report", "--warehouse", pooled, "--origin", "one")["total"]["total_tokens"] == 100
    assert (query(pooled, SPENT), query(pooled, LEFT_BEHIND)) == ([(120,)], [])


@pytest.mark.slow
def test_a_reader_needs_only_select_and_no_transaction_that_may_write(two_origins, postgres, pooled):
    two_origins(postgres)
    query(
        postgres,
        f"""DO $$ BEGIN CREATE ROLE reader LOGIN PASSWORD '{PASSWORD}'; EXCEPTION WHEN duplicate_object THEN END $$;
            REVOKE TEMP ON DATABASE {make_url(postgres).database} FROM PUBLIC;
            GRANT SELECT ON ALL TABLES IN SCHEMA public TO reader""",
    )
    alter_database(postgres, "default_transaction_read_only = on")
    reader = pooled.replace("analyst", "reader")
    assert cli_json("query", SPENT, "--warehouse", reader, "--origin", "two") == [{"n": 20}]
    assert cli_json("report", "--warehouse", reader, "--origin", "one")["total"]["total_tokens"] == 100
    assert [row["origin"] for row in cli_json("origins", "--warehouse", reader)] == ["one", "two"]


@pytest.mark.slow
@pytest.mark.parametrize("own_engine", [False, True])
def test_syncs_and_repeated_reads_prepare_no_statement(chat, pooled, own_engine):
    target = create_engine(pooled) if own_engine else pooled
    for day in range(3, 7):
        edit(chat, turn("a", f"day{day}", noon(day), 1))
        sync_file(chat, target, "one")
    with hermes_orm.open(warehouse=target) as opened, opened.orm() as orm:
        assert [orm.scalar(text(TOTAL)) for _ in range(8)] == [104] * 8
        orm.commit()  # The driver would drop its statements at a rollback.
        assert query(pooled, LEFT_BEHIND) == []
    if own_engine:
        with target.connect() as connection:
            assert connection.connection.driver_connection.prepare_threshold == 5
        target.dispose()


@pytest.mark.slow
@pytest.mark.parametrize("route", ["postgres", "pooled"])
def test_the_servers_styles_for_dates_and_numbers_change_nothing(chat, postgres, route, request):
    alter_database(postgres, "DateStyle = 'SQL, DMY'")
    alter_database(postgres, "extra_float_digits = -10")
    url = request.getfixturevalue(route)
    sync_file(chat, url)
    edit(chat, turn("a", "two", noon(3), 20))
    assert sync_file(chat, url).updated == 1
    with hermes_orm.open(warehouse=url) as opened:
        assert column(opened, select(HermesSession.started)) == [datetime(2026, 6, 2, 12, tzinfo=UTC)]
        assert column(opened, select(HermesSession.cost_usd)) == [0.1234567890123456]
        assert [day.day for day in column(opened, queries.usage_by("day", tz="UTC"))] == [2, 3]
    assert cli_json("report", "--warehouse", url)["total"]["total_tokens"] == 120
    assert query(url, "SHOW DateStyle") == [("SQL, DMY",)]


def test_an_engine_that_translates_the_schema_has_its_warehouse_there(chat, small, postgres):
    sync_file(small, postgres)
    query(postgres, 'CREATE SCHEMA "Our Team"')
    engine = create_engine(postgres, poolclass=NullPool).execution_options(schema_translate_map={None: "Our Team"})
    with pytest.raises(HermesError, match="holds no warehouse"):
        hermes_orm.open(warehouse=engine)
    sync_file(chat, engine)
    edit(chat, turn("a", "two", noon(3), 20))
    sync_file(chat, engine)
    with hermes_orm.open(warehouse=engine) as opened, opened.engine.connect() as connection:
        assert (connection.scalar(text(TOTAL)), connection.exec_driver_sql(SPENT).scalar()) == (120, 120)
    assert query(postgres, SPENT.replace("FROM ", 'FROM "Our Team".')) == [(120,)]
    assert sum(by_day(postgres).values()) == 2250


def test_a_translated_schema_that_is_not_there_is_named(chat, url):
    engine = create_engine(url, poolclass=NullPool).execution_options(schema_translate_map={None: "absent"})
    with pytest.raises(HermesError, match=r"schema.*absent"):
        sync_file(chat, engine)


@pytest.mark.slow
@pytest.mark.parametrize(
    "sql",
    [
        f"{SPENT}; -- A remark",
        f"/* WITH */ -- it's 100%\n{SPENT.lower()}",
        f"WITH s AS ({SPENT}) SELECT n FROM s",
        f"with /* a */ recursive s(n) AS ({SPENT} UNION SELECT n FROM s) SELECT n FROM s",
        "VALUES ((SELECT max(a.total_tokens) FROM hermes_usage a, hermes_usage b WHERE a.model NOT LIKE '%?%'))",
    ],
)
def test_any_form_of_a_query_is_narrowed(two_origins, url, sql):
    two_origins(url)
    (row,) = cli_json("query", sql, "--warehouse", url, "--origin", "two")
    assert list(row.values()) == [20]


@pytest.mark.slow
def test_a_narrowed_query_can_be_explained_and_cannot_write(two_origins, url):
    two_origins(url)
    narrowed = "--warehouse", url, "--origin", "two"
    assert cli_json("query", f"EXPLAIN {SPENT}", *narrowed)
    cli("query", "DELETE FROM hermes_stored_usage", *narrowed, status=2)
    assert query(url, TOTAL) == [(120,)]


@pytest.mark.slow
def test_a_session_id_too_long_for_an_index_is_kept_apart_from_its_like(build, pooled):
    stem = "".join(hashlib.sha256(bytes([n])).hexdigest() for n in range(47))  # It must not compress.
    path = build("".join(session(stem + end) + turn(stem + end, end, noon(1), 10) for end in "ab"))
    assert [sync_file(path, pooled, content=True).added for _ in range(2)] == [2, 0]
    assert (query(pooled, SPENT), warehouse.forget(pooled, session=f"{stem}a")) == ([(20,)], 1)
