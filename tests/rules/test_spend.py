"""Each token is counted once, and an unknown cost is not zero."""

import pytest
from sqlalchemy import func, select

from hermes_orm import Conversation, HermesSession, Usage, queries

from ..support import column, rows, session, usage

TOTAL = select(func.sum(Usage.total_tokens))


def test_main_loop_rows_repeat_the_counters_and_side_tasks_add_to_them(opened):
    db = opened(
        session("a", input_tokens=1000)
        + usage("a", "m", input_tokens=1000)
        + usage("a", "m", task="compression", input_tokens=400)
    )
    assert column(db, TOTAL) == [db.sessions()[0].total_tokens] == [1400]


def test_counters_without_a_main_loop_row_still_count(opened):
    db = opened(session("a", model="m", input_tokens=20000) + usage("a", "aux", task="vision", input_tokens=50))
    found = rows(db, select(Usage.model, Usage.total_tokens, Usage.from_counters).order_by(Usage.model))
    assert found == [("aux", 50, False), ("m", 20000, True)]


def test_two_models_split_one_session(opened):
    db = opened(session("a", input_tokens=30) + usage("a", "x", input_tokens=10) + usage("a", "y", input_tokens=20))
    assert rows(db, select(Usage.model, Usage.total_tokens)) == [("x", 10), ("y", 20)]
    assert rows(db, select(func.count(), func.sum(HermesSession.total_tokens))) == [(1, 30)]


def test_a_remainder_that_looks_like_its_main_loop_row_is_another_row(opened):
    db = opened(
        session("a", model="m", input_tokens=20, estimated_cost_usd=2.0)
        + usage("a", "m", input_tokens=10, estimated_cost_usd=1.0)
    )
    assert [(row.input_tokens, row.cost_usd) for row in db.sessions()[0].usage] == [(10, 1.0), (10, 1.0)]


def test_float_rounding_makes_no_remainder(opened):
    db = opened(session("a", estimated_cost_usd=0.1 + 0.2) + usage("a", "m", estimated_cost_usd=0.3))
    assert column(db, select(Usage.cost_usd)) == [0.3]


def test_reasoning_is_part_of_the_output(opened):
    db = opened(session("a", output_tokens=100, reasoning_tokens=40, cache_read_tokens=5000, input_tokens=10))
    assert column(db, TOTAL) == [5110]


@pytest.mark.parametrize("split", [False, True], ids=["counters", "usage-row"])
@pytest.mark.parametrize(
    ("stored", "cost", "basis"),
    [
        ({"estimated_cost_usd": 0.0, "cost_status": "unknown"}, None, "unknown"),
        ({"estimated_cost_usd": 0.0}, None, "unknown"),
        ({"estimated_cost_usd": 0.0, "cost_status": "included"}, 0, "included"),
        ({"billing_mode": "subscription_included"}, 0, "included"),
        ({"estimated_cost_usd": 0.25, "actual_cost_usd": 0}, 0.25, "estimated"),
        ({"estimated_cost_usd": 0.25, "cost_status": "unknown"}, 0.25, "estimated"),
        ({"estimated_cost_usd": 0.25, "actual_cost_usd": 0.5}, 0.5, "actual"),
    ],
)
def test_cost(opened, split, stored, cost, basis):
    db = opened(session("a", input_tokens=9, **stored) + (usage("a", "m", input_tokens=9, **stored) if split else ""))
    with db.orm() as orm:
        total = orm.execute(queries.usage_by()).one()
    assert rows(db, select(Usage.cost_usd, Usage.cost_basis)) == [(cost, basis)]
    assert (db.sessions()[0].cost_usd, total.cost_usd, total.unpriced_tokens) == (cost, cost, 9 * (cost is None))


@pytest.mark.parametrize("garbage", ["many", "12abc", float("inf"), -5, b"\x01", 2**63 - 1])
def test_an_unreadable_counter_leaves_the_other_figures(opened, garbage):
    db = opened(session("a", input_tokens=garbage, output_tokens=7, started_at="soon") + session("b", input_tokens=1))
    assert column(db, TOTAL) == [8]
    assert [stray.key for stray in db.strays()] == ["a"]


def test_own_cost_and_whole_task_cost(opened):
    db = opened(
        session("boss", estimated_cost_usd=1.0)
        + session("one", parent_session_id="boss", source="subagent", estimated_cost_usd=2.0)
        + session("two", parent_session_id="boss", source="subagent", estimated_cost_usd=4.0, end_reason="compression")
        + session("two-b", parent_session_id="two", source="subagent", estimated_cost_usd=8.0)
        + session("fork", parent_session_id="boss", model_config='{"_branched_from": "boss"}', estimated_cost_usd=16.0)
    )
    with db.orm() as orm:
        found = {row.id: (row.cost_usd, row.task_cost_usd) for row in orm.execute(queries.conversations())}
    assert found == {"boss": (1, 15), "one": (2, 2), "two": (12, 12), "fork": (16, 16)}
    assert column(db, select(func.sum(HermesSession.cost_usd))) == [31]


def test_a_subagents_cost_counts_at_every_level_above_it(opened):
    db = opened(
        session("boss", end_reason="compression")
        + session("boss-b", parent_session_id="boss")
        + session("middle", parent_session_id="boss-b", source="subagent")
        + session("left", parent_session_id="middle", source="subagent", estimated_cost_usd=2.0)
        + session("right", parent_session_id="middle", source="subagent", estimated_cost_usd=2.0)
        + session("unpriced")
    )
    found = dict(rows(db, select(Conversation.id, Conversation.task_cost_usd)))
    assert found == {"boss": 4, "middle": 4, "left": 2, "right": 2, "unpriced": None}
