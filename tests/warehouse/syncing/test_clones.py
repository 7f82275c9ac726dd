"""A session is stored once, whichever origins send it. Origins can be listed, renamed, merged and forgotten."""

import shutil

import pytest
from click.testing import CliRunner
from sqlalchemy import NullPool, create_engine, event

from hermes_orm import queries
from hermes_orm.cli import main
from hermes_orm.warehouse import SyncResult

from ...support import cli, cli_json, session, usage
from ..support import TOTAL, by_day, contents, continued, edit, noon, pruned, query, read, sync_file, turn

COUNTED = "SELECT origin, sum(total_tokens) FROM hermes_spend GROUP BY 1 ORDER BY 1"
SESSIONS = "SELECT id, origin, total_tokens FROM hermes_sessions ORDER BY 1"


@pytest.fixture
def chat(build):
    return build(session("a", started_at=noon(1), user_id="7", model="m") + turn("a", "one", noon(1), 100))


@pytest.fixture
def twin(chat, tmp_path):
    return shutil.copyfile(chat, tmp_path / "twin.db")


def tokens(url, *origins):
    narrowed = (word for origin in origins for word in ("--origin", origin))
    return cli_json("report", "--warehouse", url, *narrowed)["total"]["total_tokens"]


@pytest.mark.slow
def test_a_renamed_host_adds_to_the_one_record_of_the_first(chat, url):
    sync_file(chat, url, "old", content=True)
    sync_file(chat, url, "new", content=True)
    assert (query(url, TOTAL), query(url, COUNTED)) == ([(100,)], [("old", 100)])
    edit(chat, turn("a", "two", noon(2), 50))
    sync_file(chat, url, "new", content=True)
    assert query(url, COUNTED) == [("old", 150)]
    assert [(row[0], row[7]) for row in read(url, queries.usage_by("origin"))] == [("old", 150)]
    assert [row[:2] for row in read(url, queries.tool_stats())] == [("ls", 2)]
    assert [row[:2] for row in read(url, queries.message_counts())] == [("a", 8)]
    statements = queries.conversations(), queries.history(), queries.history("a"), queries.search("ask")
    assert [len(read(url, statement)) for statement in statements] == [1, 8, 8, 2]


@pytest.mark.slow
def test_a_clone_that_undid_a_turn_is_still_a_clone(chat, sqlite):
    sync_file(chat, sqlite, "old")
    edit(chat, "UPDATE messages SET active = 0;" + turn("a", "two", noon(2), 50))
    sync_file(chat, sqlite, "new")
    assert query(sqlite, COUNTED) == [("old", 150)]


@pytest.mark.slow
def test_clones_that_each_undid_another_turn_keep_both_undos_and_all_spend(chat, tmp_path, sqlite):
    edit(chat, turn("a", "two", noon(2), 20))
    twin = shutil.copyfile(chat, tmp_path / "twin.db")
    sync_file(chat, sqlite, "x")
    undo = "UPDATE messages SET active = 0 WHERE id > {}; UPDATE sessions SET rewind_count = 1;"
    edit(chat, undo.format(4))
    edit(twin, turn("a", "three", noon(3), 3) + undo.format(8))
    for origin, path in (("x", chat), ("y", twin)):
        sync_file(path, sqlite, origin)
    assert query(sqlite, "SELECT message_count, total_tokens FROM hermes_sessions") == [(4, 123)]


@pytest.mark.slow
def test_a_stale_clone_takes_neither_the_title_nor_the_end_but_a_new_turn_reopens(chat, twin, sqlite):
    edit(chat, f"UPDATE sessions SET title = 'Tides', end_reason = 'user_exit', ended_at = {noon(2)}")
    sync_file(chat, sqlite, "x", content=True)
    sync_file(twin, sqlite, "y", content=True)
    assert query(sqlite, "SELECT title, end_reason FROM hermes_sessions") == [("Tides", "user_exit")]
    edit(twin, turn("a", "two", noon(3), 50))
    sync_file(twin, sqlite, "y")
    assert query(sqlite, "SELECT end_reason FROM hermes_sessions") == [(None,)]


@pytest.mark.slow
def test_a_session_keeps_the_profile_that_first_sent_it(chat, sqlite):
    (work := chat.parent / "profiles/work").mkdir(parents=True)
    sync_file(chat, sqlite, "h/default")
    edit(clone := shutil.copyfile(chat, work / "state.db"), turn("a", "two", noon(2), 50))
    sync_file(clone, sqlite, "h/work")
    assert query(sqlite, "SELECT profile, total_tokens FROM hermes_sessions") == [("default", 150)]


@pytest.mark.slow
def test_clones_that_both_went_on_are_one_session_and_a_namesake_is_another(chat, twin, build, sqlite):
    sync_file(chat, sqlite, "x")
    edit(chat, turn("a", "two", noon(2), 1))
    edit(twin, turn("a", "other", noon(3), 2))
    namesake = build(session("a", started_at=noon(1) + 0.5) + turn("a", "one", noon(1), 100))
    for origin, path in (("x", chat), ("y", twin), ("z", namesake)):
        sync_file(path, sqlite, origin)
    assert query(sqlite, SESSIONS) == [("a", "x", 103), ("a@z", "z", 100)]


@pytest.mark.slow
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


@pytest.mark.slow
def test_a_new_origin_puts_no_spend_on_the_copies_of_a_pruned_parent(chat, sqlite):
    edit(chat, continued("a", "b", noon(2)))
    sync_file(chat, sqlite, "old")
    edit(chat, pruned("a") + turn("b", "two", noon(3), 30))
    sync_file(chat, sqlite, "new")
    assert by_day(sqlite) == {1: 100, 3: 30}


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("loss", ["DELETE FROM messages", "DELETE FROM messages; DELETE FROM sessions"])
def test_a_clone_that_has_lost_its_messages_adds_no_spend(chat, tmp_path, sqlite, loss, order):
    edit(chat, usage("a", "m", input_tokens=100))
    edit(emptied := shutil.copyfile(chat, tmp_path / "emptied.db"), f"{loss}; DELETE FROM sqlite_sequence")
    for path in (chat, emptied)[::order] * 2:
        sync_file(path, sqlite, path.name)
    assert query(sqlite, "SELECT message_count, total_tokens FROM hermes_sessions") == [(4, 100)]


@pytest.mark.slow
def test_a_mirror_deletes_a_session_only_when_no_other_origin_has_sent_it(chat, url):
    for origin in ("old", "new"):
        sync_file(chat, url, origin)
    edit(chat, pruned("a"))
    assert (sync_file(chat, url, "old", mirror=True).removed, query(url, COUNTED)) == (0, [("new", 100)])
    assert (sync_file(chat, url, "new", mirror=True).removed, query(url, COUNTED)) == (1, [])


@pytest.mark.slow
def test_a_mirror_of_an_older_clone_takes_nothing_from_a_shared_session(chat, twin, sqlite):
    edit(chat, turn("a", "two", noon(2), 50))
    sync_file(chat, sqlite, "ahead")
    sync_file(twin, sqlite, "behind", mirror=True)
    assert query(sqlite, "SELECT message_count, total_tokens FROM hermes_sessions") == [(8, 150)]


@pytest.mark.slow
def test_an_origin_without_prices_keeps_to_the_list_of_another(chat, sqlite):
    sync_file(chat, sqlite, "priced", prices=[{"model": "m", "input": 1000}])
    edit(chat, turn("a", "two", noon(2), 50))
    sync_file(chat, sqlite, "plain")
    assert by_day(sqlite, "cost_usd") == {1: 0.1, 2: 0.05}


@pytest.mark.slow
@pytest.mark.parametrize("is_stored", [False, True])
def test_two_clones_that_sync_at_the_same_moment_both_count(chat, twin, build, postgres, is_stored):
    """The second sync runs whole after the first has read the warehouse, and before it writes a session."""
    sync_file(chat if is_stored else build(), postgres, "first")
    edit(chat, turn("a", "two", noon(2), 20) if is_stored else "")
    edit(twin, turn("a", "other", noon(3), 3))
    engine, others = create_engine(postgres, poolclass=NullPool), []

    @event.listens_for(engine, "before_cursor_execute", named=True)
    def sync_meanwhile(statement, **_):
        if ("FOR UPDATE" in statement or statement.startswith("INSERT INTO hermes_stored")) and not others:
            others.append(sync_file(twin, postgres, "y"))

    sync_file(chat, engine, "x")
    assert len(others) == 1
    assert query(postgres, "SELECT message_count, total_tokens FROM hermes_sessions") == [
        (12, 123) if is_stored else (8, 103)
    ]


@pytest.mark.slow
def test_narrowed_to_some_origins_their_sessions_count_whole(chat, build, url):
    odd = "it's 100% :odd"
    for day, origin in enumerate(("a", odd), 2):
        edit(chat, turn("a", origin[0], noon(day), 1))
        sync_file(chat, url, origin)
    sync_file(build(session("b", input_tokens=5)), url, "z")
    assert [tokens(url), tokens(url, "a"), tokens(url, "a", odd), tokens(url, "z")] == [107, 102, 102, 5]
    spent = "SELECT CAST(sum(total_tokens) AS INTEGER) AS n FROM hermes_spend"
    assert cli_json("query", spent, "--warehouse", url, "--origin", odd) == [{"n": 102}]
    assert "no origin 'b'. It has: a, it" in cli("report", "--warehouse", url, "--origin", "b", status=2).stderr


@pytest.mark.slow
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


@pytest.mark.slow
@pytest.mark.parametrize("order", [("old", "new"), ("new", "old")])
def test_a_merge_keeps_all_that_either_origin_had(chat, url, order):
    edit(chat, session("gone", input_tokens=7))
    sync_file(chat, url, "old")
    edit(chat, pruned("gone") + turn("a", "two", noon(2), 50))
    sync_file(chat, url, "new")
    assert "Merged {} into {}.".format(*order) in cli("origins", "rename", *order, "--warehouse", url).stdout
    assert (query(url, TOTAL), query(url, COUNTED)) == ([(157,)], [(order[1], 157)])


@pytest.mark.slow
def test_merged_origins_keep_different_sessions_of_one_id_apart(chat, build, sqlite):
    sync_file(chat, sqlite, "x")
    sync_file(namesake := build(session("a", started_at=noon(5), input_tokens=5)), sqlite, "y")
    cli("origins", "rename", "x", "y", "--warehouse", sqlite)
    for path in (chat, namesake):
        sync_file(path, sqlite, "y")
    assert query(sqlite, SESSIONS) == [("a", "y", 100), ("a@y", "y", 5)]


@pytest.mark.slow
def test_what_cannot_be_meant_is_refused(chat):
    for origin in "xy":
        sync_file(chat, None, origin)
    for words, cause in (
        (["rename", "x", "x"], "Both names"),
        (["rename", "z", "x"], "no origin 'z'. It has: x, y."),
        (["rename", "x", " "], "cannot be an origin"),
        (["forget", "z"], "no origin 'z'"),
        (["forget"], "Give nothing"),
    ):
        assert cause in cli("origins", *words, status=2).stderr
    assert [row["origin"] for row in cli_json("origins")] == ["x", "y"]


@pytest.mark.slow
def test_forgetting_an_origin_asks_first_and_leaves_what_another_has_sent(small, url):
    sync_file(small, url, "old")
    sync_file(small, url, "new")
    edit(small, session("own", input_tokens=5) + session("own too"))
    sync_file(small, url, "old")
    refused = CliRunner().invoke(main, ["origins", "forget", "old", "--warehouse", url], input="n\n")
    assert (refused.exit_code, query(url, COUNTED)) == (1, [("old", 2255)])
    assert "2 sessions" in refused.stderr
    assert cli_json("origins", "forget", "old", "--yes", "--warehouse", url) == {"forgot": "old", "sessions": 2}
    assert (contents(url, "old"), query(url, COUNTED)) == (set(), [("new", 2250)])
    assert cli("report", "--warehouse", url).stderr == ""
    cli("origins", "forget", "new", "--yes", "--warehouse", url)
    assert "Run `hermes-orm sync`" in cli("report", "--warehouse", url).stderr
