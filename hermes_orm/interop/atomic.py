"""Writing a file so that it appears whole or not at all."""

from __future__ import annotations

import os
import stat
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import BadInput


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a file in a private folder, which takes the target's place if the block succeeds.

    A new file gets mode 0600, since it can hold conversations. If it replaces a file of this user, it takes that file's
    mode and group, so that the same people can read it.
    """
    real = Path(os.path.realpath(target))
    if not real.parent.is_dir():
        raise FileNotFoundError(f"The folder {real.parent} does not exist. Create it first.")
    if real.exists() and not real.is_file():
        raise BadInput(f"{target} is not a regular file. Choose another name.")
    if real.exists() and not real.stat().st_mode & stat.S_IWUSR:  # A rename would replace even a read-only file.
        raise BadInput(f"{target} is read-only. Make it writable, or choose another name.")
    with _explaining_permission_errors(
        target, f"Check that this user may create files in {real.parent}, or choose another folder."
    ):
        private = tempfile.TemporaryDirectory(prefix=".hermes-orm-", dir=real.parent)
    with private as folder:
        draft = Path(folder, "draft")
        draft.touch(0o600)
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        if real.exists():
            _copy_permissions(real.stat(), draft)
        with _explaining_permission_errors(
            target, "If Excel or another program has it open, close it there; or choose another name."
        ):
            draft.replace(real)


def _copy_permissions(old: os.stat_result, draft: Path) -> None:
    """Give the draft the old file's mode and group, if the old file belongs to this user."""
    new, mode = draft.stat(), stat.S_IMODE(old.st_mode)
    if old.st_uid != new.st_uid:  # Another user could have planted a world-readable file, to make ours readable too.
        return
    if sys.platform != "win32" and old.st_gid != new.st_gid:
        try:
            os.chown(draft, -1, old.st_gid)
        except OSError:  # The draft stays in a different group, which must not get the old group's rights.
            mode &= ~stat.S_IRWXG
    draft.chmod(mode)


@contextmanager
def _explaining_permission_errors(target: Path, remedy: str) -> Iterator[None]:
    """Make a ``PermissionError`` name the target. The system's own message would name our temporary draft."""
    try:
        yield
    except PermissionError as error:
        raise PermissionError(error.errno, f"Could not write {target}: permission was denied. {remedy}") from error
