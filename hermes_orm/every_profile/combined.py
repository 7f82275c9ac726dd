"""The combined snapshot of all the profiles of a Hermes home."""

from __future__ import annotations

import json
import re
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from ..engine.snapshot import Options, Snapshot, require_folder, writing
from ..errors import BadInput
from ..facts.filling import Filling
from ..facts.groups import Facts, Group
from ..facts.sqlite_files import connect_to_write
from ..models import fact_tables
from ..models.loading import Question
from ..profiles import EVERY, StrPath, absolute, find_profiles, locate, profile_name
from ..queries.strays import DataQuality
from ..rules.lineage import Key
from ..schema import indexes
from ..schema.shape import read_shape
from ..snapshot.folder import folder_for
from ..snapshot.stamp import stamp_of
from ..snapshot.verify import explained
from . import copying, layout, totals
from .clones import merge
from .identities import identify
from .profile import ID_STEP, Profile

_MESSAGE_ROWS = "message_rows"  # The group that holds the rows of ``messages``.
# Matches the table ``messages`` in a statement, but not ``AS messages`` or ``x.messages``. Those are counts, for which
# the rows need not be copied.
_NAMES_MESSAGES = re.compile(
    r"(?<!AS )(?<!\w\.)\bmessages\b|\b(main|temp)\.messages\b|\bhermes_messages\b", re.IGNORECASE
)
# After a group of facts is copied from the profiles, its function here adds the facts of the merged sessions.
_FINISHERS: dict[str, Callable[..., None]] = {
    "sessions": totals.finish_sessions,
    "messages": totals.finish_messages,
    "results": totals.finish_results,
    "shares": partial(totals.finish_shares, fact_tables.shares),
    "exact_shares": partial(totals.finish_shares, fact_tables.exact_shares),
}
_CALL_CELL = """
    SELECT {} FROM hermes_tool_calls WHERE message_id = (SELECT id FROM messages WHERE rowid = ?) AND position = ?
"""
# Is called with the name of a profile that cannot be read, and the error. Unless it raises, that profile is skipped.
OnFailure = Callable[[str, Exception], None]


def _reraise(_name: str, error: Exception) -> None:
    raise error


class EveryProfile:
    """The ``Subject`` for all the profiles of a Hermes home. Each refresh lists the profiles again."""

    name, is_one_file, is_every_profile, is_warehouse = EVERY, False, True, False

    def __init__(self, home: StrPath | None, on_failure: OnFailure = _reraise) -> None:
        self._home, self.on_failure = None if home is None else absolute(home), on_failure
        if self._home and self._home.is_file():
            raise BadInput(f"{self._home} is a file, so it has no profiles. Give a Hermes home, or no profile.")
        self._numbers: dict[str, int] = {}
        first = next(iter(self.files().values()))
        self.path = self._home or (first.parent if profile_name(first) == "default" else first.parents[2])
        self.url = URL.create("hermes", database=str(self.path), query={"profile": EVERY})

    def files(self) -> dict[str, Path]:
        return find_profiles(self._home) or {profile_name(file := locate(self._home)): file}

    def numbered_files(self) -> list[tuple[int, str, Path]]:
        """Return each profile's number, name and file.

        Ids are made from these numbers. So a profile keeps its number at a refresh, and a new one gets the next.
        """
        numbers = self._numbers
        return sorted((numbers.setdefault(name, len(numbers)), name, file) for name, file in self.files().items())

    def snapshot(self, options: Options) -> Snapshot:
        return _ProfilesSnapshot(self, options)


class _CombinedFacts(Facts):
    """The facts of the combined snapshot. The rows of ``messages`` are one more group, copied when first needed."""

    keys_touched: Callable[[Question], frozenset[Key] | None]

    def _sessions_touched(self, question: Question) -> frozenset[Key] | None:
        return self.keys_touched(question)

    def groups_named(self, statement: str) -> frozenset[str]:
        found = super().groups_named(statement)
        return found | {_MESSAGE_ROWS} if _names_messages(statement) else found


@lru_cache(maxsize=256)
def _names_messages(statement: str) -> bool:
    return bool(_NAMES_MESSAGES.search(statement))


class _ProfilesSnapshot(Snapshot):
    view_names, hidden_names, had_search_twice = layout.VIEW_NAMES, copying.ID_TABLES, False

    def __init__(self, subject: EveryProfile, options: Options) -> None:
        self._subject, self._opened = subject, ExitStack()
        self._profiles: dict[int, Profile] = {}  # By their numbers.
        super().__init__(subject.path, options)

    def _stamp_now(self) -> str | None:
        stamps = {name: stamp_of(file) for name, file in self._subject.files().items()}
        return None if None in stamps.values() else json.dumps(stamps)

    def _take(self, options: Options) -> None:
        self.stamp, self.folder = self._stamp_now(), folder_for(None, options.place)
        try:
            self.folder.before_removal(self._opened.close)
            self.file, self.taken = self.folder.path / "copy.db", datetime.now(UTC)
            self.require_open = partial(require_folder, self.source, self.folder)
            groups = {name: Group(partial(self._copy_facts, name)) for name in _FINISHERS}
            groups["turn_spend"] = Group(totals.fill_turn_spend, ("sessions", "messages", "exact_shares"))
            groups[_MESSAGE_ROWS] = Group(self._copy_messages, takes_over=(layout.message_rows,))
            # Filling these facts fills the profiles' own, so it takes this lock and then theirs. A fork takes locks in
            # the order in which they were made, so this one must be made before the profiles are opened.
            self.facts = facts = _CombinedFacts(
                self.file, options.pricing, self.require_open, cached=False, groups=groups
            )
            facts.keys_touched = self._keys_touched
            with explained(self.source, self.file):
                self._open_profiles(options)
                self._write_main_file()
        except BaseException:
            self.folder.remove()
            raise
        self.lost = []  # Each profile has already warned of the columns that it has lost.
        self.absent = {name for part in self.parts() for name in part.absent}

    def _open_profiles(self, options: Options) -> None:
        for number, name, file in self._subject.numbered_files():
            try:
                self._profiles[number] = Profile(name, number, file, options)
            except Exception as error:
                self._subject.on_failure(name, error)
            else:
                self._opened.callback(self._profiles[number].close)

    def _write_main_file(self) -> None:
        profiles = list(self._profiles.values())
        sessions = identify(profiles)
        self._merged = merge(sessions)
        self._merged_messages = {message.id: message for session in self._merged for message in session.messages}
        self._has_clones = any(len(session.versions) > 1 for session in sessions)
        # A profile that only repeats earlier ones adds no rows, so its facts are never read.
        self._contributors = [profile for profile in profiles if profile.added]

        self.reflected = layout.hermes_tables()
        with writing(self.file) as connection:
            layout.create(connection, self.reflected)
            indexes.create_needed(connection, trust_hermes=True)
            version = max(filter(None, (part.shape.version for part in self.parts())), default=None)
            self.shape = replace(read_shape(connection), version=version)
        with closing(connect_to_write(self.file)) as database:
            copying.write_ids(database, sessions, self._merged)
            for profile in self._contributors:
                copying.copy(database, profile, (layout.SESSIONS, layout.MODEL_USAGE))
            copying.complete_merged_rows(database, self._merged)
            copying.copy_delegations(database, profiles)
            hashes = (row for profile in profiles for row in profile.run("SELECT hash FROM system_prompts").fetchall())
            database.executemany("INSERT OR IGNORE INTO system_prompts (hash) VALUES (?)", hashes)
            database.commit()

    def _keys_touched(self, question: Question) -> frozenset[Key] | None:
        """Hermes' ids of the sessions that a period touches, or None for all.

        Merged sessions are always included. They can link a conversation across profiles, which no profile sees alone.
        """
        if question.sessions is not None or not (question.since or question.until):
            return None
        merged = frozenset(session.chosen.key for session in self._merged)
        return merged.union(*(profile.keys_touched(question) for profile in self._contributors))

    def _copy_facts(self, group: str, filling: Filling) -> None:
        tables = [table for table in fact_tables.metadata.tables.values() if table.info["group"] == group]
        # Timelines serve only to work out a profile's own shares, so the combined snapshot does not need them.
        tables = [table for table in tables if table is not fact_tables.timelines]
        for profile in self._contributors:
            copying.copy(filling.connection, profile, tables, group, filling.only)
        _FINISHERS[group](filling, self._merged)
        if fact_tables.sessions in tables and self._has_clones:
            totals.join_families(filling)

    def _copy_messages(self, filling: Filling) -> None:
        for profile in self._contributors:
            copying.copy(filling.connection, profile, [layout.message_rows])

    def _release(self) -> None:
        self._opened.close()

    def parts(self) -> Sequence[Snapshot]:
        return [profile.snapshot for profile in self._profiles.values()]

    def data_quality(self) -> dict[str, DataQuality]:
        """How far the figures of each profile can be trusted, by its name."""
        return {profile.name: profile.data_quality() for profile in self._profiles.values()}

    def _temporary_views(self) -> Sequence[str]:
        return layout.temporary_views()

    def _functions(self) -> dict[str, Callable[..., Any]]:
        # The garbage collector cannot see the functions that SQLite holds. With a strong reference in one of them,
        # this snapshot would never be collected.
        own, kind = weakref.proxy(self), type(self)
        cached = lru_cache(maxsize=4)  # A statement can ask for the same cell several times.
        return super()._functions() | {
            "hermes_kept_message": cached(partial(kind._message_cell, own)),
            "hermes_kept_call": cached(partial(kind._call_cell, own)),
            "hermes_kept_prompt": cached(partial(kind._prompt, own)),
        }

    def _places_of(self, message_id: int) -> list[tuple[Profile, int]]:
        """The profiles that have a message, each with its rowid there. The chosen version comes first."""
        if message := self._merged_messages.get(message_id):
            return [(version.profile, version.rowid) for version in (message.chosen, *message.versions)]
        number = round(message_id / ID_STEP)
        return [(self._profiles[number], message_id - number * ID_STEP)]

    def _message_cell(self, column: str, message_id: int) -> Any:
        profile, rowid = self._places_of(message_id)[0]
        return profile.message_cell(column, rowid)

    def _call_cell(self, column: str, message_id: int, position: int) -> Any:
        """A call's arguments or result. A clone that was made while the tool ran has no result, so try each."""
        sql = _CALL_CELL.format(column)
        return _first_not_null(profile.cell(sql, rowid, position) for profile, rowid in self._places_of(message_id))

    def _prompt(self, key: str) -> Any:
        sql = "SELECT prompt FROM system_prompts WHERE hash = ?"
        return _first_not_null(profile.cell(sql, key) for profile in self._profiles.values())


def _first_not_null(cells: Iterator[Any]) -> Any:
    return next((cell for cell in cells if cell is not None), None)
