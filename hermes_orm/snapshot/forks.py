"""Locks that a fork waits for.

A forked child has only the thread that forked. Any lock that another thread held, ours or one inside SQLite, would
stay locked there for ever. So a fork first takes each of these locks, and both processes then release them.
"""

from __future__ import annotations

import importlib
import os
import threading
import time
import weakref
from enum import Enum, auto
from functools import cache

_PATIENCE_SECONDS = 2  # A query may never end, and must not hold up the whole program's forks.


class Work(Enum):
    """What a lock is held for.

    To avoid deadlocks, locks are taken in the order of this list, both by threads and by a fork.
    """

    REFRESHING = auto()
    FILLING = auto()
    CONNECTING = auto()
    QUERYING = auto()
    BOOKKEEPING = auto()


_locks: dict[Work, weakref.WeakKeyDictionary[threading.RLock, None]] = {
    work: weakref.WeakKeyDictionary() for work in Work
}
_forking = threading.RLock()
_held: list[threading.RLock] = []


def lock_for(work: Work) -> threading.RLock:
    """Make a lock. It is re-entrant, because a signal's handler may need it while its own thread holds it."""
    _hook_forks()
    lock = threading.RLock()
    _locks[work][lock] = None
    return lock


def _take_all() -> None:
    _forking.acquire()
    for work, locks in _locks.items():
        always_ends = work in (Work.REFRESHING, Work.FILLING)
        deadline = time.monotonic() + _PATIENCE_SECONDS
        # ``keyrefs`` returns a list, so other threads may make locks during the loop.
        for reference in locks.keyrefs():
            seconds = -1 if always_ends else max(0, deadline - time.monotonic())
            if (lock := reference()) is not None and lock.acquire(timeout=seconds):
                _held.append(lock)


def _release_all() -> None:
    while _held:
        _held.pop().release()
    _forking.release()


@cache
def _hook_forks() -> None:
    # These modules take locks of their own before a fork, and a refresh needs those locks in order to finish. So our
    # hook, which waits for refreshes, must run before theirs. The hook that is registered last runs first, so import
    # them before registering ours.
    for module in ("concurrent.futures.thread", "logging"):
        importlib.import_module(module)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=_take_all, after_in_parent=_release_all, after_in_child=_release_all)
