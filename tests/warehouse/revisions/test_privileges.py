"""Replacing tables keeps who may do what. The tables here are small stand-ins for those of any two revisions."""

import pytest
from sqlalchemy import NullPool, create_engine
from sqlalchemy.exc import DBAPIError

from hermes_orm import HermesError
from hermes_orm.warehouse.database.dependents import drop_relations, refuse_dependents
from hermes_orm.warehouse.database.privileges import apply_access, record_access
from hermes_orm.warehouse.database.secure_views import create_view
from hermes_orm.warehouse.database.statistics import clear_statistics

from ..plain import new_role, restrict, sql

pytestmark = pytest.mark.slow

OLD = (
    "CREATE TABLE notes (origin text, id int PRIMARY KEY, words text, dropped text)",
    "CREATE TABLE requests (digest text)",
    "CREATE VIEW totals AS SELECT origin, count(*) AS n FROM notes GROUP BY origin",
    "INSERT INTO notes VALUES ('one', 1, 'Ours', ''), ('two', 2, 'Theirs', '')",
)
TAKES_AFTER = {"notes": "notes", "totals": "totals", "new_notes": "notes", "new_requests": ("requests", "notes")}


def replace_tables(url, takes_after=TAKES_AFTER):
    with create_engine(url, poolclass=NullPool).begin() as connection:
        access = record_access(connection, ["notes", "requests", "totals", "absent"])
        refuse_dependents(connection, ["notes", "requests", "totals", "absent"])
        connection.exec_driver_sql("CREATE TABLE new_notes AS SELECT origin, id, words FROM notes")
        connection.exec_driver_sql("CREATE TABLE new_requests AS SELECT 'x' AS digest")
        drop_relations(connection, views=["totals"], tables=["notes", "requests", "absent"])
        create_view(connection, "notes", "SELECT origin, id, words FROM new_notes")
        create_view(connection, "totals", "SELECT origin, count(*) AS n FROM new_notes GROUP BY origin")
        apply_access(connection, access, takes_after)


@pytest.fixture
def owner(postgres):
    """The name and URL of the role that made the old tables."""
    name, url = new_role(postgres, "owner")
    sql(postgres, f"GRANT CREATE ON SCHEMA public TO {name}")
    sql(url, ";".join(OLD))
    return name, url


def refused(url, statement, why="permission denied"):
    with pytest.raises(DBAPIError, match=why):
        sql(url, statement)


def test_an_admins_upgrade_keeps_the_owner_and_grants_and_adds_none(postgres, owner):
    (host, as_host), (stranger, as_stranger) = new_role(postgres, "Odd %s :host"), new_role(postgres, "stranger")
    sql(postgres, f'GRANT SELECT, INSERT ON notes TO "{host}" WITH GRANT OPTION')
    sql(postgres, f"ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO {stranger}, PUBLIC")
    sql(postgres, "CREATE SCHEMA analyst")  # It comes first in the admin's search path.
    replace_tables(postgres)
    placed = "SELECT schemaname, tableowner FROM pg_tables WHERE tablename ~ '^new_'"
    assert sql(postgres, placed) == [("public", owner[0])] * 2
    for name in TAKES_AFTER:
        refused(as_stranger, f"SELECT FROM {name}")
        assert sql(owner[1], f"SELECT count(*) > 0 FROM {name}") == [(True,)]
    sql(as_host, f"INSERT INTO new_notes VALUES ('one', 3, 'More'); GRANT SELECT ON new_notes TO {stranger}")
    refused(as_host, "DELETE FROM new_notes")
    assert sql(as_stranger, "SELECT count(*) FROM new_notes") == [(3,)]


def test_readers_of_a_view_or_of_some_columns_go_on_reading_just_that(postgres, owner):
    reader, as_reader = new_role(postgres, "reader")
    sql(postgres, f"GRANT SELECT ON totals TO {reader}; GRANT SELECT (id, dropped) ON notes TO {reader}")
    replace_tables(owner[1])
    assert sql(as_reader, "SELECT sum(n), (SELECT sum(id) FROM notes) FROM totals") == [(2, 3)]
    refused(as_reader, "SELECT words FROM notes")
    refused(as_reader, "SELECT words FROM new_notes")
    restrict(postgres, "one")
    refused(as_reader, "SELECT * FROM totals", "cannot apply row-level security")
    if int(sql(postgres, "SHOW server_version_num")[0][0]) >= 150000:
        sql(postgres, f"ALTER VIEW totals SET (security_invoker = true); GRANT SELECT ON new_notes TO {reader}")
        assert sql(as_reader, "SELECT * FROM totals") == [("one", 1)]


def test_policies_are_carried_over(postgres, owner):
    tenant, as_tenant = new_role(postgres, "tenant")
    sql(
        postgres,
        f"""CREATE TABLE tenants AS SELECT '{tenant}' AS name, 'one' AS origin;
        GRANT ALL ON notes, totals, tenants TO {tenant};
        ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
        CREATE POLICY "Own: 100%" ON notes TO {tenant}
            USING (EXISTS (SELECT FROM tenants t WHERE t.origin = notes.origin AND name = current_user));
        CREATE POLICY polite ON notes AS RESTRICTIVE FOR INSERT WITH CHECK (words NOT LIKE '%:rude%');
        DROP TABLE requests""",
    )
    replace_tables(postgres)
    assert sql(as_tenant, "SELECT words FROM new_notes") == [("Ours",)]
    assert sql(as_tenant, "SELECT digest FROM new_requests") == [("x",)]
    assert sql(owner[1], "SELECT words FROM new_notes") == []
    refused(as_tenant, "INSERT INTO new_notes VALUES ('one', 3, 'So :rude')", "polite")
    if int(sql(postgres, "SHOW server_version_num")[0][0]) >= 150000:
        assert sql(as_tenant, "SELECT words, n FROM notes, totals") == [("Ours", 1)]
    else:
        refused(as_tenant, "SELECT words FROM notes", "cannot apply row-level security")


def test_a_policy_that_cannot_be_carried_over_is_named_and_nothing_changes(postgres, owner):
    sql(postgres, "CREATE POLICY odd ON notes USING (dropped = '')")
    with pytest.raises(HermesError, match=r"policy 'odd' of notes over to new_notes: column .dropped."):
        replace_tables(postgres)
    assert sql(postgres, "SELECT to_regclass('new_notes'), count(dropped) FROM notes") == [(None, 2)]


def test_a_secured_table_cannot_become_a_view_of_open_ones(postgres, owner):
    restrict(postgres, "one")
    with pytest.raises(HermesError, match="notes has row-level security"):
        replace_tables(postgres, TAKES_AFTER | {"new_notes": "requests"})


def test_a_role_that_cannot_upgrade_is_told_who_can(postgres, owner):
    host, as_host = new_role(postgres, "host")
    sql(postgres, f"GRANT ALL ON ALL TABLES IN SCHEMA public TO {host}")
    with pytest.raises(HermesError, match=f"Run it as '{owner[0]}' or 'analyst'"):
        replace_tables(as_host)
    sql(postgres, "ALTER TABLE notes ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY")
    with pytest.raises(HermesError, match="Run it as 'analyst'"):
        replace_tables(owner[1])


def test_a_users_own_views_keys_and_triggers_are_named(url):
    trigger = "CREATE TRIGGER my_audit BEFORE UPDATE ON notes FOR EACH ROW " + (
        "BEGIN SELECT 1; END" if url.startswith("sqlite") else "EXECUTE FUNCTION suppress_redundant_updates_trigger()"
    )
    own = ('CREATE VIEW my_view AS SELECT n FROM "totals"', "CREATE TABLE my_tags (note int REFERENCES notes)", trigger)
    for statement in (*OLD, *own, "CREATE VIEW unrelated AS SELECT 1 AS notes_count"):
        sql(url, statement)
    with pytest.raises(HermesError) as refusal:
        replace_tables(url)
    assert [name in str(refusal.value) for name in ("my_view", "my_tags", "my_audit", "unrelated")] == [1, 1, 1, 0]
    for statement in ("DROP VIEW my_view", "DROP TABLE my_tags"):
        sql(url, statement)
    sql(url, "DROP TRIGGER my_audit" + ("" if url.startswith("sqlite") else " ON notes"))
    replace_tables(url)
    assert sql(url, "SELECT sum(n) FROM totals") == [(2,)]


@pytest.mark.parametrize(("removal", "left"), [("DELETE FROM notes", 0), ("UPDATE notes SET words = NULL", 2)])
def test_statistics_are_cleared_when_nothing_is_left_to_sample(postgres, owner, removal, left):
    samples = "SELECT count(*) FROM pg_stats WHERE CAST(histogram_bounds AS text) ~ 'Theirs'"
    sql(postgres, "ALTER TABLE notes ADD at timestamptz NOT NULL DEFAULT now(), ADD flag bool NOT NULL DEFAULT true")
    sql(postgres, "ANALYZE notes")
    assert sql(postgres, samples) == [(1,)]
    with create_engine(owner[1], poolclass=NullPool).begin() as connection:
        connection.exec_driver_sql(removal)
        clear_statistics(connection, ["notes", "requests"], "Forgetting")
    assert sql(postgres, samples) + sql(postgres, "SELECT count(*) FROM notes") == [(0,), (left,)]
