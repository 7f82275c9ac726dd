"""Finds which of the profiles' sessions are one, by the rule of a warehouse, and gives each its id."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from ..rules.lineage import Key
from ..rules.sameness import Namesake, is_same_moment, is_same_session
from ..rules.unix_times import valid_seconds
from .profile import Profile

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
class HeldSession:
    """A session as one profile holds it, under Hermes' ids."""

    profile: Profile
    key: Key
    conversation: Key
    parent: Key | None
    lineage_kind: str
    ran_for: str | None  # The profile that its key or its row names, else its own.
    started: float | None
    total_tokens: int | None
    cost: float | None
    is_repeat: bool = False  # Earlier profiles hold its whole conversation in the very same state.

    def select(self, columns: str, table: str, column: str = "session_id") -> list[tuple[Any, ...]]:
        """The rows of a table whose ``column`` names it. Damage can have made its id a BLOB there."""
        is_named = f"{column} IN (CAST(? AS TEXT), ?)" if self.key else f"{column} IS NULL"
        parameters = (self.key, self.key) if self.key else ()
        return list(self.profile.run(f"SELECT {columns} FROM {table} WHERE {is_named}", *parameters).fetchall())

    @cached_property
    def state(self) -> int:
        """Equal for two clones if nothing has happened in either. It reads only the last of the messages."""
        ((count, last),) = self.select("count(*), max(rowid)", "messages")
        last_sent = self.profile.cell("SELECT timestamp FROM messages WHERE rowid = ?", last)
        rows = self.select("*", "sessions", "id")
        return hash((count, last, last_sent, self.parent, self.total_tokens, self.cost, *rows))

    @property
    def namesake(self) -> Namesake:
        def times() -> list[float]:
            return [time for (cell,) in self.select("timestamp", "messages") if (time := valid_seconds(cell))]

        return Namesake(self.started, times)


@dataclass(eq=False)
class Identity:
    """One session of the snapshot. The profile of its first holder is its origin."""

    holders: list[HeldSession]
    id: str = field(init=False)

    @property
    def distinct_holders(self) -> list[HeldSession]:
        return [held for held in self.holders if not held.is_repeat]


def identify(profiles: Iterable[Profile]) -> list[Identity]:
    """Of different sessions with one id, the first keeps it, and a later one is ID@ORIGIN."""
    namesakes: defaultdict[Key, list[Identity]] = defaultdict(list)
    by_id: dict[str, Identity] = {}
    for profile in profiles:
        sessions = {row[0]: HeldSession(profile, *row) for row in reversed(profile.run(_SESSIONS).fetchall())}
        new, with_news = [], set()
        for held in sessions.values():
            same = _same_as(held, namesakes[held.key])
            if not same or all(other.state != held.state for other in same.holders):
                with_news.add(held.conversation)
            if same:
                same.holders.append(held)
            else:
                new.append(Identity([held]))
                namesakes[held.key].append(new[-1])
        for held in sessions.values():
            held.is_repeat = held.conversation not in with_news
        for identity in new:  # An id need not be UTF-8, and no two may become one.
            identity.id = identity.holders[0].key.decode("utf-8", "backslashreplace")
        for identity in sorted(new, key=lambda identity: identity.id in by_id):
            while identity.id in by_id:
                identity.id += f"@{profile.name}"
            by_id[identity.id] = identity
    return list(by_id.values())


def _same_as(held: HeldSession, namesakes: Sequence[Identity]) -> Identity | None:
    others = [(identity, other) for identity in namesakes for other in identity.holders]
    with_same_start = (identity for identity, other in others if is_same_moment(held.started, other.started))
    made_anew = (identity for identity, other in others if is_same_session(held.namesake, other.namesake))
    return next(with_same_start, None) or next(made_anew, None)
