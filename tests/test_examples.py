"""The scripts in docs/examples, run as users run them. The figures are worked out in fixtures/small.sql."""

import os
import re
import shutil
from datetime import date

import pytest
from sqlalchemy import NullPool, create_engine

from .support import ROOT, run_python, session, usage
from .warehouse.support import noon, query, sync_file, turn

pytestmark = pytest.mark.slow


def example(name, *arguments):
    """The words of each line that it prints."""
    return [" ".join(line.split()) for line in run_python(ROOT / f"docs/examples/{name}.py", *arguments).splitlines()]


@pytest.fixture
def crm(postgres):
    with create_engine(postgres, poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql("CREATE TABLE customers AS SELECT 7 AS id, 'Harbour Ltd' AS name")
    return postgres


@pytest.fixture
def fleet(small, tmp_path):
    """Run fleet.py on two hosts, each with two profiles. All four hold the same sessions."""
    for profile in ("", "profiles/work"):
        os.makedirs(home := os.path.join(os.environ["HERMES_HOME"], profile))
        shutil.copy(small, home)
    return lambda target: [line for host in ("host-1", "host-2") for line in example("fleet", host, target)]


FLEET = [(f"host-{number}/{profile}", 2250) for number in (1, 2) for profile in ("default", "work")]


def test_spend_by_source(small):
    assert example("spend_by_source", small) == [
        "cron 50 tokens no price",
        "subagent 300 tokens $0.10",
        "telegram 1,900 tokens $0.54",
    ]


def test_into_pandas(small):
    assert example("into_pandas", small) == [
        "model large local small",
        "day",
        "2026-06-01 1500 0 700",
        "2026-06-02 0 50 0",
    ]


def test_cost_by_customer(small, crm):
    assert example("cost_by_customer", crm, small) == [
        "(no customer) 50 tokens no price",
        "Harbour Ltd 2,200 tokens $0.64",
    ]


def test_budgets(small):
    assert example("budgets", small) == ["source usd cost_usd left", "slack 10.0 NaN NaN", "telegram 5.0 0.54 4.46"]


def test_two_engines(small, crm):
    assert example("two_engines", crm, small) == ["Harbour Ltd 2,200 tokens"]


def test_a_fleet_syncs_to_one_server(fleet, postgres):
    assert fleet(postgres) == [f"{origin} SyncResult(added=3, updated=0, removed=0, kept=0)" for origin, _ in FLEET]
    assert query(postgres, "SELECT origin FROM hermes_origins ORDER BY 1") == [(origin,) for origin, _ in FLEET]
    with create_engine(postgres, poolclass=NullPool).connect() as connection:
        totals = connection.exec_driver_sql("SELECT origin, sum(total_tokens) FROM hermes_usage GROUP BY 1 ORDER BY 1")
        assert totals.all() == FLEET[:1]  # The sessions count once, for the first origin that sent them.


@pytest.fixture
def three_files(small, build):
    """The second is a clone of the first. In the third, a session of user 8 runs from June into July."""
    chat = session("long", user_id="8", started_at=noon(30))
    for model, day in (("june", 30), ("july", 31)):  # With a model for each month, no share is an estimate.
        spent = {"input_tokens": 400, "estimated_cost_usd": 1.0, "first_seen": noon(day), "last_seen": noon(day) + 30}
        chat += turn("long", model, noon(day), 400, 1.0) + usage("long", model, **spent)
    third = build(chat)
    return {"one": small, "two": small, "three": third}


@pytest.fixture
def three_hosts(three_files, postgres):
    for origin, path in three_files.items():
        sync_file(path, postgres, origin)
    return postgres


@pytest.mark.parametrize("place", ["laptop", "fleet"])
def test_chargeback(three_files, place, tmp_path, request):
    (members := tmp_path / "members.csv").write_text("user_id,team\n7,Harbour\n8,Office\n9,Idle\n")
    if place == "laptop":
        for profile, path in three_files.items():
            os.makedirs(home := os.path.join(os.environ["HERMES_HOME"], "profiles", profile))
            shutil.copy(path, home)
    url = [request.getfixturevalue("three_hosts")] if place == "fleet" else []
    assert example("chargeback", members, "2026-06", "Europe/Berlin", *url) == [
        "(no team) 50 tokens $0.00 and 50 tokens without a price",
        "Harbour 2,200 tokens $0.64",
        "Office 400 tokens $1.00",
    ]


def test_the_manuals_query_for_a_bi_tool(three_hosts):
    (sql,) = re.findall(r"```sql\n(.*?)```", (ROOT / "docs/fleets.md").read_text("utf-8"), re.DOTALL)
    assert [(str(month), owner, float(cost or 0), *rest) for month, owner, cost, *rest in query(three_hosts, sql)] == [
        ("2026-06-01", "7", 0.64, 2200, 0),
        ("2026-06-01", "8", 1.0, 400, 0),
        ("2026-06-01", None, 0, 50, 50),
        ("2026-07-01", "8", 1.0, 400, 0),
    ]


def test_duckdb_reads_a_fleets_files(fleet, tmp_path):
    import duckdb

    fleet(tmp_path)
    totals = f"SELECT origin, sum(total_tokens) FROM '{tmp_path}/*.parquet' GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(totals).fetchall() == FLEET
    by_day = f"SELECT day, sum(total_tokens) FROM '{tmp_path}/host-1.work.parquet' GROUP BY 1 ORDER BY 1"
    assert duckdb.sql(by_day).fetchall() == [(date(2026, 6, 1), 2200), (date(2026, 6, 2), 50)]


@pytest.mark.spark
def test_spark_reads_a_fleets_files(fleet, tmp_path):
    (folder := tmp_path / "fleet").mkdir()
    fleet(folder)
    script = """
import sys
from pyspark.sql import SparkSession
builder = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false")
spark = builder.config("spark.driver.host", "127.0.0.1").getOrCreate()
usage = spark.read.parquet(sys.argv[1])
print(sorted(map(tuple, usage.groupBy("origin").sum("total_tokens").collect())))
print(usage.agg({"started": "min"}).first()[0], usage.agg({"day": "max"}).first()[0])
"""
    printed = run_python("-c", script, folder, cwd=tmp_path, env=os.environ | {"SPARK_LOCAL_IP": "127.0.0.1"})
    assert printed.splitlines()[-2:] == [str(FLEET), "2026-06-01 10:00:00 2026-06-02"]
