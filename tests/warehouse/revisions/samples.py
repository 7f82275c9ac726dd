"""The stored samples of each revision, and the history of the small fleet that most of them hold.

``fixtures/warehouse_N_fleet.sql`` is what the release with revision N stored of ``SYNCS``. ``warehouse_4.sql`` is the
same for today's revision. Until that is released, ``python -m tests.warehouse.revisions.samples`` writes it anew.
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from sqlalchemy import INTEGER, BigInteger, MetaData, NullPool, create_engine, event

from hermes_orm import warehouse
from hermes_orm.warehouse.revisions import v2, v3
from hermes_orm.warehouse.revisions.upgrading import existing, upgrade

from ...support import ROOT, fixture_sql, message, session, write_database
from ..support import noon, sync_file, turn

KEY = "sk-proj-4fTq9ZxLm2Vb7RkW8sYd3HnC6uJp1GeA"
PRICES = [{"model": "listed", "input": 3}]
FORGOTTEN_OWNER = "ann"


def _chat(name, word, day, tokens, cost=0.0, **columns):
    return session(name, started_at=noon(day), model="large", **columns) + turn(name, word, noon(day), tokens, cost)


# A laptop was renamed, and a server was set up from a copy of its home. So three origins begin with these sessions.
_CLONED = fixture_sql("small") + _chat("shared", "seed", 3, 1000, 1.0)
_PRIVATE = _chat("private", "diagnosis", 7, 70, user_id=FORGOTTEN_OWNER, title="About Ann")
# Each origin's last file. Both clones went on in "shared", and each gave the id "twin" to a session of its own.
FILES = {
    "former/default": _CLONED + _chat("pruned", "bygone", 6, 60),
    "laptop/default": _CLONED + turn("shared", "laptop", noon(4), 700, 0.7) + _PRIVATE + _chat("twin", "left", 8, 80),
    "server/default": _CLONED + turn("shared", "server", noon(5), 300, 0.3) + _chat("twin", "right", 9, 90),
    "priced/default": session("priced", started_at=noon(10), model="listed", input_tokens=1_000_000)
    + message("priced", "user", f"My key is {KEY}", timestamp=noon(10))
    + message("priced", "assistant", "Noted", timestamp=noon(10) + 10),
}


class Sync(NamedTuple):
    origin: str
    file: str  # As SQL.
    options: dict


# Revision 1 had neither prices nor redaction. After these, revisions 3 and 4 were asked to forget FORGOTTEN_OWNER.
SYNCS = [
    Sync("former/default", FILES["former/default"], {"content": True}),
    Sync("laptop/default", _CLONED, {"content": True}),
    Sync("server/default", _CLONED, {}),
    Sync("laptop/default", FILES["laptop/default"], {"content": True}),
    Sync("server/default", FILES["server/default"], {}),
    Sync("priced/default", FILES["priced/default"], {"content": True, "redact": True, "prices": PRICES}),
]


def load_sample(name, url, folder):
    """Fill an empty database with ``fixtures/warehouse_NAME.sql``. PostgreSQL gets the same tables and rows."""
    script = fixture_sql(f"warehouse_{name}")
    sample = f"sqlite:///{write_database(folder / 'warehouse.db', script, None)}"
    if url == sample:
        return url
    with create_engine(url, poolclass=NullPool).connect() as connection:
        _create_on_server(connection, int(str(name)[0]), script)
        connection.exec_driver_sql("SET TIME ZONE 'UTC'")
        for table, rows in _tables_and_rows(sample):
            connection.execute(table.delete())
            if rows:
                connection.execute(table.insert(), rows)
            if table.name == "hermes_last_seen":
                connection.exec_driver_sql(
                    "SELECT setval('hermes_last_seen_number_seq', max(number)) FROM " + table.name
                )
        connection.commit()
    return url


def upgraded(url):
    """Upgrade a warehouse in place, as the first command that writes to it does."""
    with existing(url, doing="The upgrade"):
        return url


def _create_on_server(connection, revision, script):
    if revision == 4:
        upgrade(connection)
        return
    for statement in script.splitlines():
        if statement.startswith(("CREATE TABLE", "CREATE INDEX")):
            connection.exec_driver_sql(statement.replace("DATETIME", "TIMESTAMPTZ").replace("DOUBLE", "FLOAT"))
    if module := {2: v2, 3: v3}.get(revision):
        connection.exec_driver_sql(f"CREATE VIEW hermes_spend AS {module.spend_query('postgresql')}")


def _tables_and_rows(url):
    metadata = MetaData()

    @event.listens_for(metadata, "column_reflect")
    def widen(_inspector, _table, column):
        """SQLite's INTEGER has 64 bits, and PostgreSQL's only 32."""
        if isinstance(column["type"], INTEGER):
            column["type"] = BigInteger()

    with create_engine(url, poolclass=NullPool).connect() as connection:
        metadata.reflect(connection)
        return [(table, connection.execute(table.select()).mappings().all()) for table in metadata.tables.values()]


def everything_in(url):
    """Each table's columns and rows, to show that nothing has changed."""
    return {table.name: (table.c.keys(), sorted(map(repr, rows))) for table, rows in _tables_and_rows(url)}


def write_sample(file, name, heading):
    """Write a SQLite warehouse to ``fixtures/warehouse_NAME.sql``, one statement to a line."""
    with closing(sqlite3.connect(file)) as database:
        lines = [" ".join(line.split()) if line.startswith("CREATE") else line for line in database.iterdump()]
    comment = f"-- {heading} Users have such databases: never change this file."
    (ROOT / "fixtures" / f"warehouse_{name}.sql").write_text("\n".join([comment, *lines, ""]), "utf-8")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        stored = Path(scratch, "warehouse.db")
        for number, (origin, file, options) in enumerate(SYNCS):
            sync_file(
                write_database(Path(scratch, f"{number}/state.db"), file), f"sqlite:///{stored}", origin, **options
            )
        warehouse.forget(f"sqlite:///{stored}", owner=FORGOTTEN_OWNER)
        write_sample(stored, 4, "What revision 4 stored of the fleet in tests/warehouse/revisions/samples.py.")
