"""Nothing is deleted by surprise, and the list of origins owns up to the text that is kept."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner

from hermes_orm.cli import main, syncing

from ..support import cli, cli_json, session
from .support import TOTAL, edit, noon, pruned, query, sync_file, turn


@pytest.fixture
def mirror(build, sqlite):
    """The arguments of a mirror that would delete one session of three, and a part of another."""
    spent = ("a", 1000, 1.25), ("b", 200, 0.5), ("c", 30, 0.25)
    path = build("".join(session(key) + turn(key, key, noon(1), *figures) for key, *figures in spent))
    cli("sync", sqlite, "--db", path)
    edit(path, pruned("a") + "UPDATE sessions SET input_tokens = 100, estimated_cost_usd = 0.25 WHERE id = 'b'")
    return ["sync", sqlite, "--db", str(path), "--mirror"]


@pytest.mark.slow
@pytest.mark.parametrize(("answer", "left"), [("n", 1230), ("y", 130)])
def test_at_a_terminal_a_mirror_says_what_will_go_and_asks(mirror, sqlite, monkeypatch, answer, left):
    monkeypatch.setattr(syncing, "_is_at_a_terminal", lambda: True)
    said = CliRunner().invoke(main, mirror, input=f"{answer}\n").stderr
    assert "the 1 session that Hermes no longer has and what Hermes no longer has of 1 session" in said
    assert ("with 1,100 tokens and $1.50." in said, query(sqlite, TOTAL)) == (True, [(left,)])


@pytest.mark.slow
def test_a_mirror_that_deletes_nothing_or_has_a_yes_does_not_ask(mirror, sqlite, monkeypatch):
    monkeypatch.setattr(syncing, "_is_at_a_terminal", lambda: True)
    assert cli_json(*mirror, "--yes")[0]["removed"] == 1
    edit(mirror[3], turn("c", "more", noon(2), 5))
    assert cli_json(*mirror)[0]["updated"] == 1


@pytest.mark.posix
@pytest.mark.slow
def test_a_real_terminal_is_asked(mirror, sqlite):
    ours, theirs = os.openpty()
    os.write(ours, b"n\n")
    done = subprocess.run([sys.executable, "-m", "hermes_orm", *mirror], stdin=theirs, stderr=theirs, timeout=120)
    assert (done.returncode, b"Go on?" in os.read(ours, 10_000), query(sqlite, TOTAL)) == (1, True, [(1230,)])
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_origins_has_text_for_as_long_as_a_pruned_session_keeps_its_own(build, url):
    path = build(session("a") + turn("a", "one", noon(1)) + session("b"))
    sync_file(path, url, content=True)
    edit(path, pruned("a"))
    sync_file(path, url, content=False)
    assert cli_json("origins", "--warehouse", url)[0]["content"] is True
    cli("forget", "--text-before", "today", "--warehouse", url, "--yes")
    assert cli_json("origins", "--warehouse", url)[0]["content"] is False


@pytest.mark.slow
def test_no_warning_recommends_a_mirror(build, sqlite, caplog):
    older = build(session("a", input_tokens=1))
    sync_file(build(session("a", input_tokens=5) + session("b") + turn("b", "one", noon(1))), sqlite, content=True)
    sync_file(older, sqlite, content=False)
    assert (len(caplog.messages) >= 2, "mirror" in " ".join(caplog.messages)) == (True, False)


@pytest.mark.slow
def test_a_merge_keeps_the_only_text(build, sqlite):
    path = build(session("a") + turn("a", "one", noon(1), 1))
    sync_file(path, sqlite, "old", content=True)
    edit(path, turn("a", "two", noon(2), 1))
    sync_file(path, sqlite, "new")
    cli("origins", "rename", "old", "new", "--warehouse", sqlite)
    assert query(sqlite, "SELECT count(text) FROM hermes_messages WHERE role = 'user'") == [(1,)]
    sync_file(path, sqlite, "new")
    assert query(sqlite, "SELECT count(text) FROM hermes_messages WHERE role = 'user'") == [(2,)]
