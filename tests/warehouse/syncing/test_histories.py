"""Hermes rewrites, clears, deletes, imports and restores between syncs. Each turn spends 100 unless it says more."""

import pytest

from ...support import cli
from ..support import SUMMARY, query, sync_file
from .hermes_home import Home, hermes  # noqa: F401

pytestmark = pytest.mark.slow


@pytest.fixture(params=[("sqlite", True), ("sqlite", False), ("postgres", True)], ids=["text", "no-text", "postgres"])
def home(request, hermes, tmp_path):  # noqa: F811
    kind, content = request.param
    home = Home(hermes, tmp_path, request.getfixturevalue(kind), content=content)
    home.create_session("chat", "telegram", user_id="ann")
    yield home
    home.close()


def holds(home, requests, tokens):
    """After one more sync, the warehouse has a whole turn for each of the requests, in their order."""
    home.sync()
    asked = query(home.url, "SELECT text FROM hermes_messages WHERE role = 'user' ORDER BY session_id, id")
    assert [text for (text,) in asked] == [request if home.content else None for request in requests]
    assert home.one("SELECT count(*) FROM hermes_turns WHERE NOT is_undone") == len(requests)
    for table in ("hermes_spend", "hermes_usage", "hermes_sessions"):
        assert home.one(f"SELECT sum(total_tokens) FROM {table}") == tokens
    assert home.sync().updated == 0
    return True


def compact(home, *, with_times=True):
    rows = home.context("chat", with_times=with_times)
    home.archive_and_compact("chat", [*rows[:2], {"role": "user", "content": SUMMARY}, *rows[-2:]])


@pytest.mark.parametrize("with_times", [True, False])
def test_a_retry_after_a_compaction_erases_nothing(home, with_times):
    home.ask("chat", *"ABCD")
    compact(home)
    home.ask("chat", "E")
    home.sync()
    home.replace_messages("chat", home.context("chat", with_times=with_times)[:-2])
    home.ask("chat", "E")
    assert holds(home, "ABCDEE", 600)
    assert home.one("SELECT count(*) FROM hermes_stored_messages WHERE _compressed_summary = 1") == 1
    assert home.one("SELECT compaction_count FROM hermes_sessions") == 1


def test_a_cleared_session_keeps_its_messages_and_gains_the_same_words_again(home):
    home.ask("chat", *"AB")
    home.sync()
    home.clear_messages("chat")
    home.ask("chat", *"AB")
    assert holds(home, "ABAB", 400)


def test_a_deleted_session_that_goes_on_adds_to_what_it_was(home):
    home.ask("chat", *"AB")
    home.sync()
    began = home.one("SELECT started FROM hermes_sessions")
    home.delete_session("chat")
    home.update_token_counts("chat", input_tokens=1, model="m")
    assert home.sync().kept == 1
    home.ask("chat", "C")
    home.sync()
    home.ask("chat", *"DE")
    assert holds(home, "ABCDE", 501)
    assert query(home.url, "SELECT source, owner_id, started FROM hermes_sessions") == [("telegram", "ann", began)]


def test_a_deleted_session_can_pass_its_old_counters_before_the_next_sync(home):
    home.ask("chat", "A")
    home.sync()
    home.delete_session("chat")
    home.ensure_session("chat")
    home.ask("chat", *"BC")
    assert holds(home, "ABC", 300)


def test_an_imported_session_keeps_its_side_tasks_and_goes_on(home):
    home.ask("chat", "A")
    home.record_auxiliary_usage("chat", "title_generation", model="m", input_tokens=5)
    home.sync()
    exported = home.export_session("chat")
    home.delete_session("chat")
    home.import_sessions([exported])
    home.ask("chat", *"BCD", tokens=10_000)
    assert holds(home, "ABCD", 30_105)
    home.record_auxiliary_usage("chat", "title_generation", model="m", input_tokens=7)
    assert holds(home, "ABCD", 30_112)
    assert query(home.url, "SELECT task, total_tokens FROM hermes_usage") == [("", 30_100), ("title_generation", 12)]


def test_a_continuation_restored_without_its_parent_takes_ids_again(home):
    home.ask("chat", "A")
    home.end_session("chat", "compression")
    home.create_session("child", "telegram", parent_session_id="chat")
    home.ask("child", "B")
    home.sync()
    home.delete_session("chat")
    home.back_up()
    home.create_session("other", "cli")
    home.ask("other", *"XYZ")
    home.ask("child", "C")
    home.sync()
    home.restore()
    home.ask("child", *"DE")
    home.sync()
    home.ask("child", "F")
    assert holds(home, "ABCDEFXYZ", 900)
    in_order = "SELECT id FROM hermes_stored_messages WHERE session_id = 'child' ORDER BY timestamp"
    ids = [key for (key,) in query(home.url, in_order)]
    assert ids == sorted(set(ids))
    assert query(home.url, "SELECT DISTINCT conversation_id FROM hermes_sessions WHERE id <> 'other'") == [("chat",)]


def test_a_request_that_a_restore_lost_stays_when_its_id_is_given_out_again(home):
    home.ask("chat", "A")
    home.back_up()
    home.append_message("chat", "user", "B")
    home.sync()
    home.restore()
    assert home.sync().kept == 1
    home.create_session("other", "cli")
    home.ask("other", "X")
    assert holds(home, "ABX", 200)


def test_a_backup_and_the_live_file_in_turn_add_nothing(home):
    home.ask("chat", "A")
    home.back_up("old")
    home.ask("chat", *"BC")
    home.back_up("new")
    for name in ("new", "old", "new", "old", "new"):
        home.restore(name)
        assert home.sync().kept == (name == "old")
    assert holds(home, "ABC", 300)
    home.replace_messages("chat", home.context("chat")[:2])
    home.ask("chat", "D")
    assert holds(home, "ABCD", 400)


@pytest.mark.parametrize("is_seen", [True, False], ids=["fall-seen", "fall-unseen"])
def test_a_restored_session_that_goes_on_adds_what_it_spends(home, is_seen):
    home.ask("chat", *"AB")
    home.back_up()
    home.ask("chat", *"CDE")
    home.sync()
    home.restore()
    if is_seen:
        home.sync()
    home.ask("chat", "F", tokens=7)
    assert holds(home, "ABCDEF", 507)


def test_a_backup_brings_messages_that_no_sync_has_seen(home):
    home.ask("chat", *"AB")
    home.back_up()
    home.clear_messages("chat")
    home.ask("chat", "C")
    home.sync()
    home.restore()
    assert holds(home, "ABC", 300)


def test_an_editor_writes_its_whole_session_anew_at_every_turn(home):
    for requests in (["A"], ["BB", "CCC"], ["DDDD"]):
        home.ask("chat", *requests)
        home.replace_messages("chat", home.context("chat", with_times=False))
        home.sync()
    assert holds(home, ["A", "BB", "CCC", "DDDD"], 400)


def test_an_undone_turn_leaves_the_history_until_it_is_brought_back(home):
    home.ask("chat", *"AB")
    home.sync()
    home.rewind_to_message("chat", 3)
    assert holds(home, "A", 200)
    assert query(home.url, "SELECT hermes_id FROM hermes_stored_messages WHERE is_undone ORDER BY 1") == [(3,), (4,)]
    home.restore_rewound("chat", 3)
    assert holds(home, "AB", 200)


def test_an_older_hermes_rewrites_by_clearing_and_appending(home):
    requests = ["A", "BBBBBBBBBB"]
    home.set_clock(1_780_000_000)
    home.ask("chat", *requests)
    home.sync()
    home.set_clock(1_780_000_900)
    rows = home.context("chat")
    home.clear_messages("chat")
    for row in rows:
        home.append_message("chat", row["role"], row["content"])
    home.set_clock(1_780_001_800)
    home.ask("chat", "C")
    assert holds(home, [*requests, "C"], 300)


@pytest.mark.parametrize("write", ["append", "replace"])
def test_a_reply_that_is_always_the_same_makes_no_new_turn_an_old_one(home, write):
    for request in ("A", "BB"):
        home.clear_messages("chat")
        rows = [{"role": "user", "content": request}, {"role": "assistant", "content": "ok"}]
        for row in rows:
            home.append_message("chat", row["role"], row["content"])
        if write == "replace":
            home.replace_messages("chat", rows)
        home.sync()
    assert home.one("SELECT count(*) FROM hermes_messages") == 4


def test_a_branch_that_no_sync_saw_before_its_parent_was_cleared_repeats_nothing(home):
    home.ask("chat", "A", "BB")
    home.sync()
    home.create_session("fork", "cli", parent_session_id="chat", model_config={"_branched_from": "chat"})
    home.replace_messages("fork", home.context("chat", with_times=False))
    home.clear_messages("chat")
    home.ask("fork", "CCC")
    assert holds(home, ["A", "BB", "CCC"], 300)


def fork(home):
    """As the gateway's /branch does it: a row at a time, with new times."""
    rows = home.context("chat")
    home.create_session("fork", "telegram", parent_session_id="chat", model_config={"_branched_from": "chat"})
    for row in rows:
        home.append_message("fork", row["role"], row["content"])


def test_a_branch_that_no_sync_saw_before_its_parent_was_deleted_repeats_nothing(home):
    home.set_clock(1_780_000_000)
    home.ask("chat", "A", "BB")
    home.sync()
    home.set_clock(1_780_000_900)
    fork(home)
    home.delete_session("chat")
    for minute, requests in ((30, ["A", "BB", "CCC"]), (40, ["A", "BB", "CCC", "DDDD"])):
        home.set_clock(1_780_000_000 + 60 * minute)
        home.ask("fork", requests[-1])
        assert holds(home, requests, 100 * len(requests))
    lineage = "SELECT lineage_kind, parent_session_id, owner_id FROM hermes_sessions WHERE id = 'fork'"
    assert query(home.url, lineage) == [("branch", "chat", "ann")]


def test_a_branch_repeats_the_turn_that_was_asked_again_and_not_the_undone_one(home):
    home.set_clock(1_780_000_000)
    home.ask("chat", "A")
    home.rewind_to_message("chat", 1)
    home.set_clock(1_780_000_900)
    home.ask("chat", "A")
    fork(home)
    assert holds(home, "A", 200)


def test_a_retried_request_is_new_although_there_are_more_replies_than_calls(home):
    home.set_clock(1_780_000_000)
    home.ask("chat", "A", "BB")
    home.sync()
    home.replace_messages("chat", home.context("chat")[:2])
    for minute, (role, words) in enumerate([("user", "BB"), ("assistant", "One moment"), ("assistant", "So")], 1):
        home.set_clock(1_780_000_000 + 60 * minute)
        home.append_message("chat", role, words)
    home.ask("chat", "CCC")
    assert holds(home, ["A", "BB", "BB", "CCC"], 300)


@pytest.mark.parametrize("later", ["C", "CD"])
def test_a_restored_session_can_reach_its_old_counters_before_the_next_sync(home, later):
    home.ask("chat", "A")
    home.back_up()
    home.ask("chat", "B")
    home.sync()
    home.restore()
    home.ask("chat", *later)
    assert holds(home, "AB" + later, 200 + 100 * len(later))


@pytest.mark.parametrize("before", [[], ["A"]])
def test_a_request_that_is_retried_in_a_branch_is_the_branchs_own(home, before):
    home.set_clock(1_780_000_000)
    home.ask("chat", *before, "BB")
    fork(home)
    home.replace_messages("fork", home.context("fork")[:-2])
    for minute, (role, words) in enumerate([("user", "BB"), ("assistant", "Another answer")], 1):
        home.set_clock(1_780_000_000 + 60 * minute)
        home.append_message("fork", role, words)
    assert holds(home, [*before, "BB", "BB"], 100 * (len(before) + 1))


def test_a_session_that_was_made_anew_counts_once_although_another_host_knows_only_its_new_start(home):
    home.ask("chat", "A")
    home.sync()
    home.delete_session("chat")
    home.ensure_session("chat")
    home.ask("chat", *"BC")
    home.sync()
    sync_file(home.file, home.url, "other/default")
    assert home.one("SELECT sum(total_tokens) FROM hermes_spend") == 300
    cli("origins", "rename", "host/default", "other/default", "--warehouse", home.url)
    assert query(home.url, "SELECT origin, total_tokens FROM hermes_sessions") == [("other/default", 300)]
