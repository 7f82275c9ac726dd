"""What the snapshots of every profile and of a warehouse have in common."""

from __future__ import annotations

import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import UTC, datetime
from functools import lru_cache, partial
from typing import Any

from sqlalchemy import Table

from ..engine.snapshot import Options, Snapshot, require_folder, writing
from ..facts.filling import Filling
from ..facts.groups import Facts, Group
from ..facts.sqlite_files import connect_to_write
from ..models import Base
from ..queries.strays import Soundness
from ..schema import indexes
from ..schema.shape import read_shape
from ..snapshot.folder import folder_for
from ..snapshot.verify import explained
from . import layout
from .identities import Identities
from .renumbering import OriginRows, Renumbering, write_down

MESSAGE_ROWS = "message_rows"  # The group that holds the rows of ``messages``.
DELEGATIONS = Base.metadata.tables["async_delegations"]
# Not the label or the column "messages", which only counts them.
_NAMES_MESSAGES = re.compile(
    r"(?<!AS )(?<!\w\.)\bmessages\b|\b(main|temp)\.messages\b|\bhermes_messages\b", re.IGNORECASE
)


class _Facts(Facts):
    def groups_named(self, statement: str) -> frozenset[str]:
        found = super().groups_named(statement)
        return found | {MESSAGE_ROWS} if _names_messages(statement) else found


@lru_cache(maxsize=256)
def _names_messages(statement: str) -> bool:
    return bool(_NAMES_MESSAGES.search(statement))


class UnpackedSnapshot(Snapshot):
    """One instant of several origins. A subclass says where their rows are."""

    view_names = layout.VIEW_NAMES
    had_search_twice = False
    identities: Identities
    message_text: tuple[str, ...]  # The columns of ``layout.MESSAGE_TEXT`` that it can give.

    def _groups(self) -> Mapping[str, Group]:
        raise NotImplementedError

    def _unpack(self, options: Options) -> None:
        """Set ``identities``, ``message_text``, ``stamp``, ``lost`` and ``absent``, and call ``_write_main_file``."""
        raise NotImplementedError

    def _message_cell(self, column: str, message_id: int) -> Any:
        raise NotImplementedError

    def _call_cell(self, column: str, message_id: int, position: int) -> Any:
        raise NotImplementedError

    def _prompt(self, key: str) -> Any:
        raise NotImplementedError

    def soundness(self) -> dict[str, Soundness]:
        """That of each origin, by its name."""
        raise NotImplementedError

    def _take(self, options: Options) -> None:
        self.folder = folder_for(None, options.place)
        try:
            self.file, self.taken = self.folder.path / "copy.db", datetime.now(UTC)
            self._identities_file = self.file.with_suffix(".identities")
            self.require_open = partial(require_folder, self.source, self.folder)
            # A fork takes locks of one kind oldest first. So this one, inside which profiles fill theirs, comes first.
            self.facts = _Facts(self.file, options.pricing, self.require_open, cached=False, groups=self._groups())
            with explained(self.source, self.file):
                self._unpack(options)
        except BaseException:
            self.folder.remove()
            raise

    def _functions(self) -> dict[str, Callable[..., Any]]:
        # SQLite hides its functions from the garbage collector, so they must not keep this snapshot alive.
        own = weakref.proxy(self)
        cached = lru_cache(maxsize=4)  # A statement can ask for the same cell several times.
        return super()._functions() | {
            "hermes_kept_message": cached(partial(type(self)._message_cell, own)),
            "hermes_kept_call": cached(partial(type(self)._call_cell, own)),
            "hermes_kept_prompt": cached(partial(type(self)._prompt, own)),
        }

    def _temporary_views(self) -> Sequence[str]:
        return layout.temporary_views(self.message_text)

    def _write_main_file(
        self,
        version: int | None,
        of_sessions: Callable[[sqlite3.Connection], Iterable[tuple[Table, OriginRows]]],
        delegations: Iterable[tuple[str, dict[str, Any]]],
        prompt_keys: Iterable[str],
    ) -> None:
        write_down(self.identities, self._identities_file)
        self.reflected = layout.hermes_tables()
        with writing(self.file) as connection:
            layout.create(connection, self.reflected)
            indexes.add_ours(connection, trust_hermes=True)
            self.shape = replace(read_shape(connection), version=version)
        with closing(connect_to_write(self.file)) as database:
            database.execute("BEGIN")
            renumbering = Renumbering(database, self.identities, self._identities_file)
            for table, rows in of_sessions(database):
                renumbering.write(table, rows)
            for row in _each_once(delegations, renumbering):
                slots = ", ".join(f":{name}" for name in row)
                database.execute(f"INSERT INTO {DELEGATIONS.name} ({', '.join(row)}) VALUES ({slots})", row)
            database.executemany("INSERT OR IGNORE INTO system_prompts (hash) VALUES (?)", zip(prompt_keys))
            database.commit()

    def _write(self, filling: Filling, parts: Iterable[tuple[Table, OriginRows]]) -> None:
        renumbering = Renumbering(filling.connection, self.identities, self._identities_file)
        for table, rows in parts:
            self.require_open()
            renumbering.write(table, rows)


def _each_once(delegations: Iterable[tuple[str, dict[str, Any]]], renumbering: Renumbering) -> list[dict[str, Any]]:
    """Hermes drops a delegation within days, so even a clone's counts if no other origin has it."""
    latest: dict[object, dict[object, tuple[str, dict[str, Any]]]] = {}
    for origin, row in sorted(delegations, key=lambda found: str(found[1]["updated_at"] or "")):
        latest.setdefault(row["delegation_id"], {})[row["dispatched_at"]] = origin, row
    return [
        row
        | {"parent_session_id": renumbering.session_id(origin, row["parent_session_id"])}
        | ({"delegation_id": f"{key}@{origin}"} if len(namesakes) > 1 and key is not None else {})
        for key, namesakes in latest.items()
        for origin, row in namesakes.values()
    ]
