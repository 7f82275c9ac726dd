"""The report by what sessions were run for."""

import pytest

from ..support import DAY, JUNE_1, cli, cli_json, message, session


def run(job, day, title, tokens):
    started = JUNE_1 + day * DAY
    return session(f"cron_{job}_2026060{day}_060000", title=title, started_at=started, input_tokens=tokens)


SCRIPT = (
    run("a1b2", 1, "Old name · Jun 01 06:00", 100)
    + run("a1b2", 2, "News · weather · juin 02 06:00 #2", 100)
    + run("a1b2", 3, "A person's own title", 100)
    + run("c3d4", 1, "cron c3d4 · Jun 01 06:00", 20)
    + session("worker", title="Lunch · Jun 01 12:00", cwd="/srv/shop", chat_id="C1", input_tokens=1)
    + message("worker", "user", "work kanban task t_0a1b2c3d")
)


@pytest.fixture(params=["file", "archive"])
def where(request, build):
    file = build(SCRIPT)
    if request.param == "file":
        return ["--db", file]
    cli("sync", "--db", file, "--content")
    return ["--archive"]


@pytest.mark.slow
def test_a_job_goes_by_the_name_in_its_latest_title(where):
    found = cli_json("report", *where, "--by", "cron_job")["by"]["cron_job"]
    assert [(row["cron_job"], row["job_name"], row["total_tokens"]) for row in found] == [
        ("a1b2", "News · weather", 300),
        ("c3d4", None, 20),
        (None, None, 1),
    ]
    assert "News · weather (a1b2)" in cli("report", *where, "--by", "cron_job").stdout


def test_by_project_chat_and_kanban_task(where):
    found = cli_json("report", *where, "--by", "project,chat,kanban_task")["by"]["project,chat,kanban_task"]
    assert [(row["project"], row["chat"], row["kanban_task"], row["total_tokens"]) for row in found] == [
        (None, None, None, 320),
        ("/srv/shop", "C1", "t_0a1b2c3d", 1),
    ]


def test_a_secret_in_a_jobs_name_is_redacted(build):
    file = build(run("a1b2", 1, "Ping with DB_PASSWORD=hunter2hunter2 · Jun 01 06:00", 1))
    shown = cli("report", "--db", file, "--by", "cron_job", "--redact", "--json").stdout
    assert '"job_name": "Ping with' in shown
    assert "hunter2" not in shown
