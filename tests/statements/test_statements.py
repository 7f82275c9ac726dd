"""With the user's own statements, a change is breaking only if one of them reads it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from sqlalchemy import bindparam, event, func, select, text, tuple_
from sqlalchemy.orm import aliased, load_only, undefer

import hermes_orm
from hermes_orm import AsyncDelegation, HermesSession, SystemPrompt, ToolCall, Usage, check_drift, queries, testing
from hermes_orm.errors import BadInput
from hermes_orm.facts.groups import Facts

from ..facts.varied import STATEMENTS
from ..schema.test_changes import KEY, retyped
from ..schema.test_command import FORMAT_1
from ..support import ROOT, cli, cli_json, fixture_sql, schema_sql

S = HermesSession
OTHER = aliased(S)
EVERY = select(S).subquery()


def alarms(source, *statements, baseline=None):
    found = check_drift(source, baseline, statements=statements).changes
    return [(c.severity, c.kind, c.name) for c in found if c.severity in ("breaking", "unused")]


def renamed(column):
    table, name = column.split(".")
    return f"ALTER TABLE {table} RENAME {name} TO {name}_2;"


@pytest.mark.parametrize(
    ("statement", "read", "unread"),
    [
        (select(S), "sessions.handoff_error", "messages.content"),
        (select(OTHER.id).where(OTHER.title == "a"), "sessions.title", "sessions.handoff_error"),
        (select(S.cost_usd), "session_model_usage.actual_cost_usd", "sessions.end_reason"),
        (select(S.owner_id), "sessions.user_id", "sessions.input_tokens"),
        (select(S.prompt), "sessions.system_prompt", "sessions.title"),
        (select(ToolCall.name), "messages.tool_calls", "messages.reasoning"),
        (select(func.sum(Usage.api_calls)), "sessions.api_call_count", "sessions.model"),
        (queries.usage_by("day"), "session_model_usage.first_seen", "sessions.title"),
        (queries.conversations(), "sessions.title", "sessions.handoff_error"),
        (
            select(func.count()).select_from(queries.history().order_by(None).subquery()),
            "messages.active",
            "messages.reasoning",
        ),
        (select(S.id).where(S.cwd == bindparam("a"), S.id.in_(bindparam("b"))), "sessions.cwd", "sessions.title"),
        (select(S.id).where(tuple_(S.cwd, S.id).in_([("a", "b")])), "sessions.cwd", "sessions.title"),
        (text("-- Mine\nSELECT cwd FROM sessions WHERE id = :id;"), "sessions.cwd", "sessions.title"),
        ("SELECT provider FROM hermes_usage", "sessions.billing_provider", "sessions.model"),
        ("SELECT provider FROM main.hermes_usage", "sessions.billing_provider", "sessions.model"),
        ('select S."CWD" from [Sessions] s', "sessions.cwd", "sessions.title"),
        ("SELECT 'title', cwd AS title FROM sessions -- title", "sessions.cwd", "sessions.title"),
        ("WITH s AS (SELECT * FROM sessions) SELECT cwd FROM s", "sessions.cwd", "sessions.title"),
        ("WITH s AS (SELECT id, cwd FROM sessions) SELECT id FROM s", "sessions.cwd", "sessions.title"),
        ("SELECT 1 FROM sessions JOIN session_model_usage USING (model)", "sessions.model", "sessions.title"),
        ("SELECT cwd FROM sessions, json_each(model_config)", "sessions.model_config", "sessions.title"),
        ("SELECT id FROM sessions WHERE cwd REGEXP 'a'", "sessions.cwd", "sessions.title"),
    ],
)
@pytest.mark.slow
def test_only_what_is_read_is_breaking(build, statement, read, unread):
    path = build(renamed(read) + renamed(unread))
    expected = [("breaking", "column_missing", read.split(".")[1]), ("unused", "column_missing", unread.split(".")[1])]
    assert alarms(path, statement) == alarms(path, statement, baseline=FORMAT_1) == expected


@pytest.mark.parametrize(
    ("key", "script", "kind", "name"),
    [
        (KEY, retyped("session_model_usage", "input_tokens", "TEXT"), "type", "input_tokens"),
        (KEY, "DROP TABLE session_model_usage", "table_missing", "session_model_usage"),
        ("billing_mode)", "", "primary_key", "session_model_usage"),
    ],
    ids=["type", "table", "key"],
)
def test_the_other_kinds_of_change(build, key, script, kind, name):
    path = build(schema_sql(22).replace(KEY, key) + script, None)
    assert alarms(path, select(S.total_tokens)) == [("breaking", kind, name)]
    assert alarms(path, select(S.title)) == [("unused", kind, name)]


@pytest.mark.slow
def test_the_message_says_which_statements(build):
    path, reads = build(renamed("sessions.title")), "SELECT title FROM sessions WHERE cwd = 'private'"

    def readers(statements):
        return check_drift(path, statements=statements).changes[0].message.partition(" It is read by ")[2]

    assert readers([select(S.id), reads, f"SELECT 1;\n{reads}"]) == "statement 2, statement 3 (line 2)."
    assert readers({"ids": select(S.id), "titles": select(S.title)}) == "titles."
    assert readers(reads) == readers(select(S.title)) == "statement 1."
    assert readers(reads for _ in range(7)).endswith("statement 5 and 2 more.")
    testing.assert_no_drift(path, FORMAT_1, statements=[select(S.id)])
    with pytest.raises(AssertionError, match=r"sessions\.title is gone.* It is read by statement 1\.$"):
        testing.assert_no_drift(path, statements=[reads])


@pytest.mark.parametrize("statements", [[], [S], [None], b"SELECT 1", ["-- nothing"], [Path()]])
def test_what_is_no_statement_is_refused(small, statements):
    with pytest.raises(BadInput, match=r"Give |Put "):
        check_drift(small, statements=statements)


@pytest.mark.slow
def test_sql_that_no_longer_compiles_is_breaking(build, tmp_path):
    joined = "SELECT title FROM sessions AS s JOIN messages ON session_id = s.id"
    assert alarms(build(), joined) == []
    (change, *_) = check_drift(build("ALTER TABLE messages ADD title"), statements=[joined]).changes
    assert (change.severity, change.kind, change.name) == ("breaking", "statement", "statement 1")
    assert "ambiguous column name: title" in change.message

    # The models know nothing of a fork's column. In double quotes, SQLite takes it for a string once it is gone.
    baseline, fork = tmp_path / "fork.json", build("ALTER TABLE messages ADD mood TEXT")
    baseline.write_text(cli("schema", "--json", "--db", fork).stdout)
    assert alarms(fork, "SELECT mood FROM messages", baseline=baseline) == []
    assert alarms(build(), "SELECT mood FROM messages") == [("breaking", "statement", "statement 1")]
    assert ("breaking", "column_missing", "mood") in alarms(build(), 'SELECT "mood" FROM messages', baseline=baseline)


@pytest.mark.slow
def test_a_column_that_no_release_confirms_is_breaking_once_it_is_due(build):
    gone = [("breaking", "column_missing", "hidden")]
    assert alarms(build(version=25), select(S.hidden)) == []
    assert alarms(build(renamed("sessions.hidden"), 26), select(S.hidden)) == gone
    assert alarms(build(renamed("sessions.hidden"), 26), select(S)) == []
    assert alarms(build(renamed("async_delegations.owner_execution_id"), 31), select(AsyncDelegation)) == []
    assert alarms(build(renamed("sessions.hidden"), 27), select(S)) == gone
    assert alarms(build(renamed("sessions.hidden"), 27), select(S.id)) == []


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (select(func.count(S.system_prompt)), ["system_prompt"]),
        (select(S).where(S.system_prompt.contains("a")), ["system_prompt"]),
        (select(S).options(undefer(S.system_prompt)), ["system_prompt"]),
        (select(S).options(load_only(S.system_prompt)), ["system_prompt"]),
        (select(S.prompt, S.system_prompt), ["system_prompt"]),
        (select(EVERY.c.system_prompt), ["system_prompt"]),
        ("SELECT count(System_Prompt) FROM (SELECT * FROM sessions)", ["system_prompt"]),
        (select(S).where(S.expiry_finalized == 1), ["expiry_finalized"]),
        (select(S), []),
        (select(aliased(S, EVERY)), []),
        (select(S.__table__), []),
        (select(S.prompt).where(S.prompt.contains("a")).order_by(S.prompt), []),
        (select(SystemPrompt), []),
        ("SELECT * FROM sessions", []),
        (
            "SELECT coalesce(prompt, system_prompt) FROM sessions JOIN system_prompts ON hash = system_prompt_hash",
            [],
        ),
    ],
)
@pytest.mark.slow
def test_a_retired_column_is_breaking_and_missing_for_a_statement_that_names_it(opened, statement, expected):
    db = opened(version=33)
    assert alarms(db, statement) == [("breaking", "column_retired", name) for name in expected]
    assert alarms(db, statement, baseline=FORMAT_1) == alarms(db, statement)
    assert db.missing(statement) == [f"sessions.{name}" for name in expected]


@pytest.mark.slow
def test_a_column_is_retired_from_its_version_on_and_only_for_statements(build):
    both = select(S.system_prompt, S.expiry_finalized)
    assert [len(alarms(build(version=version), both)) for version in (24, 25, 30, 31)] == [0, 1, 1, 2]
    assert "Use HermesSession.prompt" in check_drift(build(version=25), statements=[both]).changes[0].message
    assert check_drift(build(version=33)).changes == []


def test_hermes_leaves_empty_what_is_called_retired(corpus):
    counted = select(func.count(S.system_prompt))
    with hermes_orm.open(corpus.path) as db, db.orm() as session:
        assert check_drift(db, statements=[counted]).ok == (session.scalar(counted) > 0)


def test_what_hermes_wrote_breaks_no_model_builder_or_view(corpus):
    ours = {
        name: statement for name, statement in STATEMENTS.items() if name != "a star inside"
    }  # It names git_branch.
    testing.assert_no_drift(corpus.path, statements=ours)


def test_an_open_database_lends_its_other_tables_and_functions(opened):
    view = "CREATE VIEW mine AS SELECT title AS name FROM sessions; CREATE TABLE state_meta (key, value);"
    db = opened(fixture_sql("search_index") + retyped("sessions", "title", "BLOB") + view)

    @event.listens_for(db.engine, "connect")
    def add(connection, _record):
        connection.create_function("shout", 1, str.upper)
        connection.create_collation("backwards", lambda a, b: 0)

    db.engine.dispose()
    owners = db.bring([{"user_id": "7", "team": "a"}])
    joined = (
        select(func.shout(owners.c.team)).join(S, S.user_id == owners.c.user_id).order_by(S.id.collate("backwards"))
    )
    others = joined, db.match("tide"), "SELECT value FROM state_meta"
    assert alarms(db, *others) == [("unused", "type", "title")]
    assert alarms(db, "SELECT name FROM mine") == [("breaking", "type", "title")]


def test_no_fact_is_worked_out(db, monkeypatch):
    monkeypatch.setattr(Facts, "fill", lambda *_: pytest.fail("It would take seconds on a large file."))
    assert alarms(db, queries.tool_stats(), queries.usage_by("day")) == []
    assert "messages.message_uid" in db.missing(queries.tool_stats())


@pytest.mark.slow
def test_the_three_formats(build, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.sql").write_text("SELECT id FROM sessions;\n\nSELECT title FROM sessions;")
    Path("b.sql").write_text("SELECT title FROM sessions")
    changed = "ALTER TABLE sessions DROP title; ALTER TABLE sessions DROP handoff_error"
    options = ("drift", "--db", build(changed), "--baseline", FORMAT_1, "--sql", "a.sql", "--sql", "b.sql")
    gone = (
        "Column sessions.title is gone. Check the queries that use it, then write the baseline again. "
        "It is read by a.sql (line 3), b.sql (line 1)."
    )
    unused = "Column sessions.handoff_error is gone. None of the statements reads it."
    summary = "Failed: 1 breaking, 0 newer, 0 older, 1 unused (schema version 22)."
    assert cli(*options, status=1).stdout.splitlines() == [f"breaking: {gone}", f"unused: {unused}", summary]
    assert cli(*options, "--format", "github", status=1).stdout.splitlines() == [
        f"::error title=Hermes schema drift (breaking)::{gone}",
        f"::notice title=Hermes schema drift (unused)::{unused}",
        summary,
    ]
    report = json.loads(cli(*options, "--format", "json", status=1).stdout)
    assert [(c["severity"], c["message"]) for c in report["changes"]] == [("breaking", gone), ("unused", unused)]

    harmless = ("drift", "--db", build("ALTER TABLE sessions DROP handoff_error"), "--sql", "b.sql")
    assert cli_json(*harmless)["ok"]
    cli(*harmless, "--fail-on", "unused", status=1)


def test_a_files_name_as_a_string_is_not_blamed_on_hermes(build):
    with pytest.raises(BadInput, match=r"statement 1 is a file's name.*pathlib\.Path"):
        check_drift(build(""), statements=["reports/daily.sql"])
    assert check_drift(build(""), statements=["SELECT id FROM sessions -- as in daily.sql"]).ok


@pytest.mark.parametrize("command", ["drift", "schema"])
def test_the_commands_ask_for_one_profile(command):
    assert "Give --profile one name at a time." in cli(command, "--profile", "*", status=2).stderr


@pytest.mark.slow
def test_the_manuals_pytest_example(build, tmp_path):
    (example,) = re.findall(
        r"```python\n([^`]*def test_my_statements[^`]*)```", (ROOT / "docs/drift.md").read_text("utf-8")
    )
    (tmp_path / "test_mine.py").write_text(example)
    shutil.copy(FORMAT_1, tmp_path / "hermes-schema.json")

    def run(script):
        environment = os.environ | {"HERMES_HOME": str(build(script, 31).parent)}
        command = [sys.executable, "-m", "pytest", "test_mine.py"]
        return subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True).stdout

    assert " 1 passed " in run(renamed("sessions.handoff_error"))
    assert re.search(
        r"messages.tool_calls is gone.* read by daily cost, titles, slow tools\.", run(renamed("messages.tool_calls"))
    )


HERMES_EXTRAS = """
    CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
    CREATE INDEX idx_sessions_source ON sessions (source);
"""
AROUND_THE_FIVE_TABLES = [
    "SELECT version FROM main.schema_version",
    """SELECT main.state_meta.value FROM "MAIN" /* . */ . [state_meta] WHERE key = 'main.state_meta'""",
    "CREATE TEMP VIEW v AS SELECT value FROM main.state_meta; SELECT value FROM v",
    "SELECT id FROM main.sessions AS s indexed\nby `IDX_sessions_source` WHERE source = 'cli'",
    text("SELECT id FROM sessions INDEXED BY sqlite_autoindex_sessions_1, main.schema_version"),
]


def test_hermes_other_tables_and_its_indexes_raise_no_alarm(build):
    path = build(HERMES_EXTRAS)
    assert alarms(path, *AROUND_THE_FIVE_TABLES) == []
    with hermes_orm.open(path) as db:  # This snapshot has lost Hermes' indexes.
        assert alarms(db, *AROUND_THE_FIVE_TABLES) == []


def test_what_the_file_lacks_of_those_is_still_an_alarm(build):
    path = build(HERMES_EXTRAS + renamed("sessions.title"))
    statements = (
        "SELECT nothing FROM main.state_meta",
        "SELECT id FROM sessions INDEXED BY idx_sessions_started",
        "SELECT title FROM sessions INDEXED BY idx_sessions_source",
    )
    assert [name for _, _, name in alarms(path, *statements)] == ["title", "statement 1", "statement 2"]


def test_the_tables_that_hermes_leaves_behind_are_no_drift_even_in_a_baseline(build, tmp_path):
    names = ("hosted_rooms", "hosted_room_replicas", "session_model_usage_v21")
    path = build("".join(f"CREATE TABLE {name} (id);" for name in names), 33)
    assert check_drift(path).changes == []
    written = cli_json("schema", "--db", path)
    written["tables"] |= {name: {"columns": {"id": "BLOB"}, "primary_key": []} for name in names}
    (baseline := tmp_path / "baseline.json").write_text(json.dumps(written))
    assert check_drift(path, baseline).changes == []


def test_only_the_older_lines_that_statements_use_are_listed(build):
    path = build(version=7)
    assert check_drift(path, statements=[select(S.id)]).changes == []
    statements = {"calls": select(S.api_call_count), "prompts": select(SystemPrompt.prompt)}
    assert [
        (change.severity, change.name, change.message.rpartition(". ")[2])
        for change in check_drift(path, statements=statements).changes
    ] == [("older", "api_call_count", "It is read by calls."), ("older", "system_prompts", "It is read by prompts.")]


RUNTIME = """
    CREATE TABLE session_admissions (request_id TEXT, principal_id TEXT, target_session_id TEXT, status TEXT);
    CREATE TABLE state_meta (key TEXT PRIMARY KEY, value TEXT);
"""


@pytest.mark.parametrize("column", ["session_admissions.request_id", "state_meta.value"])
def test_a_lost_column_of_a_table_that_only_the_rules_read_is_breaking(build, column):
    path, name = build(RUNTIME + renamed(column), 33), column.partition(".")[2]
    assert [(change.severity, change.name) for change in check_drift(path).changes] == [("breaking", name)]
    assert alarms(path, select(S.cron_job)) == [("breaking", "column_missing", name)]
    assert alarms(path, select(S.title)) == [("unused", "column_missing", name)]


@pytest.mark.slow
def test_such_a_table_may_come_and_gain_columns_but_not_go(build, tmp_path):
    plain, runtime = tmp_path / "plain.json", tmp_path / "runtime.json"
    plain.write_text(cli("schema", "--json", "--db", build(HERMES_EXTRAS, 33)).stdout)
    runtime.write_text(cli("schema", "--json", "--db", build(RUNTIME, 33)).stdout)
    changed = build(RUNTIME + renamed("session_admissions.status"), 33)
    assert check_drift(changed, plain).changes == check_drift(changed, runtime).changes == []
    assert check_drift(build(version=33), plain).changes == []
    gone = build(RUNTIME + "DROP TABLE session_admissions", 33)
    assert alarms(gone, select(S.kanban_task), baseline=runtime) == [
        ("breaking", "table_missing", "session_admissions")
    ]
