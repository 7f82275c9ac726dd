"""A varied set of statements, and a database in which every column holds something and every rule has work to do."""

import json

from sqlalchemy import BLOB, REAL, Integer, func, inspect, select
from sqlalchemy.ext.hybrid import hybrid_property

from hermes_orm import (
    AsyncDelegation,
    Base,
    HermesSession,
    Message,
    SessionModelUsage,
    SystemPrompt,
    ToolCall,
    Turn,
    Usage,
    queries,
)
from hermes_orm.facts.views import VIEWS
from hermes_orm.queries.usage_totals import DIMENSIONS

from ..support import DAY, JUNE_1, fixture_sql, insert, session, usage
from ..talk import COMPACTED, RETIRED, at, batch, talk

S = HermesSession


def _derived_attributes():
    """Each by itself. They are found here, so that a new one is tried as soon as it is added."""
    for model in (S, Message, AsyncDelegation, ToolCall, Turn, Usage):
        is_derived = model in (ToolCall, Turn, Usage)
        for name, member in inspect(model).all_orm_descriptors.items():
            is_figure = isinstance(member, hybrid_property) or (is_derived and name in inspect(model).column_attrs)
            if is_figure and not name.startswith("_"):
                yield f"{model.__name__}.{name}", select(getattr(model, name)).select_from(model)


STATEMENTS = {
    **dict(_derived_attributes()),
    **{model.__name__: select(model) for model in (S, Message, SessionModelUsage, SystemPrompt, AsyncDelegation)},
    **{f"usage_by({name})": queries.usage_by(name) for name in DIMENSIONS if name not in ("week", "month")},
    **{name: f"SELECT * FROM {name}" for name in (*VIEWS, *Base.metadata.tables)},
    "a period": queries.usage_by(since="2026-06-01T10:00:25"),
    "conversations": queries.conversations(),
    "history": queries.history("chat"),
    "context": queries.context("folded"),
    "message_counts": queries.message_counts(),
    "search": queries.search("tide").with_only_columns(Message.id),
    "tool_stats": queries.tool_stats(),
    "a count": select(func.count()).select_from(queries.history().subquery()),
    "a filter": select(S.id).where(S.pinned == 1).order_by(S.title),
    "a relationship": select(S.title, Message.reasoning).join(S.messages),
    "one column of a view": "SELECT sum(api_calls) FROM hermes_usage",
    "rows of a view": "SELECT count(*) FROM hermes_usage",
    "text": "SELECT source, sum(input_tokens) FROM sessions GROUP BY 1 HAVING max(cwd) > ''",
    "a star inside": "WITH every AS (SELECT * FROM sessions) SELECT git_branch FROM every",
    "using": "SELECT count(*) FROM sessions JOIN session_model_usage USING (model)",
    "natural": "SELECT count(*) FROM (SELECT id, 'large' AS model FROM sessions) NATURAL JOIN sessions",
}


def _marked(marker, parent):
    return {"parent_session_id": parent, "model_config": json.dumps({marker: parent})}


def _value(column):
    if column.info["json"]:
        return '{"goal": "Fill", "status": "completed"}'
    kind = getattr(column.type, "impl_instance", column.type)
    return next((v for k, v in ((Integer, 1), (REAL, JUNE_1 + 9.0), (BLOB, b"x")) if isinstance(kind, k)), "full")


def _full_rows():
    """One row for each table, with something other than the default in every column."""
    rows = {name: {column.name: _value(column) for column in table.c} for name, table in Base.metadata.tables.items()}
    rows["sessions"] |= {"parent_session_id": None, "last_activity_at": JUNE_1 + DAY}
    rows["messages"] |= {"id": 99, "role": "assistant", "active": 0}
    return "".join(insert(name, row) for name, row in rows.items())


_SPENT = {
    "input_tokens": 90,
    "output_tokens": 9,
    "cache_read_tokens": 7,
    "cache_write_tokens": 5,
    "reasoning_tokens": 3,
}
_ITEM = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "In an item."}]}
_GROUP = {"source": "slack", "chat_id": "c", "chat_type": "group", "thread_id": "t", "session_key": "k"}
ROWS = "".join(
    [
        fixture_sql("small"),
        _full_rows(),
        # Every kind of lineage, with and without a marker.
        session("first", end_reason="compression", ended_at=JUNE_1 + 100, user_id="8", cwd="/a", git_repo_root="/"),
        talk("first", "one call:c1 result:c1 a:two", 0),
        session("second", parent_session_id="first", end_reason="branched", ended_at=JUNE_1 + 300),
        batch("second", "summary: one call:c1 result:c1 a:two", 100) + talk("second", "three a:four", 200),
        session("old branch", parent_session_id="second", started_at=JUNE_1 + 301, cwd="/b"),
        batch("old branch", "three a:four", 301),
        session("branch", **_marked("_branched_from", "first")),
        batch("branch", "one call:c1 result:c1 a:two", 400),
        session("group", end_reason="session_reset", **_GROUP),
        talk("group", "hello a:hi", 0) + at(50, "user", "[Ada] And now?", "group"),
        at(60, "user", "[Bo] Lunch?", "group", observed=1) + at(70, "assistant", "Yes.", "group"),
        session("reset", parent_session_id="group", **_GROUP),
        session("late job", source="local", created_source="cron") + talk("late job", "digest a:done", 0),
        session("cron_sweep_20260601_000000", source="cron", title="Sweep · Jun 01 00:00"),
        session("worker") + at(0, "user", "work kanban task t_1", "worker"),
        session("imported", origin_json='{"imported_from": {"tool": "other"}}') + talk("imported", "old a:older", 0),
        session("editor", source="acp") + talk("editor", "edit call:c1 result:c1 a:edited", 0),
        session("fork", source="acp", started_at=JUNE_1 + 60) + batch("fork", "edit call:c1 result:c1 a:edited", 60),
        session("runtime") + at(0, "user", "ask", "runtime"),
        at(5, "assistant", "", "runtime", codex_message_items=json.dumps([_ITEM])),
        at(10, "user", "again", "runtime") + at(15, "assistant", "half", "runtime", finish_reason="incomplete"),
        session("recovered", started_at=0) + talk("recovered", "lost a:found", 500),
        # Compaction in place, undo, and the marks of late builds.
        session("folded"),
        talk("folded", "gone a:going", 0, **COMPACTED) + talk("folded", "kept a:keeping", 20, **COMPACTED),
        batch("folded", "summary: kept a:keeping", 100) + talk("folded", "oops a:sorry", 200, **RETIRED),
        session("marks"),
        at(0, "user", "draft", "marks", message_uid="u") + at(5, "assistant", "noted", "marks"),
        at(900, "user", "final", "marks", message_uid="u")
        + at(910, "assistant", "In short.", "marks", _compressed_summary=1),
        at(920, "user", "unseen", "marks", display_kind="hidden"),
        at(930, "user", "for the model", "marks", display_metadata='{"model_only": true}'),
        at(940, "user", "twice", "marks", platform_message_id="p")
        + at(950, "user", "twice", "marks", platform_message_id="p"),
        # Spend on the session alone, in a split, and at no cost.
        session("counters", model="large", billing_provider="p", actual_cost_usd=2.0, api_call_count=2, **_SPENT),
        session("split", model="large", estimated_cost_usd=1.0, api_call_count=2, **_SPENT),
        usage(
            "split",
            "large",
            actual_cost_usd=1.0,
            api_call_count=2,
            first_seen=JUNE_1 + 5,
            last_seen=JUNE_1 + DAY,
            **_SPENT,
        ),
        talk("split", "now a:first", 0)
        + talk("split", "later a:second", DAY - 10)
        + talk("split", "more a:third", 2 * DAY),
        session("plan", billing_mode="subscription_included", input_tokens=5),
        session("free", cost_status="included", input_tokens=5),
        usage("plan", "small", task="vision", billing_mode="subscription_included", input_tokens=1),
        usage("free", "small", task="vision", cost_status="included", input_tokens=1),
    ]
)
