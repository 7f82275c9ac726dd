"""The archive, as the command's user meets it."""

import json
import shutil
import socket
import sqlite3
from contextlib import closing, suppress

import pytest
from sqlalchemy import Engine, event, text

import hermes_orm
from hermes_orm import warehouse
from hermes_orm.snapshot.stamp import stamp_of

from ..support import cli, cli_json, column, fixture_sql, linux_only, message, session, wait_until, write_database
from .support import TOTAL, edit, noon, pruned, turn

KEY = "sk-" + "q7Zk2" * 10
NOTHING = {"added": 0, "updated": 0, "removed": 0, "kept": 0}


@pytest.fixture(autouse=True)
def hermes(home):
    """The default profile's file."""
    return write_database(home / "state.db", fixture_sql("small"))


def add_profile(home):
    write_database(home / "profiles/work/state.db", session("w", title="Work") + turn("w", "job", noon(9), 5, 0.25))


@pytest.mark.slow
@pytest.mark.parametrize("profiles", [1, 2])
def test_the_report_outlives_the_hermes_home(home, profiles):
    if profiles > 1:
        add_profile(home)
    reports = ["report"], ["report", "--json", "--details", "--since", "2026-06", "--by", "hour,owner_id,profile"]
    before = [cli(*report).stdout for report in reports]
    cli("sync", "--content")
    shutil.rmtree(home)
    assert [cli(*report, "--archive").stdout for report in reports] == before


def test_without_content_the_report_lacks_only_titles(home):
    before = cli_json("report")
    cli("sync")
    shutil.rmtree(home)
    assert cli_json("report", "--archive") == before | {
        "conversations": [row | {"title": None} for row in before["conversations"]]
    }


@pytest.mark.slow
@pytest.mark.wine
def test_a_write_during_a_report_does_not_set_its_tables_against_its_total(archive, request):
    def write_after_the_total(_connection, _cursor, statement, *_):
        if "GROUP BY" in statement:
            with suppress(sqlite3.OperationalError), closing(sqlite3.connect(archive, timeout=0)) as other:
                other.executescript("DELETE FROM hermes_stored_usage; DELETE FROM hermes_stored_shares")

    cli("sync")
    event.listen(Engine, "before_cursor_execute", write_after_the_total)
    request.addfinalizer(lambda: event.remove(Engine, "before_cursor_execute", write_after_the_total))
    report = cli_json("report", "--archive", "--by", "model")
    assert report["total"]["total_tokens"] == sum(row["total_tokens"] for row in report["by"]["model"]) == 2250


@pytest.mark.slow
@pytest.mark.wine
def test_query_export_search_and_show_outlive_it_too(home, tmp_path):
    def exported(what, *options):
        cli("export", what, file := tmp_path / "out.jsonl", *options)
        return [json.loads(line) for line in file.read_text("utf-8").splitlines()]

    def without_origin(records):
        """A warehouse also gives messages ids of its own."""
        own = "origin", "message_id", "result_message_id", "reply_message_id", "turn_id"
        return [{k: v for k, v in it.items() if k not in own and (k != "id" or isinstance(v, str))} for it in records]

    tables = ("conversations", "usage", "spend", "turns", "tool-calls", "messages", "transcripts")
    before = (
        [without_origin(exported(what)) for what in tables],
        cli("show", "Tide tables").stdout,
        cli_json("search", "TIDE"),
    )
    cli("sync", "--content", "--host", "h")
    shutil.rmtree(home)
    assert [without_origin(exported(what, "--archive")) for what in tables] == before[0]
    assert cli("show", "Tide tables", "--archive").stdout == before[1]
    assert without_origin(found := cli_json("search", "TIDE", "--archive")) == without_origin(before[2])
    assert {row["origin"] for row in found} == {"h/default"}
    assert cli_json("query", "SELECT sum(total_tokens) AS n FROM hermes_spend", "--archive") == [{"n": 2250}]
    cli("export", "transcripts", tmp_path / "out.md", "--session", "ch", "--archive")
    assert "At five past two." in (tmp_path / "out.md").read_text("utf-8")


@pytest.mark.slow
def test_the_commands_read_postgresql_too(postgres, tmp_path):
    commands = ["report", "--details"], ["show", "chat"], ["export", "transcripts", file := tmp_path / "out.jsonl"]
    before = [cli(*command).stdout for command in commands], file.read_text("utf-8")
    cli("sync", postgres, "--content")
    assert [cli(*command, "--warehouse", postgres).stdout for command in commands] == before[0]
    assert [json.loads(line)["messages"] for line in file.read_text("utf-8").splitlines()] == [
        json.loads(line)["messages"] for line in before[1].splitlines()
    ]
    percent = "SELECT count(*) AS n FROM hermes_sessions WHERE id LIKE 'c%'"
    assert cli_json("query", percent, "--warehouse", postgres) == [{"n": 2}]
    assert "read-only" in cli("query", "DELETE FROM hermes_stored_usage", "--warehouse", postgres, status=2).stderr
    assert "does not exist" in cli("query", "SELECT * FROM sessions", "--warehouse", postgres, status=2).stderr


@pytest.mark.slow
def test_without_content_they_say_how_to_get_it(tmp_path):
    cli("sync")
    for command in (["search", "tide"], ["show", "chat"], ["export", "transcripts", tmp_path / "out.jsonl"]):
        assert "--content" in cli(*command, "--archive", status=2).stderr
    assert "--content" in cli("export", "messages", tmp_path / "out.csv", "--archive").stderr


@pytest.mark.slow
def test_the_archive_is_never_written_by_a_reading_command(archive):
    cli("sync")
    before = archive.read_bytes()
    assert "read-only" in cli("query", "DELETE FROM hermes_stored_usage", "--archive", status=2).stderr
    assert "warehouse itself" in cli("query", "SELECT 1", "-o", archive, "--archive", status=2).stderr
    assert archive.read_bytes() == before


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--archive"], "Run `hermes-orm sync`"),
        (["--archive", "--warehouse", "sqlite:///w.db"], "Leave out --archive or --warehouse"),
        (["--archive", "--profile", "work"], "use --origin"),
        (["--origin", "a"], "Add --archive"),
        (["--warehouse", ""], "not a database URL"),
    ],
)
def test_options_that_do_not_fit_are_named(options, cause):
    assert cause in cli("report", *options, status=2).stderr


def test_made_up_use_stays_out_of_it(archive):
    assert "made-up use" in cli("sync", "--demo", status=2).stderr
    assert not archive.exists()


@linux_only
def test_it_is_private_and_in_the_data_folder(db, monkeypatch, tmp_path):
    monkeypatch.delenv("HERMES_ORM_ARCHIVE")
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    warehouse.sync(db, origin="o")
    assert (tmp_path / "hermes-orm/archive.db").stat().st_mode & 0o777 == 0o600
    with hermes_orm.open(archive=True) as opened:
        assert column(opened, text(TOTAL)) == [2250]


@pytest.mark.slow
def test_the_host_keeps_the_name_of_its_first_sync(monkeypatch, sqlite):
    for name, target in (("at-home", []), ("at-work", []), ("on-a-train", [sqlite])):
        monkeypatch.setattr(socket, "gethostname", lambda name=name: name)
        assert cli_json("sync", *target)[0]["origin"] == "at-home/default"


@pytest.mark.slow
def test_a_bare_sync_keeps_the_choice_of_content_and_redaction(hermes, home):
    cli("sync", "--content", "--redact")
    edit(hermes, message("chat", "user", f"My key is {KEY}"))
    add_profile(home)
    (warning,) = (line for line in cli("sync").stderr.splitlines() if "Warning" in line)
    assert "/work' sends no text" in warning
    assert [row["text"] for row in cli_json("search", "my key", "--archive")] == ["My key is [REDACTED openai-key]"]
    assert cli_json("search", "job", "--archive") == []  # Nobody asked for the new profile's text.
    cli("sync", "--no-redact")
    assert len(cli_json("search", KEY, "--archive")) == 1
    assert "Warning" not in cli("sync", "--no-content").stderr + cli("sync").stderr
    assert "--content" in cli("search", "my key", "--archive", status=2).stderr


@pytest.mark.slow
def test_prices_go_into_the_archive_and_leave_it_only_when_asked(tmp_path):
    (rates := tmp_path / "rates.csv").write_text("model,input,output,cache_read,cache_write\nlocal,1000,2000,0,0\n")
    cli("sync")
    cli("sync", "--prices", rates)
    report = cli_json("report", "--archive")
    assert (report["total"]["cost_usd"], report["listed_cost_usd"], report["total"]["unpriced_tokens"]) == (
        0.7,
        0.06,
        0,
    )
    cli("sync")
    assert cli_json("report", "--archive") == report
    cli("sync", "--no-prices")
    assert cli_json("report", "--archive")["total"]["cost_usd"] == 0.64


@pytest.mark.slow
def test_an_unchanged_file_is_not_copied_unless_the_options_changed(hermes, monkeypatch):
    copied, real = [], hermes_orm.database.open
    monkeypatch.setattr(hermes_orm.database, "open", lambda *a, **options: copied.append(a) or real(*a, **options))
    wait_until(lambda: stamp_of(hermes))
    cli("sync", "--host", "h")
    first = cli_json("origins")[0]["last_sync"]
    copied.clear()
    assert (cli_json("sync", "--host", "h"), copied) == ([{"origin": "h/default", **NOTHING}], [])
    assert cli_json("origins")[0]["last_sync"] > first
    assert cli_json("sync", "--host", "h", "--content")[0]["updated"] == 3
    edit(hermes, session("new"))
    assert cli_json("sync", "--host", "h")[0]["added"] == 1


@pytest.mark.slow
def test_the_command_takes_every_profile_and_names_a_bad_one(hermes, home, small, sqlite):
    add_profile(home)
    host = socket.gethostname()
    assert cli_json("sync", sqlite) == [
        {"origin": f"{host}/default", **NOTHING, "added": 3},
        {"origin": f"{host}/work", **NOTHING, "added": 1},
    ]
    assert cli_json("sync", sqlite, "--profile", "work", "--host", "b") == [{"origin": "b/work", **NOTHING, "added": 1}]
    assert cli_json("sync", sqlite, "--db", small, "--mirror", "--yes")[0]["origin"] == f"{host}:{small}"
    hermes.write_text("destroyed")
    result = cli("sync", sqlite, status=2)
    assert result.stderr.startswith("Error: Profile default: ")
    assert result.stdout.splitlines()[-1].split() == [f"{host}/work", "0", "0", "0", "0"]


@pytest.mark.slow
def test_a_restored_file_takes_away_no_message_even_if_no_counter_fell(hermes, tmp_path):
    older = shutil.copy(hermes, tmp_path / "older.db")
    edit(hermes, message("chat", "user", "zebra", timestamp=noon(9)))
    cli("sync", "--content")
    shutil.copy(older, hermes)
    assert cli_json("sync")[0]["kept"] == 1
    assert [hit["text"] for hit in cli_json("search", "zebra", "--archive")] == ["zebra"]


@pytest.mark.slow
def test_it_says_that_pruned_sessions_keep_their_text(hermes):
    cli("sync", "--content")
    edit(hermes, pruned("helper"))
    assert "1 of its sessions keep text" in cli("sync", "--no-content").stderr


@pytest.mark.slow
def test_a_merge_of_clones_that_both_went_on_loses_no_message(hermes, tmp_path):
    older = shutil.copy(hermes, tmp_path / "older.db")
    for host, day in (("a", 8), ("b", 9)):
        shutil.copy(older, hermes)
        edit(hermes, turn("chat", host, noon(day), day))
        cli("sync", "--host", host)
    cli("origins", "rename", "a/default", "b/default")
    calls = cli_json("query", "SELECT call_id FROM hermes_tool_calls WHERE name = 'ls' ORDER BY 1", "--archive")
    assert [row["call_id"] for row in calls] == ["a", "b"]
    assert [row["origin"] for row in cli_json("origins")] == ["b/default"]
