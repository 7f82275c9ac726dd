"""What a warehouse has not kept is an error or a warning, and never a silent NULL."""

import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event, func, select, text
from sqlalchemy.orm import aliased, selectinload

import hermes_orm
from hermes_orm import (
    AsyncDelegation,
    Conversation,
    HermesError,
    HermesSession,
    Message,
    ToolCall,
    Turn,
    Usage,
    queries,
)

from ...support import column, fixture_sql, rows, session
from ..support import noon, sync_file, turn

REQUEST = aliased(Message)
NAMING_TEXT = {
    "a column": select(ToolCall.arguments),
    "a group": select(func.count()).select_from(ToolCall).group_by(ToolCall.name, ToolCall.arguments),
    "a condition on a whole model": select(ToolCall).where(ToolCall.result.like("%x%")),
    "a derived attribute": select(ToolCall.args["path"]),
    "an alias": select(REQUEST.text).select_from(Turn).join(REQUEST, Turn.request),
    "a subquery": select(select(Message).subquery().c.content),
    "a builder": queries.search("peas"),
    "a title": select(HermesSession.title),
    "a conversation's title": select(Conversation.id).where(Conversation.title == "peas"),
    "a prompt": select(HermesSession.prompt),
    "a task": select(AsyncDelegation.task),
    "a view": text("SELECT arguments FROM hermes_tool_calls"),
    "a table": text("SELECT count(*) FROM messages WHERE content LIKE '%peas%'"),
    "text in a statement": select(Message.id).where(text("content IS NULL")),
}
NAMING_NONE = [
    *map(select, (HermesSession, Conversation, Message, ToolCall, Turn, Usage, AsyncDelegation, aliased(ToolCall))),
    select(HermesSession).options(selectinload(HermesSession.messages), selectinload(HermesSession.tool_calls)),
    select(Message).where(~Message.is_summary, Message.author == "person"),
    select(func.count()).select_from(queries.history().subquery()),
    select(ToolCall.name, ToolCall.failed, ToolCall.duration).join(ToolCall.session),
    queries.tool_stats(),
    text("SELECT * FROM messages"),
    text("SELECT * FROM hermes_tool_calls"),
    text("SELECT name AS title, 'arguments' FROM hermes_tool_calls -- content"),
]


def chat(name, day):
    return session(name, started_at=noon(day), title=name) + turn(name, name, noon(day), 10)


@pytest.fixture
def without_text(build, sqlite):
    sync_file(build(chat("peas", 1), 33), sqlite, "plain")
    with hermes_orm.open(warehouse=sqlite) as db:
        yield db


def test_naming_what_no_session_has_kept_is_an_error(without_text):
    for name, statement in NAMING_TEXT.items():
        with pytest.raises(HermesError, match=r"has not kept .* for any session.*sync --content"):
            rows(without_text, statement)
        assert without_text.missing(statement), name
    with without_text.engine.connect() as connection, pytest.raises(HermesError, match=r"hermes_tool_calls.result"):
        connection.exec_driver_sql("SELECT result FROM hermes_tool_calls")


@pytest.mark.slow
def test_whole_models_load_and_say_nothing(without_text, caplog):
    with without_text.orm() as orm:
        for statement in NAMING_NONE:
            orm.execute(statement).all()
        assert [(call.name, call.arguments) for call in orm.scalars(select(ToolCall))] == [("ls", None)]
    assert (without_text.missing(queries.tool_stats()), caplog.text) == ([], "")
    assert "messages.content" in without_text.missing(select(Message))


@pytest.mark.slow
def test_loading_messages_without_text_takes_one_statement(without_text):
    statements = []
    event.listen(without_text.engine, "before_cursor_execute", lambda *it: statements.append(it[2]))
    with without_text.orm() as orm:
        assert [message.text for message in orm.scalars(select(Message))] == [None] * 4
    assert len(statements) == 1


@pytest.mark.slow
def test_the_list_of_conversations_does_without_titles(without_text, caplog):
    assert [row[:2] for row in rows(without_text, queries.conversations())] == [("peas", None)]
    assert "has not kept sessions.title for 1 of its 1 sessions" in caplog.text


@pytest.mark.slow
def test_what_only_some_sessions_lack_is_a_warning_once(build, url, caplog):
    sync_file(build(chat("peas", 1), 33), url, "plain")
    sync_file(build(chat("beans", 2), 33), url, "whole", content=True)
    results = select(ToolCall.result).order_by(ToolCall.called)
    with hermes_orm.open(warehouse=url) as db:
        assert column(db, results) == column(db, results) == [None, "Result beans"]
        assert db.missing(results) == ["hermes_tool_calls.result", "messages.content"]
    assert caplog.text.count("has not kept hermes_tool_calls.result for 1 of its 2 sessions") == 1
    with hermes_orm.open(warehouse=url, origins=["whole"]) as db:
        assert db.missing(results) == db.missing(select(HermesSession.prompt)) == []


@pytest.mark.slow
def test_text_that_is_forgotten_is_none(build, url, caplog):
    sync_file(build(chat("peas", 1) + turn("peas", "kale", noon(3))), url, content=True)
    hermes_orm.warehouse.forget(url, text_before="2026-06-02")
    with hermes_orm.open(warehouse=url) as db:
        assert column(db, select(ToolCall.result).order_by(ToolCall.called)) == [None, "Result kale"]
    assert caplog.text == ""  # It is gone on purpose, so no remedy would be right.


@pytest.mark.slow
def test_what_no_sync_keeps_is_an_error(build, sqlite):
    sync_file(build(chat("peas", 1)), sqlite, content=True)
    with hermes_orm.open(warehouse=sqlite) as db, pytest.raises(HermesError, match=r"api_content.*Hermes' own file"):
        rows(db, select(Message.api_content))


@pytest.mark.slow
def test_the_column_of_a_moved_prompt_names_the_attribute_that_has_it(build, sqlite):
    sync_file(build(session("peas", system_prompt="Be brief.")), sqlite, content=True)
    with hermes_orm.open(warehouse=sqlite) as db:
        with pytest.raises(HermesError, match=r"sessions.system_prompt.*HermesSession.prompt"):
            rows(db, select(HermesSession.system_prompt))
        assert column(db, select(HermesSession.prompt)) == ["Be brief."]


@pytest.mark.slow
def test_an_archive_given_as_hermes_file_names_the_way_to_open_it(build, archive):
    sync_file(build(chat("peas", 1)), None)
    with pytest.raises(hermes_orm.ErrNotHermes, match=r"--warehouse.*warehouse="):
        hermes_orm.open(archive)


@pytest.mark.slow
def test_what_needs_hermes_own_rows_is_an_error(build, url):
    sync_file(build(chat("peas", 1)), url, content=True)
    with hermes_orm.open(warehouse=url) as db:
        with pytest.raises(HermesError, match="warehouse"):
            rows(db, queries.context("peas"))
        with pytest.raises(HermesError, match="search"):
            rows(db, db.match("peas"))
        with pytest.raises(HermesError, match="Open Hermes' own file"):
            db.strays()


@pytest.mark.parametrize("name", ["is_summary", "is_undone"])
@pytest.mark.slow
def test_rows_outside_the_history_are_not_counted_silently_before_revision_3(name, archive, caplog):
    archive.parent.mkdir()
    with closing(sqlite3.connect(archive)) as old:
        old.executescript(fixture_sql("warehouse_2"))
    with hermes_orm.open(archive=True) as db:
        rows(db, queries.history())
        assert name not in caplog.text
        statement = select(Message.id).where(getattr(Message, name))
        rows(db, statement)
        assert f"has not kept messages.{name} for" in caplog.text
        assert f"messages.{name}" in db.missing(statement)


@pytest.mark.parametrize("revision", [1, 2])
@pytest.mark.slow
def test_sessions_that_were_pruned_before_revision_3(revision, archive, build, caplog):
    archive.parent.mkdir()
    with closing(sqlite3.connect(archive)) as old:
        old.executescript(fixture_sql(f"warehouse_{revision}"))
        (tokens,) = old.execute("SELECT sum(total_tokens) FROM hermes_usage").fetchone()
        messages = old.execute("SELECT role, coalesce(text, '') FROM hermes_messages").fetchall()
    with hermes_orm.open(archive=True) as db, db.orm() as orm:
        assert sum(found.total_tokens for found in db.sessions()) == tokens > 0
        assert sorted((it.role, it.text or "") for it in orm.scalars(queries.history())) == sorted(messages)
        for statement in select(HermesSession.cwd), queries.usage_by("project"), text("SELECT chat FROM hermes_spend"):
            with pytest.raises(HermesError, match="An earlier release did not keep it"):
                rows(db, statement)
    sync_file(build(chat("beans", 2), 33), None, "new")
    with hermes_orm.open(archive=True) as db:
        assert db.missing(queries.usage_by("project")) == ["sessions.project"]
        assert rows(db, queries.usage_by("project"))[0][7] == tokens + 10
    assert "has not kept sessions.project for" in caplog.text
