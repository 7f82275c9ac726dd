"""The SQLAlchemy sessions that a ``HermesDB`` has made."""

from __future__ import annotations

import threading
import weakref
from datetime import datetime
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.orm import Session

from ..models.loading import FACTS_READ
from ..snapshot.forks import Work, lock_for
from .backends import contents_of
from .lazy_loads import note_lazy_load


class _ReaderSession(Session):
    """The session behind ``db.sessions()``, ``db.messages()`` and the like.

    It gives its connection back after each statement. Its objects stay attached, so their relationships load.

    It outlives refreshes. Each snapshot's objects get an identity token of their own, so that an object which is
    still in use is never handed out for the newer row with the same key.
    """

    def __init__(self, engine: Engine) -> None:
        super().__init__(engine, expire_on_commit=False, info={FACTS_READ: {}})
        self._lock = threading.RLock()  # Its objects may have been passed to other threads.
        self._is_executing = False
        self._taken: datetime | None = None
        self._token: int | None = None

    def execute(self, statement: Any, params: Any = None, **options: Any) -> Any:
        with self._lock:
            if self._is_executing:  # Loading one object can run another statement.
                return self._all_rows(statement, params, options)
            self._is_executing = True
            try:
                self._notice_refresh()
                return self._all_rows(statement, params, options)
            finally:
                self._is_executing = False
                self.commit()

    def _all_rows(self, statement: Any, params: Any, options: dict[str, Any]) -> Any:
        if self._token:
            options["execution_options"] = {**options.get("execution_options", {}), "identity_token": self._token}
        return super().execute(statement, params, **options).freeze()()

    def _notice_refresh(self) -> None:
        taken = contents_of(self.connection()).taken
        if self._taken not in (None, taken):
            self._token = (self._token or 0) + 1
            self.info[FACTS_READ] = {}
        self._taken = taken

    def _identity_lookup(self, *arguments: Any, **options: Any) -> Any:
        """Look for an object among those of the current snapshot only.

        A many-to-one relationship calls this before it runs a statement. SQLAlchemy's ``ShardedSession`` overrides it
        too.
        """
        options["identity_token"] = self._token
        return super()._identity_lookup(*arguments, **options)


class Sessions:
    """Makes ORM sessions, and notes which threads use each, so that ``close`` can leave other threads' alone."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = lock_for(Work.BOOKKEEPING)
        self._users: weakref.WeakKeyDictionary[Session, set[int]] = weakref.WeakKeyDictionary()
        self._readers: dict[threading.Thread, Session] = {}

    def new(self) -> Session:
        return self._tracked(Session(self._engine))

    def _tracked(self, session: Session) -> Session:
        threads = {threading.get_ident()}
        event.listen(session, "after_begin", lambda *_: threads.add(threading.get_ident()))
        event.listen(session, "do_orm_execute", note_lazy_load)
        with self._lock:
            self._users[session] = threads
        return session

    def for_readers(self) -> Session:
        """Return this thread's ``_ReaderSession``. A finished thread's session is kept while its objects are in use."""
        current = threading.current_thread()
        if (session := self._readers.get(current)) is None:
            session = self._tracked(_ReaderSession(self._engine))
            with self._lock:
                needed = {t: kept for t, kept in self._readers.items() if t.is_alive() or kept.identity_map}
                self._readers = needed | {current: session}
        return session

    def close(self) -> None:
        """Close the sessions that only this thread has used. Closing one that another thread is using is not safe."""
        with self._lock:
            own = [session for session, threads in self._users.items() if threads == {threading.get_ident()}]
        for session in own:
            session.close()
