"""The dialect for ``hermes+aiosqlite://``. Copying and filling happen in threads, never in the event loop."""

from __future__ import annotations

import asyncio
from collections.abc import Callable
from typing import Any

from sqlalchemy import URL, AsyncAdaptedQueuePool, Pool
from sqlalchemy.dialects.sqlite.aiosqlite import SQLiteDialect_aiosqlite
from sqlalchemy.util import await_only

from ..errors import MissingExtra
from . import HermesDialect, lending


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
        return lending.unlimited(AsyncAdaptedQueuePool)

    def connect(self, *_args: Any, **_options: Any) -> Any:
        # aiosqlite calls the factory in the connection's own thread. The first call takes the snapshot.
        return self.loaded_dbapi.connect("", factory=lambda *_, **__: self.store.connect())

    def wait_for(self, work: Callable[[], None]) -> None:
        await_only(asyncio.to_thread(work))

    def do_terminate(self, dbapi_connection: Any) -> None:
        """A cancelled task ends here. Its statement would otherwise run on to its end."""
        if connection := lending.ours(dbapi_connection):
            connection.stop()
        super().do_terminate(dbapi_connection)
