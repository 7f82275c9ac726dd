"""Finds the archive, which is the default warehouse, and the host name and salt that this machine's syncs use."""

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
    """Return the name that this machine had at its first sync, because a laptop's name can change with its network."""
    return _remembered("host", socket.gethostname())


def salt() -> str:
    """Return this machine's secret, which a sync mixes into its digests of text.

    Without the secret, a reader of the warehouse cannot confirm a guess at a message by hashing the guess. If the
    secret is lost, the only effect is that the next sync reads every family again.
    """
    return _remembered("salt", secrets.token_hex(16))


def _remembered(name: str, first: str) -> str:
    """Return the value that is saved in the data folder under ``name``. If there is none, save and return ``first``."""
    with suppress(OSError, RuntimeError):
        if value := (_data_folder() / name).read_text("utf-8-sig", "replace").strip():
            return value
    # A service's home folder can be read-only or missing. The value is then used without being saved.
    with suppress(OSError, RuntimeError):
        _data_folder().mkdir(0o700, parents=True, exist_ok=True)
        (note := _data_folder() / name).touch(0o600)
        note.write_text(f"{first}\n", "utf-8")
    return first
