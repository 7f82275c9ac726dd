"""The archive behind a URL and in a service: one instant, later syncs, errors, and what is left behind."""

import asyncio
import os
import shutil

import pandas
import pytest
from hermes_orm.unpacking import visits
from hermes_orm.unpacking.staging import Staging
from sqlalchemy import NullPool, create_engine, event, func, make_url, select, text
from sqlalchemy.ext.asyncio import create_async_engine

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, ToolCall, Turn, Usage, queries, warehouse
from hermes_orm.warehouse import WarehouseUsage

from ...postgres import PASSWORD
from ...support import column, rows, session, write_database
from ..support import carried_over, continued, edit, noon, query, sync_file, turn

TOKENS, MESSAGES = select(func.sum(Usage.total_tokens)), select(func.count(Message.id))
TEXTS = select(Message.text).where(Message.role == "user").order_by(Message.sent)


@pytest.fixture
def file(build):
    """An old session and a newer one, of one turn each."""
    script = session("old", started_at=noon(1)) + turn("old", "peas", noon(1), 10)
    return build(script + session("new", started_at=noon(2)) + turn("new", "beans", noon(2), 20))


@pytest.fixture
def synced(file):
    sync_file(file, None, content=True)
    return file


@pytest.fixture
def only_the_latest(monkeypatch):
    """As in a large warehouse, the messages of the old session are left for a later visit."""
    monkeypatch.setattr(visits, "LATEST_MESSAGES", 1)


def test_pandas_reads_the_url(synced):
    synced.unlink()
    address = "hermes://?archive=true&origins=host/default"
    assert pandas.read_sql("SELECT * FROM hermes_spend ORDER BY day", address)["total_tokens"].tolist() == [10, 20]
    assert pandas.read_sql_table("messages", address, schema="main")["content"].tolist().count("Ask peas") == 1
    hermes_orm.remove_copies()


def test_an_async_engine_follows_later_syncs(synced):
    async def read():
        engine, found = create_async_engine("hermes+aiosqlite://?archive=true&max_age=0"), []
        for word in ("kale", "leek"):
            async with engine.connect() as connection:
                found.append((await connection.scalar(TOKENS), (await connection.scalars(TEXTS)).all()[-1]))
            edit(synced, turn("new", word, noon(3), 5))
            sync_file(synced, None)
        await engine.dispose()
        return found

    assert asyncio.run(read()) == [(30, "Ask beans"), (35, "Ask kale")]
    hermes_orm.remove_copies()


def test_max_age_unpacks_only_after_a_sync_that_changed_one_of_its_origins(file, url):
    sync_file(file, url)
    with hermes_orm.open(warehouse=url, origins=["host/default"], max_age=0) as db:
        taken = db.taken
        sync_file(file, url)
        sync_file(file, url, "another")
        assert (column(db, TOKENS), db.taken) == ([30], taken)
        edit(file, turn("new", "kale", noon(3), 5))
        sync_file(file, url)
        assert (column(db, TOKENS), column(db, MESSAGES)) == ([35], [12])


def test_every_profile_is_looked_for_again(file, home):
    shutil.copytree(file.parent, home)
    with hermes_orm.open(profile="*", max_age=0) as db:
        assert column(db, TOKENS) == [30]
        write_database(home / "profiles/work/state.db", session("w", input_tokens=5))
        assert column(db, TOKENS) == [35]
        assert column(db, TEXTS) == ["Ask peas", "Ask beans"]


def test_what_is_read_after_a_sync_is_still_of_the_first_instant(file, url, only_the_latest):
    sync_file(file, url, content=True)
    with hermes_orm.open(warehouse=url) as db:
        edit(file, turn("new", "kale", noon(3), 5) + session("newer") + turn("newer", "leek", noon(4), 1))
        edit(file, turn("old", "okra", noon(5), 5))
        sync_file(file, url, content=True)
        assert (column(db, TOKENS), column(db, MESSAGES), column(db, TEXTS)) == ([30], [8], ["Ask peas", "Ask beans"])
        assert column(db, select(ToolCall.result).order_by(ToolCall.called)) == ["Result peas", "Result beans"]
        db.refresh()
        assert column(db, MESSAGES) == [20]


def test_a_sync_during_the_unpacking_does_not_tear_it(file, url, monkeypatch):
    sync_file(file, url)
    take, results = Staging.take, []

    def take_and_sync(*arguments):
        take(*arguments)
        if not results:
            edit(file, turn("new", "kale", noon(3), 5))
            results.append(sync_file(file, url))

    monkeypatch.setattr(Staging, "take", take_and_sync)
    with hermes_orm.open(warehouse=url) as db:
        assert (results[0].updated, column(db, TOKENS), column(db, MESSAGES)) == (1, [30], [8])


def undone(word):
    """SQL that takes back one turn. After a compaction, Hermes marks its copy."""
    first = f"(SELECT max(id) FROM messages WHERE content = 'Ask {word}')"
    return f"UPDATE messages SET active = 0, compacted = 0 WHERE id - {first} BETWEEN 0 AND 3;"


RESUMED = turn("old", "kale", noon(3), 5)
CHANGES = {
    "resumed": RESUMED,
    "retitled": "UPDATE sessions SET title = 'Greens', archived = 1 WHERE id = 'old';",
    "undone": undone("leek"),
    "undone, and resumed": undone("leek") + undone("peas") + RESUMED,
    "compacted": RESUMED + carried_over("old", "old", noon(4)) + undone("okra"),  # Hermes leaves undone rows so.
    "continued": RESUMED + continued("old", "child", noon(4)),
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_old_session_that_goes_on_is_read_as_it_was(file, sqlite, only_the_latest, change):
    compacted = carried_over("old", "old", noon(1) + 100)
    edit(file, compacted + turn("old", "okra", noon(1) + 200) + undone("okra") + turn("old", "leek", noon(1) + 300))
    sync_file(file, sqlite, content=True)
    statements = [
        text("SELECT * FROM messages ORDER BY id"),
        *(select(*model.__table__.c).order_by(model.message_id) for model in (ToolCall, Turn)),
        select(Message.text, Message.author, Message.is_undone).order_by(Message.id),
        select(Turn.total_tokens).order_by(Turn.message_id),
        queries.conversations(),
    ]
    with hermes_orm.open(warehouse=sqlite) as early, hermes_orm.open(warehouse=sqlite) as late:
        expected = [rows(early, statement) for statement in statements]
        edit(file, CHANGES[change])
        assert sync_file(file, sqlite, content=True).updated == 1
        assert column(late, TEXTS.where(Message.is_undone)) == ["Ask okra"]
        assert [rows(late, statement) for statement in statements] == expected


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM messages WHERE content = 'Answer peas';",
        "DELETE FROM messages WHERE session_id = 'old'; DELETE FROM sessions WHERE id = 'old';",
    ],
)
def test_old_rows_that_were_removed_before_they_were_read_are_an_error(synced, only_the_latest, change):
    with hermes_orm.open(archive=True, max_age=3600) as db:
        edit(synced, change)
        sync_file(synced, None, mirror=True)
        with pytest.raises(HermesError, match=r"has changed since.*refresh\(\)"):
            rows(db, MESSAGES)
        assert column(db, MESSAGES) == [7 if "Answer" in change else 4]


def test_text_that_was_forgotten_before_it_was_read_is_an_error(synced):
    with hermes_orm.open(archive=True) as db:
        warehouse.forget(session="old")
        with pytest.raises(HermesError, match="has changed since"):
            rows(db, TEXTS)


def test_spend_reads_no_old_message_and_a_count_no_text(file, postgres, only_the_latest):
    sync_file(file, postgres, content=True)
    engine, read = create_engine(postgres, poolclass=NullPool), []
    event.listen(
        engine, "after_cursor_execute", lambda **it: read.append(f"{it['statement']} {it['parameters']}"), named=True
    )
    with hermes_orm.open(warehouse=engine) as db:
        rows(db, queries.usage_by("day").where(HermesSession.started > "2026-01-01"))
        rows(db, select(HermesSession.last_active))
        assert not [sql for sql in read if "FROM hermes_messages" in sql and "NOT IN" in sql]
        rows(db, queries.tool_stats())
        assert not [sql for sql in read if "FROM hermes_messages" in sql and "NOT IN" in sql]
        assert column(db, MESSAGES.where(Message.author == "person")) == [2]
        assert [sql for sql in read if "FROM hermes_messages" in sql and "NOT IN" in sql]
        assert not [sql for sql in read if ".text" in sql or ".arguments" in sql or "hermes_prompts.prompt" in sql]


@pytest.mark.posix
def test_a_forked_child_reads_text(synced, home):
    shutil.copytree(synced.parent, home)
    for arguments in ({"archive": True}, {"profile": "*"}):
        with hermes_orm.open(**arguments) as db:
            expected = column(db, TEXTS)
            if (child := os.fork()) == 0:
                os._exit(column(db, TEXTS) != expected)
            assert os.waitpid(child, 0)[1] == 0


def test_opening_leaves_the_archive_and_its_folder_as_they_were(synced, archive, copies):
    before = archive.read_bytes()
    with hermes_orm.open(archive=True) as db:
        rows(db, TEXTS)
        assert list(archive.parent.iterdir()) == [archive]
        with pytest.raises(hermes_orm.ErrReadOnly):
            rows(db, text("DELETE FROM messages"))
        with pytest.raises(HermesError, match=r"never written|the warehouse itself"):
            hermes_orm.export(db, TOKENS, archive)
    assert (archive.read_bytes(), copies()) == (before, [])


def reader_of(postgres):
    """The URL of a new user who may only read."""
    name = f"reader_of_{make_url(postgres).database}"
    query(postgres, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    query(postgres, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    query(postgres, f"ALTER ROLE {name} SET default_transaction_read_only = on")
    return make_url(postgres).set(username=name)


def test_select_is_enough_and_no_connection_stays(file, postgres):
    sync_file(file, postgres, content=True)
    reader = reader_of(postgres)
    with hermes_orm.open(warehouse=reader, origins=["host/default"]) as db:
        assert column(db, TEXTS) == ["Ask peas", "Ask beans"]
        busy = f"SELECT state FROM pg_stat_activity WHERE usename = '{reader.username}' AND state LIKE '%transaction%'"
        assert query(postgres, busy) == []
        assert PASSWORD not in f"{db!r} {db.engine!r} {db.engine.url.render_as_string(False)} {db.path}"


def test_it_reads_through_a_pooler(file, pooled):
    sync_file(file, pooled, content=True)
    for _ in range(2):
        with hermes_orm.open(warehouse=pooled) as db:
            assert column(db, TEXTS) == ["Ask peas", "Ask beans"]


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"archive": True, "origins": ["nobody"]}, "no origin 'nobody'. It has: host/default"),
        ({"archive": True, "origins": []}, "leave it out for all"),
        ({"origins": ["host/default"]}, "Add archive=True"),
        ({"archive": True, "profile": "work"}, "use origins"),
        ({"archive": True, "warehouse": "sqlite:///other.db"}, "Leave out archive or warehouse"),
        ({"archive": "other.db"}, "give warehouse="),
        ({"archive": True, "pad": False}, "open one profile"),
        ({"warehouse": "not a URL"}, "not a database URL"),
    ],
)
def test_arguments_that_cannot_work_get_a_remedy(synced, arguments, remedy):
    with pytest.raises(HermesError, match=remedy):
        hermes_orm.open(**arguments)


def test_what_is_not_there_gets_a_remedy(file, archive):
    with pytest.raises(FileNotFoundError, match=r"no archive .* Run `hermes-orm sync`"):
        create_engine("hermes://?archive=true")
    assert not archive.parent.exists()
    with pytest.raises(FileNotFoundError, match="No Hermes database found"):
        hermes_orm.open(profile="*")
    with pytest.raises(HermesError, match="is a file"):
        hermes_orm.open(file, profile="*")


def test_a_profile_that_cannot_be_read_is_not_left_out(file, home):
    shutil.copytree(file.parent, home)
    write_database(home / "profiles/work/state.db").write_text("destroyed")
    with pytest.raises(hermes_orm.ErrNotHermes, match="work"):
        hermes_orm.open(profile="*")


def test_drift_is_checked_in_every_profile(file, home):
    shutil.copytree(file.parent, home)
    write_database(home / "profiles/work/state.db", "ALTER TABLE sessions RENAME title TO headline;")
    with hermes_orm.open(profile="*") as db:
        for statements in (None, [select(HermesSession.title)]):
            report = hermes_orm.check_drift(db, statements=statements)
            assert not report.ok
            assert report.changes[0].message.startswith("Profile work: Column sessions.title is gone.")
        assert db.missing(select(HermesSession.title)) == ["sessions.title"]


def test_no_error_shows_a_password(postgres):
    address = make_url(postgres)
    for attempt in (
        lambda: hermes_orm.open(warehouse=postgres),  # It holds no warehouse.
        lambda: hermes_orm.open(warehouse=address.set(database="absent")),
        lambda: create_engine(f"hermes://?warehouse={postgres}"),
    ):
        with pytest.raises(HermesError) as refusal:
            attempt()
        assert PASSWORD not in f"{refusal.value} {refusal.value!r}"


def test_an_old_revision_that_may_not_be_upgraded_gets_a_remedy(postgres):
    with create_engine(postgres, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE hermes_orm_version (version_num TEXT PRIMARY KEY)")
        connection.exec_driver_sql("INSERT INTO hermes_orm_version VALUES ('2')")
    with pytest.raises(HermesError, match=r"has revision 2.*Run `hermes-orm sync`"):
        hermes_orm.open(warehouse=reader_of(postgres))


def test_a_snapshot_of_several_origins_cannot_be_synced(synced, sqlite):
    with hermes_orm.open(archive=True) as db, pytest.raises(HermesError, match="one profile"):
        warehouse.sync(db, sqlite, origin="copy")


def test_a_model_on_the_wrong_kind_of_database_is_told_the_right_way_in(file, url):
    sync_file(file, url)
    query(url, "CREATE TABLE messages (id INTEGER)")  # The owner's own.
    with warehouse.open(url) as server, server.orm() as orm:
        for statement in (MESSAGES, select(Usage), select(ToolCall.name), queries.usage_by("day")):
            with pytest.raises(HermesError, match=r"hermes_orm\.open\(\) with archive=True, warehouse=URL"):
                orm.execute(statement)
    for db in (hermes_orm.open(file), hermes_orm.open(warehouse=url)):
        for statement in (select(func.sum(WarehouseUsage.cost_usd)), warehouse.queries.tool_stats()):
            with pytest.raises(HermesError, match=r"hermes_orm\.warehouse\.open\(\)"):
                rows(db, statement)
        db.close()
