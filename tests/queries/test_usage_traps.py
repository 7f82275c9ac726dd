"""Two ways in which an extended ``usage_by`` could be silently wrong."""

import warnings
from datetime import UTC, date, datetime
from types import SimpleNamespace

import pytest
from sqlalchemy import Date, DateTime, MetaData, Table, Text, bindparam, func, literal, select
from sqlalchemy.orm import aliased

import hermes_orm
from hermes_orm import queries

from ..support import DAY, JUNE_1, calls, column, message, rows, session

MONTHS = (
    session("may", started_at=JUNE_1 - 9 * DAY, input_tokens=1)
    + session("june", started_at=JUNE_1 + 9 * DAY, input_tokens=10)
    + message("june", "user", "Look.", timestamp=JUNE_1 + 9 * DAY)
    + message("june", "assistant", tool_calls=calls(("a", "grep"), ("b", "grep")), timestamp=JUNE_1 + 9 * DAY + 5)
    + session("july", started_at=JUNE_1 + 39 * DAY, input_tokens=100, parent_session_id="june")
)
FIRST, MIDDLE = date(2026, 6, 1), date(2026, 6, 15)


@pytest.fixture
def place(opened):
    db, names = opened(MONTHS), ("Usage", "Message", "ToolCall", "Turn")
    models = {name: getattr(hermes_orm, name) for name in names}
    return SimpleNamespace(db=db, usage_by=queries.usage_by, Session=hermes_orm.HermesSession, **models)


def test_a_month_is_text_and_compares_as_its_first_day(place):
    spend = place.usage_by("month", tz="UTC")
    for month in (spend.selected_columns.month, (outer := spend.subquery()).c.month):
        base = spend if month is spend.selected_columns.month else select(outer).order_by(month)
        for condition, expected in [
            (month >= FIRST, "06 07"),
            (month > FIRST, "07"),
            (month < FIRST, "05"),
            (month == FIRST, "06"),
            (month != FIRST, "05 07"),
            (month == MIDDLE, ""),
            (month >= MIDDLE, "07"),
            (month <= MIDDLE, "05 06"),
            (month.between(FIRST, date(2026, 6, 30)), "06"),
            (month.in_([FIRST, "2026-07"]), "06 07"),
            (month >= datetime(2026, 6, 1), "06 07"),
            (month >= datetime(2026, 6, 1, tzinfo=UTC), "06 07"),
            (month >= datetime(2026, 6, 1, 0, 1), "07"),
            (month >= bindparam("day", FIRST), "06 07"),
            (month >= "2026-06-01", "06 07"),
            (month >= "2026-06", "06 07"),
            (month.like("%-05"), "05"),
            (month.startswith("2026"), "05 06 07"),
            (month + "!" == "2026-07!", "07"),
        ]:
            assert column(place.db, base.where(condition)) == [f"2026-{n}" for n in expected.split()], condition


@pytest.mark.parametrize(("unit", "start"), [("day", date(2026, 6, 10)), ("week", date(2026, 6, 8))])
def test_a_day_or_a_week_compares_as_its_first_moment(place, unit, start):
    spend = place.usage_by(unit, tz="UTC").subquery()
    day, midnight = spend.c[unit], datetime(start.year, start.month, start.day)
    noon = midnight.replace(hour=12)

    def tokens(condition):
        return sum(column(place.db, select(spend.c.total_tokens).where(condition)))

    for same in (start, midnight, midnight.replace(tzinfo=UTC), str(start), f"{start}T00:00", literal(midnight)):
        found = [day < same, day <= same, day == same, day >= same, day > same, day.between(same, same)]
        assert list(map(tokens, found)) == [1, 11, 10, 110, 100, 10], same
    assert [tokens(literal(midnight) <= day), tokens(day.in_([FIRST, noon, midnight]))] == [110, 10]
    assert [tokens(day < noon), tokens(day == noon), tokens(day >= noon), tokens(day >= "2026-06")] == [11, 0, 100, 110]
    assert column(place.db, select(day).where(day == midnight)) == [start]


def test_a_month_joins_a_column_of_dates_from_either_side(place):
    spend = place.usage_by("month", tz="UTC").subquery()
    month = spend.c.month
    for value, kind in [(FIRST, Date), (datetime(2026, 6, 1), DateTime), ("2026-06", Text)]:
        budget = select(literal(value, kind).label("month")).subquery()
        for on in (month == budget.c.month, budget.c.month == month, month.between(budget.c.month, "2026-06")):
            assert rows(place.db, select(month, spend.c.total_tokens).join(budget, on)) == [("2026-06", 10)]
        assert column(place.db, select(month).where(month.in_(select(budget.c.month)))) == ["2026-06"]


def test_a_month_joins_a_file_that_was_brought(opened):
    db = opened(MONTHS)
    budget = db.bring([{"month": FIRST, "tokens": 7}])
    spend = queries.usage_by("month", tz="UTC").subquery()
    assert rows(db, select(budget.c.tokens, spend.c.total_tokens).join(spend, budget.c.month == spend.c.month)) == [
        (7, 10)
    ]


def test_a_join_that_repeats_usage_is_refused(place):
    chat, call, child = place.Session, aliased(place.ToolCall), aliased(place.Session)
    view = Table("hermes_turns", MetaData(), autoload_with=place.db.engine)
    said = select(place.Message.session_id).where(place.Message.role == "user").cte()
    for name, statement in [
        ("ToolCall", place.usage_by(place.ToolCall.name).join(chat.tool_calls)),
        ("ToolCall", place.usage_by("day").outerjoin(chat.tool_calls.of_type(call))),
        ("Message", place.usage_by().where(place.Message.session_id == chat.id)),
        ("Turn", select(place.usage_by().join(chat.turns).subquery())),
        ("Session", place.usage_by().join(chat.conversation).join(hermes_orm.Conversation.sessions.of_type(child))),
        ("Turn", place.usage_by().join(view, view.c.session_id == chat.id)),
        ("Message", place.usage_by().join(said, said.c.session_id == chat.id)),
        ("Session", place.usage_by().join(chat.children.of_type(child))),
    ]:
        with pytest.raises(hermes_orm.HermesError, match=rf"Joined to \w*{name}.*HermesSession.tool_calls.any"):
            rows(place.db, statement)


def test_the_forms_that_count_usage_once_are_allowed(place):
    chat, call, parent = place.Session, place.ToolCall, aliased(place.Session)
    per_session = select(call.session_id, func.count().label("calls")).group_by(call.session_id).subquery()
    distinct = select(call.session_id).distinct().subquery()

    def tokens(statement):
        return statement.with_only_columns(statement.selected_columns.total_tokens)

    of_turn = tokens(place.usage_by().where(place.Usage.session_id == place.Turn.session_id)).order_by(None)
    with warnings.catch_warnings(action="error"):
        for statement, expected in [
            (tokens(place.usage_by().where(chat.tool_calls.any(call.name == "grep"))), 10),
            (tokens(place.usage_by().join(per_session, per_session.c.session_id == chat.id)), 10),
            (tokens(place.usage_by(since="2026-01").join(chat.parent.of_type(parent))), 100),
            (tokens(place.usage_by().join(distinct, distinct.c.session_id == chat.id)), 10),
            (tokens(place.usage_by().join(chat.conversation)), 111),
            (select(of_turn.scalar_subquery()).select_from(place.Turn), 10),
        ]:
            assert column(place.db, statement) == [expected]
