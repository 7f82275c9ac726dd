"""Finding state.db as the hermes command does."""

import json
import sys
from pathlib import Path

import pytest

import hermes_orm
from hermes_orm import HermesError, find_profiles

from .snapshot.test_removal import unprivileged
from .support import cli, write_database


@pytest.fixture
def root(monkeypatch):
    """The default home, with a root database and the profiles work and play."""
    monkeypatch.delenv("HERMES_HOME")
    for home in ("", "profiles/work", "profiles/play"):
        write_database(Path.home() / ".hermes" / home / "state.db", version=1)
    return Path.home() / ".hermes"


def chosen(*arguments, **options):
    with hermes_orm.open(*arguments, **options) as db:
        return db.name


@pytest.mark.parametrize(
    ("home", "active", "profile", "expected"),
    [
        (None, None, None, "default"),
        ("  ", None, None, "default"),
        (None, b"work\n", None, "work"),
        (None, b"\xef\xbb\xbfwork\r\n", None, "work"),
        (None, b"default", None, "default"),
        (None, b"work", "Play", "play"),
        (None, b"work", "default", "default"),
        ("~/.hermes", b"work", None, "work"),
        ("$HOME/.hermes/profiles/play", b"work", None, "play"),
        ("~/.hermes/profiles/play", None, "work", "work"),
    ],
)
def test_the_profile_is_chosen_as_hermes_chooses_it(root, monkeypatch, home, active, profile, expected):
    if home:
        monkeypatch.setenv("HERMES_HOME", home)
    if active:
        (root / "active_profile").write_bytes(active)
    assert chosen(profile=profile) == expected


def test_a_path_is_a_file_or_a_home(root):
    assert [chosen("~/.hermes"), chosen(root, profile="work"), chosen(root / "profiles/play/state.db")] == [
        "default",
        "work",
        "play",
    ]


def test_bad_names_are_refused(root):
    with pytest.raises(FileNotFoundError, match=r"profiles.wrok.state\.db"):
        chosen(profile="wrok")
    with pytest.raises(HermesError, match="not a profile name"):
        chosen(profile="../work")
    with pytest.raises(HermesError, match="is a file"):
        chosen(root / "state.db", profile="work")
    (root / "active_profile").write_text("../etc")
    with pytest.raises(HermesError, match="active_profile"):
        chosen()


@pytest.mark.posix
def test_every_profile_is_found_once(root):
    (root / "profiles/empty").mkdir()
    (root / "profiles/zlink").symlink_to(root / "profiles/work")
    (root / "profiles/play/state.db").write_text("destroyed")
    (root / "profiles/broken").mkdir()
    (root / "profiles/broken/state.db").symlink_to(root / "nowhere")
    named = {name: root / "profiles" / name / "state.db" for name in ("broken", "play", "work")}
    assert find_profiles() == {"default": root / "state.db", **named}
    (root / "state.db").unlink()
    assert find_profiles(root) == named
    assert find_profiles(root / "nowhere") == {}


@pytest.mark.posix
@pytest.mark.parametrize(
    ("closed", "readable"), [("profiles/play", ["default", "work"]), ("profiles", ["default"])], ids=["one", "all"]
)
@pytest.mark.slow
def test_a_folder_that_cannot_be_entered_is_named_and_stops_no_other_profile(root, closed, readable):
    (root / closed).chmod(0)
    report, sync, query = (
        unprivileged(sys.executable, "-m", "hermes_orm", *arguments, "--json")
        for arguments in (["report"], ["sync", "--host", "h"], ["query", "SELECT 1"])
    )
    (root / closed).chmod(0o700)
    assert json.loads(report.stdout)["profiles"] == readable
    assert [row["origin"] for row in json.loads(sync.stdout)] == [f"h/{name}" for name in readable]
    for done in (report, sync):
        assert (done.returncode, str(root / closed) in done.stderr) == (2, True)
    assert query.returncode == 0


@pytest.mark.posix
@pytest.mark.slow
def test_a_profile_on_a_disk_that_is_gone_is_named(root):
    (root / "profiles/away").symlink_to(root / "nowhere")
    assert "Profile away" in cli("report", status=2).stderr


@pytest.mark.parametrize("name", ["SOUL.md", "memories/MEMORY.md", "skills/notes/SKILL.md", "sessions/old.jsonl"])
def test_no_export_replaces_what_hermes_remembers(root, name):
    (file := root / "profiles/work" / name).parent.mkdir(parents=True, exist_ok=True)
    file.write_text("kept")
    assert "Hermes' own files" in cli("export", "transcripts", file, "--demo", status=2).stderr
    assert file.read_text() == "kept"


def test_windows_keeps_its_data_in_localappdata(tmp_path, monkeypatch):
    monkeypatch.delenv("HERMES_HOME")
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    old = write_database(Path.home() / ".hermes/state.db", version=1)
    new = write_database(tmp_path / "hermes/state.db", version=1)
    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        assert find_profiles() == {"default": new}
        new.unlink()
        assert find_profiles() == {"default": old}


@pytest.mark.parametrize("home", [None, "~/.hermes-dev/profiles/lab"])
def test_a_suffix_changes_the_default_home_and_nothing_falls_back_to_the_plain_one(root, monkeypatch, home):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.setenv("HERMES_DATA_DIR_SUFFIX", "-dev")
    if home:
        monkeypatch.setenv("HERMES_HOME", home)
    assert find_profiles() == {}
    database = write_database(Path.home() / ".hermes-dev" / "state.db", version=1)
    assert find_profiles() == {"default": database}


def test_a_suffix_changes_the_home_on_windows(root, monkeypatch, tmp_path):
    database = write_database(tmp_path / "hermes-dev" / "state.db", version=1)
    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    monkeypatch.setenv("HERMES_DATA_DIR_SUFFIX", "-dev")
    assert find_profiles() == {"default": database}
    database.unlink()
    assert find_profiles() == {}


@pytest.mark.parametrize("profile", [None, "*"])
def test_a_url_in_place_of_a_path_is_refused_without_its_password(profile):
    with pytest.raises(hermes_orm.HermesError, match="warehouse=") as refused:
        hermes_orm.open("postgresql://ann:sesame@db/x", profile=profile)
    assert "sesame" not in str(refused.value)
