"""Revisions. fixtures/warehouse_1.sql is what the first release stored of fixtures/small.sql, as the origin "old"."""

import os
import subprocess
import sys
from datetime import UTC, date, datetime

import pytest
from alembic.autogenerate import compare_metadata
from alembic.runtime.migration import MigrationContext
from sqlalchemy import MetaData, NullPool, create_engine, event, func, select, text
from sqlalchemy.orm import Session, aliased

import hermes_orm
from hermes_orm import HermesError, Message, warehouse
from hermes_orm.warehouse import (
    SyncResult,
    WarehouseBase,
    WarehouseMessage,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseTurn,
    WarehouseUsage,
    queries,
    sync,
)
from hermes_orm.warehouse.revisions import v2, v3

from ...support import cli_json, column, fixture_sql, session, usage, write_database
from ..support import TOTAL, by_day, contents, continued, edit, noon, pruned, query, sync_file, turn

RELEASED = (WarehouseSession, WarehouseUsage, WarehouseToolCall, WarehouseMessage)


def reflected(url):
    metadata = MetaData()
    metadata.reflect(create_engine(url, poolclass=NullPool))
    return metadata


def load_sample(revision, url, tmp_path):
    """A warehouse as a release stored it. PostgreSQL gets the sample's tables and rows."""
    script = fixture_sql(f"warehouse_{revision}")
    sample = f"sqlite:///{write_database(tmp_path / 'warehouse.db', script, None)}"
    if url != sample:
        with create_engine(url, poolclass=NullPool).begin() as connection:
            connection.exec_driver_sql("SET TIME ZONE 'UTC'")
            for statement in script.splitlines():
                if statement.startswith(("CREATE TABLE", "CREATE INDEX")):
                    connection.exec_driver_sql(statement.replace("DATETIME", "TIMESTAMPTZ").replace("DOUBLE", "FLOAT"))
            for table in reflected(sample).tables.values():
                for row in query(sample, table.select()):
                    connection.execute(table.insert().values(row))
            if view := {2: v2, 3: v3}.get(revision):
                connection.exec_driver_sql(f"CREATE VIEW hermes_spend AS {view.spend_query('postgresql')}")
    return url


@pytest.fixture
def old(url, tmp_path):
    return load_sample(1, url, tmp_path)


def released_program(url):
    """Uses the four models as a program written for revision 1 could."""
    with Session(create_engine(url, poolclass=NullPool)) as orm:
        counts = [len(orm.scalars(select(model)).all()) for model in RELEASED]
        in_subqueries = [orm.query(model).count() for model in RELEASED]
        assert orm.scalars(select(aliased(WarehouseSession, select(WarehouseSession).subquery()))).all()
        orm.refresh(chat := orm.get(WarehouseSession, ("old", "chat")))
        orm.expire(chat)
        widths = [len(orm.connection().execute(select(model)).first()) for model in RELEASED]
        return counts, in_subqueries, widths, chat.started, orm.scalar(TOTAL)


def test_an_upgrade_loses_nothing_and_released_programs_work_before_and_after(old):
    expected = [3, 4, 2, 8], [3, 4, 2, 8], [20, 16, 13, 10], datetime(2026, 6, 1, 10, tzinfo=UTC), 2250
    tables = [table for table in reflected(old).tables.values() if table.name != "hermes_orm_version"]
    before = [set(query(old, table.select())) for table in tables]
    assert released_program(old) == expected
    warehouse.open(old).close()
    assert released_program(old) == expected
    assert [set(query(old, table.select())) for table in tables] == before
    assert query(old, "SELECT * FROM hermes_orm_version") == [("3",)]


def test_a_host_that_is_gone_answers_by_day(old):
    query(old, "UPDATE hermes_messages SET sent = '2026-06-03 10:00:40.000000', text = 'Straße' WHERE id = 4")
    with warehouse.open(old) as opened:
        assert column(opened, queries.search("STRASSE").with_only_columns(WarehouseMessage.id)) == [4]
    assert by_day(old) == {1: 950 + 300, 2: 50, 3: 950}
    assert {row[0]: (row[6], row[8], row[10]) for row in query(old, queries.conversations())} == {
        "chat": (4, 0, pytest.approx(0.64)),
        "helper": (3, 0, 0.1),
        "cron_digest_20260602_060000": (1, 50, None),
    }
    assert cli_json("report", "--warehouse", old, "--since", "2026-06-03")["total"]["cost_usd"] == 0.27
    assert [(row["origin"], row["last_sync"]) for row in cli_json("origins", "--warehouse", old)] == [("old", None)]


def test_the_next_sync_of_a_host_fills_in_what_revision_1_lacked(old, db):
    assert sync(db, old, origin="old") == SyncResult(0, 3, 0)
    sync(db, old, origin="new")
    assert contents(old, "old") == contents(old, "new")


def test_the_next_sync_lowers_what_revision_1_counted_twice_and_keeps_what_a_backup_lacks(old, small):
    # Revision 1 took a row of voice_chat for a side task, and added it to counters that already hold it.
    edit(small, usage("helper", "small", task="voice_chat", input_tokens=200, output_tokens=100))
    query(old, "UPDATE hermes_sessions SET total_tokens = 600 WHERE id = 'helper'")
    query(old, "UPDATE hermes_usage SET input_tokens = 500, total_tokens = 600 WHERE session_id = 'helper'")
    edit(small, "UPDATE sessions SET input_tokens = 1 WHERE source = 'cron'")
    assert sync_file(small, old, "old") == SyncResult(0, 2, 0, kept=1)
    assert by_day(old) == {1: 2200, 2: 50}


def test_a_prune_between_the_last_old_sync_and_the_first_new_one_changes_no_answer(build, sqlite, tmp_path):
    path = build(fixture_sql("small") + continued("chat", "next", noon(3)) + turn("next", "one", noon(4), 9))
    sync_file(path, now := f"sqlite:///{tmp_path}/now.db", "old")
    sample = write_database(tmp_path / "warehouse.db", fixture_sql("warehouse_1"), None)
    copy = "DELETE FROM {0}; INSERT INTO {0} SELECT {1} FROM now.{0};"
    tables = (table for table in reflected(sqlite).tables.values() if table.name != "hermes_orm_version")
    script = "".join(copy.format(table.name, ", ".join(table.c.keys())) for table in tables)
    edit(sample, f"ATTACH '{tmp_path}/now.db' AS now; {script}")
    edit(path, pruned("chat") + turn("next", "two", noon(5), 90))
    for url in (sqlite, now):
        sync_file(path, url, "old")
    for statement in (queries.conversations(), queries.tool_stats()):
        assert query(sqlite, statement) == query(now, statement)
    assert by_day(sqlite) == by_day(now) == {1: 2200, 2: 50, 4: 9, 5: 90}


@pytest.mark.slow
def test_killed_halfway_it_is_still_revision_1(old):
    def state():
        return {name: (t.c.keys(), query(old, t.select())) for name, t in reflected(old).tables.items()}

    before = state()
    script = f"""if True:
        import os, hermes_orm, sqlalchemy
        engine = sqlalchemy.create_engine({old!r}, isolation_level="AUTOCOMMIT")
        @sqlalchemy.event.listens_for(engine, "after_cursor_execute")
        def die(connection, cursor, statement, *_):
            if statement.startswith("INSERT INTO hermes_orm_version"):
                os.kill(os.getpid(), 9)
        hermes_orm.warehouse.open(engine)
    """
    assert subprocess.run([sys.executable, "-c", script]).returncode == (-9 if os.name == "posix" else 9)
    assert state() == before
    with warehouse.open(old) as opened:
        assert column(opened, queries.usage_by("day")) == [date(2026, 6, 1), date(2026, 6, 2)]


def test_a_reader_who_may_not_upgrade_is_told_the_remedy(old):
    engine = create_engine(old, poolclass=NullPool)
    setting = "PRAGMA query_only=ON" if old.startswith("sqlite") else "SET default_transaction_read_only = on"
    event.listen(engine, "connect", lambda driver, _: (driver.execute(setting).close(), driver.commit()))
    with pytest.raises(HermesError, match=r"has revision 1, and needs an upgrade\. Run `hermes-orm sync`"):
        warehouse.open(engine)


def test_the_sample_of_revision_2_takes_the_next_sync(db, tmp_path):
    url = f"sqlite:///{write_database(tmp_path / 'sample.db', fixture_sql('warehouse_2'), None)}"
    assert query(url, select(func.count()).select_from(WarehouseMessage)) == [(8,)]
    assert sync(db, url, origin="old", content=True) == SyncResult(0, 3, 0)
    sync(db, url, origin="new", content=True)
    assert (contents(url, "old"), by_day(url)) == (contents(url, "new"), {1: 2200, 2: 50})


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


@pytest.fixture
def second(url, tmp_path):
    """A warehouse of revision 2, with content."""
    return load_sample(2, url, tmp_path)


def test_revision_2_loses_nothing_and_programs_for_it_work_before_and_after(second):
    def program():
        with Session(create_engine(second, poolclass=NullPool)) as orm:
            chat = orm.get(WarehouseSession, ("old", "chat"))
            (asked,) = chat.turns
            found = (
                chat.depth,
                chat.message_count,
                asked.request.author,
                asked.call_count,
                orm.query(WarehouseTurn).count(),
            )
            return found, orm.execute(text("SELECT sum(total_tokens) FROM hermes_spend")).all()

    tables = [table for table in reflected(second).tables.values() if table.name != "hermes_orm_version"]
    before, spend = (
        [set(query(second, table.select())) for table in tables],
        query(second, "SELECT * FROM hermes_spend"),
    )
    assert program() == ((0, 4, "person", 1, 2), [(2250,)])
    warehouse.open(second).close()
    assert program() == ((0, 4, "person", 1, 2), [(2250,)])
    assert [set(query(second, table.select())) for table in tables] == before
    assert set(query(second, "SELECT * FROM hermes_spend")) == {(*row, None, None, None) for row in spend}


def test_a_rewrite_between_the_last_sync_of_revision_2_and_the_next_doubles_nothing(second, small):
    edit(small, "UPDATE messages SET id = id + 100 WHERE session_id = 'chat';" + turn("chat", "more", noon(3), 5000))
    sync_file(small, second, "old", content=True)
    ids = "SELECT id FROM hermes_messages WHERE session_id = 'chat' ORDER BY ordinal"
    assert [key for (key,) in query(second, ids)] == [1, 2, 3, 4, 105, 106, 107, 108]
    assert by_day(second) == {1: 2200, 2: 50, 3: 5000}


def test_corrected_rules_reach_the_rows_that_hermes_still_has(second, small):
    """As if revision 2 had counted a request that was stored twice, and had misread the first."""
    cells = "session_id, role, content, timestamp"
    edit(small, f"INSERT INTO messages (id, {cells}) SELECT 50, {cells} FROM messages WHERE id = 1")
    cells = "origin, session_id, role, sent"
    again = f"SELECT 9, 50, {cells} FROM hermes_messages WHERE id = 1"
    query(second, f"INSERT INTO hermes_messages (ordinal, id, {cells}) {again}")
    query(second, "UPDATE hermes_messages SET author = 'hermes', text = 'Misread' WHERE id = 1")
    sync_file(small, second, "old", content=True)
    asked = "SELECT id, author, text FROM hermes_messages WHERE session_id = 'chat' AND role = 'user'"
    assert query(second, asked) == [(1, "person", "When is high tide?")]


def test_a_call_that_revision_2_kept_without_its_undone_message_stays(second, small):
    query(second, "UPDATE hermes_tool_calls SET is_undone = TRUE")
    query(second, "DELETE FROM hermes_messages WHERE id IN (SELECT message_id FROM hermes_tool_calls)")
    edit(small, "DELETE FROM messages WHERE session_id = 'chat'")
    sync_file(small, second, "old")
    assert query(second, "SELECT session_id, is_undone FROM hermes_tool_calls ORDER BY 1") == [
        ("chat", True),
        ("helper", False),
    ]


def test_the_view_keeps_its_options_and_new_tables_get_the_grants(postgres, tmp_path):
    url = load_sample(2, postgres, tmp_path)
    query(url, "ALTER VIEW hermes_spend SET (security_barrier = true); GRANT SELECT ON hermes_messages TO PUBLIC")
    warehouse.open(url).close()
    assert query(url, "SELECT reloptions FROM pg_class WHERE relname = 'hermes_spend'") == [
        (["security_barrier=true"],)
    ]
    rights = "SELECT has_table_privilege('public', 'hermes_asides', r) FROM unnest(ARRAY['SELECT', 'DELETE']) AS r"
    assert query(url, rights) == [(True,), (False,)]


def test_the_sample_of_revision_3_opens_whole_and_takes_the_next_sync(url, small, tmp_path):
    """It has a compaction, an undone turn, and a session of a forgotten person that Hermes deleted and made anew."""
    load_sample(3, url, tmp_path)
    with hermes_orm.open(warehouse=url) as kept:
        assert column(kept, select(Message.text).where(Message.is_undone, Message.role == "user")) == ["Ask two"]
    edit(
        small,
        session("gone", started_at=noon(7)) + turn("gone", "four", noon(7), 50) + turn("gone", "five", noon(8), 3),
    )
    sync_file(small, url, "old", content=True)
    days = by_day(url)
    assert (days.pop(4) + days.pop(5), days) == (99, {1: 2200, 2: 50, 6: 700, 7: 50, 8: 3})
    assert query(url, "SELECT count(*), count(text) FROM hermes_messages WHERE session_id = 'gone'") == [(12, 0)]
    with create_engine(url, poolclass=NullPool).connect() as connection:
        context = MigrationContext.configure(connection, opts={"version_table": "hermes_orm_version"})
        assert [change for change in compare_metadata(context, WarehouseBase.metadata) if "add" in change[0]] == []
