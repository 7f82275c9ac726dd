"""Ctrl-C and SIGTERM, during work that would never end by itself. Each test has a process of its own."""

import signal
import subprocess
import sys
import textwrap

import pytest

from ..support import ROOT
from .support import PATIENCE

pytestmark = pytest.mark.posix

# A real timer sends the signal, so that it arrives at any point of the work, and mostly while SQLite runs.
START = """
import os, signal, sys, threading, time, hermes_orm
from hermes_orm.facts import groups
from tests.engine.support import *

signal.signal(signal.SIGINT, signal.default_int_handler)
db = hermes_orm.open(sys.argv[1])
SELF_JOIN = "FROM " + ", ".join(f"messages m{n}" for n in range(16))
QUERIES = {
    "self-join": f"SELECT count(*) {SELF_JOIN}",
    "our-functions": f"SELECT count(hermes_seconds(m0.id + m15.id)) {SELF_JOIN}",
    "later-rows": f"SELECT 1 UNION ALL SELECT 2 UNION ALL SELECT count(*) {SELF_JOIN}",
}
sound_filling = groups.GROUPS["sessions"]

def work(kind, connection, number):
    # What starts the timer is no Python code: a signal that arrived inside a function of the test's would be lost.
    gate = threading.Lock()
    gate.acquire()
    soon = gate.release
    threading.Thread(target=lambda: (gate.acquire(), time.sleep(0.02), os.kill(os.getpid(), number))).start()

    if kind == "filling":
        groups.GROUPS["sessions"] = groups.Group(lambda filling: (soon(), filling.read(ENDLESS.text)))
        connection.scalar(TOKENS)
    elif kind == "bringing":
        hermes_orm.interop.scratch._write = lambda scratch, *_: (soon(), scratch.execute(ENDLESS.text))
        db.bring([{"id": 1}])
    else:
        connection.connection.create_function("soon", 0, soon)
        connection.exec_driver_sql(f"SELECT soon() UNION ALL {QUERIES[kind]}").all()
"""


def run(code, path):
    command = [sys.executable, "-c", START + textwrap.dedent(code), path]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE, cwd=ROOT)


@pytest.mark.slow
def test_ctrl_c_stops_the_work_and_leaves_the_transaction_usable(small, copies):
    code = """
        with db.engine.connect() as connection:
            for kind in ["self-join", "later-rows", "filling", "bringing", *["our-functions"] * 10]:
                try:
                    work(kind, connection, signal.SIGINT)
                except KeyboardInterrupt:
                    print(connection.exec_driver_sql("SELECT count(*) FROM messages").scalar())
            groups.GROUPS["sessions"] = sound_filling
            print(connection.scalar(TOKENS), scalar(db.engine, TOKENS))
    """
    done = run(code, small)
    assert (done.stdout.split(), done.stderr, copies()) == (["8"] * 14 + ["2250", "2250"], "", [])


@pytest.mark.slow
def test_a_signal_is_kept_wherever_it_meets_the_watch_over_a_statement(small):
    code = """
        from hermes_orm.facts.sqlite_files import _progress_handler, real_failure

        signal.signal(signal.SIGVTALRM, signal.default_int_handler)
        for _ in range(300):
            watch = _progress_handler(lambda: None)
            next(watch)
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.001)
            any(watch)  # As SQLite does, this calls it from C until it says stop.
            print(type(real_failure(None)).__name__)
    """
    done = run(code, small)
    assert (done.stdout.split(), done.stderr) == (["KeyboardInterrupt"] * 300, "")


def documented_handler():
    blocks = (ROOT / "docs" / "internals.md").read_text("utf-8").split("```")
    (block,) = (block for block in blocks if "signal.SIGTERM" in block)
    return block.partition("\n")[2]


@pytest.mark.parametrize("kind", ["our-functions", "filling"])
@pytest.mark.slow
def test_the_documented_sigterm_handler_ends_the_process_and_removes_the_snapshot(small, copies, kind):
    """Another thread is in a query too, and the process cannot end until that does."""
    code = f"""
        def other():
            try:
                scalar(db.engine, ENDLESS)
            except hermes_orm.HermesError as error:
                print("is closed" in str(error))

        threading.Thread(target=other).start()
        with db.engine.connect() as connection:
            work({kind!r}, connection, signal.SIGTERM)
    """
    done = run(documented_handler() + textwrap.dedent(code), small)
    assert (done.returncode, done.stdout, done.stderr, copies()) == (128 + signal.SIGTERM, "True\n", "", [])
