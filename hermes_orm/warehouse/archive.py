"""The archive, which is the warehouse that needs no set-up, and this machine's name for its origins."""

from __future__ import annotations

import os
import socket
from contextlib import suppress
from pathlib import Path

from ..profiles import absolute


def _data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("hermes-orm", appauthor=False)


def archive_file() -> Path:
    named = os.environ.get("HERMES_ORM_ARCHIVE", "").strip()
    return absolute(named) if named else _data_folder() / "archive.db"


def host_name() -> str:
    """The name that this machine had at its first sync. A laptop's own changes with its network."""
    note = _data_folder() / "host"
    with suppress(OSError):
        if name := note.read_text("utf-8-sig", "replace").strip():
            return name
    name = socket.gethostname()
    with suppress(OSError):  # A service's home can be read-only, and then its name must do as it is.
        note.parent.mkdir(0o700, parents=True, exist_ok=True)
        note.write_text(f"{name}\n", "utf-8")
    return name
