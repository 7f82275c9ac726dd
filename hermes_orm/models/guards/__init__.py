"""Errors for uses of the models that would write, or would silently give a wrong answer.

- ``flushes`` refuses writes through an ORM session, and ``server_writes`` refuses them on PostgreSQL.
- ``unkept_text`` refuses to read text that a warehouse has not kept.
- ``plain_engines`` explains why derived attributes do not work on a plain SQLite engine.
"""
