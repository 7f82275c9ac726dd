"""A price list reaches every figure, and replaces only what it may."""

import json
import socket

import pandas
import pytest
from sqlalchemy import create_engine, select, text

import hermes_orm
from hermes_orm import HermesError, HermesSession, Usage, queries

from ..support import JUNE_1, cli, cli_json, column, rows, session, usage

MILLION = {"input_tokens": 1_000_000}
LIST = [{"model": "*", "input": 2, "output": 10}]
CHATS = (
    session("actual", model="m", actual_cost_usd=0.25, **MILLION)
    + session("estimated", model="m", estimated_cost_usd=0.5, **MILLION)
    + session("included", model="m", cost_status="included", **MILLION)
    + session("unknown", model="m", output_tokens=100_000, **MILLION)
    + session("cached", model="cacher", cache_read_tokens=5, **MILLION)
)


@pytest.fixture
def csv_list(tmp_path):
    (tmp_path / "prices.csv").write_text("model,input,output\n*,2,10\n")
    return tmp_path / "prices.csv"


@pytest.mark.parametrize(
    ("reprice", "estimated", "included"),
    [(False, (0.5, "estimated"), (0.0, "included")), (True, (2.0, "listed"), (2.0, "listed"))],
)
def test_only_unknown_costs_are_filled_in_unless_repricing(opened, reprice, estimated, included):
    db = opened(CHATS, prices=LIST, reprice=reprice)
    found = rows(db, select(Usage.cost_usd, Usage.cost_basis).order_by(Usage.session_id))
    assert found == [(0.25, "actual"), (None, "unknown"), estimated, included, (3.0, "listed")]


@pytest.mark.slow
def test_every_figure_agrees(build, csv_list, tmp_path):
    path, options = build(CHATS), ["--prices", csv_list, "--reprice"]
    with hermes_orm.open(path, prices=csv_list, reprice=True) as db:
        assert sum(chat.cost_usd or 0 for chat in db.sessions()) == 7.25
        assert sum(row[9] or 0 for row in rows(db, queries.conversations())) == 7.25
        assert rows(db, queries.usage_by("day"))[0][-3] == 7.25
    with create_engine(f"hermes:///{path}?prices={csv_list}&reprice=true").connect() as connection:
        assert connection.scalar(text("SELECT sum(cost_usd) FROM hermes_usage")) == 7.25
    report = cli_json("report", "--db", path, *options)
    assert (report["total"]["cost_usd"], report["listed_cost_usd"]) == (7.25, 7.0)
    assert report["notes"][:2] == [
        "$7.00 of the cost comes from a price list.",
        "The price list leaves blank a rate that is needed for: cacher.",
    ]
    cli("export", "usage", tmp_path / "usage.json", "--db", path, *options)
    assert sum(row["cost_usd"] or 0 for row in json.loads((tmp_path / "usage.json").read_text())) == 7.25
    cli("sync", "--db", path, *options)
    archived = cli_json("report", "--archive")
    assert (archived["total"], archived["notes"]) == (report["total"], report["notes"])


def test_the_rows_of_a_data_frame_with_blanks(opened):
    frame = pandas.DataFrame(
        [{"model": "*", "input": 1}, {"model": "m", "provider": "x", "since": pandas.Timestamp("2026-01-01")}]
    )
    assert column(opened(session("a", **MILLION), prices=frame.to_dict("records")), select(Usage.cost_usd)) == [1.0]


def test_a_list_that_prices_nothing_is_pointed_out(build, csv_list):
    assert (
        "No cost comes" in cli("report", "--db", build(session("a", actual_cost_usd=1.0)), "--prices", csv_list).stderr
    )


def test_each_row_of_a_session_takes_the_rate_of_its_own_day(opened):
    prices = [{"model": "m", "input": 1}, {"model": "m", "since": "2026-06-02", "input": 4}]
    later = usage("a", "m", task="vision", first_seen=JUNE_1 + 90_000, **MILLION)
    db = opened(session("a", model="m", **MILLION) + later, prices=prices)
    assert rows(db, select(Usage.task, Usage.cost_usd).order_by(Usage.task)) == [("", 1.0), ("vision", 4.0)]


def test_a_bill_on_the_session_is_not_charged_again_on_its_rows(opened):
    db = opened(session("a", actual_cost_usd=0.75, **MILLION) + usage("a", "m", **MILLION), prices=LIST, reprice=True)
    assert column(db, select(HermesSession.cost_usd)) == [0.75]


@pytest.mark.parametrize(
    ("options", "cause"), [({"prices": [{"model": "m", "input": -1}]}, "row 1"), ({"reprice": True}, "needs prices")]
)
def test_a_bad_list_is_refused_before_anything_is_copied(small, tmp_path, options, cause):
    with pytest.raises(HermesError, match=cause):
        hermes_orm.open(small, snapshot_dir=tmp_path / "never", **options)
    assert not (tmp_path / "never").exists()


@pytest.mark.slow
def test_published_rates_price_the_corpus_with_the_network_off(corpus, monkeypatch):
    monkeypatch.setattr(socket, "socket", None)
    with hermes_orm.open(corpus.path, prices="published", reprice=True) as db:
        assert "listed" in column(db, select(Usage.cost_basis))
        well_known = select(Usage.model).where(Usage.model.regexp_match("claude|gpt|gemini"), Usage.total_tokens > 0)
        assert column(db, well_known.where(Usage.cost_basis.not_in(["listed", "actual"]))) == []
