"""Syncs Hermes profiles into ordinary tables in PostgreSQL or SQLite, and the models of those tables."""

from __future__ import annotations

from sqlalchemy import URL, Engine

from .database import HermesDB
from .errors import BadInput
from .interop.warehouse.models import (
    WarehouseBase,
    WarehouseMessage,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseUsage,
)
from .interop.warehouse.reading import Reader
from .interop.warehouse.sync import SyncResult, send
from .interop.warehouse.target import connected, upgrade

__all__ = [
    "SyncResult",
    "WarehouseBase",
    "WarehouseMessage",
    "WarehouseSession",
    "WarehouseToolCall",
    "WarehouseUsage",
    "sync",
]


def sync(
    db: HermesDB, target: Engine | URL | str, *, origin: str, content: bool = False, mirror: bool = False
) -> SyncResult:
    """Bring a warehouse up to date with one profile, in one transaction, sending only the sessions that changed.

    ``origin`` names this profile on this host, and must be the same each time. Message text, titles, arguments and
    results go only with ``content``. Sessions that Hermes no longer has stay, unless ``mirror``.
    """
    if not origin.strip() or not origin.isprintable():
        raise BadInput(f"{origin!r} cannot be an origin. Give a name such as 'host-1/default'.")
    with db.engine.connect() as source, connected(target, db.path) as warehouse:
        upgrade(warehouse)
        return send(Reader(source, content=content), warehouse, origin, mirror=mirror)
