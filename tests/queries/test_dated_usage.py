"""Usage in files as users have them: odd costs, odd starts, several models, and calendars in awkward zones."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, Usage, queries
from hermes_orm.queries import usage_by

from ..support import DAY, JUNE_1, cli, cli_json, column, message, rows, session, usage
from ..talk import at

FIRST, SECOND, THIRD = (date(2026, 6, day) for day in (1, 2, 3))


def tokens(db, *dimensions, **options):
    statement = usage_by(*dimensions, **options)
    return [(*row[: len(dimensions)], row[-4]) for row in rows(db, statement)]


def test_voice_turns_are_in_the_sessions_counters_already(opened):
    split = usage("a", "m", input_tokens=70) + usage("a", "m", task="voice_chat", input_tokens=30)
    db = opened(session("a", input_tokens=100) + split + usage("a", "m", task="vision", input_tokens=5), 31)
    assert tokens(db, "task") == [("", 70), ("vision", 5), ("voice_chat", 30)]


@pytest.mark.parametrize(
    ("cost", "expected", "strays"), [(-350.0, (None, "unknown"), ["a"]), (0.0, (0.0, "estimated"), [])]
)
def test_a_negative_cost_is_unknown_and_not_free(opened, cost, expected, strays):
    db = opened(session("a", input_tokens=350, estimated_cost_usd=cost, cost_status="estimated"))
    assert (rows(db, select(Usage.cost_usd, Usage.cost_basis)), [s.key for s in db.strays()]) == ([expected], strays)


@pytest.mark.parametrize(("cost", "is_doubted"), [(2500.0, True), (30.0, False)])
def test_a_cost_that_no_model_has_is_doubted(opened, cost, is_doubted):
    db = opened(session("a", input_tokens=50_000, estimated_cost_usd=cost))
    report = cli_json("report", "--db", db.path)
    assert ([stray.key for stray in db.strays()], report["total"]["cost_usd"]) == (
        ["a"] * is_doubted,
        None if is_doubted else cost,
    )
    assert any(note.startswith("Doubtful") for note in report["notes"]) == is_doubted


def test_the_report_divides_its_tokens(build):
    path = build(session("a", input_tokens=1000, output_tokens=200, cache_read_tokens=90_000, cache_write_tokens=30))
    assert "1,000 input, 200 output, 90,000 cache reads, 30 cache writes" in cli("report", "--db", path).stdout


def replies(*seconds):
    return "".join(at(second, "assistant", "", finish_reason="stop") for second in seconds)


def seen(first, last):
    return {"first_seen": JUNE_1 + first, "last_seen": JUNE_1 + last}


def test_each_model_falls_on_the_days_on_which_it_answered(opened):
    split = usage("a", "big", input_tokens=800, **seen(99.8, DAY + 99.8)) + usage(
        "a", "tiny", input_tokens=60, **seen(2 * DAY + 99.9, 2 * DAY + 99.9)
    )
    side = usage("a", "side", task="title", input_tokens=7, api_call_count=1, **seen(DAY + 300, DAY + 300))
    db = opened(session("a") + split + side + replies(100, DAY + 100, 2 * DAY + 100))
    assert tokens(db, "day", "model") == [
        (FIRST, "big", 400),
        (SECOND, "big", 400),
        (SECOND, "side", 7),
        (THIRD, "tiny", 60),
    ]


def test_the_times_that_hermes_upgrade_gave_a_row_say_nothing(opened):
    db = opened(session("a") + usage("a", "m", input_tokens=10, **seen(0, 0)) + replies(100, DAY + 100))
    assert tokens(db, "day") == [(FIRST, 5), (SECOND, 5)]


@pytest.mark.parametrize("spread", [True, False])
def test_usage_that_has_outlived_its_session_keeps_its_day(opened, spread):
    db = opened(usage("gone", "m", input_tokens=9, **seen(DAY, DAY + 60)) + usage("lost", "m", input_tokens=2))
    assert tokens(db, "day", spread=spread) == [(None, 2), (SECOND, 9)]
    assert tokens(db, since=SECOND, until=THIRD, spread=spread) == [(9,)]


@pytest.mark.parametrize(
    ("stored", "started"),
    [
        ("2026-06-02T09:00:00+02:00", datetime(2026, 6, 2, 7, tzinfo=UTC)),
        ("2026-06-02 07:00:00Z", datetime(2026, 6, 2, 7, tzinfo=UTC)),
        (0, datetime(2026, 6, 3, tzinfo=UTC)),
        (JUNE_1, datetime(2026, 6, 1, tzinfo=UTC)),
        ("in the spring", None),
    ],
)
def test_a_start_that_is_text_or_zero(opened, stored, started):
    db = opened(session("a", started_at=stored, input_tokens=4) + at(2 * DAY, "user", "hello"))
    (chat,) = db.sessions()
    assert (chat.started_at, chat.started, column(db, select(HermesSession.started))) == (stored, started, [started])
    assert [row[4] for row in rows(db, queries.conversations())] == [started]
    assert tokens(db, "day", spread=False) == [(started and started.date(), 4)]
    assert len(db.strays()) == (started is None)


def one_token_at(*moments):
    times = [datetime.fromisoformat(moment).timestamp() for moment in moments]
    return session("a", input_tokens=len(times)) + "".join(
        message("a", "assistant", "", timestamp=t, finish_reason="stop") for t in times
    )


def test_the_hour_that_comes_twice_is_two_hours(opened):
    db = opened(one_token_at("2026-10-25T00:30Z", "2026-10-25T01:10Z", "2026-10-25T01:50Z", "2026-10-25T23:10Z"))
    hours = [(hour.isoformat(), count) for hour, count in tokens(db, "hour", tz="Europe/Berlin")]
    assert hours == [
        ("2026-10-25T02:00:00+02:00", 1),
        ("2026-10-25T02:00:00+01:00", 2),
        ("2026-10-26T00:00:00+01:00", 1),
    ]
    assert tokens(db, "week", tz="Europe/Berlin") == [(date(2026, 10, 19), 3), (date(2026, 10, 26), 1)]


@pytest.mark.parametrize("zone", ["Asia/Kathmandu", timezone(timedelta(hours=5, minutes=45)), None])
def test_hours_and_weeks_with_a_45_minute_offset(opened, local_zone, zone):
    if zone is None:
        local_zone("Asia/Kathmandu")
    db = opened(one_token_at("2026-05-31T18:14:59Z", "2026-05-31T18:15:00Z", "2026-05-31T19:14:59Z"))
    hours = [(hour.isoformat(), count) for hour, count in tokens(db, "hour", tz=zone)]
    assert hours == [("2026-05-31T23:00:00+05:45", 1), ("2026-06-01T00:00:00+05:45", 2)]
    assert tokens(db, "week", "month", tz=zone) == [(date(2026, 5, 25), "2026-05", 1), (FIRST, "2026-06", 2)]


def test_bounds_far_from_today(db):
    assert tokens(db, since=date(1970, 1, 1), until=date(9000, 1, 1)) == [(2250,)]
    assert column(db, select(HermesSession.id).where(HermesSession.started < datetime(1950, 1, 1))) == []
