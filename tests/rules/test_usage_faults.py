"""Usage that Hermes stored wrongly, or in the wrong place."""

import pytest
from sqlalchemy import select

from hermes_orm import Usage

from ..support import DAY, JUNE_1, calls, column, rows, session, usage
from ..talk import at

CODEX_CALL = {"tool_calls": calls(("codex_exec_7", "exec_command"))}
OLD_TABLE = "CREATE TABLE session_model_usage_v21 (session_id, model, input_tokens, output_tokens, estimated_cost_usd);"
SPEND = select(Usage.model, Usage.total_tokens, Usage.cost_usd).order_by(Usage.model, Usage.total_tokens)


@pytest.mark.parametrize(
    ("provider", "stored", "reply", "expected"),
    [
        pytest.param("openai-codex", 800, {}, 200, id="no-calls"),
        pytest.param("openai", 800, CODEX_CALL, 200, id="by-its-calls"),
        pytest.param("openai-codex", 800, {"message_uid": "ab" * 16}, 200, id="upgraded-since"),
        pytest.param("openai-codex", 800, {"message_uid": "000000000000400080000000000000ff"}, 800, id="after-the-fix"),
        pytest.param("openai-codex", 200, CODEX_CALL, 200, id="already-subtracted"),
        pytest.param("openai-codex", 800, {"finish_reason": "stop"}, 800, id="own-loop"),
        pytest.param("openai", 800, {}, 800, id="nothing-tells"),
    ],
)
def test_cached_tokens_count_once_under_the_codex_runtime(opened, provider, stored, reply, expected):
    counters = {"billing_provider": provider, "input_tokens": stored, "cache_read_tokens": 600}
    script = session("a", **counters) + usage("a", "m", **counters) + at(5, "assistant", "Done.", **reply)
    assert rows(opened(script, 31), select(Usage.input_tokens, Usage.cache_read_tokens)) == [(expected, 600)]


def test_only_the_model_that_ran_under_the_codex_runtime_is_corrected(opened):
    def row(model, second):
        seen = dict.fromkeys(("first_seen", "last_seen"), JUNE_1 + second)
        return usage("a", model, input_tokens=800, cache_read_tokens=600, **seen)

    replies = at(5, "assistant", "One.", finish_reason="stop") + at(DAY, "assistant", "", **CODEX_CALL)
    db = opened(session("a") + row("loop", 5) + row("runtime", DAY) + replies)
    assert column(db, select(Usage.input_tokens).order_by(Usage.model)) == [800, 200]


def test_rows_that_a_broken_upgrade_left_behind_still_split_their_session(opened):
    old = "INSERT INTO session_model_usage_v21 VALUES ('a', 'big', 70, 0, 7.0 / 10), ('gone', 'big', 5, 0, 0);"
    new = usage("a", "big", input_tokens=20, estimated_cost_usd=0.2)
    db = opened(session("a", model="small", input_tokens=100, estimated_cost_usd=1.0) + OLD_TABLE + old + new)
    assert rows(db, SPEND) == [("big", 20, 0.2), ("big", 70, 0.7), ("small", 10, pytest.approx(0.1))]


def test_rows_that_the_upgrade_did_copy_count_once(opened):
    old = "INSERT INTO session_model_usage_v21 VALUES ('a', 'big', 70, 0, 0);"
    db = opened(session("a", input_tokens=70) + OLD_TABLE + old + usage("a", "big", input_tokens=70))
    assert rows(db, SPEND) == [("big", 70, None)]


def test_a_cost_beyond_belief_does_not_come_back_through_its_session(opened):
    split = usage("a", "odd", input_tokens=100, estimated_cost_usd=50.0)
    split += usage("a", "sane", input_tokens=900_000, estimated_cost_usd=2.0)
    db = opened(session("a", input_tokens=900_100, estimated_cost_usd=52.0) + split)
    assert (rows(db, SPEND), len(db.strays())) == ([("odd", 100, None), ("sane", 900_000, 2.0)], 1)


def test_a_price_list_replaces_a_cost_beyond_belief(opened):
    script = session("a", model="m", input_tokens=1_000_000, actual_cost_usd=3e6)
    assert rows(opened(script, prices=[{"model": "m", "input": 3}]), SPEND) == [("m", 1_000_000, 3.0)]
