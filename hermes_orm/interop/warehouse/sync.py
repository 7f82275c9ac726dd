"""Replaces the sessions that changed, in one transaction."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeVar

from sqlalchemy import Connection, delete, insert, select

from .models import WarehouseBase, WarehouseSession
from .reading import DETAILS, Key, Reader, Record
from .target import locked

T = TypeVar("T")

_SESSIONS_AT_ONCE = 200
_ROWS_AT_ONCE = 1000


@dataclass(frozen=True)
class SyncResult:
    """How many sessions a sync added, updated and removed."""

    added: int
    updated: int
    removed: int


def send(reader: Reader, warehouse: Connection, origin: str, *, mirror: bool) -> SyncResult:
    records = reader.sessions()
    with locked(warehouse, f"origin {origin}"):
        if not mirror:
            records = _without_remains(records, warehouse, origin)
        known = select(WarehouseSession.id, WarehouseSession.fingerprint).where(WarehouseSession.origin == origin)
        stored = {name: fingerprint for name, fingerprint in warehouse.execute(known)}  # noqa: C416
        changed = [key for key, record in records.items() if stored.get(record["id"]) != record["fingerprint"]]
        updated = [records[key]["id"] for key in changed if records[key]["id"] in stored]
        removed = sorted(stored.keys() - {record["id"] for record in records.values()}) if mirror else []
        for names in _chunks(updated + removed):
            for table in WarehouseBase.metadata.tables.values():
                owner = table.c["session_id" if "session_id" in table.c else "id"]
                warehouse.execute(delete(table).where(table.c.origin == origin, owner.in_(names)))
        for keys in _chunks(changed):
            _insert(warehouse, WarehouseSession, origin, (records[key] for key in keys))
            for model in DETAILS:
                _insert(warehouse, model, origin, reader.details(model, keys))
    return SyncResult(len(changed) - len(updated), len(updated), len(removed))


def _without_remains(records: dict[Key, Record], warehouse: Connection, origin: str) -> dict[Key, Record]:
    """What a deleted session left behind must not replace it. Only the record of such rows has no lineage."""
    remains = {record["id"] for record in records.values() if record["lineage_kind"] is None}
    if not remains:
        return records
    whole = select(WarehouseSession.id).where(
        WarehouseSession.origin == origin, WarehouseSession.lineage_kind.is_not(None)
    )
    pruned = remains.intersection(warehouse.scalars(whole))
    return {key: record for key, record in records.items() if record["id"] not in pruned}


def _chunks(items: Sequence[T]) -> Iterator[Sequence[T]]:
    return (items[start : start + _SESSIONS_AT_ONCE] for start in range(0, len(items), _SESSIONS_AT_ONCE))


def _insert(warehouse: Connection, model: type[WarehouseBase], origin: str, records: Iterable[Record]) -> None:
    rows = (record | {"origin": origin} for record in records)
    while batch := list(islice(rows, _ROWS_AT_ONCE)):
        warehouse.execute(insert(model), batch)
