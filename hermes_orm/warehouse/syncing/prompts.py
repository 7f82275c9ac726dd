"""Stores each system prompt once for an origin, under the hash of its stored text."""

from __future__ import annotations

from collections.abc import Callable

from sqlalchemy import Connection

from ...redaction import redact
from ..stored_rows import Cells
from ..stored_sessions import PROMPT_KEYS, prompt_hash, store_prompt


class Prompts:
    """``read`` gives the text of one of the file's prompts, by its digest."""

    def __init__(self, connection: Connection, read: Callable[[str], str]) -> None:
        self._connection, self._read = connection, read
        self._redacted_hashes: dict[str, str] = {}
        self._sources: dict[str, tuple[str, bool]] = {}  # For each hash, the digest, and whether it is redacted.
        self._stored: set[tuple[str, str]] = set()

    def hash_of(self, digest: str, *, redacts: bool) -> str:
        """Return the hash to store a prompt under. It is taken after redaction, or it could confirm guessed secrets."""
        if redacts and digest not in self._redacted_hashes:
            self._redacted_hashes[digest] = prompt_hash(redact(self._read(digest)))
        kept = self._redacted_hashes[digest] if redacts else digest
        self._sources[kept] = digest, redacts
        return kept

    def store_for(self, session: Cells) -> None:
        """Store a session's prompts, unless a request to forget its text has removed its ``system_prompt_hash``."""
        for kept in (session.get(name) for name in PROMPT_KEYS) if "system_prompt_hash" in session else ():
            if kept in self._sources and (session["origin"], kept) not in self._stored:
                digest, redacts = self._sources[kept]
                prompt = self._read(digest)
                store_prompt(self._connection, session["origin"], redact(prompt) if redacts else prompt, kept)
                self._stored.add((session["origin"], kept))
