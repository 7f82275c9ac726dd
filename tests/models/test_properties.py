"""Whatever the cells hold, a derived attribute is the same on an instance and in SQL."""

from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import inspect, select
from sqlalchemy.ext.hybrid import hybrid_property

from hermes_orm import AsyncDelegation, HermesSession, Message, ToolCall, queries

from ..support import calls, insert

junk = st.text(max_size=6) | st.binary(max_size=4) | st.integers(-(2**63) + 1, 2**63 - 1) | st.floats(allow_nan=False)
times = st.floats(0, 4.3e9) | st.sampled_from(["1780272000", " 12 ", "1e9", "12abc", 0, 4_200_000_000]) | junk
json_cells = st.none() | junk | st.sampled_from(['{"a": "\\ud800"}', '"{}"', "{", "[]", '{"_delegate_from": "a"}'])
contents = (
    st.none()
    | junk
    | st.sampled_from(
        [
            '\0json:[{"type": "text", "text": "[CONTEXT SUMMARY]: x"}]',
            "\0json:{",
            " [CONTEXT SUMMARY]: x",
            "a\udce2\udc9c",
            "a\0b",
        ]
    )
)
ids = st.sampled_from("abc")
flags = st.sampled_from([0, 1, 2, "no"])
sessions = st.fixed_dictionaries(
    {
        "id": ids,
        "source": st.sampled_from(["cli", "subagent", "tool"]),
        "started_at": times,
        "ended_at": st.none() | times,
        "last_activity_at": st.none() | times,
        "end_reason": st.sampled_from([None, "compression", "branched", "session_switch"]),
        "parent_session_id": st.none() | ids,
        "user_id": st.none() | junk,
        "model_config": json_cells,
        "system_prompt": st.none() | junk,
        "input_tokens": st.integers(0, 99) | junk,
        "estimated_cost_usd": st.none() | junk,
    }
)
messages = st.fixed_dictionaries(
    {
        "session_id": ids,
        "role": st.sampled_from(["user", "assistant", "tool", "system", "\udcff"]),
        "content": contents,
        "tool_calls": json_cells | st.just(calls(("c", "ls"))),
        "tool_call_id": st.none() | st.just("c") | junk,
        "timestamp": times,
        "active": flags,
        "compacted": flags,
        "_compressed_summary": flags,
        "display_metadata": json_cells,
    }
)
delegations = st.fixed_dictionaries(
    {"dispatched_at": times, "completed_at": st.none() | times, "task_json": json_cells, "result_json": json_cells}
)


@given(st.lists(sessions, min_size=1, unique_by=lambda row: row["id"]), st.lists(messages, min_size=4), delegations)
def test_instances_and_sql_agree_and_no_query_fails(opened, chats, rows, delegation):
    delegation |= {"delegation_id": "d", "origin_session": "", "state": "running", "updated_at": 0}
    script = insert("sessions", *chats) + insert("messages", *rows) + insert("async_delegations", delegation)
    with opened(script, 33) as db, db.orm() as orm:
        for model in (HermesSession, Message, AsyncDelegation):
            names = [
                name
                for name, kind in inspect(model).all_orm_descriptors.items()
                if isinstance(kind, hybrid_property) and name[0] != "_"
            ]
            for row in orm.execute(select(model, *(getattr(model, name) for name in names))).all():
                assert {name: getattr(row[0], name) for name in names} == {name: getattr(row, name) for name in names}
        for statement in (queries.conversations(), queries.usage_by("day"), queries.search("x"), select(ToolCall)):
            orm.execute(statement).all()
        db.strays()
