"""Origins whose ids collide, clones and restored files: each object is one row, and no sum counts twice."""

import random
import shutil
from collections import Counter

import pytest
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import AsyncDelegation, HermesSession, Message, ToolCall, Turn, Usage, queries

from ..support import column, insert, message, rows, session, write_database
from ..warehouse.support import continued, edit, noon, sync_file, turn


def chat(name, word, day, tokens, **columns):
    return session(name, started_at=noon(day), **columns) + turn(name, word, noon(day), tokens)


def test_two_origins_with_the_same_ids(together):
    db = together(
        default=chat("a", "peas", 1, 10) + chat("kid", "pod", 2, 1, parent_session_id="a") + chat("own", "x", 3, 100),
        work=chat("a", "beans", 4, 20) + chat("kid", "sprout", 5, 2, parent_session_id="a"),
    )
    assert [(s.id, s.origin, s.parent and s.parent.id, s.task_root_id, s.total_tokens) for s in db.sessions()] == [
        ("a", "default", None, "a", 10),
        ("kid", "default", "a", "a", 1),
        ("own", "default", None, "own", 100),
        ("a@work", "work", None, "a@work", 20),
        ("kid@work", "work", "a@work", "a@work", 2),
    ]
    with db.orm() as orm:
        (asked,) = orm.get(HermesSession, "a@work").turns
        assert (asked.request.text, asked.reply.text) == ("Ask beans", "Answer beans")
        assert [(call.result, call.turn) for call in asked.tool_calls] == [("Result beans", asked)]
        assert len(set(orm.scalars(select(Message)))) == 20
        assert orm.scalar(select(func.sum(Usage.total_tokens)).join(Usage.session)) == 133
    assert [(row[0], row[7]) for row in rows(db, queries.usage_by("origin"))] == [("default", 111), ("work", 22)]


def test_a_parent_that_is_gone_is_found_in_the_origin_that_has_its_id(together):
    """A session of which only the id is left has no start to tell it apart, so it is the same as its namesake."""
    db = together(default=chat("a", "peas", 1, 10), work=chat("kid", "pod", 2, 1, parent_session_id="a"))
    assert [(s.id, s.parent and s.parent.id) for s in db.sessions()] == [("a", None), ("kid", "a")]


def test_a_new_id_is_not_one_that_a_session_has_already(together):
    db = together(default=chat("a", "x", 1, 1) + chat("a@work", "y", 2, 2), work=chat("a", "z", 3, 4))
    assert [(s.id, s.total_tokens) for s in db.sessions()] == [("a", 1), ("a@work", 2), ("a@work@work", 4)]


def test_rows_without_a_session_count_once_and_have_an_origin(together):
    left = message("gone", "user", "Left behind") + insert(
        "session_model_usage", {"session_id": "gone", "model": "m", "input_tokens": 5}
    )
    db = together(default=left, work=left)
    assert ([m.text for m in db.orphans()], db.sessions()) == (["Left behind"], [])
    assert [(row[0], row[7]) for row in rows(db, queries.usage_by("origin"))] == [("default", 5)]


def test_a_turn_runs_on_from_a_session_that_another_origin_had_first(together):
    """Both went on from one compaction, each in a session of its own, in the middle of a turn."""
    shared = chat("a", "peas", 1, 10) + message("a", "user", "Go on", timestamp=noon(2))
    shared += f"UPDATE sessions SET ended_at = {noon(2) + 1}, end_reason = 'compression';"

    def going_on(name, day, cost):
        return (
            session(name, started_at=noon(day), parent_session_id="a")
            + turn(name, name, noon(day), 1, cost).partition("\n")[2]
        )

    db = together(default=shared + going_on("b", 3, 0.25), work=shared + going_on("c", 4, 0.5))
    assert [(s.id, s.origin, s.conversation_id) for s in db.sessions()] == [
        ("a", "default", "a"),
        ("b", "default", "a"),
        ("c", "work", "a"),
    ]
    asked = select(ToolCall.result, Message.text).join(ToolCall.turn).join(Turn.request).order_by(ToolCall.called)
    assert rows(db, asked) == [("Result peas", "Ask peas"), ("Result b", "Go on"), ("Result c", "Go on")]
    (whole,) = rows(db, queries.conversations())
    assert (whole[7], whole[-1]) == (12, 0.75)


def test_a_delegation_counts_once_even_if_only_a_clone_still_has_it(together):
    def delegation(name, day):
        times = {"dispatched_at": noon(day), "updated_at": noon(day)}
        row = {"delegation_id": name, "origin_session": "", "parent_session_id": "a", "state": "completed", **times}
        return insert("async_delegations", row)

    both = chat("a", "peas", 1, 10) + delegation("both", 1)
    db = together(default=both + delegation("same", 2), work=both + delegation("same", 3) + delegation("only", 4))
    found = select(AsyncDelegation.delegation_id).join(AsyncDelegation.parent_session)
    assert column(db, found.order_by(AsyncDelegation.dispatched_at)) == ["both", "same", "same@work", "only"]


def test_a_column_that_is_newer_than_the_warehouse(together):
    db = together(default=session("a", prompt_cache_clock="ticking") + session("b"))
    assert [found.prompt_cache_clock for found in db.sessions()] == ["ticking", None]


def test_damaged_ids_stay_apart_and_their_spend_counts_once(together):
    script = session(b"blob", input_tokens=1) + message(b"blob", "user", "one")
    script += session("caf\udce9", input_tokens=2) + message("caf\udce9", "user", "two")
    script += session("caf\udce8", input_tokens=4, parent_session_id="caf\udce8")
    script += session(None, input_tokens=8) + session(None, input_tokens=16)
    db = together(default=script, work=script)
    assert sorted((s.total_tokens, [m.text for m in s.messages]) for s in db.sessions()) == [
        (1, ["one"]),
        (2, ["two"]),
        (4, []),
    ]
    assert [(row[0], row[7]) for row in rows(db, queries.usage_by("origin"))] == [("default", 31)]


@pytest.mark.parametrize("way", ["profiles"])
def test_ids_that_leave_no_room_are_refused(together):
    with pytest.raises(hermes_orm.HermesError, match="Open one profile's file"):
        together(default=session("a") + message("a", "user", id=2**62))


def test_a_converted_file_with_text_ids(home):
    tables = """
        CREATE TABLE sessions (id TEXT PRIMARY KEY, source TEXT, started_at REAL, input_tokens, estimated_cost_usd);
        CREATE TABLE messages (id TEXT PRIMARY KEY DEFAULT (hex(randomblob(4))), session_id, role, content, timestamp,
                               tool_calls, tool_call_id);
    """
    write_database(home / "state.db", tables + chat("a", "peas", 1, 10), version=None)
    with hermes_orm.open(profile="*") as db, db.orm() as orm:
        asked = orm.scalars(select(Turn)).one()
        assert [asked.request.text, asked.tool_calls[0].result, asked.reply.text] == [
            "Ask peas",
            "Result peas",
            "Answer peas",
        ]


@pytest.mark.slow
def test_origins_narrows_a_warehouse_to_the_sessions_that_they_sent(build, url):
    for origin, more in (("one", turn("a", "more", noon(2), 5)), ("two", ""), ("three", "")):
        sync_file(build(chat("a", "peas", 1, 10) + more), url, origin)
    for origins, expected in ((None, [("one", 15)]), ("two", [("one", 15)]), (["two", "three"], [("one", 15)])):
        with hermes_orm.open(warehouse=url, origins=origins) as db:
            assert [(s.origin, s.total_tokens) for s in db.sessions()] == expected


def described(db):
    """Each session with all that hangs on it, reached through relationships, and without any id that can change."""
    with db.orm() as orm:
        return [
            (
                found.started,
                found.total_tokens,
                found.parent and found.parent.started,
                tuple(m.text for m in found.messages if not m.is_copy),
                tuple((it.request.text, it.reply.text, tuple(c.result for c in it.tool_calls)) for it in found.turns),
                tuple((call.result, call.turn.request.text) for call in found.tool_calls),
            )
            for found in orm.scalars(select(HermesSession))
        ]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_several_origins_are_those_opened_one_by_one(seed, way, gather, tmp_path, request):
    """Profiles take ids from one small pool, are cloned, and are restored from backups and then go on."""
    dice, clock = random.Random(seed), noon(1)
    files = {name: write_database(tmp_path / name / "state.db") for name in ("default", "work")}
    open_chats, used, backups, seen = {name: [] for name in files}, dict.fromkeys(files, 0), {}, set()

    def note(name):
        with hermes_orm.open(files[name]) as db:
            seen.update(described(db))

    for step in range(30):
        name, clock = dice.choice(sorted(files)), clock + 3600
        action = dice.choice(["new", "new", "turn", "turn", "compact", "child", "clone", "backup", "restore"])
        chats, fresh, start = open_chats[name], f"s{used[name]}", {"started_at": clock}
        used[name] += 1
        if action == "clone" and len(files) < 4:
            (tmp_path / f"clone{step}").mkdir()
            files[f"clone{step}"] = shutil.copy(files[name], tmp_path / f"clone{step}" / "state.db")
            open_chats[f"clone{step}"], used[f"clone{step}"] = [], used[name]  # It goes on only in new sessions.
        elif action == "backup":
            backups[name] = files[name].read_bytes()
        elif action == "restore" and name in backups:
            if way != "profiles":  # A warehouse keeps what the restore loses.
                note(name)
                sync_file(files[name], request.getfixturevalue(way) if way == "postgres" else None, name, content=True)
            files[name].write_bytes(backups.pop(name))
            chats.clear()
        elif action == "turn" and chats:
            edit(files[name], turn(dice.choice(chats), f"w{step}", clock, step + 1))
        elif action == "compact" and chats:
            edit(files[name], continued(chats.pop(), fresh, clock) + turn(fresh, f"w{step}", clock + 60, step + 1))
            chats.append(fresh)
        else:
            parent = {"parent_session_id": dice.choice(chats)} if action == "child" and chats else {}
            edit(files[name], session(fresh, **start, **parent) + turn(fresh, f"w{step}", clock, step + 1))
            chats.append(fresh)
    for name in files:
        note(name)
    fullest = {found[0]: found for found in sorted(seen, key=lambda found: found[1])}

    with hermes_orm.open(**gather(files)) as db:
        assert Counter(described(db)) == Counter(fullest.values())
        assert column(db, select(func.sum(Usage.total_tokens))) == [sum(found[1] for found in fullest.values())]
        assert column(db, select(func.count(Message.id)).where(~Message.is_copy)) == [
            sum(len(found[3]) for found in fullest.values())
        ]
