"""Listing, renaming, merging and forgetting origins."""

from __future__ import annotations

import secrets
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, Connection, Select, Table, exists, func, or_, select

from ..errors import BadInput
from ..queries.portable import ascending
from ..queries.strays import Soundness
from . import tables
from .clones import Twin, mark_clones, stored_twins
from .lineage import add_up_task_costs
from .privacy import TEXT
from .statistics import clear_statistics
from .storing import delete_sessions, delete_unused_prompts
from .syncing import check_origin
from .target import Target, connected, locked, wait_for

_origins = tables.origins.c


def listing() -> Select[*tuple[Any, ...]]:
    def count(table: Any, label: str) -> Any:
        return select(func.count()).where(table.c.origin == _origins.origin).scalar_subquery().label(label)

    counts = count(tables.sessions, "sessions"), count(tables.clones, "clones")
    content = or_(_origins.content, *map(_holds_text, TEXT)).label("content")  # A pruned session keeps its text.
    shown = _origins.origin, _origins.last_sync, _origins.last_active, _origins.version, *counts, content
    return select(*shown).order_by(*ascending(_origins.origin))


def _holds_text(table: Table) -> ColumnElement[bool]:
    has_text = or_(*(table.c[name].is_not(None) for name in TEXT[table]))
    return exists().where(table.c.origin == _origins.origin, has_text)


def soundness(origins: Iterable[Any]) -> dict[str, Soundness]:
    """That of each row of ``hermes_origins``, as of its last sync."""
    return {row.origin: Soundness(*(getattr(row, name) for name in Soundness._fields)) for row in origins}


def require_origin(connection: Connection, origin: str) -> None:
    known = connection.scalars(select(_origins.origin).order_by(_origins.origin)).all()
    if origin not in known:
        raise BadInput(f"The warehouse has no origin {origin!r}. It has: {', '.join(known) or 'none'}.")


def diverged(connection: Connection, old: str, new: str) -> int:
    """Count the sessions that both origins have, and of which a merge would lose one side's own continuation."""
    ours, theirs, clones = tables.sessions.alias(), tables.sessions.alias(), tables.clones.c
    is_clone = select(clones.origin).where(clones.origin.in_([old, new]), clones.session_id == ours.c.id).exists()
    twins = ours.c.origin == old, theirs.c.origin == new, ours.c.id == theirs.c.id, ours.c.started == theirs.c.started
    return connection.scalar(select(func.count()).where(*twins, ~is_clone)) or 0


def losing_text(connection: Connection, old: str, new: str) -> int:
    """Count the sessions that both origins have, and of which only the side that gives way in a merge has text."""
    c, lesser = tables.sessions.c, _lesser_twins(connection, old, new)
    with_text = {name: set(connection.scalars(select(c.id).where(c.origin == name, c.has_text))) for name in lesser}
    return sum(len((with_text[one] - with_text[other]) & {*lesser[one]}) for one, other in ((old, new), (new, old)))


def forget(target: Target, origin: str) -> None:
    with connected(target, doing="Forgetting") as connection, locked(connection, f"origin {origin}"):
        require_origin(connection, origin)
        wait_for(connection, "clones")
        # The requests in ``tables.forgotten`` stay, since they hold for every origin.
        for table in (tables.sessions, *tables.DETAILS, tables.prompts, tables.clones, tables.origins):
            connection.execute(table.delete().where(table.c.origin == origin))
        mark_clones(connection)
        clear_statistics(connection, tables.sessions.metadata.tables, "Forgetting")


def rename(target: Target, old: str, new: str) -> bool:
    """Return whether ``new`` was there already. Then the two are merged, and of a shared session the fuller stays."""
    check_origin(new)
    if old == new:
        raise BadInput(f"Both names are {old!r}. Give the origin's present name, then its new one.")
    with connected(target, doing="Renaming") as connection, locked(connection, f"origin {old}", f"origin {new}"):
        require_origin(connection, old)
        wait_for(connection, "clones")
        for origin, keys in _lesser_twins(connection, old, new).items():
            delete_sessions(connection, origin, keys)
        both = _origins.origin.in_([old, new])
        rows = connection.execute(select(tables.origins).where(both).order_by(_origins.last_sync.nulls_first())).all()
        last_active = max((row.last_active for row in rows if row.last_active), default=None)
        connection.execute(tables.origins.delete().where(both))
        renewed = {"origin": new, "last_active": last_active, "stamp": None, "change": secrets.token_hex(16)}
        connection.execute(tables.origins.insert(), rows[-1]._asdict() | renewed)
        prompt, other = tables.prompts.c, tables.prompts.alias().c
        in_both = prompt.origin == old, prompt.hash.in_(select(other.hash).where(other.origin == new))
        connection.execute(tables.prompts.delete().where(*in_both))
        connection.execute(tables.clones.delete().where(tables.clones.c.origin == old))
        for table in (tables.sessions, tables.prompts, *tables.DETAILS):
            connection.execute(table.update().where(table.c.origin == old).values(origin=new))
        delete_unused_prompts(connection, new)
        add_up_task_costs(connection, new)
        mark_clones(connection)
    return len(rows) > 1


def _lesser_twins(connection: Connection, old: str, new: str) -> dict[str, list[str]]:
    """For each of the two origins, its sessions that give way to the other's in a merge."""

    def twins(origin: str) -> dict[str, Twin]:
        found = connection.execute(stored_twins().where(tables.sessions.c.origin == origin))
        return {twin.id: twin for twin in map(Twin._make, found)}

    ours, theirs, clones = twins(old), twins(new), tables.clones.c
    gave_way = select(clones.session_id).where(clones.origin == new, clones.counted_origin == old)
    counts_in_old = set(connection.scalars(gave_way))
    took_over = select(clones.session_id).where(clones.origin == old, clones.counted_origin == new)
    known_clones = counts_in_old | set(connection.scalars(took_over))
    lesser: dict[str, list[str]] = {old: [], new: []}
    for key in sorted(ours.keys() & theirs.keys()):
        if key not in known_clones and len({ours[key].started, theirs[key].started} - {None}) > 1:
            raise BadInput(
                f"{old!r} and {new!r} each have a different session {key!r}, so they are not one profile. "
                "Choose another name."
            )
        lesser[new if key in counts_in_old or ours[key].fullness > theirs[key].fullness else old].append(key)
    return lesser
