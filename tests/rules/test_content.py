"""Columns are what Hermes stored, and derived attributes are what they mean."""

import dataclasses
import json

import pytest
from sqlalchemy import inspect, select
from sqlalchemy.exc import OperationalError
from sqlalchemy.orm.exc import DetachedInstanceError

from hermes_orm import AsyncDelegation, Base, HermesSession, Message, ToolCall

from ..support import calls, column, insert, message, rows, session, usage

IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def part(words):
    return {"type": "text", "text": words}


def structured(value):
    return "\0json:" + json.dumps(value)


@pytest.mark.parametrize(
    ("content", "text", "parts"),
    [
        pytest.param(None, None, [], id="null"),
        pytest.param("", "", [], id="empty"),
        pytest.param("plain", "plain", [part("plain")], id="plain"),
        pytest.param(b"blob", "blob", [part("blob")], id="blob"),
        pytest.param(structured([part("café"), IMAGE, "b"]), "café\nb", [part("café"), IMAGE, part("b")], id="list"),
        pytest.param(structured({"_multimodal": True, "content": [part("a")]}), "a", [part("a")], id="object"),
        pytest.param(structured({"content": [IMAGE], "text_summary": "A cat"}), "A cat", [IMAGE], id="summary"),
        pytest.param(structured("escaped"), "escaped", [part("escaped")], id="string"),
        pytest.param("\0json:[oops", "json:[oops", [part("json:[oops")], id="malformed"),
        pytest.param("cut \udce2\udc9c", "cut \ufffd", [part("cut \ufffd")], id="invalid-utf-8"),
        pytest.param(structured([part("a\ud83d")]), "a\ufffd", [part("a\ufffd")], id="lone-surrogate"),
    ],
)
def test_text_and_parts(opened, content, text, parts):
    db = opened(session("a") + message("a", "user", content))
    (row,) = db.messages("a")
    assert (row.text, row.parts) == (text, parts)
    assert column(db, select(Message.text)) == [text]


def test_sql_filters_see_the_text_of_structured_content(opened):
    db = opened(session("a") + message("a", "user", structured([IMAGE, part("my café")])) + message("a", "user", "tea"))
    assert column(db, select(Message.id).where(Message.text.like("%café%"))) == [1]
    assert column(db, select(Message.id).where(Message.text.contains("base64"))) == []


ENTRY = {"id": "c", "function": {"name": "ls", "arguments": "{}"}}


@pytest.mark.parametrize(
    ("cell", "entries", "names"),
    [
        pytest.param("{", [], [], id="malformed"),
        pytest.param(json.dumps(json.dumps([ENTRY])), [ENTRY], ["ls"], id="encoded-twice"),
        pytest.param(json.dumps(ENTRY), [ENTRY], ["ls"], id="one-object"),
        pytest.param(json.dumps([1, None, ENTRY]), [ENTRY], ["ls"], id="odd-entries"),
        pytest.param(
            '[{"name": "ls", "arguments": {"a": 1}}]', [{"name": "ls", "arguments": {"a": 1}}], ["ls"], id="flat"
        ),
    ],
)
def test_calls(opened, cell, entries, names):
    db = opened(session("a") + message("a", "assistant", tool_calls=cell))
    (row,) = db.messages("a")
    assert (row.tool_calls, row.calls) == (cell, entries)
    assert column(db, select(ToolCall.name)) == names


@pytest.mark.parametrize(
    ("cell", "config"), [(None, {}), ("{", {}), ("[1]", {}), ('"{\\"a\\": 1}"', {"a": 1}), ('{"a": NaN}', {"a": None})]
)
def test_config(opened, cell, config):
    db = opened(session("a", model_config=cell))
    assert [db.sessions()[0].config] == column(db, select(HermesSession.config)) == [config]


def test_json_attributes_can_be_filtered_on(db):
    assert column(db, select(HermesSession.id).where(HermesSession.config["max_iterations"].as_integer() == 90)) == [
        "chat"
    ]
    assert rows(db, select(AsyncDelegation.task["goal"].as_string(), AsyncDelegation.result)) == [
        ("Check", {"ok": True})
    ]


def test_the_prompt_is_found_by_hash_or_inline(opened):
    stored = insert("system_prompts", {"hash": "h", "prompt": "shared"})
    chats = (
        session("a", system_prompt_hash="h", system_prompt="old") + session("b", system_prompt="inline") + session("c")
    )
    db = opened(stored + chats, 25)
    assert [chat.prompt for chat in db.sessions()] == ["shared", "inline", None]
    assert db.system_prompt("h") == "shared"


def test_a_binding_is_frozen_and_has_no_empty_strings(opened):
    binding = opened(session("a", chat_id="", user_id="7")).sessions()[0].binding
    assert (binding.chat_id, binding.user_id, binding.lineage_kind) == (None, "7", "root")
    assert len(dataclasses.fields(binding)) == 15
    with pytest.raises(dataclasses.FrozenInstanceError):
        binding.chat_id = "x"


def test_strays_name_the_row_and_the_reason_but_no_content(opened):
    db = opened(
        session("fine")
        + session("a", started_at=8.4e252, input_tokens="secret", model_config="{secret")
        + session(b"\xff")
        + message("a", "user", "\0json:secret", timestamp="secret")
        + message("a", "assistant", tool_calls=calls(("c", "ls")))
        + usage("a", "m", estimated_cost_usd=float("inf"))
    )
    assert {stray.key: (stray.table, stray.reason) for stray in db.strays()} == {
        "a": (
            "sessions",
            "model_config is not valid JSON; started_at is not a valid time; input_tokens is not a valid number",
        ),
        b"\xff": ("sessions", "id is not a readable key"),
        1: ("messages", "content is not valid JSON; timestamp is not a valid time"),
        ("a", "m", "", "", "", ""): ("session_model_usage", "estimated_cost_usd is not a valid number"),
    }


def test_reprs_and_errors_show_no_conversation(orm):
    assert [repr(orm.get(HermesSession, "chat")), repr(orm.get(Message, 1))] == [
        "<HermesSession 'chat'>",
        "<Message 1>",
    ]
    with pytest.raises(OperationalError) as caught:
        orm.execute(select(Message.id).where(Message.content == "high tide").suffix_with("nonsense"))
    assert "high tide" not in str(caught.value)


def test_an_attribute_that_needs_other_rows_says_so_when_detached(db):
    with db.orm() as orm:
        chat = orm.get(HermesSession, "chat")
    with pytest.raises(DetachedInstanceError, match="before the Session closes"):
        _ = chat.last_active


def test_every_column_has_its_meaning_and_wide_text_is_deferred(orm):
    assert [c for table in Base.metadata.tables.values() for c in table.columns if not c.doc] == []
    assert {"reasoning", "api_content"} <= inspect(orm.get(Message, 1)).unloaded
    assert "system_prompt" in inspect(orm.get(HermesSession, "chat")).unloaded
