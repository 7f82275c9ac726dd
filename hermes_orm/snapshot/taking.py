"""Taking a snapshot, from start to finish."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from ..errors import BadInput
from . import child
from .folder import Folder, folder_for
from .verify import explained, settle


class Taken(NamedTuple):
    """One self-contained file that equals the source at one instant. It lasts as long as its ``folder``."""

    file: Path
    folder: Folder
    had_search_twice: bool  # Then nobody can tell whether the listing that we kept is the right one.


@contextmanager
def taking(source: Path, *, timeout: float, place: Path | None) -> Iterator[Taken]:
    """Copy a database. The snapshot outlives the block, unless the block fails."""
    if not timeout >= 0:
        raise BadInput(f"timeout is {timeout!r}. Give a number of seconds, 0 or more.")
    real = source.resolve()  # The sidecars lie beside a link's target.
    folder = folder_for(real, place)
    try:
        file = folder.path / "copy.db"
        with explained(source, file):
            child.copy(real, file, timeout)
        taken = Taken(file, folder, settle(source, file))
        with explained(source, file):
            yield taken
    except BaseException:
        folder.remove()
        raise
