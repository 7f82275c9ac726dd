"""The archive behind a URL and in a service: one instant, later syncs, errors, and what is left behind."""

import asyncio
import os
import shutil
import time

import pandas
import pytest
from sqlalchemy import create_engine, func, select, text
from sqlalchemy.exc import DBAPIError
from sqlalchemy.ext.asyncio import create_async_engine

import hermes_orm
from hermes_orm import HermesError, HermesSession, Message, ToolCall, Turn, Usage, queries, warehouse

from ...support import column, message, rows, session, write_database
from ..support import carried_over, continued, edit, noon, sync_file, turn

TOKENS, MESSAGES = select(func.sum(Usage.total_tokens)), select(func.count(Message.id))
TEXTS = select(Message.text).where(Message.role == "user").order_by(Message.sent)


@pytest.fixture
def synced(file):
    sync_file(file, None, content=True)
    return file


@pytest.mark.slow
def test_pandas_reads_the_url(synced):
    synced.unlink()
    address = "hermes://?archive=true&origins=host/default"
    assert pandas.read_sql("SELECT * FROM hermes_spend", address).groupby("day").total_tokens.sum().tolist() == [10, 20]
    assert pandas.read_sql_table("messages", address, schema="main")["content"].tolist().count("Ask peas") == 1
    hermes_orm.remove_copies()


@pytest.mark.slow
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


@pytest.mark.slow
def test_max_age_takes_a_new_snapshot_only_after_a_sync(file, sqlite):
    sync_file(file, sqlite)
    time.sleep(0.15)  # The times of a file that was written just now cannot prove that it is unchanged.
    with hermes_orm.open(warehouse=sqlite, origins=["host/default"], max_age=0) as db:
        taken = db.taken
        assert (column(db, TOKENS), db.taken) == ([30], taken)
        sync_file(file, sqlite, "another")
        assert column(db, TOKENS) == [30]
        edit(file, turn("new", "kale", noon(3), 5))
        sync_file(file, sqlite)
        assert (column(db, TOKENS), column(db, MESSAGES)) == ([35], [12])


@pytest.mark.slow
def test_every_profile_is_looked_for_again(file, home):
    shutil.copytree(file.parent, home)
    with hermes_orm.open(profile="*", max_age=0) as db:
        assert column(db, TOKENS) == [30]
        write_database(home / "profiles/work/state.db", session("w", input_tokens=5))
        assert column(db, TOKENS) == [35]
        assert column(db, TEXTS) == ["Ask peas", "Ask beans"]


@pytest.mark.slow
def test_what_is_read_after_a_sync_is_still_of_the_first_instant(file, sqlite):
    sync_file(file, sqlite, content=True)
    with hermes_orm.open(warehouse=sqlite) as db:
        edit(file, turn("new", "kale", noon(3), 5) + session("newer") + turn("newer", "leek", noon(4), 1))
        edit(file, turn("old", "okra", noon(5), 5))
        sync_file(file, sqlite, content=True)
        assert (column(db, TOKENS), column(db, MESSAGES), column(db, TEXTS)) == ([30], [8], ["Ask peas", "Ask beans"])
        assert column(db, select(ToolCall.result).order_by(ToolCall.called)) == ["Result peas", "Result beans"]
        db.refresh()
        assert column(db, MESSAGES) == [20]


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
@pytest.mark.slow
def test_an_old_session_that_goes_on_is_read_as_it_was(file, sqlite, change):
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
    ("change", "remaining"),
    [
        ("DELETE FROM messages WHERE content = 'Answer peas';", 7),
        ("DELETE FROM messages WHERE session_id = 'old'; DELETE FROM sessions WHERE id = 'old';", 4),
    ],
)
@pytest.mark.slow
def test_rows_that_a_later_sync_removes_are_read_until_a_refresh(synced, change, remaining):
    with hermes_orm.open(archive=True) as db:
        edit(synced, change)
        sync_file(synced, None, mirror=True)
        assert column(db, MESSAGES) == [8]
        db.refresh()
        assert column(db, MESSAGES) == [remaining]


@pytest.mark.slow
def test_what_is_forgotten_later_is_read_until_a_refresh(synced):
    with hermes_orm.open(archive=True) as db:
        warehouse.forget(session="old")
        assert column(db, TEXTS) == ["Ask peas", "Ask beans"]
        db.refresh()
        assert "Ask peas" not in column(db, TEXTS)


@pytest.mark.posix
@pytest.mark.slow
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
@pytest.mark.slow
def test_arguments_that_cannot_work_get_a_remedy(synced, arguments, remedy):
    with pytest.raises(HermesError, match=remedy):
        hermes_orm.open(**arguments)


@pytest.mark.slow
def test_what_is_not_there_gets_a_remedy(file, archive):
    with pytest.raises(FileNotFoundError, match=r"no archive .* Run `hermes-orm sync`"):
        create_engine("hermes://?archive=true")
    assert not archive.parent.exists()
    with pytest.raises(FileNotFoundError, match="No Hermes database found"):
        hermes_orm.open(profile="*")
    with pytest.raises(HermesError, match="is a file"):
        hermes_orm.open(file, profile="*")


@pytest.mark.slow
def test_a_profile_that_cannot_be_read_is_not_left_out(file, home):
    shutil.copytree(file.parent, home)
    write_database(home / "profiles/work/state.db").write_text("destroyed")
    with pytest.raises(hermes_orm.ErrNotHermes, match="work"):
        hermes_orm.open(profile="*")


@pytest.mark.slow
def test_drift_is_checked_in_every_profile(file, home):
    shutil.copytree(file.parent, home)
    write_database(home / "profiles/work/state.db", "ALTER TABLE sessions RENAME title TO headline;")
    with hermes_orm.open(profile="*") as db:
        for statements in (None, [select(HermesSession.title)]):
            report = hermes_orm.check_drift(db, statements=statements)
            assert not report.ok
            assert report.changes[0].message.startswith("Profile work: Column sessions.title is gone.")
        assert db.missing(select(HermesSession.title)) == ["sessions.title"]


@pytest.mark.slow
def test_a_snapshot_of_several_origins_cannot_be_synced(synced, sqlite):
    with hermes_orm.open(archive=True) as db, pytest.raises(HermesError, match="one profile"):
        warehouse.sync(db, sqlite, origin="copy")


def test_an_error_does_not_quote_a_cell(build, sqlite):
    sync_file(build(session("s") + message("s", "user", "confidential")), sqlite, content=True)
    with hermes_orm.open(warehouse=sqlite) as db, pytest.raises(DBAPIError, match="not shown") as caught:
        rows(db, text("SELECT json_extract('{}', text) FROM hermes_messages"))
    assert "confidential" not in f"{caught.value} {caught.value.orig}"


@pytest.mark.slow
def test_an_error_is_neither_an_earlier_one_nor_ctrl_c(synced):
    with hermes_orm.open(archive=True) as db, db.engine.connect() as connection:
        for statement, error in (("SELECT * FROM nowhere", "no such table"), ("SELECT 'a' REGEXP '('", "user-defined")):
            with pytest.raises(HermesError, match="not ISO 8601"):
                connection.connection.executescript("SELECT hermes_utc('x')")
            with pytest.raises(DBAPIError, match=error):
                connection.exec_driver_sql(statement)
