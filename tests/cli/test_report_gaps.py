"""The report's skills and cache hit rate, its table by profile, --session, and what it says that its cost lacks."""

import json

import pytest

from ..support import DAY, JUNE_1, cli, cli_json, session, usage
from ..talk import at, talk

ALL_PRICED = "0 tokens have no price."
PAID = {"input_tokens": 1000, "estimated_cost_usd": 0.5}
TYPED = '[IMPORTANT: The user has invoked the "{}" skill, indicating they want you to follow it.]'
LOADED = json.dumps([{"id": "c9", "function": {"name": "skill_view", "arguments": '{"name": "notes"}'}}])


@pytest.mark.slow
def test_it_shows_skills_and_the_cache_hit_rate(build):
    script = at(0, "user", TYPED.format("notes")) + at(5, "assistant", tool_calls=LOADED)
    path = build(session("a", input_tokens=100, cache_read_tokens=300) + script)
    report, text = cli_json("report", "--db", path), cli("report", "--db", path).stdout
    assert report["skills"] == [{"name": "notes", "uses": 2, "typed": 1, "sessions": 1}]
    assert report["total"]["cache_hit_rate"] == 0.75
    assert "Cache hit rate: 75.0%" in text
    assert ["notes", "2", "1", "1"] in [line.split()[:4] for line in text.splitlines()]


def test_an_empty_report_has_every_key(build):
    report = cli_json("report", "--db", build(""))
    keys = "skills", "sessions_without_usage", "partly_priced_sessions"
    assert [*(report[key] for key in keys), report["total"]["cache_hit_rate"]] == [[], 0, 0, None]


def test_the_table_by_profile_goes_by_whom_a_session_ran_for(build):
    script = session("own", input_tokens=1) + session("guest", input_tokens=20, session_key="agent:shop:slack:dm:1")
    by = cli_json("report", "--db", build(script + usage("gone", "m", input_tokens=2)))["by"]["profile"]
    assert [(row["profile"], row["total_tokens"]) for row in by] == [("shop", 20), ("default", 3)]


@pytest.mark.slow
def test_sessions_with_replies_and_no_usage_are_counted(build):
    script = session("paid", **PAID) + session("idle") + talk("idle", "u:hello", 0)
    script += session("silent") + usage("silent", "m", task="title_generation", **PAID)
    script += session("imported", source="claude-code")
    path = build(script + "".join(talk(key, "u:hello a:hi", 0) for key in ("paid", "silent", "imported")))
    report = cli_json("report", "--db", path)
    assert (report["sessions_without_usage"], ALL_PRICED in report["notes"]) == (1, False)
    assert "1 session has replies and no recorded usage." in report["notes"]
    assert cli_json("report", "--db", path, "--since", "2026-06-03")["sessions_without_usage"] == 0


@pytest.mark.parametrize("period", [[], ["--since", "2026-05"]])
@pytest.mark.parametrize(
    ("script", "partly"),
    [
        (session("a", **PAID, cost_status="unknown"), 1),
        (session("a", **PAID, cost_status="estimated") + usage("a", "m", **PAID, cost_status="unknown"), 1),
        (session("a", **PAID, cost_status="estimated"), 0),
    ],
)
@pytest.mark.slow
def test_all_is_called_priced_only_if_no_status_says_otherwise(build, script, partly, period):
    report = cli_json("report", "--db", build(script), *period)
    assert (report["partly_priced_sessions"], ALL_PRICED in report["notes"]) == (partly, not partly)


@pytest.mark.parametrize("details", [[], ["--details"]])
@pytest.mark.parametrize(("named", "tokens", "count"), [("first", 1111, 4), ("next", 1111, 4), ("helper", 1100, 2)])
@pytest.mark.slow
def test_session_takes_one_conversation_with_its_subagents(build, named, tokens, count, details):
    script = session("first", input_tokens=1, end_reason="compression", ended_at=JUNE_1)
    script += session("next", input_tokens=10, parent_session_id="first")
    script += session("helper", input_tokens=100, source="subagent", parent_session_id="first")
    script += session("deeper", input_tokens=1000, source="subagent", parent_session_id="helper")
    script += session("fork", input_tokens=50_000, parent_session_id="next", model_config='{"_branched_from": "next"}')
    for day, key in enumerate(("first", "next", "helper", "deeper", "fork")):
        script += at(day * DAY, "user", TYPED.format(key), key) + talk(key, f"call:{key} a:{key}", day * DAY + 9)
    report = cli_json("report", "--db", build(script), "--session", named, *details)
    counts = report["turns"]["count"], report["tools"][0]["calls"], len(report["skills"])
    assert (report["total"]["total_tokens"], counts) == (tokens, (count,) * 3)


def test_an_unknown_session_is_an_error(build):
    assert "nobody" in cli("report", "--db", build(session("a")), "--session", "nobody", status=2).stderr
