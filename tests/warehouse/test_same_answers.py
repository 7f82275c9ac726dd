"""Each builder gives on a warehouse the rows that it gives on the snapshot."""

import pytest
from hermes_orm.queries.source import SNAPSHOT
from hermes_orm.warehouse.source import WAREHOUSE
from sqlalchemy import func, select

import hermes_orm
from hermes_orm import HermesSession, Message, Usage, queries, warehouse
from hermes_orm.queries.listings import Listings
from hermes_orm.queries.period import Period
from hermes_orm.warehouse import WarehouseMessage, WarehouseSession, WarehouseToolCall, WarehouseUsage

from ..support import column, message, rows, session, usage
from .support import continued, noon, query, sync_file, turn

MESSAGE = ("id", "session_id", "role", "sent", "text", "tool_calls", "tool_call_id", "tool_name", "author")


def questions(db):
    """The names of builders, with arguments that suit this database."""
    days = [day for day in column(db, queries.usage_by("day", tz="UTC")) if day]
    middle = days[len(days) // 2]
    yield "usage_by", (), {}
    yield "usage_by", ("model", "provider", "task", "source", "cron_job", "owner_id"), {}
    yield "usage_by", ("project", "chat", "kanban_task"), {}
    yield "usage_by", ("hour", "day"), {"tz": "Asia/Kathmandu"}
    yield "usage_by", ("week", "month", "day", "hour"), {"tz": "America/Los_Angeles"}
    yield "usage_by", ("day", "model"), {"tz": "Pacific/Chatham", "since": middle}
    yield "usage_by", ("week",), {"tz": "UTC", "spread": False}
    yield "tool_stats", (), {}
    yield "tool_stats", (), {"until": middle, "tz": "Asia/Kolkata"}
    yield from ((name, (), {}) for name in ("conversations", "message_counts", "history"))
    yield from (("search", (words,), {}) for words in ("THE a", "É", "%"))
    one_of_each_kind = select(func.max(HermesSession.id)).group_by(HermesSession.lineage_kind)
    yield from (("history", (key,), {}) for key in column(db, one_of_each_kind))


def answer(db, module, name, arguments, options):
    statement = getattr(module, name)(*arguments, **options)
    if name in ("history", "search"):
        model = Message if module is queries else WarehouseMessage
        statement = statement.with_only_columns(*(getattr(model, column) for column in MESSAGE))
    found = rows(db, statement)
    return sorted(found) if name == "message_counts" else found  # Only that builder promises no order.


def roughly(found, *more):
    """Sums of costs differ in their last digits with the order of adding."""
    return [(*(pytest.approx(cell) if isinstance(cell, float) else cell for cell in row), *more) for row in found]


def assert_same_answers(path, urls):
    with hermes_orm.open(path) as db:
        expected = [(question, answer(db, queries, *question)) for question in questions(db)]
        for url in urls:
            warehouse.sync(db, url, origin="o", content=True)
            with warehouse.open(url) as opened:
                for question, found in expected:
                    origin = ["o"] * (question[0] in ("conversations", "message_counts"))
                    assert answer(opened, warehouse.queries, *question) == roughly(found, *origin), (url[:6], question)


@pytest.mark.slow
def test_on_the_corpus(corpus, oracle, sqlite, postgres):
    assert_same_answers(corpus.path, [sqlite, postgres])
    for name, expected in oracle.expected_usage(corpus.expected).items():
        if expected is not None:
            ((found,),) = query(postgres, select(func.sum(getattr(WarehouseUsage, name))))
            assert float(found or 0) == pytest.approx(expected, abs=1e-6)
    by_name = select(WarehouseToolCall.name, func.count()).group_by(WarehouseToolCall.name)
    assert dict(query(postgres, by_name)) == oracle.expected_tool_calls(corpus.expected)


@pytest.mark.slow
def test_on_runs_of_the_agent(agent_run, sqlite, postgres):
    assert_same_answers(agent_run.path, [sqlite, postgres])


@pytest.fixture
def awkward(build):
    """Days, a continuation, letters beyond ASCII, and rows whose session is gone."""
    return build(
        session("Zed", started_at=noon(1), title="Straße", user_id="7")
        + turn("Zed", "École", noon(1), 100, 0.3)
        + turn("Zed", "the 100%", noon(8), 50)
        + continued("Zed", "after", noon(9))
        + turn("after", "a", noon(9) + 60, 7)
        + usage("gone", "m", input_tokens=16)
        + message("gone", "user", "The orphan")
    )


def test_on_awkward_rows(awkward, url):
    assert_same_answers(awkward, [url])


@pytest.mark.parametrize("chat", [None, "after"])
def test_the_tables_that_the_command_exports(awkward, url, chat):
    sync_file(awkward, url, "o", content=True)
    period = Period.of("2026-06-02" if chat else None, None, "Europe/Berlin")
    with hermes_orm.open(awkward) as db, warehouse.open(url) as opened:
        for name in ("conversations", "usage", "spend", "tool_calls", "turns", "messages"):
            ours, theirs = (getattr(Listings(source, period, chat), name)() for source in (WAREHOUSE, SNAPSHOT))
            ours = ours.with_only_columns(*(ours.selected_columns[key] for key in theirs.selected_columns.keys()))  # noqa: SIM118
            assert rows(opened, ours) == roughly(rows(db, theirs)) != [], name


def test_a_dated_statement_can_be_extended_as_on_a_snapshot(small, db, url):
    sync_file(small, url)
    with warehouse.open(url) as opened:
        for where, module, spent, chat in (
            (db, queries, Usage, HermesSession),
            (opened, warehouse.queries, WarehouseUsage, WarehouseSession),
        ):
            statement = module.usage_by("day", chat.model).where(spent.task == "", chat.source != "cron")
            found = rows(where, statement.add_columns(func.sum(spent.input_tokens)))
            assert [(row[1], row[-1]) for row in found] == [("large", 1000), ("small", 200)]
