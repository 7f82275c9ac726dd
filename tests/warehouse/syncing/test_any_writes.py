"""Every write of Hermes' own storage code, in any order between syncs. The test keeps a ledger of its own."""

import copy
import os
import random
from dataclasses import dataclass, field

import pytest

from ...support import DAY, JUNE_1
from ..support import SUMMARY, query
from .hermes_home import Home, hermes  # noqa: F401

SPENT = """
    SELECT CAST(day AS TEXT), sum(total_tokens), round(CAST(sum(cost_usd) AS NUMERIC), 6) FROM hermes_spend GROUP BY day
"""
SEEDS = range(int(os.environ.get("HERMES_ORM_SEEDS", "4")))


@dataclass
class Chat:
    """A session as the file has it. A turn is known by a number, which its words and its call have in them."""

    live: list[int] = field(default_factory=list)  # The turns in the model's context.
    stored: set[int] = field(default_factory=set)  # The turns of which it has rows, copies and undone ones included.
    spent: dict[int, int] = field(default_factory=dict)  # The tokens in its counters, by turn.
    side: dict[int, int] = field(default_factory=dict)  # The same for side tasks.
    is_open: bool = True
    parent: str | None = None


class Play:
    def __init__(self, seed, home):
        self.random, self.home, self.now, self.number = random.Random(seed), home, JUNE_1, 0
        self.chats, self.backup, self.unseen = {}, None, set()
        self.seen_turns, self.seen_tokens, self.undone = set(), {}, set()
        self.days, self.closed_before = {}, ""

    def step(self):
        self.wait(self.random.choice([100, 1000, DAY // 2, DAY]))
        moves = [self.begin, self.retry, self.rewrite, self.clear, self.delete, self.reimport, self.undo, self.compact]
        moves += [self.rotate, self.branch, self.prune, self.home.recover, self.back_up, self.restore, self.side_task]
        move = self.random.choice(moves + [self.rename_host] * 2 + [self.write] * 7 + [self.sync] * 6)
        print(
            move.__name__, self.now, {k: (c.live, sum(c.spent.values())) for k, c in self.chats.items()}
        )  # pytest shows this after a failure.
        move()

    def wait(self, seconds):
        self.now += seconds
        self.home.set_clock(self.now)

    def pick(self, least_turns=0):
        fitting = [key for key, chat in self.chats.items() if chat.is_open and len(chat.live) >= least_turns]
        return self.random.choice(fitting or [None])

    def fresh(self):
        self.number += 1
        return self.number

    def context(self, key):
        return self.home.context(key, with_times=self.random.random() < 0.5)

    def begin(self):
        key = f"s{self.fresh()}"
        self.home.create_session(key, "cli", user_id="ann")
        self.chats[key] = Chat()
        self.unseen.add(key)
        self.write(key)

    def write(self, key=None):
        if not (key := key or self.pick()):
            return
        turn, tokens, home = self.fresh(), self.random.randint(1, 1000), self.home
        words, call = f"{turn} {'x' * turn}", {"id": f"c{turn}", "function": {"name": "ls", "arguments": "{}"}}
        self.wait(2)
        home.append_message(key, "user", words)
        self.wait(2)
        home.update_token_counts(
            key, input_tokens=tokens, model="m", api_call_count=2, estimated_cost_usd=tokens / 4096
        )
        home.append_message(key, "assistant", "", tool_calls=[call])
        self.wait(2)
        home.append_message(key, "tool", "{}", tool_call_id=call["id"])
        self.wait(2)
        home.append_message(key, "assistant", f"Done: {words}")
        chat = self.chats[key]
        chat.live.append(turn)
        chat.stored.add(turn)
        chat.spent[turn] = tokens

    def side_task(self):
        if key := self.pick():
            self.home.record_auxiliary_usage(key, "vision", model="small", input_tokens=3)
            self.chats[key].side[self.fresh()] = 3
            self.write(key)

    def before_losing_rows(self):
        """A session's owner, and its link to the originals of its copies, are known only once a sync has seen them."""
        if self.unseen:
            self.sync()

    def rewrite(self, key=None, dropped=0):
        if key := key or self.pick(1):
            self.before_losing_rows()
            rows, chat = self.context(key), self.chats[key]
            self.home.replace_messages(key, rows[: len(rows) - 4 * dropped])
            chat.live = chat.live[: len(chat.live) - dropped]
            chat.stored = set(chat.live)

    def retry(self):
        if key := self.pick(1):
            self.rewrite(key, dropped=1)
            self.write(key)

    def clear(self):
        if key := self.pick():
            self.before_losing_rows()
            self.home.clear_messages(key)
            self.chats[key].live, self.chats[key].stored = [], set()
            self.write(key)  # Without a new message, fallen counters are taken for a backup's.

    def delete(self):
        """The new session has no owner, and only an origin that has sent the old one knows that the two are one."""
        if key := self.pick():
            self.sync()
            self.home.delete_session(key)
            self.home.ensure_session(key)
            self.chats[key] = Chat()
            self.unseen.add(key)
            self.write(key)

    def prune(self):
        if key := self.random.choice([key for key, chat in self.chats.items() if not chat.is_open] or [None]):
            self.before_losing_rows()
            self.home.prune_sessions(
                older_than_days=None, started_after=self.started(key) - 1, started_before=self.started(key) + 1
            )
            assert self.home.get_session(key) is None
            del self.chats[key]

    def started(self, key):
        return self.home.get_session(key)["started_at"]

    def reimport(self):
        if key := self.pick():
            self.before_losing_rows()
            exported, chat = self.home.export_session(key), self.chats[key]
            self.home.delete_session(key)
            self.home.import_sessions([exported])
            chat.stored, chat.side = set(chat.live), {}
            self.write(key)

    def undo(self):
        """Only a turn of its own that has just been made, so that it is in no branch and no backup."""
        if key := self.pick():
            self.write(key)
            if self.random.random() < 0.5:
                self.sync()
            request = [row for row in self.home.get_messages(key) if row["role"] == "user"][-1]
            self.home.rewind_to_message(key, request["id"])
            self.undone.add(self.chats[key].live.pop())

    def compacted(self, key):
        summary = {"role": "user", "content": f"{SUMMARY} {'y' * self.fresh()}"}
        return [summary, *self.context(key)[-4:]]

    def compact(self):
        if key := self.pick(1):
            self.home.archive_and_compact(key, self.compacted(key))
            del self.chats[key].live[:-1]

    def child(self, parent, rows, turns, **options):
        key = f"s{self.fresh()}"
        self.home.create_session(key, "cli", parent_session_id=parent, **options)
        self.home.replace_messages(key, rows)
        self.chats[key] = Chat(list(turns), set(turns), parent=parent)
        self.unseen.add(key)

    def rotate(self):
        if key := self.pick(1):
            self.home.end_session(key, "compression")
            self.chats[key].is_open = False
            self.child(key, self.compacted(key), self.chats[key].live[-1:])

    def branch(self):
        if key := self.pick(1):
            self.child(key, self.context(key), self.chats[key].live, model_config={"_branched_from": key})

    def rename_host(self):
        self.before_losing_rows()
        self.home.origin = self.random.choice(["a", "b", "c"])

    def back_up(self):
        self.sync()
        self.home.back_up()
        self.backup = copy.deepcopy(self.chats)

    def restore(self):
        """A sync sees how far the counters fell. Otherwise that can only be estimated."""
        if self.backup is not None:
            self.home.restore()
            self.chats = copy.deepcopy(self.backup)
            self.sync()

    def sync(self):
        self.home.sync()
        self.unseen.clear()
        for chat in self.chats.values():
            self.seen_turns |= chat.stored
            self.seen_tokens |= chat.spent | chat.side
        self.check_rows()
        self.check_days()

    def check_rows(self):
        url, turns = self.home.url, sorted(self.seen_turns)
        calls = query(url, "SELECT call_id, is_undone, result_message_id IS NOT NULL FROM hermes_tool_calls")
        assert sorted(int(call[1:]) for call, _, _ in calls) == turns
        assert all(is_answered for _, _, is_answered in calls)
        undone = {int(call[1:]) for call, is_undone, _ in calls if is_undone}
        assert undone <= self.undone
        assert undone >= {turn for chat in self.chats.values() for turn in chat.stored & self.undone}
        assert self.home.one("SELECT count(*) FROM hermes_messages") == 4 * (len(turns) - len(undone))
        whole = "SELECT call_count, reply_message_id IS NOT NULL FROM hermes_turns"
        assert query(url, whole) == [(1, True)] * len(turns)
        if self.home.content:
            asked = query(url, "SELECT text FROM hermes_messages WHERE role = 'user'")
            assert sorted(int(text.split()[0]) for (text,) in asked) == sorted(set(turns) - undone)
        twice = """
            SELECT m.id FROM hermes_messages m JOIN hermes_sessions s ON s.id = m.session_id
            GROUP BY s.conversation_id, m.id HAVING count(*) > 1
        """
        assert query(url, twice) == []
        assert self.home.one("SELECT coalesce(sum(total_tokens), 0) FROM hermes_spend") == sum(
            self.seen_tokens.values()
        )
        assert query(url, "SELECT DISTINCT owner_id FROM hermes_spend") == [("ann",)]

    def check_days(self):
        days = {day: figures for day, *figures in query(self.home.url, SPENT)}
        closed = [{day: of[day] for day in of if day < self.closed_before} for of in (days, self.days)]
        assert closed[0] == closed[1]
        self.days, self.closed_before = days, max(days)


@pytest.mark.slow
@pytest.mark.parametrize("seed", SEEDS)
def test_nothing_seen_is_lost_nothing_counts_twice_and_a_closed_day_never_moves(seed, hermes, tmp_path, request):  # noqa: F811
    url = request.getfixturevalue("postgres" if seed == 3 else "sqlite")
    play = Play(seed, Home(hermes, tmp_path, url, content=seed % 2 == 1))
    play.wait(0)
    play.begin()
    play.sync()
    for _ in range(60):
        play.step()
    play.sync()
    play.home.close()
