"""Creates a warehouse's tables, and upgrades those of earlier releases. Other code calls only ``upgrading``.

``creating`` gives a new warehouse today's tables directly. An old one goes through each revision that it lacks.

``v2`` and ``v3`` add columns and tables. They are released, so their code must never change. Each gets Alembic's
operations as an argument, since the global ``alembic.op`` may belong to a migration that the caller is running.

``v4`` replaces the tables, which held a session once for each origin, by tables that hold it once:

1. ``v3_tables`` and ``v3_spend`` read one origin's old rows into the form in which a sync reads Hermes' file.
2. ``v4_copying`` goes through the origins as if each were synced in turn, and ``v4_merging`` merges each session.
3. ``v4_totals`` checks that no day's totals have moved. Only then are the old tables dropped.

Two words recur. A *version* is what one origin had stored of a session. If another origin's version had all of it, the
old tables marked it as a *clone* and left it out of totals. Every other version *counted*.

To add revision 5:

1. Change the tables in ``models/stored_tables.py``. Add "5" to ``upgrading.REVISIONS``, and raise ``REVISION`` in
   ``syncing/updating.py``.
2. Write ``v5.py``, which alters the tables and views of revision 4. Spell out its columns as ``v3`` does, so that later
   changes to the models cannot change it. On PostgreSQL, give new tables their grants with ``database.privileges``.
3. In ``upgrading.upgrade``, run ``v5`` for a warehouse of revision 4, and ``v4`` only for an older one. An older one
   skips ``v5``, because ``v4`` creates today's tables. So ``v4`` must fill the new columns too, and have each new table
   in ``_GETS_ACCESS_OF``.
4. If sessions that are already stored will lack a new column, list it under 5 in ``_SINCE_REVISION`` in
   ``reading/gaps.py``, and keep it out of the set for 3. Readers then get an error or a warning, and not a silent NULL.
5. Leave ``fixtures/warehouse_4.sql`` as it is. In ``tests/warehouse/revisions``, make 5 today's revision, add 4 to the
   old ones, and run ``samples.py`` as a module to write the new sample. Add it to the table in docs/contributing.md.
"""
