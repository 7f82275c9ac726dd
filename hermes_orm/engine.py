"""The read-only engine, and the two other things that can be done with a file as a whole: probe it, back it up."""

from __future__ import annotations

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Engine, create_engine
from sqlalchemy.dialects import registry

from .errors import HermesError
from .profiles import StrPath, absolute, locate, refuse_hermes_file
from .schema.identify import IDENTIFYING, lacking
from .snapshot import child
from .store import Store

registry.register("hermes", "hermes_orm.dialect", "HermesDialect")  # For a checkout that is not installed.


def create_readonly_engine(
    path: StrPath | None = None,
    *,
    profile: str | None = None,
    timeout: float = 30,
    snapshot_dir: StrPath | None = None,
    verify: bool = True,
    pad: bool = True,
    **engine_options: Any,
) -> Engine:
    """Return an engine on a verified private copy of a Hermes database.

    ``path`` is a ``state.db`` or a Hermes home; by default, the one that the ``hermes`` command would use.
    The engine sees one instant for life. Its copy goes when it is collected, or at exit; ``dispose()`` only
    closes connections. ``engine_options`` go to ``sqlalchemy.create_engine``.

    Raises ``FileNotFoundError``, ``ErrNotHermes``, ``ErrCorrupt`` or ``ErrBusy`` here, not at the first query.
    """
    store = Store(path, profile=profile, timeout=timeout, snapshot_dir=snapshot_dir, verify=verify, pad=pad)
    if "poolclass" not in engine_options:
        engine_options.setdefault("max_overflow", -1)  # Readers of a private file need never wait for each other.
    try:
        url = URL.create("hermes", database=str(store.source))
        return create_engine(url, store=store, creator=store.connect, **engine_options)
    except BaseException:
        store.close()
        raise


def probe(path: StrPath) -> bool:
    """Return whether a file, or the ``state.db`` in a folder, is a Hermes database. Never raises."""
    with suppress(HermesError, OSError, TypeError, ValueError):
        source = locate(path).resolve()
        if not lacking(child.columns(source, list(IDENTIFYING))):
            return True
        if any(sidecar.exists() and sidecar.stat().st_size for sidecar in _sidecars(source)):
            Store(source, verify=False, pad=False).close()  # The schema itself may be only in the WAL.
            return True
    return False


def backup(
    destination: StrPath, path: StrPath | None = None, *, profile: str | None = None, timeout: float = 30
) -> Path:
    """Write a verified copy as one file that Hermes can be restored from, and return its path.

    The file appears whole or not at all, with mode 0600. An existing one is never overwritten.
    """
    source, target = locate(path, profile), absolute(destination)
    for taken in (target, *_sidecars(target)):  # SQLite would apply a stale sidecar to the new file.
        if os.path.lexists(taken):
            raise FileExistsError(f"{taken} exists, and a backup never overwrites. Choose another name.")
    refuse_hermes_file(target, source)
    if not target.parent.is_dir():
        raise FileNotFoundError(f"The folder {target.parent} does not exist. Create it first.")
    store = Store(source, timeout=timeout, snapshot_dir=target.parent, pad=False)
    try:
        with store.copy.file.open("rb+") as file:
            os.fsync(file.fileno())
        _publish(store.copy.file, target)
    finally:
        store.close()
    return target


def _sidecars(database: Path) -> list[Path]:
    return [Path(f"{database}{suffix}") for suffix in ("-wal", "-journal")]


def _publish(file: Path, target: Path) -> None:
    try:
        os.link(file, target)  # Unlike a rename, this fails if the name was taken meanwhile.
    except FileExistsError:
        raise
    except OSError:  # FAT and some network filesystems have no links.
        target.touch(0o600, exist_ok=False)
        file.replace(target)
