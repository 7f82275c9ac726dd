"""A warehouse on PostgreSQL, read inside the server. Each transaction is read-only, and sees one instant."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Sequence
from copy import copy
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary, WeakSet, finalize

from sqlalchemy import Connection, Dialect, Engine, event, select, text
from sqlalchemy.engine import ExceptionContext

from ...engine.backends import SERVER
from ...engine.snapshot import Options
from ...engine.statement_errors import hide_values
from ...errors import BadInput, ErrReadOnly, HermesError
from ...facts.views import stored_views
from ...interop.sent_rows import BROUGHT
from ...models import Base
from ...models import stored_tables as tables
from ...models.recorded import parameters_for
from ...queries.strays import DataQuality
from ..database.postgresql import search_first, set_up_transactions
from ..database.target import Target, connected, explain_errors, listenable, new_engine, url_of
from ..origins import require_origins
from ..revisions.upgrading import REVISIONS, require_revision, upgrade
from . import narrowing, repricing
from .chosen_origins import OriginsSchema, chosen_origins
from .gaps import Gaps, SessionCounts, count_sessions
from .rewriting import with_brought_rows, with_stand_ins
from .server_compiler import ServerCompiler

T = TypeVar("T")

_READ_ONLY = "25006"  # The SQLSTATE for a write in a read-only transaction.
_WAREHOUSE_SCHEMA = text(
    "SELECT CAST(CAST(relnamespace AS regnamespace) AS text) FROM pg_class WHERE oid = to_regclass('hermes_origins')"
)
# Each transaction sets these:
# - The time zone is UTC, so that SQL's date functions answer as SQLite's do.
# - JIT is off, because compiling a report's long expressions takes longer than it saves.
# - Cursors are planned for fetching every row, because an export does that.
_SETTINGS = (
    "SELECT set_config('TimeZone', 'UTC', true), set_config('jit', 'off', true), "
    "set_config('cursor_tuple_fraction', '1', true)"
)
_SQL_ADVICE = "On a server, SQL is PostgreSQL's, and our tables are hermes_sessions, hermes_messages and the like."
_NO_SUCH_TABLE_OR_FUNCTION = ("42P01", "42883")
# The execution options of our own statements, which ``_prepare`` must neither check nor rewrite.
_INTERNAL: dict[str, Any] = {"hermes_orm_internal": True, "stream_results": False, "yield_per": None}
_own_engines: WeakSet[Engine] = WeakSet()


class Server:
    """The ``Backend`` of an engine on PostgreSQL. There is no snapshot, so it serves as the ``Contents`` too."""

    name = "warehouse"
    is_one_file = False
    reflected = Base.metadata

    def __init__(self, target: Target, origins: Iterable[str] | None, options: Options, **engine_options: Any) -> None:
        if not options.pad:
            raise BadInput("pad=False shows the schema of one file as it is. Leave it out, or open one profile.")
        self._target, self._url, self._origins, self.options = target, url_of(target), chosen_origins(origins), options
        self.source = Path(self._url.host or "", self._url.database or "")
        self._is_closed = False
        self._results_by_transaction: WeakKeyDictionary[Any, dict[object, Any]] = WeakKeyDictionary()
        self._gaps = Gaps(
            "The warehouse", lambda connection: self._once_per_transaction(connection, self._count_sessions)
        )
        # The times of the origins' last syncs, and the counts of sessions that were taken after those syncs.
        self._counted: tuple[object, SessionCounts] = None, {}
        self._own_engine = None if isinstance(target, Engine) else _own_engine(target, engine_options)
        if self._own_engine:  # Close its connections when this backend is garbage-collected.
            finalize(self, self._own_engine.dispose)
        self._brought: dict[str, str] = {}
        try:
            with explain_errors(self._url, "The warehouse cannot be read", "read its tables"):
                self.engine = self._read_only(self._own_engine or listenable(target))  # type: ignore[arg-type]
            self.refresh()
        except BaseException:
            self.close()
            raise

    @property
    def snapshot(self) -> Server:
        return self

    def parts(self) -> Sequence[Server]:
        return [self]

    def data_quality(self) -> dict[str, DataQuality]:
        return self._origins_schema.data_quality

    def not_kept(self, connection: Connection, statement: Any, read: Iterable[tuple[str, str]]) -> set[str]:
        return self._gaps.among(connection, statement, read)

    def refresh(self) -> None:
        """Read the origins' schemas again. The rows need no refresh, because every transaction sees the latest."""
        self.require_open()
        if self._describe() != REVISIONS[-1]:
            self._upgrade()
            self._describe()

    def _describe(self) -> str:
        """Return the warehouse's revision and, if that is the newest, read its origins' schemas."""
        with (
            explain_errors(self._url, "The warehouse cannot be read", "read its tables"),
            self.engine.connect() as connection,
        ):
            # Name the chosen schema explicitly. If it has no warehouse, the search path could find another schema's.
            connection.execution_options(**_INTERNAL, schema_translate_map=self._schema_map)
            if (revision := require_revision(connection, "That database")) == REVISIONS[-1]:
                require_origins(connection, self._origins or ())
                self._schema, self._origins_schema = (
                    connection.scalar(_WAREHOUSE_SCHEMA),
                    OriginsSchema.read(connection, self._origins),
                )
                self.shape, self.absent, self.taken = (
                    self._origins_schema.shape,
                    self._origins_schema.absent,
                    datetime.now(UTC),
                )
            return revision

    def _upgrade(self) -> None:
        try:
            with connected(self._target, doing="The upgrade") as connection:
                upgrade(connection)
        except HermesError as error:
            raise HermesError(
                "The warehouse has an earlier revision, and needs an upgrade. Run `hermes-orm sync` on it once, as a "
                f"user who may change its tables. {error}"
            ) from None

    def require_open(self) -> None:
        if self._is_closed:
            raise HermesError("The warehouse is closed. Read what you need before closing it, or open it again.")

    def close(self) -> None:
        """Close the connections if we made the engine. An engine that the caller gave stays open."""
        self._is_closed = True
        if self._own_engine:
            self._own_engine.dispose()

    def _read_only(self, engine: Engine) -> Engine:
        """A read-only engine that shares this one's pool.

        The default schema of a ``schema_translate_map`` becomes a search path. Otherwise SQLAlchemy would write
        ``schema.table``, and a WITH clause cannot hide a table that is named with its schema.
        """
        self._schema_map = engine.get_execution_options().get("schema_translate_map")
        schemas = dict(self._schema_map or {})
        schema = schemas.pop(None, None)
        options: dict[str, Any] = {SERVER: self, BROUGHT: self._brought, "schema_translate_map": schemas or None}
        view = engine.execution_options(postgresql_readonly=True, isolation_level="REPEATABLE READ", **options)
        view.dialect = _our_dialect(engine)
        set_up_transactions(view)

        @event.listens_for(view, "begin")
        def begin(connection: Connection) -> None:
            connection.exec_driver_sql(_SETTINGS, execution_options=_INTERNAL).close()
            if schema:
                search_first(connection, schema)

        event.listen(view, "before_execute", self._mark_unrecorded, retval=True)
        event.listen(view, "before_cursor_execute", self._prepare, retval=True, named=True)
        return view

    def _mark_unrecorded(self, _connection: Connection, statement: Any, many: Any, one: Any, options: Any) -> Any:
        """Make the builders give None for a figure that no origin's Hermes recorded. See ``models.recorded``."""
        if not many and hasattr(self, "_origins_schema") and self._origins_schema.never_recorded:
            one = parameters_for(self._origins_schema.never_recorded) | dict(one)
        return statement, many, one

    def _once_per_transaction(self, connection: Connection, work: Callable[[Connection], T]) -> T:
        """Return ``work(connection)``, and reuse that result for the rest of the transaction."""
        done = self._results_by_transaction.setdefault(connection.get_transaction() or connection.begin(), {})
        if work not in done:
            done[work] = work(connection)
        result: T = done[work]
        return result

    def _count_sessions(self, connection: Connection) -> SessionCounts:
        """Counting a fleet's sessions takes longer than most statements, so it is done again only after a sync."""
        syncs = connection.execute(select(*tables.origins.c["origin", "last_sync"]).order_by("origin")).all()
        counted_after, counts = self._counted
        if syncs != counted_after:
            counts = count_sessions(connection)
            self._counted = syncs, counts
        return counts

    def _prepare(self, conn: Connection, statement: str, parameters: Any, context: Any, **_others: object) -> Any:
        """Check a compiled statement for text that was not kept, and apply origins, prices and brought rows to it."""
        self.require_open()
        if context is None or context.execution_options.get("hermes_orm_internal"):
            return statement, parameters
        if "hermes_" in statement.lower():
            self._gaps.check(conn, statement, context)
            if self._origins or self.options.pricing:
                statement = with_stand_ins(
                    statement, self._once_per_transaction(conn, self._stand_ins), repricing.MATERIALIZED
                )
        return with_brought_rows(statement, self._brought), parameters

    def _stand_ins(self, connection: Connection) -> dict[str, str]:
        """Return the query that replaces each table and view, with origins and prices applied. See ``rewriting``."""
        rows = {table: f"{self._schema}.{table.name}" for table in tables.metadata.tables.values()}
        queries: dict[str, str] = {}
        shown = narrowing.conditions("postgresql", self._schema, self._origins) if self._origins else {}
        for table, is_shown in shown.items():
            queries[table.name] = f"SELECT * FROM {rows[table]} WHERE {is_shown}"
            rows[table] = f"({queries[table.name]})"
        if pricing := self.options.pricing:
            queries |= repricing.listed_queries(
                lambda sql: connection.exec_driver_sql(sql, execution_options=_INTERNAL), "postgresql", pricing, rows
            )
            for table, query in repricing.repriced_queries(rows).items():
                queries.pop(table.name, None)  # Move it to the end, because a WITH query can read only earlier ones.
                queries[table.name] = query
        return queries | stored_views("postgresql")


def _own_engine(target: Target, options: dict[str, Any]) -> Engine:
    engine = new_engine(url_of(target), **{"pool_pre_ping": True} | options)
    _own_engines.add(engine)
    _register_fork_hook()
    return engine


@cache
def _register_fork_hook() -> None:
    """Register the hook with the first engine and not on import, because an import must not change the process."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=_leave_connections_to_the_parent)


def _leave_connections_to_the_parent() -> None:
    for engine in _own_engines:
        engine.dispose(close=False)


def _our_dialect(engine: Engine) -> Dialect:
    """A copy of the engine's dialect with our compiler and errors, so that a caller's engine stays as it was."""
    engine.connect().close()  # The first connection tells a dialect about its server.
    dialect: Any = copy(engine.dialect)
    vars(dialect).pop("dispatch", None)  # Otherwise the copy would share the original's event listeners.
    dialect.statement_compiler = type("Compiler", (ServerCompiler, engine.dialect.statement_compiler), {})
    # Turn off ``models.guards.unkept_text``. On our engines, ``Gaps`` checks for missing text before a statement runs.
    dialect.needs_no_guard = True
    event.listen(dialect, "handle_error", _explain)
    return dialect  # type: ignore[no-any-return]


def _explain(context: ExceptionContext) -> None:
    """Hide stored values in a server's error, and add advice where the cause is a common one."""
    written = getattr(context.execution_context, "statement", "")
    state = getattr(context.original_exception, "sqlstate", None)
    for error in filter(None, (context.original_exception, context.sqlalchemy_exception)):
        hide_values(error, written)
    if state == _READ_ONLY:
        raise ErrReadOnly
    if (failure := context.sqlalchemy_exception) is not None and written:
        failure.statement = written  # Show it without our WITH clause, which can hold all the brought rows.
        if state in _NO_SUCH_TABLE_OR_FUNCTION:
            failure.add_detail(_SQL_ADVICE)
