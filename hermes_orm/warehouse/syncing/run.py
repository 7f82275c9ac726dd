"""``sync``: its arguments, its transaction and its steps."""

from __future__ import annotations

import json
import logging
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Protocol

from sqlalchemy import Connection, Engine, func, select
from sqlalchemy.exc import DBAPIError

from ...engine.dialect import HermesDialect, store_of
from ...errors import BadInput
from ...models import stored_tables as tables
from ...prices import Prices, load_prices
from ...queries.strays import data_quality_of
from ...rules.unix_times import to_datetime
from ...schema.pad import absent_columns
from ...snapshot.stamp import stamp_of
from ..choices import Choices, RequestedChoices, choose
from ..converting import id_as_text
from ..database.archive import salt
from ..database.target import Target, connected, locked, wipe_file
from ..origins import check_origin
from ..privacy.censor import Censor
from ..privacy.redacting import redact_stored
from ..revisions.upgrading import upgrade
from ..stored_rows import only
from ..stored_sessions import delete_unused_prompts, other_senders, relatives, sent_by, withdraw
from .delegations import send_delegations
from .identifying import Identities
from .kept_lineage import OUTLINE, keep_lineage, settle_families
from .listing import IdOf
from .sending import SYNC_DIGEST, Transfer
from .snapshot_reader import SnapshotReader

_POSTGRESQL_CLASHES = ("23505", "40P01")  # The codes for a duplicate key and for a deadlock.
_origins = tables.origins.c
_log = logging.getLogger("hermes_orm")


class OpenDatabase(Protocol):
    """What ``hermes_orm.open`` returns."""

    @property
    def engine(self) -> Engine: ...


@dataclass(frozen=True)
class SyncResult:
    """How many sessions a sync added, updated and removed, and how many it kept because the file had older ones."""

    added: int
    updated: int
    removed: int
    kept: int = 0


def sync(
    db: OpenDatabase,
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

    Without a ``target`` it is the archive. ``origin`` names this profile on this host. Message text, titles, arguments
    and results go only with ``content``, and with ``redact`` lose their secrets. ``prices`` and ``reprice`` are by
    default those that ``db`` was opened with. The warehouse remembers all four for the origin: None leaves one as it
    was, and False turns it off. Sessions that Hermes no longer has stay, unless ``mirror``.
    """
    _require_one_profile(db)
    listed = prices if prices is None or prices is False else load_prices(prices)
    if prices is None and (pricing := store_of(db.engine).pricing):
        listed, reprice = pricing.prices, (pricing.reprice or None) if reprice is None else reprice
    return sync_profile(
        db, target, origin=origin, asked=RequestedChoices(content, redact, listed, reprice), mirror=mirror, check=True
    )


def _require_one_profile(db: OpenDatabase) -> None:
    if not isinstance(db.engine.dialect, HermesDialect) or not store_of(db.engine).subject.is_one_file:
        raise BadInput("A sync sends one profile under one origin. Open each of find_profiles() by itself for it.")


def sync_profile(
    db: OpenDatabase, target: Target, *, origin: str, asked: RequestedChoices, mirror: bool, check: bool
) -> SyncResult:
    """Do the work of ``sync``. ``check`` first scans a SQLite warehouse for damage, which the command does once."""
    check_origin(origin)
    _require_one_profile(db)
    with db.engine.connect() as source, connected(target, store_of(db.engine).source, check=check) as warehouse:
        upgrade(warehouse)
        try:
            # Origins can sync at the same time. A mirror runs alone, or it could delete what another is about to send.
            with locked(warehouse) if mirror else locked(warehouse, f"origin {origin}"):
                result, has_removed_text = _send(source, warehouse, origin, asked, mirror=mirror)
        except DBAPIError as error:  # Another origin sent the same session at the same time. Retry under the full lock.
            if getattr(error.orig, "sqlstate", getattr(error.orig, "pgcode", None)) not in _POSTGRESQL_CLASHES:
                raise
            with locked(warehouse):
                result, has_removed_text = _send(source, warehouse, origin, asked, mirror=mirror)
        if has_removed_text:
            wipe_file(warehouse, "The sync is done, but the text that it removed is still in the file's free space")
    if result.kept:
        _log.warning(
            "Origin %r: the file is older than the last sync for %d of its sessions, as after restoring a backup. "
            "The warehouse keeps what it had, and adds what they do from now on.",
            origin,
            result.kept,
        )
    return result


def is_up_to_date(file: Path, target: Target, origin: str, asked: RequestedChoices, *, mirror: bool) -> bool:
    """Whether the file and the choices are those of the last sync. If so, record a sync without taking a snapshot."""
    check_origin(origin)
    with connected(target, file, check=False) as warehouse:
        upgrade(warehouse)
        with locked(warehouse, f"origin {origin}"):
            stamp = _stamp(stamp_of(file.resolve()), choose(warehouse, origin, asked), mirror=mirror)
            if stamp is None:
                return False
            same = tables.origins.update().where(_origins.origin == origin, _origins.stamp == stamp)
            return warehouse.execute(same.values(last_sync=datetime.now(UTC))).rowcount == 1


def _stamp(of_file: str | None, choices: Choices, *, mirror: bool) -> str | None:
    return of_file and json.dumps([SYNC_DIGEST, *choices.key, mirror, of_file])


def _identify(warehouse: Connection, origin: str, reader: SnapshotReader) -> tuple[Identities, IdOf]:
    identities = Identities(warehouse, origin, {id_as_text(key): it for key, it in reader.starts().items()})
    return identities, lambda key: identities.id_of(id_as_text(key))


def _send(
    source: Connection, warehouse: Connection, origin: str, asked: RequestedChoices, *, mirror: bool
) -> tuple[SyncResult, bool]:
    """Return the result, and whether stored text was removed or redacted."""
    choices = choose(warehouse, origin, asked)
    reader = SnapshotReader(source, content=choices.content, salt=f"{salt()} {choices.redact}")
    reader.refuse_lost_columns()
    identities, id_of = _identify(warehouse, origin, reader)
    listing = reader.sessions(id_of)
    found = listing.by_id
    removed = withdraw(warehouse, origin, sorted(identities.last_seen.keys() - found.keys())) if mirror else []
    branched_from = [parent for key in identities.first_sent if (parent := found[key].branched_from)]
    outlines = relatives(warehouse, origin, OUTLINE, also=branched_from)
    # A mirror takes the file's lineage, except for the sessions that another origin has sent too.
    keep_lineage(found, only(outlines, other_senders(warehouse, origin, list(outlines))) if mirror else outlines)
    sent = (listing.row(it) | {"hermes_id": identities.last_seen[key]["hermes_id"]} for key, it in found.items())
    censor = Censor.for_sync(warehouse, origin, sent)

    transfer = Transfer(warehouse, origin, choices, mirror, reader, listing, outlines, identities.last_seen, censor)
    transfer.send_sessions()
    send_delegations(warehouse, origin, choices, list(reader.delegations(id_of)), censor, mirror=mirror)
    if transfer.changed or removed:
        delete_unused_prompts(warehouse, transfer.first_origins)
        settle_families(warehouse, origin)
    has_redacted = choices.redact and redact_stored(warehouse, origin)
    has_removed_text = (
        has_redacted or choices.begins_redacting or (not choices.content and transfer.storage.has_removed_text)
    )

    if choices.ends_content:
        _tell_of_remaining_text(warehouse, origin)
    if choices.lacks_text_by_omission:
        _log.warning("The new origin %r sends no text, unlike another. For text, sync with --content.", origin)

    stamp = None if transfer.kept else _stamp(reader.snapshot.stamp, choices, mirror=mirror)
    data_quality = data_quality_of(source, has_lost_columns=bool(reader.snapshot.lost))
    _note_sync(warehouse, origin, reader, stamp=stamp, **choices.cells, **data_quality._asdict())
    updated = (transfer.changed & found.keys()) - transfer.kept - set(identities.first_sent)
    return SyncResult(len(identities.first_sent), len(updated), len(removed), len(transfer.kept)), has_removed_text


def _tell_of_remaining_text(warehouse: Connection, origin: str) -> None:
    session = tables.sessions.c
    if count := warehouse.scalar(select(func.count()).where(session.id.in_(sent_by(origin)), session.has_text)):
        _log.warning(
            "Origin %r: %d of its sessions keep text that Hermes cannot send again, or that another origin keeps. "
            "`hermes-orm forget --text-before TIME` removes it for good.",
            origin,
            count,
        )


def _note_sync(warehouse: Connection, origin: str, reader: SnapshotReader, **cells: object) -> None:
    session, snapshot = tables.sessions.c, reader.snapshot
    row = tables.origins.insert().values(
        origin=origin,
        last_sync=datetime.now(UTC),
        last_active=to_datetime(
            warehouse.scalar(select(func.max(session.last_active_at)).where(session.id.in_(sent_by(origin))))
        ),
        version=snapshot.shape.version,
        absent_columns=json.dumps(
            [f"{column.table.name}.{column.name}" for column in absent_columns(snapshot.reflected)]
        ),
        **cells,
    )
    warehouse.execute(tables.origins.delete().where(_origins.origin == origin))
    warehouse.execute(row)
