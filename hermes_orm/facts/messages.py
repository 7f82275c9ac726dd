"""Fills the facts about messages, calls and turns. The pass is Python, so a large file's is shared among processes."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from contextlib import ExitStack, suppress
from pathlib import Path

from ..snapshot.uris import sqlite_uri
from ..sqlite_files import read_only_uri
from . import families
from .filling import Filling

ROWS_FOR_A_PROCESS = 20_000  # Starting one takes about as long as a tenth of these.
_MOST_PROCESSES = 6
_SECONDS_BETWEEN_CHECKS = 0.01

# Loads our package without its __init__: importing SQLAlchemy would take a good part of the time that is saved.
_BOOTSTRAP = """
import sys
package = sys.modules["hermes_orm"] = type(sys)("hermes_orm")
package.__path__ = [sys.argv[1]]
from hermes_orm.facts.families import main
main(*sys.argv[2:])
"""


def fill(filling: Filling) -> None:
    (rows,) = filling.read("SELECT count(*) FROM messages").fetchone()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    parts = min(cores, _MOST_PROCESSES, rows // ROWS_FOR_A_PROCESS)
    if parts < 2:
        families.fill_part(filling.connection, 0, 1, filling.require_open)
        return
    filling.connection.commit()  # Each process gets the empty tables as a file of its own.
    files = {name: Path(file) for _, name, file in filling.read("PRAGMA database_list")}
    with ExitStack() as cleanup:
        workers = [_start(files, part, parts, cleanup) for part in range(parts)]
        for part, (process, file) in enumerate(workers):
            while process.poll() is None:
                filling.require_open()
                with suppress(subprocess.TimeoutExpired):
                    process.wait(_SECONDS_BETWEEN_CHECKS)
            if process.returncode == 0:
                _merge(filling, file)
            else:  # Done here, the part either succeeds or fails with its real cause.
                filling.read("BEGIN")
                families.fill_part(filling.connection, part, parts, filling.require_open)
                filling.connection.commit()


def _start(files: dict[str, Path], part: int, parts: int, cleanup: ExitStack) -> tuple[subprocess.Popen[bytes], Path]:
    file = Path(f"{files['main']}.{part}")
    cleanup.callback(file.unlink, missing_ok=True)
    shutil.copy(files["main"], file)
    sources = read_only_uri(files["hermes"]), read_only_uri(files["hermes_orm_facts_sessions"])
    arguments = Path(__file__).parent.parent, sqlite_uri(file), *sources, part, parts
    command = [sys.executable, "-I", "-S", "-c", _BOOTSTRAP, *map(str, arguments)]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    cleanup.callback(process.wait)
    cleanup.callback(process.kill)
    return process, file


def _merge(filling: Filling, file: Path) -> None:
    filling.read("ATTACH ? AS part", read_only_uri(file))
    for (table,) in filling.read("SELECT name FROM part.sqlite_master WHERE type = 'table'").fetchall():
        filling.read(f"INSERT OR IGNORE INTO main.{table} SELECT * FROM part.{table}")
    filling.read("DETACH part")
