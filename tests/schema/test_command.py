"""Baselines, and the commands that write and check them."""

import json

import pytest

from hermes_orm import check_drift

from ..support import ROOT, cli, cli_json, fixture_sql, write_database

FORMAT_1 = ROOT / "tests" / "schema" / "baseline_format_1.json"  # Users have committed such files. Never change it.
BROKEN = "ALTER TABLE sessions RENAME title TO name"


def test_a_baseline_is_stable_and_holds_only_the_shape(build):
    moved = "ALTER TABLE sessions DROP title; ALTER TABLE sessions ADD title TEXT;"
    text = cli("schema", "--json", "--db", build(moved + fixture_sql("search_index") + fixture_sql("small"))).stdout
    assert text == cli("schema", "--json", "--db", build()).stdout == FORMAT_1.read_text()
    assert list(json.loads(text)) == ["format_version", "schema_version", "tables"]
    assert json.loads(text)["tables"]["sessions"]["columns"]["started_at"] == "REAL"


def test_the_schema_as_a_table(small):
    lines = [line.split() for line in cli("schema", "--db", small).stdout.splitlines()]
    assert lines[0] == ["Schema", "version", "22"]
    assert ["session_model_usage", "task", "TEXT", "yes"] in lines


def test_a_baseline_makes_an_upgrade_newer_and_a_downgrade_breaking(build):
    assert check_drift(build(), baseline=FORMAT_1).changes == []
    assert {change.severity for change in check_drift(build(version=25), baseline=FORMAT_1).changes} == {"newer"}
    older = check_drift(build(version=21), baseline=FORMAT_1)
    assert [(change.severity, change.name) for change in older.changes] == [
        ("breaking", "api_content"),
        ("breaking", "task"),
        ("older", "version"),
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_a_baseline_saved_on_windows_gives_the_same_result(build, tmp_path, encoding):
    (tmp_path / "saved.json").write_text(FORMAT_1.read_text(), encoding, newline="\r\n")
    path = build(BROKEN)
    assert check_drift(path, baseline=tmp_path / "saved.json") == check_drift(path, baseline=FORMAT_1)


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda text: "", "not valid JSON"),
        (lambda text: text[:-9], "not valid JSON"),
        (lambda text: "\udcff" + text, "not readable JSON"),
        (lambda text: "[" * 100_000, "not readable JSON"),
        (lambda text: " " * 10_000_001, "limit of 10 MB"),
        (lambda text: "[]", "format_version"),
        (lambda text: text.replace('"format_version": 1', '"format_version": 2'), "has format 2"),
        (lambda text: text.replace('"schema_version": 22', '"schema_version": "22"'), "schema_version"),
        (lambda text: text.replace('"tables"', '"tabels"'), "tables is missing"),
        (lambda text: text.replace('"REAL"', "[]"), "columns entry of table 'async_delegations'"),
        (lambda text: text.replace('"primary_key"', '"key"'), "primary_key of table"),
        (lambda text: text.replace('"sessions"', '"chats"'), "table sessions"),
    ],
)
@pytest.mark.slow
def test_a_bad_baseline_is_refused_by_name(small, tmp_path, edit, cause):
    (tmp_path / "bad.json").write_text(edit(FORMAT_1.read_text()), errors="surrogateescape")
    error = cli("drift", "--db", small, "--baseline", tmp_path / "bad.json", status=2).stderr
    assert "bad.json" in error
    assert cause in error


def test_a_check_that_cannot_be_made_exits_with_2(small, tmp_path):
    assert "does not exist" in cli("drift", "--db", small, "--baseline", tmp_path / "none.json", status=2).stderr
    assert "cannot be read" in cli("drift", "--db", small, "--baseline", tmp_path, status=2).stderr
    other = write_database(tmp_path / "other.db", fixture_sql("other_agent"), None)
    assert "missing column sessions.source" in cli("drift", "--db", other, status=2).stderr
    assert "'fatal'" in cli("drift", "--db", small, "--fail-on", "fatal", status=2).stderr


@pytest.mark.parametrize(
    ("change", "options", "status"),
    [
        ("", [], 0),
        ("", ["--fail-on", "older"], 1),
        ("CREATE TABLE new (x)", [], 0),
        ("CREATE TABLE new (x)", ["--fail-on", "breaking, newer"], 1),
        ("DROP TABLE async_delegations", ["--fail-on", "newer", "--fail-on", "breaking"], 1),
        (BROKEN, [], 1),
    ],
)
def test_the_exit_status(build, change, options, status):
    summary = cli("drift", "--db", build(change), *options, status=status).stdout.splitlines()[-1]
    assert summary.startswith("Failed" if status else "Passed")


def test_the_three_formats(build):
    options = ("drift", "--db", build(BROKEN), "--baseline", FORMAT_1)
    gone = "Column sessions.title is gone. Check the queries that use it, then write the baseline again."
    new = "Column sessions.name is not in the baseline. Write the baseline again to accept it."
    summary = "Failed: 1 breaking, 1 newer, 0 older (schema version 22)."
    assert cli(*options, status=1).stdout.splitlines() == [f"breaking: {gone}", f"newer: {new}", summary]
    assert cli(*options, "--format", "github", status=1).stdout.splitlines() == [
        f"::error title=Hermes schema drift (breaking)::{gone}",
        f"::warning title=Hermes schema drift (newer)::{new}",
        summary,
    ]
    report = json.loads(cli(*options, "--format", "json", status=1).stdout)
    assert report == cli_json(*options, status=1)
    assert (report["ok"], report["version"]) == (False, 22)
    assert report["changes"][0] == {
        "severity": "breaking",
        "kind": "column_missing",
        "table": "sessions",
        "name": "title",
        "message": gone,
    }


def test_a_name_cannot_forge_an_annotation(build):
    path = build('CREATE TABLE "a%0a\n::error::b\r##[error]\x1b[2J" (x)', 33)
    annotation, _ = cli("drift", "--db", path, "--format", "github").stdout.splitlines()
    assert "Table a%250a ::error::b\\r# #[error]\\x1b[2j is not" in annotation
