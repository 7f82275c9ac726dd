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

LOWEST_SQLITE = (3, 33)  # The first version whose ``quick_check`` can check a single table.
MAX_CELL_BYTES = 256 * 10**6
_ROWS_AT_ONCE = 100
_STEPS_BETWEEN_CHECKS = 200_000
_failure = threading.local()  # What our code raised inside this thread's latest statement.


class PrivateConnection(sqlite3.Connection):
    """A connection that keeps what our SQL functions raise, so that ``real_failure`` can report it."""

    def cursor(self, factory: Any = sqlite3.Cursor) -> Any:
        _failure.error = None  # A statement that was run on the raw connection can have left its failure here.
        return super().cursor(factory)

    def add_functions(self, functions: Mapping[str, Callable[..., Any]]) -> None:
        """Register SQL functions, wrapped so that their exceptions are remembered."""
        # If Ctrl-C arrives just as Python enters a function, the KeyboardInterrupt comes before any ``try``, and
        # sqlite3 discards it. To notice that, count the calls that SQLite makes and the calls that begin to run, and
        # compare them. ``lru_cache(0)`` serves as the counter, because it counts in C, where no signal can interrupt
        # it.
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
        # An engine that is garbage-collected leaves its connections open, and Python 3.13 would warn of that.
        self.close()


def require_recent_sqlite() -> None:
    if sqlite3.sqlite_version_info < LOWEST_SQLITE:
        raise HermesError(
            f"This Python has SQLite {sqlite3.sqlite_version}, and hermes_orm needs {LOWEST_SQLITE[0]}."
            f"{LOWEST_SQLITE[1]} or later. Use a Python that comes with its own, such as uv's or conda-forge's."
        )


def closed(source: Path) -> HermesError:
    """Return the error for using a snapshot after it was closed."""
    return HermesError(f"The snapshot of {source} is closed. Read what you need before closing it, or open it again.")


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def read_only_uri(file: Path) -> str:
    """Return the URI of a file that will never change again. SQLite reads such a file without locks."""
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
    watch = _progress_handler(require_open)
    next(watch)
    connection.set_progress_handler(watch.__next__, _STEPS_BETWEEN_CHECKS)
    return connection


def connect_to_write(file: Path, *options: Any) -> sqlite3.Connection:
    """Connect for writing. A new file is readable only by this user.

    There is no journal, so the caller must throw the file away after a failure.
    """
    file.touch(0o600)
    connection: sqlite3.Connection = connect(file, *options)
    connection.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
    return connection


def rows_of(cursor: sqlite3.Cursor) -> Iterator[Any]:
    """Yield a statement's rows. They are fetched in batches, because each call on a snapshot's cursor takes a lock."""
    while some := cursor.fetchmany(_ROWS_AT_ONCE):
        yield from some


def records(cursor: sqlite3.Cursor) -> Iterator[dict[str, Any]]:
    """A statement's rows, with their cells by name."""
    names = [column[0] for column in cursor.description]
    return (dict(zip(names, cells, strict=True)) for cells in rows_of(cursor))


def _progress_handler(require_open: Callable[[], None]) -> Iterator[bool]:
    """SQLite's progress handler, which yields True to stop the running statement.

    It also lets Ctrl-C through, because Python handles a signal only while Python code runs. It is a generator because
    a generator resumes inside its ``try``. A function would be interrupted before it reached its ``try``.
    """
    stop = False
    while True:
        try:
            # Python also handles signals at the end of each pass of a loop, so this loop must be inside the ``try``.
            while True:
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
    """Return the exception that our code raised during a statement, which ``sqlite3`` replaces with a vague error.

    If one of our SQL functions failed and no exception was remembered, then Ctrl-C came just as Python entered it, so
    this returns a KeyboardInterrupt. Pass ``connection`` if it may also have the user's functions, whose failures must
    not be taken for Ctrl-C.
    """
    remembered: BaseException | None = vars(_failure).pop("error", None)
    is_ours = connection is None or connection.has_lost_a_call()
    if not remembered and is_ours and str(error) == "user-defined function raised exception":
        return KeyboardInterrupt()
    return remembered or error
