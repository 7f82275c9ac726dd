"""A prepared copy, and the connections to it: locate, copy, verify, reflect, identify, pad."""

from __future__ import annotations

import logging
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from typing import Any

from sqlalchemy import Connection, StaticPool, create_engine
from sqlalchemy.exc import DBAPIError

from .decoding.cells import decode
from .derived.facts import Facts
from .derived.functions import functions, remembering_failure, take_failure
from .derived.objects import add_objects
from .errors import HermesError
from .profiles import StrPath, absolute, locate
from .schema import pad as padding
from .schema.compare import lost
from .schema.identify import identify, reflect
from .schema.shape import read_shape
from .snapshot.taking import Copy, taking
from .snapshot.verify import checking_pages

SCRATCH = "brought"  # The schema under which every connection sees the scratch file.
MAX_CELL_BYTES = 256 * 10**6


class _Connection(sqlite3.Connection):
    def __del__(self) -> None:
        self.close()  # An engine that is merely collected leaves its pool open, which Python 3.13 warns of.


def _connect(uri: str) -> sqlite3.Connection:
    connection = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False, factory=_Connection)
    connection.text_factory = decode
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, MAX_CELL_BYTES)
    connection.execute("PRAGMA trusted_schema=ON")  # Our views and indexes call our functions.
    return connection


def _read(copy: Copy) -> sqlite3.Connection:
    _require_open(copy)
    return _connect(f"{copy.file.as_uri()}?mode=ro&immutable=1")


def _require_open(copy: Copy) -> None:
    if copy.folder.removed:
        raise HermesError(
            f"The snapshot of {copy.source} is closed. Read what you need before closing it, or open it again."
        )


class Store:
    """One snapshot of a Hermes database. The copy goes on ``close()``, or when nothing refers to the store."""

    def __init__(
        self,
        path: StrPath | None = None,
        *,
        profile: str | None = None,
        timeout: float = 30,
        snapshot_dir: StrPath | None = None,
        verify: bool = True,
        pad: bool = True,
    ) -> None:
        self.source = locate(path, profile)
        self.padded = pad
        place = None if snapshot_dir is None else absolute(snapshot_dir)
        with taking(self.source, timeout=timeout, place=place) as self.copy:
            self.scratch = self.copy.file.with_name("scratch.db")
            self.facts = Facts(partial(_read, self.copy))
            self._functions = functions(self.facts)
            self._prepare(verify)
            self._keeper = self._create_scratch()
        # Padding hides a renamed column as well as a later one. Only a version number tells the two apart.
        self.lost = lost(self.shape) if pad and self.shape.version else []
        if self.lost:
            logging.getLogger("hermes_orm").warning(
                "%r lacks columns that its schema version must have, so figures that rest on them are wrong: %s. "
                "Run `hermes-orm drift` on it.",
                str(self.source),
                ", ".join(self.lost),
            )

    def _prepare(self, verify: bool) -> None:
        with self._writing() as connection:
            self.reflected = reflect(connection)
            identify(self.reflected, self.source)
            self.facts.has_uids = "message_uid" in map(str.lower, self.reflected.tables["messages"].c.keys())
            with checking_pages(self.source, self.copy.file, self.reflected.tables) if verify else nullcontext():
                self.shape = read_shape(connection)
                if self.padded:
                    padding.pad(connection, self.reflected)
                    self.facts.lineages()
                    self.facts.disconnect()  # An immutable connection must not outlive the writes below.
                    add_objects(connection)

    def _create_scratch(self) -> sqlite3.Connection:
        """Return a connection that keeps the file's sidecars, so that reading never needs more disk space."""
        self.scratch.touch(0o600)
        with closing(self.connect_scratch()) as scratch:
            scratch.execute("PRAGMA journal_mode=WAL")
        keeper = _connect(f"{self.scratch.as_uri()}?mode=ro")
        keeper.execute("PRAGMA user_version").fetchall()
        return keeper

    @contextmanager
    def _writing(self) -> Iterator[Connection]:
        with closing(self._with_functions(_connect(self.copy.file.as_uri()))) as raw:
            raw.executescript("PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF; PRAGMA locking_mode=EXCLUSIVE")
            try:
                with create_engine("sqlite://", creator=lambda: raw, poolclass=StaticPool).connect() as connection:
                    yield connection
            except DBAPIError as error:
                raise take_failure() or error.orig or error from None

    def _with_functions(self, connection: sqlite3.Connection) -> sqlite3.Connection:
        for name, function in self._functions.items():
            connection.create_function(name, -1, remembering_failure(function), deterministic=True)
        return connection

    def connect(self) -> sqlite3.Connection:
        """Open a connection that can only read."""
        connection = self._with_functions(_read(self.copy))
        connection.execute(f"ATTACH ? AS {SCRATCH}", (f"{self.scratch.as_uri()}?mode=ro",))
        connection.execute("PRAGMA query_only=ON")
        return connection

    def connect_scratch(self) -> sqlite3.Connection:
        """Open a connection that writes the scratch file, and cannot see the copy."""
        self.require_open()
        connection = _connect(self.scratch.as_uri())
        connection.executescript("PRAGMA synchronous=OFF; PRAGMA busy_timeout=3600000")
        return connection

    def call(self, function: str, argument: object) -> Any:
        self.require_open()
        return self._functions[function](argument)

    def require_open(self) -> None:
        _require_open(self.copy)

    def close(self) -> None:
        self._keeper.close()
        self.facts.disconnect()
        self.copy.folder.remove()
