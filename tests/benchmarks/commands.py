"""The jobs of the command, and their baselines. Each gets ready without a clock, and then times a whole process."""

import os
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from .clock import whole_process

SCRATCH = Path(os.environ["TMPDIR"])
HOME = Path(os.environ["HERMES_HOME"])
COMMAND = Path(sys.executable).with_name("hermes-orm")
_SCRIPT = """
import sys
import hermes_orm
from hermes_orm import HermesSession

with hermes_orm.open() as db, db.orm() as orm:
    assert [(turn.started, turn.total_tokens) for turn in orm.get(HermesSession, sys.argv[1]).turns]
"""
_ONE_MORE_TURN = """
    INSERT INTO messages (session_id, role, content, timestamp)
    SELECT 'chat', column1, column2, (SELECT max(timestamp) FROM messages) + column3
    FROM (VALUES ('user', 'One more thing', 1), ('assistant', 'It is done', 9));
    UPDATE sessions SET input_tokens = input_tokens + 1000;
"""


def put_in_home(path):
    """Make a database the one in the Hermes home, without copying it."""
    (HOME / "state.db").unlink(missing_ok=True)
    (HOME / "state.db").hardlink_to(path)


def _value(path, query):
    with closing(sqlite3.connect(f"{Path(path).as_uri()}?immutable=1", uri=True)) as database:
        return database.execute(query).fetchone()[0]


def _a_session(path):
    """One that has the median number of requests."""
    requests = "SELECT session_id FROM messages WHERE role = 'user' GROUP BY 1 ORDER BY count(*), 1"
    return _value(path, f"{requests} LIMIT 1 OFFSET (SELECT count(*) / 2 FROM ({requests}))")


def last_days(path, days):
    """The date on which the last days of a file's history begin."""
    return _value(path, f"SELECT date(max(started_at), 'unixepoch', '-{days} days') FROM sessions")


def _untimed(*arguments):
    subprocess.run([COMMAND, *arguments], stdout=subprocess.DEVNULL, check=True)
    os.sync()  # Or the timed run would pay for writing out what this one made.


def hermes(job, *arguments):
    whole_process(os.environ["HERMES_ORM_HERMES_PYTHON"], "-m", f"{__package__}.hermes_jobs", job, *arguments)


def first(path, *arguments):
    """A command that finds the cache and the archive empty."""
    put_in_home(path)
    whole_process(COMMAND, *arguments)


def again(path, changed, *arguments):
    """A command that finds the cache as a report left it before the file changed."""
    put_in_home(path)
    _untimed("report")
    first(changed, *arguments)


def show(path):
    first(path, "show", _a_session(path))


def script(path):
    put_in_home(path)
    whole_process(sys.executable, "-c", _SCRIPT, _a_session(path))


def last_week(path):
    first(path, "report", "--since", last_days(path, 7))


def export(path, what, form):
    first(path, "export", what, SCRATCH / f"out.{form}")


def profiles(home, *arguments):
    whole_process(COMMAND, *arguments, HERMES_HOME=home)


def on_archive(archive, *arguments):
    whole_process(COMMAND, *arguments, "--archive", HERMES_ORM_ARCHIVE=archive)


def fleet_report(url, path):
    whole_process(COMMAND, "report", "--warehouse", url, "--since", last_days(path, 30))


def later_sync(path, changed):
    put_in_home(path)
    _untimed("sync")
    first(changed, "sync")


def one_more_turn(path):
    shutil.copy(path, HOME / "state.db")
    _untimed("sync", "--content")
    with closing(sqlite3.connect(HOME / "state.db")) as database:
        database.executescript(_ONE_MORE_TURN)
    whole_process(COMMAND, "sync")


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
