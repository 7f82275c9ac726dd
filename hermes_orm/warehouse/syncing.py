"""A sync: replaces the sessions that changed, in one transaction."""

from __future__ import annotations

import hashlib
import json
import logging
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from sqlalchemy import Connection, func, select

from ..database import HermesDB
from ..decoding.spend import COUNTERS, TOKENS, Spend
from ..dialect import store_of
from ..errors import BadInput
from ..facts.pricing import Pricing
from ..queries._strays import spend_strays
from ..snapshot.stamp import stamp_of
from . import tables
from .clones import mark_clones
from .closed_days import settled_at, share_out
from .lineage import add_up_task_costs, keep_lineage, with_lost_relatives
from .pruning import without_old_copies
from .reading import Reader, Record, Spending
from .storing import Storage, delete_sessions
from .tables import NAMED, Details
from .target import Target, connected, locked
from .upgrading import upgrade

# Raise this when a release derives other values from the same rows. The command then reads an unchanged file again.
RULES = 2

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
) -> SyncResult:
    """Bring a warehouse up to date with one profile, in one transaction, sending only the sessions that changed.

    Without a ``target`` it is the archive. ``origin`` names this profile on this host, and must be the same each
    time. Message text, titles, arguments and results go only with ``content``, and with ``redact`` lose their
    secrets; the archive remembers both choices. Sessions that Hermes no longer has stay, unless ``mirror``.
    """
    check_origin(origin)
    with db.engine.connect() as source, connected(target, db.path) as warehouse:
        upgrade(warehouse)
        content, redact = _choices(warehouse, target, origin, content, redact)
        reader = Reader(source, content=content, redacted=redact)
        reader.refuse_lost_columns()
        return send(db, source, reader, warehouse, origin, mirror=mirror)


def check_origin(origin: str) -> None:
    if not origin.strip() or not origin.isprintable():
        raise BadInput(f"{origin!r} cannot be an origin. Give a name such as 'host-1/default'.")


def is_up_to_date(
    file: Path, target: Target, origin: str, content: bool | None, mirror: bool, redact: bool | None
) -> bool:
    """Whether it shows without a snapshot that a sync without prices would change nothing. Then it counts as done."""
    check_origin(origin)
    with connected(target, file) as warehouse:
        upgrade(warehouse)
        stamp = _stamp(stamp_of(file.resolve()), *_choices(warehouse, target, origin, content, redact), mirror)
        if stamp is None:
            return False
        with locked(warehouse, f"origin {origin}"):
            same = tables.origins.update().where(_origins.origin == origin, _origins.stamp == stamp)
            return warehouse.execute(same.values(last_sync=datetime.now(UTC))).rowcount == 1


def _stamp(of_file: str | None, *choices: bool) -> str | None:
    return of_file and json.dumps([RULES, *choices, of_file])


def _choices(
    warehouse: Connection, target: Target, origin: str, content: bool | None, redact: bool | None
) -> tuple[bool, bool]:
    """The archive remembers each origin's choices. A new origin takes those of the latest sync."""
    remembered: Sequence[bool] = (False, False)
    if target is None:
        latest = select(_origins.content, _origins.redact).order_by(
            (_origins.origin == origin).desc(), _origins.last_sync.desc()
        )
        with warehouse.begin():
            remembered = warehouse.execute(latest).first() or remembered
    return bool(remembered[0] if content is None else content), bool(remembered[1] if redact is None else redact)


def send(
    db: HermesDB, source: Connection, reader: Reader, warehouse: Connection, origin: str, *, mirror: bool
) -> SyncResult:
    records, pricing, strays = reader.sessions(), store_of(db.engine).pricing, spend_strays(source)
    with locked(warehouse, f"origin {origin}"):
        storage = Storage(warehouse, origin)
        stored = storage.sessions()
        earlier = select(_origins.content, _origins.redact).where(_origins.origin == origin)
        had_text, was_redacted = warehouse.execute(earlier).first() or (False, False)
        removed = sorted(stored.keys() - records.keys()) if mirror else []
        delete_sessions(warehouse, origin, removed)
        sent, kept = _Sender(reader, storage, stored, pricing, mirror).send(records)
        if sent or removed:
            add_up_task_costs(warehouse, origin)
            tasks = {(records.get(key) or stored[key])["task_root_id"] for key in (*sent, *removed)}
            related = (key for key, record in (stored | records).items() if record["task_root_id"] in tasks)
            mark_clones(warehouse, {*related, *sent, *removed}, origin)
        stamp = None if kept or pricing else _stamp(reader.snapshot.stamp, reader.content, reader.redacted, mirror)
        _note_sync(warehouse, origin, reader, strays, stamp)
    if kept:
        advice = "as after restoring a backup. The warehouse keeps what it had; only a mirror (--mirror) replaces it."
        _log.warning("Origin %r: the file is older than the last sync for %d of its sessions, %s", origin, kept, advice)
    if removed and not records:
        _log.warning(
            "Origin %r has lost all its %d sessions: it mirrors a profile that is empty.", origin, len(removed)
        )
    if had_text and records and not reader.content:
        advice = "A sync with content (--content) brings it back for the sessions that Hermes still has."
        _log.warning("Origin %r has lost its text, since this sync was without content. %s", origin, advice)
    is_stricter = had_text and (not reader.content or (reader.redacted and not was_redacted))
    if is_stricter and not mirror and (untouched := kept + len(stored.keys() - records.keys())):
        advice = "A mirror (--mirror) removes those sessions, with their figures."
        _log.warning(
            "Origin %r: %d sessions that Hermes cannot send again keep their text as it was. %s",
            origin,
            untouched,
            advice,
        )
    updated = len(stored.keys() & sent)
    return SyncResult(len(sent) - updated, updated, len(removed), kept)


def _note_sync(warehouse: Connection, origin: str, reader: Reader, strays: tuple[int, int], stamp: str | None) -> None:
    last_active = select(func.max(tables.sessions.c.last_active)).where(tables.sessions.c.origin == origin)
    snapshot = reader.snapshot
    row = (
        origin,
        datetime.now(UTC),
        warehouse.scalar(last_active),
        snapshot.shape.version,
        reader.content,
        reader.redacted,
    )
    warehouse.execute(tables.origins.delete().where(_origins.origin == origin))
    warehouse.execute(tables.origins.insert().values((*row, *strays, bool(snapshot.lost), stamp)))


@dataclass
class _Sender:
    reader: Reader
    storage: Storage
    stored: dict[str, Record]
    pricing: Pricing | None
    mirror: bool

    def send(self, records: dict[str, Record]) -> tuple[list[str], int]:
        """Return the ids of the sessions that were sent, and the number of those that were kept as they were."""
        bereft: set[str] = set()
        if not self.mirror:
            # What a deleted session left behind must not replace it. Only the record of such rows has no lineage.
            whole = {key for key, record in self.stored.items() if record["lineage_kind"]}
            records = {key: record for key, record in records.items() if record["lineage_kind"] or key not in whole}
            keep_lineage(records, self.stored)
            bereft = with_lost_relatives(self.stored, records, copies_only=True)
        highest_id = self.reader.highest_id()
        older = {
            key for key, before in self.stored.items() if key in records and _is_older(records[key], before, highest_id)
        }
        wanted = [record for key, record in records.items() if self.mirror or key not in older]
        sent = []
        with closing(self.reader.details(wanted)) as details:
            for record, found in zip(wanted, details, strict=True):
                key = record["id"]
                if self._send_one(record, *found, is_older=key in older, is_bereft=key in bereft):
                    sent.append(key)
        self.storage.flush()
        return sent, len(records) - len(wanted)

    def _send_one(
        self, record: Record, details: Details, spending: Spending, *, is_older: bool, is_bereft: bool
    ) -> bool:
        before = self.stored.get(record["id"])
        stored_rows = partial(self.storage.rows, session_id=record["id"])
        if before and is_bereft:
            without_old_copies(details, before, stored_rows, self.reader)
        record |= {"counters": json.dumps(record["counters"] or []), "settled_at": settled_at(spending)}
        record["message_count"] = len(details[tables.messages])
        # The cost of its task is left out, as that changes with other sessions and is brought up to date by itself.
        text = json.dumps(
            [list((record | {"task_cost_usd": None}).values()), list(details.values())], check_circular=False
        )
        record["fingerprint"] = hashlib.sha1(text.encode(), usedforsecurity=False).hexdigest()
        if before and before["fingerprint"] == record["fingerprint"]:
            return False
        if "\\u0000" in text:  # This is so rare that no other rows are searched for it.
            details = {t: [self.reader.fit(row, NAMED[t]._fields) for row in rows] for t, rows in details.items()}
            spending = spending._replace(usage=[Spend(*self.reader.fit(s, Spend._fields)) for s in spending.usage])
        earlier, since = [], None
        # Shares that an upgrade from revision 1 guessed give way to the file's, unless copies would be among those.
        if before and not is_older and (before["counters"] or is_bereft):
            earlier = stored_rows(tables.shares)
            since = _gained_since(record, before)
        now = self.reader.snapshot.taken.timestamp()
        shares = share_out(spending, earlier, since, now, partial(self._listed_cost, spending))
        self.storage.put(record, details, shares, len(text), replaces=before is not None)
        return True

    def _listed_cost(self, spending: Spending, spend: Spend) -> float | None:
        return self.pricing.listed_cost(spend, spending.started) if self.pricing else None


def _gained_since(record: Record, before: Record) -> float | None:
    """The time after which a session spent what it has gained, or None if Hermes' counters are as they were."""
    if before["counters"] is not None:
        return None if before["counters"] == record["counters"] else before["settled_at"] or 0
    # Revision 1 kept no counters, so only later activity shows that it went on.
    if before["last_active"] and before["last_active"] < (record["last_active"] or ""):
        return datetime.fromisoformat(before["last_active"]).replace(tzinfo=UTC).timestamp()
    return None


def _is_older(record: Record, before: Record, highest_id: int | None) -> bool:
    return _has_fallen(record, before) or _lacks_rows(record, before, highest_id)


def _lacks_rows(record: Record, before: Record, highest_id: int | None) -> bool:
    """Whether the file has not yet given out an id that the session had. Deleting a row never takes its id back."""
    has_stood_still = before["counters"] == json.dumps(record["counters"] or [])
    return has_stood_still and highest_id is not None and highest_id < (before["last_message_id"] or 0)


def _has_fallen(record: Record, before: Record) -> bool:
    """Whether Hermes' own counters are lower than at the last sync. A corrected rule of ours does not lower those."""
    counters: list[Any] = record["counters"] or [0] * 3 * len(COUNTERS)
    own, main, others = (counters[start : start + len(COUNTERS)] for start in range(0, len(counters), len(COUNTERS)))
    if before["counters"] is None:  # Revision 1 kept only its own total, which it reckoned like this.
        tokens = range(1, 1 + len(TOKENS))
        return bool(
            sum(max(own[place], main[place]) + others[place] for place in tokens) < (before["total_tokens"] or 0)
        )
    return any(now < then for now, then in zip(counters, json.loads(before["counters"]), strict=False))
