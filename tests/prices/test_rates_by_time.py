"""Where rates go by the date or the hour, each share of a row has those of its own time."""

import pytest
from sqlalchemy import select

import hermes_orm
from hermes_orm import HermesSession, Turn, Usage, queries
from hermes_orm.facts import families

from ..support import DAY, JUNE_1, cli, cli_json, column, message, rows, session, usage

MIDNIGHT = 1780358400  # 2026-06-02 00:00 UTC
RISE = [{"model": "m", "input": 1}, {"model": "m", "since": "2026-06-02", "input": 4}]


def chat(name, times, model="m", provider="", **columns):
    """A session with a call of a million tokens at each time."""
    tokens = {"input_tokens": 1_000_000 * len(times), **columns}
    script = session(name, model=model, started_at=times[0] - 10, **tokens)
    script += usage(name, model, billing_provider=provider, first_seen=times[0], last_seen=times[-1], **tokens)
    for time in times:
        script += message(name, "user", f"At {time}?", timestamp=time - 5)
        script += message(name, "assistant", f"Yes, {time}.", timestamp=time)
    return script


def about(dollars):
    """Later calls have a slightly longer context, and so get a few more of the tokens."""
    return pytest.approx(dollars, rel=1e-4)


def by_day(db):
    return [(row[0].day, row[-3]) for row in rows(db, queries.usage_by("day", tz="UTC"))]


def test_a_row_its_days_and_its_turns_agree_across_a_rise(opened):
    db = opened(chat("a", [MIDNIGHT - 3600, MIDNIGHT + 60, MIDNIGHT + 120]), prices=RISE)
    assert column(db, select(Usage.cost_usd)) == [about(9)]
    assert column(db, select(HermesSession.cost_usd)) == [about(9)]
    assert by_day(db) == [(1, about(1)), (2, about(8))]
    assert column(db, select(Turn.cost_usd).order_by(Turn.message_id)) == about([1, 4, 4])


def test_a_rise_within_a_quarter_of_an_hour_leaves_turns_adding_up(opened):
    prices = [RISE[0], {**RISE[1], "since": "2026-06-02 00:05"}]
    db = opened(chat("a", [MIDNIGHT + 60, MIDNIGHT + 600, MIDNIGHT + 1000]), prices=prices)
    assert column(db, select(Usage.cost_usd)) == [about(6)]
    assert column(db, select(Turn.cost_usd).order_by(Turn.message_id)) == about([1, 1, 4])


def test_counters_without_a_row_of_usage_go_by_the_replies_too(opened):
    times = (JUNE_1 + 9, JUNE_1 + 2 * DAY)
    replies = "".join(message("a", "assistant", str(time), timestamp=time, finish_reason="stop") for time in times)
    db = opened(session("a", model="m", input_tokens=2_000_000) + replies, prices=RISE)
    assert column(db, select(Usage.cost_usd)) == [about(5)]


def test_a_row_with_a_share_before_any_rate_keeps_what_it_had(opened):
    times = [MIDNIGHT - 3600, MIDNIGHT + 60]
    db = opened(chat("a", times) + chat("b", times, estimated_cost_usd=0.5), prices=RISE[1:], reprice=True)
    assert column(db, select(Usage.cost_usd).order_by(Usage.session_id)) == [None, 0.5]
    assert by_day(db) == [(1, about(0.25)), (2, about(0.25))]


def test_peak_hours_price_only_the_calls_within_them(opened):
    pytest.importorskip("genai_prices")
    tuesday = 1788220800  # 2026-09-01 00:00 UTC
    times = [tuesday + hour * 3600 for hour in (3, 13, 14, 37)]
    db = opened(chat("a", times, "deepseek-v4-pro", "deepseek"), prices="published")
    assert column(db, select(HermesSession.cost_usd)) == [about(1.32 + 3 * 0.66)]
    assert by_day(db) == [(1, about(1.32 + 2 * 0.66)), (2, about(0.66))]


def test_only_the_messages_of_sessions_with_such_rates_are_read(opened, monkeypatch):
    read, records_of = [], families.records_of
    monkeypatch.setattr(
        families, "records_of", lambda family, *rest: read.append(family[0].key) or records_of(family, *rest)
    )
    times = [MIDNIGHT - 3600, MIDNIGHT + 60]
    script = chat("timed", times) + chat("flat", times, "n") + chat("costed", times, estimated_cost_usd=0.5)
    db = opened(script, prices=[*RISE, {"model": "n", "input": 3}])
    assert column(db, select(Usage.cost_usd).order_by(Usage.session_id)) == about([0.5, 6, 5])
    assert read == [b"timed"]


@pytest.mark.slow
def test_the_archive_has_the_same_days(build, tmp_path):
    (tmp_path / "prices.csv").write_text("model,since,input\nm,,1\nm,2026-06-02,4\n")
    path = build(chat("a", [MIDNIGHT - 3600, MIDNIGHT + 60]))
    cli("sync", "--db", path, "--prices", tmp_path / "prices.csv")
    first_day = cli_json("report", "--archive", "--until", "2026-06-01T23:59:00Z")
    costs = [first_day["total"]["cost_usd"], cli_json("report", "--archive")["total"]["cost_usd"]]
    assert costs == about([1, 5])
    with hermes_orm.open(path, prices=RISE) as db:
        first, second = column(db, select(Turn.cost_usd).order_by(Turn.message_id))
    assert costs == pytest.approx([first, first + second], abs=1e-9)
