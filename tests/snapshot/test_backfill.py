"""The second thread of the whole pass. Pieces are made small, and the copier waits until the thread has acted."""

import errno
import os
import random
import threading

import pytest

from hermes_orm.snapshot import backfill
from hermes_orm.snapshot.copier import Copier

from .test_copier import MOVES, copy_while
from .writer import commits_in

pytestmark = [pytest.mark.posix, pytest.mark.slow]  # Windows has no os.preadv, and so no second thread.

PIECE = 1 << 18


@pytest.fixture
def second_thread(monkeypatch):
    """Returns a function that takes the thread's way to read. That returns the offsets read, and a way to wait."""
    monkeypatch.setattr(backfill, "PIECE", PIECE)
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    preadv = os.preadv

    def use(read=None):
        offsets, began = [], threading.Event()

        def noted(*arguments):
            offsets.append(arguments[-1])
            began.set()
            return (read or preadv)(*arguments)

        monkeypatch.setattr(os, "preadv", noted)
        return offsets, lambda: began.wait(60)

    return use


def refuse(*_):
    raise OSError(errno.EFAULT, "no room behind the mapping")


@pytest.mark.parametrize("read", [None, refuse, lambda *_: 5], ids=["works", "fails", "reads-too-little"])
def test_every_byte_arrives_whatever_becomes_of_the_thread(second_thread, tmp_path, read):
    offsets, wait = second_thread(read)
    (source := tmp_path / "source").write_bytes(data := random.Random(1).randbytes(40 * PIECE + 1000))
    assert Copier(str(source), str(tmp_path / "copy"), lambda *_: wait()).run(60)
    assert offsets[0] == 40 * PIECE
    assert (tmp_path / "copy").read_bytes() == data


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
@pytest.mark.parametrize("seed", range(3))
def test_what_the_writer_changes_behind_the_thread_is_repaired(second_thread, start_writer, tmp_path, journal, seed):
    writer, rng = start_writer(journal=journal, seed=seed), random.Random(seed)
    for number in range(6):
        acknowledged = writer.do(*rng.choice(MOVES))
        offsets, wait = second_thread()
        copy_while(writer, tmp_path / f"{number}.db", [wait, *rng.choices([*MOVES, []], k=rng.randint(1, 14))])
        assert offsets
        assert commits_in(tmp_path / f"{number}.db") >= acknowledged


def test_the_thread_is_gone_when_the_copier_fails(second_thread, tmp_path):
    (_, wait), before = second_thread(), threading.enumerate()
    (source := tmp_path / "source").write_bytes(bytes(40 * PIECE))
    with pytest.raises(OSError, match="no room"):
        Copier(str(source), str(tmp_path / "copy"), lambda *_: (wait(), refuse())).run(60)
    assert threading.enumerate() == before
