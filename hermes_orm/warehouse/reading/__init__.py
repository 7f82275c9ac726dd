"""Opens a warehouse for the usual models: a SQLite file as a snapshot, and PostgreSQL inside the server."""
