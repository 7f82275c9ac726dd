"""hermes-orm report."""

import subprocess
import sys
import time
from pathlib import Path
from xml.etree import ElementTree

import pytest

from ..support import DAY, calls, cli, cli_json, fixture_sql, message, session, usage, write_database
from ..talk import at, talk


def tokens(report, by):
    return {row[by]: row["total_tokens"] for row in report["by"][by]}


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HERMES_HOME", str(tmp_path))
    write_database(tmp_path / "state.db", fixture_sql("small"))
    write_database(
        tmp_path / "profiles/work/state.db", session("w", model="large", input_tokens=9, estimated_cost_usd=0.9), 6
    )
    return tmp_path


@pytest.mark.slow
def test_it_adds_up_every_profile(home):
    report = cli_json("report")
    assert (report["total"]["total_tokens"], report["total"]["cost_usd"], report["total"]["unpriced_tokens"]) == (
        2259,
        1.54,
        50,
    )
    assert tokens(report, "profile") == {"default": 2250, "work": 9}
    assert tokens(report, "model") == {"large": 1509, "small": 700, "local": 50}
    assert tokens(report, "day") == {"2026-06-01": 2209, "2026-06-02": 50}
    assert [(top["id"], top["title"], top["cost_usd"]) for top in report["conversations"]] == [
        ("w", None, 0.9),
        ("chat", "Tide tables", 0.54),
        ("helper", None, 0.1),
        ("cron_digest_20260602_060000", None, None),
    ]
    assert report["tools"] == [{"name": "terminal", "calls": 1}, {"name": "web_search", "calls": 1}]
    assert cli_json("report", "--db", home) == report
    assert cli_json("report", "--profile", "work")["profiles"] == ["work"]


@pytest.mark.slow
def test_it_has_the_oracles_figures(corpus, oracle):
    report = cli_json("report", "--db", corpus.path)
    expected = {name: value for name, value in oracle.expected_usage(corpus.expected).items() if value is not None}
    assert {name: report["total"][name] or 0 for name in expected} == pytest.approx(expected, abs=1e-6)
    assert {tool["name"]: tool["calls"] for tool in report["tools"]} == oracle.expected_tool_calls(corpus.expected)
    assert max(map(len, cli("report", "--db", corpus.path).stdout.splitlines())) <= 80


@pytest.mark.slow
def test_the_text_says_what_is_unpriced_and_what_is_estimated(home):
    text = cli("report").stdout
    assert "50 tokens (2.2%) have no price" in text
    assert "The split by day is an estimate" in text
    assert ["local", "50", "50", "no", "price"] in [line.split() for line in text.splitlines()]
    assert ["large", "1,509", "$1.40", "█" * 20] in [line.split() for line in text.splitlines()]
    assert "estimate" not in cli("report", "--by", "model").stdout


@pytest.mark.parametrize("lost", ["state.db", "profiles/work/state.db"])
@pytest.mark.slow
def test_a_profile_that_cannot_be_read_is_named_and_the_others_are_reported(home, lost):
    (home / lost).write_text("destroyed")
    bad, total = ("default", "9 tokens") if lost == "state.db" else ("work", "2,250 tokens")
    result = cli("report", status=2)
    assert result.stderr.startswith(f"Error: Profile {bad}: {home / lost} is not a Hermes database")
    assert total in result.stdout
    assert f"could not be read: {bad}." in result.stdout
    assert list(cli_json("report", status=2)["failed_profiles"]) == [bad]


@pytest.mark.slow
def test_by_takes_several_tables_and_several_dimensions(home):
    report = cli_json("report", "--by", "owner-id", "--by", "task,month")
    assert tokens(report, "owner_id") == {"7": 2200, None: 59}
    assert [(row["task"], row["month"], row["total_tokens"]) for row in report["by"]["task,month"]] == [
        ("", "2026-06", 1859),
        ("compression", "2026-06", 400),
    ]
    assert "(main loop)" in cli("report", "--by", "task").stdout


@pytest.mark.parametrize(
    ("options", "total", "tools"),
    [
        (["--since", "2026-06-02"], 50, 0),
        (["--until", "2026-06-02"], 2200, 2),
        (["--since", "2026-06", "--until", "2026-07"], 2250, 2),
        (["--since", "2026-06-01 10:01"], 350, 1),
        (["--since", "2026-06-01t12:01:00+02:00"], 350, 1),
        (["--since", "2026-06-02", "--tz", "Pacific/Honolulu"], 0, 0),
    ],
)
def test_periods(small, options, total, tools):
    report = cli_json("report", "--db", small, *options)
    assert (report["total"]["total_tokens"], len(report["tools"])) == (total, tools)


@pytest.mark.parametrize(("since", "total"), [("1h", 1), ("today", 1), ("yesterday", 1), ("7D", 11), ("2w", 111)])
def test_periods_that_end_now(build, since, total):
    ago = {0: -60, 1: 3 * DAY, 2: 10 * DAY, 3: 20 * DAY}
    path = build("".join(session(str(n), started_at=time.time() - s, input_tokens=10**n) for n, s in ago.items()))
    assert cli_json("report", "--db", path, "--since", since)["total"]["total_tokens"] == total


@pytest.mark.parametrize(
    "options",
    [["--since", "01/02/2026"], ["--until", "3m"], ["--since", "2026-02-30"], ["--tz", "Moon"], ["--by", "year"]],
)
def test_what_cannot_be_read_is_refused_by_name(small, options):
    assert repr(options[1]) in cli("report", "--db", small, *options, status=2).stderr


def test_tools_come_most_used_first_then_by_name(build):
    made = calls(("1", "rm"), ("2", "zip"), ("3", "ls"), ("4", "zip"))
    report = cli_json("report", "--db", build(session("a") + message("a", "assistant", tool_calls=made)))
    assert [tool["name"] for tool in report["tools"]] == ["zip", "ls", "rm"]


@pytest.mark.slow
def test_an_empty_database_gives_an_empty_report(build, tmp_path):
    assert cli("report", "--db", build(), "--plot", tmp_path / "p.svg").stdout == "Hermes usage of default\nNo usage.\n"


def test_unreadable_figures_are_not_passed_over_in_silence(build):
    text = cli("report", "--db", build(session("a", input_tokens="many", output_tokens=1, started_at="soon"))).stdout
    assert "Unreadable cells in 1 row" in text


def test_long_names_wrap_and_numbers_stay_whole(build):
    path = build(session("a" * 90, title="題" * 90, model="m" * 90, input_tokens=10**14, estimated_cost_usd=0.001))
    lines = cli("report", "--db", path, "--by", "model").stdout.splitlines()
    assert max(map(len, lines)) <= 80
    assert sum("100,000,000,000,000" in line and "<$0.01" in line for line in lines) == 3


def test_a_terminal_too_narrow_for_a_table_loses_no_label_and_no_number(small, monkeypatch):
    monkeypatch.setenv("COLUMNS", "30")
    lines = [line.split() for line in cli("report", "--db", small, "--by", "task,model").stdout.splitlines()]
    place = lines.index(["(main", "large", "1,500", "$0.50"])
    assert lines[place + 1] == ["loop)"]


def test_on_a_narrow_terminal_the_bars_give_way_to_the_dates(small, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    days = [line for line in cli("report", "--db", small, "--by", "day").stdout.splitlines() if line.startswith("2026")]
    assert days == ["2026-06-01   2,200               $0.64", "2026-06-02      50        50  no price"]


@pytest.mark.slow
def test_columns_line_up_where_the_terminal_needs_escapes(build, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    path = build(session("a", model="模型", input_tokens=22) + session("b", model="plain", input_tokens=11))
    command = [sys.executable, "-m", "hermes_orm", "report", "--db", path, "--by", "model"]
    lines = subprocess.run(command, capture_output=True, check=True).stdout.splitlines()
    assert [line[:20] for line in lines if b"#" in line] == [b"\\u6a21\\u578b      22", b"plain             11"]


@pytest.mark.slow
def test_an_ascii_terminal_gets_ascii(monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    output = subprocess.run(
        [sys.executable, "-m", "hermes_orm", "report", "--demo"], capture_output=True, check=True
    ).stdout
    assert b"#" * 20 in output
    assert b"\\u" not in output


@pytest.mark.slow
def test_plots(build, tmp_path):
    names = ["$\\frac$", "_hidden", "<b>&模型", *(f"m{n}" for n in range(9))]
    path = build(
        session("a")
        + message("a", "assistant")
        + "".join(usage("a", m, input_tokens=99 - n) for n, m in enumerate(names))
    )
    for name in ("p.png", "p.svg"):
        cli("report", "--db", path, "--plot", tmp_path / name)
    assert (tmp_path / "p.png").read_bytes().startswith(b"\x89PNG")
    texts = {node.text for node in ElementTree.parse(tmp_path / "p.svg").iter("{http://www.w3.org/2000/svg}text")}
    assert {*names[:9], "(others)", "Cost (USD)", "Tokens"} <= texts


@pytest.mark.slow
def test_models_with_long_names_that_begin_alike_stay_apart_in_a_plot(build, tmp_path):
    names = [f"{'x' * length}-{size}" for length in (64, 200) for size in ("large", "small")]
    path = build(session("a") + message("a", "assistant") + "".join(usage("a", m, input_tokens=9) for m in names))
    cli("report", "--db", path, "--plot", tmp_path / "p.svg")
    texts = [node.text for node in ElementTree.parse(tmp_path / "p.svg").iter("{http://www.w3.org/2000/svg}text")]
    assert sorted(text[-5:] for text in texts if text.endswith(("large", "small"))) == ["large"] * 2 + ["small"] * 2


@pytest.mark.posix
def test_a_plot_that_cannot_be_drawn_is_refused_first(small, tmp_path, monkeypatch):
    Path(tmp_path, "link.png").symlink_to(small)
    assert "Hermes' own files" in cli("report", "--db", small, "--plot", tmp_path / "link.png", status=2).stderr
    assert ".png or .svg" in cli("report", "--db", small, "--plot", tmp_path / "p.gif", status=2).stderr
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert (
        'pip install "hermes-agent-orm[plot]"'
        in cli("report", "--db", small, "--plot", tmp_path / "p.png", status=2).stderr
    )


@pytest.mark.slow
def test_turns_and_the_details_of_tools(build):
    asked = "".join(talk("a", "u:go call:c result:c a:done", 1000 * n, pace=n) for n in range(1, 21))
    failing = at(30_000, "assistant", "", tool_calls=calls(("f", "patch")), chat="b") + at(
        30_002, "tool", '{"error": "no"}', tool_call_id="f", chat="b"
    )
    path = build(session("a", input_tokens=1) + session("b") + asked + failing)
    report = cli_json("report", "--db", path, "--details")
    assert report["turns"] == {"count": 20, "median_seconds": 31.5, "p95_seconds": 57}
    assert report["tools"] == [
        {"name": "ls", "calls": 20, "failures": 0, "median_seconds": 10.5},
        {"name": "patch", "calls": 1, "failures": 1, "median_seconds": 2},
    ]
    assert "20 turns: median 31.5 s, 95th percentile 57.0 s" in cli("report", "--db", path).stdout
