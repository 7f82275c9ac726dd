"""A warehouse on PostgreSQL, read inside the server. Each transaction is read-only, and sees one instant.

With ``origins`` or ``prices``, each statement gets a WITH clause whose names stand in front of the tables'. Unlike
temporary views, that needs no right but SELECT, and leaves nothing on a connection that a pooler gives to someone else.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

from sqlalchemy import Connection, Engine, event, text
from sqlalchemy.engine import ExceptionContext

from ...engine.backends import SERVER
from ...engine.brought_keys import with_exact_keys
from ...engine.failures import hide_values
from ...engine.snapshot import Options
from ...errors import BadInput, ErrReadOnly, HermesError
from ...facts.views import stored_views
from ...models import Base
from ...models import stored_tables as tables
from ...models.months import comparing_months
from ...models.recorded import parameters_for
from ...queries.strays import Soundness
from ...statements.sql_tokens import TOKEN, name_of
from ..database.postgresql import search_first, set_up_transactions
from ..database.target import Target, connected, explained, listenable, new_engine, url_of
from ..origins import require_origins
from ..revisions.upgrading import REVISIONS, require_revision, upgrade
from . import narrowing, repricing
from .gaps import Gaps, count_sessions
from .origins import Described, chosen_origins

T = TypeVar("T")

_READ_ONLY = "25006"
_SCHEMA = text(
    "SELECT CAST(CAST(relnamespace AS regnamespace) AS text) FROM pg_class WHERE oid = to_regclass('hermes_origins')"
)
_GAP = r"(?:\s|--[^\n]*|/\*.*?\*/)*+"
# What stands before the place for our clause, and then either the query's own WITH or the start of the query.
_QUERY = re.compile(
    rf"""(?P<lead>(?:{_GAP};)*+{_GAP}
           (?:EXPLAIN\b{_GAP}(?:\([^()]*\)|(?:(?:ANALY[SZ]E|VERBOSE)\b{_GAP})*){_GAP})?)
         (?:(?P<own>WITH\b(?:{_GAP}RECURSIVE\b)?)|(?=\(|(?:SELECT|VALUES|TABLE)\b))""",
    re.IGNORECASE | re.DOTALL | re.VERBOSE,
)
_OUR_NAMES = re.compile(r"\bhermes_\w+", re.IGNORECASE)
_AS_IT_IS: dict[str, Any] = {"hermes_orm_as_it_is": True, "stream_results": False, "yield_per": None}


class Server:
    """The ``Backend`` of an engine on PostgreSQL. It takes no snapshot, so it is also its own ``Contents``."""

    name = "warehouse"
    is_one_file = False
    reflected = Base.metadata

    def __init__(self, target: Target, origins: Iterable[str] | None, options: Options, **engine_options: Any) -> None:
        if not options.pad:
            raise BadInput("pad=False shows the schema of one file as it is. Leave it out, or open one profile.")
        self._target, self._url, self._origins, self.options = target, url_of(target), chosen_origins(origins), options
        self.source = Path(self._url.host or "", self._url.database or "")
        self._is_closed = False
        self._of_transaction: WeakKeyDictionary[Any, dict[object, Any]] = WeakKeyDictionary()
        self._gaps = Gaps("The warehouse", lambda connection: self._once(connection, count_sessions))
        self._own_engine = None if isinstance(target, Engine) else _own_engine(target, engine_options)
        self.engine = self._read_only(self._own_engine or listenable(target))  # type: ignore[arg-type]
        try:
            self.refresh()
        except BaseException:
            self.close()
            raise

    @property
    def snapshot(self) -> Server:
        return self

    def parts(self) -> Sequence[Server]:
        return [self]

    def soundness(self) -> dict[str, Soundness]:
        return self._described.soundness

    def not_kept(self, connection: Connection, statement: Any, read: Iterable[tuple[str, str]]) -> set[str]:
        return self._gaps.among(connection, statement, read)

    def refresh(self) -> None:
        """Every transaction sees the latest rows anyway. This only reads anew what describes the origins."""
        self.require_open()
        if self._describe() != REVISIONS[-1]:
            self._upgrade()
            self._describe()

    def _describe(self) -> str:
        with (
            explained(self._url, "The warehouse cannot be read", "read its tables"),
            self.engine.connect() as connection,
        ):
            connection.execution_options(**_AS_IT_IS)
            if (revision := require_revision(connection, "That database")) == REVISIONS[-1]:
                require_origins(connection, self._origins or ())
                self._schema, self._described = connection.scalar(_SCHEMA), Described.read(connection, self._origins)
                self.shape, self.absent, self.taken = self._described.shape, self._described.absent, datetime.now(UTC)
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
        """An engine that the caller gave stays as it was."""
        self._is_closed = True
        if self._own_engine:
            self._own_engine.dispose()

    def _read_only(self, engine: Engine) -> Engine:
        """A view of the engine that shares its pool. The search path names its schema, so WITH can hide a table."""
        schemas = dict(engine.get_execution_options().get("schema_translate_map") or {})
        schema = schemas.pop(None, None)
        options: dict[str, Any] = {SERVER: self, "schema_translate_map": schemas or None}
        view = engine.execution_options(postgresql_readonly=True, isolation_level="REPEATABLE READ", **options)
        set_up_transactions(view)

        @event.listens_for(view, "begin")
        def begin(connection: Connection) -> None:
            # ``Gaps`` says what is not kept, and with more care than the function that plain engines rely on.
            connection.exec_driver_sql("SET LOCAL hermes_orm.knows_gaps = on", execution_options=_AS_IT_IS)
            if schema:
                search_first(connection, schema)

        event.listen(view, "before_execute", self._mark_unrecorded, retval=True)
        event.listen(view, "before_cursor_execute", self._prepare, retval=True, named=True)
        return view

    def _mark_unrecorded(self, _connection: Connection, statement: Any, many: Any, one: Any, options: Any) -> Any:
        if not many and hasattr(self, "_described") and self._described.never_recorded:
            one = parameters_for(self._described.never_recorded) | dict(one)
        return statement, many, one

    def _once(self, connection: Connection, work: Callable[[Connection], T]) -> T:
        """The result of some work, which is done once in each transaction."""
        done = self._of_transaction.setdefault(connection.get_transaction(), {})
        if work not in done:
            done[work] = work(connection)
        result: T = done[work]
        return result

    def _prepare(self, conn: Connection, statement: str, parameters: Any, context: Any, **_others: object) -> Any:
        self.require_open()
        if (
            context is None
            or context.execution_options.get("hermes_orm_as_it_is")
            or "hermes_" not in statement.lower()
        ):
            return statement, parameters
        self._gaps.check(conn, statement, context)
        if self._origins or self.options.pricing:
            statement = self._with_stand_ins(conn, statement)
        return statement, parameters

    def _with_stand_ins(self, connection: Connection, statement: str) -> str:
        stand_ins = self._once(connection, self._stand_ins)
        if not (named := {name.lower() for name in _OUR_NAMES.findall(statement)} & stand_ins.keys()):
            return statement
        if (query := _QUERY.match(statement)) is None or _escapes(statement[query.end() :], stand_ins.keys()):
            raise BadInput(
                "With origins or prices, give one query at a time, and name our tables without their schema."
            )
        for name in reversed(stand_ins):  # Each reads only earlier ones.
            named.update(_OUR_NAMES.findall(stand_ins[name]) if name in named else ())
        # Without the hint, a table that a query names twice is first copied whole, and loses its indexes.
        hints = {repricing.LISTED: "", repricing.RATES: ""}
        clause = ", ".join(
            f"{n} AS {hints.get(n, 'NOT MATERIALIZED ')}({sql})" for n, sql in stand_ins.items() if n in named
        )
        clause = f"{query['own']} {clause}," if query["own"] else f"WITH {clause}"
        return f"{query['lead']}{clause} {statement[query.end() :]}"

    def _stand_ins(self, connection: Connection) -> dict[str, str]:
        """The query that stands for each table and view."""
        rows = {table: f"{self._schema}.{table.name}" for table in tables.metadata.tables.values()}
        queries: dict[str, str] = {}
        shown = narrowing.conditions("postgresql", self._schema, self._origins) if self._origins else {}
        for table, is_shown in shown.items():
            queries[table.name] = f"SELECT * FROM {rows[table]} WHERE {is_shown}"
            rows[table] = f"({queries[table.name]})"
        if pricing := self.options.pricing:
            queries |= repricing.listed_queries(
                lambda sql: connection.exec_driver_sql(sql, execution_options=_AS_IT_IS), "postgresql", pricing, rows
            )
            for table, query in repricing.repriced_queries(rows).items():
                queries.pop(table.name, None)
                queries[table.name] = query
        return queries | stored_views("postgresql")


def _escapes(sql: str, names: Collection[str]) -> bool:
    """Whether SQL text reaches a table past the WITH clause: by its schema, or in a second statement."""
    tokens = [token for token in TOKEN.finditer(sql) if not token["blank"]]
    return any(
        (one[0] == "." and name_of(other) in names) or (one[0] == ";" and other[0] != ";")
        for one, other in pairwise(tokens)
    )


def _own_engine(target: Target, options: dict[str, Any]) -> Engine:
    engine = new_engine(url_of(target), **{"pool_pre_ping": True} | options)

    class Compiler(comparing_months(engine.dialect.statement_compiler)):  # type: ignore[misc]
        def visit_binary(self, binary: Any, *arguments: Any, **others: Any) -> Any:
            return super().visit_binary(with_exact_keys(binary), *arguments, **others)

    engine.dialect.statement_compiler = Compiler
    event.listen(engine, "handle_error", _explain)
    return engine


def _explain(context: ExceptionContext) -> None:
    for error in filter(None, (context.original_exception, context.sqlalchemy_exception)):
        hide_values(error, getattr(context.execution_context, "statement", ""))
    if getattr(context.original_exception, "sqlstate", None) == _READ_ONLY:
        raise ErrReadOnly
