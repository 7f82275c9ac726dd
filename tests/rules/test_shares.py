"""How a row of usage is shared among replies: by the context before each, and by its own size."""

import random

import pytest
from sqlalchemy import select

from hermes_orm import Turn
from hermes_orm.rules.spend.counters import Spend
from hermes_orm.rules.spend.replies import Reply
from hermes_orm.rules.spend.shares import Timeline, TurnSpan, shares, turn_finder

from ..support import JUNE_1, column, session, usage
from ..talk import COMPACTED, RETIRED, SUMMARY, at

TOKENS = select(Turn.total_tokens).order_by(Turn.message_id)


def spend(prompt=0, output=0, calls=0, cost=None, task="", **seen):
    return Spend("m", "", task, [calls, prompt, output, 0, 0, 0], cost, "estimated", **seen)


def exchange(second, letter, tokens, **marks):
    """A request of so many tokens, at 3.5 characters each, and an answer that is empty."""
    request = at(second, "user", letter * (tokens * 7 // 2), **marks)
    return request + at(second + 5, "assistant", "", finish_reason="stop", **marks)


def test_prompts_go_by_context_output_by_size_and_cost_by_both():
    timeline = Timeline([Reply(10, 700, 30), Reply(20, 2800, 10)])  # Contexts of 200 and 800 tokens.
    found = shares(spend(5000, 1000, 2, cost=6.0), timeline)
    assert [(share.time, *share.counters[:3]) for share in found] == [(10, 1, 2200, 750), (20, 1, 2800, 250)]
    assert [share.cost for share in found] == pytest.approx([2.95, 3.05])


def test_what_was_gained_goes_only_to_later_replies():
    timeline = Timeline([Reply(10, 0, 1), Reply(20, 700, 1), Reply(30, 2800, 1)])
    gain = spend(5000, first_seen=10, last_seen=30)
    assert [(share.time, share.total_tokens) for share in shares(gain, timeline, after=10)] == [(20, 2200), (30, 2800)]
    assert [share.time for share in shares(gain._replace(last_seen=35), timeline, after=30)] == [35]
    assert [(share.time, share.total_tokens) for share in shares(gain, timeline, after=30)] == [(None, 5000)]


@pytest.mark.parametrize("seed", range(20))
def test_shares_add_up_and_quarters_are_sums_of_exact_ones(seed):
    chance = random.Random(seed)
    times = sorted(chance.uniform(1, 4000) for _ in range(chance.randrange(1, 30)))
    timeline = Timeline([Reply(time, chance.randrange(10**6), chance.randrange(999)) for time in times])
    whole = Spend("m", "", "", [chance.randrange(10 ** chance.randrange(1, 15)) for _ in range(6)], 7.0, "actual")
    exact, quarters = shares(whole, timeline), shares(whole, timeline, exact=False)
    assert list(map(sum, zip(*(share.counters for share in exact), strict=True))) == whole.counters
    assert sum(share.cost for share in exact) == pytest.approx(7.0)
    for quarter in quarters:
        assert quarter.total_tokens == sum(s.total_tokens for s in exact if s.time // 900 == quarter.time // 900)


def test_each_turn_pays_for_all_that_came_before_it(opened):
    script = exchange(0, "a", 1000) + exchange(10, "b", 4000) + exchange(20, "c", 2000)
    assert column(opened(session("a", input_tokens=19_000) + script), TOKENS) == [3000, 7000, 9000]


def test_a_result_is_part_of_the_context(opened):
    script = exchange(0, "a", 1000) + at(6, "tool", "r" * 14_000) + exchange(10, "b", 1000)
    assert column(opened(session("a", input_tokens=11_000) + script), TOKENS) == [3000, 8000]


def test_an_undone_turn_leaves_the_context(opened):
    script = exchange(0, "a", 1000) + exchange(10, "b", 4000, **RETIRED) + exchange(20, "c", 2000)
    assert column(opened(session("a", input_tokens=15_000) + script), TOKENS) == [3000, 7000, 5000]


def test_a_compaction_starts_the_context_anew_and_its_call_is_at_its_summary(opened):
    before = exchange(0, "a", 1000, **COMPACTED) + exchange(10, "b", 9000, **COMPACTED)
    after = at(18, "user", SUMMARY.ljust(700, "s")) + exchange(20, "c", 800)
    side = usage("a", "side", task="compression", input_tokens=50)
    db = opened(session("a", input_tokens=18_000) + before + after + side)
    assert column(db, TOKENS) == [3000, 12_050, 3000]


def test_the_summary_that_opens_a_continuation_was_paid_for_by_its_parent(opened):
    parent = session("a", end_reason="compression", ended_at=JUNE_1 + 18) + exchange(0, "a", 2) + exchange(10, "b", 2)
    child = session("b", parent_session_id="a", started_at=JUNE_1 + 18) + at(18, "user", SUMMARY, chat="b")
    db = opened(parent + child + exchange(20, "c", 2, chat="b") + usage("a", "m", task="compression", input_tokens=50))
    assert column(db, TOKENS) == [0, 50, 0]


def test_a_cut_off_reply_has_no_usage_of_its_own(opened):
    cut = at(0, "user", "one") + at(1, "assistant", "Half", finish_reason="length") + at(2, "user", "[System: Go on.]")
    script = cut + at(3, "assistant", "way", finish_reason="stop") + exchange(10, "b", 2)
    assert column(opened(session("a", input_tokens=100) + script), TOKENS) == [50, 50]


def test_a_last_reply_stays_in_its_turn_when_the_turns_end_was_rounded_down():
    turn_at = turn_finder([TurnSpan("first", 10.0, 20.0), TurnSpan("waiting", 15.0, 30.0)])
    assert [turn_at(20.0000004), turn_at(20.001)] == ["first", "waiting"]
