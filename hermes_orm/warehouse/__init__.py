"""A lasting record of many profiles in PostgreSQL or SQLite: syncing into it, opening it, and its models.

A sync takes three steps:

1. ``reading`` and ``entries`` read the sessions, and the families whose key ``sending`` does not know, as ``fitting``
   and ``privacy`` allow. ``lineage`` gives back what pruning took.
2. ``updating`` lays each family over its stored rows: ``recognising`` finds the messages that were seen, ``merging``
   adds the others, ``adding_up`` adds the spend, and ``closed_days`` dates it.
3. ``forgotten`` takes out what was to be forgotten, and ``storing`` writes the rows that differ.
"""

from .forgetting import forget
from .models import (
    WarehouseBase,
    WarehouseMessage,
    WarehouseOrigin,
    WarehouseSession,
    WarehouseToolCall,
    WarehouseTurn,
    WarehouseUsage,
)
from .opening import Warehouse, open
from .syncing import SyncResult, sync

__all__ = [
    "SyncResult",
    "Warehouse",
    "WarehouseBase",
    "WarehouseMessage",
    "WarehouseOrigin",
    "WarehouseSession",
    "WarehouseToolCall",
    "WarehouseTurn",
    "WarehouseUsage",
    "forget",
    "open",
    "sync",
]
