"""``open``, and the ``HermesDB`` that it returns: an engine with a few ready-made readers."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self, TypeVar, overload

from sqlalchemy import URL, Connection, Engine, Executable, MetaData, Select, Table, func, select
from sqlalchemy.orm import Session

from .engine.backends import backend_of
from .engine.dialect import store_of
from .engine.orm_sessions import Sessions
from .errors import BadInput, HermesError
from .interop.bring import bring
from .interop.inputs import Frame
from .models import AsyncDelegation, HermesSession, Message, SessionModelUsage, SystemPrompt
from .models.stores import is_warehouse
from .models.times import valid_time
from .opening.engines import create_readonly_engine
from .prices import Prices
from .profiles import StrPath
from .queries.match import match
from .queries.missing import missing
from .queries.strays import Stray, strays

T = TypeVar("T")
Bind = Engine | Connection | Session


class HermesDB:
    """One instant of a Hermes database, made by ``hermes_orm.open``. Closing it removes the snapshot."""

    def __init__(self, engine: Engine) -> None:
        self._engine, self._backend = engine, backend_of(engine)
        self._sessions = Sessions(engine)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<HermesDB {self.name!r} at {self.path}, schema {self.version}>"

    @property
    def engine(self) -> Engine:
        """The read-only engine."""
        return self._engine

    @property
    def path(self) -> Path:
        """The path of Hermes' own file, not the snapshot.

        With ``profile="*"`` it is the Hermes home, and for a warehouse it says where the warehouse is.
        """
        return self._backend.source

    @property
    def name(self) -> str:
        """The profile's name; or else '*', 'archive' or 'warehouse'."""
        return self._backend.name

    @property
    def version(self) -> int | None:
        """The schema version that the file records, if any."""
        return self._backend.snapshot.shape.version

    @property
    def reflected(self) -> MetaData:
        """The five tables as the file has them, without the columns that the snapshot adds to an old file."""
        return self._backend.snapshot.reflected

    @property
    def taken(self) -> datetime:
        """When the snapshot was taken, in UTC."""
        return self._backend.snapshot.taken

    def refresh(self) -> None:
        """Take a new snapshot behind the same engine, unless the file is unchanged. On failure the old one stays.

        Transactions that are under way keep the instant that they began with.
        """
        self._backend.refresh()

    def orm(self) -> Session:
        """Return a new SQLAlchemy session."""
        self._backend.require_open()
        return self._sessions.new()

    def close(self) -> None:
        """Close the sessions and connections, and remove the snapshot. Other threads' queries end in an error."""
        try:
            self._sessions.close()
        finally:
            self._backend.close()
        if self._engine.dialect.name == "sqlite":  # A PostgreSQL engine can share the caller's pool, so leave it open.
            self._engine.dispose()

    def _all(self, statement: Select[T]) -> list[T]:
        self._backend.require_open()
        return list(self._sessions.for_readers().execute(statement).scalars())

    def sessions(self) -> list[HermesSession]:
        """Every session that has an id, oldest first."""
        known = select(HermesSession).where(HermesSession.id.is_not(None))
        return self._all(known.order_by(valid_time(HermesSession.started_at), HermesSession.id))

    def messages(self, session_id: str) -> list[Message]:
        """All the messages of one session in order of id, with copies and undone ones. See also ``queries.history``."""
        return self._all(select(Message).where(Message.session_id == session_id).order_by(Message.id))

    def model_usage(self, session_id: str) -> list[SessionModelUsage]:
        """Hermes' own split of one session's spend."""
        rows = select(SessionModelUsage).where(SessionModelUsage.session_id == session_id)
        return self._all(rows.order_by(SessionModelUsage.task, SessionModelUsage.model))

    def delegations(self) -> list[AsyncDelegation]:
        """The background delegations that Hermes still keeps, oldest first."""
        known = select(AsyncDelegation).where(AsyncDelegation.delegation_id.is_not(None))
        return self._all(known.order_by(valid_time(AsyncDelegation.dispatched_at), AsyncDelegation.delegation_id))

    def orphans(self) -> list[Message]:
        """The messages that have no session."""
        return self._all(select(Message).where(~Message.session.has()).order_by(Message.id))

    def system_prompt(self, hash: str) -> str | None:
        """The text that is stored under a hash, if any."""
        return next(iter(self._all(select(SystemPrompt.prompt).where(SystemPrompt.hash == hash))), None)

    def units(self) -> int:
        """The number of rows in ``sessions`` plus ``messages``."""
        return sum(self._all(select(func.count()).select_from(model))[0] for model in (HermesSession, Message))

    def strays(self) -> list[Stray]:
        """Every row with an unreadable key, time, counter or JSON cell: its ``table``, ``key`` and ``reason``."""
        self._refuse_warehouse("strays() needs the cells as Hermes stored them")
        with self._engine.connect() as connection:
            return strays(connection.execution_options(hermes_takes_what_is_kept=True, hermes_reads_lost_columns=True))

    def match(self, query: str) -> Select[Message]:
        """Select the history messages that match an FTS5 query in Hermes' own index, best first."""
        self._refuse_warehouse("match() needs Hermes' search index", "Use queries.search(), or open")
        if not self._backend.is_one_file:
            raise HermesError("Several profiles together have no search index. Use queries.search(), or open one.")
        with self._engine.connect() as connection:
            return match(connection, self.path, query, store_of(self._engine).snapshot.had_search_twice)

    def _refuse_warehouse(self, need: str, remedy: str = "Open") -> None:
        if is_warehouse(self._engine.dialect):
            raise HermesError(f"{need}, which a warehouse does not keep. {remedy} Hermes' own file.")

    def missing(self, statement: Executable | str) -> list[str]:
        """List, as ``table.column``, the columns that a statement reads and that this file does not record."""
        if not self._backend.options.pad:
            raise BadInput("missing() needs the padded snapshot. Open the database without pad=False.")
        with self._engine.connect() as connection:
            return sorted(missing(connection, statement))

    @overload
    def bring(self, source: type[T], bind: Bind | None = None) -> type[T]: ...

    @overload
    def bring(
        self, source: Table | Select[*tuple[Any, ...]] | Frame | Iterable[Mapping[str, Any]], bind: Bind | None = None
    ) -> Table: ...

    def bring(self, source: Any, bind: Bind | None = None) -> Any:
        """Copy outside data to scratch space beside the snapshot, so that one statement can join the two.

        ``source`` is a mapped class, ``Table`` or ``Select``, read through ``bind``; or a pandas or Polars frame;
        or mappings. Returns an aliased entity for a mapped class, else a table.
        """
        return bring(self._engine, source, bind)


def open(
    path: StrPath | None = None,
    *,
    profile: str | None = None,
    timeout: float = 30,
    snapshot_dir: StrPath | None = None,
    verify: bool = True,
    pad: bool = True,
    prices: Prices | None = None,
    reprice: bool = False,
    max_age: float | None = None,
    cache: bool = True,
    archive: bool = False,
    warehouse: Engine | URL | str | None = None,
    origins: Iterable[str] | None = None,
    **engine_options: Any,
) -> HermesDB:
    """Take a snapshot of a Hermes database. The arguments and errors are those of ``create_readonly_engine``."""
    engine = create_readonly_engine(
        path,
        profile=profile,
        timeout=timeout,
        snapshot_dir=snapshot_dir,
        verify=verify,
        pad=pad,
        prices=prices,
        reprice=reprice,
        max_age=max_age,
        cache=cache,
        archive=archive,
        warehouse=warehouse,
        origins=origins,
        **engine_options,
    )
    return HermesDB(engine)
