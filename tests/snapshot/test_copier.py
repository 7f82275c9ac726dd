"""The copier, with a real writer that acts at chosen steps of the copy. That makes every race repeatable."""

import errno
import os
import random
import shutil
import threading
import time

import pytest

from hermes_orm.snapshot import jobs
from hermes_orm.snapshot.copier import Copier
from hermes_orm.snapshot.tail import Tail

from ..support import linux_only
from .writer import commits_in

MOVES = [
    ["commit"],
    ["commit", "commit", "commit"],
    ["commit", "checkpoint PASSIVE"],
    ["commit", "checkpoint RESTART", "commit"],
    ["commit", "checkpoint TRUNCATE"],
    ["commit", "checkpoint TRUNCATE", "commit", "commit", "checkpoint TRUNCATE", "commit"],
    ["commit", "reopen"],
    ["commit", "reopen", "commit"],
    ["spill", "rollback"],
    ["grow", "checkpoint PASSIVE"],
    ["shrink", "checkpoint PASSIVE"],
]


def copy_while(writer, target, acts, timeout=60):
    """Copy, doing the next of ``acts`` after each step. Returns how many whole passes were begun."""
    acts, passes = iter(acts), 0

    def step(done, due):
        nonlocal passes
        passes += done == 1 << 20
        act = next(acts, None)
        if act:
            act() if callable(act) else writer.do(*act)

    assert Copier(str(writer.path), str(target), step).run(timeout)
    return passes


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_every_copy_is_sound_and_fresh_whatever_the_writer_does(start_writer, tmp_path, journal, seed):
    writer, rng = start_writer(journal=journal, seed=seed), random.Random(seed)
    for number in range(8):
        acknowledged = writer.do(*rng.choice(MOVES))
        copy_while(writer, tmp_path / f"{number}.db", rng.choices([*MOVES, [], [], []], k=rng.randint(1, 14)))
        assert commits_in(tmp_path / f"{number}.db") >= acknowledged


def test_resets_of_the_wal_cost_only_the_changed_pages(start_writer, tmp_path):
    writer = start_writer()
    writer.do("commit")
    assert copy_while(writer, tmp_path / "copy.db", [["commit", "commit"], ["checkpoint RESTART", "commit"]] * 3) == 1
    assert commits_in(tmp_path / "copy.db") == writer.do("count")


def test_a_generation_of_the_wal_that_was_never_seen_starts_the_copy_over(start_writer, tmp_path):
    writer = start_writer()
    writer.do("commit")
    unseen = ["checkpoint TRUNCATE", *["commit"] * 9, "checkpoint TRUNCATE", "commit"]
    assert copy_while(writer, tmp_path / "copy.db", [[], [], [], unseen]) == 2
    assert commits_in(tmp_path / "copy.db") == 11


def test_the_tail_is_kept_up_while_the_disk_stalls(start_writer, tmp_path, monkeypatch):
    writer, polled, starts = start_writer(), threading.Event(), []
    poll, transfer = Tail.poll, Copier._transfer
    writer.do("commit")

    def stall(copier, source, copy, offset, size):
        starts.append((offset, size) == (0, 1 << 20))
        for orders in [["commit"], ["checkpoint RESTART", "commit"]] * 3 * (len(starts) == 1):
            writer.do(*orders)
            for _ in range(2):  # The first poll may have begun too early.
                polled.clear()
                assert polled.wait(60)
        transfer(copier, source, copy, offset, size)

    monkeypatch.setattr(Tail, "poll", lambda tail: (poll(tail), polled.set()))
    monkeypatch.setattr(Copier, "_transfer", stall)
    assert jobs.copy(str(writer.path), str(tmp_path / "copy.db"), "60", str(os.getppid())) == "done"
    assert (sum(starts), commits_in(tmp_path / "copy.db")) == (1, 7)


def test_no_wal_before_and_after_does_not_mean_unchanged(start_writer, tmp_path):
    writer = start_writer()
    copy_while(writer, tmp_path / "copy.db", [[], [], [*["commit"] * 9, "checkpoint TRUNCATE"]])
    assert commits_in(tmp_path / "copy.db") == 9


@pytest.mark.parametrize("journal", ["WAL", "DELETE"])
def test_what_a_killed_writer_left_unfinished_is_not_in_the_copy(start_writer, tmp_path, journal):
    writer = start_writer(journal=journal)
    writer.do("commit", "spill")
    writer.kill()
    before = {file: file.read_bytes() for file in writer.path.parent.iterdir()}
    copy_while(writer, tmp_path / "copy.db", [])
    assert commits_in(tmp_path / "copy.db") == 1
    assert {file: file.read_bytes() for file in writer.path.parent.iterdir()} == before


@pytest.mark.posix
def test_a_file_that_is_replaced_is_copied_anew(start_writer, tmp_path):
    writer = start_writer(journal="DELETE")
    shutil.copy(writer.path, tmp_path / "restored.db")
    writer.do(*["commit"] * 9)
    copy_while(writer, tmp_path / "copy.db", [[], lambda: os.replace(tmp_path / "restored.db", writer.path)])
    assert commits_in(tmp_path / "copy.db") == 0


@pytest.mark.posix
def test_a_file_that_is_deleted_is_an_error(start_writer, tmp_path):
    writer = start_writer()
    with pytest.raises(FileNotFoundError):
        copy_while(writer, tmp_path / "copy.db", [[], writer.path.unlink])


@pytest.mark.parametrize(("journal", "orders"), [("DELETE", ["commit"]), ("WAL", ["checkpoint RESTART", "commit"])])
def test_a_writer_that_never_pauses_runs_out_the_clock(start_writer, tmp_path, journal, orders):
    writer = start_writer(journal=journal)
    writer.do("commit")
    assert not Copier(str(writer.path), str(tmp_path / "copy.db"), lambda *_: writer.do(*orders)).run(0.05)


def test_a_coarse_modification_time_is_not_trusted_until_it_is_old(start_writer, tmp_path):
    writer = start_writer(journal="DELETE")
    os.utime(writer.path, (whole_second := int(time.time()), whole_second))
    copy_while(writer, tmp_path / "copy.db", [])
    assert time.time() >= whole_second + 2


@linux_only
def test_no_sidecar_is_held_open_between_steps(start_writer, tmp_path):
    writer, held = start_writer(), set()
    writer.do("commit")

    def look():
        held.update(os.path.realpath(f"/proc/self/fd/{fd}") for fd in os.listdir("/proc/self/fd"))

    copy_while(writer, tmp_path / "copy.db", [look] * 20)
    assert {name for name in held if name.startswith(str(writer.path))} == {str(writer.path)}


def test_it_copies_where_the_kernel_will_not(start_writer, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EOPNOTSUPP, "not on this filesystem")

    monkeypatch.setattr(os, "copy_file_range", refuse, raising=False)
    monkeypatch.setattr(os, "posix_fallocate", refuse, raising=False)
    writer = start_writer()
    writer.do("commit", "checkpoint TRUNCATE")
    copy_while(writer, tmp_path / "copy.db", [])
    assert commits_in(tmp_path / "copy.db") == 1


def test_the_jobs_answer_in_lines(small, tmp_path, capsys):
    jobs.main("copy", str(small), str(tmp_path / "copy.db"), "5", str(os.getppid()))
    jobs.main("copy", str(tmp_path / "none"), str(tmp_path / "other.db"), "5", str(os.getppid()))
    jobs.main("columns", f"{small.as_uri()}?immutable=1", "False", "schema_version")
    jobs.main("columns", f"file:{__file__}?immutable=1", "True", "sessions")
    size = small.stat().st_size
    assert capsys.readouterr().out.splitlines() == [
        f"progress {size} {size}",
        "done",
        f"error {errno.ENOENT}",
        "done {'schema_version': ['version']}",
        "done {}",
    ]


@pytest.mark.posix
def test_a_copier_that_has_another_parent_stops_and_clears_up(small, tmp_path):
    (tmp_path / "private").mkdir()
    with pytest.raises(SystemExit):
        jobs.main("copy", str(small), str(tmp_path / "private" / "copy.db"), "5", "0")
    assert not (tmp_path / "private").exists()
