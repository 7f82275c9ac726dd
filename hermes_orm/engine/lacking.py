"""Keeps the zeros and NULLs with which a snapshot is padded from passing for what Hermes recorded."""

from __future__ import annotations

import re
from contextlib import closing
from functools import partial
from sqlite3 import Error as SqliteError
from typing import Any

from sqlalchemy import Connection, Engine, event

from ..errors import HermesError
from ..models import Base
from ..models.recorded import parameters_for
from ..statements.dry_run import DryRun
from ..statements.sql_text import split_statements
from .lending import ours, snapshot_of
from .snapshot import Snapshot
from .store import Store

_NAMES_A_TABLE = re.compile("|".join(("hermes_", *Base.metadata.tables)), re.IGNORECASE)


def listen(engine: Engine, store: Store) -> None:
    event.listen(engine, "before_execute", partial(_mark_unrecorded, store), retval=True)
    event.listen(engine, "before_cursor_execute", _refuse_lost_columns, named=True)


def _unrecorded(snapshot: Snapshot) -> dict[str, bool]:
    """Of several profiles, a figure is unknown only if none has recorded it."""
    return parameters_for(snapshot.never_recorded())


def _mark_unrecorded(
    store: Store, connection: Connection, statement: Any, many: Any, one: Any, _options: Any
) -> tuple[Any, Any, Any]:
    if not many and store.has_snapshot and _unrecorded(store.snapshot):
        one = _unrecorded(snapshot_of(connection)) | dict(one)
    return statement, many, one


def _refuse_lost_columns(conn: Connection, statement: str, context: Any, **_others: object) -> None:
    """A lost column is one that the file's schema version must have. It may only have been renamed."""
    connection = ours(conn.connection.dbapi_connection)
    damaged = [part for part in connection.snapshot.parts() if part.lost] if connection else []
    if (
        not damaged
        or context.execution_options.get("hermes_reads_lost_columns")
        or not _NAMES_A_TABLE.search(statement)
    ):
        return
    read = _columns_read(conn, statement)
    for part in damaged:
        if lost := [name for name in part.lost if name in read]:
            raise HermesError(
                f"{part.source} has lost {', '.join(lost)}, which its schema version must have, so this statement "
                "would give a wrong answer. Run `hermes-orm drift` on the file, or select only what does not rest on "
                "that. To read the file as it is, open it with pad=False."
            )


def _columns_read(connection: Connection, statement: str) -> set[str]:
    with closing(DryRun(connection, snapshot_of(connection).shape)) as dry_run:
        try:
            readings = [dry_run.read_text(part.sql) for part in split_statements(statement)]
        except SqliteError:  # It is no query, or running it will say what is wrong.
            return set()
    # Hints count here too: the rules can do without them in an old file, but losing one changes the answers.
    return {".".join(name) for reading in readings for name in reading.stored(with_hints=True)}
