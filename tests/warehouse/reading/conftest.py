"""Servers and warehouses to read."""

from contextlib import contextmanager

import pytest
from sqlalchemy import NullPool, create_engine, make_url

from ...postgres import PASSWORD
from ...support import session
from ..support import noon, query, turn


def new_database(server, name):
    with create_engine(f"{server}/postgres", poolclass=NullPool, isolation_level="AUTOCOMMIT").connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return f"{server}/{name}"


def reader_of(postgres, name=None):
    """The URL of a user who may only select, and may not even make a temporary table."""
    database = make_url(postgres).database
    name = name or f"reader_of_{database}"
    if not query(postgres, f"SELECT 1 FROM pg_roles WHERE rolname = '{name}'"):  # A role outlasts its test's database.
        query(postgres, f"CREATE ROLE {name} LOGIN PASSWORD '{PASSWORD}'")
    query(postgres, f"REVOKE TEMPORARY ON DATABASE {database} FROM PUBLIC")
    query(postgres, f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {name}")
    return make_url(postgres).set(username=name)


@contextmanager
def apart_from_the_user(folder):
    """What ``copies`` and ``local_zone`` do for one test, for a fixture that outlives it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HERMES_ORM_CACHE", str(folder / "cache"))
        patch.setenv("HERMES_HOME", str(folder / "home"))
        patch.chdir(folder)
        yield


@pytest.fixture
def file(build):
    """An old session and a newer one, of one turn each."""
    script = session("old", started_at=noon(1), user_id="7") + turn("old", "peas", noon(1), 10)
    return build(script + session("new", started_at=noon(2), user_id="8") + turn("new", "beans", noon(2), 20))
