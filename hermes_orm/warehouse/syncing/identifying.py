"""Matches a file's sessions to stored sessions, whichever origin sent those, and gives new sessions their ids."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from functools import partial

from sqlalchemy import Connection, select, union

from ...errors import HermesError
from ...models import stored_tables as tables
from ...rules.sameness import Namesake, is_same_moment, is_same_session
from ..converting import short_id
from ..database.batches import chunks, insert, read
from ..database.roles import is_restricted, taken_keys
from ..stored_rows import ID_STEP, Cells, row_of

_seen = tables.last_seen.c


class Identities:
    """Maps the ids of the file's sessions, which are the keys of ``found``, to their ids in the warehouse.

    ``last_seen`` has this origin's row of ``hermes_last_seen`` for each session, by its id in the warehouse.
    ``first_sent`` lists the sessions that this origin has not sent before. The constructor inserts their rows.
    """

    def __init__(self, connection: Connection, origin: str, found: Mapping[str, Namesake]) -> None:
        self._connection, self._origin = connection, origin
        if is_restricted(connection, tables.sessions.name):
            # An upgrade can have merged a session into one that this role cannot see.
            visible = union(*(select(table.c.id) for table in tables.SESSIONS))
            connection.execute(
                tables.last_seen.delete().where(_seen.origin == origin, _seen.session_id.not_in(visible))
            )
        self.last_seen = self._read_own()
        # If two stored sessions have one id in Hermes, take the one with the file's start, or else the later one.
        self._ids = {row["hermes_id"]: key for key, row in self.last_seen.items()}
        self._ids |= {
            row["hermes_id"]: key
            for key, row in self.last_seen.items()
            if row["hermes_id"] in found and is_same_moment(row.get("began_at"), found[row["hermes_id"]].started)
        }
        self._identify({key: session for key, session in found.items() if not self._is_as_last_seen(key, session)})
        self.first_sent = [self._ids[key] for key in found if self._ids[key] not in self.last_seen]
        if self.first_sent:
            self._add_rows(found)

    def id_of(self, hermes_id: str) -> str:
        """A session's id in the warehouse. This works too for one that the file only names, as a deleted parent."""
        return self._ids.get(hermes_id, hermes_id)

    def _read_own(self) -> dict[str, Cells]:
        own = select(tables.last_seen).where(_seen.origin == self._origin).order_by(_seen.number)
        return {row["session_id"]: row for row in read(self._connection, own)}

    def _is_as_last_seen(self, key: str, session: Namesake) -> bool:
        if key not in self._ids:
            return False
        return session.started is None or is_same_moment(
            self.last_seen[self._ids[key]].get("began_at"), session.started
        )

    def _identify(self, found: Mapping[str, Namesake]) -> None:
        """Give each session its id in the warehouse, by the first of these that applies.

        1. A stored session has the same id in Hermes and the same start.
        2. This origin has sent that id before, so Hermes has made the session anew.
        3. Another origin has sent that id, and one of the two sessions is the other made anew.
        4. It is new. It keeps Hermes' id if that is free, and otherwise gets ``ID@ORIGIN``.
        """
        namesakes = self._namesakes(list(found))
        new = []
        for key, session in found.items():
            others = namesakes.get(key, ())
            same = (stored for stored, other in others if is_same_moment(session.started, other.started))
            related = (stored for stored, other in others if is_same_session(session, other))
            stored = next(same, None)
            stored = self._ids.get(key) if stored is None else stored
            stored = next(related, None) if stored is None else stored
            if stored is None:
                new.append(key)
            else:
                self._ids[key] = stored
        wanted = {key: key for key in new}
        while wanted:
            taken = self._taken(list(wanted.values())) | set(self._ids.values())
            self._ids |= {key: name for key, name in wanted.items() if name not in taken}
            wanted = {key: short_id(f"{name}@{self._origin}") for key, name in wanted.items() if name in taken}

    def _namesakes(self, keys: Sequence[str]) -> dict[str, list[tuple[str, Namesake]]]:
        """For each id in Hermes, list the stored sessions that have it, once for every start that they have had."""
        found: defaultdict[str, list[tuple[str, Namesake]]] = defaultdict(list)
        session = tables.sessions.c
        starts = select(_seen.hermes_id, _seen.session_id, _seen.began_at, session.began_at)
        starts = starts.outerjoin(tables.sessions, session.id == _seen.session_id).order_by(_seen.number)
        for some in chunks(keys):
            for key, stored, *began in self._connection.execute(starts.where(_seen.hermes_id.in_(some))):
                times = partial(self._message_times, stored)
                found[key] += [(stored, Namesake(start, times)) for start in {*began} - {None} or [None]]
        return found

    def _message_times(self, session_id: str) -> Collection[float]:
        c = tables.messages.c
        said = select(c.timestamp).where(c.session_id == session_id, c.timestamp.is_not(None))
        return self._connection.scalars(said).all()

    def _taken(self, ids: Sequence[str]) -> set[str]:
        asked = ((table.c.id, some) for table in tables.SESSIONS for some in chunks(ids))
        return {key for column, some in asked for key in taken_keys(self._connection, column, some, self._origin)}

    def _add_rows(self, found: Mapping[str, Namesake]) -> None:
        rows = [
            row_of(origin=self._origin, session_id=self._ids[key], hermes_id=key, began_at=session.started)
            for key, session in found.items()
            if self._ids[key] not in self.last_seen
        ]
        insert(self._connection, tables.last_seen, rows)
        self.last_seen = self._read_own()
        if max(row["number"] for row in self.last_seen.values()) >= ID_STEP:
            raise HermesError(f"The warehouse is full: it takes {ID_STEP:,} sessions. Sync into a new one.")
