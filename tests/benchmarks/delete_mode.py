"""Opens a large database in DELETE journal mode while a writer commits 1, 10 and 100 times a second.

Run it as: python -m tests.benchmarks.delete_mode STATE_DB [RATE ...]. It writes only to a copy of that file.
"""

import os
import random
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import hermes_orm

OPENS = int(os.environ.get("HERMES_ORM_BENCHMARK_RUNS", "10"))
# Each commit adds a message, and adds one to the count of a session anywhere in the file.
STATE = """
    SELECT (SELECT count(*) FROM messages WHERE id > {last}), (SELECT sum(message_count) FROM sessions) - {counted}
"""


def write(path, rate):
    """Commit with SQLite's default settings, as Hermes does, and at uneven intervals. Print a line for each commit."""
    database, due = sqlite3.connect(path, isolation_level=None), time.monotonic()
    sessions = [id for (id,) in database.execute("SELECT id FROM sessions")]
    while True:
        session, words = random.choice(sessions), " ".join(f"w{random.randrange(9999)}" for _ in range(100))
        database.execute("BEGIN IMMEDIATE")
        database.execute(
            "INSERT INTO messages (session_id, role, content, timestamp) VALUES (?, 'user', ?, ?)",
            (session, words, time.time()),
        )
        database.execute("UPDATE sessions SET message_count = message_count + 1 WHERE id = ?", (session,))
        database.execute("COMMIT")
        print(flush=True)
        due = max(due + random.uniform(0.5, 1.5) / rate, time.monotonic())
        time.sleep(max(0, due - time.monotonic()))


def timed_open(path, state, commits):
    """Return the seconds that an open took, or None if it was busy. A torn or stale copy is an error."""
    began = time.monotonic()
    try:
        db = hermes_orm.open(path)
    except hermes_orm.ErrBusy:
        return None
    seconds = time.monotonic() - began
    with db, db.engine.connect() as connection:
        added, counted = connection.exec_driver_sql(state).one()
    assert added == counted >= commits, (added, counted, commits)
    return seconds


def measure(path, rate):
    with closing(sqlite3.connect(path)) as database:
        start = "SELECT (SELECT max(id) FROM messages), sum(message_count) FROM sessions"
        last, counted = database.execute(start).fetchone()
    state, log = STATE.format(last=last, counted=counted), path.with_name("commits")
    if not rate:
        return row("None", [timed_open(path, state, 0) for _ in range(OPENS)])
    command = [sys.executable, "-c", f"from {__spec__.name} import write; write({str(path)!r}, {rate})"]
    with log.open("wb") as lines, subprocess.Popen(command, stdout=lines) as writer:
        try:
            while not log.stat().st_size and writer.poll() is None:
                time.sleep(0.01)
            began = time.monotonic()
            results = [timed_open(path, state, log.stat().st_size) for _ in range(OPENS)]
            assert writer.poll() is None, "The writer failed."
            return row(f"{rate:g} ({log.stat().st_size / (time.monotonic() - began):.0f})", results)
        finally:
            writer.kill()


def row(title, results):
    seconds = [result for result in results if result is not None]
    times = f"{statistics.median(seconds):.1f} | {max(seconds):.1f}" if seconds else "|"
    return f"| {title} | {len(seconds)} of {len(results)} | {times} |"


def main(source, *rates):
    with tempfile.TemporaryDirectory(prefix="hermes-orm-benchmarks-") as folder:
        path = hermes_orm.backup(Path(folder, "state.db"), source)  # A backup is in DELETE mode.
        with path.open("rb+") as file:
            os.fsync(file.fileno())  # Or the writer's first commit would pay for writing it out.
        print("| Commits a second (reached) | Opened | Median seconds | Longest |\n|---|--:|--:|--:|")
        for rate in map(float, rates or (0, 1, 10, 100)):
            print(measure(path, rate), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
