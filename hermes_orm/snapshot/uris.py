"""Paths as the ``file:`` URIs that SQLite takes, and back."""

from __future__ import annotations

import os
import re
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from ..errors import BadInput

_URI = re.compile(r"file:(?://(?P<host>[^/]*))?(?P<path>[^?#]*)")
_SLASH_BEFORE_DRIVE = re.compile(r"\A/(?=[A-Za-z]:|\\\\\?\\)")


def sqlite_uri(path: Path) -> str:
    """Return the URI of a file, to which ``?mode=ro`` and the like may be added.

    ``Path.as_uri()`` will not do. It makes the server of a Windows share the URI's host, and SQLite refuses a host.
    """
    text = path.absolute().as_posix()
    return f"file://{'' if text.startswith('/') else '/'}{quote(os.fsencode(text), safe='/:')}"


def path_of_uri(uri: str) -> Path:
    """Return the file that SQLite opens for a URI. A relative one stays relative, and options are left out."""
    parts = _URI.match(uri)
    if parts is None:
        raise BadInput(f"{uri!r} is not a SQLite URI. Begin it with 'file:'.")
    # The builds of SQLite that accept a host read it as the server of a share.
    server = "" if parts["host"] in (None, "", "localhost") else f"//{parts['host']}"
    name = unquote_to_bytes(os.fsencode(server + parts["path"]))
    text = os.fsdecode(name.partition(b"\0")[0])  # SQLite ignores whatever follows %00.
    return Path(_SLASH_BEFORE_DRIVE.sub("", text) if os.name == "nt" else text)
