"""Spend by anything, and the estimate by day."""

from datetime import UTC, date, datetime, timedelta, timezone

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, true

from hermes_orm import HermesError, HermesSession, Usage
from hermes_orm.queries import usage_by

from ..support import DAY, JUNE_1, message, rows, session, usage

CLOCKS_GO_BACK = 1792890000  # 2026-10-25 01:00 UTC, in Berlin


def tokens(db, statement):
    with db.engine.connect() as connection:
        return {row[0]: row.total_tokens for row in connection.execute(statement)}


def test_the_grand_total(orm):
    assert orm.execute(usage_by()).one()._asdict() == {
        "api_calls": 5,
        "input_tokens": 1640,
        "output_tokens": 610,
        "cache_read_tokens": 0,
        "cache_write_tokens": 0,
        "reasoning_tokens": 0,
        "total_tokens": 2250,
        "cost_usd": pytest.approx(0.64),
        "unpriced_tokens": 50,
        "cache_hit_rate": 0,
    }


@pytest.mark.parametrize(
    ("dimension", "expected"),
    [
        ("day", {date(2026, 6, 1): 2200, date(2026, 6, 2): 50}),
        ("month", {"2026-06": 2250}),
        ("model", {"large": 1500, "small": 700, "local": 50}),
        ("provider", {"": 2250}),
        ("source", {"telegram": 1900, "subagent": 300, "cron": 50}),
        ("task", {"": 1850, "compression": 400}),
        ("cron_job", {None: 2200, "digest": 50}),
        ("owner_id", {"7": 2200, None: 50}),
        (Usage.cost_basis, {"estimated": 2200, "unknown": 50}),
        (HermesSession.lineage_kind, {"root": 1950, "delegate": 300}),
    ],
)
def test_dimensions(db, dimension, expected):
    assert tokens(db, usage_by(dimension)) == expected


def test_the_select_can_be_extended(db):
    assert tokens(db, usage_by("model").where(HermesSession.owner_id == "7", Usage.task == "")) == {
        "large": 1500,
        "small": 300,
    }


def test_the_cache_hit_rate_is_a_share_of_the_prompt(opened):
    db = opened(session("a", input_tokens=10, cache_read_tokens=75, cache_write_tokens=15, output_tokens=900))
    with db.orm() as orm:
        assert orm.execute(usage_by()).one().cache_hit_rate == 0.75


def test_nothing_adds_up_to_no_tokens_and_no_cost(opened):
    with opened().orm() as orm:
        total = orm.execute(usage_by()).one()
    assert (total.total_tokens, total.cost_usd, total.cache_hit_rate) == (0, None, None)


@pytest.fixture
def long_session(opened):
    """100 tokens, with one reply at 23:00 UTC on 1 June and three at 01:00 on 4 June."""
    times = [JUNE_1 + 23 * 3600, *(JUNE_1 + 3 * DAY + 3600 + n for n in range(3))]
    return opened(
        session("a", input_tokens=100)
        + "".join(message("a", "assistant", timestamp=t, finish_reason="stop") for t in times)
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, {1: 25, 4: 75}),
        ({"spread": False}, {1: 100}),
        ({"tz": "Asia/Kathmandu"}, {2: 25, 4: 75}),
        ({"tz": timezone(timedelta(hours=-2))}, {1: 25, 3: 75}),
        ({"since": date(2026, 6, 4)}, {4: 75}),
        ({"since": date(2026, 6, 4), "tz": "America/New_York"}, {}),
        ({"since": "2026-06-04", "spread": False}, {}),
        ({"until": date(2026, 6, 4)}, {1: 25}),
        ({"since": datetime(2026, 6, 4, 1, 0, 1), "until": datetime(2026, 6, 4, 1, 0, 2, tzinfo=UTC)}, {4: 25}),
    ],
)
def test_a_sessions_usage_is_shared_among_its_replies(long_session, options, expected):
    assert tokens(long_session, usage_by("day", **options)) == {date(2026, 6, day): n for day, n in expected.items()}


def test_days_are_local_by_default(long_session, local_zone):
    local_zone("Asia/Tokyo")
    assert tokens(long_session, usage_by("day")) == {date(2026, 6, 2): 25, date(2026, 6, 4): 75}


def test_the_day_on_which_clocks_go_back_has_25_hours(opened):
    midnight = CLOCKS_GO_BACK - 3 * 3600
    starts = (midnight - 1, midnight, midnight + 25 * 3600 - 1, midnight + 25 * 3600)
    db = opened("".join(session(str(n), started_at=start, input_tokens=10**n) for n, start in enumerate(starts)))
    assert list(tokens(db, usage_by("day", tz="Europe/Berlin")).values()) == [1, 110, 1000]


@pytest.mark.parametrize(
    ("build", "cause"),
    [
        (lambda: usage_by("year"), "'year'"),
        (lambda: usage_by(tz="Mars/Olympus"), "'Mars/Olympus' is not a time zone"),
        (lambda: usage_by(since="last tuesday"), "since='last tuesday'"),
        (lambda: usage_by(until=17), "until=17"),
        (lambda: usage_by(since="2026-07-01", until="2026-06-01"), "later than until"),
    ],
)
def test_bad_arguments_are_named(build, cause):
    with pytest.raises(HermesError, match=cause):
        build()


near = st.integers(-2 * DAY, 2 * DAY).map(lambda offset: CLOCKS_GO_BACK + offset) | st.just("garbage")
chats = st.tuples(
    near, st.integers(0, 10**14), st.integers(0, 999), st.sampled_from([0.0, 0.7]), st.lists(near, max_size=7)
)
NAMES = ["day", "month", "model", "provider", "source", "task", "cron_job", "owner_id"]


@given(st.lists(chats, min_size=1, max_size=5), st.lists(st.sampled_from(NAMES), unique=True), st.booleans())
def test_any_grouping_adds_up_to_the_total(opened, sessions, dimensions, spread):
    script = ""
    for n, (start, main, side, cost, replies) in enumerate(sessions):
        script += session(str(n), started_at=start, user_id=n % 2, input_tokens=main, estimated_cost_usd=cost)
        script += usage(str(n), "aux", task="vision", output_tokens=side)
        script += "".join(message(str(n), "assistant", str(i), timestamp=time) for i, time in enumerate(replies))
    with opened(script) as db, db.orm() as orm:
        for names in (dimensions, ["day"]):
            groups = orm.execute(usage_by(*names, tz="Europe/Berlin", spread=spread)).all()
            assert sum(group.total_tokens for group in groups) == sum(chat[1] + chat[2] for chat in sessions)
            assert sum(group.cost_usd or 0 for group in groups) == pytest.approx(sum(chat[3] for chat in sessions))
            assert sum(g.unpriced_tokens for g in groups) == sum(c[2] + c[1] * (not c[3]) for c in sessions)


@pytest.mark.parametrize("condition", [true(), Usage.model == "large", HermesSession.source == "cli"])
def test_sharing_among_days_never_scans_one_table_for_each_row_of_another(db, condition):
    sql = usage_by("day").where(condition).compile(db.engine, compile_kwargs={"literal_binds": True})
    with db.engine.connect() as connection:
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {sql}").all()
    assert sum(step.detail.startswith("SCAN") for step in plan if step.parent == 0) == 1


def test_replies_without_usage_make_no_row_and_usage_without_a_session_id_counts(opened):
    nameless = "INSERT INTO sessions (source, started_at, input_tokens) VALUES ('cli', 86400, 7);"
    db = opened(session("a") + message("a", "assistant", "Free") + nameless)
    assert [row[:3] for row in rows(db, usage_by("day"))] == [(None, 0, 7)]


def test_a_session_whose_replies_are_all_copies_falls_on_its_start_once(opened):
    branch = {"parent_session_id": "a", "model_config": '{"_branched_from": "a"}', "started_at": JUNE_1 + 5 * DAY}
    replies = [
        message(chat, "assistant", "", finish_reason="stop", timestamp=JUNE_1 + day * DAY)
        for chat in "ab"
        for day in (0, 1)
    ]
    db = opened(session("a", input_tokens=2) + session("b", input_tokens=10, **branch) + "".join(replies))
    by_day = usage_by("day").subquery()
    assert rows(db, select(by_day.c.day, by_day.c.total_tokens)) == [
        (date(2026, 6, 1), 1),
        (date(2026, 6, 2), 1),
        (date(2026, 6, 6), 10),
    ]


def test_a_users_own_sums_are_shared_too_and_a_sessions_total_is_not(opened):
    replies = "".join(message("a", "assistant", finish_reason="stop", timestamp=JUNE_1 + day * DAY) for day in range(4))
    db = opened(session("a", input_tokens=100, estimated_cost_usd=1) + replies)
    own = func.sum(Usage.total_tokens), func.sum(Usage.cost_usd), HermesSession.total_tokens
    assert [row[-3:] for row in rows(db, usage_by("month").add_columns(*own))] == [(100, 1, 100)]
    first, rest = (usage_by(**{bound: "2026-06-02"}).subquery() for bound in ("until", "since"))
    both = select(first.c.total_tokens, rest.c.total_tokens, func.sum(Usage.total_tokens))
    assert rows(db, both.select_from(Usage).join(first, true()).join(rest, true())) == [(25, 75, 100)]
    assert [row[-2] for row in rows(db, usage_by(since="2026-06", until="2026-07").add_columns(*own[:2]))] == [100]
