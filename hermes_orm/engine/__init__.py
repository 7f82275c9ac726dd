"""The SQLAlchemy engine on a snapshot. In the order in which a statement meets them, the modules are:

1. ``creating`` makes the engine, with ``dialect`` or ``async_dialect``.
2. ``store`` holds the engine's current ``snapshot``, and replaces it at a refresh.
3. ``lending`` and ``orm_sessions`` begin each transaction on the current snapshot, and keep it there.
4. ``compiler``, with ``comparing``, ``brought_keys`` and ``types``, corrects SQL that SQLite would get wrong.
5. ``lacking`` makes sure that a column which the file lacks is not mistaken for a recorded zero.
6. ``connection`` fills the facts that the statement names, and runs it. ``lazy_loads`` recognises the loads
   that need the facts of only one family.
7. ``statement_errors`` explains a failure.

``reflection`` decides which tables other tools see. ``backends`` is what a snapshot and a server have in common.
"""
