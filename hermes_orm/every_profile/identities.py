"""Finds which of the profiles' sessions are the same session, by a warehouse's rule, and gives each its id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..rules.lineage import Key
from ..rules.sameness import Namesake, is_same_moment, is_same_session
from ..rules.unix_times import valid_seconds
from .layout import SESSIONS
from .profile import Profile

# Rows whose ``session_id`` is NULL are treated as one more session, with an empty key. So they too count only once if
# a cloned profile repeats them.
_SESSIONS = """
    SELECT CAST(id AS BLOB), CAST(conversation_id AS BLOB), CAST(parent_id AS BLOB), lineage_kind, profile,
           started_at, total_tokens, cost_usd
    FROM hermes_orm_sessions
    UNION ALL
    SELECT x'', x'', NULL, 'root', NULL,
           NULL, (SELECT sum(total_tokens) FROM hermes_orm_usage WHERE session_id IS NULL), NULL
    WHERE EXISTS (SELECT 1 FROM messages WHERE session_id IS NULL)
       OR EXISTS (SELECT 1 FROM hermes_orm_usage WHERE session_id IS NULL)
"""


@dataclass(eq=False)
class SessionVersion:
    """A session as one profile has it, under Hermes' ids."""

    profile: Profile
    key: Key
    conversation: Key
    parent: Key | None
    lineage_kind: str
    ran_for: str | None  # The profile that it ran for. A gateway can store several profiles' sessions in one file.
    started: float | None
    total_tokens: int | None
    cost: float | None
    is_repeat: bool = False  # Its whole conversation is as an earlier profile has it, so this version adds nothing.

    def select(self, columns: str, table: str, column: str = "session_id") -> list[tuple[Any, ...]]:
        """The rows of a table whose ``column`` names this session. In a damaged file, the id can be a BLOB."""
        is_named = f"{column} IN (CAST(? AS TEXT), ?)" if self.key else f"{column} IS NULL"
        parameters = (self.key, self.key) if self.key else ()
        return list(self.profile.run(f"SELECT {columns} FROM {table} WHERE {is_named}", *parameters).fetchall())

    @cached_property
    def fingerprint(self) -> int:
        """A hash that two versions share if neither has changed since the cloning. It reads only the last message."""
        ((count, last),) = self.select("count(*), max(rowid)", "messages")
        last_sent = self.profile.cell("SELECT timestamp FROM messages WHERE rowid = ?", last)
        rows = self.select("*", "sessions", "id")
        return hash((count, last, last_sent, self.parent, self.total_tokens, self.cost, *rows))

    def cells(self) -> dict[str, Any]:
        """Its row of ``sessions``, without NULLs, and without the ids, which change in the combined snapshot."""
        names = [column.name for column in SESSIONS.c if column.name not in ("id", "parent_session_id")]
        rows = self.select(", ".join(names), "sessions", "id")
        return {name: cell for row in rows[:1] for name, cell in zip(names, row, strict=True) if cell is not None}

    @property
    def namesake(self) -> Namesake:
        def times() -> list[float]:
            return [time for (cell,) in self.select("timestamp", "messages") if (time := valid_seconds(cell))]

        return Namesake(self.started, times)


@dataclass(eq=False)
class UniqueSession:
    """One session of the combined snapshot. The profile of its first version is its origin."""

    versions: list[SessionVersion]
    id: str = field(init=False)

    @property
    def distinct_versions(self) -> list[SessionVersion]:
        return [version for version in self.versions if not version.is_repeat]


def identify(profiles: Iterable[Profile]) -> list[UniqueSession]:
    """Group the versions into sessions. If different sessions have the same id, a later one becomes ID@PROFILE."""
    by_key: defaultdict[Key, list[UniqueSession]] = defaultdict(list)
    by_id: dict[str, UniqueSession] = {}
    for profile in profiles:
        versions = {row[0]: SessionVersion(profile, *row) for row in reversed(profile.run(_SESSIONS).fetchall())}
        new, changed_conversations = [], set()
        for version in versions.values():
            same = _find_same_session(version, by_key[version.key])
            if not same or same.versions[-1].fingerprint != version.fingerprint:
                changed_conversations.add(version.conversation)
            if same:
                same.versions.append(version)
            else:
                new.append(UniqueSession([version]))
                by_key[version.key].append(new[-1])
        for version in versions.values():
            version.is_repeat = version.conversation not in changed_conversations
        profile.added = {key for key, version in versions.items() if not version.is_repeat}
        for session in new:  # An id need not be UTF-8. Escaping its bytes keeps two such ids apart.
            session.id = session.versions[0].key.decode("utf-8", "backslashreplace")
        for session in sorted(new, key=lambda session: session.id in by_id):  # Those whose id is still free go first.
            while session.id in by_id:
                session.id += f"@{profile.name}"
            by_id[session.id] = session
    return list(by_id.values())


def _find_same_session(version: SessionVersion, candidates: Sequence[UniqueSession]) -> UniqueSession | None:
    others = [(session, other) for session in candidates for other in session.versions]
    with_same_start = (session for session, other in others if is_same_moment(version.started, other.started))
    recreated = (session for session, other in others if is_same_session(version.namesake, other.namesake))
    return next(with_same_start, None) or next(recreated, None)
