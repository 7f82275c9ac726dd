"""The copy holds private conversations, so it goes however its owner ends, and whatever fails."""

import gc
import os
import shutil
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

import hermes_orm
from hermes_orm import HermesError
from hermes_orm.snapshot import child, folder

from ..support import linux_only, run_python, unavailable, wait_until


def script(path, ending):
    """A script without a __main__ guard."""
    return f"import hermes_orm, os, signal, sys\ndb = hermes_orm.open({str(path)!r})\n{ending}"


@pytest.mark.slow
def test_collecting_the_engine_removes_the_copy_but_disposing_does_not(small, copies):
    with ThreadPoolExecutor() as thread:
        engine = thread.submit(hermes_orm.create_readonly_engine, small).result()
    engine.connect().close()
    engine.dispose()
    gc.collect()
    assert len(copies()) == 1
    del engine
    gc.collect()
    assert copies() == []


def test_remove_copies_removes_them_all(small, copies):
    held = [hermes_orm.open(small), hermes_orm.open(small)]
    hermes_orm.remove_copies()
    assert copies() == []
    with pytest.raises(HermesError, match="is closed"):
        held[0].units()


@pytest.mark.parametrize(
    "ending",
    ["", "1 / 0", "signal.raise_signal(signal.SIGINT)", "hermes_orm.remove_copies(); os._exit(0)"],
    ids=["exit", "crash", "ctrl-c", "handler"],
)
@pytest.mark.slow
@pytest.mark.wine
def test_the_copy_goes_with_its_process(small, copies, ending):
    done = subprocess.run(
        [sys.executable, "-c", script(small, f"print(db.units(), flush=True)\n{ending}")], capture_output=True
    )
    assert (done.stdout.split(), copies()) == ([b"11"], [])


@pytest.mark.posix
@pytest.mark.slow
def test_a_forked_child_can_read_the_copy_and_leaves_it_to_its_parent(small, copies):
    ending = """
db.units()
if os.fork():
    os.wait()
with db.engine.connect() as connection:
    print(connection.exec_driver_sql("SELECT count(*) FROM messages").scalar(), flush=True)
db.close()
"""
    assert (run_python("-c", script(small, ending)).split(), copies()) == (["8", "8"], [])


@pytest.mark.slow
@pytest.mark.wine
def test_the_next_open_sweeps_a_killed_owners_copy_and_no_other(small, copies):
    with hermes_orm.open(small) as ours:
        command = [sys.executable, "-c", script(small, "print(flush=True); input()")]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as other:
            other.stdout.readline()
            hermes_orm.open(small).close()
            assert len(copies()) == 2
            other.kill()
        assert len(copies()) == 2
        hermes_orm.open(small).close()
        assert (len(copies()), ours.units()) == (1, 11)


@pytest.mark.posix
def test_sweeping_follows_no_link(small, tmp_path):
    (tmp_path / "hermes-orm-copy-link").symlink_to(small.parent)
    hermes_orm.open(small, snapshot_dir=tmp_path).close()
    assert small.exists()


@pytest.fixture
def endless(start_writer):
    """A file whose copy goes on until the timeout, because its writer never pauses and leaves no journal to follow."""
    writer = start_writer(journal="DELETE", megabytes=40)
    writer.do("sql PRAGMA journal_mode=MEMORY", "every 0")
    return writer.path


def copiers(path):
    return subprocess.run(["pgrep", "-f", f"copy {path}"], capture_output=True).stdout.split()


@contextmanager
def during_the_copy(action):
    token = child.progress.set(lambda *_: action())
    try:
        yield
    finally:
        child.progress.reset(token)


@pytest.mark.posix
def test_ctrl_c_during_the_copy_stops_the_copier(endless, copies):
    with during_the_copy(lambda: signal.raise_signal(signal.SIGINT)), pytest.raises(KeyboardInterrupt):
        hermes_orm.open(endless)
    assert (copies(), copiers(endless)) == ([], [])


@pytest.mark.posix
def test_a_killed_copier_is_a_clear_error(endless, copies):
    with (
        during_the_copy(lambda: [os.kill(int(pid), signal.SIGKILL) for pid in copiers(endless)]),
        pytest.raises(HermesError, match="stopped with status -9"),
    ):
        hermes_orm.open(endless)
    assert copies() == []


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.wine
def test_a_copier_whose_parent_is_killed_stops_and_clears_up(endless, copies):
    with subprocess.Popen(
        [sys.executable, "-c", f"import hermes_orm; hermes_orm.open({str(endless)!r}, timeout=600)"]
    ) as parent:
        wait_until(lambda: copiers(endless))
        parent.kill()
    wait_until(lambda: not copiers(endless) and not copies())


@pytest.mark.posix
def test_a_source_deleted_during_the_copy_is_a_clear_error(endless, copies):
    with (
        during_the_copy(lambda: endless.unlink(missing_ok=True)),
        pytest.raises(FileNotFoundError, match="Could not copy"),
    ):
        hermes_orm.open(endless)
    assert copies() == []


@pytest.mark.posix
def test_too_little_space_is_refused_before_copying(small, tmp_path):
    os.truncate(small, shutil.disk_usage(tmp_path).total)  # A sparse file.
    with pytest.raises(HermesError, match=r"too little space.*snapshot_dir"):
        hermes_orm.open(small, snapshot_dir=tmp_path / "copies")
    small.unlink()
    assert list((tmp_path / "copies").iterdir()) == []


@pytest.mark.posix
@pytest.mark.slow
def test_a_write_that_fails_for_space_is_a_clear_error(small, copies):
    import resource

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    done = subprocess.run(
        [sys.executable, "-B", "-c", script(small, "")], preexec_fn=limit, capture_output=True, text=True
    )
    assert "too little space" in done.stderr.splitlines()[-1]
    assert copies() == []


@pytest.mark.posix
@pytest.mark.slow
def test_reading_goes_on_when_the_disk_fills_after_opening(small):
    full = "import resource; resource.setrlimit(resource.RLIMIT_FSIZE, (0, 0)); db.engine.dispose(); print(db.units())"
    assert run_python("-B", "-c", script(small, full)) == "11\n"


def test_a_snapshot_dir_that_cannot_be_used_is_named(small):
    with pytest.raises(HermesError, match="Cannot keep a copy in"):
        hermes_orm.open(small, snapshot_dir=small / "below")


def unprivileged(*command):
    """Root ignores permissions, unless it gives up that right."""
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    return subprocess.run([*prefix, *command], capture_output=True, text=True)


@pytest.mark.posix
@pytest.mark.slow
def test_a_read_only_folder_opens_and_an_unreadable_file_is_a_clear_error(small, copies):
    command = (sys.executable, "-c", script(small, "print(db.units())"))
    small.chmod(0o444)
    small.parent.chmod(0o555)
    assert unprivileged(*command).stdout == "11\n"
    small.chmod(0)
    assert "PermissionError: [Errno 13] Could not copy" in unprivileged(*command).stderr
    small.parent.chmod(0o755)
    assert copies() == []


@linux_only
def test_the_default_place_is_not_in_memory(monkeypatch):
    if " /dev/shm tmpfs " not in Path("/proc/mounts").read_text():
        unavailable("/dev/shm is no tmpfs here")
    monkeypatch.setattr(tempfile, "tempdir", "/dev/shm")
    assert not folder.default_place().is_relative_to("/dev/shm")
