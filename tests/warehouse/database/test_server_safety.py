"""On PostgreSQL: row-level security holds, forgetting reaches the statistics, and no wait is silent or endless."""

import logging

import pytest
from sqlalchemy import NullPool, create_engine, event
from sqlalchemy.exc import DBAPIError

from hermes_orm import HermesError, warehouse
from hermes_orm.warehouse.database import waiting

from ...support import cli
from ..plain import chat, new_role, requests, restrict, send, sql, tables_with_origin

SAMPLES = "SELECT DISTINCT tablename FROM pg_stats WHERE concat(most_common_vals, histogram_bounds) ~ 'diagnosis|u-47'"
PATIENTS = "".join(chat(f"s{number}", f"My diagnosis is {number}", user_id="u-47") for number in range(5))


def role_with_all_rights(url):
    name, its_url = new_role(url, "host")
    sql(url, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {name}")
    return its_url


def test_the_view_shows_a_tenant_no_other_origin(build, postgres):
    send(build(chat("a", user_id="u1")), postgres, "one")
    send(build(chat("b", user_id="u2")), postgres, "two")
    tenant, owners = role_with_all_rights(postgres), "SELECT DISTINCT owner_id FROM hermes_spend ORDER BY 1"
    restrict(postgres, "one")
    assert sql(postgres, owners) == [("u1",), ("u2",)]
    if int(sql(postgres, "SHOW server_version_num")[0][0]) >= 150000:
        assert sql(tenant, owners) == [("u1",)]
    else:
        with pytest.raises(DBAPIError, match="cannot apply row-level security"):
            sql(tenant, owners)


@pytest.mark.slow
@pytest.mark.parametrize("yes", [[], ["--yes"]])
def test_a_role_that_sees_only_some_origins_cannot_forget(build, postgres, yes):
    send(build(chat("a", user_id="u1")), postgres, "two", content=True)
    tenant = role_with_all_rights(postgres)
    restrict(postgres, "one")
    assert "Run it as 'analyst'" in cli("forget", "--warehouse", tenant, "--owner", "u1", *yes, status=2).stderr


@pytest.mark.slow
@pytest.mark.parametrize("what", [("forget", "--owner", "u-47"), ("origins", "forget", "one")])
def test_forgetting_reaches_the_statistics(build, postgres, what):
    send(build(PATIENTS), postgres, content=True)
    sql(postgres, "ANALYZE")
    assert sql(postgres, SAMPLES)
    cli(*what, "--warehouse", postgres, "--yes")
    assert sql(postgres, SAMPLES) == []


@pytest.mark.slow
def test_a_role_that_cannot_clear_the_statistics_forgets_nothing(build, postgres):
    send(build(PATIENTS), postgres, content=True)
    sql(postgres, "ANALYZE")
    with pytest.raises(HermesError, match=r"statistics.*Run it as 'analyst'"):
        warehouse.forget(role_with_all_rights(postgres), owner="u-47")
    assert len(requests(postgres)) == 5


@pytest.fixture
def other(build, postgres, monkeypatch):
    """Another program's connection to a warehouse that has the origin "one"."""
    send(build(chat("a")), postgres)
    monkeypatch.setattr(waiting, "QUIET_SECONDS", 0.02)
    with create_engine(postgres, poolclass=NullPool).connect() as connection:
        yield connection


@pytest.mark.slow
@pytest.mark.parametrize("holding", ["LOCK TABLE {}", "SELECT FROM {} FOR UPDATE"])
def test_a_wait_is_announced_with_whom_it_is_for(build, postgres, other, monkeypatch, holding):
    process = other.exec_driver_sql("SELECT pg_backend_pid()").scalar()
    for table in tables_with_origin(postgres):
        other.exec_driver_sql(holding.format(table))
    said = []
    lets_go = [lambda record: said.append(record.getMessage()) or other.rollback()]
    monkeypatch.setattr(logging.getLogger("hermes_orm"), "filters", lets_go)
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 30)
    assert send(build(chat("a") + chat("b")), postgres).added == 1
    assert [("Waiting for another" in line, str(process) in line) for line in said] == [(True, True)]


@pytest.mark.slow
def test_a_wait_ends(build, postgres, other, monkeypatch):
    other.exec_driver_sql(f"LOCK TABLE {', '.join(tables_with_origin(postgres))}")
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 1)
    with pytest.raises(HermesError, match="Another program has kept it locked"):
        send(build(chat("b")), postgres)


@pytest.mark.slow
def test_a_host_that_falls_asleep_in_a_sync_stalls_no_other(build, postgres, monkeypatch):
    send(build(chat("a")), postgres)
    sleeper, added = create_engine(postgres, poolclass=NullPool), []
    monkeypatch.setattr(waiting, "WAIT_SECONDS", 4)

    @event.listens_for(sleeper, "after_cursor_execute", named=True)
    def sleep_while_another_syncs(statement, **_others):
        if statement.startswith("INSERT") and not added:
            monkeypatch.setattr(waiting, "WAIT_SECONDS", 30)
            added.append(send(build(chat("c")), postgres).added)

    with pytest.raises(HermesError, match="changed nothing"):
        send(build(chat("b")), sleeper)
    assert (added, sql(postgres, "SELECT sum(total_tokens) FROM hermes_spend")) == ([1], [(2_000_000,)])
