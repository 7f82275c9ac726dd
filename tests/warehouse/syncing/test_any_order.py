"""Writes, compactions, prunes, restores and syncs in any order. The test keeps its own ledger of what happened."""

import copy
import random
import shutil
from collections import Counter
from dataclasses import dataclass, field

import pytest

from ...support import DAY, JUNE_1, session
from ..support import carried_over, continued, edit, pruned, query, sync_file, turn

SPENT = "SELECT day, sum(total_tokens), round(sum(cost_usd), 6) FROM hermes_spend GROUP BY day"


@dataclass
class Chat:
    owner: str
    turns: list[str] = field(default_factory=list)
    tokens: int = 0
    is_open: bool = True


class Play:
    """``chats`` is what Hermes' file holds, and ``billed`` what the warehouse should hold."""

    def __init__(self, seed, path, url):
        self.random, self.path, self.url = random.Random(seed), path, url
        self.now, self.chats, self.billed, self.saved = JUNE_1, {}, {}, None
        self.days, self.last_sync, self.parents = {}, JUNE_1, {}

    def step(self):
        self.now += self.random.choice([100, 1000, DAY // 2, DAY])
        moves = [self.begin, self.compact, self.rotate, self.prune, self.back_up, self.restore]
        self.random.choice(moves + [self.write] * 4 + [self.sync] * 3)()

    def pick(self, fits):
        return self.random.choice([key for key, chat in self.chats.items() if fits(key, chat)] or [None])

    def begin(self):
        key = f"s{self.now}"
        self.chats[key] = Chat(owner=key)
        edit(self.path, session(key, started_at=self.now, user_id=key))
        self.write(key)

    def write(self, key=None):
        # A session that goes on from a backup has two futures, of which a warehouse can keep only one.
        if key := key or self.pick(lambda key, chat: chat.is_open and not self.is_behind(key)):
            tokens, word = self.random.randint(1, 1000), f"w{self.now}"
            edit(self.path, turn(key, word, self.now + 5, tokens, tokens * self.random.random()))
            self.chats[key].turns.append(word)
            self.chats[key].tokens += tokens

    def is_behind(self, key):
        return key in self.billed and self.chats[key].tokens < self.billed[key].tokens

    def compact(self):
        if key := self.pick(lambda _, chat: chat.is_open and chat.turns):
            edit(self.path, carried_over(key, key, self.now))

    def rotate(self):
        if key := self.pick(lambda key, chat: chat.is_open and chat.turns and not self.is_behind(key)):
            child = f"s{self.now}"
            edit(self.path, continued(key, child, self.now))
            self.chats[key].is_open, self.chats[child], self.parents[child] = False, Chat(self.chats[key].owner), key

    def prune(self):
        def is_known(key, _):
            """Hermes prunes what is months old, so the warehouse has seen it, and the start of its children."""
            family = [key, *(child for child in self.chats if self.parents.get(child) == key)]
            return all(member in self.billed for member in family) and self.chats[key].tokens <= self.billed[key].tokens

        if key := self.pick(is_known):
            edit(self.path, pruned(key))
            del self.chats[key]

    def back_up(self):
        shutil.copyfile(self.path, self.path.with_name("backup"))
        self.saved = copy.deepcopy(self.chats)

    def restore(self):
        if self.saved is not None:
            shutil.copyfile(self.path.with_name("backup"), self.path)
            self.chats = copy.deepcopy(self.saved)

    def sync(self):
        behind = [key for key in self.chats if self.is_behind(key)]
        assert sync_file(self.path, self.url, content=True).kept == len(behind)
        self.billed |= {key: copy.deepcopy(chat) for key, chat in self.chats.items() if key not in behind}
        self.check_that_everything_counts_once()
        days = {day: figures for day, *figures in query(self.url, SPENT)}
        ((today,),) = query(self.url, f"SELECT date({self.last_sync}, 'unixepoch')")
        assert {d: f for d, f in days.items() if d < today} == {d: f for d, f in self.days.items() if d < today}
        assert all(days[day][0] >= tokens for day, (tokens, _) in self.days.items())
        self.days, self.last_sync = days, self.now

    def check_that_everything_counts_once(self):
        words, by_owner = sorted(word for chat in self.billed.values() for word in chat.turns), Counter()
        for chat in self.billed.values():
            by_owner[chat.owner] += chat.tokens
        assert (
            Counter(dict(query(self.url, "SELECT owner_id, sum(total_tokens) FROM hermes_spend GROUP BY 1")))
            == by_owner
        )
        asked = "SELECT substr(text, 5) FROM hermes_messages WHERE role = 'user' ORDER BY 1"
        assert [word for (word,) in query(self.url, asked)] == words
        assert [word for (word,) in query(self.url, "SELECT call_id FROM hermes_tool_calls ORDER BY 1")] == words
        counts = "SELECT count(*), (SELECT count(*) FROM hermes_turns) FROM hermes_messages"
        assert query(self.url, counts) == [(4 * len(words), len(words))]


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(4))
def test_totals_never_fall_nothing_counts_twice_and_a_closed_day_never_moves(seed, build, sqlite):
    play = Play(seed, build(), sqlite)
    play.begin()
    for _ in range(70):
        play.step()
    play.sync()
