"""Reading a warehouse back."""

from sqlalchemy import NullPool, create_engine, select

from hermes_orm.warehouse import WarehouseBase


def query(url, statement):
    with create_engine(url, poolclass=NullPool).connect() as connection:
        return [tuple(row) for row in connection.execute(statement)]


def contents(url, origin):
    """Every row of one origin, as its table's name, its session's id and the other cells."""
    return {
        (name, *row[1:])
        for name, table in WarehouseBase.metadata.tables.items()
        for row in query(url, select(table).where(table.c.origin == origin))
    }
