"""A clone counts once, and origins can be listed, renamed, merged and forgotten."""

import shutil

import pytest
from click.testing import CliRunner

from hermes_orm.cli import main
from hermes_orm.warehouse import SyncResult, queries

from ..support import cli, cli_json, session
from .support import TOTAL, by_day, contents, continued, edit, noon, pruned, query, sync_file, turn

COUNTED = "SELECT origin, sum(total_tokens) FROM hermes_spend GROUP BY 1 ORDER BY 1"


@pytest.fixture
def chat(build):
    return build(session("a", started_at=noon(1), user_id="7") + turn("a", "one", noon(1), 100))


def tokens(url, *origins):
    narrowed = (word for origin in origins for word in ("--origin", origin))
    return cli_json("report", "--warehouse", url, *narrowed)["total"]["total_tokens"]


def test_both_rows_stay_and_every_builder_counts_the_fuller_one(chat, url):
    sync_file(chat, url, "old", content=True)
    sync_file(chat, url, "new", content=True)
    assert (query(url, TOTAL), query(url, COUNTED)) == ([(200,)], [("old", 100)])
    edit(chat, turn("a", "two", noon(2), 50))
    sync_file(chat, url, "new", content=True)
    assert query(url, COUNTED) == [("new", 150)]
    assert [(row[0], row[7]) for row in query(url, queries.usage_by("origin"))] == [("new", 150)]
    assert query(url, queries.tool_stats()) == [("ls", 2, 0, 0, 1)]
    assert query(url, queries.message_counts()) == [("a", 8, "new")]
    assert [row[-1] for row in query(url, queries.conversations())] == ["new"]
    statements = queries.history(), queries.history("a"), queries.search("ask")
    assert [len(query(url, statement)) for statement in statements] == [8, 8, 2]


def test_a_clone_that_undid_a_turn_is_still_a_clone(chat, sqlite):
    sync_file(chat, sqlite, "old")
    edit(chat, "UPDATE messages SET active = 0;" + turn("a", "two", noon(2), 50))
    sync_file(chat, sqlite, "new")
    assert query(sqlite, COUNTED) == [("new", 150)]


def test_sessions_that_only_share_an_id_or_that_both_went_on_are_two(chat, build, sqlite, tmp_path):
    twin = shutil.copyfile(chat, tmp_path / "twin.db")
    edit(chat, turn("a", "two", noon(2), 1))
    edit(twin, turn("a", "other", noon(3), 2))
    namesake = build(session("a", started_at=noon(1) + 0.5) + turn("a", "one", noon(1), 100))
    for origin, path in (("x", chat), ("y", twin), ("z", namesake)):
        sync_file(path, sqlite, origin)
    assert query(sqlite, COUNTED) == [("x", 101), ("y", 102), ("z", 100)]


@pytest.mark.parametrize("goes_on", [None, "old", "new"])
def test_a_clone_made_after_a_prune_counts_once(chat, sqlite, goes_on):
    edit(chat, continued("a", "b", noon(2)) + turn("b", "two", noon(3), 30))
    sync_file(chat, sqlite, "old")
    edit(chat, pruned("a"))
    sync_file(chat, sqlite, "new")
    if goes_on:
        edit(chat, turn("b", "three", noon(4), 4))
        sync_file(chat, sqlite, goes_on)
    assert sum(by_day(sqlite).values()) == (134 if goes_on else 130)


def test_a_mirror_that_drops_the_counted_one_lets_the_other_count(chat, sqlite):
    for origin in ("old", "new"):
        sync_file(chat, sqlite, origin)
    edit(chat, pruned("a"))
    sync_file(chat, sqlite, "old", mirror=True)
    assert query(sqlite, COUNTED) == [("new", 100)]


def test_narrowed_to_some_origins_a_clone_counts_once_among_those(chat, url):
    odd = "it's 100% :odd"
    for day, origin in enumerate(("a", odd, "z"), 2):
        edit(chat, turn("a", origin[0], noon(day), 1))
        sync_file(chat, url, origin)
    assert [tokens(url), tokens(url, "a"), tokens(url, "a", odd), tokens(url, "a", "z")] == [103, 101, 102, 103]
    spent = "SELECT CAST(sum(total_tokens) AS INTEGER) AS n FROM hermes_spend"
    assert cli_json("query", spent, "--warehouse", url, "--origin", odd) == [{"n": 102}]
    assert "no origin 'b'. It has: a, it" in cli("report", "--warehouse", url, "--origin", "b", status=2).stderr


def test_origins_are_listed_and_renamed(small, url):
    for origin in ("old", "other"):
        sync_file(small, url, origin)
    before = contents(url, "old")
    assert "Renamed old to new." in cli("origins", "rename", "old", "new", "--warehouse", url).stdout
    listed = cli_json("origins", "--warehouse", url)
    assert [(row["origin"], row["version"], row["sessions"], row["clones"]) for row in listed] == [
        ("new", 22, 3, 0),
        ("other", 22, 3, 3),
    ]
    assert (contents(url, "new"), contents(url, "old")) == (before, set())
    assert sync_file(small, url, "new") == SyncResult(0, 0, 0)
    assert "2026-06-02 06:00" in cli("origins", "--warehouse", url).stdout


@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_merge_keeps_the_fuller_of_each_session_and_what_only_one_had(chat, url, order):
    edit(chat, session("gone", input_tokens=7))
    sync_file(chat, url, "old")
    edit(chat, pruned("gone") + turn("a", "two", noon(2), 50))
    sync_file(chat, url, "new")
    assert "Merged {} into {}.".format(*order) in cli("origins", "rename", *order, "--warehouse", url).stdout
    assert (query(url, TOTAL), query(url, COUNTED)) == ([(157,)], [(order[1], 157)])


def test_origins_that_are_not_one_profile_are_not_merged(chat, build):
    sync_file(chat, None, "x")
    sync_file(build(session("a", started_at=noon(5))), None, "y")
    for words, cause in (
        (["rename", "x", "y"], "each have a different session 'a'"),
        (["rename", "x", "x"], "Both names"),
        (["rename", "z", "x"], "no origin 'z'. It has: x, y."),
        (["rename", "x", " "], "cannot be an origin"),
        (["forget", "z"], "no origin 'z'"),
        (["forget"], "Give nothing"),
    ):
        assert cause in cli("origins", *words, status=2).stderr
    assert [row["origin"] for row in cli_json("origins")] == ["x", "y"]


def test_forgetting_asks_first_and_lets_a_clone_count(small, url):
    for origin in ("old", "new"):
        sync_file(small, url, origin)
    refused = CliRunner().invoke(main, ["origins", "forget", "old", "--warehouse", url], input="n\n")
    assert (refused.exit_code, query(url, COUNTED)) == (1, [("old", 2250)])
    assert "Delete old and its 3 sessions?" in refused.stderr
    assert cli_json("origins", "forget", "old", "--yes", "--warehouse", url) == {"forgot": "old", "sessions": 3}
    assert (contents(url, "old"), query(url, COUNTED)) == (set(), [("new", 2250)])
    assert cli("report", "--warehouse", url).stderr == ""
    cli("origins", "forget", "new", "--yes", "--warehouse", url)
    assert "Run `hermes-orm sync`" in cli("report", "--warehouse", url).stderr
