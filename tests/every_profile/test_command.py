"""The command on several profiles, and on a warehouse with a price list."""

import json

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import Usage, queries

from ..support import JUNE_1, cli, cli_json, message, rows, session, write_database
from ..warehouse.support import contents, edit, noon, sync_file, turn

# Three replies, at 00:02, 00:07 and 00:12, share $9. Their contexts grow, so they take 299, 300 and 301 tokens.
MINUTES = session("s", model="m", input_tokens=900, estimated_cost_usd=9.0) + "".join(
    message("s", "assistant", "Done.", timestamp=JUNE_1 + 60 * minute) for minute in (2, 7, 12)
)
SINCE = "--since", "2026-06-01 00:05"


@pytest.mark.slow
def test_an_empty_second_profile_leaves_a_period_exact(home):
    write_database(home / "state.db", MINUTES)
    alone = cli_json("report", *SINCE)
    write_database(home / "profiles/empty/state.db")
    both = cli_json("report", *SINCE)
    assert (both["profiles"], both["total"]["cost_usd"]) == (["default", "empty"], 6.01)
    assert both | {"profiles": ["default"]} == alone
    with hermes_orm.open(profile="*") as db:
        assert rows(db, queries.usage_by(since=SINCE[1]))[0][7] == pytest.approx(6.01)


@pytest.mark.slow
def test_a_warehouse_takes_any_minute_as_a_bound(home, tmp_path, caplog):
    write_database(home / "state.db", MINUTES)
    cli("sync")
    report = cli_json("report", "--archive", *SINCE)
    assert (report["total"]["cost_usd"], report["notes"]) == (6.01, cli_json("report", *SINCE)["notes"])
    assert "rounded" not in cli("export", "usage", tmp_path / "usage.csv", "--archive", *SINCE).stderr
    with hermes_orm.open(archive=True) as db:
        assert rows(db, queries.usage_by(since=SINCE[1]))[0][7] == pytest.approx(6.01)
    assert caplog.text == ""


def test_a_star_reads_every_profile(home):
    write_database(home / "state.db", session("s") + turn("s", "peas", noon(1), 10))
    write_database(home / "profiles/work/state.db", session("s", started_at=noon(2)) + turn("s", "peas", noon(2), 5))
    sql = "SELECT session_id, total_tokens FROM hermes_usage ORDER BY 1"
    assert cli_json("query", sql, "--profile", "*") == [
        {"session_id": "s", "total_tokens": 10},
        {"session_id": "s@work", "total_tokens": 5},
    ]
    assert [hit["session_id"] for hit in cli_json("search", "ask peas", "--profile", "*")] == ["s@work", "s"]
    assert [(top["profile"], top["id"]) for top in cli_json("report")["conversations"]] == [
        ("default", "s"),
        ("work", "s"),
    ]


@pytest.fixture
def rates(tmp_path):
    """$1 for 1,000 input tokens of any model."""
    (file := tmp_path / "rates.csv").write_text("model,input,output,cache_read,cache_write\n*,1000,0,0,0\n")
    return file


@pytest.fixture
def stored(build, url):
    """Hermes priced one session at $5, over two days, and left its subagent's 300 tokens without a price."""
    first_day = session("known", model="m") + turn("known", "a", noon(1), 1000, 2.5)
    sync_file(file := build(first_day), url, "host/default")  # So each day's cost is known, and is no estimate.
    child = session("child", model="m", source="subagent", parent_session_id="known", started_at=noon(2))
    edit(file, turn("known", "b", noon(2), 1000, 2.5) + child + turn("child", "c", noon(2), 300))
    sync_file(file, url, "host/default")
    return url


@pytest.mark.parametrize(("flags", "by_day"), [([], [2.5, 2.8]), (["--reprice"], [1.0, 1.3])], ids=["fill", "reprice"])
@pytest.mark.slow
def test_the_report_prices_a_warehouse_and_changes_nothing(stored, rates, flags, by_day):
    before, plain = contents(stored, "host/default"), cli_json("report", "--warehouse", stored)
    result = cli("report", "--json", "--warehouse", stored, "--prices", rates, *flags)
    report = json.loads(result.stdout)
    assert [row["cost_usd"] for row in report["by"]["day"]] == by_day
    assert (report["total"]["unpriced_tokens"], result.stderr) == (0, "")
    assert [report[key] for key in ("profiles", "tools", "turns")] == [
        plain[key] for key in ("profiles", "tools", "turns")
    ]
    assert contents(stored, "host/default") == before


@pytest.mark.parametrize("what", ["usage", "spend", "conversations", "tool-calls"])
@pytest.mark.slow
def test_an_export_with_prices_has_the_same_columns(stored, rates, tmp_path, what):
    def exported(*flags):
        cli("export", what, file := tmp_path / "out.json", "--warehouse", stored, "--session", "known", *flags)
        return json.loads(file.read_text())

    plain, priced = exported(), exported("--prices", rates, "--reprice")
    costs = ("cost_usd", "cost_basis", "task_cost_usd")
    assert [list(row) for row in priced] == [list(row) for row in plain] != []
    assert [row | dict.fromkeys(costs) for row in priced] == [row | dict.fromkeys(costs) for row in plain]
    if what != "tool-calls":
        assert sum(row["cost_usd"] for row in priced) == pytest.approx(2.0)
    if what == "conversations":
        assert priced[0]["task_cost_usd"] == pytest.approx(2.3)


def test_sql_on_a_warehouse_takes_prices(stored, rates):
    sql = "SELECT sum(cost_usd) AS cost FROM hermes_usage"
    assert cli_json("query", sql, "--warehouse", stored, "--prices", rates) == [{"cost": pytest.approx(5.3)}]


def test_a_list_starts_from_hermes_own_cost_and_leaves_what_it_does_not_price(build, sqlite):
    def rate(model, dollars):
        return [{"model": model, "input": dollars * 1000, "output": 0, "cache_read": 0, "cache_write": 0}]

    script = session("a", model="a", input_tokens=1000) + session("b", model="b", input_tokens=1000)
    sync_file(build(script), sqlite, prices=rate("*", 1))
    with hermes_orm.open(warehouse=sqlite, prices=rate("a", 7)) as db:
        assert rows(db, select(Usage.model, Usage.cost_usd).order_by(Usage.model)) == [("a", 7.0), ("b", 1.0)]
