"""What the child process does. It answers on standard output, one line at a time, and ends with a verdict.

Each job imports what only it needs, since imports are most of a short job's time.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable

_REPORT_EVERY = 0.1


def main(job: str, *arguments: str) -> None:
    try:
        verdict = _JOBS[job](*arguments)
    except OSError as error:
        verdict = f"error {error.errno or 0}"
    print(verdict, flush=True)


def copy(source: str, target: str, timeout: str, parent: str) -> str:
    """Copy ``source``. If the parent dies meanwhile, stop and remove the folder of ``target``."""
    import threading

    from .copier import Copier

    next_report = 0.0

    def report(done: int, due: int) -> None:
        nonlocal next_report
        if time.monotonic() >= next_report:
            next_report = time.monotonic() + _REPORT_EVERY
            # Stop if the parent has died. A broken pipe would not always show that, because a fork of the parent can
            # keep the pipe open. On Windows the direct parent can be a launcher, so its id proves nothing.
            if os.name == "posix" and os.getppid() != int(parent):
                raise BrokenPipeError
            print("progress", done, due, flush=True)

    copier, stop = Copier(source, target, report), threading.Event()
    threading.Thread(target=copier.watch, args=[stop]).start()
    try:
        return "done" if copier.run(float(timeout)) else "busy"
    except BrokenPipeError:
        import shutil

        shutil.rmtree(os.path.dirname(target), ignore_errors=True)
        raise SystemExit(1) from None
    finally:
        stop.set()


def columns(uri: str, lenient: str, *tables: str) -> str:
    """List the columns of some tables, as far as they can be read from the main file alone."""
    import sqlite3
    from contextlib import closing

    query = "SELECT c.name FROM sqlite_master t, pragma_table_info(t.name) c WHERE t.type = 'table' AND t.name LIKE ?"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.execute(f"PRAGMA writable_schema={lenient}")  # An immutable file is still never written.
            found = {table: [name for (name,) in database.execute(query, (table,))] for table in tables}
    except (sqlite3.Error, UnicodeError):
        found = {}
    return f"done {found!a}"


def rows(uri: str) -> str:
    """Count the sessions and messages in the main file alone. A file that cannot be read has none."""
    import sqlite3
    from contextlib import closing

    try:
        with closing(sqlite3.connect(uri, uri=True)) as database:
            (count,) = database.execute("SELECT count(*) + (SELECT count(*) FROM sessions) FROM messages").fetchone()
    except (sqlite3.Error, UnicodeError):
        count = 0
    return f"done {count}"


_JOBS: dict[str, Callable[..., str]] = {"copy": copy, "columns": columns, "rows": rows}
