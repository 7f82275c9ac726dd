"""The models and the views on a warehouse, against the figures that are worked out in fixtures/small.sql."""

from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import NullPool, create_engine, event, func, select
from sqlalchemy.orm import Session, joinedload, lazyload, selectinload

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Turn, Usage, queries, warehouse

from ...support import calls, message, session
from ..support import noon, query, sync_file, turn


@pytest.fixture
def filled(db, url):
    """The same three sessions, sent by two origins."""
    for origin in ("a", "b"):
        warehouse.sync(db, url, origin=origin, content=True)
    return url


@pytest.mark.slow
def test_relationships_lead_to_each_row_once(filled):
    with hermes_orm.open(warehouse=filled) as db, db.orm() as orm:
        chat = orm.get(HermesSession, "chat")
        (helper,), (asked,), (call,) = chat.children, chat.turns, chat.tool_calls
        assert (helper.origin, helper.id, helper.parent, chat.parent) == ("a", "helper", chat, None)
        assert [row.total_tokens for row in chat.usage] == [1500, 400]
        assert [row.author for row in chat.messages] == ["person", "model", "tool", "model"]
        assert (asked.request.text, asked.reply.text) == ("When is high tide?", "At five past two.")
        assert (asked.tool_calls, call.turn, asked.duration, call.duration) == ([call], asked, 30, 10)
        assert {row.session for row in (asked, call, *chat.usage, *chat.messages)} == {chat}
        assert db.version == 22
        for link in (Turn.session, Turn.request, Turn.tool_calls):
            assert orm.scalar(select(func.count()).select_from(Turn).join(link)) == 2
            assert len(orm.scalars(select(Turn).options(selectinload(link))).all()) == 2
        failing = HermesSession.tool_calls.any(ToolCall.failed)
        assert orm.scalars(select(HermesSession.id).where(failing)).all() == ["helper"]
        assert orm.scalar(select(func.sum(Usage.total_tokens)).join_from(HermesSession, HermesSession.usage)) == 2250
        of_people = queries.usage_by("day", HermesSession.model).where(Usage.task == "", HermesSession.source != "cron")
        found = orm.execute(of_people.add_columns(func.sum(Usage.input_tokens)))
        assert [(row[1], row[-1]) for row in found] == [("large", 1000), ("small", 200)]


@pytest.mark.slow
def test_times_behave_as_on_a_file_also_on_the_users_own_server_engine(filled, local_zone):
    chat, sent = HermesSession, Message.sent
    ids = select(chat.id).order_by(chat.id)
    with hermes_orm.open(warehouse=filled) as db:
        engines = [db.engine, create_engine(filled, poolclass=NullPool)] if "postgres" in filled else [db.engine]
        for engine in engines:
            with Session(engine) as orm:
                for condition, expected in (
                    (chat.started == date(2026, 6, 1), ["chat", "helper"]),
                    (chat.started.between("2026-06-01 10:01", date(2026, 6, 1)), ["helper"]),
                    (chat.ended - chat.started > timedelta(minutes=1), ["chat"]),
                    (chat.duration < timedelta(minutes=1), ["helper"]),
                    (chat.started + timedelta(minutes=10) == chat.ended, ["chat"]),
                ):
                    assert orm.scalars(ids.where(condition)).all() == expected
                lengths = ids.with_only_columns(chat.ended - chat.started, chat.started + timedelta(hours=1))
                assert orm.execute(lengths).first() == (600, datetime(2026, 6, 1, 11, tzinfo=UTC))
                assert orm.scalar(select(func.max(sent) - func.min(sent))) == 71995
        local_zone("Pacific/Honolulu")
        with Session(engines[-1]) as orm:
            assert len(orm.execute(ids.where(chat.started == date(2026, 6, 1))).all()) == 3


def test_a_plain_sum_of_the_view_is_right(filled):
    spent = """
        SELECT day, owner_id, cron_job, model, sum(total_tokens), sum(cost_usd), sum(unpriced_tokens)
        FROM hermes_spend GROUP BY 1, 2, 3, 4 ORDER BY 1, 4
    """
    assert [(str(day), *rest) for day, *rest in query(filled, spent)] == [
        ("2026-06-01", "7", None, "large", 1500, 0.5, 0),
        ("2026-06-01", "7", None, "small", 700, pytest.approx(0.14), 0),
        ("2026-06-02", None, "digest", "local", 50, None, 50),
    ]


@pytest.mark.slow
def test_turns_keep_to_their_conversation_when_a_new_file_uses_the_same_message_ids(build, url):
    unfinished = turn("first", "one", noon(1)) + message("first", "user", "Go on", timestamp=noon(2))
    rest = message("second", "assistant", "", tool_calls=calls(("two", "ls")), timestamp=noon(2) + 9)
    rest += message("second", "assistant", "Done", timestamp=noon(2) + 20)
    first = session("first", end_reason="compression") + session("second", parent_session_id="first")
    sync_file(build(first + unfinished + rest), url, content=True)
    sync_file(build(session("new") + turn("new", "three", noon(3)) + turn("new", "four", noon(4))), url, content=True)
    turns = select(Turn).order_by(Turn.started)
    for loading in (lazyload, selectinload, joinedload):
        links = Turn.request, Turn.reply, Turn.tool_calls
        with hermes_orm.open(warehouse=url) as db, db.orm() as orm:
            found = orm.scalars(turns.options(*map(loading, links))).unique().all()
            assert [(t.request.text, t.reply.text, [call.call_id for call in t.tool_calls]) for t in found] == [
                ("Ask one", "Answer one", ["one"]),
                ("Go on", "Done", ["two"]),
                ("Ask three", "Answer three", ["three"]),
                ("Ask four", "Answer four", ["four"]),
            ]
            assert [t.tool_calls[0].turn for t in found] == found


@pytest.mark.slow
def test_senders_and_undone_rows_load_in_few_statements_and_outlast_their_session(build, url):
    script = ""
    for number in range(6):
        key = f"thread {number}"
        script += session(key, source="slack", chat_type="group", thread_id="t")
        script += message(key, "user", "[Ann] Hello") + message(key, "user", f"[Bo {number}] Hi")
        script += message(key, "user", "[Ann] Never mind", active=0)
    sync_file(build(script), url, content=True)
    statements = []
    with hermes_orm.open(warehouse=url) as db, db.orm() as orm:
        event.listen(orm.connection(), "before_cursor_execute", lambda *call: statements.append(call[2]))
        found = orm.scalars(select(Message).order_by(Message.session_id, Message.id)).all()
    assert [(row.sender, row.text, row.is_undone) for row in found[-3:]] == [
        ("Ann", "Hello", False),
        ("Bo 5", "Hi", False),
        ("Ann", "Never mind", True),
    ]
    assert len(statements) <= 1 + 2 * 6
