"""A warehouse remembers each origin's choices, and a sync deletes nothing unasked."""

import pytest

import hermes_orm
from hermes_orm import HermesError, warehouse

from ..support import cli, fixture_sql, write_database
from .plain import chat, requests, send, sql

KEY = "sk-ant-api03-" + "Zx81kQp0LmN4" * 8
THREE_DOLLARS = [{"model": "m", "input": 3, "output": 15}]


def cost(url):
    return sql(url, "SELECT sum(cost_usd) FROM hermes_spend")[0][0]


def test_text_stays_until_it_is_turned_off(build, url, caplog):
    send(build(chat("a", "First")), url, content=True)
    send(later := build(chat("a", "First") + chat("b", "Second")), url)
    assert requests(url) == ["First", "Second"]
    send(later, url, content=False)
    send(later, url)
    with pytest.raises(HermesError, match="content"):
        requests(url)
    assert caplog.messages == []


@pytest.mark.slow
def test_a_new_origin_has_no_text_whatever_others_have(build, url):
    send(build(chat("a", "Shared")), url, content=True)
    send(build(chat("b", "Private")), url, "two")
    assert requests(url) == ["Shared"]


@pytest.mark.slow
def test_a_server_redacts_unless_it_is_told_not_to(build, postgres):
    send(build(chat("a", f"A {KEY}")), postgres, content=True)
    send(file := build(chat("b", f"B {KEY}")), postgres, "two", redact=False)
    send(file, postgres, "two", content=True)
    assert [KEY in words for words in requests(postgres)] == [False, True]


@pytest.mark.slow
def test_in_a_file_a_new_origin_redacts_if_another_does(build, sqlite):
    send(build(chat("a", f"A {KEY}")), sqlite, content=True)
    send(file := build(chat("b", f"B {KEY}")), sqlite, "two", content=True, redact=True)
    send(file, sqlite, "two")
    send(build(chat("c", f"C {KEY}")), sqlite, "three", content=True)
    assert [KEY in words for words in requests(sqlite)] == [True, False, False]


@pytest.mark.slow
def test_a_price_list_is_kept_without_its_file_until_it_is_dropped(build, url, tmp_path):
    (prices := tmp_path / "prices.csv").write_text("model,since,input,output\nm,,1,1\nm,2026-01-01,3,15\n")
    file = build(chat("a"))
    cli("sync", url, "--db", file, "--prices", prices)
    prices.unlink()
    file.unlink()
    write_database(file, chat("a") + chat("b"))
    cli("sync", url, "--db", file)
    assert cost(url) == 6
    cli("sync", url, "--db", file, "--no-prices")
    cli("sync", url, "--db", file)
    assert cost(url) is None


@pytest.mark.slow
def test_reprice_is_remembered_with_the_list(build, sqlite):
    file = build(chat("a", estimated_cost_usd=0.5))
    with hermes_orm.open(file, prices=THREE_DOLLARS, reprice=True) as db:
        warehouse.sync(db, sqlite, origin="one")
    costs = []
    for options in ({}, {"prices": [{"model": "m", "input": 4}]}, {"prices": False}, {"prices": THREE_DOLLARS}):
        send(file, sqlite, **options)
        costs.append(cost(sqlite))
    assert costs == [3, 4, 0.5, 0.5]


@pytest.mark.slow
def test_the_published_list_is_remembered(build, sqlite):
    pytest.importorskip("genai_prices")
    spend = chat("a") + "UPDATE sessions SET model = 'gpt-4o', billing_provider = 'openai';"
    send(build(), sqlite, prices="published")
    send(build(spend), sqlite)
    assert cost(sqlite) == 2.5


@pytest.mark.slow
def test_costs_from_a_list_that_an_earlier_release_did_not_keep_are_not_dropped(build, tmp_path):
    listed = "UPDATE hermes_usage SET cost_basis = 'listed'; UPDATE hermes_origins SET stamp = NULL;"
    url = f"sqlite:///{write_database(tmp_path / 'old.db', fixture_sql('warehouse_3') + listed, None)}"
    origin = sql(url, "SELECT origin FROM hermes_usage")[0][0]
    with pytest.raises(HermesError, match="--prices and that list, or with --no-prices"):
        send(build(chat("new")), url, origin)
    assert send(build(chat("new")), url, origin, prices=THREE_DOLLARS).added == 1


def test_prices_and_no_prices_together_are_refused(build):
    assert "one of them" in cli("sync", "--db", build(), "--prices", "published", "--no-prices", status=2).stderr


def test_a_mirror_in_a_script_needs_yes(build, sqlite):
    cli("sync", sqlite, "--host", "h", "--db", build(chat("a") + chat("b")))
    mirror = ("sync", sqlite, "--host", "h", "--db", build(chat("a")), "--mirror")
    assert "--yes" in cli(*mirror, status=1).stderr
    assert sql(sqlite, "SELECT sum(total_tokens) FROM hermes_spend") == [(2_000_000,)]
    cli(*mirror, "--yes")
    assert sql(sqlite, "SELECT sum(total_tokens) FROM hermes_spend") == [(1_000_000,)]
