"""Waits for a SQLite file that another program has locked. SQLite's own wait logs nothing, and ignores Ctrl-C."""

from __future__ import annotations

import logging
import sqlite3
import time
from collections.abc import Callable
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.exc import OperationalError

from ...snapshot.verify import error_code

WAIT_SECONDS = 600
QUIET_SECONDS = 3  # A wait is announced only once it has lasted this long.
ANNOUNCEMENT = "Waiting for another program that is using the warehouse, such as a sync, for up to 10 minutes."
NO_WAIT = "PRAGMA busy_timeout=0"

_SECONDS_BETWEEN_ATTEMPTS = 0.02
_log = logging.getLogger("hermes_orm")


def retry_while_locked(run: Callable[..., object], *arguments: object) -> None:
    """Call ``run``, and retry while the file is locked, for up to ``WAIT_SECONDS``.

    The connection should have run ``NO_WAIT``, so that each attempt fails at once.
    """
    began, has_said_so = time.monotonic(), False
    while True:
        try:
            run(*arguments)
        except (sqlite3.OperationalError, OperationalError) as error:
            waited = time.monotonic() - began
            if error_code(getattr(error, "orig", error)) != sqlite3.SQLITE_BUSY or waited >= WAIT_SECONDS:
                raise
            if waited >= QUIET_SECONDS and not has_said_so:
                _log.warning(ANNOUNCEMENT)
                has_said_so = True
            time.sleep(_SECONDS_BETWEEN_ATTEMPTS)
        else:
            return


def add_lock_retries(engine: Engine) -> None:
    """Make every statement of a SQLite engine retry while the file is locked. Use it only on our own engines."""

    @event.listens_for(engine, "connect")
    def leave_the_wait_to_us(driver: Any, _entry: object) -> None:
        driver.execute(NO_WAIT).close()

    @event.listens_for(engine, "do_execute")
    def execute(cursor: Any, statement: str, parameters: Any, _context: object) -> bool:
        retry_while_locked(cursor.execute, statement, parameters)
        return True
