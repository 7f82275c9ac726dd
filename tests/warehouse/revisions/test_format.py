"""fixtures/warehouse_4.sql is the stored format. If a test here fails, the change needs a new revision."""

import pytest
from sqlalchemy import NullPool, create_engine, inspect

from ..support import sync_file
from .samples import load_sample, upgraded


def definitions(url):
    """Each table's columns, key and indexes, and each view's columns."""
    with create_engine(url, poolclass=NullPool).connect() as connection:
        schema = inspect(connection)
        tables = {
            name: (
                [(column["name"], str(column["type"]), column["nullable"]) for column in schema.get_columns(name)],
                schema.get_pk_constraint(name)["constrained_columns"],
                {index["name"]: (index["column_names"], index["unique"]) for index in schema.get_indexes(name)},
            )
            for name in schema.get_table_names()
        }
        return tables | {name: [it["name"] for it in schema.get_columns(name)] for name in schema.get_view_names()}


def test_a_new_warehouse_has_the_tables_and_views_of_the_sample(build, sqlite, second, tmp_path):
    sync_file(build(), second)
    assert definitions(second) == definitions(load_sample(4, sqlite, tmp_path))


@pytest.mark.slow
@pytest.mark.parametrize("revision", [1, 2, 3])
def test_an_upgraded_warehouse_has_the_tables_and_views_of_a_new_one(sample, revision, build, url):
    after_upgrade = definitions(upgraded(sample(revision)))
    with create_engine(url, poolclass=NullPool).begin() as connection:
        for name in reversed(after_upgrade):
            connection.exec_driver_sql(f"DROP {'VIEW' if isinstance(after_upgrade[name], list) else 'TABLE'} {name}")
    sync_file(build(), url)
    assert after_upgrade == definitions(url)
