"""Homes are written, pruned, restored, cloned and renamed, and synced in any order. The test keeps its own ledger.

``HERMES_ORM_SEEDS=200`` tries more histories.
"""

import copy
import itertools
import os
import random
import shutil
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import pytest

from hermes_orm import warehouse
from hermes_orm.warehouse import origins

from ...support import DAY, JUNE_1, session
from ..support import carried_over, continued, edit, pruned, query, sync_file, turn

SEEDS = range(int(os.environ.get("HERMES_ORM_SEEDS", "6")))
SPENT = "SELECT day, sum(total_tokens), round(sum(cost_usd), 6) FROM hermes_spend GROUP BY day"


@dataclass(frozen=True)
class Chat:
    """A session, in whichever home. Two homes can give one id to different sessions."""

    id: str
    started: int
    owner: str  # Each conversation has its own.
    parent: "Chat | None" = None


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

    turns: dict[Chat, list[Turn]] = field(default_factory=dict)
    ended: set[Chat] = field(default_factory=set)
    begun: int = 0


@dataclass
class Home:
    path: Path
    names: list[str]  # The origins that it has had. It syncs as the last.
    rows: Rows = field(default_factory=Rows)
    backup: Rows | None = None
    lag: int = 0  # How far its clock is behind.


class Play:
    """What a clone had spent when it was made is known only if a sync saw it. Otherwise it is estimated by replies.

    So with ``is_even``, all turns cost the same and a home is cloned at any moment. Without, it is synced first.
    """

    def __init__(self, seed, path, url):
        self.random, self.url, self.now, self.numbers = random.Random(seed), url, JUNE_1, itertools.count()
        self.counts_calls, self.is_even, self.content = seed % 2 == 0, seed % 4 < 2, seed % 8 not in (3, 6)
        self.homes = [Home(path, ["first"])]
        self.seen, self.senders = set(), defaultdict(set)  # The turns that were synced, and each chat's origins.
        self.forgotten_owners, self.forgotten_before, self.ever_pruned = set(), 0, set()
        self.days, self.ids = {}, {}

    def play(self, steps):
        self.begin(self.homes[0])
        moves = [self.begin, self.compact, self.rotate, self.prune, self.retry, self.back_up, self.restore, self.clone]
        moves += [self.rename_host, self.rename_origin, self.forget_origin, self.forget, self.set_clock_back]
        for _ in range(steps):
            self.now += self.random.choice([100, 1000, DAY // 2, DAY]) + 1
            move, home = self.random.choice(moves + [self.write] * 7 + [self.sync] * 5), self.random.choice(self.homes)
            print(move.__name__, home.path.name, home.names[-1], self.time(home))  # Shown after a failure.
            move(home)
        for home in self.homes:
            self.sync(home)

    def time(self, home):
        return self.now - home.lag

    def pick(self, things):
        return self.random.choice(list(things) or [None])

    def open_chat(self, home, *, with_turns=False):
        chats = home.rows.turns.items()
        return self.pick(chat for chat, turns in chats if chat not in home.rows.ended and (turns or not with_turns))

    def new_chat(self, home, parent=None):
        home.rows.begun += 1
        owner = parent.owner if parent else f"u{next(self.numbers)}"
        chat = Chat(f"s{home.rows.begun}", self.time(home), owner, parent)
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
            home.rows.turns[chat].append(new)

    def retry(self, home):
        """Hermes deletes a turn that has just been made, keeps its spend, and answers again."""
        if chat := self.open_chat(home):
            self.write(home, chat)
            self.sync(home)
            edit(home.path, "DELETE FROM messages WHERE id > (SELECT max(id) - 4 FROM messages)")
            self.now += 61
            self.write(home, chat)

    def compact(self, home):
        if chat := self.open_chat(home, with_turns=True):
            edit(home.path, carried_over(chat.id, chat.id, self.time(home)))

    def rotate(self, home):
        if chat := self.open_chat(home, with_turns=True):
            edit(home.path, continued(chat.id, self.new_chat(home, chat).id, self.time(home)))
            home.rows.ended.add(chat)

    def prune(self, home):
        """Hermes prunes what is months old, so a sync has seen it, and the start of its children."""
        if chat := self.pick(home.rows.turns):
            self.sync(home)
            edit(home.path, pruned(chat.id))
            del home.rows.turns[chat]
            self.ever_pruned.add(chat.owner)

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
            if not self.is_even:
                self.sync(home)
            name = f"clone{next(self.numbers)}"
            path = shutil.copyfile(home.path, home.path.with_name(f"{name}.db"))
            self.homes.append(Home(path, [name], copy.deepcopy(home.rows), lag=home.lag))

    def rename_host(self, home):
        home.names.append(self.random.choice([f"host{next(self.numbers)}", self.pick(home.names)]))

    def set_clock_back(self, home):
        home.lag += self.random.choice([3607, DAY + 7])

    def stored_name(self, home):
        stored = {name for (name,) in query(self.url, "SELECT origin FROM hermes_origins")} if self.seen else ()
        return self.pick(name for name in home.names if name in stored)

    def rename_origin(self, home):
        self.rename_host(home)
        if (old := self.stored_name(home)) and old != (new := home.names[-1]):
            print(" ", old, "to", new)
            origins.rename(self.url, old, new)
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
            origins.forget(self.url, name)
            self.seen = {turn for turn in self.seen if turn.chat not in lost}
            for names in self.senders.values():
                names.discard(name)
            if lost:
                self.days, self.ids = None, {}
            self.check()

    def was_retried(self, chats):
        """Whether a file counts tokens of these for which it has no messages."""
        stored = {
            word
            for home in self.homes
            for (word,) in query(f"sqlite:///{home.path}", "SELECT tool_call_id FROM messages")
        }
        return any(turn.word not in stored for turn in self.seen if turn.chat in chats)

    def forget(self, _home):
        if not (chosen := self.pick(sorted(self.seen, key=lambda turn: turn.word))):
            return
        if self.random.random() < 0.5:
            warehouse.forget(self.url, text_before=datetime.fromtimestamp(chosen.time - 1, UTC))
            self.forgotten_before = max(self.forgotten_before, chosen.time - 1)
        else:
            warehouse.forget(self.url, owner=chosen.chat.owner)
            self.forgotten_owners.add(chosen.chat.owner)
        self.check()

    def sync(self, home):
        sync_file(home.path, self.url, home.names[-1], content=self.content)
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
        assert [word for (word,) in query(self.url, "SELECT call_id FROM hermes_tool_calls ORDER BY 1")] == words
        counts = "SELECT count(*), (SELECT count(*) FROM hermes_turns) FROM hermes_messages"
        assert query(self.url, counts) == [(4 * len(words), len(words))]
        for seen in self.seen:
            by_owner["forgotten" if seen.chat.owner in self.forgotten_owners else seen.chat.owner] += seen.tokens
        assert dict(query(self.url, "SELECT owner_id, sum(total_tokens) FROM hermes_spend GROUP BY 1")) == by_owner

    def check_that_only_the_forgotten_lacks_text(self):
        kept = (t for t in self.seen if t.time > self.forgotten_before and t.chat.owner not in self.forgotten_owners)
        asked = query(self.url, "SELECT substr(content, 5) FROM hermes_stored_messages WHERE content LIKE 'Ask %'")
        assert sorted(word for (word,) in asked) == sorted(turn.word for turn in kept if self.content)

    def check_that_ids_stay(self):
        ids = {
            word: rest
            for word, *rest in query(self.url, "SELECT call_id, session_id, message_id FROM hermes_tool_calls")
        }
        assert ids.items() >= self.ids.items()
        self.ids = ids

    def check_that_closed_days_stay(self, with_new_turns):
        """Spend that nothing dates falls on the day of the sync."""
        days = {day: figures for day, *figures in query(self.url, SPENT)}
        if self.days is not None:
            assert all(days.get(day, [0])[0] >= tokens for day, (tokens, _) in self.days.items())
            moved = {day for day in days if days[day] != self.days.get(day)}
            assert moved <= with_new_turns | {str(datetime.now(UTC).date())}
        self.days = days


@pytest.mark.parametrize("seed", [pytest.param(seed, marks=[pytest.mark.slow] * (seed > 0)) for seed in SEEDS])
def test_nothing_is_lost_or_counts_twice_and_no_id_or_closed_day_moves(seed, build, sqlite):
    Play(seed, build(), sqlite).play(60 if seed else 25)
