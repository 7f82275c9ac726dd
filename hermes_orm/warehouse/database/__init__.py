"""The database that holds a warehouse, which is a SQLite file or PostgreSQL.

``target`` connects and locks, with the help of ``sqlite``, ``postgresql`` and ``waiting``. ``archive`` finds the
default warehouse, and ``batches`` reads and writes many rows at once. ``dependents`` finds users' objects that an
upgrade would break.

The rest is mainly for PostgreSQL: ``roles`` checks the user's rights, ``privileges`` carries grants through an upgrade,
``secure_views`` makes views obey row-level security, ``statistics`` clears samples of deleted text, and ``catalog`` has
their shared helpers.
"""
