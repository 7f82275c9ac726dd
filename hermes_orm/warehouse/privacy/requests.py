"""The stored record of the requests to forget.

It holds no ids or names, only salted digests of them. A sync digests each incoming id or name to look it up.
"""

from __future__ import annotations

import hmac
import math
import secrets
from enum import StrEnum

from sqlalchemy import Connection, case, select
from sqlalchemy.dialects import postgresql, sqlite

from ...models import stored_tables as tables

_ALL_TEXT = "text", ""  # The kind and digest of the entry for ``text_before``, which names nobody.


class DigestKind(StrEnum):
    """What a digest in the record stands for."""

    OWNER = "owner"  # A person's id.
    SENDER = "sender"  # A platform, and the name that the person has on it.
    ROUTE = "route"  # The gateway's key for one of the person's chats.
    CONVERSATION = "conversation"  # A conversation's id, in any origin.
    SESSION = "session"  # A session's id and start. Every clone has these, even one that lacks its owner or parent.
    OPENING = "opening"  # The id and start of a session that began with copies of forgotten text.


class RequestLog:
    """The entries of ``hermes_forgotten``, and new ones that ``save`` will write.

    An entry has a kind, a digest of some values, and a time ``until`` in Unix seconds. For example, an ``OWNER`` entry
    covers the sessions that the person began before that time, and no later ones. Entries of the kinds ``SESSION`` and
    ``CONVERSATION`` have no time limit, and store 0.
    """

    def __init__(self, connection: Connection) -> None:
        rows = connection.execute(select(tables.forgotten)).all()
        self._until: dict[tuple[str, str], float] = {(row.kind, row.digest): row.until for row in rows}
        self._added: dict[tuple[str, str], float] = {}
        self._salt = rows[0].salt if rows else secrets.token_hex(16)

    def __len__(self) -> int:
        return len(self._until)

    @property
    def text_before(self) -> float:
        return self._until.get(_ALL_TEXT, -math.inf)

    def until(self, kind: DigestKind, *values: object) -> float:
        """Return the entry's time, or minus infinity if there is no such entry."""
        return self._until.get(self._key(kind, *values), -math.inf)

    def has(self, kind: DigestKind, *values: object) -> bool:
        return self._key(kind, *values) in self._until

    def has_any(self, kind: DigestKind) -> bool:
        return any(kind == recorded for recorded, _ in self._until)

    def add(self, kind: DigestKind, *values: object, until: float = 0) -> None:
        self._put(self._key(kind, *values), until)

    def add_text_before(self, until: float) -> None:
        self._put(_ALL_TEXT, until)

    def save(self, connection: Connection) -> None:
        """Write the new entries. They go in sorted order, so two syncs that add the same ones cannot deadlock."""
        rows = [
            {"kind": kind, "digest": digest, "until": until, "salt": self._salt}
            for (kind, digest), until in sorted(self._added.items())
        ]
        if rows:
            insert = (sqlite if connection.dialect.name == "sqlite" else postgresql).insert(tables.forgotten)
            old, new = tables.forgotten.c.until, insert.excluded.until
            latest = {"until": case((new > old, new), else_=old)}
            connection.execute(insert.on_conflict_do_update(index_elements=["kind", "digest"], set_=latest), rows)
        self._added.clear()

    def _key(self, kind: DigestKind, *values: object) -> tuple[str, str]:
        message = "\0".join(map(str, (kind.value, *values))).encode("utf-8", "backslashreplace")
        return kind.value, hmac.digest(self._salt.encode(), message, "sha256").hex()

    def _put(self, key: tuple[str, str], until: float) -> None:
        if until > self._until.get(key, -math.inf):
            self._until[key] = self._added[key] = until
