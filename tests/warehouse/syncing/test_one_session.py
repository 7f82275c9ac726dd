"""Many histories of one session in several files, on plain values. ``test_any_order`` plays fewer, on real files."""

import copy
import itertools
import json
import os
import random
from dataclasses import dataclass, field

import pytest

from hermes_orm.rules.spend import ledger
from hermes_orm.rules.spend.counters import Spend
from hermes_orm.warehouse.privacy.policy import TextPolicy
from hermes_orm.warehouse.stored_rows import Entry, FileSession, Kind, StoredSession
from hermes_orm.warehouse.syncing.family_update import update_messages, update_rows_and_spend
from hermes_orm.warehouse.syncing.updating import SessionUpdate, SyncOptions

from ...support import JUNE_1

SEEDS = int(os.environ.get("HERMES_ORM_SEEDS", "100"))
NO_TEXT = TextPolicy(sends=False, keeps=False, redacts=False)


@dataclass(frozen=True)
class Turn:
    """A request, and its reply ten seconds later."""

    time: float
    tokens: int


@dataclass
class File:
    started: float
    spent: list[Turn] = field(default_factory=list)  # What the session's counters hold.
    rows: dict[int, Turn] = field(default_factory=dict)  # By the id of the request. That of the reply is the next.
    undone: set[Turn] = field(default_factory=set)
    highest_id: int = 0

    def session(self, *, counts_calls):
        counters = [len(self.spent) * counts_calls, sum(turn.tokens for turn in self.spent), 0, 0, 0, 0]
        row = {"id": "chat", "conversation_id": "chat", "began_at": self.started, "rewind_count": len(self.undone)}
        usage = [Spend("m", "", "", counters, None, "unknown", from_counters=True)]
        return FileSession(row, json.dumps(counters + [0] * 12), usage, entries=list(self.entries()))

    def entries(self):
        for request_id, turn in self.rows.items():
            for step, role in enumerate(("user", "assistant")):
                key, is_undone = request_id + step, turn in self.undone
                cells = {"hermes_id": key, "timestamp": turn.time + 10 * step, "role": role, "is_undone": is_undone}
                yield Entry("chat", key, Kind.ASIDE if is_undone else Kind.HISTORY, cells | {"size": 5})

    def was_deleted(self, message_id):
        return message_id <= self.highest_id and not {message_id, message_id - 1} & self.rows.keys()


@dataclass
class Home:
    origin: str
    file: File
    backup: File | None = None
    lag: int = 0  # How far its clock is behind.


class Play:
    """A move begins or ends with a sync wherever spend could otherwise only be estimated."""

    def __init__(self, seed):
        self.random, self.now, self.numbers = random.Random(seed), JUNE_1, itertools.count()
        self.counts_calls, self.is_even = seed % 2 == 0, seed % 4 < 2
        self.homes, self.stored, self.last_seen = [Home("first", File(self.now))], StoredSession(), {}
        self.seen = set()

    def play(self, steps):
        self.write(self.homes[0])
        moves = [self.retry, self.undo, self.make_anew, self.back_up, self.restore, self.set_clock_back]
        moves += [self.clone, self.copy_over, self.rename, self.swap_names, self.merge_origins]
        moves += [self.clear] * self.counts_calls  # Nothing else tells two emptied clones apart.
        moves = self.random.sample(moves, 5) + [self.clone] + [self.write] * 4 + [self.sync] * 3
        for _ in range(steps):
            move, home = self.random.choice(moves), self.random.choice(self.homes)
            print(move.__name__, self.homes.index(home), home.origin)  # Shown after a failure.
            move(home)
        for home in self.homes:
            self.sync(home)

    def write(self, home):
        self.now += 100.25
        file, turn = home.file, Turn(self.now - home.lag, 100 if self.is_even else self.random.randint(1, 1000))
        print(" ", turn)
        file.spent.append(turn)
        file.rows[file.highest_id + 1] = turn
        file.highest_id += 2

    def retry(self, home):
        self.write(home)
        self.sync(home)
        home.file.rows.popitem()
        self.write(home)
        self.sync_if_cloned(home)

    def undo(self, home):
        self.write(home)
        home.file.undone.add(home.file.spent[-1])

    def clear(self, home):
        self.sync(home)
        home.file.rows.clear()
        if self.random.random() < 0.5 or len(self.homes) > 1:
            self.write(home)
        self.sync_if_cloned(home)

    def sync_if_cloned(self, home):
        """Two clones can delete messages with the same ids. Only a file's own origin knows which of them it was."""
        if len(self.homes) > 1:
            self.sync(home)

    def make_anew(self, home):
        self.sync(home)
        self.now += 100.25
        home.file = File(self.now - home.lag, highest_id=home.file.highest_id)
        self.write(home)

    def back_up(self, home):
        self.sync(home)
        home.backup = copy.deepcopy(home.file)

    def restore(self, home):
        if home.backup:
            home.file = copy.deepcopy(home.backup)
            self.sync(home)

    def set_clock_back(self, home):
        home.lag += 3607

    def clone(self, home):
        if len(self.homes) < 3:
            if not self.is_even or len(self.homes) > 1:
                self.sync(home)
            self.homes.append(Home(f"clone{next(self.numbers)}", copy.deepcopy(home.file), lag=home.lag))

    def copy_over(self, home):
        self.sync(source := self.random.choice(self.homes))
        home.file = copy.deepcopy(source.file)

    def rename(self, home):
        home.origin = f"host{next(self.numbers)}"

    def swap_names(self, home):
        self.sync(other := self.random.choice(self.homes))
        self.sync(home)
        home.origin, other.origin = other.origin, home.origin

    def merge_origins(self, _home):
        """As ``origins rename`` does with an origin that no home has any longer."""
        for origin in sorted(self.last_seen.keys() - {home.origin for home in self.homes}):
            cells = self.stored.row.get("former_checkpoints"), self.last_seen.pop(origin).get("checkpoints")
            points = [point for cell in cells for point in ledger.from_json(cell)]
            self.stored.row = self.stored.row | {"former_checkpoints": ledger.to_json(points)}

    def sync(self, home):
        file, origin = home.file, home.origin
        options = SyncOptions(NO_TEXT, None, False, self.now, file.highest_id, file.was_deleted, lambda _: {})
        own = self.last_seen.get(origin, {"origin": origin, "hermes_id": "chat", "number": 1})
        others = [row for name, row in self.last_seen.items() if name != origin]
        self.stored = self.stored.copy()
        update = SessionUpdate(file.session(counts_calls=self.counts_calls), self.stored, own, others, options)
        update_messages([update], {"chat": self.stored})
        update_rows_and_spend([update], {"chat": self.stored})
        self.last_seen[origin] = update.last_seen
        self.seen.update(file.spent)
        asked = [entry.cells["timestamp"] for entry in self.stored.entries if entry.role == "user"]
        assert sorted(asked) == sorted(turn.time for turn in self.seen)
        assert self.stored.row["total_tokens"] == sum(turn.tokens for turn in self.seen)


@pytest.mark.parametrize("part", [0, pytest.param(1, marks=pytest.mark.slow)])
def test_every_turn_and_its_spend_count_once(part):
    for seed in range(SEEDS // 5) if part == 0 else range(SEEDS // 5, SEEDS):
        print("seed", seed)
        Play(seed).play(25)


def test_a_session_that_was_made_anew_is_no_backup_although_a_clone_sent_it_first():
    play = Play(seed=0)  # Each turn has 100 tokens.
    (first,) = play.homes
    play.write(first)
    play.write(first)
    play.make_anew(first)
    play.clone(first)
    play.write(play.homes[1])
    play.sync(play.homes[1])
    play.clear(first)
    assert play.stored.row["total_tokens"] == 500
