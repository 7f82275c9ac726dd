"""What the tests of long-lived engines share."""

import sqlite3
import textwrap
import threading
from contextlib import closing, contextmanager

from sqlalchemy import text

from hermes_orm.facts import groups
from hermes_orm.snapshot import child
from hermes_orm.snapshot.stamp import stamp_of

from ..support import ROOT, run_python, wait_until

COMMITS = text("SELECT message_count FROM sessions")
TOKENS = text("SELECT coalesce(sum(total_tokens), 0) FROM hermes_usage")
ENDLESS = text("WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n")
PATIENCE = 60  # Seconds. It only keeps a failure from hanging.


def scalar(engine, statement):
    with engine.connect() as connection:
        return connection.scalar(statement)


def change(path, script):
    with closing(sqlite3.connect(path)) as database:
        database.executescript(script)


def settled(path):
    """Wait until the file is old enough for its stamp to prove that it has not changed."""
    wait_until(lambda: stamp_of(path))
    return path


def snapshots(copies):
    """The files of the snapshots that exist. The first one's folder outlives it, since it holds the scratch file."""
    return [file for folder in copies() if (file := folder / "copy.db").exists()]


def run_script(code, path):
    """Run code in a real process, with ``path`` defined. Return the lines that it prints."""
    start = f"import os, signal, sys, threading, time, hermes_orm\npath = {str(path)!r}\n"
    return run_python("-B", "-c", start + textwrap.dedent(code), cwd=ROOT).splitlines()


class Gate:
    """Counts the calls of a function, and can hold them up."""

    def __init__(self, function):
        self.function, self.calls = function, 0
        self._is_open = threading.Event()
        self._is_open.set()

    def __call__(self, *arguments):
        self.calls += 1
        assert self._is_open.wait(PATIENCE)
        return self.function(*arguments)

    @contextmanager
    def shut(self):
        self._is_open.clear()
        try:
            yield
        finally:
            self._is_open.set()


def gate_on_copying(monkeypatch):
    monkeypatch.setattr(child, "copy", gate := Gate(child.copy))
    return gate


def gate_on_filling(monkeypatch, group="sessions"):
    gate = Gate(groups.GROUPS[group].fill)
    monkeypatch.setitem(groups.GROUPS, group, groups.GROUPS[group]._replace(fill=gate))
    return gate
