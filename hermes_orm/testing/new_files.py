"""New database files: from SQL text, or with the empty tables of any schema version."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

from ..errors import BadInput
from ..models.base import NEWEST_VERSION
from ..profiles import StrPath, absolute


def fixture(path: StrPath, script: str) -> Callable[[], None]:
    """Build a new database in WAL mode from SQL text, and return the function that closes it.

    Until you call that function, the rows are only in the ``-wal`` file, as they can be while Hermes runs.
    """
    target = new_file(path)
    connection = sqlite3.connect(target, isolation_level=None, check_same_thread=False)
    try:
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA journal_mode=WAL; PRAGMA wal_autocheckpoint=0")
        connection.executescript(script)
        connection.commit()
    except BaseException:
        connection.close()
        target.unlink()
        raise
    return connection.close


def empty_database(path: StrPath, version: int) -> Path:
    """Create a database with no rows, and with the five modelled tables in their last form at schema ``version``."""
    from alembic import command
    from alembic.config import Config
    from alembic.script import ScriptDirectory

    if version not in range(1, NEWEST_VERSION + 1):
        raise BadInput(f"There is no schema version {version!r}. Give a number from 1 to {NEWEST_VERSION}.")
    target = new_file(path)
    # The Alembic scripts are inside the package in a wheel, and at the top of the repository in a checkout.
    places = (folder / "migrations_reference" for folder in Path(__file__).parents[1:3])
    config = Config(attributes={"database": target})
    config.set_main_option("script_location", str(next(filter(Path.is_dir, places))).replace("%", "%%"))
    revisions = (int(script.revision) for script in ScriptDirectory.from_config(config).walk_revisions())
    command.upgrade(config, str(max(number for number in revisions if number <= version)))
    with closing(sqlite3.connect(target, isolation_level=None)) as connection:
        connection.execute("UPDATE schema_version SET version = ?", (version,))
    return target


def new_file(path: StrPath) -> Path:
    """Return the absolute path for a new database, and create its folder. Refuse a path that exists."""
    target = absolute(path)
    if target.exists():
        raise FileExistsError(f"{target} exists, and may be a real database. Choose a new path.")
    target.parent.mkdir(parents=True, exist_ok=True)
    return target
