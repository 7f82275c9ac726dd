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
# Version 2 of marshal's format. In later versions the bytes depend on an object's reference count, so equal values
# could get different digests.
_WITHOUT_REFERENCES = 2


def packed(value: Any) -> bytes:
    """Serialise a plain value for ``marshal.loads``. Equal values always give the same bytes."""
    return marshal.dumps(value, _WITHOUT_REFERENCES)


def digest(*values: object) -> str:
    """A digest of plain values: numbers, text, bytes and None, in plain tuples and lists."""
    return digest_of_each(values)


def digest_of_each(values: Iterable[object]) -> str:
    """Like ``digest``, but takes an iterable, so that the values need not all be in memory at once."""
    found = hashlib.sha256()
    for value in values:
        found.update(packed(value))
    return found.hexdigest()[:40]


def source_digest(*rooms: str) -> str:
    """A digest of the code in the named subpackages, and of the Python that runs it.

    Call this while importing: an upgrade can replace the files under a running program.
    """
    files = sorted(file for room in rooms for file in (_PACKAGE / room).rglob("*.py"))
    # A frozen program has no source files to compare. It gets a random digest, and so never trusts facts from another
    # process.
    return digest(sys.version_info[:2], [file.read_bytes() for file in files] or os.urandom(16))


RULES_DIGEST = source_digest("rules", "facts")
