"""Other people's tools, given the URL. Each must find the view ``hermes_usage``, and add it up."""

import os
import shutil

import pytest

import hermes_orm

from ..support import cli

pytestmark = [pytest.mark.tools, pytest.mark.filterwarnings("default")]  # Their warnings are not ours to fix.


@pytest.fixture(autouse=True)
def hermes_home(small, copies, monkeypatch, tmp_path):
    """Make the bare URL mean the small database, and keep the tools from reporting to their makers."""
    os.mkdir(os.environ["HERMES_HOME"])
    shutil.copy(small, os.environ["HERMES_HOME"])
    monkeypatch.setenv("RUNTIME__DLTHUB_TELEMETRY", "false")
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    monkeypatch.setenv("DLT_DATA_DIR", str(tmp_path / "dlt"))
    monkeypatch.chdir(tmp_path)
    yield
    hermes_orm.remove_copies()  # Some tools keep their engines for good.


def test_pandas():
    import pandas

    assert pandas.read_sql_table("hermes_usage", "hermes://")["total_tokens"].sum() == 2250
    assert pandas.read_sql("SELECT * FROM hermes_usage", "hermes://")["total_tokens"].sum() == 2250
    assert str(pandas.read_sql_table("hermes_tool_calls", "hermes://")["called"].min()) == "2026-06-01 10:00:20"


def test_polars():
    import polars
    from sqlalchemy import create_engine

    assert polars.read_database("SELECT * FROM hermes_usage", create_engine("hermes://"))["total_tokens"].sum() == 2250


def test_langchain():
    from langchain_community.utilities import SQLDatabase

    database = SQLDatabase.from_uri("hermes://?max_age=60", view_support=True)
    assert [name for name in database.get_usable_table_names() if "hermes" in name or "fts" in name] == [
        "hermes_spend",
        "hermes_tool_calls",
        "hermes_turns",
        "hermes_usage",
    ]
    described = database.get_table_info()
    assert "total_tokens INTEGER" in described
    assert "chat\tlarge" in described  # One of the sample rows that it shows a model.
    assert database.run("SELECT sum(total_tokens) FROM hermes_usage") == "[(2250,)]"


def test_dlt():
    import dlt
    from dlt.sources.sql_database import sql_database
    from sqlalchemy import create_engine

    source = sql_database(create_engine("hermes://"), include_views=True)
    assert [name for name in sorted(source.resources) if "hermes" in name or "fts" in name] == [
        "hermes_spend",
        "hermes_tool_calls",
        "hermes_turns",
        "hermes_usage",
    ]
    pipeline = dlt.pipeline("hermes", destination="duckdb", dataset_name="history")
    pipeline.run(source)
    with pipeline.sql_client() as client:
        assert client.execute_sql("SELECT sum(total_tokens) FROM hermes_usage") == [(2250,)]


@pytest.mark.parametrize("address", ["hermes://?archive=true", "hermes://?profile=*"])
def test_langchain_on_several_origins(address):
    from langchain_community.utilities import SQLDatabase

    cli("sync", "--content")
    database = SQLDatabase.from_uri(address, view_support=True)
    assert "messages" in database.get_usable_table_names()
    described = database.get_table_info()
    assert described.count("3 rows from messages table:\nid\tsession_id") == 1
    assert "chat\tlarge" in described
    assert database.run("SELECT sum(total_tokens) FROM hermes_usage") == "[(2250,)]"
