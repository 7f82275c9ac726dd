"""A closed day stays closed, and an older file overwrites nothing."""

import shutil
from datetime import UTC, datetime

import pytest

from hermes_orm.warehouse import SyncResult
from hermes_orm.warehouse.syncing import listing

from ...support import cli, cli_json, message, session, usage
from ..support import TOTAL, by_day, contents, edit, noon, query, sync_file, turn


def prices(rate):
    """A price list in which a token of input costs ``rate`` cents."""
    return [{"model": "m", "input": rate * 10_000, "output": 0, "cache_read": 0, "cache_write": 0}]


@pytest.fixture
def chat(build):
    return build(session("a", started_at=noon(1), model="m") + turn("a", "one", noon(1), 100, 0.5))


def test_what_a_session_gained_goes_to_its_replies_since_the_last_sync(chat, url):
    sync_file(chat, url)
    edit(chat, turn("a", "two", noon(2), 900, 0.75) + turn("a", "six", noon(3), 100, 0.25))
    sync_file(chat, url)
    tokens, costs = by_day(url), by_day(url, "cost_usd")
    assert (tokens[1], tokens[2] + tokens[3], costs[1], costs[2] + costs[3]) == (100, 1000, 0.5, pytest.approx(1))
    assert 0 < tokens[2] <= tokens[3]  # The later replies had the longer context.


def test_replies_that_cost_nothing_move_nothing(chat, sqlite):
    sync_file(chat, sqlite)
    edit(chat, turn("a", "two", noon(2)))
    sync_file(chat, sqlite)
    assert by_day(sqlite) == {1: 100}


@pytest.mark.slow
def test_a_gain_with_no_time_of_its_own_falls_on_the_day_of_the_sync(chat, sqlite):
    edit(chat, message("a", "user", "Never answered", timestamp=noon(2)))
    sync_file(chat, sqlite)
    edit(chat, "UPDATE sessions SET input_tokens = 107")
    began = datetime.now(UTC)
    sync_file(chat, sqlite)
    (first, closed), (today, gain) = query(
        sqlite, "SELECT day, sum(total_tokens) FROM hermes_spend GROUP BY 1 ORDER BY 1"
    )
    assert (first, closed, gain) == ("2026-06-01", 100, 7)
    assert str(began.date()) <= today <= str(datetime.now(UTC).date())


@pytest.mark.slow
def test_new_prices_keep_the_proportions_of_the_days(build, sqlite):
    path = build(session("a", started_at=noon(1), model="m") + turn("a", "one", noon(1), 100))
    sync_file(path, sqlite)
    edit(path, turn("a", "two", noon(2), 900))
    sync_file(path, sqlite)
    assert by_day(sqlite, "cost_usd") == {1: None, 2: None}
    sync_file(path, sqlite, prices=prices(1))
    assert by_day(sqlite, "cost_usd") == {1: 1.0, 2: 9.0}
    edit(path, turn("a", "three", noon(3), 50))
    sync_file(path, sqlite, prices=prices(2))
    assert (by_day(sqlite), by_day(sqlite, "cost_usd")) == ({1: 100, 2: 900, 3: 50}, {1: 2.0, 2: 18.0, 3: 1.0})


@pytest.mark.slow
@pytest.mark.parametrize(
    "change",
    [
        pytest.param("UPDATE sessions SET model = 'other';", id="renamed-model"),
        pytest.param(usage("a", "m", input_tokens=100, estimated_cost_usd=0.5), id="counters-split-by-an-upgrade"),
    ],
)
def test_usage_that_changes_its_row_keeps_its_days(chat, sqlite, change):
    sync_file(chat, sqlite)
    edit(chat, change + turn("a", "two", noon(2), 900, 0.75))
    sync_file(chat, sqlite)
    assert (by_day(sqlite), by_day(sqlite, "cost_usd")) == ({1: 100, 2: 900}, {1: 0.5, 2: 0.75})


@pytest.mark.slow
def test_each_share_stays_at_the_time_of_its_reply(chat, sqlite):
    sync_file(chat, sqlite)
    edit(chat, turn("a", "two", noon(1) + 60, 10))
    sync_file(chat, sqlite)
    by_minute = "SELECT substr(spent, 12, 5), sum(total_tokens) FROM hermes_spend GROUP BY 1 ORDER BY 1"
    assert query(sqlite, by_minute) == [("12:00", 100), ("12:01", 10)]


@pytest.fixture
def backup(chat, tmp_path):
    """The file as it was, before the session gained 900 tokens."""
    older = shutil.copyfile(chat, tmp_path / "older.db")
    edit(chat, turn("a", "two", noon(2), 900, 0.75))
    return older


@pytest.mark.slow
def test_a_restored_backup_overwrites_nothing_unless_in_a_mirror(chat, backup, url, caplog):
    sync_file(chat, url, "o")
    before = contents(url, "o")
    edit(backup, session("new", input_tokens=5))
    assert sync_file(backup, url, "o") == SyncResult(added=1, updated=0, removed=0, kept=1)
    assert "older than the last sync for 1 of its sessions" in caplog.text
    assert {row for row in contents(url, "o") if row[1] == "a"} == before
    assert sync_file(backup, url, "o", mirror=True) == SyncResult(0, 1, 0)
    assert (query(url, TOTAL), by_day(url)) == ([(105,)], {1: 105})


@pytest.mark.slow
def test_the_command_says_each_time_what_it_kept(chat, backup):
    cli("sync", "--db", chat, "--host", "h")
    shutil.copyfile(backup, chat)
    assert cli_json("sync", "--db", chat, "--host", "h")[0]["kept"] == 1
    assert "older than the last sync" in cli("sync", "--db", chat, "--host", "h").stderr


@pytest.mark.slow
def test_a_corrected_rule_that_lowers_a_figure_gets_through_in_proportion(chat, sqlite, monkeypatch):
    def doubled(spend):
        return spend._replace(counters=[2 * amount for amount in spend.counters], cost=2 * spend.cost)

    real = listing.read_usage
    with monkeypatch.context() as patch:  # As if an earlier release had counted everything twice.
        patch.setattr(listing, "read_usage", lambda file: {k: list(map(doubled, v)) for k, v in real(file).items()})
        sync_file(chat, sqlite)
        edit(chat, turn("a", "two", noon(2), 900, 0.75))
        sync_file(chat, sqlite)
    assert by_day(sqlite) == {1: 200, 2: 1800}
    assert sync_file(chat, sqlite) == SyncResult(0, 1, 0)
    assert (by_day(sqlite), by_day(sqlite, "cost_usd")) == ({1: 100, 2: 900}, {1: 0.5, 2: 0.75})
