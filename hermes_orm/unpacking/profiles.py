"""Every profile as it is now. Each has a snapshot of its own, whose rows and facts are copied when they are needed."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import URL

from ..engine.snapshot import Options, Snapshot
from ..errors import BadInput
from ..facts.filling import Filling
from ..facts.groups import GROUPS, Group
from ..models import Base, fact_tables
from ..profiles import EVERY, StrPath, absolute, find_profiles, locate, profile_name
from ..queries.strays import Soundness
from ..snapshot.stamp import stamp_of
from . import layout
from .clones import Twin, clones_of
from .identities import Held, Identities, Identity
from .one_profile import OneProfile
from .snapshot import MESSAGE_ROWS, UnpackedSnapshot
from .totals import join_families

# The rows that name no session have an origin too.
_NAMELESS = """
    INSERT OR IGNORE INTO hermes_orm_sessions (id, origin, lineage_kind, conversation_id, task_root_id, depth)
    SELECT new_id, origin, 'root', new_id, new_id, 0 FROM identities WHERE id = '' AND counts
"""
# It is told of a profile that cannot be read, and raises unless the others are to be read without it.
OnFailure = Callable[[str, Exception], None]


def _give_up(_name: str, error: Exception) -> None:
    raise error


class EveryProfile:
    """The profiles of a Hermes home, which are looked for again at each refresh."""

    name, is_one_file, is_unpacked, is_warehouse = EVERY, False, True, False

    def __init__(self, home: StrPath | None, on_failure: OnFailure = _give_up) -> None:
        self._home, self.on_failure = None if home is None else absolute(home), on_failure
        if self._home and self._home.is_file():
            raise BadInput(f"{self._home} is a file, so it has no profiles. Give a Hermes home, or no profile.")
        self.numbers: dict[str, int] = {}  # Of each profile that was ever read, in the order of their first reading.
        first = next(iter(self.files().values()))
        self.path = self._home or (first.parent if profile_name(first) == "default" else first.parents[2])
        self.url = URL.create("hermes", database=str(self.path), query={"profile": EVERY})

    def files(self) -> dict[str, Path]:
        return find_profiles(self._home) or {profile_name(file := locate(self._home)): file}

    def snapshot(self, options: Options) -> Snapshot:
        return _ProfilesSnapshot(self, options)


class _ByProfile(Identities):
    """No id repeats within a file, so a row's new id needs only its profile's number, and outlasts a refresh."""

    def __init__(self, sessions: Sequence[Held], numbers: Mapping[str, int]) -> None:
        super().__init__(sessions)
        self._numbers, self._names = numbers, list(numbers)
        self.step = 10 ** max(3, len(str(len(numbers))))

    def message(self, new_id: int) -> tuple[tuple[str, str], int]:
        own_id, number = divmod(new_id, self.step)
        return (self._names[number], ""), own_id

    def __iter__(self) -> Iterator[Identity]:
        for identity in super().__iter__():
            counted_origin, _ = self.conversations[identity.lane]
            yield identity._replace(number=self._numbers[identity.origin], lane=self._numbers[counted_origin])


class _ProfilesSnapshot(UnpackedSnapshot):
    message_text = layout.MESSAGE_TEXT

    def __init__(self, subject: EveryProfile, options: Options) -> None:
        self._subject, self._opened = subject, ExitStack()
        self._profiles: dict[str, OneProfile] = {}
        super().__init__(subject.path, options)

    def _stamp_now(self) -> str | None:
        stamps = {name: stamp_of(file) for name, file in self._subject.files().items()}
        return None if None in stamps.values() else json.dumps(stamps)

    def _groups(self) -> Mapping[str, Group]:
        of_facts = {name: Group(partial(self._copy_facts, name)) for name in GROUPS}
        return of_facts | {MESSAGE_ROWS: Group(self._copy_messages, takes_over=(layout.message_rows,))}

    def _unpack(self, options: Options) -> None:
        self.stamp = self._stamp_now()
        self.folder.before_removal(self._opened.close)
        for name, file in self._subject.files().items():
            try:
                self._profiles[name] = OneProfile(name, file, options)
            except Exception as error:
                self._subject.on_failure(name, error)
            else:
                self._opened.callback(self._profiles[name].close)
        profiles = self._profiles.values()
        snapshots = [profile.snapshot for profile in profiles]
        self.lost = []  # Each profile has warned of its own.
        self.absent = {name for snapshot in snapshots for name in snapshot.absent}
        numbers = self._subject.numbers
        for name in self._profiles:
            numbers.setdefault(name, len(numbers))
        sessions = self._without_clones([held for it in profiles for held in it.sessions()])
        self.identities = _ByProfile(sessions, numbers)
        tables = Base.metadata.tables["sessions"], Base.metadata.tables["session_model_usage"]
        self._write_main_file(
            max((snapshot.shape.version for snapshot in snapshots if snapshot.shape.version), default=None),
            lambda _database: ((table, profile.rows(table)) for table in tables for profile in profiles),
            ((profile.name, row) for profile in profiles for row in profile.delegations()),
            (key for profile in profiles for key in profile.prompt_keys()),
        )

    def _without_clones(self, sessions: Sequence[Held]) -> list[Held]:
        holders = Counter(held.id for held in sessions)
        twins: defaultdict[str, list[Twin]] = defaultdict(list)
        for name, profile in self._profiles.items():
            for twin in profile.twins({held.id for held in sessions if held.origin == name and holders[held.id] > 1}):
                twins[twin.id].append(twin)
        counted_in = {
            (clone.origin, clone.session_id): clone.counted_origin
            for group in twins.values()
            for clone in clones_of(group, lambda twin: self._profiles[twin.origin].course(twin.id))
        }
        return [held._replace(clone_of=counted_in.get((held.origin, held.id))) for held in sessions]

    def _release(self) -> None:
        self._opened.close()

    def parts(self) -> Sequence[Snapshot]:
        return [profile.snapshot for profile in self._profiles.values()]

    def soundness(self) -> dict[str, Soundness]:
        return {name: profile.soundness() for name, profile in self._profiles.items()}

    def _copy_facts(self, group: str, filling: Filling) -> None:
        tables = [table for table in fact_tables.metadata.tables.values() if table.info["group"] == group]
        self._write(filling, ((table, it.rows(table)) for table in tables for it in self._profiles.values()))
        if fact_tables.sessions in tables:
            filling.read(_NAMELESS)
            if self.identities.has_clones:
                join_families(filling)

    def _copy_messages(self, filling: Filling) -> None:
        self._write(filling, ((layout.message_rows, profile.message_rows()) for profile in self._profiles.values()))

    def _message_cell(self, column: str, message_id: int) -> Any:
        (origin, _), own_id = self.identities.message(message_id)
        return self._profiles[origin].message_cell(column, own_id)

    def _call_cell(self, column: str, message_id: int, position: int) -> Any:
        (origin, _), own_id = self.identities.message(message_id)
        return self._profiles[origin].call_cell(column, own_id, position)

    def _prompt(self, key: str) -> Any:
        found: Iterator[Any] = (profile.prompt(key) for profile in self._profiles.values())
        return next((prompt for prompt in found if prompt is not None), None)
