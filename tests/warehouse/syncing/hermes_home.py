"""A profile that Hermes' own storage code writes, in a process of its own, and a warehouse that it is synced to."""

import json
import os
import shutil
import sqlite3
import subprocess
from contextlib import closing

import pytest

from ...hermes import OFFLINE
from ..support import query, sync_file

# Each line is an expression. ``clock`` is the real one until a test sets it, and then ticks at each reading.
SERVE = """
import json, pathlib, sys, time
from hermes_state import SessionDB
real_time, clock, db = time.time, [], None
def tick():
    if clock:
        clock[0] += 0.001
    return clock[0] if clock else real_time()
time.time = tick
for line in sys.stdin:
    print(json.dumps(eval(line), default=str), flush=True)
"""


@pytest.fixture(scope="module")
def hermes(hermes_python, tmp_path_factory):
    """A function that has Hermes' Python evaluate an expression."""
    environment = os.environ | {"HERMES_HOME": str(tmp_path_factory.mktemp("hermes"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([hermes_python, "-c", OFFLINE + SERVE], env=environment, **pipes) as process:

        def evaluate(expression):
            print(expression, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield evaluate


class Home:
    """Any method that this class lacks is that of Hermes' ``SessionDB``."""

    def __init__(self, hermes, folder, url, *, content):
        self.hermes, self.file, self.url, self.content = hermes, folder / "state.db", url, content
        self.origin = "host/default"
        hermes("clock.clear()")
        self._open()

    def _open(self):
        self.hermes(f"globals().update(db=SessionDB(pathlib.Path({str(self.file)!r})))")
        self.hermes("bool(db._conn.execute('PRAGMA synchronous=OFF'))")

    def __getattr__(self, method):
        return lambda *arguments, **options: self.hermes(f"db.{method}(*{arguments!r}, **{options!r})")

    def set_clock(self, time):
        self.hermes(f"clock.__init__([{time}])")

    def ask(self, chat, *requests, tokens=100):
        for request in requests:
            self.append_message(chat, "user", request)
            self.update_token_counts(chat, input_tokens=tokens, model="m", api_call_count=1)
            self.append_message(chat, "assistant", f"Done: {request}", finish_reason="stop")

    def context(self, chat, *, with_times=True):
        """What the model would be sent. The agent's own list of messages has no times."""
        rows = self.get_messages_as_conversation(chat)
        return [{key: cell for key, cell in row.items() if with_times or key != "timestamp"} for row in rows]

    def back_up(self, name="backup"):
        self.close()
        shutil.copyfile(self.file, self.file.with_name(name))
        self._open()

    def restore(self, name="backup"):
        self.close()
        shutil.copyfile(self.file.with_name(name), self.file)
        self._open()

    def recover(self):
        """Copy every row into a new file, which is all that a recovery can save of the old one."""
        self.close()
        old = self.file.replace(self.file.with_name("damaged"))
        self._open()
        self.close()
        with closing(sqlite3.connect(self.file)) as new, new:
            new.execute("ATTACH ? AS old", (str(old),))
            for table in ("sessions", "messages", "session_model_usage"):
                new.execute(f"INSERT INTO {table} SELECT * FROM old.{table}")
        self._open()

    def sync(self):
        return sync_file(self.file, self.url, self.origin, content=self.content)

    def one(self, statement):
        return query(self.url, statement)[0][0]
