"""Makes sure that padding is not mistaken for data that Hermes recorded.

Padding fills the columns that a file lacks with zeros and NULLs. If the file is simply older than a column, bound
parameters tell the statement that the column was never recorded. If the file has *lost* a column that its schema
version must have, perhaps through a rename, a statement that reads the column is refused.
"""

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
from .lending import snapshot_connection, snapshot_of
from .snapshot import Snapshot
from .store import Store

_NAMES_A_TABLE = re.compile("|".join(("hermes_", *Base.metadata.tables)), re.IGNORECASE)


def listen(engine: Engine, store: Store) -> None:
    event.listen(engine, "before_execute", partial(_mark_unrecorded, store), retval=True)
    event.listen(engine, "before_cursor_execute", _refuse_lost_columns, named=True)


def _unrecorded(snapshot: Snapshot) -> dict[str, bool]:
    """Return the parameters that mark columns as never recorded. With several profiles, all must lack the column."""
    return parameters_for(snapshot.never_recorded())


def _mark_unrecorded(
    store: Store, connection: Connection, statement: Any, multiparams: Any, params: Any, _options: Any
) -> tuple[Any, Any, Any]:
    """Add ``_unrecorded`` to a statement's parameters."""
    if not multiparams and store.has_snapshot and _unrecorded(store.snapshot):
        params = _unrecorded(snapshot_of(connection)) | dict(params)
    return statement, multiparams, params


def _refuse_lost_columns(conn: Connection, statement: str, context: Any, **_others: object) -> None:
    """Raise if a statement reads a lost column, either directly or through a fact."""
    connection = snapshot_connection(conn.connection.dbapi_connection)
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
        except SqliteError:  # Either this is not a query, or it is invalid, and running it will report that.
            return set()
    # Include the optional columns (see ``StoredColumn``). The rules can do without them in an old file, but losing one
    # changes the answers.
    return {".".join(name) for reading in readings for name in reading.stored(with_hints=True)}
