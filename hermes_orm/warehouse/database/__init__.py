"""The database that holds a warehouse, a SQLite file or PostgreSQL: connecting, locking, roles and writing in bulk."""
