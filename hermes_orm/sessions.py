"""The SQLAlchemy sessions that a ``HermesDB`` or a ``Warehouse`` has made."""

from __future__ import annotations

import threading
import weakref
from typing import Any

from sqlalchemy import Engine, event
from sqlalchemy.orm import Session

from .models.loading import ONE_SNAPSHOT


class _Brief(Session):
    """Gives its connection back after each statement. Its objects stay attached, so their relationships load."""

    _depth = 0

    def execute(self, *arguments: Any, **options: Any) -> Any:
        self._depth += 1  # Loading one object can run another statement.
        try:
            return super().execute(*arguments, **options).freeze()()
        finally:
            self._depth -= 1
            if not self._depth:
                self.commit()


class Sessions:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._lock = threading.Lock()
        self._users: weakref.WeakKeyDictionary[Session, set[int]] = weakref.WeakKeyDictionary()
        self._readers: dict[tuple[object, int], Session] = {}

    def new(self, kind: type[Session] = Session, **options: Any) -> Session:
        session, threads = kind(self._engine, **options), {threading.get_ident()}
        event.listen(session, "after_begin", lambda *_: threads.add(threading.get_ident()))
        with self._lock:
            self._users[session] = threads
        return session

    def for_readers(self, instant: object) -> Session:
        """This thread's session for one snapshot. Earlier ones are kept for as long as their objects are in use."""
        key = instant, threading.get_ident()
        if (session := self._readers.get(key)) is None:
            session = self.new(_Brief, expire_on_commit=False, info={ONE_SNAPSHOT: True})
            with self._lock:
                self._readers = {k: s for k, s in self._readers.items() if k[0] == instant or s.identity_map}
                self._readers[key] = session
        return session

    def close(self) -> None:
        """Close those that no other thread has used. A session is not safe to touch while its thread uses it."""
        with self._lock:
            own = [session for session, threads in self._users.items() if threads == {threading.get_ident()}]
        for session in own:
            session.close()
