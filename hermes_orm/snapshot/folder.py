"""The private folder that holds a copy, and every way in which it is removed."""

from __future__ import annotations

import os
import shutil
import sqlite3
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import closing, suppress
from multiprocessing.util import Finalize
from pathlib import Path

from ..errors import HermesError

_PREFIX = "hermes-orm-copy-"
_OWNER = "owner"
_UNCLAIMED_SECONDS = 60
_SPARE_BYTES = 1 << 20
_MOUNTS = Path("/proc/self/mountinfo")
_folders: weakref.WeakValueDictionary[Path, Folder] = weakref.WeakValueDictionary()


class Folder:
    """A directory of mode 0700 that goes on ``remove()``, on collection, or when its process exits.

    Its owner holds a lock on a file inside. The system drops that lock however the process ends, so,
    unlike a process id, it also tells the truth across containers and reboots.
    """

    def __init__(self, place: Path) -> None:
        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
        self._before_removal: list[Callable[[], None]] = []
        # Unlike weakref.finalize, this also runs when a multiprocessing worker exits, and never in a forked child.
        self._finalize = Finalize(self, _remove, (self.path, self._before_removal), exitpriority=-1)
        self.removed = False
        _folders[self.path] = self
        try:
            self._claim()
        except BaseException:
            self.remove()
            raise

    def _claim(self) -> None:
        (self.path / _OWNER).touch(0o600)
        lock = sqlite3.connect(self.path / _OWNER, check_same_thread=False, isolation_level=None)
        self._before_removal.append(lock.close)
        lock.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        lock.execute("PRAGMA user_version=1")  # Takes the lock, and keeps it.

    def remove(self) -> None:
        self.removed = True
        self._finalize()


def _remove(path: Path, before: list[Callable[[], None]]) -> None:
    for action in before:
        action()
    shutil.rmtree(path, ignore_errors=True)


def remove_copies() -> None:
    """Remove every copy that this process holds. For signal handlers: a normal exit does it anyway."""
    for reference in _folders.valuerefs():  # A list, so other threads may go on opening.
        if (folder := reference()) is not None:
            folder.remove()


def folder_for(source: Path, place: Path | None) -> Folder:
    """Make a folder with room for a copy of ``source``, after clearing away those of dead owners."""
    place = place or default_place()
    try:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        sweep(place)
        if shutil.disk_usage(place).free < _bytes_needed(source):
            raise no_space(source, place)
        return Folder(place)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise HermesError(f"Cannot keep a copy in {place}: {cause}. Choose another snapshot_dir.") from error


def no_space(source: Path, place: Path) -> HermesError:
    return HermesError(
        f"{place} has too little space for a copy of {source}, which needs {_bytes_needed(source) / 1e6:,.0f} MB. "
        "Free some, or choose another snapshot_dir (--snapshot-dir in the command)."
    )


def _bytes_needed(source: Path) -> int:
    needed = _SPARE_BYTES
    for suffix, copies in (("", 1), ("-wal", 2), ("-journal", 1)):  # The WAL is copied, then folded in.
        with suppress(FileNotFoundError):
            needed += copies * os.stat(f"{source}{suffix}").st_size
    return needed


def default_place() -> Path:
    """The temporary directory or, where that lives in memory, the first usual place that does not."""
    for place in (Path(tempfile.gettempdir()), Path("/var/tmp")):
        if os.access(place, os.W_OK) and not _in_memory(place):
            return place
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hermes-orm")


def _in_memory(place: Path) -> bool:
    if not _MOUNTS.exists():
        return False
    device = place.stat().st_dev
    mounts = (line.split() for line in _MOUNTS.read_bytes().splitlines())
    wanted = b"%d:%d" % (os.major(device), os.minor(device))
    return any(m[2] == wanted and m[m.index(b"-") + 1] in (b"tmpfs", b"ramfs", b"devtmpfs") for m in mounts)


def sweep(place: Path) -> None:
    """Remove this user's folders whose owner is gone, and no others."""
    for folder in place.glob(_PREFIX + "*"):
        with suppress(OSError, sqlite3.Error):  # Locked, or just removed by its owner.
            if _abandoned(folder):
                shutil.rmtree(folder)


def _abandoned(folder: Path) -> bool:
    status = folder.lstat()
    if folder.is_symlink() or (hasattr(os, "getuid") and status.st_uid != os.getuid()):
        return False
    with closing(sqlite3.connect(f"{(folder / _OWNER).as_uri()}?mode=rw", uri=True, timeout=0)) as lock:
        (claimed,) = lock.execute("PRAGMA user_version").fetchone()
    return bool(claimed) or time.time() - status.st_mtime > _UNCLAIMED_SECONDS
