"""What the command gets wrong only on Windows or Android, unless it takes care."""

import json
import os

import pytest

from ..support import cli, cli_json, message, run_python, session


@pytest.mark.slow
@pytest.mark.wine
def test_a_star_in_an_argument_is_no_pattern_for_files(build, tmp_path):
    (tmp_path / "telegram.txt").touch()
    path = build(session("a") + message("a", "user", "Match tele* please"))
    found = run_python("-m", "hermes_orm", "search", "tele*", "--db", path, "--json", cwd=tmp_path)
    assert [hit["text"] for hit in json.loads(found)] == ["Match tele* please"]


@pytest.mark.parametrize("bound", [["--since", "1970-01-01"], ["--until", "9000-01-01"]])
def test_bounds_beyond_the_years_that_windows_knows(small, bound):
    assert "2,250 tokens" in cli("report", "--db", small, *bound).stdout


def test_a_backup_on_a_python_without_links(small, tmp_path, monkeypatch):
    monkeypatch.delattr(os, "link")
    cli("backup", tmp_path / "out.db", "--db", small)
    assert cli_json("info", "--db", tmp_path / "out.db")["rows"]["messages"] == 8
