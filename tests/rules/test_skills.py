"""The skill that a request invoked or a call loaded, and the tag that hermes-webui puts before a request."""

import json

import pytest
from sqlalchemy import select

from hermes_orm import Message
from hermes_orm.models import fact_tables

from ..support import column, session
from ..talk import at

INVOKED = '[IMPORTANT: The user has invoked the "{}" {}, indicating they want you to follow it.]\n\nBe brief.'


@pytest.mark.parametrize(
    ("text", "skill"),
    [
        (INVOKED.format("notes", "skill"), "notes"),
        ('[Replying to: "Hello"]\n\n' + INVOKED.format("notes", "skill"), "notes"),
        (INVOKED.format("/notes /plans", "stacked skill bundle"), "notes"),
        ("/notes is what I would type", None),
    ],
)
def test_a_turn_has_the_skill_that_its_request_invoked(opened, text, skill):
    assert column(opened(session("a") + at(0, "user", text)), select(fact_tables.turns.c.skill)) == [skill]


@pytest.mark.parametrize(
    ("tool", "arguments", "skill"),
    [
        ("skill_view", '{"name": " notes "}', "notes"),
        ("tool_call", {"name": "skill_view", "arguments": {"name": "notes"}}, "notes"),
        ("skill_manage", '{"name": "notes"}', None),
        ("skill_view", '{"name": 7}', None),
        ("skill_view", '{"name', None),
    ],
)
def test_a_call_has_the_skill_that_it_loaded(opened, tool, arguments, skill):
    made = json.dumps([{"id": "c1", "function": {"name": tool, "arguments": arguments}}])
    db = opened(session("a") + at(0, "assistant", tool_calls=made))
    assert column(db, select(fact_tables.calls.c.skill)) == [skill]


@pytest.mark.parametrize(
    ("stored", "text"),
    [
        ("[Workspace::v1: C:\\\\work [a\\]]\nHello", "Hello"),
        ("[Workspace::v1: /a]\n[Workspace: /b]\nHello\n\n[Attached files: x.txt]", "Hello"),
        ("[Workspace: tidy] is my motto", "[Workspace: tidy] is my motto"),
    ],
)
def test_the_open_folder_is_not_part_of_a_request(opened, stored, text):
    assert column(opened(session("a") + at(0, "user", stored)), select(Message.text)) == [text]
