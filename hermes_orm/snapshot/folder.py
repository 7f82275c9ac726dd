"""The private folder that holds a copy, and every way in which it is removed."""

from __future__ import annotations

import glob
import os
import shutil
import sqlite3
import sys
import tempfile
import time
import weakref
from collections.abc import Callable
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from ..errors import HermesError
from .space import least_bytes, no_space
from .uris import sqlite_uri

_PREFIX = "hermes-orm-copy-"
_OWNER = "owner"
_UNCLAIMED_SECONDS = 60
_MOUNTS = Path("/proc/self/mountinfo")
_folders: weakref.WeakValueDictionary[Path, Folder] = weakref.WeakValueDictionary()


class Folder:
    """A directory of mode 0700. It is deleted on ``remove()``, on garbage collection, or when its process exits.

    Its owner holds a lock on a file inside. The system drops that lock however the process ends, so,
    unlike a process id, it also tells the truth across containers and reboots.
    """

    def __init__(self, place: Path) -> None:
        from multiprocessing.util import Finalize  # Importing it registers a hook for the exit.

        self.path = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=place))
        # An ExitStack runs every callback, in reverse order, even if one of them fails.
        self._before_removal = ExitStack()
        self._before_removal.callback(_delete, self.path)
        # Unlike weakref.finalize, this also runs when a multiprocessing worker exits, and never in a forked child.
        self._finalize = Finalize(self, self._before_removal.close, exitpriority=-1)
        self.removed, self._pid = False, os.getpid()
        _folders[self.path] = self
        try:
            self._claim()
        except BaseException:
            self.remove()
            raise

    def _claim(self) -> None:
        (self.path / _OWNER).touch(0o600)
        lock = sqlite3.connect(self.path / _OWNER, check_same_thread=False, isolation_level=None)
        self.before_removal(lock.close)
        lock.executescript("PRAGMA locking_mode=EXCLUSIVE; PRAGMA journal_mode=OFF; PRAGMA synchronous=OFF")
        lock.execute("PRAGMA user_version=1")  # Takes the lock, and keeps it.

    def before_removal(self, close: Callable[[], object]) -> None:
        """Have ``close`` called before the folder is deleted, since Windows cannot delete a file that is open.

        Callbacks run in reverse order, in whichever thread removes the folder. If the folder is already removed,
        ``close`` runs at once. It must not refer to the folder, which could then never be garbage-collected.
        """
        self._before_removal.callback(close)
        if self.removed:
            close()

    def remove(self) -> None:
        self.removed = True
        self._finalize()

    def finish_removal(self) -> None:
        """Retry a removal that has already run. Call this after closing a file in the folder.

        The garbage collector can remove a folder before it closes the files in it, and Windows cannot delete those.
        """
        if self._pid == os.getpid() and not self._finalize.still_active():
            _delete(self.path)


def _delete(folder: Path) -> None:
    """Delete what can be deleted. The owner's file stays while anything else does, so that a sweep tries again."""
    with suppress(OSError):
        for entry in list(folder.iterdir()):
            if entry.is_dir() and not entry.is_symlink():
                shutil.rmtree(entry, ignore_errors=True)
            elif entry.name != _OWNER:
                with suppress(OSError):
                    entry.unlink()
        if set(os.listdir(folder)) <= {_OWNER}:
            (folder / _OWNER).unlink(missing_ok=True)
            folder.rmdir()


def remove_copies() -> None:
    """Remove every copy that this process holds. For signal handlers: a normal exit does it anyway."""
    # Newest first, because the connections to later snapshots keep the scratch file open, which is in the first
    # snapshot's folder.
    # ``valuerefs`` returns a list, so other threads may make folders during the loop.
    for reference in reversed(_folders.valuerefs()):
        if (folder := reference()) is not None:
            folder.remove()


def folder_for(source: Path | None, place: Path | None) -> Folder:
    """Make a folder with room for a copy of ``source``. First remove the folders that dead processes left behind."""
    place = place or default_place()
    try:
        place.mkdir(mode=0o700, parents=True, exist_ok=True)
        sweep(place)
        if source and shutil.disk_usage(place).free < least_bytes(source):
            raise no_space(source, place)
        return Folder(place)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", error)
        raise HermesError(f"Cannot keep a copy in {place}: {cause}. Choose another snapshot_dir.") from error


def default_place() -> Path:
    """The temporary directory or, where that lives in memory, the first usual place that does not."""
    for place in (Path(tempfile.gettempdir()), Path("/var/tmp")):
        if os.access(place, os.W_OK) and not _in_memory(place):
            return place
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "hermes-orm")


def _in_memory(place: Path) -> bool:
    if sys.platform == "win32" or not _MOUNTS.exists():
        return False
    device = place.stat().st_dev
    mounts = (line.split() for line in _MOUNTS.read_bytes().splitlines())
    wanted = b"%d:%d" % (os.major(device), os.minor(device))
    return any(m[2] == wanted and m[m.index(b"-") + 1] in (b"tmpfs", b"ramfs", b"devtmpfs") for m in mounts)


def sweep(place: Path) -> None:
    """Remove this user's folders whose owner is gone, and no others."""
    for folder in map(place.joinpath, glob.glob(_PREFIX + "*", root_dir=place)):  # Path.glob can raise OSError.
        with suppress(OSError, sqlite3.Error):  # Locked, or just removed by its owner.
            if _abandoned(folder):
                _delete(folder)


def _abandoned(folder: Path) -> bool:
    status = folder.lstat()
    if folder.is_symlink() or (hasattr(os, "getuid") and status.st_uid != os.getuid()):
        return False
    old = time.time() - status.st_mtime > _UNCLAIMED_SECONDS
    # Windows cannot delete the lock file while its owner lives, so a missing file means that there is no owner.
    if os.name == "nt" and not (folder / _OWNER).exists():
        return old
    with closing(sqlite3.connect(f"{sqlite_uri(folder / _OWNER)}?mode=rw", uri=True, timeout=0)) as lock:
        (claimed,) = lock.execute("PRAGMA user_version").fetchone()
    return bool(claimed) or old
