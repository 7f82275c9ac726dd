"""One parent column, four relations."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from sqlalchemy import func, select, text
from sqlalchemy.orm import aliased

from hermes_orm import HermesSession, queries

from ..support import JUNE_1, column, message, rows, session

S = HermesSession


def marked(marker, target="p"):
    return {"model_config": json.dumps({marker: target})}


COMPRESSED = {"end_reason": "compression"}


@pytest.mark.parametrize(
    ("parent", "child", "kind", "conversation", "task_root"),
    [
        (COMPRESSED, {}, "compression", "p", "p"),
        (COMPRESSED, marked("_delegate_from", "inherited"), "compression", "p", "p"),
        (COMPRESSED, marked("_delegate_from"), "delegate", "c", "p"),
        (COMPRESSED, {"source": "tool"}, "delegate", "c", "p"),
        (COMPRESSED, {"source": "subagent"}, "delegate", "c", "p"),
        (COMPRESSED | {"source": "subagent"}, {"source": "subagent"}, "compression", "p", "p"),
        ({}, marked("_branched_from"), "branch", "c", "c"),
        ({}, marked("_reset_from"), "reset", "c", "c"),
        ({"end_reason": "branched", "ended_at": JUNE_1}, {}, "branch", "c", "c"),
        ({"end_reason": "branched", "ended_at": JUNE_1 + 1}, {}, "delegate", "c", "p"),
        ({"end_reason": "idle", "session_key": "k"}, {"session_key": "k"}, "reset", "c", "c"),
        ({"end_reason": "idle"}, {}, "delegate", "c", "p"),
        ({}, {"parent_session_id": "gone"}, "root", "c", "c"),
        ({}, {"parent_session_id": "gone"} | marked("_branched_from", "gone"), "branch", "c", "c"),
        ({}, {"parent_session_id": None} | marked("_delegate_from", "gone"), "delegate", "c", "c"),
        ({}, {"parent_session_id": None} | marked("_delegate_from", "__orphaned__"), "root", "c", "c"),
    ],
)
def test_kinds(opened, parent, child, kind, conversation, task_root):
    db = opened(session("p", **parent) + session("c", **{"parent_session_id": "p"} | child))
    found = rows(db, select(S.lineage_kind, S.conversation_id, S.task_root_id).where(S.id == "c"))
    assert found == [(kind, conversation, task_root)]


@pytest.mark.parametrize(("reply", "kind"), [("Hello", "branch"), ("Other", "delegate")])
def test_a_gateway_branch_is_known_by_its_opening(opened, reply, kind):
    db = opened(
        session("p", end_reason="session_switch")
        + session("c", parent_session_id="p", **marked("_delegate_from"))
        + (message("p", "user", "Hi") + message("p", "assistant", "Hello"))
        + (message("c", "user", "Hi") + message("c", "assistant", reply))
    )
    assert column(db, select(S.lineage_kind).where(S.id == "c")) == [kind]


def test_an_unmarked_child_that_began_before_the_compression_is_a_delegate(opened):
    db = opened(
        session("p", ended_at=JUNE_1 + 100, **COMPRESSED)
        + session("early", parent_session_id="p", started_at=JUNE_1 + 10)
        + session("late", parent_session_id="p", started_at=JUNE_1 + 100),
        11,
    )
    assert [chat.lineage_kind for chat in db.sessions()] == ["root", "delegate", "compression"]


def test_owner_and_cron_job_are_inherited(opened):
    run = "cron_a_b_20260601_060000"
    db = opened(
        session(run, user_id="7")
        + session("d", parent_session_id=run, user_id="")
        + session("e", parent_session_id="d")
        + session("f", parent_session_id="d", user_id="8")
        + session("g")
    )
    found = rows(db, select(S.owner_id, S.cron_job).order_by(S.id))
    assert found == [("7", "a_b"), ("7", "a_b"), ("7", "a_b"), ("8", "a_b"), (None, None)]


def test_a_chain_200_deep_is_one_conversation(opened):
    links = (session(f"s{n}", parent_session_id=f"s{n - 1}", input_tokens=1, **COMPRESSED) for n in range(200))
    db = opened("".join(links))
    assert rows(db, queries.conversations().with_only_columns(S.id)) == [("s0",)]
    assert column(db, select(func.sum(S.total_tokens)).where(S.conversation_id == "s0")) == [200]


def test_an_id_of_invalid_utf8_keeps_its_lineage(opened):
    db = opened(session("p", **COMPRESSED) + session("c\udcff", parent_session_id="p"))
    assert [chat.conversation_id for chat in db.sessions()] == column(db, select(S.conversation_id)) == ["p", "p"]


@pytest.mark.parametrize("name", ["conversation_id", "task_root_id"])
def test_a_self_join_uses_an_index(db, name):
    other = aliased(S)
    joined = select(S.id, other.id).join(other, getattr(other, name) == getattr(S, name))
    plan = [step for *_, step in rows(db, text(f"EXPLAIN QUERY PLAN {joined.compile(db.engine)}"))]
    assert len([step for step in plan if step.startswith("SCAN") and "CONSTANT" not in step]) == 1
    assert sorted(rows(db, joined.where(S.id == "helper"))) == (
        [("helper", "helper")] if name == "conversation_id" else [("helper", "chat"), ("helper", "helper")]
    )


@given(
    st.lists(st.tuples(st.none() | st.integers(0, 9), st.sampled_from([None, "compression", "branched"])), max_size=9)
)
def test_any_parent_graph_ends_and_loses_no_session(opened, links):
    db = opened(
        "".join(
            session(str(n), parent_session_id=parent, end_reason=reason, ended_at=JUNE_1, input_tokens=2**n)
            for n, (parent, reason) in enumerate(links)
        )
    )
    with db, db.orm() as orm:
        listed = orm.execute(queries.conversations()).all()
        assert sum(row.total_tokens for row in listed) == 2 ** len(links) - 1
        assert {chat.conversation_id for chat in db.sessions()} == {row.id for row in listed}
        assert all(orm.get(S, chat.task_root_id).task_root_id == chat.task_root_id for chat in db.sessions())
