"""The groups of fact tables of one snapshot. Each is a file of its own, filled when a statement first names it.

A group is written under a temporary name and then renamed, so it is either whole or absent. It never changes after
that, so a connection can attach it at any moment, even in the middle of another statement.

A ``Question`` promises that a statement reads only certain sessions, or only a certain period. ``Facts.for_question``
makes a further set of these files for it, which holds only the families that the question touches.
"""

from __future__ import annotations

import copy
import os
import re
import sqlite3
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import Table

from ..models import fact_tables
from ..models.loading import Question
from ..rules.lineage import Key
from ..snapshot.forks import Work, lock_for
from . import cache, message_facts, results, session_facts, share_facts, workers
from .digests import digest
from .families import FamilyFacts, Job
from .filling import Filling
from .functions import functions
from .pricing import Pricing
from .questions import sessions_touched
from .sqlite_files import connect, connect_to_write, read_only_uri
from .views import TABLES_BEHIND


class Group(NamedTuple):
    """How to fill one group. ``needs`` names the groups that must be filled first."""

    fill: Callable[[Filling], None]
    needs: tuple[str, ...] = ()
    takes_over: tuple[Table, ...] = ()  # Tables that this group fills, although their ``info["group"]`` names another.


GROUPS = {
    "sessions": Group(session_facts.fill),
    "messages": Group(message_facts.fill, ("sessions",)),
    "results": Group(results.fill, ("messages",)),
    "shares": Group(share_facts.fill, ("sessions", "messages")),
    "exact_shares": Group(partial(share_facts.fill, exact=True), ("sessions", "messages")),
    "turn_spend": Group(share_facts.fill_turn_spend, ("sessions", "messages")),
}
_TABLES_OF = {name: (table,) for name, table in fact_tables.metadata.tables.items()} | TABLES_BEHIND
_NAMES = re.compile(rf"\b(?:{'|'.join(_TABLES_OF)})\b", re.IGNORECASE | re.ASCII)
# A program that asks more questions than this is probably looping over all sessions. Then it is quicker to fill the
# tables once, for every family.
_MOST_QUESTIONS = 8


@lru_cache(maxsize=256)
def _tables_named(statement: str) -> frozenset[Table]:
    return frozenset(table for name in _NAMES.findall(statement) for table in _TABLES_OF[name.lower()])


class Facts:
    """The facts of the snapshot in ``file``. ``require_open`` raises once that snapshot is closed.

    ``source`` is the file that was copied, by which the cache finds the facts of its last snapshot.
    """

    def __init__(
        self,
        file: Path,
        pricing: Pricing | None,
        require_open: Callable[[], None],
        *,
        cached: bool,
        source: Path | None = None,
        origin: str = "default",
        groups: Mapping[str, Group] = GROUPS,
    ) -> None:
        self.lock = lock_for(Work.FILLING)
        self._file, self._pricing, self._require_open = file, pricing, require_open
        self._cached_as, self._origin, self._groups = source if cached else None, origin, groups
        self._group_of = {table: table.info["group"] for table in fact_tables.metadata.tables.values()}
        self._group_of |= {table: name for name, group in groups.items() for table in group.takes_over}
        self._filled: set[str] = set()
        self._only: frozenset[Key] | None = None  # If set, it holds just the families of these sessions.
        self._for_questions: dict[Question, Facts] = {}
        if cached:  # Clean up even if this snapshot never reads the cache, because some users only ever run a sync.
            cache.remove_expired()

    def for_question(self, question: Question, groups: frozenset[str]) -> Facts:
        """Return facts that are enough to answer ``question`` from ``groups``.

        They hold only the question's families. Where that would save no work, they are ``self``, which holds all.
        """
        if groups <= {"sessions", *self._filled}:
            return self
        with self.lock:
            if question not in self._for_questions and len(self._for_questions) < _MOST_QUESTIONS:
                self.fill("sessions")
                keys = self._sessions_touched(question)
                self._for_questions[question] = self if keys is None else self._of_families(keys)
            return self._for_questions.get(question, self)

    def _sessions_touched(self, question: Question) -> frozenset[Key] | None:
        with closing(workers.connect_to(self._files_for_workers(), self._require_open)) as connection:
            return sessions_touched(connection, question)

    def _of_families(self, keys: frozenset[Key]) -> Facts:
        """Return a ``Facts`` for just the families of these sessions. It shares our lock and our group ``sessions``."""
        for earlier in self._for_questions.values():
            if earlier._only == keys:
                return earlier
        some = copy.copy(self)
        some._only, some._filled, some._cached_as, some._for_questions = keys, {"sessions"}, None, {}
        return some

    def groups_named(self, statement: str) -> frozenset[str]:
        """Return the groups whose tables or views a statement names.

        This searches the text, so a name inside a string literal matches too. That only fills a group needlessly.
        """
        return frozenset(self._group_of[table] for table in _tables_named(statement))

    def attach(self, connection: sqlite3.Connection, group: str) -> None:
        """Let a connection see a group that ``fill`` has filled."""
        run, schema = sqlite3.Connection.execute, f"hermes_orm_facts_{group}"
        # The group may be attached already, if Ctrl-C came after an earlier ATTACH and before the caller had noted it.
        if schema not in [name for _, name, _ in run(connection, "PRAGMA database_list").fetchall()]:
            run(connection, f"ATTACH ? AS {schema}", (read_only_uri(self._path(group)),))

    def fill(self, group: str) -> None:
        """Fill a group, unless that is done. One thread does the work, while the others wait for it."""
        if group not in self._filled:
            with self.lock:
                if group not in self._filled:
                    for needed in self._groups[group].needs:
                        self.fill(needed)
                    self._write(group)
                    self._filled.add(group)

    def each_family(self, job: Job) -> Generator[FamilyFacts, None, None]:
        """Yield what a job asks for, family by family. Close the generator if you leave it early."""
        self.fill("sessions")
        job, processes = job._replace(only=self._only), workers.processes_for(self._message_count())
        return workers.each_family(self._files_for_workers(), job, processes, self._require_open)

    def _files_for_workers(self) -> list[str]:
        return [read_only_uri(self._file), read_only_uri(self._path("sessions"))]

    def _message_count(self) -> int:
        with closing(connect(read_only_uri(self._file))) as connection:
            if self._only is None:
                return int(connection.execute("SELECT count(*) FROM messages").fetchone()[0])
            of_session = "SELECT count(*) FROM messages WHERE session_id = CAST(? AS TEXT)"
            return sum(connection.execute(of_session, (key,)).fetchone()[0] for key in self._only)

    def _cache_entry(self, group: str) -> Path | None:
        if self._cached_as and group == "messages" and self._message_count() >= cache.LEAST_MESSAGES:
            return cache.entry_for(self._cached_as)
        return None

    def _path(self, group: str) -> Path:
        part = "" if self._only is None or group == "sessions" else f"-{digest(sorted(self._only))[:16]}"
        return self._file.with_name(f"{self._file.stem}.{group}{part}.db")

    def _write(self, group: str) -> None:
        self._require_open()
        draft = self._path(group).with_suffix(f".{os.getpid()}")  # A forked child can be filling the same group.
        tables = [table for table, its_group in self._group_of.items() if its_group == group]
        entry, cached = self._cache_entry(group), draft.with_name(f"{draft.name}.cached")
        try:
            if entry:
                cache.load(entry, cached)
            with closing(connect_to_write(draft, functions(), self._require_open)) as connection:
                connection.execute("ATTACH ? AS hermes", (read_only_uri(self._file),))
                for needed in self._groups[group].needs:
                    self.attach(connection, needed)
                connection.execute("BEGIN")
                filling = Filling(
                    connection,
                    self._pricing,
                    self._require_open,
                    self.each_family,
                    entry and cached,
                    self._origin,
                    self._only,
                )
                for table in tables:
                    filling.create(table)
                self._groups[group].fill(filling)
                for table in tables:
                    filling.index(table)
                connection.commit()
            if entry:
                cache.store(entry, draft)
            draft.replace(self._path(group))
        finally:
            cached.unlink(missing_ok=True)
            draft.unlink(missing_ok=True)
