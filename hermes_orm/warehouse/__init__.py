"""A lasting record of many profiles, in PostgreSQL or a SQLite file. Each session is stored once, whoever sends it.

``models.stored_tables`` defines its tables, which the usual models read. Here, ``database`` connects to it,
``revisions`` creates and upgrades it, ``syncing`` adds to it, ``privacy`` takes text out, and ``reading`` opens it.
"""

from .privacy.forgetting import forget
from .syncing.run import SyncResult, sync

__all__ = ["SyncResult", "forget", "sync"]
