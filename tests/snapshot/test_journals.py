"""Following the journals in DELETE mode. A transaction is held open over a step, so that its journal is seen."""

import itertools
import os
import random
import threading

import pytest

from hermes_orm.snapshot import notices
from hermes_orm.snapshot.copier import Copier
from hermes_orm.snapshot.journal_tail import JournalTail

from ..support import linux_only
from .test_copier import copy_while
from .writer import commits_in

pytestmark = [linux_only, pytest.mark.slow]

FOLLOW = JournalTail._follow
DISTURB = ["commit"]  # The journals are followed only once a pass was spoilt.
BEGIN, COMMIT = ["begin"], ["sql COMMIT"]
ADD = "sql INSERT INTO ballast VALUES (randomblob(300000))"
TRANSACTIONS = {
    "update": [BEGIN, COMMIT],
    "grow or reuse free pages": [[*BEGIN, ADD], COMMIT],
    "free pages": [[*BEGIN, "sql DELETE FROM ballast"], COMMIT],
    "spill and commit": [[*BEGIN, "sql UPDATE messages SET content = randomblob(3900) WHERE id % 29 = 0"], COMMIT],
    "spill and roll back": [["spill", ADD], ["rollback"]],
}


@pytest.fixture(params=["OFF", "FULL"])
def writer(request, start_writer):
    """With synchronous=FULL, which Hermes uses, a journal has segments. With OFF it is one run of records."""
    writer = start_writer(journal="DELETE", megabytes=12)
    writer.do("sql CREATE TABLE ballast (x)", ADD, ADD, "sql DELETE FROM ballast")
    writer.do(f"sql PRAGMA synchronous={request.param}")
    return writer


@pytest.fixture(autouse=True)
def only_steps_poll(monkeypatch):
    """Without the tail's own thread, the test decides which journals are seen."""
    monkeypatch.setattr(JournalTail, "_follow", lambda _: None)


@pytest.mark.parametrize("name", TRANSACTIONS)
def test_transactions_during_a_pass_cost_only_their_pages(writer, tmp_path, name):
    acts = [DISTURB, [], *[[]] * 5, *TRANSACTIONS[name] * 3]
    assert copy_while(writer, tmp_path / "copy.db", acts) == 2
    assert commits_in(tmp_path / "copy.db") == writer.do("count")
    assert (tmp_path / "copy.db").read_bytes() == writer.path.read_bytes()
    assert not (tmp_path / "copy.db-journal").exists()


def test_free_pages_that_are_reused_behind_the_copier_are_copied_again(writer, tmp_path):
    """They are in no journal."""
    writer.do("sql UPDATE messages SET content = zeroblob(20000) WHERE id < 200", "sql VACUUM")
    writer.do("sql UPDATE messages SET content = NULL WHERE id < 200")
    assert copy_while(writer, tmp_path / "copy.db", [DISTURB, *[[]] * 9, [*BEGIN, ADD], COMMIT]) == 2
    assert (tmp_path / "copy.db").read_bytes() == writer.path.read_bytes()


@pytest.mark.parametrize("seed", range(3))
def test_every_copy_is_sound_and_fresh_whatever_is_seen_or_missed(writer, tmp_path, seed):
    rng = random.Random(seed)
    moves = [*TRANSACTIONS.values(), *TRANSACTIONS.values(), [["commit"]], [["shrink", "sql CREATE TABLE ballast (x)"]]]
    for number in range(4):
        acts = iter([DISTURB, *itertools.chain(*rng.choices(moves, k=rng.randint(1, 14)))])
        acknowledged = writer.do("count")
        copy_while(writer, tmp_path / f"{number}.db", acts)
        assert commits_in(tmp_path / f"{number}.db") >= acknowledged
        for orders in acts:
            writer.do(*orders)


@pytest.mark.parametrize(
    "acts",
    [
        pytest.param([["commit"]], id="a journal that is gone"),
        pytest.param([["commit", "begin"], COMMIT], id="a later journal in its place"),
        pytest.param([["spill", "rollback"], BEGIN, COMMIT], id="a rollback, which no counter shows"),
        pytest.param([["sql PRAGMA journal_mode=MEMORY", "spill"], ["rollback"]], id="no journal"),
        pytest.param([["sql PRAGMA journal_mode=PERSIST", "spill"], ["rollback", "reopen", "commit"]], id="reused"),
        pytest.param(
            [["sql PRAGMA locking_mode=EXCLUSIVE", "spill"], ["rollback", "reopen"]], id="wiped before its deletion"
        ),
    ],
)
def test_a_write_that_is_not_accounted_for_starts_the_copy_over(writer, tmp_path, acts):
    assert copy_while(writer, tmp_path / "copy.db", [DISTURB, [], [], *acts]) == 3
    assert commits_in(tmp_path / "copy.db") == writer.do("count")


def test_a_commit_without_notices_starts_the_copy_over(writer, tmp_path, monkeypatch):
    monkeypatch.setattr(notices.Notices, "take", lambda _: [])
    assert copy_while(writer, tmp_path / "copy.db", [DISTURB, *[[]] * 9, ["commit"]]) == 3
    assert commits_in(tmp_path / "copy.db") == 2


def test_a_transaction_that_stays_open_is_rolled_back_in_the_copy(writer, tmp_path):
    copy_while(writer, tmp_path / "copy.db", [DISTURB, [], [], BEGIN, COMMIT, ["spill"]])
    assert commits_in(tmp_path / "copy.db") == 2


def test_a_change_to_wal_mode_loses_no_commit(writer, tmp_path):
    copy_while(writer, tmp_path / "copy.db", [DISTURB, [], [], ["sql PRAGMA journal_mode=WAL", "commit"]])
    assert commits_in(tmp_path / "copy.db") == 2


def test_a_transaction_during_the_repair_costs_another_round(writer, tmp_path, monkeypatch):
    copy_pages, rounds = Copier._copy_pages, []

    def overtaken(copier, *arguments):
        rounds.append(None)
        if len(rounds) == 1:
            writer.do("begin", ADD, ADD, ADD)
            copy_pages(copier, *arguments)
            writer.do(*COMMIT)
        else:
            copy_pages(copier, *arguments)

    monkeypatch.setattr(Copier, "_copy_pages", overtaken)
    assert copy_while(writer, tmp_path / "copy.db", [DISTURB, [], [], BEGIN, COMMIT]) == 2
    assert (len(rounds), (tmp_path / "copy.db").read_bytes() == writer.path.read_bytes()) == (2, True)


def test_on_a_network_filesystem_no_journal_is_held_open(writer, tmp_path, monkeypatch):
    monkeypatch.setattr(notices, "_LOCAL_FILESYSTEMS", {})
    assert copy_while(writer, tmp_path / "copy.db", [DISTURB, [], [], BEGIN, COMMIT]) > 2
    assert commits_in(tmp_path / "copy.db") == 2


def test_the_thread_follows_by_itself_and_leaves_nothing_open(writer, monkeypatch):
    def follow_and_tell(tail):
        poll(tail)
        polled.set()

    poll, polled = JournalTail.poll, threading.Event()
    monkeypatch.setattr(JournalTail, "_follow", FOLLOW)
    monkeypatch.setattr(JournalTail, "poll", follow_and_tell)
    before = os.listdir("/proc/self/fd"), threading.enumerate()
    with JournalTail(str(writer.path)) as tail:
        for order in ("begin", "sql COMMIT", "begin"):
            writer.do(order)
            for _ in range(2):  # The first poll may have begun too early.
                polled.clear()
                assert polled.wait(60)
        assert (tail.unbroken, tail.take_dirty(1)) == (True, [1])
    assert (os.listdir("/proc/self/fd"), threading.enumerate()) == before
