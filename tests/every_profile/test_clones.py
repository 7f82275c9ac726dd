"""Clones of a profile are one session, with the answers of an archive into which they were synced in turn."""

import random
import shutil

import pytest
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Turn, Usage, queries

from ..support import column, rows, session, write_database
from ..warehouse.support import carried_over, continued, edit, noon, sync_file, turn
from .test_same_answers import answers

PAST = session("a", started_at=noon(1)) + turn("a", "peas", noon(1), 100, 1.0)
ASKED = select(Message.text).where(Message.role == "user").order_by(Message.id)


def undo(chat):
    last_request = f"SELECT max(id) FROM messages WHERE session_id = '{chat}' AND role = 'user' AND active"
    return f"""
        UPDATE messages SET active = 0 WHERE session_id = '{chat}' AND id >= ({last_request});
        UPDATE sessions SET rewind_count = rewind_count + 1 WHERE id = '{chat}';
    """


def by_day(db):
    return {row[0].day: row[7] for row in rows(db, queries.usage_by("day", tz="UTC"))}


def test_a_session_has_the_origin_of_the_first_profile_and_the_state_of_the_one_that_went_on(together):
    db = together(default=PAST, work=PAST + turn("a", "beans", noon(2), 30) + "UPDATE sessions SET title = 'Beans';")
    assert [(s.id, s.origin, s.title, s.total_tokens) for s in db.sessions()] == [("a", "default", "Beans", 130)]
    assert (column(db, ASKED), by_day(db)) == (["Ask peas", "Ask beans"], {1: 100, 2: 30})


def test_clones_that_both_went_on_share_their_past_once(together):
    """Each took 100 tokens for every turn, so the estimate of where they parted is exact."""
    db = together(default=PAST + turn("a", "kale", noon(2), 100, 1.0), work=PAST + turn("a", "leek", noon(3), 100, 1.0))
    assert [(s.origin, s.total_tokens, s.cost_usd) for s in db.sessions()] == [("default", 300, 3)]
    assert column(db, queries.history("a").with_only_columns(Message.text))[::4] == ["Ask peas", "Ask kale", "Ask leek"]
    calls = select(Message.text, ToolCall.result).select_from(Turn).join(Turn.request).join(Turn.tool_calls)
    assert rows(db, calls.order_by(Turn.started)) == [(f"Ask {it}", f"Result {it}") for it in ("peas", "kale", "leek")]
    assert (rows(db, queries.message_counts()), by_day(db)[3]) == ([("a", 12)], 100)


def test_an_undo_in_either_clone_holds(together):
    both = PAST + turn("a", "kale", noon(2), 100)
    db = together(default=both, one=both + undo("a"), two=both + turn("a", "leek", noon(3), 100))
    assert column(db, select(Turn.is_undone).order_by(Turn.started)) == [False, True, False]
    assert column(db, select(func.sum(Usage.total_tokens))) == [300]


def test_each_clone_can_undo_a_turn_of_its_own(together):
    both = PAST + turn("a", "kale", noon(2), 100)
    db = together(default=both + undo("a"), work=both + turn("a", "leek", noon(3), 100) + undo("a"))
    assert column(db, select(Turn.is_undone).order_by(Turn.started)) == [False, True, True]


def test_a_session_keeps_the_undos_of_a_clone_that_did_not_go_on(together):
    db = together(default=PAST + undo("a"), work=PAST + turn("a", "leek", noon(3), 100))
    assert [(s.rewind_count, s.total_tokens) for s in db.sessions()] == [(1, 200)]


@pytest.mark.slow
def test_the_compactions_of_clones_add_up(together):
    both = PAST + carried_over("a", "a", noon(2))
    db = together(default=both + carried_over("a", "a", noon(3)), work=both + carried_over("a", "a", noon(4)))
    assert column(db, select(HermesSession.compaction_count)) == [3]


def test_a_stale_clone_takes_back_neither_an_end_nor_a_title(together):
    db = together(default=PAST + f"UPDATE sessions SET title = 'Peas', ended_at = {noon(2)};", work=PAST)
    assert [(s.title, s.ended_at) for s in db.sessions()] == [("Peas", noon(2))]


def test_a_bill_that_only_one_clone_has_replaces_the_estimate(together):
    db = together(default=PAST, work=PAST + "UPDATE sessions SET actual_cost_usd = 0.5, cost_status = 'actual';")
    assert rows(db, select(Usage.cost_usd, Usage.cost_basis)) == [(0.5, "actual")]


def test_a_clone_whose_rows_hermes_wrote_again_is_not_counted_twice(together):
    rewritten = PAST + f"UPDATE messages SET id = id + 4, timestamp = {noon(2)} + id / 1e6;"
    db = together(default=PAST, work=rewritten + turn("a", "leek", noon(3), 100))
    assert (column(db, ASKED), sum(by_day(db).values())) == (["Ask peas", "Ask leek"], 200)


@pytest.mark.parametrize("pruned", ["default", "work"])
@pytest.mark.slow
def test_a_parent_that_one_clone_has_pruned(together, pruned):
    whole = PAST + continued("a", "b", noon(2)) + turn("b", "leek", noon(3), 10)
    whole += "UPDATE sessions SET user_id = 'ann' WHERE id = 'a';"
    prune = "UPDATE sessions SET parent_session_id = NULL; DELETE FROM messages WHERE session_id = 'a';"
    db = together(
        **{"default": whole, "work": whole} | {pruned: whole + prune + "DELETE FROM sessions WHERE id = 'a';"}
    )
    assert [(s.id, s.parent_session_id, s.conversation_id, s.owner_id) for s in db.sessions()] == [
        ("a", None, "a", "ann"),
        ("b", "a", "a", "ann"),
    ]
    assert column(db, select(Message.text).join(Turn.request).order_by(Turn.started)) == ["Ask peas", "Ask leek"]
    assert sum(by_day(db).values()) == 110


@pytest.mark.parametrize("way", ["profiles"])
def test_the_context_is_that_of_the_clone_that_compacted(together, home):
    db = together(default=PAST, work=PAST + carried_over("a", "a", noon(2)) + turn("a", "leek", noon(3), 10))
    context = queries.context("a").with_only_columns(Message.content, Message.is_copy)
    with hermes_orm.open(profile="work") as alone:
        assert rows(db, context) == rows(alone, context)
    assert [is_copy for _, is_copy in rows(db, context)] == [False] + [True] * 4 + [False] * 4


@pytest.mark.parametrize("way", ["profiles"])
@pytest.mark.slow
def test_no_id_changes_at_a_refresh(together, home):
    db = together(default=PAST, work=PAST + turn("a", "leek", noon(3), 10) + session("b") + turn("b", "x", noon(4)))
    ids = select(Message.id, Message.session_id, Message.sent)
    before = set(rows(db, ids))
    edit(home / "state.db", turn("a", "kale", noon(5), 10))
    write_database(home / "profiles/art/state.db", session("b", started_at=noon(6)) + turn("b", "y", noon(6)))
    db.refresh()
    assert (before < set(rows(db, ids)), len(before), len(rows(db, ids))) == (True, 12, 20)


@pytest.mark.parametrize("way", ["profiles"])
@pytest.mark.slow
def test_more_profiles_than_sqlite_can_attach(together):
    db = together(**{f"p{n:02}": PAST + turn("a", str(n), noon(2 + n), 100) for n in range(12)})
    assert column(db, select(ToolCall.result).order_by(ToolCall.called))[1:] == [f"Result {n}" for n in range(12)]
    assert column(db, select(HermesSession.total_tokens)) == [1300]


@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(1, 20))])
def test_profiles_give_the_answers_of_their_archive(seed, home):
    dice, clock = random.Random(seed), noon(1)
    files, chats = {"default": write_database(home / "state.db", PAST)}, {"default": ["a"]}
    made = {"default": 0}
    for step in range(20):
        name, clock = dice.choice(sorted(files)), clock + 30_000
        action = dice.choice(["turn", "turn", "turn", "undo", "clone", "new", "child", "continue", "compact"])
        chat, fresh = dice.choice(chats[name]), f"s{made[name]}"  # Clones give the same ids to different sessions.
        made[name] += 1
        if action == "clone":
            (folder := home / "profiles" / f"p{dice.randrange(9)}{step}").mkdir(parents=True)
            files[folder.name], chats[folder.name] = shutil.copy(files[name], folder / "state.db"), list(chats[name])
            made[folder.name] = made[name]
            continue
        script = ""
        if action == "undo":
            script = undo(chat)
        elif action == "compact":
            script = carried_over(chat, chat, clock)
        elif action == "continue":
            script = continued(chat, fresh, clock)
            chats[name].remove(chat)
        elif action != "turn":
            script = session(fresh, started_at=clock, parent_session_id=chat if action == "child" else None)
        if action in ("continue", "new", "child"):
            chats[name].append(chat := fresh)
        edit(files[name], script + turn(chat, f"w{step}", clock + 60, dice.randrange(1000), 0.25))
    for name, file in hermes_orm.find_profiles().items():
        sync_file(file, None, name, content=True)
    with hermes_orm.open(profile="*") as live, hermes_orm.open(archive=True) as archived:
        found, expected = answers(live), answers(archived)
        for chat in live.sessions():  # Where clones both went on, a history has no one order.
            found[chat.id].sort(key=repr)
            expected[chat.id].sort(key=repr)
    for question in expected:
        assert found[question] == expected[question], question
