"""What stands behind one of our engines: a ``Store`` of snapshots or, for PostgreSQL, the server itself."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, Protocol

from sqlalchemy import Connection, Engine, MetaData

from ..schema.shape import Shape
from .dialect import store_of
from .lending import snapshot_of
from .snapshot import Options

SERVER = "hermes_orm_server"  # The execution option under which an engine on PostgreSQL has its backend.


class Contents(Protocol):
    """Describes what a transaction sees. The members are documented on ``Snapshot``."""

    source: Path
    shape: Shape
    reflected: MetaData
    taken: datetime
    absent: set[tuple[str, str]]

    def parts(self) -> Sequence[Contents]: ...

    def not_kept(self, connection: Connection, statement: Any, read: Iterable[tuple[str, str]]) -> set[str]: ...


class Backend(Protocol):
    """What ``HermesDB`` needs from the source behind its engine. The members are documented on ``Store``."""

    source: Path
    name: str
    is_one_file: bool
    options: Options

    @property
    def snapshot(self) -> Contents: ...

    def refresh(self) -> None: ...

    def require_open(self) -> None: ...

    def close(self) -> None: ...


def backend_of(engine: Engine) -> Backend:
    server: Backend | None = engine.get_execution_options().get(SERVER)
    return server or store_of(engine)


def contents_of(connection: Connection) -> Contents:
    server: Backend | None = connection.get_execution_options().get(SERVER)
    return server.snapshot if server else snapshot_of(connection)
