"""The archive, which is the warehouse that needs no set-up, and what this machine remembers for every sync."""

from __future__ import annotations

import os
import secrets
import socket
from contextlib import suppress
from pathlib import Path

from ...profiles import absolute


def _data_folder() -> Path:
    from platformdirs import user_data_path

    return user_data_path("hermes-orm", appauthor=False)


def archive_file() -> Path:
    named = os.environ.get("HERMES_ORM_ARCHIVE", "").strip()
    return absolute(named) if named else _data_folder() / "archive.db"


def host_name() -> str:
    """The name that this machine had at its first sync. A laptop's own changes with its network."""
    return _remembered("host", socket.gethostname())


def salt() -> str:
    """A secret that goes into every fingerprint, so that no reader of a warehouse can test guesses at words by one.

    If it is lost, the next sync reads every family again, and nothing else happens.
    """
    return _remembered("salt", secrets.token_hex(16))


def _remembered(name: str, first: str) -> str:
    with suppress(OSError, RuntimeError):
        if value := (_data_folder() / name).read_text("utf-8-sig", "replace").strip():
            return value
    with suppress(OSError, RuntimeError):  # A service's home can be read-only or missing, and then ``first`` must do.
        _data_folder().mkdir(0o700, parents=True, exist_ok=True)
        (note := _data_folder() / name).touch(0o600)
        note.write_text(f"{first}\n", "utf-8")
    return first
