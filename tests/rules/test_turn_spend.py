"""A turn's tokens and cost: the shares of usage that fall in it."""

import pytest
from sqlalchemy import select, text

from hermes_orm import Turn

from ..support import JUNE_1, rows, session, usage
from ..talk import at, batch, talk

SPENT = select(Turn.total_tokens, Turn.cost_usd).order_by(Turn.message_id)
# Three replies in the first turn, and one in the second. With few tokens, the weights round to equal shares.
TWO_TURNS = talk("a", "u:one call:c1 result:c1 call:c2 result:c2 a:done u:two a:again", 0)


def test_usage_goes_to_turns_by_their_replies(opened):
    db = opened(session("a", input_tokens=4, estimated_cost_usd=0.5) + TWO_TURNS)
    expected = [(3, 0.375), (1, 0.125)]
    assert rows(db, SPENT) == expected
    assert [row[-4:] for row in rows(db, text("SELECT * FROM hermes_turns ORDER BY message_id"))] == [
        (*spent, None, "default")
        for spent in expected  # The view gained ``skill`` and ``origin`` at its end.
    ]
    assert [row[-2:] for row in rows(db, select(Turn).order_by(Turn.message_id))] == expected
    with db.orm() as orm:
        turns = orm.scalars(select(Turn).order_by(Turn.cost_usd)).all()
    assert [(turn.total_tokens, turn.cost_usd) for turn in turns] == expected[::-1]


def test_each_model_and_side_task_falls_in_its_own_turn(opened):
    def row(model, tokens, first, last, **more):
        return usage("a", model, input_tokens=tokens, first_seen=JUNE_1 + first, last_seen=JUNE_1 + last, **more)

    db = opened(
        session("a")
        + TWO_TURNS
        + row("paid", 90, 10, 50, estimated_cost_usd=0.25)
        + row("paid", 5, 55, 55, task="title_generation", api_call_count=1, estimated_cost_usd=0.5)
        + row("unpriced", 700, 70, 70)
    )
    assert rows(db, SPENT) == [(95, 0.75), (700, None)]


def test_a_turn_goes_on_in_a_continuation_and_leaves_out_its_subagents(opened):
    db = opened(
        session("a", input_tokens=10, end_reason="compression", ended_at=JUNE_1 + 25)
        + talk("a", "u:one call:c1 result:c1", 0)
        + session("b", parent_session_id="a", started_at=JUNE_1 + 25, input_tokens=200)
        + batch("b", "summary:", 25)
        + talk("b", "a:done u:two a:again", 40)
        + session("helper", parent_session_id="a", source="subagent", started_at=JUNE_1 + 11, input_tokens=3000)
        + talk("helper", "u:goal a:found", 12, pace=2)
    )
    assert rows(db, SPENT) == [(110, None), (100, None), (3000, None)]


def test_a_request_that_waited_takes_nothing_from_the_turn_before_it(opened):
    script = talk("a", "u:one call:c1 result:c1 a:done", 0) + at(15, "user", "two") + at(45, "assistant", "again")
    assert rows(opened(session("a", input_tokens=30) + script), SPENT) == [(20, None), (10, None)]


def test_what_was_spent_before_any_request_is_in_no_turn(opened):
    db = opened(session("a", input_tokens=10, estimated_cost_usd=1.0) + talk("a", "a:hello u:unanswered", 0))
    assert rows(db, SPENT) == [(0, None)]


def test_a_price_list_reaches_turns(opened):
    script = session("a", model="m", input_tokens=4, estimated_cost_usd=100.0) + TWO_TURNS
    db = opened(script, prices=[{"model": "m", "input": 2, "output": 1}], reprice=True)
    assert rows(db, SPENT) == [(3, pytest.approx(6e-6)), (1, pytest.approx(2e-6))]


def test_a_statement_without_them_does_not_have_them_worked_out(opened):
    db = opened(session("a", input_tokens=4) + TWO_TURNS)
    with db.engine.connect() as connection:

        def has_them():
            return any("turn_spend" in row.name for row in connection.exec_driver_sql("PRAGMA database_list"))

        connection.execute(select(Turn.duration, Turn.failure_count)).all()
        assert not has_them()
        connection.execute(SPENT).all()
        assert has_them()
