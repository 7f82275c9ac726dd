"""What a session was run for: its project, chat and kanban task."""

import json

import pytest
from sqlalchemy import select

from hermes_orm import HermesSession, queries

from ..support import column, message, rows, session

S = HermesSession
PROMPT = "work kanban task t_0a1b2c3d"
FAMILY = (
    session("a", git_repo_root="/src/shop", cwd="/src/shop/web", chat_id="C1", input_tokens=1)
    + message("a", "session_meta")
    + message("a", "user", PROMPT)
    + session("b", parent_session_id="a", git_repo_root="", cwd=" ", chat_id="", input_tokens=10)
    + session("c", parent_session_id="b", cwd="/srv/blog", chat_id=-42, input_tokens=100)
    + session("d", parent_session_id="c", input_tokens=1000)
    + session("e", input_tokens=10000)
)


@pytest.mark.parametrize(
    ("name", "values", "tokens"),
    [
        ("project", ["/src/shop", "/src/shop", "/srv/blog", "/srv/blog"], {"/src/shop": 11, "/srv/blog": 1100}),
        ("chat", ["C1", "C1", "-42", "-42"], {"C1": 11, "-42": 1100}),
        ("kanban_task", ["t_0a1b2c3d"] * 4, {"t_0a1b2c3d": 1111}),
    ],
)
def test_it_comes_from_the_nearest_ancestor_that_has_one(opened, name, values, tokens):
    db = opened(FAMILY)
    assert column(db, select(getattr(S, name)).order_by(S.id)) == [*values, None]
    assert [getattr(one, name) for one in sorted(db.sessions(), key=lambda one: one.id)] == [*values, None]
    for dated in ({}, {"since": "2026-01-01"}):
        found = queries.usage_by(name, **dated)
        assert dict(rows(db, found.with_only_columns(*found.selected_columns[name, "total_tokens"]))) == {
            None: 10000,
            **tokens,
        }


def test_a_schema_without_those_columns_has_none(opened):
    db = opened(session("a"), version=6)
    assert rows(db, select(S.project, S.chat, S.kanban_task)) == [(None, None, None)]


WITH_IMAGE = [{"type": "text", "text": f"{PROMPT}\n\n[Image attached at: /a.png]"}, {"type": "image_url"}]


@pytest.mark.parametrize(
    ("opening", "task"),
    [
        pytest.param(["\0json:" + json.dumps(WITH_IMAGE)], "t_0a1b2c3d", id="image-attached"),
        pytest.param([f"[The user attached an image.\nA chart.]\n\n{PROMPT}"], "t_0a1b2c3d", id="image-described"),
        pytest.param(["work kanban task t_9f3c"], "t_9f3c", id="short-id"),
        pytest.param([f"What does '{PROMPT}' do?"], None, id="quoted"),
        pytest.param(["work kanban task lists into the plan"], None, id="a-persons-words"),
        pytest.param(["Hello.", PROMPT], None, id="not-the-opening"),
    ],
)
def test_only_the_dispatchers_prompt_names_a_task(opened, opening, task):
    db = opened(session("a") + "".join(message("a", "user", text) for text in opening))
    assert column(db, select(S.kanban_task)) == [task]
