"""Makes a warehouse's tables, and upgrades those of earlier releases. ``upgrading`` is the way in.

A new warehouse is made directly, by ``creating``. An old one goes through the revisions that it lacks. ``v2`` and
``v3`` add columns and tables, and never change. Each gets Alembic's operations as an argument, since the global
``alembic.op`` may belong to a caller's own migration. ``v4`` replaces the tables:

- ``v3_tables`` and ``v3_spend`` read each origin's old rows as if they were Hermes' file.
- ``v4_copying`` walks through the origins, and ``v4_versions`` merges the versions of one session.
- ``v4_totals`` checks that no day's totals have moved.
"""
