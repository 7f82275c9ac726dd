"""The warehouse's models: relationships that stay inside an origin, times as on a snapshot, and the view."""

from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import NullPool, create_engine, func, select
from sqlalchemy.orm import Session, joinedload, lazyload, selectinload

from hermes_orm import warehouse
from hermes_orm.warehouse import (
    WarehouseMessage,
    WarehouseOrigin,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseTurn,
    WarehouseUsage,
)

from ...support import calls, message, session
from ..support import noon, query, sync_file, turn


@pytest.fixture
def filled(db, url):
    """The same three sessions under two origins."""
    for origin in ("a", "b"):
        warehouse.sync(db, url, origin=origin, content=True)
    return url


def test_relationships_stay_inside_one_origin(filled):
    with warehouse.open(filled) as opened, opened.orm() as orm:
        chat = orm.get(WarehouseSession, ("b", "chat"))
        (helper,), (asked,), (call,) = chat.children, chat.turns, chat.tool_calls
        assert (helper.origin, helper.id, helper.parent, chat.parent) == ("b", "helper", chat, None)
        assert [row.total_tokens for row in chat.usage] == [1500, 400]
        assert [row.author for row in chat.messages] == ["person", "model", "tool", "model"]
        assert (asked.request.text, asked.reply.text) == ("When is high tide?", "At five past two.")
        assert (asked.tool_calls, call.turn, asked.duration, call.duration) == ([call], asked, 30, 10)
        assert {row.session for row in (asked, call, *chat.usage, *chat.messages)} == {chat}
        origin = chat.synced_from
        assert (origin.version, origin.last_active) == (22, datetime(2026, 6, 2, 6, 0, 5, tzinfo=UTC))
        assert (origin.sessions[:2], origin.last_sync.tzinfo) == ([chat, helper], UTC)
        for link in (WarehouseTurn.session, WarehouseTurn.request, WarehouseTurn.tool_calls):
            assert orm.scalar(select(func.count()).select_from(WarehouseTurn).join(link)) == 4
            assert len(orm.scalars(select(WarehouseTurn).options(selectinload(link))).all()) == 4
        failing = WarehouseSession.tool_calls.any(WarehouseToolCall.failed)
        assert orm.scalars(select(WarehouseSession.id).where(failing)).all() == ["helper"] * 2
        spent = select(func.sum(WarehouseUsage.total_tokens)).select_from(WarehouseOrigin)
        assert orm.scalar(spent.join(WarehouseOrigin.sessions).join(WarehouseSession.usage)) == 4500


def test_times_behave_as_on_a_snapshot_also_on_a_plain_engine(filled, local_zone):
    chat, sent = WarehouseSession, WarehouseMessage.sent
    with warehouse.open(filled) as opened:
        for engine in (opened.engine, create_engine(filled, poolclass=NullPool)):
            with Session(engine) as orm:
                ids = select(chat.id).where(chat.origin == "a").order_by(chat.id)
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
        assert len(query(filled, ids.where(chat.started == date(2026, 6, 1)))) == 3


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


def test_turns_keep_to_their_conversation_when_a_new_file_uses_the_same_message_ids(build, url):
    unfinished = turn("first", "one", noon(1)) + message("first", "user", "Go on", timestamp=noon(2))
    rest = message("second", "assistant", "", tool_calls=calls(("two", "ls")), timestamp=noon(2) + 9)
    rest += message("second", "assistant", "Done", timestamp=noon(2) + 20)
    first = session("first", end_reason="compression") + session("second", parent_session_id="first")
    sync_file(build(first + unfinished + rest), url, content=True)
    sync_file(build(session("new") + turn("new", "three", noon(3)) + turn("new", "four", noon(4))), url, content=True)
    turns = select(WarehouseTurn).order_by(WarehouseTurn.started)
    for loading in (lazyload, selectinload, joinedload):
        links = WarehouseTurn.request, WarehouseTurn.reply, WarehouseTurn.tool_calls
        with warehouse.open(url) as opened, opened.orm() as orm:
            found = orm.scalars(turns.options(*map(loading, links))).unique().all()
            assert [(t.request.text, t.reply.text, [call.call_id for call in t.tool_calls]) for t in found] == [
                ("Ask one", "Answer one", ["one"]),
                ("Go on", "Done", ["two"]),
                ("Ask three", "Answer three", ["three"]),
                ("Ask four", "Answer four", ["four"]),
            ]
            assert [t.tool_calls[0].turn for t in found] == found
