"""What a user writes in plain SQLAlchemy is right, or raises and names the form that works."""

import csv
from datetime import UTC, date, datetime, time, timedelta, timezone

import pytest
from sqlalchemy import JSON, Date, Float, MetaData, Table, Time, case, cast, event, extract, func, select, union_all
from sqlalchemy.exc import CompileError
from sqlalchemy.orm import aliased, undefer

import hermes_orm
from hermes_orm import HermesSession, Message, ToolCall, Usage
from hermes_orm.queries import usage_by

from ..support import DAY, JUNE_1, calls, column, rows, session, usage
from ..talk import at, talk

S = HermesSession
NEXT = func.lead(Message.sent).over(order_by=Message.id)


@pytest.fixture
def db(opened):
    chats = session("a", ended_at=JUNE_1 + 90.5) + session("b", started_at=JUNE_1 + DAY)
    made = at(
        2.5,
        "assistant",
        "",
        tool_calls=calls(("x", "patch"), ("y", "patch"), ("z", "ls")).replace("{}", '{\\"n\\": 7}'),
    )
    results = (
        at(10, "tool", f'{{"exit_code": {code}}}', tool_call_id=key) for key, code in zip("xyz", (1, 1, 0), strict=True)
    )
    spent = (
        usage("a", "dear", input_tokens=100, estimated_cost_usd=1.0)
        + usage("a", "cheap", input_tokens=10)
        + usage("b", "cheap", input_tokens=1)
    )
    return opened(chats + at(0, "user", "go") + made + "".join(results) + at(DAY + 30, "user", "hi", chat="b") + spent)


def test_a_time_from_another_row_is_a_time(db):
    assert column(db, select(NEXT - Message.sent).limit(2)) == [2.5, 7.5]
    assert column(db, select(Message.sent - func.lag(Message.sent).over(order_by=Message.id)).limit(2)) == [None, 2.5]
    assert column(db, select(NEXT + timedelta(seconds=1)).limit(1)) == [datetime(2026, 6, 1, 0, 0, 3, 500000, UTC)]
    pairs = select(Message.id, Message.sent, NEXT.label("next")).subquery()
    assert column(db, select(pairs.c.id).where(pairs.c.next - pairs.c.sent > timedelta(seconds=5))) == [2, 5]


@pytest.mark.parametrize("choose", [func.ifnull, func.coalesce])
def test_a_choice_between_times_is_a_time(db, choose):
    length = choose(S.ended, S.last_active) - S.started
    assert (column(db, select(length).order_by(S.id)), column(db, select(S.id).where(length > 60))) == (
        [90.5, 30],
        ["a"],
    )
    noon = datetime(2026, 6, 2, 12, tzinfo=timezone(timedelta(hours=2)))
    assert column(db, select(choose(S.ended, noon) - S.started).where(S.id == "b")) == [36_000]


def test_a_day_or_an_hour_can_be_moved(db, local_zone):
    local_zone("America/New_York")
    today, before = (usage_by("day", "hour", tz="UTC").subquery() for _ in range(2))
    for unit in ("day", "hour"):
        is_next = before.c[unit] + timedelta(days=1) == today.c[unit]
        assert rows(db, select(today.c.total_tokens, before.c.total_tokens).where(is_next)) == [(1, 110)]
    assert column(db, select(S.id).where(cast(S.started, Date) + timedelta(days=1) == date(2026, 6, 2))) == ["b"]
    assert rows(db, select(S.id, cast(S.ended, Date), cast(S.ended, Time)).where(cast(S.ended, Time) > time(12))) == [
        ("a", date(2026, 5, 31), time(20, 1, 30, 500000))
    ]


def test_a_time_beside_its_own_cast(db):
    assert rows(db, select(S.started, cast(S.started, Date)).where(S.id == "a")) == [
        (datetime(2026, 6, 1, tzinfo=UTC), date(2026, 6, 1))
    ]


def test_ages_can_be_averaged(db):
    age = func.now() - S.started
    ((mean, oldest),) = rows(db, select(func.avg(age), func.max(age)))
    assert oldest - mean == timedelta(hours=12)


def test_a_datetime_among_times_keeps_its_zone(db):
    ten = datetime(2026, 6, 1, 10, tzinfo=timezone(timedelta(hours=2)))
    chosen = select(case((S.id == "a", ten), else_=S.started), func.max(ten, S.started)).where(S.id == "a")
    assert rows(db, chosen) == [(ten, ten)]


def test_a_member_of_json_compares_as_its_value(db):
    count = select(func.count()).select_from(ToolCall)
    conditions = ToolCall.args["n"] == 7, ToolCall.args["m"].is_not(None), ToolCall.args.is_not(None)
    assert [column(db, count.where(condition))[0] for condition in conditions] == [3, 0, 3]


def test_extract_and_cast(db):
    first = select().where(S.id == "a")
    assert rows(db, first.add_columns(extract("epoch", S.ended - S.started), cast(S.ended, Float))) == [
        (90.5, JUNE_1 + 90.5)
    ]
    assert rows(db, first.add_columns(extract("month", S.started), extract("year", S.started_at))) == [(6, 2026)]
    assert column(db, select(cast(ToolCall.arguments, JSON)["n"])) == [7, 7, 7]


@pytest.mark.parametrize(
    ("expression", "form"),
    [
        (extract("minute", S.ended - S.started), "Divide it"),
        (func.avg(S.started), "difference"),
        (func.ifnull(S.ended, S.started_at), "not started_at"),
        (NEXT * 2, "timedelta"),
        (func.count().over(order_by=S.started, range_=(-60, 0)), "started_at"),
    ],
)
def test_what_has_no_meaning_names_the_form_that_works(db, expression, form):
    with pytest.raises(CompileError, match=form):
        rows(db, select(expression))


FAILED = func.sum(ToolCall.failed)
BY_NAME = select(ToolCall.name, FAILED.label("n")).group_by(ToolCall.name).subquery()


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (select(func.coalesce(FAILED, 0)).group_by(ToolCall.position), [1, 1, 0]),
        (select(FAILED.over(order_by=ToolCall.position)), [1, 2, 2]),
        (select(FAILED.filter(ToolCall.position > 0)), [1]),
        (select(BY_NAME.c.n).order_by(BY_NAME.c.name), [0, 2]),
        (select(func.min(BY_NAME.c.n)), [0]),
        (select(case((FAILED > 0, FAILED))).group_by(ToolCall.position), [1, 1, None]),
        (select(select(FAILED).where(ToolCall.position == 0).scalar_subquery()), [1]),
        (select(func.coalesce(ToolCall.failed, False)).order_by(ToolCall.position), [True, True, False]),
        (select(FAILED > 0), [True]),
    ],
)
def test_a_sum_of_flags_is_a_number_and_a_flag_stays_one(db, tmp_path, statement, expected):
    assert repr(column(db, statement)) == repr(expected)
    hermes_orm.export(db, statement, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [cell for (cell,) in csv.reader(file)][1:] == ["" if v is None else str(v).lower() for v in expected]


@pytest.mark.parametrize("period", [{}, {"since": "2020-01-01"}, {"since": "2020-01-01T00:00:07"}])
def test_in_a_subquery_usage_is_the_whole_rows(opened, period):
    dear = session("a") + usage("a", "m", input_tokens=100, estimated_cost_usd=0.15) + talk("a", "a:1 a:2", 0, pace=DAY)
    db = opened(dear + session("b", input_tokens=7))
    for condition in (
        S.usage.any(Usage.cost_usd > 0.1),
        S.id.in_(select(Usage.session_id).where(Usage.cost_usd > 0.1)),
    ):
        assert [row[-4] for row in rows(db, usage_by(**period).where(condition))] == [100]


@pytest.mark.parametrize(("dimensions", "expected"), [((), [110, 1]), (("model",), [10, 100, 1])])
def test_two_periods_in_one_union(db, dimensions, expected):
    both = union_all(usage_by(*dimensions, until="2026-06-02"), usage_by(*dimensions, since="2026-06-01T23:59:59"))
    assert [row[-4] for row in rows(db, both)] == expected


@pytest.mark.parametrize("reader", [lambda db, orm: orm.scalars(select(S)).all(), lambda db, orm: db.sessions()])
def test_the_facts_of_many_sessions_take_a_few_statements(opened, reader):
    db, statements = opened("".join(session(f"s{n}", input_tokens=n, estimated_cost_usd=0.5) for n in range(40))), []
    event.listen(db.engine, "before_cursor_execute", lambda *arguments: statements.append(arguments[2]))
    with db.orm() as orm:
        found = [(chat.total_tokens, chat.cost_usd, chat.last_active) for chat in reader(db, orm)]
    assert sorted(found) == [(n, 0.5, datetime(2026, 6, 1, tzinfo=UTC)) for n in range(40)]
    assert len(statements) == 1 + 2 * (3 + 1)  # Each of two tables of facts: three sessions one by one, and then all.


@pytest.mark.parametrize("model", [S, aliased(S)])
def test_an_undeferred_fact_outlives_its_session(db, model):
    wanted = undefer(model.cost_usd), undefer(model.last_active)
    with db.orm() as orm:
        chats = orm.scalars(select(model).options(*wanted).order_by(model.id)).all()
    assert [(chat.cost_usd, chat.last_active.second) for chat in chats] == [(1.0, 10), (None, 30)]


def test_a_reflected_view_compares_with_an_aware_time(db):
    turns = Table("hermes_turns", MetaData(), autoload_with=db.engine)
    one_in_paris = datetime(2026, 6, 2, 1, tzinfo=timezone(timedelta(hours=2)))
    assert column(db, select(turns.c.session_id).where(turns.c.started < one_in_paris)) == ["a"]
