"""What a tool sees when it asks the database what it holds."""

from datetime import datetime

import pytest
from sqlalchemy import MetaData, Table, create_engine, func, inspect, select, text

import hermes_orm

from .support import gate_on_filling, scalar

HERMES_TABLES = ["async_delegations", "messages", "session_model_usage", "sessions", "system_prompts"]
VIEWS = ["hermes_messages", "hermes_sessions", "hermes_spend", "hermes_tool_calls", "hermes_turns", "hermes_usage"]


def test_reflection_lists_hermes_tables_and_our_views_and_fills_nothing(db, monkeypatch):
    db.bring([{"id": 1}])
    filling, metadata, found = gate_on_filling(monkeypatch), MetaData(), inspect(db.engine)
    metadata.reflect(db.engine, views=True)
    MetaData().reflect(db.engine, schema="main", views=True)
    assert sorted(metadata.tables) == sorted([*HERMES_TABLES, "schema_version", *VIEWS])
    assert (found.get_view_names(), found.get_temp_view_names(), found.get_schema_names()) == (VIEWS, [], ["main"])
    assert filling.calls == 0


def test_the_views_have_their_column_types(db):
    def kinds(view, *names):
        found = {column["name"]: column["type"].python_type for column in inspect(db.engine).get_columns(view)}
        return [found[name] for name in names]

    assert kinds("hermes_usage", "model", "total_tokens", "cost_usd", "from_counters") == [str, int, float, bool]
    assert kinds("hermes_tool_calls", "arguments", "called", "failed", "duration") == [str, datetime, bool, float]
    assert kinds("hermes_turns", "started", "call_count") == [datetime, int]


def test_reflected_views_can_be_read_with_and_without_a_schema(db):
    for schema in (None, "main"):
        usage, calls = (Table(name, MetaData(), schema=schema, autoload_with=db.engine) for name in VIEWS[:2:-2])
        assert scalar(db.engine, select(func.sum(usage.c.total_tokens))) == 2250
        assert scalar(db.engine, select(calls.c.called).order_by("called")) == datetime(2026, 6, 1, 10, 0, 20)


def test_what_is_not_listed_can_be_reached_by_name(db):
    brought = db.bring([{"id": 1}])
    assert inspect(db.engine).has_table("messages_fts")
    assert scalar(db.engine, Table(brought.name, MetaData(), schema=brought.schema, autoload_with=db.engine).select())
    assert scalar(db.engine, text("SELECT rowid FROM messages_fts WHERE messages_fts MATCH 'almanac'")) == 5
    assert "block" in Table("messages_fts_data", MetaData(), autoload_with=db.engine).c


@pytest.mark.slow
def test_without_padding_nothing_is_hidden_or_added(small):
    for engine in (hermes_orm.create_readonly_engine(small, pad=False), create_engine(f"hermes:///{small}?pad=0")):
        found = inspect(engine)
        assert {"messages_fts", "messages_fts_data", "sessions"} <= set(found.get_table_names())
        assert found.get_view_names() == []
