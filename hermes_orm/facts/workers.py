"""Does a job for every family of a snapshot. On a large file, child processes share the work among the cores."""

from __future__ import annotations

import marshal
import os
import sqlite3
import subprocess
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack, closing, suppress

from ..snapshot.children import find_python, python_command
from .families import FamilyFacts, Job, PackedFacts, families, worker_for
from .sqlite_files import connect

ROWS_FOR_A_PROCESS = 20_000  # Starting a process takes about as long as applying the rules to 2,000 rows.
_MOST_PROCESSES = 6
_PIPE_BYTES = 2**20  # A large pipe lets one child work ahead while the parent waits for another child.


def processes_for(rows: int) -> int:
    """How many processes are worth starting for the work on so many rows."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, _MOST_PROCESSES, rows // ROWS_FOR_A_PROCESS) if find_python() else 0


def each_family(
    uris: list[str], job: Job, processes: int, require_open: Callable[[], None]
) -> Generator[FamilyFacts, None, None]:
    """Give the facts of each family, always in the same order. ``uris`` are the snapshot and its group ``sessions``.

    Close the generator if you leave it early, which ends the children.
    """
    with ExitStack() as cleanup:
        children = [_child(uris, job, part, processes, cleanup) for part in range(processes if processes > 1 else 0)]
        connection = cleanup.enter_context(closing(connect_to(uris, require_open)))
        work = worker_for(connection, job)
        for number, family in enumerate(families(connection, job.only)):
            require_open()
            packed = next(children[number % processes], None) if children else None
            # If the child has failed, do its work here. A real fault then raises its own error in this process.
            yield FamilyFacts.unpack(family, packed or work(family))


def connect_to(uris: list[str], require_open: Callable[[], None] = lambda: None) -> sqlite3.Connection:
    snapshot, sessions = uris
    connection: sqlite3.Connection = connect(snapshot, None, require_open)
    connection.execute("ATTACH ? AS sessions", (sessions,))
    return connection


def _child(uris: list[str], job: Job, part: int, parts: int, cleanup: ExitStack) -> Iterator[PackedFacts]:
    """Start a child process, and return an iterator over its results.

    The iterator ends early if the child fails or cannot be started.
    """
    with suppress(OSError):
        pipe, command = subprocess.PIPE, python_command(__name__, part, parts, *uris)
        child = subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL, pipesize=_PIPE_BYTES)
        assert child.stdin is not None
        cleanup.enter_context(child)
        cleanup.callback(child.kill)
        with child.stdin:
            marshal.dump(tuple(job), child.stdin)
        return _received(child)
    return iter(())


def _received(child: subprocess.Popen[bytes]) -> Iterator[PackedFacts]:
    assert child.stdout is not None
    with suppress(EOFError, ValueError, TypeError):
        while True:
            yield PackedFacts._make(marshal.load(child.stdout))


def main(part: str, parts: str, *uris: str) -> None:
    """Run in a child process: do the job for every ``parts``-th family, beginning with number ``part``."""
    job = Job._make(marshal.load(sys.stdin.buffer))
    with closing(connect_to(list(uris))) as connection:
        for packed in map(worker_for(connection, job), families(connection, job.only)[int(part) :: int(parts)]):
            marshal.dump(tuple(packed), sys.stdout.buffer)
