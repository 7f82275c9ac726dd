"""A clone counts once. A profile that was copied, or synced under two names, puts one session under two origins."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from itertools import groupby
from typing import Any

from sqlalchemy import Connection, bindparam, exists, func, select

from . import tables
from .batches import chunks
from .target import wait_for

_sessions, _clones = tables.sessions.c, tables.clones.c


def mark_clones(connection: Connection, ids: Collection[str] | None = None, newcomer: str | None = None) -> None:
    """Decide anew which origin counts for some session ids, or for all. On a tie, ``newcomer`` gives way."""
    wait_for(connection, "clones")  # Two syncs at once must each see the other's sessions.
    if ids is None:
        shared = select(_sessions.id).group_by(_sessions.id).having(func.count() > 1)
        ids = {*connection.scalars(shared), *connection.scalars(select(_clones.session_id))}
    for some in chunks(sorted(ids)):
        marked = set(map(tuple, connection.execute(select(tables.clones).where(_clones.session_id.in_(some)))))
        were_clones = {row[:2] for row in marked}
        wanted = set()
        for _, group in groupby(connection.execute(_shared_sessions(some)).all(), lambda row: row.id):
            rows = sorted(
                group, key=lambda r: (_fullness(r), r[:2] not in were_clones, r.origin != newcomer), reverse=True
            )
            wanted |= set(_clones_among(connection, rows))
        if gone := [{"a": origin, "b": key} for origin, key, _ in marked - wanted]:
            stale = tables.clones.delete().where(_clones.origin == bindparam("a"), _clones.session_id == bindparam("b"))
            connection.execute(stale, gone)
        if new := [dict(zip(_clones.keys(), row, strict=True)) for row in wanted - marked]:
            connection.execute(tables.clones.insert(), new)


def _shared_sessions(ids: Sequence[str]) -> Any:
    other, segment = tables.sessions.alias(), tables.sessions.alias()
    in_conversation = segment.c.origin == _sessions.origin, segment.c.conversation_id == _sessions.conversation_id
    names = ("origin", "id", "started", "total_tokens", "last_active", "message_count", "task_cost_usd", "depth")
    latest = select(func.max(segment.c.last_active)).where(*in_conversation).scalar_subquery().label("latest")
    is_shared = exists().where(other.c.id == _sessions.id, other.c.origin != _sessions.origin)
    found = select(*(_sessions[name] for name in names), latest).where(_sessions.id.in_(ids), is_shared)
    return found.order_by(_sessions.id, _sessions.origin)


def _fullness(row: Any) -> tuple[float, ...]:
    """Of equal sessions, that one wins which has more of its family, so that conversations and tasks stay whole."""
    times = (time.timestamp() if time else 0 for time in (row.last_active, row.latest))
    return row.total_tokens or 0, *times, row.depth or 0, round(row.task_cost_usd or 0, 9)


def _clones_among(connection: Connection, fullest_first: Sequence[Any]) -> Iterator[tuple[str, str, str]]:
    counted: defaultdict[object, list[Any]] = defaultdict(list)
    for row in fullest_first:
        if fuller := next((other for other in counted[row.started] if _continues(connection, other, row)), None):
            yield row.origin, row.id, fuller.origin
        else:
            counted[row.started].append(row)


def _continues(connection: Connection, fuller: Any, lesser: Any) -> bool:
    """Whether ``fuller`` is ``lesser``, or went on from it: it has all its messages, or has undone them."""
    if all(getattr(fuller, name) == getattr(lesser, name) for name in ("total_tokens", "last_active", "message_count")):
        return True

    def read(row: Any, *columns: Any) -> Sequence[Any]:
        c = columns[0].table.c
        return connection.execute(select(*columns).where(c.origin == row.origin, c.session_id == row.id)).all()

    messages, turns = tables.messages.c, tables.turns.c
    its_own = set(read(fuller, messages.sent, messages.role))
    missing = set(read(lesser, messages.sent, messages.role)) - its_own
    if fuller.depth and not lesser.depth:  # An origin that never knew the parent takes the copies from it for messages.
        first = min((sent for sent, _ in its_own if sent), default=None)
        missing = {(sent, role) for sent, role in missing if sent and first and sent >= first}
    undone = [turn for turn in read(fuller, turns.started, turns.ended, turns.is_undone) if all(turn)]
    return all(sent and any(turn.started <= sent <= turn.ended for turn in undone) for sent, _ in missing)
