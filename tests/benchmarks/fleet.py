"""A large warehouse on a scratch PostgreSQL server, which multiplies the rows of one archive.

Each of 50 hosts has all the archive's sessions, under ids of its own, and deals them out to 20 profiles. So the
warehouse has 1,000 origins, and as much spend as 50 such archives.
"""

import sqlite3
from contextlib import closing, contextmanager

from sqlalchemy import NullPool, create_engine

from hermes_orm.models import stored_tables as tables
from hermes_orm.warehouse.revisions.upgrading import upgrade

from .. import postgres

HOSTS, PROFILES = 50, 20
# A year of messages, calls and turns would take many minutes to write, and the benchmarks read only the last month's.
_RECENT = """session_id IN (
    SELECT id FROM hermes_stored_sessions
    WHERE last_active_at > (SELECT max(last_active_at) - 32 * 86400 FROM hermes_stored_sessions))"""
_WANTED_ROWS = {
    **dict.fromkeys((tables.sessions, tables.usage, tables.shares, tables.last_seen), "true"),
    **dict.fromkeys((tables.messages, tables.calls, tables.turns), _RECENT),
}
_IDS = {"id", "session_id", "parent_session_id", "parent_id", "conversation_id", "task_root_id", "root_id", "number"}
_IDS |= {"message_id", "result_message_id", "reply_message_id", "turn_id"}
_ONLY_FOR_THE_SYNC = {"counters", "checkpoints"}


@contextmanager
def fleet(archive):
    """Give the warehouse's URL."""
    for server in postgres.postgres_server.__wrapped__():
        engine = create_engine(url := f"{server}/postgres", poolclass=NullPool)
        with engine.connect() as connection:
            upgrade(connection)
        with engine.begin() as connection, closing(sqlite3.connect(archive)) as source:
            connection.exec_driver_sql("SET maintenance_work_mem = '256MB'")
            numbers = dict(source.execute("SELECT id, number FROM hermes_stored_sessions"))
            roots = source.execute("SELECT id, root_id FROM hermes_stored_sessions")
            profiles = {key: numbers.get(root, 0) % PROFILES for key, root in roots}
            for table, is_wanted in _WANTED_ROWS.items():
                place = table.c.keys().index(tables.session_key(table).name)
                rows = source.execute(f"{_select(table)} WHERE {is_wanted}")
                _multiply(connection, table, ((profiles.get(row[place], 0), *row[1:]) for row in rows), len(numbers))
            origin = source.execute(_select(tables.origins)).fetchone()
            _multiply(connection, tables.origins, ((profile, *origin[1:]) for profile in range(PROFILES)), 0)
        with engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            connection.exec_driver_sql("VACUUM ANALYZE")
        yield url


def _select(table):
    return f"SELECT {', '.join(column.name for column in table.c)} FROM {table.name}"


def _multiply(connection, table, rows, session_count):
    """Insert the rows once for each host. Their first cell, the origin, is the number of a profile."""
    run = connection.exec_driver_sql
    run(f"CREATE TEMP TABLE seed (LIKE {table.name})")
    with connection.connection.cursor().copy("COPY seed FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)
    for index in table.indexes:  # Building an index afterwards is much faster than keeping it up.
        index.drop(connection)
    run(f"ALTER TABLE {table.name} DROP CONSTRAINT {table.primary_key.name}")
    cells = ", ".join(_cell(column, session_count) for column in table.c)
    run(f"INSERT INTO {table.name} SELECT {cells} FROM (SELECT *, generate_series(1, {HOSTS}) AS host FROM seed) AS s")
    run(f"ALTER TABLE {table.name} ADD PRIMARY KEY ({', '.join(table.primary_key.columns.keys())})")
    for index in table.indexes:
        index.create(connection)
    run("DROP TABLE seed")


def _cell(column, session_count):
    """SQL for one host's copy of a cell. An integer id ends with the number of its session."""
    if column.name == "origin":
        return "'host-' || host || '/profile-' || origin"
    if column.name in _IDS:
        is_text = column.type.python_type is str
        return f"host || '-' || {column.name}" if is_text else f"{column.name} + host * {session_count}"
    return "NULL" if column.name in _ONLY_FOR_THE_SYNC else column.name
