"""Plain helpers that the tests share."""

import functools
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner

from hermes_orm import testing
from hermes_orm.cli import main

ROOT = Path(__file__).parent.parent
JUNE_1 = 1780272000  # 2026-06-01 00:00 UTC
DAY = 86400

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
windows_only = pytest.mark.skipif(os.name != "nt", reason="needs Windows; tox -e wine runs it")


def unavailable(reason):
    """Skip a test that lacks something from outside. In CI, which provides everything, fail instead."""
    if os.environ.get("HERMES_ORM_REQUIRE_ALL"):
        pytest.fail(reason)
    pytest.skip(reason)


def wait_until(condition):
    """Return the first true value of ``condition()``. The deadline only keeps a failure from hanging."""
    deadline = time.monotonic() + 60
    while not (value := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return value


def as_share(folder):
    """On Windows, return a UNC path that leads to a local folder, through the share that its drive has."""
    share = Path(rf"\\localhost\{folder.drive[0]}$", *folder.parts[1:])
    if not share.is_dir():
        pytest.skip(f"{share.drive} is not shared")
    return share


def fixture_sql(name):
    return (ROOT / "fixtures" / f"{name}.sql").read_text("utf-8")


@functools.cache
def schema_sql(version):
    """The SQL that creates the empty tables of one schema version."""
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(testing.empty_database(Path(folder, "empty.db"), version))) as database,
    ):
        tables = "SELECT sql FROM sqlite_master WHERE tbl_name NOT IN ('sqlite_sequence', 'alembic_version')"
        statements = [sql for (sql,) in database.execute(tables) if sql]
    return ";\n".join([*statements, f"INSERT INTO schema_version VALUES ({version});\n"])


def write_database(path, script="", version=22):
    """Write a closed database: the tables of ``version`` (or none, for None), then ``script``."""
    testing.fixture(path, (schema_sql(version) if version else "") + script)()
    return path


def insert(table, *rows):
    """SQL that inserts rows, each a dictionary of Python values."""
    return "".join(
        f"INSERT INTO {table} ({', '.join(r)}) VALUES ({', '.join(map(_literal, r.values()))});\n" for r in rows
    )


def _literal(value):
    if isinstance(value, str):
        return f"CAST(x'{value.encode('utf-8', 'surrogateescape').hex()}' AS TEXT)"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return "NULL" if value is None else repr(value).replace("inf", "9e999")


def session(id, **columns):
    return insert("sessions", {"id": id, "source": "cli", "started_at": JUNE_1, **columns})


def message(session_id, role, content=None, **columns):
    return insert(
        "messages", {"session_id": session_id, "role": role, "content": content, "timestamp": JUNE_1, **columns}
    )


def run_python(*arguments, python=sys.executable, **options):
    """Run Python in a real process, and return its output. A failure shows its standard error."""
    done = subprocess.run([python, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def calls(*pairs):
    """The JSON of a tool_calls cell, from ids and names."""
    return json.dumps(
        [{"id": id, "type": "function", "function": {"name": name, "arguments": "{}"}} for id, name in pairs]
    )


def usage(session_id, model, **columns):
    return insert("session_model_usage", {"session_id": session_id, "model": model, **columns})


def rows(db, statement):
    """A statement's rows as plain tuples."""
    with db.engine.connect() as connection:
        return [tuple(row) for row in connection.execute(statement)]


def column(db, statement):
    return [row[0] for row in rows(db, statement)]


def cli(*arguments, status=0):
    """Run the command in this process. An exception that would reach the user as a traceback fails the test."""
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False, prog_name="hermes-orm")
    assert result.exit_code == status, result.output
    return result


def cli_json(*arguments, status=0):
    return json.loads(cli(*arguments, "--json", status=status).stdout)
