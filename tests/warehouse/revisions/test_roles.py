"""A fleet's roles on PostgreSQL, as hosts and readers meet them after the upgrade."""

import pytest
from sqlalchemy import select
from sqlalchemy.exc import DBAPIError

from hermes_orm import HermesError, HermesSession, Message

from ..plain import new_role, restrict, sql, tables_with_origin
from ..support import TOTAL, by_day, noon, read, sync_file, turn
from .samples import FILES, PRICES, everything_in, load_sample, upgraded

pytestmark = pytest.mark.slow

RELATIONS = """SELECT relname, pg_get_userbyid(relowner) FROM pg_class
               WHERE relkind IN ('r', 'v', 'S') AND relnamespace = 'public'::regnamespace"""
WRITE = "SELECT, INSERT, UPDATE, DELETE"


@pytest.fixture(params=[1, 2, 3])
def owner(request, postgres, tmp_path):
    """The name and URL of a role that made the fleet's old tables. ``postgres`` is the URL of an admin."""
    name, url = new_role(postgres, "owner")
    sql(postgres, f"GRANT CREATE ON SCHEMA public TO {name}")
    return name, load_sample(f"{request.param}_fleet", url, tmp_path)


def role_that_may(url, privileges, on="ALL TABLES IN SCHEMA public"):
    """The URL of a new role."""
    name, as_role = new_role(url, "user")
    sql(url, f"GRANT {privileges} ON {on} TO {name}")
    return as_role


def test_after_an_admins_report_hosts_go_on_syncing_and_no_one_gains_a_right(postgres, owner, build):
    as_host, as_reader = role_that_may(postgres, WRITE), role_that_may(postgres, "SELECT")
    stranger, as_stranger = new_role(postgres, "stranger")
    sql(postgres, f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {stranger}")
    assert len(read(postgres, select(HermesSession.id))) == 9

    sync_file(build(FILES["laptop/default"] + turn("twin", "more", noon(11), 11)), as_host, "laptop/default")
    sync_file(build(FILES["server/default"]), as_host, "new/default")
    assert (sql(as_reader, TOTAL), len(read(as_reader, select(HermesSession.id)))) == ([(1_004_550 + 11,)], 9)
    for name, its_owner in sql(postgres, RELATIONS):
        assert its_owner == owner[0]
        with pytest.raises(DBAPIError, match="permission denied"):
            sql(as_stranger, f"SELECT FROM {name}")
    with pytest.raises(DBAPIError, match="permission denied"):
        sql(as_reader, "DELETE FROM hermes_stored_messages")


def test_a_host_that_may_not_upgrade_changes_nothing_and_is_told_who_may(postgres, owner, build):
    as_host, before = role_that_may(postgres, WRITE), everything_in(postgres)
    with pytest.raises(HermesError, match=f"Nothing was changed. Run it as '{owner[0]}'"):
        sync_file(build(), as_host, "laptop/default")
    assert everything_in(postgres) == before


def test_a_restricted_role_reads_and_syncs_only_its_own_origin(postgres, owner, build):
    as_tenant = role_that_may(postgres, WRITE)
    restrict(postgres, "priced/default")
    ((before,),) = sql(upgraded(postgres), TOTAL)
    more = FILES["priced/default"] + turn("priced", "more", noon(11), 11)
    assert sync_file(build(more), as_tenant, "priced/default", prices=PRICES).added == 0
    for table in tables_with_origin(postgres):
        assert sql(as_tenant, f"SELECT FROM {table} WHERE origin <> 'priced/default'") == []
    assert set(read(as_tenant, select(Message.session_id))) == {("priced",)}
    assert sql(postgres, TOTAL) == [(before + 11,)]
    if int(sql(postgres, "SHOW server_version_num")[0][0]) >= 150000:
        assert sum(by_day(as_tenant).values()) == 1_000_000 + 11
    with pytest.raises(HermesError, match=r"row-level security.*--host"):
        sync_file(build(FILES["laptop/default"]), as_tenant, "laptop/default")


def test_hosts_that_policies_keep_apart_keep_their_own_versions_of_a_session(postgres, tmp_path, build):
    """Each host saw only its own rows, so no sync has marked a clone. Merging would show one's text to the other."""
    load_sample("3_fleet", postgres, tmp_path)
    sql(postgres, "DELETE FROM hermes_clones")
    as_host, before = role_that_may(postgres, WRITE), by_day(postgres)
    restrict(postgres, "server/default")
    assert by_day(upgraded(postgres)) == before
    assert sync_file(build(FILES["server/default"]), as_host, "server/default", content=True).added == 0
    assert by_day(postgres) == before
    asked = "SELECT origin, content FROM hermes_stored_messages WHERE content IN ('Ask laptop', 'Ask server')"
    assert sql(as_host, asked) == [("server/default", "Ask server")]


def test_policies_for_readers_alone_do_not_stop_the_merge(postgres, tmp_path):
    load_sample("3_fleet", postgres, tmp_path)
    role_that_may(postgres, "SELECT")
    restrict(postgres, "server/default")
    assert by_day(upgraded(postgres))[3] == 1000


def test_a_reader_of_the_spend_alone_goes_on_reading_just_that(postgres, tmp_path):
    load_sample("2_fleet", postgres, tmp_path)
    as_accountant = role_that_may(postgres, "SELECT", on="hermes_spend")
    sql(postgres, "ALTER VIEW hermes_spend SET (security_barrier = true)")
    upgraded(postgres)
    assert sql(as_accountant, "SELECT sum(total_tokens) FROM hermes_spend") == [(1_004_550,)]
    options = "SELECT reloptions FROM pg_class WHERE relname = 'hermes_spend'"
    assert sql(postgres, options) == [(["security_barrier=true"],)]
    for name in ("hermes_messages", "hermes_stored_messages"):
        with pytest.raises(DBAPIError, match="permission denied"):
            sql(as_accountant, f"SELECT FROM {name}")


def test_tables_that_an_early_revision_lacked_get_the_grants_of_the_messages(postgres, tmp_path):
    load_sample(2, postgres, tmp_path)
    sql(postgres, "GRANT SELECT ON hermes_messages TO PUBLIC")
    upgraded(postgres)
    for table in ("hermes_stored_prompts", "hermes_forgotten"):
        rights = f"SELECT has_table_privilege('public', '{table}', r) FROM unnest(ARRAY['SELECT', 'DELETE']) AS r"
        assert sql(postgres, rights) == [(True,), (False,)]
