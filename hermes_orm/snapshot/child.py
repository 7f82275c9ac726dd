"""Runs the jobs that touch the source in a child process.

Closing any descriptor of a file drops the POSIX locks that the process holds on it. The caller may be
a Hermes plugin with the database open, so it must never open the source itself.
"""

from __future__ import annotations

import ast
import os
import subprocess
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path

from ..errors import ErrBusy, HermesError
from .children import find_python, python_command
from .uris import sqlite_uri

# An optional callback for progress. It gets the number of bytes copied so far, and the total.
progress: ContextVar[Callable[[int, int], None] | None] = ContextVar("progress", default=None)


def copy(source: Path, target: Path, timeout: float) -> None:
    """Copy a database, with its WAL or journal, so that the files together are consistent."""
    with copying(source, target, timeout) as wait:
        wait()


@contextmanager
def copying(source: Path, target: Path, timeout: float) -> Iterator[Callable[[], None]]:
    """Like ``copy``, but the block runs meanwhile. It gets a function that waits for the copy and raises its error."""
    with _started("copy", str(source), str(target), str(timeout), str(os.getpid())) as child:
        yield partial(_wait_for_copy, child, source, timeout)


def _wait_for_copy(child: subprocess.Popen[str], source: Path, timeout: float) -> None:
    verdict, detail = _verdict_of(child, source)
    if verdict == "busy":
        raise ErrBusy(source, timeout)
    if verdict == "error":
        code = int(detail)
        remedy = "Check that it still exists, and that this user may read it and its -wal and -journal files."
        raise OSError(code, f"Could not copy {source}: {os.strerror(code)}. {remedy}")


def columns(source: Path, tables: list[str], *, lenient: bool = False) -> dict[str, list[str]]:
    """Read the column names of some tables without a copy, and so without what is only in the WAL.

    A file that is half written looks damaged, and shows no tables. With ``lenient`` it shows those that are intact.
    """
    uri = f"{sqlite_uri(source)}?immutable=1"
    found: dict[str, list[str]] = ast.literal_eval(_run(source, "columns", uri, str(lenient), *tables)[1])
    return found


def rows(source: Path) -> int:
    """Count the sessions and messages without a copy, and so without those that are only in the WAL."""
    return int(_run(source, "rows", f"{sqlite_uri(source)}?immutable=1")[1])


def _run(source: Path, *job: str) -> tuple[str, str]:
    with _started(*job) as child:
        return _verdict_of(child, source)


@contextmanager
def _started(*job: str) -> Iterator[subprocess.Popen[str]]:
    """Run a job during the block. If the job has not ended with the block, nobody wants its result, so it is killed."""
    command = python_command(f"{__package__}.jobs", *job)
    with subprocess.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, encoding="ascii"
    ) as child:
        try:
            yield child
        finally:
            child.kill()
            child.wait()


def _verdict_of(child: subprocess.Popen[str], source: Path) -> tuple[str, str]:
    """Wait until the child has ended. Return the first word of its last line, and the rest of that line."""
    listener = progress.get()
    for line in child.stdout or ():
        word, _, detail = line.strip().partition(" ")
        if word != "progress":
            child.wait()
            return word, detail
        if listener:
            listener(*map(int, detail.split()))
    raise HermesError(
        f"The process that reads {source} stopped with status {child.wait()} before it was done. "
        f"If nothing killed it, check that {find_python()} runs Python; then try again."
    )
