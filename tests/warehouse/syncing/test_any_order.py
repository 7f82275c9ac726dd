"""Homes are written, pruned, restored, cloned and renamed, and synced in any order. The test keeps its own ledger.

Nothing that a sync saw may be lost, nothing may count twice, no closed day may move, and nothing forgotten may return.
``HERMES_ORM_SEEDS=200`` tries more histories.
"""

import copy
import itertools
import os
import random
import shutil
import sqlite3
from collections import Counter, defaultdict
from contextlib import closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pytest
from sqlalchemy import NullPool

from hermes_orm import warehouse
from hermes_orm.warehouse import origins
from hermes_orm.warehouse.database.target import new_engine, url_of

from ...support import DAY, JUNE_1, session
from ..support import carried_over, continued, edit, pruned, sync_file, turn

SEEDS = range(int(os.environ.get("HERMES_ORM_SEEDS", "5")))
SPENT = "SELECT day, sum(total_tokens), round(sum(cost_usd), 6) FROM hermes_spend GROUP BY day"


@dataclass(frozen=True)
class Chat:
    """A session, in whichever home. Two homes can give one id to different sessions."""

    id: str
    started: int
    owner: str  # Each first session has its own, which its descendants share.


@dataclass(frozen=True)
class Turn:
    chat: Chat
    word: str
    time: int
    tokens: int

    @property
    def days(self):
        return {str(datetime.fromtimestamp(time, UTC).date()) for time in (self.time, self.time + 30)}


@dataclass
class Rows:
    """What one file holds."""

    turns: dict[Chat, list[Turn]] = field(default_factory=dict)  # All that each session's counters hold.
    can_be_copied: set[Chat] = field(default_factory=set)  # The sessions that end with a whole turn, not undone.
    ended: set[Chat] = field(default_factory=set)
    begun: int = 0


@dataclass
class Home:
    path: Path
    names: list[str]  # The origins that it has had. It syncs as the last.
    rows: Rows = field(default_factory=Rows)
    backup: Rows | None = None
    lag: int = 0  # How far its clock is behind.


def in_model_usage(new, calls):
    """SQL that adds a turn's spend to ``session_model_usage`` too, as a newer Hermes does."""
    return f"""
        INSERT INTO session_model_usage
            (session_id, model, api_call_count, input_tokens, estimated_cost_usd, first_seen, last_seen)
        VALUES ('{new.chat.id}', 'm', {calls}, {new.tokens}, {new.tokens / 4096}, {new.time + 10}, {new.time + 30})
        ON CONFLICT DO UPDATE SET
            api_call_count = api_call_count + {calls}, input_tokens = input_tokens + {new.tokens},
            estimated_cost_usd = estimated_cost_usd + {new.tokens / 4096}, last_seen = {new.time + 30}
    """


def branched(parent, child):
    """SQL for /branch: a new session that begins with copies of all that its parent has in its context."""
    mark = f'{{"_branched_from": "{parent.id}"}}'
    own = session(
        child.id, started_at=child.started, user_id=child.owner, parent_session_id=parent.id, model_config=mark
    )
    cells = "role, content, tool_calls, tool_call_id"
    return f"""{own}
        INSERT INTO messages (session_id, timestamp, {cells})
        SELECT '{child.id}', {child.started} + row_number() OVER (ORDER BY id) / 1e3, {cells}
        FROM messages WHERE session_id = '{parent.id}' AND active ORDER BY id
    """


class Play:
    """One history. Each move changes a home or the warehouse, and notes in the ledger what a sync must then show.

    What a clone had spent when it was made is known only if a sync saw it. Otherwise it is estimated by replies.
    So with ``is_even``, all turns cost the same and the first clone is made at any moment. Any other follows a sync.
    """

    def __init__(self, seed, path, url):
        self.random, self.now, self.numbers = random.Random(seed), JUNE_1, itertools.count()
        self.engine = new_engine(url_of(url), poolclass=NullPool)  # One engine compiles each statement once.
        self.counts_calls, self.is_even, self.content = seed % 2 == 0, seed % 4 < 2, seed % 8 not in (3, 6)
        self.splits_usage, self.reuses_ids = seed % 3 == 1, seed % 5 < 2
        self.homes = [Home(path, ["first/default"])]
        self.seen, self.senders = set(), defaultdict(set)  # The turns that were synced, and each chat's origins.
        self.forgotten_owners, self.forgotten_before, self.ever_pruned = set(), 0, set()
        self.undone = set()
        self.days, self.ids = {}, {}

    def play(self, steps):
        self.begin(self.homes[0])
        moves = [self.begin, self.compact, self.rotate, self.branch, self.retry, self.undo, self.clear, self.prune]
        moves += [self.make_anew, self.back_up, self.restore, self.clone, self.clone, self.copy_over]
        moves += [self.rename_host, self.rename_profile, self.swap_names, self.rename_origin, self.forget_origin]
        moves += [self.forget, self.set_clock_back]
        for _ in range(steps):
            self.now += self.random.choice([100, 1000, DAY // 2, DAY]) + 1
            move, home = self.random.choice(moves + [self.write] * 9 + [self.sync] * 6), self.random.choice(self.homes)
            print(move.__name__, home.path.name, home.names[-1], self.time(home))  # Shown after a failure.
            move(home)
        for home in self.homes:
            self.sync(home)

    def query(self, statement):
        with closing(sqlite3.connect(self.engine.url.database)) as database:
            return database.execute(statement).fetchall()

    def time(self, home):
        return self.now - home.lag

    def pick(self, things):
        return self.random.choice(list(things) or [None])

    def open_chat(self, home, *, to_copy=False):
        chats = (chat for chat in home.rows.turns if chat not in home.rows.ended)
        return self.pick(chat for chat in chats if not to_copy or chat in home.rows.can_be_copied)

    def new_chat(self, home, parent=None):
        """With ``reuses_ids``, clones give the same ids to different sessions, as cron jobs and API clients do."""
        home.rows.begun = home.rows.begun + 1 if self.reuses_ids else next(self.numbers)
        owner = parent.owner if parent else f"u{next(self.numbers)}"
        chat = Chat(f"s{home.rows.begun}", self.time(home), owner)
        home.rows.turns[chat] = []
        return chat

    def begin(self, home):
        chat = self.new_chat(home)
        edit(home.path, session(chat.id, started_at=chat.started, user_id=chat.owner))
        self.write(home, chat)

    def write(self, home, chat=None):
        if chat := chat or self.open_chat(home):
            tokens = 128 if self.is_even else self.random.randint(1, 1000)
            new = Turn(chat, f"w{next(self.numbers)}", self.time(home) + 5, tokens)
            print(" ", chat.id, new.word, tokens)
            counted = f"UPDATE sessions SET api_call_count = api_call_count + 2 WHERE id = '{chat.id}';"
            edit(home.path, turn(chat.id, new.word, new.time, tokens, tokens / 4096) + counted * self.counts_calls)
            if self.splits_usage:
                edit(home.path, in_model_usage(new, calls=2 * self.counts_calls))
            home.rows.turns[chat].append(new)
            home.rows.can_be_copied.add(chat)

    def retry(self, home):
        """Hermes deletes a turn that has just been made, keeps its spend, and answers again."""
        if chat := self.open_chat(home):
            self.write(home, chat)
            self.sync(home)
            edit(home.path, "DELETE FROM messages WHERE id > (SELECT max(id) - 4 FROM messages)")
            self.now += 61
            self.write(home, chat)
            self.sync_if_cloned(home)

    def sync_if_cloned(self, home):
        """Two clones can delete messages with the same ids. Only a file's own origin knows which of them it was."""
        if len(self.homes) > 1:
            self.sync(home)

    def undo(self, home):
        if chat := self.open_chat(home):
            self.write(home, chat)
            edit(home.path, "UPDATE messages SET active = 0 WHERE id > (SELECT max(id) - 4 FROM messages)")
            edit(home.path, f"UPDATE sessions SET rewind_count = rewind_count + 1 WHERE id = '{chat.id}'")
            self.undone.add(home.rows.turns[chat][-1])
            home.rows.can_be_copied.remove(chat)

    def clear(self, home):
        """Hermes deletes all messages of a session, and keeps its counters."""
        if self.counts_calls and (chat := self.open_chat(home)):  # Nothing else tells two emptied clones apart.
            self.sync(home)
            edit(home.path, f"DELETE FROM messages WHERE session_id = '{chat.id}'")
            self.ever_pruned.add(chat.owner)
            self.write(home, chat)
            self.sync_if_cloned(home)

    def compact(self, home):
        if chat := self.open_chat(home, to_copy=True):
            edit(home.path, carried_over(chat.id, chat.id, self.time(home)))

    def rotate(self, home):
        if chat := self.open_chat(home, to_copy=True):
            edit(home.path, continued(chat.id, self.new_chat(home, chat).id, self.time(home)))
            home.rows.ended.add(chat)

    def branch(self, home):
        if chat := self.open_chat(home, to_copy=True):
            edit(home.path, branched(chat, self.new_chat(home, chat)))

    def prune(self, home, chat=None):
        """Hermes prunes what is months old, so a sync has seen it, and the start of its children."""
        if chat := chat or self.pick(home.rows.turns):
            self.sync(home)
            edit(home.path, pruned(chat.id))
            del home.rows.turns[chat]
            self.ever_pruned.add(chat.owner)

    def make_anew(self, home):
        """A chat goes on after its session was deleted. Hermes gives it the old id, a new start and empty counters."""
        if old := self.open_chat(home):
            self.prune(home, old)
            chat = Chat(old.id, self.time(home), old.owner)
            home.rows.turns[chat] = []
            edit(home.path, session(chat.id, started_at=chat.started, user_id=chat.owner))
            self.write(home, chat)

    def back_up(self, home):
        self.sync(home)
        shutil.copyfile(home.path, home.path.with_suffix(".backup"))
        home.backup = copy.deepcopy(home.rows)

    def restore(self, home):
        """A sync sees how far the counters fell. Otherwise that can only be estimated."""
        if home.backup:
            shutil.copyfile(home.path.with_suffix(".backup"), home.path)
            home.rows, begun = copy.deepcopy(home.backup), home.rows.begun
            home.rows.begun = max(begun, 1000 * next(self.numbers))  # One origin gives no id to two sessions.
            self.sync(home)

    def clone(self, home):
        if len(self.homes) < 3:
            if not self.is_even or len(self.homes) > 1:
                self.sync(home)
            name = f"clone{next(self.numbers)}"
            path = shutil.copyfile(home.path, home.path.with_name(f"{name}.db"))
            self.homes.append(Home(path, [f"{name}/default"], copy.deepcopy(home.rows), lag=home.lag))

    def copy_over(self, home):
        """Someone replaces one home's file by another's."""
        if (source := self.pick(self.homes)) is not home:
            self.sync(source)
            shutil.copyfile(source.path, home.path)
            home.rows = copy.deepcopy(source.rows)
            home.rows.begun = 1000 * next(self.numbers)

    def rename_host(self, home):
        renamed = f"host{next(self.numbers)}/{home.names[-1].partition('/')[2]}"
        home.names.append(self.random.choice([renamed, self.pick(home.names)]))

    def rename_profile(self, home):
        home.names.append(f"{home.names[-1].partition('/')[0]}/profile{next(self.numbers)}")

    def swap_names(self, home):
        """Two profiles take each other's names, so each origin goes on with a file that it has never sent."""
        if (other := self.pick(self.homes)) is not home and not self.reuses_ids:
            self.sync(home)
            self.sync(other)
            home.names, other.names = other.names, home.names

    def set_clock_back(self, home):
        home.lag += self.random.choice([3607, DAY + 7])

    def stored_name(self, home):
        stored = {name for (name,) in self.query("SELECT origin FROM hermes_origins")} if self.seen else ()
        return self.pick(name for name in home.names if name in stored)

    def rename_origin(self, home):
        self.rename_host(home)
        if (old := self.stored_name(home)) and old != (new := home.names[-1]):
            print(" ", old, "to", new)
            origins.rename(self.engine, old, new)
            for names in self.senders.values():
                if old in names:
                    names.remove(old)
                    names.add(new)
            self.check()

    def forget_origin(self, home):
        """Not if a part of a conversation would go, or one that pruning has cut: its copies could then count."""
        name = self.stored_name(home)
        lost = {chat for chat, names in self.senders.items() if names == {name}}
        staying = {chat.owner for chat, names in self.senders.items() if names - {name}}
        if name and not {chat.owner for chat in lost} & (staying | self.ever_pruned) and not self.was_retried(lost):
            print(" ", name)
            origins.forget(self.engine, name)
            self.seen = {turn for turn in self.seen if turn.chat not in lost}
            for names in self.senders.values():
                names.discard(name)
            if lost:
                self.days, self.ids = None, {}
            self.check()

    def was_retried(self, chats):
        """Whether a file counts tokens of these for which it has no messages."""
        stored = set()
        for home in self.homes:
            with closing(sqlite3.connect(home.path)) as file:
                stored.update(word for (word,) in file.execute("SELECT tool_call_id FROM messages"))
        return any(turn.word not in stored for turn in self.seen if turn.chat in chats)

    def forget(self, _home):
        if not (chosen := self.pick(sorted(self.seen, key=lambda turn: turn.word))):
            return
        if self.random.random() < 0.5:
            warehouse.forget(self.engine, text_before=datetime.fromtimestamp(chosen.time - 1, UTC))
            self.forgotten_before = max(self.forgotten_before, chosen.time - 1)
        else:
            warehouse.forget(self.engine, owner=chosen.chat.owner)
            self.forgotten_owners.add(chosen.chat.owner)
        self.check()

    def sync(self, home):
        sync_file(home.path, self.engine, home.names[-1], content=self.content)
        new = {turn for turns in home.rows.turns.values() for turn in turns} - self.seen
        self.seen |= new
        for chat in home.rows.turns:
            self.senders[chat].add(home.names[-1])
        self.check(new)

    def check(self, new=()):
        self.check_that_everything_counts_once()
        self.check_that_only_the_forgotten_lacks_text()
        self.check_that_ids_stay()
        self.check_that_closed_days_stay({day for turn in new for day in turn.days})

    def check_that_everything_counts_once(self):
        words, by_owner = sorted(turn.word for turn in self.seen), Counter()
        assert [word for (word,) in self.query("SELECT call_id FROM hermes_tool_calls ORDER BY 1")] == words
        counts = "SELECT count(*), (SELECT count(*) FROM hermes_turns) FROM hermes_messages"
        assert self.query(counts) == [(4 * len(self.seen - self.undone), len(words))]
        for seen in self.seen:
            by_owner["forgotten" if seen.chat.owner in self.forgotten_owners else seen.chat.owner] += seen.tokens
        assert dict(self.query("SELECT owner_id, sum(total_tokens) FROM hermes_spend GROUP BY 1")) == by_owner

    def check_that_only_the_forgotten_lacks_text(self):
        kept = (t for t in self.seen if t.time > self.forgotten_before and t.chat.owner not in self.forgotten_owners)
        words = sorted(turn.word for turn in kept if self.content)
        asked = self.query("SELECT substr(content, 5), is_copy FROM hermes_stored_messages WHERE content LIKE 'Ask %'")
        assert sorted(word for word, is_copy in asked if not is_copy) == words
        assert {word for word, _ in asked} <= set(words)  # A branch begins with copies.

    def check_that_ids_stay(self):
        calls = self.query("SELECT call_id, session_id, message_id FROM hermes_tool_calls")
        ids = {word: rest for word, *rest in calls}
        assert ids.items() >= self.ids.items()
        self.ids = ids

    def check_that_closed_days_stay(self, with_new_turns):
        """Spend that nothing dates falls on the day of the sync."""
        days = {day: figures for day, *figures in self.query(SPENT)}
        if self.days is not None:
            assert all(days.get(day, [0])[0] >= tokens for day, (tokens, _) in self.days.items())
            moved = {day for day in days if days[day] != self.days.get(day)}
            assert moved <= with_new_turns | {str(datetime.now(UTC).date())}
        self.days = days


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 0)) for seed in SEEDS])
def test_nothing_is_lost_or_counts_twice_and_no_id_or_closed_day_moves(seed, build, sqlite):
    Play(seed, build(), sqlite).play(60 if seed else 20)
