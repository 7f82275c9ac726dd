"""Connections to the private SQLite files: the snapshot, its facts and the scratch file."""

from __future__ import annotations

import operator
import sqlite3
import threading
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from ..errors import HermesError
from ..rules.cells import decode
from ..snapshot.uris import sqlite_uri

LOWEST_SQLITE = (3, 33)  # The first that can check one table without the others.
MAX_CELL_BYTES = 256 * 10**6
_ROWS_AT_ONCE = 100
_STEPS_BETWEEN_CHECKS = 200_000
_failure = threading.local()  # What our code raised inside this thread's latest statement.


class PrivateConnection(sqlite3.Connection):
    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        _failure.error = None  # A statement that was run on the raw connection can have left its failure here.
        return super().cursor(factory)

    def add_functions(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Add SQL functions whose failures ``real_failure`` can name."""
        # Ctrl-C can be lost as Python enters a function. To notice that, count the calls that SQLite makes and those
        # that begin to run. A cache of size 0 counts in C, where no signal's handler can interrupt it.
        self._entering, self._running = lru_cache(0)(_remembering_failure), lru_cache(0)(operator.call)
        for name, function in functions.items():
            call = partial(self._entering, self._running, function)
            super().create_function(name, -1, call, deterministic=True)

    def has_lost_a_call(self) -> bool:
        """Whether, since this was last asked, one of our functions was called and never began to run."""
        has_lost = self._entering.cache_info().misses > self._running.cache_info().misses
        self._entering.cache_clear()
        self._running.cache_clear()
        return has_lost

    def __del__(self) -> None:
        self.close()  # An engine that is merely collected leaves its pool open, which Python 3.13 warns of.


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < LOWEST_SQLITE:
        raise HermesError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and hermes_orm needs {LOWEST_SQLITE[0]}."
            f"{LOWEST_SQLITE[1]} or later. Use a Python that comes with its own, such as uv's or conda-forge's."
        )


def closed(source: Path) -> HermesError:
    return HermesError(f"The snapshot of {source} is closed. Read what you need before closing it, or open it again.")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_only_uri(file: Path) -> str:
    """For a file that nothing will change again, which SQLite then reads without locks."""
    return f"{sqlite_uri(file)}?mode=ro&immutable=1"


def connect(
    file: Path | str,
    functions: Mapping[str, Callable[..., Any]] | None = None,
    require_open: Callable[[], None] = lambda: None,
    factory: type[PrivateConnection] = PrivateConnection,
) -> Any:
    """Connect to a path or a URI. A long statement stops at Ctrl-C, and as soon as ``require_open`` raises."""
    uri = file if isinstance(file, str) else sqlite_uri(file)
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, factory=factory)
    connection.text_factory = decode
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)
    connection.add_functions(functions or {})
    _failure.error = None
    watch = _watching(require_open)
    next(watch)
    connection.set_progress_handler(watch.__next__, _STEPS_BETWEEN_CHECKS)
    return connection


def connect_to_write(file: Path, *options: Any) -> sqlite3.Connection:
    """Connect to a file, which is made private if it is new. It has no journal: after a failure it is thrown away."""
    file.touch(0o600)
    connection: sqlite3.Connection = connect(file, *options)
    connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    return connection


def rows_of(cursor: sqlite3.Cursor) -> Iterator[Any]:
    """A statement's rows, fetched some at a time: each call on a snapshot's cursor takes its lock."""
    while some := cursor.fetchmany(_ROWS_AT_ONCE):
        yield from some


def records(cursor: sqlite3.Cursor) -> Iterator[dict[str, Any]]:
    """A statement's rows, with their cells by name."""
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, cells, strict=True)) for cells in rows_of(cursor))


def _watching(require_open: Callable[[], None]) -> Iterator[bool]:
    """Tell SQLite whether to stop. Python runs a signal's handler only when some Python code runs, as this does.

    It is a generator because that resumes inside its ``try``. A function would be interrupted before it got there.
    """
    stop = False
    while True:
        try:
            while True:  # Python also runs handlers where a loop turns, so that too must be inside the ``try``.
                yield stop
                require_open()
                stop = False
        except GeneratorExit:
            raise
        except BaseException as error:
            _failure.error, stop = error, True


def _remembering_failure(function: Callable[..., Any], *arguments: Any) -> Any:
    try:
        return function(*arguments)
    except BaseException as error:
        _failure.error = error
        raise


def real_failure(error: BaseException, connection: PrivateConnection | None = None) -> BaseException:
    """``sqlite3`` replaces whatever our code raises during a statement with one vague error. Give back the real one.

    Python runs a signal's handler as it enters a function, before any ``try``, and what that raises is lost. So a
    function of ours that failed with no error of its own was interrupted. Give the connection if it has others too.
    """
    remembered: BaseException | None = vars(_failure).pop("error", None)
    is_ours = connection is None or connection.has_lost_a_call()
    if not remembered and is_ours and str(error) == "user-defined function raised exception":
        return KeyboardInterrupt()
    return remembered or error
