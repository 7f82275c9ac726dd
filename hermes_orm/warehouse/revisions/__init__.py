"""The steps that make a warehouse's tables. A released one never changes, and none imports the library's rules.

Each gets Alembic's operations as an argument. The global ``alembic.op`` may belong to a caller's own migration.
"""
