"""A sync: adds what has changed in a profile, in one transaction."""

from __future__ import annotations

import json
import logging
import secrets
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Literal

from sqlalchemy import Connection, func, select

from ..database import HermesDB
from ..engine.dialect import store_of
from ..errors import BadInput
from ..prices import Prices
from ..queries.strays import soundness_of
from ..schema.pad import absent
from ..snapshot.stamp import stamp_of
from . import tables
from .archive import salt
from .choices import Asked, Choices, asked_of, choose
from .clones import mark_clones
from .fitting import short_id
from .forgotten import Censor
from .lineage import add_up_task_costs, keep_lineage
from .reading import Reader
from .sending import SYNC_DIGEST, Sender
from .storing import Storage, delete_sessions, delete_unused_prompts
from .target import Target, connected, locked
from .updating import Terms
from .upgrading import upgrade

_LONGEST_ORIGIN_BYTES = 1000
_origins = tables.origins.c
_log = logging.getLogger("hermes_orm")


@dataclass(frozen=True)
class SyncResult:
    """How many sessions a sync added, updated and removed, and how many it kept because the file's were older."""

    added: int
    updated: int
    removed: int
    kept: int = 0


def sync(
    db: HermesDB,
    target: Target = None,
    *,
    origin: str,
    content: bool | None = None,
    mirror: bool = False,
    redact: bool | None = None,
    prices: Prices | Literal[False] | None = None,
    reprice: bool | None = None,
) -> SyncResult:
    """Bring a warehouse up to date with one profile, in one transaction, sending only the sessions that changed.

    Without a ``target`` it is the archive. ``origin`` names this profile on this host, and must be the same each
    time. Message text, titles, arguments and results go only with ``content``, and with ``redact`` lose their
    secrets. ``prices`` and ``reprice`` are by default those that ``db`` was opened with. The warehouse remembers all
    four for the origin: None leaves one as it was, and False turns it off. Sessions that Hermes no longer has stay,
    unless ``mirror``.
    """
    asked = asked_of(db, content, redact, prices, reprice)
    return sync_profile(db, target, origin=origin, asked=asked, mirror=mirror, check=True)


def sync_profile(db: HermesDB, target: Target, *, origin: str, asked: Asked, mirror: bool, check: bool) -> SyncResult:
    """``check`` first reads a SQLite warehouse whole, for damage. The command does that once for all profiles."""
    check_origin(origin)
    if store_of(db.engine).subject.is_unpacked:
        raise BadInput("A sync sends one profile under one origin. Open each of find_profiles() by itself for it.")
    with db.engine.connect() as source, connected(target, db.path, check=check) as warehouse:
        upgrade(warehouse)
        return send(source, warehouse, origin, asked, mirror=mirror)


def check_origin(origin: str) -> None:
    if not origin.strip() or not origin.isprintable():
        raise BadInput(f"{origin!r} cannot be an origin. Give a name such as 'host-1/default'.")
    if len(origin.encode()) > _LONGEST_ORIGIN_BYTES:
        raise BadInput(
            f"The origin is longer than {_LONGEST_ORIGIN_BYTES} bytes. Give a name such as 'host-1/default'."
        )


def is_up_to_date(file: Path, target: Target, origin: str, asked: Asked, *, mirror: bool) -> bool:
    """Whether it shows without a snapshot that a sync would change nothing. Then it counts as done."""
    check_origin(origin)
    with connected(target, file, check=False) as warehouse:
        upgrade(warehouse)
        with locked(warehouse, f"origin {origin}"):
            stamp = _stamp(stamp_of(file.resolve()), choose(warehouse, tables.origins, origin, asked), mirror=mirror)
            if stamp is None:
                return False
            same = tables.origins.update().where(_origins.origin == origin, _origins.stamp == stamp)
            return warehouse.execute(same.values(last_sync=datetime.now(UTC))).rowcount == 1


def _stamp(of_file: str | None, choices: Choices, *, mirror: bool) -> str | None:
    return of_file and json.dumps([SYNC_DIGEST, *choices.key, mirror, of_file])


def send(source: Connection, warehouse: Connection, origin: str, asked: Asked, *, mirror: bool) -> SyncResult:
    with locked(warehouse, f"origin {origin}"):
        choices = choose(warehouse, tables.origins, origin, asked)
        reader = Reader(source, content=choices.content, redacted=choices.redact, salt=salt())
        reader.refuse_lost_columns()
        soundness = soundness_of(source, has_lost_columns=bool(reader.snapshot.lost))
        terms = Terms(reader.fitting, choices.pricing, mirror, reader.snapshot.taken.timestamp(), reader.highest_id())
        storage = Storage(warehouse, origin)
        stored = storage.outlines()
        spelling = str if warehouse.dialect.name == "sqlite" else partial(short_id, stored=stored)
        listing = reader.sessions(spelling)
        found = {session.id: session for session in listing.by_key.values()}
        earlier = select(_origins.content, _origins.redact, _origins.change).where(_origins.origin == origin)
        had_text, was_redacted, change = warehouse.execute(earlier).first() or (False, False, None)
        if not mirror:
            keep_lineage(found, stored)
        censor = Censor.read(warehouse, origin, map(listing.row, found.values()))
        removed = sorted(stored.keys() - found.keys()) if mirror else []
        delete_sessions(warehouse, origin, removed)
        sender = Sender(reader, storage, listing, stored, terms, censor)
        sender.send_sessions()
        sent, kept = sender.changed, len(sender.kept)
        if sender.send_delegations(list(reader.delegations(spelling))) or sent or removed or change is None:
            change = secrets.token_hex(8)
        if sent or removed:
            delete_unused_prompts(warehouse, origin)
            add_up_task_costs(warehouse, origin)
            outlines = stored | {key: session.outline for key, session in found.items()}
            task_of = {key: row.get("task_root_id", key) for key, row in outlines.items()}
            tasks = {task_of[key] for key in (*sent, *removed)}
            mark_clones(warehouse, {key for key, task in task_of.items() if task in tasks}, origin)
        stamp = None if kept else _stamp(reader.snapshot.stamp, choices, mirror=mirror)
        _note_sync(warehouse, origin, reader, stamp=stamp, change=change, **choices.cells, **soundness._asdict())
    if kept:
        advice = "as after restoring a backup. The warehouse keeps what it had, and adds what they do from now on."
        _log.warning("Origin %r: the file is older than the last sync for %d of its sessions, %s", origin, kept, advice)
    if had_text:
        not_sent = set() if mirror else sender.kept | (stored.keys() - found.keys())
        untouched = len({key for key in not_sent if stored[key].get("has_text")} | sender.with_old_text)
        _warn_about_text(origin, reader, untouched, was_redacted=was_redacted)
    updated = len((stored.keys() & sent & found.keys()) - sender.kept)
    return SyncResult(len(sent - stored.keys()), updated, len(removed), kept)


def _warn_about_text(origin: str, reader: Reader, untouched: int, *, was_redacted: bool) -> None:
    """For an origin that had text, of whose stored sessions this sync did not send ``untouched``."""
    if untouched and (not reader.content or (reader.redacted and not was_redacted)):
        warning = "Origin %r: %d sessions that Hermes cannot send again keep their text as it was. %s"
        _log.warning(warning, origin, untouched, "`hermes-orm forget --text-before TIME` removes it.")


def _note_sync(warehouse: Connection, origin: str, reader: Reader, **cells: object) -> None:
    last_active = select(func.max(tables.sessions.c.last_active)).where(tables.sessions.c.origin == origin)
    snapshot = reader.snapshot
    row = tables.origins.insert().values(
        origin=origin,
        last_sync=datetime.now(UTC),
        last_active=warehouse.scalar(last_active),
        version=snapshot.shape.version,
        absent_columns=json.dumps([f"{column.table.name}.{column.name}" for column in absent(snapshot.reflected)]),
        **cells,
    )
    warehouse.execute(tables.origins.delete().where(_origins.origin == origin))
    warehouse.execute(row)
