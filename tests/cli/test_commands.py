"""info, query, search, show and backup, and what all commands share."""

import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager, suppress

import pytest

from hermes_orm.cli import main, progress

from ..support import JUNE_1, calls, cli, cli_json, message, run_python, session

ARGUMENTS = {
    "backup": ["out.db"],
    "export": ["usage", "out.csv"],
    "query": ["SELECT 1"],
    "search": ["tide"],
    "show": ["20260616_ledger"],
    "sync": ["sqlite:///w.db"],
}
FOREVER = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i FROM n) SELECT count(*) FROM n"


@pytest.mark.parametrize("name", sorted(main.commands.keys() - {"origins", "forget"}))
@pytest.mark.slow
def test_every_command_runs_on_the_demo_and_refuses_a_bad_path_in_one_line(tmp_path, monkeypatch, copies, name):
    monkeypatch.chdir(tmp_path)
    arguments = [name, *ARGUMENTS.get(name, [])]
    for options in (["--db", "typo.db"], ["--profile", "typo"], [], ["--demo", "--db", "x"], ["--db", ""]):
        result = cli(*arguments, *options, status=2)
        assert (result.stdout, result.stderr.count("\n"), list(tmp_path.iterdir())) == ("", 1, [])
    assert cli_json(*arguments, "--demo") is not None
    assert (copies(), os.listdir(os.environ["TMPDIR"])) == ([], [])


@pytest.mark.slow
def test_the_demo_has_what_makes_counting_hard():
    def one(sql):
        return list(cli_json("query", "--demo", sql)[0].values())

    (kinds,) = one("SELECT group_concat(lineage_kind) FROM hermes_orm_sessions")
    assert set(kinds.split(",")) == {"branch", "compression", "delegate", "root"}
    # A continuation and a branch each repeat one call.
    assert one("SELECT sum(tool_call_count) - (SELECT count(*) FROM hermes_tool_calls) FROM sessions") == [2]
    assert one("SELECT group_concat(DISTINCT model) FROM hermes_usage WHERE cost_usd IS NULL") == ["qwen3-32b"]


def test_info(small):
    assert cli_json("info", "--db", small) == {
        "unknown_kinds": {},
        "path": str(small),
        "profile": "default",
        "version": 22,
        "rows": {
            "async_delegations": 1,
            "messages": 8,
            "session_model_usage": 2,
            "sessions": 3,
            "system_prompts": None,
        },
        "orphans": 0,
        "first_activity": "2026-06-01T10:00:00+00:00",
        "last_activity": "2026-06-02T06:00:05+00:00",
        "strays": [],
    }


def test_info_lists_strays(build):
    text = cli("info", "--db", build("".join(session(f"s{n}", started_at="soon") for n in range(21)))).stdout
    assert "  sessions s0: started_at is not a valid time\n" in text
    assert text.endswith("--json lists the rest.\n")


def test_query(small, tmp_path):
    sql = "SELECT id, ended_at, x'ff' AS raw, ':colon' AS id FROM sessions WHERE source = 'cron'"
    row = {"id": "cron_digest_20260602_060000", "ended_at": None, "raw": "\\xff", "id_2": ":colon"}
    assert cli_json("query", "--db", small, sql) == [row]
    assert cli("query", "--db", small, sql).stdout.splitlines()[-1].split() == [row["id"], "NULL", "\\xff", ":colon"]
    assert (
        cli("query", "--db", small, sql, "-o", tmp_path / "o.csv").stdout == f"Wrote 1 row to {tmp_path / 'o.csv'}.\n"
    )


def test_wide_results_become_records_and_long_ones_say_that_they_are_cut(small):
    assert ["title", "Tide", "tables"] in map(
        str.split, cli("query", "--db", small, "SELECT * FROM sessions").stdout.splitlines()
    )
    result = cli("query", "--db", small, "SELECT a.id FROM messages a, messages b, messages c, messages d")
    assert (len(result.stdout.splitlines()), "first 1,000 rows" in result.stderr) == (1002, True)


@pytest.mark.parametrize(
    ("sql", "cause"),
    [
        ("SELEC 1", "syntax error"),
        ("SELECT nope FROM sessions", "no such column: nope"),
        ("SELECT 1; SELECT 2", "one statement"),
        ("DELETE FROM messages", "read-only"),
        ("VACUUM INTO 'copy.db'", "read-only"),
        ("", "Give a SELECT"),
    ],
)
def test_a_bad_statement_is_one_line(small, tmp_path, monkeypatch, sql, cause):
    monkeypatch.chdir(tmp_path)
    (line,) = cli("query", "--db", small, sql, status=2).stderr.splitlines()
    assert cause in line


def test_search(small, build):
    assert (
        cli("search", "HIGH", "tide", "--db", small).stdout == "2026-06-01 10:00  chat  user\n    When is high tide?\n"
    )
    assert "No message" in cli("search", "--db", small, "--", "-rf").stderr
    assert "only the newest 1" in cli("search", "e", "--limit", 1, "--db", small).stderr
    assert [found["id"] for found in cli_json("search", "a", "--limit", 0, "--db", small)] == [5, 4, 3]
    long = build(session("a") + message("a", "user", "x" * 500 + " needle " + "y" * 500))
    assert "x needle y" in cli("search", "needle", "--db", long).stdout


@pytest.mark.slow
def test_search_says_what_hermes_wrote_in_a_persons_place(build):
    path = build(session("a") + message("a", "user", "[IMPORTANT: Background process p1 completed]"))
    assert cli("search", "process", "--db", path).stdout.splitlines()[0].endswith("  a  user  written by Hermes")
    assert [found["author"] for found in cli_json("search", "process", "--db", path)] == ["hermes"]


@pytest.mark.parametrize("name", ["chat", "cha", "Tide tables"])
def test_show(small, name):
    assert cli("show", name, "--db", small).stdout == (
        "Tide tables (chat)\n"
        "\n2026-06-01 10:00  user\n    When is high tide?\n"
        '\n2026-06-01 10:00  assistant\n    -> web_search {"q": "tide"}\n'
        '\n2026-06-01 10:00  tool\n    {"success": true, "data": "14:05"}\n'
        "\n2026-06-01 10:00  assistant\n    At five past two.\n"
    )


def test_show_takes_any_segment_and_names_what_it_cannot_find(small):
    found = cli_json("show", "20260617_resume", "--demo")
    assert (found["id"], found["title"], len(found["messages"])) == ("20260616_ledger", "Ledger migration #2", 10)
    assert "no session 'nope'" in cli("show", "nope", "--db", small, status=2).stderr
    assert "several sessions" in cli("show", "c", "--db", small, status=2).stderr


def test_backup(small, tmp_path):
    assert cli("backup", tmp_path / "b.db", "--db", small).stdout == f"Wrote 0.1 MB to {tmp_path / 'b.db'}.\n"
    assert cli_json("info", "--db", tmp_path / "b.db")["rows"]["messages"] == 8
    assert "never overwrites" in cli("backup", tmp_path / "b.db", "--db", small, status=2).stderr


def on_terminal(*arguments, stream):
    """Run Python with one stream on a real terminal, and return what that shows."""
    ours, theirs = os.openpty()
    streams = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, stream: theirs}
    with subprocess.Popen([sys.executable, *map(str, arguments)], **streams, env=os.environ | {"TERM": "xterm"}):
        os.close(theirs)
        shown = b""
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
            while chunk := terminal.read(4096):
                shown += chunk
    return shown.decode()


@pytest.mark.parametrize(
    "command", [["report"], ["search", "red"], ["show", "a"], ["query", "SELECT title FROM sessions"]]
)
@pytest.mark.posix
@pytest.mark.slow
def test_escapes_and_markup_never_act_on_a_terminal(build, command):
    evil = "[red]:cat:\x1b]0;x\x07\x9b\u202e"
    path = build(
        session("a", title=evil, model=evil, source=evil, input_tokens=1)
        + message("a", evil, evil, tool_name=evil)
        + message("a", "assistant", tool_calls=calls(("c", evil)), timestamp=JUNE_1 + 1)
    )
    shown = on_terminal("-m", "hermes_orm", *command, "--db", path, stream="stdout")
    assert "[red]:cat:\\x1b]0;x\\x07\\x9b\\u202e" in shown
    assert not any(active in shown for active in ("\x1b]", "\x07", "\x9b", "\u202e", "\x1b[31m"))


@pytest.mark.posix
@pytest.mark.slow
def test_a_slow_copy_shows_progress_on_a_terminal_only(small, monkeypatch):
    slow = "from hermes_orm.cli import main, progress; progress.QUIET_SECONDS = 0; main()"
    assert "Copying" in on_terminal("-c", slow, "info", "--db", small, stream="stderr")
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    assert cli("info", "--db", small).stderr == ""


@contextmanager
def endless_query(path, copies, on_hangup=signal.SIG_DFL):
    command = [sys.executable, "-m", "hermes_orm", "query", "--db", path, FOREVER]
    with subprocess.Popen(
        command, stderr=subprocess.PIPE, preexec_fn=lambda: signal.signal(signal.SIGHUP, on_hangup)
    ) as running:
        try:
            while not any((folder / "scratch.db-shm").exists() for folder in copies()) and running.poll() is None:
                time.sleep(0.05)
            time.sleep(0.2)
            yield running
        finally:
            running.kill()


@pytest.mark.parametrize(("name", "status"), [("SIGINT", 1), ("SIGTERM", 143), ("SIGHUP", 129)])
@pytest.mark.posix
@pytest.mark.slow
def test_a_signal_stops_an_endless_query_and_the_copy_goes(small, copies, name, status):
    with endless_query(small, copies) as running:
        running.send_signal(getattr(signal, name))
        assert b"Traceback" not in running.communicate(timeout=60)[1]
    assert (running.returncode, copies()) == (status, [])


@pytest.mark.posix
@pytest.mark.slow
def test_under_nohup_a_closed_terminal_stops_nothing(small, copies):
    with endless_query(small, copies, on_hangup=signal.SIG_IGN) as running:
        running.send_signal(signal.SIGHUP)
        running.send_signal(signal.SIGTERM)
        assert running.wait(timeout=60) == 143


@pytest.mark.posix
@pytest.mark.slow
def test_a_command_that_takes_no_snapshot_sweeps_the_copy_of_a_killed_one(small, copies):
    with endless_query(small, copies):
        pass
    assert len(copies()) == 1
    cli("origins", status=2)
    assert copies() == []


@pytest.mark.posix
@pytest.mark.slow
@pytest.mark.wine
def test_a_closed_pipe_is_no_error_message():
    pipeline = f"{sys.executable} -m hermes_orm query --demo --json 'SELECT * FROM messages, sessions' | head -n 1"
    done = subprocess.run(pipeline, shell=True, capture_output=True)
    assert (done.stdout, done.stderr) == (b"[\n", b"")


def test_the_version():
    assert run_python("-m", "hermes_orm", "--version").startswith("hermes-orm, version ")


@pytest.mark.slow
def test_a_loose_file_never_takes_a_profiles_origin(small, tmp_path):
    origins = (
        cli_json("sync", f"sqlite:///{tmp_path}/warehouse.db", "--host", "h", "--db", file)[0]["origin"]
        for file in (small, shutil.copy(small, tmp_path / "backup.db"))
    )
    assert list(origins) == ["h/default", f"h:{tmp_path / 'backup.db'}"]


def test_the_other_profiles_are_named(small):
    (work := small.parent / "profiles" / "work").mkdir(parents=True)
    shutil.copy(small, work)
    assert cli("info", "--db", small.parent).stderr == "Reading default. --profile chooses among default, work.\n"
    assert cli("info", "--db", small.parent, "--profile", "wrok", status=2).stderr.endswith(": default, work.\n")
    assert "--until is not included" in cli("report", "--since", "2026-06", "--until", "2026-06", status=2).stderr


@pytest.mark.slow
def test_a_search_counts_the_sessions_whose_text_was_not_kept(build):
    def chat(name):
        return session(name) + message(name, "user", "needle") + message(name, "assistant", None)

    path = build(chat("pruned") + chat("gone") + chat("kept"))
    cli("sync", "--db", path)
    with closing(sqlite3.connect(path)) as hermes:
        hermes.executescript("DELETE FROM messages WHERE session_id <> 'kept'; DELETE FROM sessions WHERE id <> 'kept'")
    cli("sync", "--db", path, "--content")
    found = cli("search", "needle", "--archive")
    assert ("Could not search 2 sessions" in found.stderr, found.stdout.count("needle")) == (True, 1)
    assert cli("search", "needle", "--db", path).stderr == ""


def test_json_has_every_key_also_where_there_is_nothing_to_say(small):
    keys = {"id", "session_id", "role", "sent", "text", "author", "sender", "origin"}
    assert {frozenset(hit) for hit in cli_json("search", "e", "--db", small)} == {frozenset(keys)}
