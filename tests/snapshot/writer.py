"""A writer in a process of its own, whose data shows any torn or stale copy.

Each commit adds one to BUMPS rows all over the file, and to a counter. In every committed state, then, the rows
add up to BUMPS times the counter. It takes one order a line, and answers each with the counter.
"""

import queue
import random
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

BUMPS = 4
ROWS_PER_MB = 256
SCHEMA = """
    CREATE TABLE sessions (id TEXT PRIMARY KEY, source, started_at, message_count);
    CREATE TABLE messages (id INTEGER PRIMARY KEY, session_id, role, timestamp, token_count, content);
    CREATE INDEX by_session ON messages (session_id);
    INSERT INTO sessions VALUES ('s', 'cli', 1780272000, 0);
    WITH RECURSIVE n (id) AS (SELECT 1 UNION ALL SELECT id + 1 FROM n WHERE id < {rows})
    INSERT INTO messages SELECT id, 's', 'user', 1780272000, 0, zeroblob(3900) FROM n;
    PRAGMA journal_mode = {journal};
"""
STATE = "SELECT message_count, (SELECT sum(token_count) FROM messages) FROM sessions"


class Writer:
    """The test's end: it creates the database and gives the orders."""

    def __init__(self, path, *, journal="WAL", seed=0, megabytes=6):
        self.path = path
        if not path.exists():
            path.parent.mkdir(exist_ok=True)
            with closing(sqlite3.connect(path)) as database:
                database.executescript(
                    "PRAGMA synchronous=OFF;" + SCHEMA.format(rows=megabytes * ROWS_PER_MB, journal=journal)
                )
        command = [sys.executable, "-I", "-S", __file__, str(path), str(seed), str(megabytes * ROWS_PER_MB)]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def do(self, *orders):
        """Return the number of commits so far. An error in the writer, a busy one too, fails the test."""
        for order in orders:
            print(order, file=self.process.stdin, flush=True)
            commits = int(self.process.stdout.readline())
        return commits

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.process.stdin.close()
        self.process.stdout.close()


def commits_in(copy):
    """The number of commits in a sound copy."""
    with closing(sqlite3.connect(copy)) as database:
        assert database.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        commits, total = database.execute(STATE).fetchone()
    assert total == BUMPS * commits
    return commits


def serve(path, seed, rows):
    rng, pause = random.Random(seed), None

    def connect():
        database = sqlite3.connect(path, isolation_level=None, timeout=0)
        database.executescript("PRAGMA synchronous=OFF; PRAGMA cache_size=5; PRAGMA wal_autocheckpoint=200")
        return database

    def commit(ending="COMMIT"):
        bumps = (
            f"UPDATE messages SET token_count = token_count + 1 WHERE id = {rng.randint(1, rows)};"
            for _ in range(BUMPS)
        )
        count = "UPDATE sessions SET message_count = message_count + 1;"
        database.executescript(f"BEGIN; {''.join(bumps)} {count} {ending}")

    def listen():  # In a thread, because Windows cannot wait on a pipe for a limited time.
        for line in sys.stdin:
            orders.put(line)
        orders.put("")

    database, orders = connect(), queue.SimpleQueue()
    threading.Thread(target=listen, daemon=True).start()
    while True:
        try:
            order = orders.get(timeout=pause)
        except queue.Empty:
            commit()
            continue
        match order.split():
            case []:
                return
            case ["commit"]:
                commit()
            case ["begin"]:  # A commit that waits for the order "sql COMMIT".
                commit(ending="")
            case ["sql", *words]:
                database.execute(" ".join(words)).fetchall()
            case ["every", seconds]:
                pause = float(seconds)
            case ["checkpoint", mode]:
                database.execute(f"PRAGMA wal_checkpoint({mode})").fetchall()
            case ["reopen"]:
                database.close()
                database = connect()
            case ["spill"]:  # Leaves uncommitted pages on disk.
                database.executescript("BEGIN; UPDATE messages SET token_count = token_count + 9 WHERE id % 29 = 0")
            case ["rollback"]:
                database.execute("ROLLBACK")
            case ["grow"]:
                database.execute("CREATE TABLE IF NOT EXISTS ballast AS SELECT zeroblob(1500000)")
            case ["shrink"]:
                database.executescript("DROP TABLE IF EXISTS ballast; VACUUM")
        print(database.execute("SELECT message_count FROM sessions").fetchall()[0][0], flush=True)


if __name__ == "__main__":
    serve(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
