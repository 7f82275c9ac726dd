"""The warehouse's models: relationships that stay inside an origin, times as on a snapshot, and the view."""

from datetime import UTC, date, datetime, timedelta

import pytest
from sqlalchemy import NullPool, create_engine, func, select
from sqlalchemy.orm import Session, selectinload

from hermes_orm import warehouse
from hermes_orm.warehouse import (
    WarehouseMessage,
    WarehouseOrigin,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseTurn,
    WarehouseUsage,
)

from .support import query


@pytest.fixture
def filled(db, url):
    """The same three sessions under two origins."""
    for origin in ("a", "b"):
        warehouse.sync(db, url, origin=origin, content=True)
    return url


def test_relationships_stay_inside_one_origin(filled):
    with warehouse.open(filled) as opened, opened.orm() as orm:
        chat = orm.get(WarehouseSession, ("b", "chat"))
        (helper,), (turn,), (call,) = chat.children, chat.turns, chat.tool_calls
        assert (helper.origin, helper.id, helper.parent, chat.parent) == ("b", "helper", chat, None)
        assert [row.total_tokens for row in chat.usage] == [1500, 400]
        assert [row.author for row in chat.messages] == ["person", "model", "tool", "model"]
        assert (turn.request.text, turn.reply.text) == ("When is high tide?", "At five past two.")
        assert (turn.tool_calls, call.turn, turn.duration, call.duration) == ([call], turn, 30, 10)
        assert {row.session for row in (turn, call, *chat.usage, *chat.messages)} == {chat}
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
