"""Reads a SQLite warehouse in the same way as Hermes' own file: through a verified snapshot and the usual engine."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, Engine, select

from ...engine.snapshot import Options, Snapshot, require_folder, writing
from ...errors import BadInput, ErrCorrupt, ErrNotHermes, HermesError
from ...facts.groups import Facts
from ...facts.pricing import Pricing
from ...facts.sqlite_files import connect_to_write
from ...models import Base
from ...models import stored_tables as tables
from ...queries.strays import DataQuality
from ...schema.identify import IDENTIFYING
from ...snapshot.folder import folder_for
from ...snapshot.stamp import stamp_of
from ...snapshot.taking import Taken, taking
from ...snapshot.verify import checking_pages
from ..database.sqlite import remedy_for_damage
from ..database.target import Target, require_file, sqlite_file, url_of
from ..origins import require_origins
from ..revisions.upgrading import require_revision, upgrade, version_table
from . import narrowing, repricing
from .chosen_origins import OriginsSchema, chosen_origins
from .gaps import Gaps, count_sessions

_TABLE_NAMES = "SELECT name FROM sqlite_master WHERE type = 'table'"


class WarehouseFile:
    """The ``Subject`` for the archive or another SQLite warehouse. It shows the chosen origins, by default all."""

    is_one_file, is_every_profile, is_warehouse = False, False, True

    def __init__(self, target: Target, origins: Iterable[str] | None) -> None:
        self.target, self.origins = target, chosen_origins(origins)
        self.name = "archive" if target is None else "warehouse"
        self.file = sqlite_file(url_of(target))  # None if the user gave an engine on an in-memory database.
        self.path = self.file or Path(":memory:")
        # Tools print an engine's URL, so ours leaves out the warehouse's address.
        named: dict[str, Any] = {"archive": "true"} if target is None else {"warehouse": "hidden"}
        self.url = URL.create("hermes", query=named | ({"origins": self.origins} if self.origins else {}))

    def snapshot(self, options: Options) -> Snapshot:
        require_file(self.target)
        try:
            return _WarehouseSnapshot(self, options)
        except (ErrCorrupt, ErrNotHermes) as error:
            detail = error.detail if isinstance(error, ErrCorrupt) else "it is not a SQLite database"
            raise HermesError(f"The warehouse is damaged: {detail}. {remedy_for_damage(self.file)}.") from None


class _NothingToFill(Facts):
    """A sync has stored the facts in the warehouse, so no statement needs a fact table to be filled."""

    def groups_named(self, statement: str) -> frozenset[str]:
        return frozenset()


class _WarehouseSnapshot(Snapshot):
    view_names = ()
    hidden_names = (*tables.metadata.tables, version_table.name)

    def __init__(self, subject: WarehouseFile, options: Options) -> None:
        self._subject = subject
        super().__init__(subject.path, options)

    def _stamp_now(self) -> str | None:
        return self._subject.file and stamp_of(self._subject.file)  # type: ignore[return-value]

    def _take(self, options: Options) -> None:
        self.stamp = self._stamp_now()
        with self._copying(options) as taken:
            self.file, self.folder, self.had_search_twice = taken
            self.taken = datetime.now(UTC)
            with writing(self.file) as connection:
                names = connection.exec_driver_sql(_TABLE_NAMES).scalars().all()
                if version_table.name not in names and set(IDENTIFYING) <= set(names):
                    advice = "Use hermes_orm.open(), or --db in the command."
                    raise BadInput(f"{self.source} is a Hermes database, not a warehouse. {advice}")
                with checking_pages(
                    self.source, self.file, [it for it in names if options.verify and it.startswith("hermes_")]
                ):
                    require_revision(connection, self.source)
                connection.rollback()
                upgrade(connection, is_copy=True)  # Only the copy is upgraded: reading never changes the file.
                self._narrow_and_price(connection, options.pricing)
                connection.commit()
        self.require_open = partial(require_folder, self.source, self.folder)
        self.facts = _NothingToFill(self.file, None, self.require_open, cached=False)

    @contextmanager
    def _copying(self, options: Options) -> Iterator[Taken]:
        """Copy the file or, if the user's engine has its database in memory, that database."""
        if not isinstance(engine := self._subject.target, Engine) or self._subject.file:
            with taking(self.source, timeout=options.timeout, place=options.place) as taken:
                yield taken
            return
        folder = folder_for(None, options.place)
        try:
            with engine.connect() as connection, closing(connect_to_write(folder.path / "copy.db")) as copy:
                original: Any = connection.connection.driver_connection
                original.backup(copy)
            yield Taken(folder.path / "copy.db", folder, had_search_twice=False)
        except BaseException:
            folder.remove()
            raise

    def _narrow_and_price(self, connection: Connection, pricing: Pricing | None) -> None:
        """Apply the reader's ``origins`` and ``prices`` to the copy, and then read its schema and its gaps."""
        origins, run = self._subject.origins, connection.exec_driver_sql
        run("BEGIN")
        if origins:
            require_origins(connection, origins)
            for table, is_shown in narrowing.conditions("sqlite", "main", origins).items():
                run(f"DELETE FROM {table.name} WHERE NOT ({is_shown})")
        if pricing:
            _reprice(connection, pricing)
        for name, table in Base.metadata.tables.items():  # These views let SQL text use Hermes' table names.
            rows = select(table).compile(dialect=connection.dialect, compile_kwargs={"is_warehouse": True})
            run(f"CREATE VIEW IF NOT EXISTS {name} AS {rows}")
        self._origins_schema, counts = OriginsSchema.read(connection, origins), count_sessions(connection)
        self.shape, self.absent = self._origins_schema.shape, self._origins_schema.absent
        self.reflected, self.lost = Base.metadata, []
        self._gaps = Gaps(f"The {self._subject.name}", lambda _connection: counts)

    def _temporary_views(self) -> Sequence[str]:
        return ()  # The copy has permanent views already.

    def data_quality(self) -> dict[str, DataQuality]:
        return self._origins_schema.data_quality

    def never_recorded(self) -> set[tuple[str, str]]:
        return self._origins_schema.never_recorded

    def not_kept(self, connection: Connection, statement: Any, read: Iterable[tuple[str, str]]) -> set[str]:
        return self._gaps.among(connection, statement, read)

    def check(self, connection: Connection, sql: str, context: Any) -> None:
        self._gaps.check(connection, sql, context)


def _reprice(connection: Connection, pricing: Pricing) -> None:
    """Write the new costs into the copy. On PostgreSQL, the same queries run as a part of each statement instead."""
    rows, run = {table: table.name for table in tables.metadata.tables.values()}, connection.exec_driver_sql
    for name, query in repricing.listed_queries(run, "sqlite", pricing, rows).items():
        run(f"CREATE TEMP TABLE {name} AS {query}")
    for table, query in repricing.repriced_queries(rows).items():
        run(f"INSERT OR REPLACE INTO {table.name} {query}")
