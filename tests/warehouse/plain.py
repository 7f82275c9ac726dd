"""Small profiles, and ways to use a warehouse that depend on none of its tables."""

import itertools

from sqlalchemy import NullPool, create_engine, make_url, select

import hermes_orm
from hermes_orm import Message, warehouse

from ..postgres import PASSWORD
from ..support import column, message, session

_numbers = itertools.count(1)


def chat(name, request="Hello", **columns):
    """SQL for a session of one turn, with a million unpriced tokens of the model m."""
    own = session(name, model="m", input_tokens=1_000_000, **columns)
    return own + message(name, "user", request) + message(name, "assistant", "Done")


def send(file, target, origin="one", **options):
    with hermes_orm.open(file) as db:
        return warehouse.sync(db, target, origin=origin, **options)


def requests(url):
    with hermes_orm.open(warehouse=url) as db:
        return sorted(filter(None, column(db, select(Message.text).where(Message.role == "user"))))


def sql(url, script):
    """Run SQL text in one transaction, and return any rows."""
    with create_engine(url, poolclass=NullPool).begin() as connection:
        result = connection.exec_driver_sql(script, execution_options={"no_parameters": True})
        return [tuple(row) for row in result] if result.returns_rows else None


def new_role(url, name):
    """Make a role that can log in, and return its name and its URL. Roles outlive a test's database."""
    name = f"{name}_{next(_numbers)}"
    sql(url, f"CREATE ROLE \"{name}\" LOGIN PASSWORD '{PASSWORD}'")
    return name, make_url(url).set(username=name).render_as_string(hide_password=False)


def tables_with_origin(url):
    found = """SELECT relname FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
               WHERE relkind = 'r' AND attname = 'origin' AND relnamespace = 'public'::regnamespace"""
    return [name for (name,) in sql(url, found)]


def restrict(url, origin):
    """Show everyone but the tables' owner only that origin."""
    for table in tables_with_origin(url):
        sql(url, f"ALTER TABLE {table} ENABLE ROW LEVEL SECURITY")
        sql(url, f"CREATE POLICY own ON {table} USING (origin = '{origin}')")
