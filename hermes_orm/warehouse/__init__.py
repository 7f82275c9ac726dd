"""The warehouse: a lasting record of many profiles, in PostgreSQL or a SQLite file.

Each session is stored once, however many origins send it. ``models.stored_tables`` defines the tables, which the usual
models read.

The folders: ``database`` connects to a warehouse, ``revisions`` creates and upgrades it, ``syncing`` adds to it,
``privacy`` takes text out of it, and ``reading`` opens it for queries.

The modules that they share: ``choices`` has the options that each origin remembers, ``converting`` fits Hermes' cells
to the columns, ``stored_rows`` holds rows in memory, ``stored_sessions`` has statements about whole sessions, and
``origins`` lists, renames and forgets origins.
"""

from .privacy.forgetting import forget
from .syncing.run import SyncResult, sync

__all__ = ["SyncResult", "forget", "sync"]
