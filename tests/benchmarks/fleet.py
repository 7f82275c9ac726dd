"""A warehouse of many origins on a scratch PostgreSQL server, made from one archive."""

from contextlib import contextmanager

from hermes_orm.warehouse.upgrading import upgrade
from sqlalchemy import NullPool, create_engine, select, text

from hermes_orm.warehouse import WarehouseBase

from .. import postgres

ORIGINS = 50
# Messages, calls and turns are left out: they would take many minutes to write, and spend reads none of them.
_TABLES = ("hermes_origins", "hermes_sessions", "hermes_usage", "hermes_model_usage", "hermes_shares")
_OWN = ("origin", "id", "session_id", "parent_session_id", "conversation_id", "task_root_id")


@contextmanager
def fleet(archive):
    """Give the warehouse's URL. Each origin has ids of its own, so that none is a clone."""
    for server in postgres.postgres_server.__wrapped__():
        url = f"{server}/postgres"
        engine, source = (create_engine(place, poolclass=NullPool) for place in (url, f"sqlite:///{archive}"))
        with engine.connect() as connection:
            upgrade(connection)
        with engine.begin() as connection, source.connect() as reader:
            for table in map(WarehouseBase.metadata.tables.get, _TABLES):
                connection.execute(table.insert(), [row._asdict() for row in reader.execute(select(table))])
                names = [f'"{column.name}"' for column in table.c]
                cells = ", ".join(f"n || '-' || {name}" if name[1:-1] in _OWN else name for name in names)
                copies = f"SELECT {cells} FROM generate_series(2, {ORIGINS}) AS n, {table.name} ORDER BY n"
                connection.execute(text(f"INSERT INTO {table.name} ({', '.join(names)}) {copies}"))
            connection.execute(text("ANALYZE"))
        yield url
