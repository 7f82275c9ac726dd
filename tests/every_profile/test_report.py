"""``profile="*"`` and the report of many profiles, on a profile and its clone."""

import pytest

import hermes_orm
from hermes_orm import ErrNotHermes, HermesError, Message, queries

from ..support import cli_json, column, fixture_sql, message, rows, session, write_database
from ..warehouse.support import continued, edit, noon, turn

JOB = "cron_digest_20260602_100000"


@pytest.fixture(autouse=True)
def twins(home):
    """Each profile also ran a job of the same name in the same second. Those are two runs, of 30 and 70 tokens."""
    for folder, fraction, tokens in ((home, 0.18, 30), (home / "profiles/twin", 0.71, 70)):
        spent = {"input_tokens": tokens, "estimated_cost_usd": tokens / 1000}
        job = session(JOB, source="cron", started_at=1780394400 + fraction, **spent)
        reply = message(JOB, "assistant", "Nothing new.", timestamp=1780394403 + fraction)
        write_database(folder / "state.db", fixture_sql("cloned_profile") + job + reply)


def test_every_profile_is_read_as_one_and_nothing_is_left(copies, archive):
    with hermes_orm.open(profile="*") as everything:
        assert [(row[0], row[7]) for row in rows(everything, queries.usage_by("origin"))] == [
            ("default", 1030),
            ("twin", 70),
        ]
        assert rows(everything, queries.tool_stats()) == [("read_file", 1, 0, 0, 1)]
        assert column(everything, queries.conversations()) == [f"{JOB}@twin", JOB, "shared"]
    assert (copies(), archive.exists()) == ([], False)


def test_every_profile_has_its_text_and_takes_prices_and_a_home(home, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(home / "elsewhere"))
    rates = iter([{"model": "*", "input": 2000, "output": 0, "cache_read": 0, "cache_write": 0}])
    with hermes_orm.open(home, profile="*", prices=rates, reprice=True) as everything:
        found = queries.search("PEAS").with_only_columns(Message.text)
        assert column(everything, found) == ["Beans and peas.", "beans, peas"]
        assert rows(everything, queries.usage_by())[0][7] == pytest.approx(2.2)


def test_the_library_gives_no_total_that_lacks_a_profile(home, copies):
    (home / "profiles/twin/state.db").write_text("destroyed")
    with pytest.raises(ErrNotHermes, match="twin"):
        hermes_orm.open(profile="*")
    assert copies() == []


def test_the_report_counts_a_clone_once_and_two_runs_of_a_job_twice():
    report = cli_json("report")
    assert (report["total"]["total_tokens"], report["total"]["cost_usd"]) == (1100, 1.1)
    assert report["tools"] == [{"name": "read_file", "calls": 1}]
    assert [(row["profile"], row["title"], row["total_tokens"]) for row in report["conversations"]] == [
        ("default", "Seed order", 1000),
        ("twin", None, 70),
        ("default", None, 30),
    ]
    assert cli_json("report", "--profile", "twin")["total"]["total_tokens"] == 1070


def test_what_a_clone_adds_to_a_session_counts_for_the_profile_that_had_it_first(home):
    edit(home / "profiles/twin/state.db", turn("shared", "more", noon(3), 5))
    by_profile = cli_json("report")["by"]["profile"]
    assert [(row["profile"], row["total_tokens"]) for row in by_profile] == [("default", 1035), ("twin", 70)]


def test_match_names_the_search_that_works_on_every_profile():
    with hermes_orm.open(profile="*") as everything, pytest.raises(HermesError, match=r"Several .* queries.search"):
        everything.match("peas")


@pytest.mark.parametrize("since", [4, 5, 6])
@pytest.mark.slow
def test_the_report_of_a_period_has_all_of_a_conversation_that_spans_clones(home, since):
    """A period's report works out only the families that it touches. The old chats make those the smaller part."""
    old = "".join(session(f"old{n}", started_at=noon(1)) + turn(f"old{n}", "x", noon(1), 1) for n in range(20))
    both = old + session("a", started_at=noon(3)) + turn("a", "peas", noon(3), 100)
    edit(home / "state.db", both + continued("a", "b", noon(4)) + turn("b", "kale", noon(4) + 60, 20))
    edit(home / "profiles/twin/state.db", both + turn("a", "leek", noon(5), 100) + turn("old0", "y", noon(6), 1))
    edit(home / "state.db", session("own", started_at=noon(6)) + turn("own", "z", noon(6), 4))
    report = cli_json("report", "--since", f"2026-06-0{since}")
    tokens, turns = {4: (125, 4), 5: (105, 3), 6: (5, 2)}[since]
    assert (report["total"]["total_tokens"], report["turns"]["count"]) == (tokens, turns)
    assert report["tools"] == [{"name": "ls", "calls": turns}]
