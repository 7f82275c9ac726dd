"""``search`` works out facts only around its newest candidates, and finds what a search of everything finds."""

import pytest

from ..support import cli_json, session
from ..talk import RETIRED, at, talk
from .test_doubts import THREAD


def texts(path, *arguments):
    return [hit["text"] for hit in cli_json("search", *arguments, "--db", path)]


@pytest.mark.slow
def test_a_hit_behind_many_newer_rows_that_do_not_count_is_found(build):
    undone = " ".join(f"u:tide-{number} a:no" for number in range(25))
    path = build(session("a") + talk("a", "u:tide a:high", 0) + session("b") + talk("b", undone, 100, **RETIRED))
    assert texts(path, "tide", "--limit", 1) == ["tide"]


@pytest.mark.parametrize(
    ("word", "expected"),
    [
        ("tide", ["tide?"]),
        ("kim", ["[Kim] is my name"]),
        ("tomorrow", ["and tomorrow?"]),
        ("noon", []),
        ("lost", ["lost"]),
    ],
)
@pytest.mark.slow
def test_only_a_messages_own_words_are_searched(build, word, expected):
    thread = session("a", **THREAD) + at(0, "user", "[Kim] tide?") + at(5, "assistant", "High.")
    alone = session("b") + at(10, "user", "[Kim] is my name", "b") + at(15, "assistant", "Hello.", "b")
    joined = session("c") + at(20, "user", "[Cron delivery: sea]\nLow at noon.\n\nand tomorrow?", "c")
    answer = at(29, "assistant", "Seven.", "c", finish_reason="stop")
    path = build(thread + alone + joined + answer + at(40, "user", "lost", "gone"), 31)
    assert texts(path, word) == texts(path, word, "--limit", 0) == expected
