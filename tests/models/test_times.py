"""Comparisons and arithmetic on times are right, or raise."""

from datetime import UTC, date, datetime, timedelta, timezone

import pandas
import pytest
from sqlalchemy import Date, DateTime, func, literal, select
from sqlalchemy.exc import CompileError
from sqlalchemy.orm import aliased

from hermes_orm import HermesError, HermesSession, Message

from ..support import DAY, JUNE_1, column, message, rows, session

S = HermesSession
LATER = aliased(S)
MIDNIGHT = datetime(2026, 6, 1, tzinfo=UTC)
NOON = literal(datetime(2026, 6, 1, 12))


@pytest.fixture
def db(opened):
    """Sessions a to d begin at 23:30 on 31 May, 00:00 and 23:59:59 on 1 June, and 00:00 on 2 June, in UTC."""
    return opened(
        session("a", started_at=JUNE_1 - 1800, ended_at=JUNE_1 - 1770)
        + session("b", started_at=JUNE_1, ended_at=JUNE_1 + 90)
        + session("c", started_at=JUNE_1 + DAY - 1, ended_at=JUNE_1)
        + session("d", started_at=JUNE_1 + DAY)
        + session("x", started_at=8.4e252)
        + session("y", started_at=float("inf"))
        + session("z", started_at="soon")
        + message("a", "user", timestamp=JUNE_1 + 5)
        + message("a", "user", timestamp="garbage")
    )


def ids(db, condition):
    return "".join(column(db, select(S.id).where(condition).order_by(S.id)))


@pytest.mark.parametrize("time", [S.started, S.started_at], ids=["derived", "raw"])
@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        (lambda time: time == date(2026, 6, 1), "bc"),
        (lambda time: time != date(2026, 6, 1), "ad"),
        (lambda time: time <= date(2026, 6, 1), "abc"),
        (lambda time: time < date(2026, 6, 1), "a"),
        (lambda time: time > date(2026, 6, 1), "d"),
        (lambda time: time >= "2026-06-01", "bcd"),
        (lambda time: time > MIDNIGHT, "cd"),
        (lambda time: time == datetime(2026, 6, 1, 2, tzinfo=timezone(timedelta(hours=2))), "b"),
        (lambda time: time < datetime.max, "abcd"),
        (lambda time: time > datetime.min, "abcd"),
        (lambda time: time.between(date(2026, 5, 31), date(2026, 6, 1)), "abc"),
        (lambda time: time.in_([date(2026, 5, 31), date(2026, 6, 2)]), "ad"),
        (lambda time: time.not_in([date(2026, 6, 1)]), "ad"),
        (lambda time: time.in_([MIDNIGHT]), "b"),
        (lambda time: time == JUNE_1, "b"),
        (lambda time: time > pandas.Timestamp("2026-06-01 12:00"), "cd"),
        (lambda time: time > pandas.Timestamp("2026-06-01 01:00", tz="Europe/Berlin"), "abcd"),
        (lambda time: time.cast(Date) == date(2026, 6, 1), "bc"),
        (lambda time: time.cast(DateTime) > MIDNIGHT, "cd"),
        (lambda time: time > func.now() + timedelta(days=36500), ""),
        (lambda time: time > func.datetime("2026-06-08 12:00", type_=DateTime) - timedelta(days=7), "cd"),
        (lambda time: time >= literal(date(2026, 6, 9)) - timedelta(days=7), "d"),
        (lambda time: time.in_([JUNE_1]), "b"),
        (lambda time: time + timedelta(hours=1) == date(2026, 6, 1), "ab"),
        (lambda time: timedelta(hours=1) + time == date(2026, 6, 1), "ab"),
        (lambda time: MIDNIGHT - time > timedelta(minutes=29), "a"),
        (lambda time: time > func.datetime("2026-06-01 12:00"), "cd"),
        (lambda time: S.ended - time > 60, "b"),
        (lambda time: S.ended_at - time > timedelta(seconds=60), "b"),
        (lambda time: S.ended > time, "ab"),
        (lambda time: time.in_(select(LATER.ended_at)), "b"),
        (lambda time: time.in_(select(LATER.ended)), "b"),
        (lambda time: S.ended_at < time, "c"),
        (lambda time: S.last_active.between(time, S.ended_at), "b"),
    ],
)
@pytest.mark.slow
def test_conditions(db, time, condition, expected):
    assert ids(db, condition(time)) == expected


@pytest.mark.parametrize("time", [S.started, S.started_at], ids=["derived", "raw"])
def test_naive_values_are_local_time(db, local_zone, time):
    local_zone("Europe/Berlin")
    assert ids(db, time == date(2026, 6, 1)) == "ab"
    assert ids(db, time == datetime(2026, 6, 1, 2)) == "b"


def test_garbage_times_are_none_and_stay_out_of_max(db):
    assert [(chat.started_at, chat.started) for chat in db.sessions()[:3]] == [
        (8.4e252, None),
        (float("inf"), None),
        ("soon", None),
    ]
    assert column(db, select(func.max(S.started))) == [MIDNIGHT + timedelta(days=1)]
    assert column(db, select(S.last_active).where(S.id == "a")) == [MIDNIGHT + timedelta(seconds=5)]
    assert column(db, select(Message.sent).order_by(Message.id)) == [MIDNIGHT + timedelta(seconds=5), None]


def test_duration_and_sql_date_functions(db):
    assert rows(db, select(S.duration, func.date(S.started)).order_by(S.id).limit(4)) == [
        (30, "2026-05-31"),
        (90, "2026-06-01"),
        (None, "2026-06-01"),
        (None, "2026-06-02"),
    ]
    assert ids(db, S.duration > timedelta(minutes=1)) == "b"
    assert ids(db, S.started_at + 1800 == JUNE_1) == "a"


def test_a_heartbeat_counts_as_activity(opened):
    db = opened(session("a", last_activity_at=JUNE_1 + 60) + message("a", "user", timestamp=JUNE_1 + 5), 25)
    assert db.sessions()[0].last_active == MIDNIGHT + timedelta(seconds=60)


def test_a_time_that_was_read_finds_its_own_row(opened):
    db = opened(session("a", started_at=1780272000.1234567))
    (chat,) = db.sessions()
    assert chat.started_at == 1780272000.1234567
    for condition in (S.started_at == chat.started_at, S.started_at == chat.started, S.started == chat.started):
        assert ids(db, condition) == "a"
    assert ids(db, S.started_at > chat.started) == ""


def test_what_cannot_be_right_raises(db):
    with pytest.raises(TypeError, match="timedelta"):
        _ = S.started + 60
    with pytest.raises(HermesError, match="'last week' is not a time"):
        _ = S.started > "last week"
    with pytest.raises(HermesError, match="not ISO 8601"):
        ids(db, S.started > S.source)
    with pytest.raises(CompileError, match="join or EXISTS"):
        ids(db, S.started.in_(select(Message.timestamp).union(select(Message.timestamp)).scalar_subquery()))
    for condition in (S.started > func.current_date() - 7, NOON - S.started_at > 60, func.date(S.ended) - 1 > 0):
        with pytest.raises(CompileError, match="timedelta"):
            ids(db, condition)


def test_gaps_and_days_can_be_selected(db):
    assert (ids(db, NOON - S.started > timedelta(hours=12)), ids(db, NOON - S.started > 60)) == ("a", "ab")
    assert ids(db, S.duration > literal(datetime(2026, 6, 1, 0, 1)) - S.started) == "b"
    gap = S.started - func.lag(S.started).over(order_by=S.id)
    assert rows(db, select(S.started.cast(Date), NOON - S.started, gap).order_by(S.id).limit(2)) == [
        (date(2026, 5, 31), timedelta(hours=12.5), None),
        (date(2026, 6, 1), timedelta(hours=12), 1800),
    ]
