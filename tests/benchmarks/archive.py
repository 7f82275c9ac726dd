"""Measures the archive and the warehouse against Hermes' insights, `cp` and an earlier release's sync.

Run it as: python -m tests.benchmarks.archive STATE_DB RELEASE, where RELEASE is a checkout of the earlier release.
It needs HERMES_ORM_HERMES_PYTHON and PostgreSQL's programs, and works on a copy of STATE_DB.
Every measurement has a fresh process, and imports are not timed. The jobs take turns, and their medians are compared.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path

from sqlalchemy import NullPool, create_engine, func, select, text

import hermes_orm
from hermes_orm.warehouse import WarehouseBase, WarehouseSession
from hermes_orm.warehouse.upgrading import upgrade

from .. import postgres
from ..support import ROOT

RUNS = int(os.environ.get("HERMES_ORM_BENCHMARK_RUNS", "3"))
ORIGINS = 50

# The jobs are text, since the earlier release runs one too. In each, `arguments` are the script's.
PRELUDE = f"""
import contextlib, io, runpy, subprocess, sys
import alembic.operations, alembic.script, sqlalchemy.orm
import hermes_orm, hermes_orm.cli
timed, arguments = runpy.run_path({str(Path(__file__).with_name("clock.py"))!r})["timed"], sys.argv[1:]
sqlalchemy.orm.configure_mappers()
"""
COMMAND = """
with timed(), contextlib.redirect_stdout(io.StringIO()):
    hermes_orm.cli.main(arguments, standalone_mode=False)
"""
CP = """
with timed():
    subprocess.run(["cp", *arguments], check=True)
"""
SYNC = """
with hermes_orm.open(arguments[0]) as db, timed():
    hermes_orm.warehouse.sync(db, arguments[1], origin="host/default")
"""
MONTH = """
import psycopg
url, since, until = arguments
with timed(), hermes_orm.warehouse.open(url) as fleet, fleet.orm() as orm:
    assert orm.execute(hermes_orm.warehouse.queries.usage_by("owner_id", since=since, until=until)).all()
"""


def run(command, folder, tree=ROOT):
    """Return a job's seconds and its peak memory in MB."""
    homes = {"HERMES_HOME": folder / "home", "XDG_DATA_HOME": folder, "HERMES_ORM_ARCHIVE": folder / "archive.db"}
    environment = os.environ | {name: str(path) for name, path in (homes | {"PYTHONPATH": tree}).items()}
    done = subprocess.run(list(map(str, command)), env=environment, cwd=tree, stdout=subprocess.PIPE, check=True)
    return json.loads(done.stdout.splitlines()[-1])


def fill_fleet(url, archive):
    """Store the archive's sessions and usage under many origins, each with ids of its own, so that none is a clone.

    Messages, calls and turns are left out: they would take many minutes to write, and the query reads none of them.
    """
    engine, source = (create_engine(place, poolclass=NullPool) for place in (url, archive))
    with engine.connect() as connection:
        upgrade(connection)
    with engine.begin() as connection, source.connect() as reader:
        for name in ("hermes_sessions", "hermes_usage", "hermes_shares"):
            table = WarehouseBase.metadata.tables[name]
            connection.execute(table.insert(), [row._asdict() for row in reader.execute(select(table))])
            own = ("origin", "id", "session_id", "parent_session_id", "conversation_id", "task_root_id")
            cells = ", ".join(f"n || '-' || {c.name}" if c.name in own else c.name for c in table.c)
            copies = f"SELECT {cells} FROM generate_series(2, {ORIGINS}) AS n, {name} ORDER BY n"
            connection.execute(text(f"INSERT INTO {name} ({', '.join(table.c.keys())}) {copies}"))
        connection.execute(text("ANALYZE"))
        last = connection.scalar(select(func.max(WarehouseSession.started))).date().replace(day=1)
    return (last - timedelta(days=1)).replace(day=1), last


@contextmanager
def server():
    """The URL of an empty database on a scratch server, which is the tests' own."""
    for url in postgres.postgres_server.__wrapped__():
        yield f"{url}/postgres"


def measure(folder, source, release, fleet):
    state = hermes_orm.backup(folder / "state.db", source)
    for_hermes = hermes_orm.backup(folder / "for-hermes.db", source)
    os.sync()  # Or the first jobs would pay for writing them out.
    time.sleep(2.5)  # A file that is newer than this cannot be proved unchanged.

    def ours(script, *arguments, tree=ROOT):
        (folder / "made.db").unlink(missing_ok=True)
        return run([sys.executable, "-c", PRELUDE + script, *arguments], folder, tree)

    def to_postgresql(tree):
        with create_engine(fleet, poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
            connection.execute(text("CREATE DATABASE made"))
            result = ours(SYNC, state, fleet.removesuffix("postgres") + "made", tree=tree)
            connection.execute(text("DROP DATABASE made"))  # Or the server would tidy it during later jobs.
        return result

    ours(COMMAND, "sync", "--db", state, "--host", "host-1")
    month = fill_fleet(fleet, f"sqlite:///{folder}/archive.db")
    insights = os.environ["HERMES_ORM_HERMES_PYTHON"], "-m", f"{__package__}.hermes_jobs", "hermes_insights", for_hermes
    jobs = {
        "report": lambda: ours(COMMAND, "report", "--archive"),
        "month": lambda: ours(MONTH, fleet, *month),
        "insights": lambda: run(insights, folder),
        "sync": lambda: ours(SYNC, state, f"sqlite:///{folder}/made.db"),
        "earlier sync": lambda: ours(SYNC, state, f"sqlite:///{folder}/made.db", tree=release),
        "postgresql": lambda: to_postgresql(ROOT),
        "earlier postgresql": lambda: to_postgresql(release),
        "unchanged": lambda: ours(COMMAND, "sync", "--db", state, "--host", "host-1"),
        "cp": lambda: ours(CP, state, folder / "made.db"),
    }
    results = {name: [] for name in jobs}
    for number in range(RUNS):
        print(f"Run {number + 1} of {RUNS}", file=sys.stderr)
        for name, job in jobs.items():
            results[name].append(job())
    return results


def row(title, ours, theirs, most_ratio, most_megabytes=None):
    seconds, baseline = (statistics.median(seconds for seconds, _ in side) for side in (ours, theirs))
    peak, their_peak = (max(megabytes for _, megabytes in side) for side in (ours, theirs))
    limits = (seconds / baseline, most_ratio, "x"), (peak, most_megabytes, " MB")
    targets = ", ".join(f"{most:g}{unit}{' (missed)' * (value > most)}" for value, most, unit in limits if most)
    figures = f"{seconds / baseline:.2f} | {seconds:.2f} / {baseline:.2f} | {peak:.0f} / {their_peak:.0f}"
    return f"| {title} | {figures} | {targets} |"


def main(source, release):
    with tempfile.TemporaryDirectory(prefix="hermes-orm-benchmarks-") as folder, server() as fleet:
        found = measure(Path(folder), source, Path(release).absolute(), fleet)
        archive, state = (Path(path).stat().st_size for path in (f"{folder}/archive.db", source))
    print("| Job / baseline | Ratio | Seconds | Peak MB | Target |\n|---|--:|--:|--:|---|")
    print(row("report --archive / Hermes' insights", found["report"], found["insights"], 0.15))
    print(row(f"A month by owner, {ORIGINS} origins on PostgreSQL / insights", found["month"], found["insights"], 1))
    print(row("The first sync / the earlier release's", found["sync"], found["earlier sync"], 0.6, 150))
    print(row("The same into PostgreSQL", found["postgresql"], found["earlier postgresql"], 0.6, 150))
    print(row("sync of an unchanged file / cp", found["unchanged"], found["cp"], 0.2))
    print(f"\nWithout content, the archive has {archive / 1e6:.0f} MB: {archive / state:.1%} of state.db (target 5%).")


if __name__ == "__main__":
    main(*sys.argv[1:])
