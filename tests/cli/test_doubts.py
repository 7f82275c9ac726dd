"""What the commands say of shared threads, and of kinds of rows that the library does not know."""

import pytest

from ..support import DAY, JUNE_1, cli, cli_json, session
from ..talk import at

THREAD = {"session_key": "agent:main:slack:group:c1:t1", "chat_id": "c1", "thread_id": "t1", "user_id": "u1"}
SHARED = "Includes 1 shared thread, whose spend is all stored as the first sender's."
UNKNOWN = "Hermes wrote 3 rows of kinds that this release does not know: see `hermes-orm info`."


@pytest.fixture
def file(build):
    thread = session("a", input_tokens=5, **THREAD) + at(0, "user", "[Kim] tide?") + at(5, "assistant", "High.")
    novel = at(20, "user", "x", display_kind="novel") + at(30, "assistant", "y", display_kind="novel")
    later = session("b", input_tokens=7, user_id="u2", started_at=JUNE_1 + 9 * DAY)
    return build(thread + novel + at(40, "critic", "z") + at(50, "user", "s", display_kind="steer") + later, 31)


@pytest.mark.slow
def test_info_counts_unknown_kinds(file):
    assert cli_json("info", "--db", file)["unknown_kinds"] == {"display_kind novel": 2, "role critic": 1}
    assert "Rows of unknown role critic" in cli("info", "--db", file).stdout


@pytest.mark.parametrize("is_archive", [False, True])
@pytest.mark.slow
def test_a_report_warns_of_unknown_kinds_and_by_owner_of_shared_threads(file, is_archive):
    def notes(*flags):
        found = cli_json("report", *flags, *(["--archive"] if is_archive else ["--db", file]))["notes"]
        return [note for note in found if "thread" in note or "kinds" in note]

    if is_archive:
        cli("sync", "--db", file)
    assert notes("--by", "owner_id") == [UNKNOWN, SHARED]
    assert notes("--by", "model") == [UNKNOWN]
    assert notes("--by", "owner_id", "--since", "2026-06-05") == []  # Both notes are about rows of 1 June.


@pytest.mark.slow
def test_a_reader_sees_who_spoke_in_a_shared_thread(file, tmp_path):
    assert "user (Kim)\n    tide?" in cli("show", "a", "--db", file).stdout
    assert [(hit["sender"], hit["text"]) for hit in cli_json("search", "tide", "--db", file)] == [("Kim", "tide?")]
    cli("export", "transcripts", tmp_path / "a.md", "--db", file)
    assert "## Person (Kim) · " in (tmp_path / "a.md").read_text("utf-8")
