"""What the benchmarks read. Each input is made on first use, and later runs in the same folder use it again."""

import os
import shutil
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing, contextmanager
from functools import cached_property
from pathlib import Path

import hermes_orm
from hermes_orm.facts.digests import source_digest
from hermes_orm.snapshot.taking import taking

from .. import postgres
from ..support import JUNE_1, calls, session, write_database
from .fleet import fleet

_NAMING_A_SESSION = ("session_id", "parent_session_id", "title", "delegation_id")
_TIMES = ("started_at", "ended_at", "timestamp", "first_seen", "last_seen")
_TEXT = {
    "messages": ("content", "tool_calls", "reasoning", "reasoning_content", "reasoning_details"),
    "sessions": ("system_prompt",),
}
# One session in a hundred gains a turn, and the tokens for it.
_ONE_PERCENT = """
    INSERT INTO messages (session_id, role, content, timestamp)
    SELECT id, column1, column2, (SELECT max(timestamp) FROM messages) + column3
    FROM sessions, (VALUES ('user', 'One more thing', 1), ('assistant', 'It is done', 9))
    WHERE sessions.rowid % 100 = 0;
    UPDATE sessions SET input_tokens = input_tokens + 1000 WHERE rowid % 100 = 0;
"""


class Inputs:
    """``get(NAME)`` calls ``_NAME()`` for an input that is only found, or ``_make_NAME(path)`` for one that is kept."""

    def __init__(self, folder, cleanup):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self._cleanup = folder, cleanup
        self.hermes_python = os.environ["HERMES_ORM_HERMES_PYTHON"]

    def get(self, name):
        if hasattr(self, f"_{name}"):
            return getattr(self, f"_{name}")()
        # An archive is the library's own work, so it is made again whenever the library's code has changed.
        version = f"-{source_digest('')[:8]}" if name.startswith("archive") else ""
        path = self.folder / f"{name}{version}"
        if not path.exists():
            print(f"Making the input {name}", file=sys.stderr)
            for outdated in self.folder.glob(f"{name}-*"):
                outdated.unlink()
            with tempfile.TemporaryDirectory(dir=self.folder) as drafts:  # An interrupted run leaves no half of it.
                getattr(self, f"_make_{name}")(draft := Path(drafts, "draft.db"))
                draft.rename(path)
            os.sync()  # Or the first jobs would pay for writing it out.
        return path

    @contextmanager
    def scratch_environment(self):
        """The variables for a process that has an empty home, archive and cache of its own."""
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            own = dict.fromkeys(("HERMES_HOME", "TMPDIR", "XDG_DATA_HOME"), scratch)
            own |= {"HERMES_ORM_ARCHIVE": f"{scratch}/archive.db", "HERMES_ORM_CACHE": f"{scratch}/cache"}
            yield (os.environ | own | {"PYTHONDONTWRITEBYTECODE": ""})  # As after pip's install, compile once.

    def warm(self, *paths):
        """Warm the page cache. In a virtual machine, memory that has lain unused makes a copy far slower."""
        for path in paths:
            with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
                subprocess.run(["cp", "-r", path, scratch], check=True)

    def archive_sizes(self):
        plain, full, state = (self.get(name).stat().st_size for name in ("archive", "archive_with_content", "large"))
        with closing(sqlite3.connect(f"{self.get('large').as_uri()}?immutable=1", uri=True)) as database:
            text = sum(
                database.execute(f"SELECT total(length(CAST({column} AS BLOB))) FROM {table}").fetchone()[0]
                for table, columns in _TEXT.items()
                for column in columns
            )
        return (
            f"Without content, the archive has {plain / 1e6:.0f} MB, which is {plain / state:.1%} of `state.db`. "
            f"With content it has {full / 1e6:.0f} MB, which is {full / text:.2f} times the text of the file's "
            "messages, calls, reasoning and system prompts."
        )

    def _make_large(self, file):
        if given := os.environ.get("HERMES_ORM_BENCHMARK_DB"):
            with taking(Path(given), timeout=30, place=file.parent) as taken:
                taken.file.rename(file)
                taken.folder.remove()
        else:
            self._generate(file, sessions=5000)

    def _make_small(self, file):
        self._generate(file, sessions=50)

    def _generate(self, file, sessions):
        command = [self.hermes_python, "-m", f"{__package__}.hermes_jobs", "generate", file, str(sessions)]
        with self.scratch_environment() as environment:
            subprocess.run(command, env=environment, check=True)

    def _make_large_for_hermes(self, file):
        """Hermes writes to a file that it opens, so it gets a copy."""
        shutil.copy(self.get("large"), file)

    def _make_small_for_hermes(self, file):
        shutil.copy(self.get("small"), file)

    def _make_changed(self, file):
        with closing(sqlite3.connect(shutil.copy(self.get("large"), file))) as database:
            database.executescript(_ONE_PERCENT)

    def _make_large_profiles(self, home):
        _write_profiles(home, self.get("large"))

    def _make_small_profiles(self, home):
        _write_profiles(home, self.get("small"))

    def _make_cloned_profiles(self, home):
        """Five copies of one profile. In each, a different 1% of the sessions has gone on."""
        for number, folder in enumerate(_profile_folders(home)):
            with closing(sqlite3.connect(shutil.copy(self.get("large_profile"), folder / "state.db"))) as database:
                database.executescript(_ONE_PERCENT.replace("% 100 = 0", f"% 100 = {number}"))

    def _large_profile(self):
        return self.get("large_profiles") / "state.db"

    def _small_profile(self):
        return self.get("small_profiles") / "state.db"

    def _make_archive(self, file, *options):
        with self.scratch_environment() as environment:
            Path(environment["HERMES_HOME"], "state.db").hardlink_to(self.get("large"))
            sync = [sys.executable, "-m", "hermes_orm", "sync", "--host", "host-1", *options]
            subprocess.run(sync, env=environment | {"HERMES_ORM_ARCHIVE": str(file)}, stdout=sys.stderr, check=True)

    def _make_archive_with_content(self, file):
        self._make_archive(file, "--content")

    def _archive_url(self):
        return f"sqlite:///{self.get('archive')}"

    def _fleet(self):
        return self._url_of_fleet

    @cached_property
    def _url_of_fleet(self):
        print("Making the fleet", file=sys.stderr)
        return self._cleanup.enter_context(fleet(self.get("archive")))

    def _empty_server(self):
        return postgres.postgres.__wrapped__(self._url_of_server)

    @cached_property
    def _url_of_server(self):
        return next(self._cleanup.enter_context(closing(postgres.postgres_server.__wrapped__())))

    def _make_long_results(self, file):
        _write_long_chat(file, turns=50, result_bytes=5_000_000)

    def _make_long_chat(self, file):
        _write_long_chat(file, turns=25_000, result_bytes=2000)

    def _make_customers(self, file):
        write_database(
            file,
            """
            CREATE TABLE customers (id INTEGER PRIMARY KEY, name TEXT, budget FLOAT, joined DATETIME, active BOOLEAN);
            WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
            INSERT INTO customers SELECT i, 'Firm ' || i, i / 7.0, datetime(1780272000 + i, 'unixepoch'), i % 2 FROM n;
            """,
        )


def _write_long_chat(file, turns, result_bytes):
    """One session, in which each turn has a request, a call, its result and a reply."""
    messages = f"""
        WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {turns}),
        steps (step, role) AS (VALUES (0, 'user'), (1, 'assistant'), (2, 'tool'), (3, 'assistant'))
        INSERT INTO messages (session_id, role, content, tool_calls, tool_call_id, timestamp)
        SELECT 'chat', role,
               CASE step WHEN 1 THEN '' WHEN 2 THEN i || printf('%.{result_bytes}c', 'x') ELSE 'Turn ' || i END,
               iif(step = 1, replace('{calls(("ID", "terminal"))}', 'ID', 'c' || i), NULL),
               iif(step = 2, 'c' || i, NULL), {JUNE_1} + 60 * i + 5 * step
        FROM n CROSS JOIN steps;
    """
    write_database(file, session("chat", input_tokens=1000 * turns) + messages)


def _profile_folders(home):
    folders = [home, *(home / "profiles" / name for name in ("second", "third", "fourth", "fifth"))]
    for folder in folders:
        folder.mkdir(parents=True)
    return folders


def _write_profiles(home, source):
    """Each profile has all the rows of ``source``, under ids and at times of its own, and no search index."""
    for number, folder in enumerate(_profile_folders(home)):
        with closing(sqlite3.connect((folder / "state.db").as_uri(), uri=True, isolation_level=None)) as database:
            database.execute("ATTACH ? AS source", (f"{source.as_uri()}?immutable=1",))
            database.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=OFF")
            objects = "SELECT type, tbl_name, sql FROM source.sqlite_master WHERE sql NOT NULL AND type != 'trigger'"
            for kind, table, sql in database.execute(objects).fetchall():
                if table in (*hermes_orm.Base.metadata.tables, "schema_version"):
                    database.execute(sql)
                    if kind == "table":
                        columns = database.execute("SELECT name FROM pragma_table_info(?)", (table,)).fetchall()
                        cells = ", ".join(_cell_of_profile(table, column, number) for (column,) in columns)
                        database.execute(f"INSERT INTO main.{table} SELECT {cells} FROM source.{table}")


def _cell_of_profile(table, column, number):
    if column in _TIMES:
        return f"{column} + {number * 3600}"
    if column == "model_config":  # Its markers name sessions.
        return f"""replace(model_config, '_from": "', '_from": "{number}')"""
    return f"'{number}' || {column}" if column in _NAMING_A_SESSION or (table, column) == ("sessions", "id") else column
