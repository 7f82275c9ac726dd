"""Creates a warehouse's tables, and upgrades those of earlier releases. Other code calls only ``upgrading``.

``creating`` gives a new warehouse today's tables directly. An old one goes through each revision that it lacks.

``v2`` and ``v3`` add columns and tables. They are released, so they must never change. Each gets Alembic's operations
as an argument, since the global ``alembic.op`` may belong to a migration of the caller's own.

``v4`` replaces the tables, which held a session once for each origin, by tables that hold it once:

1. ``v3_tables`` and ``v3_spend`` read one origin's old rows into the form in which a sync reads Hermes' file.
2. ``v4_copying`` goes through the origins as if each were synced in turn, and ``v4_merging`` merges each session.
3. ``v4_totals`` checks that no day's totals have moved. Only then are the old tables dropped.

Two words recur. A *version* is what one origin had stored of a session. If another origin's version had all of it, the
old tables marked it as a *clone* and left it out of totals. Every other version *counted*.
"""
