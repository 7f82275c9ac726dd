"""Listing, renaming and forgetting origins."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import Connection, Row, exists, func, or_, select

from ..errors import BadInput
from ..models import stored_tables as tables
from ..queries.portable import ascending
from .database.roles import require_all_rows
from .database.statistics import clear_statistics
from .database.target import Target, locked, wipe_file
from .privacy.removing import remove_text, sessions_losing_text
from .revisions.upgrading import existing
from .stored_sessions import other_senders, retire_last_seen, sent_by, withdraw
from .syncing.kept_lineage import settle_families

_LONGEST_ORIGIN_BYTES = 1000
_origins, _seen = tables.origins.c, tables.last_seen.c


def check_origin(origin: str) -> None:
    if not origin.strip() or not origin.isprintable():
        raise BadInput(f"{origin!r} cannot be an origin. Give a name such as 'host-1/default'.")
    if len(origin.encode()) > _LONGEST_ORIGIN_BYTES:
        raise BadInput(
            f"The origin is longer than {_LONGEST_ORIGIN_BYTES} bytes. Give a name such as 'host-1/default'."
        )


def require_origins(connection: Connection, origins: Iterable[str]) -> None:
    known = connection.scalars(select(_origins.origin).order_by(_origins.origin)).all()
    for origin in origins:
        if origin not in known:
            raise BadInput(f"The warehouse has no origin {origin!r}. It has: {', '.join(known) or 'none'}.")


def listing(connection: Connection) -> Sequence[Row[*tuple[Any, ...]]]:
    """Return a row for each origin.

    ``sessions`` counts the sessions that the origin has sent, and ``clones`` those of them that another sent first.
    """
    session = tables.sessions.c
    sent = select(func.count()).select_from(tables.last_seen).where(_seen.origin == _origins.origin)
    clones = sent.where(session.id == _seen.session_id, session.origin != _seen.origin)
    has_text = exists().where(_seen.origin == _origins.origin, session.id == _seen.session_id, session.has_text)
    found = select(
        *_origins["origin", "last_sync", "last_active", "version"],
        sent.scalar_subquery().label("sessions"),
        clones.scalar_subquery().label("clones"),
        # Text can remain after ``content`` is turned off, in sessions that Hermes has pruned.
        or_(_origins.content, has_text).label("content"),
        _origins.content.label("sends_text"),
    )
    return connection.execute(found.order_by(*ascending(_origins.origin))).all()


def count_own_sessions(connection: Connection, origin: str) -> int:
    """Count the sessions that this origin has sent and no other origin has."""
    other = tables.last_seen.alias().c
    is_shared = exists().where(other.session_id == _seen.session_id, other.origin != origin)
    return connection.scalar(select(func.count()).where(_seen.origin == origin, ~is_shared)) or 0


def forget(target: Target, origin: str) -> None:
    """Delete an origin, with the sessions and the text that no other origin has sent.

    Recorded requests to forget stay in force, because they apply to every origin.
    """
    with existing(target, doing="Forgetting") as connection:
        with locked(connection):
            require_all_rows(connection, tables.metadata.tables, "Forgetting")
            require_origins(connection, [origin])
            ids = connection.scalars(sent_by(origin)).all()
            heirs = {row["origin"] for rows in other_senders(connection, origin, ids).values() for row in rows}
            remove_text(connection, sessions_losing_text(connection, origin))
            withdraw(connection, origin, ids)
            for table in (tables.delegations, tables.prompts, tables.origins):
                connection.execute(table.delete().where(table.c.origin == origin))
            for heir in sorted(heirs):
                settle_families(connection, heir)
            clear_statistics(connection, tables.metadata.tables, "Forgetting")
        wipe_file(
            connection,
            "The origin is forgotten, but its bytes stay until `hermes-orm forget --text-before 2000-01-01` wipes them",
        )


def rename(target: Target, old: str, new: str) -> bool:
    """Rename an origin. If ``new`` already exists, merge the two origins and return True."""
    check_origin(new)
    if old == new:
        raise BadInput(f"Both names are {old!r}. Give the origin's present name, then its new one.")
    with existing(target, doing="Renaming") as connection, locked(connection):
        require_origins(connection, [old])
        both = _origins.origin.in_([old, new])
        rows = connection.execute(select(tables.origins).where(both).order_by(_origins.last_sync.nulls_first())).all()
        earlier, latest = rows[0], rows[-1]
        # A merge. For a session that both origins sent, keep only the sync state of the one that synced last.
        if earlier is not latest:
            shared = connection.scalars(sent_by(earlier.origin).intersect(sent_by(latest.origin))).all()
            retire_last_seen(connection, earlier.origin, shared, set(shared))
        prompt, other = tables.prompts.c, tables.prompts.alias().c
        in_both = prompt.origin == old, prompt.hash.in_(select(other.hash).where(other.origin == new))
        connection.execute(tables.prompts.delete().where(*in_both))
        connection.execute(tables.origins.delete().where(both))
        connection.execute(tables.origins.insert(), _merged(earlier, latest) | {"origin": new})
        for table in tables.metadata.tables.values():
            if "origin" in table.c and table is not tables.origins:
                connection.execute(table.update().where(table.c.origin == old).values(origin=new))
    return earlier is not latest


def _merged(earlier: Row[*tuple[Any, ...]], latest: Row[*tuple[Any, ...]]) -> dict[str, Any]:
    """Return the merged origin's row, which is based on that of the origin that synced last.

    If either origin had ``content``, ``redact`` or a price list, so does the result. The next sync then deletes no
    text, exposes no secret and drops no cost.
    """
    priced = latest if latest.price_list else earlier
    return latest._asdict() | {
        "last_active": max((row.last_active for row in (earlier, latest) if row.last_active), default=None),
        "content": earlier.content or latest.content,
        "redact": earlier.redact or latest.redact,
        "price_list": priced.price_list,
        "reprice": priced.reprice,
        "stamp": None,
    }
