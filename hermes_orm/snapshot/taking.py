"""Taking a snapshot, from start to finish."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput, HermesError
from . import child
from .folder import Folder, folder_for
from .stamp import stamp_of
from .verify import explained, settle

_COPY = "copy.db"


class Taken(NamedTuple):
    """One self-contained file that equals the source at one instant. It lasts as long as its ``folder``."""

    file: Path
    folder: Folder
    # The schema listed parts of the search index twice. We kept the first entries, which need not be the right ones.
    had_search_twice: bool


class EarlyCopy(NamedTuple):
    """A copy that a child process began to make before anybody asked for a snapshot."""

    source: Path
    began: float  # In Unix seconds.
    stamp: str | None  # The source's stamp just before that.
    folder: Folder
    wait: Callable[[], None]


_early_copy: ContextVar[EarlyCopy | None] = ContextVar("early_copy", default=None)


@contextmanager
def copying_early(source: Path, *, timeout: float, place: Path | None) -> Iterator[None]:
    """Begin to copy a database now. The block's first snapshot of it takes over this copy.

    The command imports SQLAlchemy meanwhile, which takes about as long as copying a gigabyte.
    """
    with ExitStack() as cleanup:
        with suppress(HermesError, OSError):  # Taking the snapshot will meet the same trouble, and report it.
            began, stamp = time.time(), stamp_of(source)
            folder = _folder_for_copy(source, timeout, place)
            cleanup.callback(folder.remove)
            wait = cleanup.enter_context(child.copying(source.resolve(), folder.path / _COPY, timeout))
            cleanup.callback(_early_copy.reset, _early_copy.set(EarlyCopy(source, began, stamp, folder, wait)))
        yield


def early_copy_of(source: Path) -> EarlyCopy | None:
    """The copy that the next snapshot of ``source`` will take over, if there is one."""
    early = _early_copy.get()
    return early if early and early.source == source else None


@contextmanager
def taking(source: Path, *, timeout: float, place: Path | None) -> Iterator[Taken]:
    """Copy a database. The snapshot outlives the block, unless the block fails."""
    if early := early_copy_of(source):
        _early_copy.set(None)
    folder = early.folder if early else _folder_for_copy(source, timeout, place)
    try:
        file = folder.path / _COPY
        with explained(source, file):
            if early:
                early.wait()
            else:
                child.copy(source.resolve(), file, timeout)  # The sidecars lie beside a link's target.
        taken = Taken(file, folder, settle(source, file))
        with explained(source, file):
            yield taken
    except BaseException:
        folder.remove()
        raise


def _folder_for_copy(source: Path, timeout: float, place: Path | None) -> Folder:
    if not timeout >= 0:
        raise BadInput(f"timeout is {timeout!r}. Give a number of seconds, 0 or more.")
    return folder_for(source.resolve(), place)
