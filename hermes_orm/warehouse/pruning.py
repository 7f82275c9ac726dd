"""Pruning changes no count. Once Hermes has deleted a session, its relatives' copies look like originals.

So, of the rows that were there at the last sync, only those that counted then go on counting.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from sqlalchemy import Table

from . import tables
from .reading import Reader, Record
from .tables import NAMED, Details

# For each table, the columns that hold a row's message and its time.
_PLACES = {
    tables.messages: ("id", "sent"),
    tables.openings: ("id", "sent"),
    tables.calls: ("message_id", "called"),
    tables.turns: ("message_id", "started"),
}


def without_old_copies(details: Details, before: Record, stored: Callable[[Table], list[Any]], reader: Reader) -> None:
    """Correct ``details`` by what the warehouse holds of the same session, whose record there is ``before``."""
    now = {table: [NAMED[table]._make(row) for row in details[table]] for table in _PLACES}
    messages = sorted(now[tables.messages] + now[tables.openings], key=lambda row: row.id or 0)
    last_id = before["last_message_id"]
    # A rewrite gives every row a new id, and revision 1 kept no highest id. Times then have to tell old from new.
    is_rewritten = last_id is not None and all((row.id or 0) > last_id for row in messages)

    def place(table: Table, row: Any) -> tuple[object, object]:
        return getattr(row, _PLACES[table][is_rewritten]), getattr(row, "position", getattr(row, "role", None))

    def is_new(table: Table, row: Any) -> bool:
        message_id, time = (getattr(row, name) for name in _PLACES[table])
        if last_id is None or is_rewritten:
            return bool(time and time > (before["last_active"] or ""))
        return bool((message_id or 0) > last_id)

    openings = set(now[tables.openings])
    for table in _PLACES:
        known = {place(table, row): row for row in stored(table)}
        if table is tables.turns and last_id is None:  # Revision 1 kept no turns. One counts if its request does.
            requests = {row[0] for row in details[tables.messages]}
            known |= {place(table, row): row for row in now[table] if row.message_id in requests}
        rows = []
        # Without its parent, a branch's opening looks like messages of its own.
        for row in messages if table in (tables.messages, tables.openings) else now[table]:
            if (earlier := known.get(place(table, row))) is not None:
                rows.append(row if is_rewritten else _with_what_was_lost(table, row, earlier, reader))
            elif is_new(table, row) and (row in openings) == (table is tables.openings):
                rows.append(row)
        details[table] = list(map(tuple, rows))


def _with_what_was_lost(table: Table, row: Any, earlier: Any, reader: Reader) -> Any:
    """A call's result, or the start or the rest of a turn, can have stood in the session that is gone."""
    if table is tables.calls:
        if row.result_message_id is None and earlier.result_message_id is not None:
            return reader.with_content(table, earlier._replace(is_undone=row.is_undone, arguments=row.arguments))
        duration = row.duration if earlier.duration is None else earlier.duration
        return row._replace(turn_id=earlier.turn_id or row.turn_id, duration=duration)
    if table is tables.turns and (earlier.ended or "") > (row.ended or ""):
        return earlier._replace(is_undone=row.is_undone)
    return row._replace(author=earlier.author or row.author)
