"""Each change is reported once, by name, with the right severity."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import hermes_orm
from hermes_orm import Base, ErrNotHermes, check_drift, testing

from ..support import cli, cli_json, fixture_sql, schema_sql

KEY = "billing_mode, task)"


def changes(path, **options):
    return sorted((c.severity, c.kind, c.table, c.name) for c in check_drift(path, **options).changes)


def alarms(path):
    return [change for change in changes(path) if change[0] != "older"]


def retyped(table, name, kind):
    return f"ALTER TABLE {table} DROP {name}; ALTER TABLE {table} ADD {name} {kind};"


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ("ALTER TABLE sessions DROP cwd", [("breaking", "column_missing", "sessions", "cwd")]),
        ("ALTER TABLE sessions DROP hidden", [("older", "column_missing", "sessions", "hidden")]),
        (
            "ALTER TABLE sessions RENAME title TO name",
            [("breaking", "column_missing", "sessions", "title"), ("newer", "column_added", "sessions", "name")],
        ),
        (
            "ALTER TABLE session_model_usage RENAME task TO job",
            [
                ("breaking", "column_missing", "session_model_usage", "task"),
                ("newer", "column_added", "session_model_usage", "job"),
            ],
        ),
        (retyped("sessions", "ended_at", "TEXT"), [("breaking", "type", "sessions", "ended_at")]),
        ("DROP TABLE async_delegations", [("breaking", "table_missing", "async_delegations", "async_delegations")]),
        ("ALTER TABLE messages ADD mood TEXT", [("newer", "column_added", "messages", "mood")]),
        ("CREATE TABLE dreams (x)", [("newer", "table_added", "dreams", "dreams")]),
        ("CREATE VIRTUAL TABLE v USING dbstat", [("newer", "table_added", "v", "v")]),
        ("UPDATE schema_version SET version = 34", [("newer", "version", "schema_version", "version")]),
        (retyped("sessions", "cwd", "VARCHAR(9)") + retyped("sessions", "ended_at", "DOUBLE"), []),
        ("CREATE INDEX i ON sessions (lower(title)); CREATE VIEW v AS SELECT 1; ANALYZE", []),
        (fixture_sql("search_index") + "CREATE VIRTUAL TABLE notes USING fts5(x); CREATE TABLE state_meta (x)", []),
        ("ALTER TABLE sessions ADD handoff_pending INTEGER", []),
    ],
)
def test_a_change_at_the_head(build, change, expected):
    assert changes(build(change, 33)) == expected


def test_a_key_is_judged_by_the_files_own_version(build):
    without_task = schema_sql(33).replace(KEY, "billing_mode)")
    assert changes(build(without_task, None)) == [("breaking", "primary_key", *["session_model_usage"] * 2)]
    assert alarms(build("ALTER TABLE session_model_usage ADD task TEXT", 21)) == []
    assert alarms(build(schema_sql(20).replace(", billing_base_url, billing_mode)", ")"), None)) == []
    assert alarms(build("UPDATE schema_version SET version = 21", 22)) == []


def test_a_column_added_between_two_numbers_is_required_only_from_the_next(build):
    assert alarms(build("ALTER TABLE sessions DROP cwd", 14)) == []
    assert alarms(build("ALTER TABLE sessions DROP cwd", 15)) == [("breaking", "column_missing", "sessions", "cwd")]
    assert ("older", "table_missing", "system_prompts", "system_prompts") in changes(build(version=22))


@pytest.mark.parametrize(
    "odd",
    [
        "DROP TABLE schema_version",
        "DELETE FROM schema_version",
        "UPDATE schema_version SET version = 'latest'",
        "UPDATE schema_version SET version = -1",
        "INSERT INTO schema_version VALUES (5)",
        "ALTER TABLE schema_version RENAME version TO number",
    ],
)
@pytest.mark.slow
def test_a_file_without_a_usable_version_is_still_compared(build, odd):
    path = build(f"{odd}; ALTER TABLE sessions DROP end_reason", 33)
    assert (check_drift(path).version, changes(path)) == (
        None,
        [("breaking", "column_missing", "sessions", "end_reason")],
    )


@pytest.mark.parametrize("change", ["DROP TABLE messages", "ALTER TABLE sessions DROP source"])
def test_losing_what_identifies_hermes_is_not_drift(build, change):
    with pytest.raises(ErrNotHermes):
        check_drift(build(change, 33))


def test_an_open_database_is_judged_before_padding(small):
    with hermes_orm.open(small) as db:
        assert check_drift(db) == check_drift(small)
        assert (check_drift(db).ok, check_drift(db).version) == (True, 22)


def test_assert_no_drift_lists_the_breaking_changes(build, small):
    testing.assert_no_drift(small)
    with pytest.raises(AssertionError, match=r"changes:\n  Column sessions\.cwd is gone[^\n]*$"):
        testing.assert_no_drift(build("ALTER TABLE sessions DROP cwd; CREATE TABLE new (x)"))


# Plain columns that Hermes has had since schema 13 or before, so that schema 33 must have them.
OLD = [
    *(("sessions", name) for name in ("user_id", "model", "title", "ended_at", "input_tokens", "cost_status")),
    *(("messages", name) for name in ("content", "tool_calls", "token_count", "reasoning", "observed")),
]


@given(
    st.dictionaries(st.sampled_from(OLD), st.sampled_from(["drop", "rename", "retype"]), max_size=5),
    st.sets(st.sampled_from(["key", "drop table", "add column", "add table", "version"])),
    st.sampled_from(list(Base.metadata.tables)),
    st.booleans(),
)
def test_random_changes_are_each_found_and_nothing_else(build, columns, others, table, with_baseline):
    script, expected = schema_sql(33), []
    if "key" in others:
        script = script.replace(KEY, "billing_mode)")
        expected.append(("breaking", "primary_key", "session_model_usage", "session_model_usage"))
    for (owner, name), action in columns.items():
        edits = {"drop": f"DROP {name}", "rename": f"RENAME {name} TO {name}_2"}
        script += retyped(owner, name, "BLOB") if action == "retype" else f"ALTER TABLE {owner} {edits[action]};"
        expected.append(("breaking", "type" if action == "retype" else "column_missing", owner, name))
        expected += [("newer", "column_added", owner, f"{name}_2")] * (action == "rename")
    gone = "async_delegations" if table == "system_prompts" else "system_prompts"
    for name, sql, change in (
        ("drop table", f"DROP TABLE {gone}", ("breaking", "table_missing", gone, gone)),
        ("add column", f"ALTER TABLE {table} ADD extra", ("newer", "column_added", table, "extra")),
        ("add table", "CREATE TABLE extra (x)", ("newer", "table_added", "extra", "extra")),
        ("version", "UPDATE schema_version SET version = 99", ("newer", "version", "schema_version", "version")),
    ):
        if name in others:
            script, expected = f"{script}{sql};", [*expected, change]
    path = build(script, None)
    baseline = path.with_name("baseline.json")
    if with_baseline:
        baseline.write_text(cli("schema", "--json", "--db", build(version=33)).stdout)
    assert changes(path, baseline=baseline if with_baseline else None) == sorted(expected)


@pytest.mark.slow
def test_a_lost_column_is_never_padded_in_silence(build, small, tmp_path, caplog):
    assert (cli_json("report", "--db", small)["notes"][0][:10], caplog.messages) == ("50 tokens ", [])
    path = build("ALTER TABLE sessions RENAME input_tokens TO prompt_tokens")
    assert "has lost sessions.input_tokens" in cli("report", "--db", path, status=2).stderr
    assert "statements that rest on them will fail: sessions.input_tokens." in caplog.messages[0]
    warehouse = f"sqlite:///{tmp_path}/warehouse.db"
    assert "has lost sessions.input_tokens" in cli("sync", warehouse, "--db", path, status=2).stderr
    cli("sync", warehouse, "--db", build("ALTER TABLE sessions DROP rewind_count"))
