"""A disk that fills up after the file has been copied."""

import os
import re
import shutil
import subprocess
import sys
import textwrap
from types import SimpleNamespace

import pytest

import hermes_orm
from hermes_orm import HermesError
from hermes_orm.facts.groups import GROUPS
from hermes_orm.models import fact_tables

from ..support import ROOT, linux_only
from .support import PATIENCE, run_script

# Rows with hardly any text, so that the facts about them take more space than the file itself.
SHORT_ROWS = """
    CREATE TEMP TABLE n AS
    WITH RECURSIVE n (i) AS (SELECT 0 UNION ALL SELECT i + 1 FROM n WHERE i < 15999) SELECT i FROM n;
    INSERT INTO sessions (id, source, started_at, model, input_tokens, api_call_count)
    SELECT printf('20260601_120000_%06x', i), 'cli', 1780272000, 'anthropic/claude-sonnet-4.5', 1000, 20
    FROM n WHERE i < 400;
    INSERT INTO messages (session_id, role, timestamp, tool_calls)
    SELECT printf('20260601_120000_%06x', i / 40), 'assistant', 1780272000 + i * 900,
           printf('[{"id": "call_%024d", "function": {"name": "terminal"}}]', i)
    FROM n;
"""
ONE_OF_EACH_GROUP = {table.info["group"]: table.name for table in fact_tables.metadata.tables.values()}
FILL_ALL = "SELECT " + " + ".join(f"(SELECT count(*) FROM {ONE_OF_EACH_GROUP[group]})" for group in GROUPS)


@pytest.mark.slow
def test_the_space_that_the_error_asks_for_is_enough(build, copies, monkeypatch):
    path = build(SHORT_ROWS)
    with monkeypatch.context() as patch:
        patch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
        with pytest.raises(HermesError, match="too little space") as failure:
            hermes_orm.open(path)
    asked = int(re.search(r"needs up to (\d+) MB", str(failure.value))[1]) * 10**6
    with hermes_orm.open(path) as db, db.engine.connect() as connection:
        connection.exec_driver_sql(FILL_ALL)
        used = sum(file.stat().st_size for file in copies()[0].iterdir())
    assert 3 * path.stat().st_size < used < asked < 2 * used


@pytest.mark.posix
@pytest.mark.slow
def test_a_limit_on_file_sizes_gives_the_named_error_at_every_stage(build, copies):
    code = """
        from resource import RLIM_INFINITY, RLIMIT_FSIZE, setrlimit
        from tests.engine.support import *

        def limited(size, work):
            setrlimit(RLIMIT_FSIZE, (size, RLIM_INFINITY))
            try:
                work()
            except hermes_orm.HermesError as error:
                print("too little space" in str(error))
            setrlimit(RLIMIT_FSIZE, (RLIM_INFINITY, RLIM_INFINITY))

        limited(os.path.getsize(path), lambda: hermes_orm.open(path))  # The copy fits, but not our index.
        db = hermes_orm.open(path)
        limited(10_000, lambda: scalar(db.engine, TOKENS))
        print(scalar(db.engine, TOKENS))
        limited(100_000, lambda: scalar(db.engine, text("SELECT count(*) FROM hermes_tool_calls")))
        change(path, "DELETE FROM messages")
        limited(100_000, db.refresh)
        print(scalar(db.engine, text("SELECT count(*) FROM hermes_tool_calls")))
    """
    assert (run_script(code, build(SHORT_ROWS)), copies()) == (["True", "True", "400000", "True", "True", "16000"], [])


@linux_only
@pytest.mark.slow
def test_a_real_disk_that_is_too_small_gives_the_named_error_and_the_size_asked_for_is_enough(build, tmp_path):
    """The disk is a tmpfs that only this test's process can see."""
    private = ["unshare", "--map-root-user", "--mount"]
    if not shutil.which("unshare") or subprocess.run([*private, "mount", "-t", "tmpfs", "none", tmp_path]).returncode:
        pytest.skip("needs a mount namespace")
    code = f"""
        import os, re, subprocess, sys, hermes_orm
        path, disk = sys.argv[1:]

        def fill_all(size):
            subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={{size}}", "none", disk], check=True)
            with hermes_orm.open(path, snapshot_dir=disk) as db, db.engine.connect() as connection:
                print("opened")
                connection.exec_driver_sql({FILL_ALL!r})
                print("filled")

        try:
            fill_all(os.path.getsize(path) + 3_300_000)
        except hermes_orm.HermesError as error:
            print(os.listdir(disk))
            fill_all(int(re.search(r"too little space.* up to (\\d+) MB", str(error))[1]) * 10**6)
    """
    os.mkdir(disk := tmp_path / "disk")
    command = [*private, sys.executable, "-c", textwrap.dedent(code), build(SHORT_ROWS), disk]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=ROOT)
    assert (done.stdout.split(), done.stderr) == (["opened", "[]", "opened", "filled"], "")
