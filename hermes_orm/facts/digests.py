"""Digests of what the rules read. Hermes edits old rows without marking them, so only a digest shows a change."""

from __future__ import annotations

import hashlib
import marshal
import os
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).parent.parent
# This is a version of marshal's format. In later ones, the bytes depend on how many references an object has.
_WITHOUT_REFERENCES = 2


def packed(value: Any) -> bytes:
    """A plain value as bytes, which ``marshal.loads`` reads back. Equal values always give the same."""
    return marshal.dumps(value, _WITHOUT_REFERENCES)


def digest(*values: object) -> str:
    """A digest of plain values: numbers, text, bytes and None, in plain tuples and lists."""
    return digest_of_each(values)


def digest_of_each(values: Iterable[object]) -> str:
    """The same for values that need not all fit in memory."""
    found = hashlib.sha256()
    for value in values:
        found.update(packed(value))
    return found.hexdigest()[:40]


def source_digest(*rooms: str) -> str:
    """A digest of the code in some rooms of the package, and of the Python that runs it.

    Call this while importing: an upgrade can replace the files under a running program.
    """
    files = sorted(file for room in rooms for file in (_PACKAGE / room).rglob("*.py"))
    # A frozen program has no source, so nothing shows that another process ran the same rules.
    return digest(sys.version_info[:2], [file.read_bytes() for file in files] or os.urandom(16))


RULES_DIGEST = source_digest("rules", "facts")
