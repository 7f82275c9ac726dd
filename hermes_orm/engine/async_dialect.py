"""The dialect of async engines. Copying and filling happen in threads, never in the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, partial
from typing import Any

from sqlalchemy import URL, AsyncAdaptedQueuePool, Pool
from sqlalchemy.dialects.sqlite.aiosqlite import SQLiteDialect_aiosqlite
from sqlalchemy.util import await_only

from ..errors import MissingExtra
from . import lending
from .dialect import HermesDialect


class AsyncHermesDialect(HermesDialect, SQLiteDialect_aiosqlite):
    supports_statement_cache = True
    execution_ctx_cls: Any = lending.ExecutionContext

    @classmethod
    def import_dbapi(cls) -> Any:
        try:
            return super().import_dbapi()
        except ImportError as error:
            raise MissingExtra("An async engine", "async") from error

    @classmethod
    def get_pool_class(cls, url: URL) -> type[Pool]:
        return lending.unlimited_pool(AsyncAdaptedQueuePool)

    def connect(self, *_args: Any, **_options: Any) -> Any:
        if not self.store.has_snapshot:
            self.wait_for(self.store.keep_fresh)
        return self.loaded_dbapi.connect(async_creator_fn=lambda: _driver_connection()(self.store.connect))

    def do_execute(self, cursor: Any, statement: str, parameters: Any, context: Any = None) -> None:
        """Fill the statement's facts in a separate thread, and then run it.

        If the task is cancelled meanwhile, it need not wait for the filling, which goes on for later statements.
        """
        if context is not None and (
            connection := lending.snapshot_connection(context.root_connection.connection.dbapi_connection)
        ):
            for group in connection.unattached_groups(statement):
                self.wait_for(partial(connection.snapshot.fill, group))
        super().do_execute(cursor, statement, parameters, context)  # type: ignore[no-untyped-call]

    def wait_for(self, work: Callable[[], None]) -> None:
        await_only(asyncio.wrap_future(_in_a_thread(work)))

    def run_in_background(self, work: Callable[[], None]) -> None:
        _in_a_thread(work)


def _in_a_thread(work: Callable[[], None]) -> Future[None]:
    """Run ``work`` in a new thread.

    The event loop's default executor has few threads, and tasks that wait for one refresh could occupy them all.
    """
    thread = ThreadPoolExecutor(1, "hermes_orm")
    try:
        return thread.submit(work)
    finally:
        thread.shutdown(wait=False)


@cache
def _driver_connection() -> Callable[[Callable[[], Any]], Any]:
    """Return our subclass of aiosqlite's connection. It is defined on first use, because aiosqlite is optional."""
    import aiosqlite

    class Cancellable(aiosqlite.Connection):
        """Stops its statement when the task that waits for it is cancelled. SQLAlchemy then takes a new connection."""

        snapshot_connection: Any = None

        def __init__(self, connect: Callable[[], Any]) -> None:
            def keep() -> Any:
                self.snapshot_connection = connect()
                return self.snapshot_connection

            super().__init__(keep, iter_chunk_size=64)
            thread: Any = getattr(self, "_thread", self)  # Before aiosqlite 0.22, the connection is the thread.
            thread.daemon = True  # Otherwise an engine that was never disposed of would keep the program from ending.

        async def _execute(self, *arguments: Any, **options: Any) -> Any:
            try:
                return await super()._execute(*arguments, **options)  # type: ignore[no-untyped-call]
            except asyncio.CancelledError:
                if self.snapshot_connection:
                    self.snapshot_connection.abandon()
                raise

    return Cancellable
