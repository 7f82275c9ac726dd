"""A consistent private copy of a SQLite file that is being written, and its removal. See docs/snapshots.md.

``token``, ``tail``, ``copier`` and ``jobs`` run in a child process that has only the standard library:
they import each other and nothing else of ours.
"""
