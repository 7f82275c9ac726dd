"""``export``: periods, one conversation, turns, Markdown, and secrets that must reach no file."""

import json
import zipfile

import pyarrow.parquet
import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import HermesSession, Message

from ..support import DAY, JUNE_1, cli, session
from ..talk import END, SUMMARY, at, batch, talk

# A conversation of two segments, on 1 and 3 June, and another on 2 June.
CHATS = (
    session("long", end_reason="compression", input_tokens=10, title="Hedges")
    + session("long-2", parent_session_id="long", input_tokens=20, started_at=JUNE_1 + 2 * DAY)
    + session("short", input_tokens=4, started_at=JUNE_1 + DAY)
    + talk("long", "u:one call:c result:c a:1", 0)
    + talk("short", "u:hi a:ho", DAY)
    + batch("long-2", "summary a:1", 2 * DAY)
    + talk("long-2", "u:two call:d result:d a:2", 2 * DAY + 60)
)


@pytest.fixture
def exported(build, tmp_path):
    path = build(CHATS)

    def run(what, name, *options):
        cli("export", what, tmp_path / "out.jsonl", "--db", path, *options)
        return [json.loads(line)[name] for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    return run


@pytest.mark.parametrize(
    ("what", "name", "from_third", "one_conversation"),
    [
        ("conversations", "total_tokens", [30], [30]),
        ("transcripts", "id", ["long"], ["long"]),
        ("usage", "total_tokens", [20], [10, 20]),
        ("spend", "day", ["2026-06-03"], ["2026-06-01", "2026-06-03"]),
        ("turns", "message_id", [9], [1, 9]),
        ("tool-calls", "call_id", ["d"], ["c", "d"]),
        ("messages", "id", [9, 10, 11, 12], [1, 2, 3, 4, 9, 10, 11, 12]),
    ],
)
@pytest.mark.slow
def test_a_period_and_a_session(exported, what, name, from_third, one_conversation):
    assert exported(what, name, "--since", "2026-06-03") == from_third
    assert exported(what, name, "--session", "Hedges") == one_conversation


def test_a_conversation_that_only_spans_a_period_is_not_in_it(exported):
    assert exported("transcripts", "id", "--since", "2026-06-02", "--until", "2026-06-03") == ["short"]
    assert exported("conversations", "id", "--until", "2026-06-01", "--tz", "America/Lima") == ["long"]


@pytest.mark.parametrize(
    ("options", "title", "roles"),
    [
        (["--since", "2026-06-03"], None, "user assistant tool assistant"),
        (["--until", "2026-06-02"], "Hedges", "user assistant tool assistant"),
        (["--since", "2026-06-03", "--whole-conversations"], "Hedges", "user assistant tool assistant " * 2),
    ],
)
def test_a_transcript_is_cut_at_the_bounds_of_its_period(exported, options, title, roles):
    (messages,) = exported("transcripts", "messages", *options)
    assert ([it["role"] for it in messages], exported("transcripts", "title", *options)) == (roles.split(), [title])


def test_a_cut_transcript_has_no_result_without_its_call(build, tmp_path):
    made = json.dumps([{"id": "c", "function": {"name": "terminal", "arguments": "{}"}}])
    path = build(
        session("a")
        + at(0, "user", "private")
        + at(DAY - 1, "assistant", "", tool_calls=made)
        + at(DAY, "tool", "private", tool_call_id="c")
        + at(DAY + 1, "assistant", "done")
        + at(2 * DAY, "user", "private")
    )
    for file in (tmp_path / "t.md", tmp_path / "t.jsonl"):
        cli("export", "transcripts", file, "--db", path, "--since", "2026-06-02", "--until", "2026-06-03")
        assert ("private" in file.read_text("utf-8"), "done" in file.read_text("utf-8")) == (False, True)
    assert "is for transcripts" in cli("export", "usage", "u.csv", "--demo", "--whole-conversations", status=2).stderr


def test_a_transcript_holds_no_summary(build, tmp_path):
    cli(
        "export",
        "transcripts",
        tmp_path / "t.jsonl",
        "--db",
        build(session("a") + at(0, "user", f"{SUMMARY}\n{END}\nhello")),
    )
    assert json.loads((tmp_path / "t.jsonl").read_text())["messages"] == [{"role": "user", "content": "hello"}]


def test_markdown(build, tmp_path):
    cli("export", "transcripts", tmp_path / "t.md", "--db", build(CHATS), "--session", "short", "--tz", "Asia/Tokyo")
    assert (tmp_path / "t.md").read_text("utf-8").split("\n\n") == [
        "# Untitled conversation",
        "Session short · cli · 2026-06-02 09:00 JST",
        "## Person · 09:00",
        "> hi",
        "## Model · 09:00",
        "> ho\n",
    ]


TAIL = "Zq8" * 12
KEY = "-".join(["sk", "ant", "api03", TAIL])
COMMIT = "3f786850e387550fdab836ed7e6dc881de23001b"


@pytest.fixture
def planted(build):
    made = json.dumps(
        [{"id": "c", "function": {"name": "terminal", "arguments": json.dumps({"command": f"login {KEY}"})}}]
    )
    return build(
        session("a", title=f"Rotate {KEY}", system_prompt=f"Use {KEY}", model=KEY, input_tokens=1)
        + at(0, "user", f"find {KEY} at {COMMIT}")
        + at(5, "assistant", "", tool_calls=made, reasoning=f"I have {KEY}")
        + at(9, "tool", json.dumps({"output": f"KEY={KEY}\n"}), tool_call_id="c")
    )


def contents(file):
    if file.suffix == ".parquet":
        return str(pyarrow.parquet.read_table(file).to_pylist())
    if file.suffix == ".xlsx":
        with zipfile.ZipFile(file) as book:
            return "".join(book.read(name).decode() for name in book.namelist())
    return file.read_text("utf-8")


@pytest.mark.parametrize("ending", ["csv", "json", "jsonl", "parquet", "xlsx"])
def test_no_key_reaches_a_file(planted, tmp_path, ending):
    everything = select(HermesSession.title, HermesSession.prompt, Message.__table__).join(HermesSession.messages)
    with hermes_orm.open(planted) as db:
        for redact in (False, True):
            hermes_orm.export(db, everything, file := tmp_path / f"out.{ending}", redact=redact)
            assert (TAIL in contents(file), COMMIT in contents(file)) == (not redact, True)


@pytest.mark.parametrize(
    "arguments",
    [
        *(["export", what, "out.jsonl"] for what in ("conversations", "messages", "tool-calls", "transcripts")),
        ["export", "transcripts", "out.md"],
        ["query", "SELECT * FROM messages", "-o", "out.csv"],
        ["query", "SELECT system_prompt FROM sessions", "--json"],
        ["search", "find"],
        ["show", "a"],
        ["show", "a", "--json"],
        ["report", "--json"],
    ],
    ids=" ".join,
)
@pytest.mark.slow
def test_no_key_gets_past_a_command(planted, tmp_path, monkeypatch, arguments):
    monkeypatch.chdir(tmp_path)
    for flags in ([], ["--redact"]):
        shown = cli(*arguments, "--db", planted, *flags).output + "".join(map(contents, tmp_path.glob("out.*")))
        assert ("Zq8Zq8" in shown, "REDACTED" in shown) == (not flags, bool(flags))
